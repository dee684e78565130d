"""A broker's settings, read on a machine with a fixed name."""

import pytest

from ottla.config import BrokerConfig, ConfigError


def config_of(properties):
    return BrokerConfig.from_properties(properties, host_name=lambda: "machine.test")


def refusal(properties):
    with pytest.raises(ConfigError) as caught:
        config_of(properties)
    assert str(caught.value).isprintable()
    return str(caught.value)
