"""Values as templates write them, in a broker's file and in a manifest."""

import pytest

from ottla.config import TopicConfig
from ottla_operator.resources.settings import as_properties
from tests.unit.config.reading import config_of, refusal

LONG_MAX = 2**63 - 1


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("6.048e+08", 604_800_000),
        ("6.048E8 ", 604_800_000),
        ("1.073741824e+09", 2**30),
        ("9.223372036854776e+18", LONG_MAX),
        ("9223372036854776000", LONG_MAX),
        (float(LONG_MAX), LONG_MAX),
        (LONG_MAX, LONG_MAX),
        ("-1", -1),
    ],
)
def test_number(written, expected):
    assert config_of({"log.retention.ms": str(written)}).topic_defaults.retention_ms == expected
    in_manifest = as_properties({"retention.ms": written})
    assert TopicConfig().overridden(in_manifest).retention_ms == expected


@pytest.mark.parametrize("written", ["1.5e0", "1.000", "1e19", "1e-3", "1e999999999", "6.048e"])
def test_number_that_is_not_whole_or_not_certain_is_refused(written):
    assert refusal({"log.retention.ms": written}).startswith("log.retention.ms cannot be")


@pytest.mark.parametrize(
    "written",
    ["[compact,delete]", "[compact, delete]", "[compact delete]", "['compact', 'delete']"],
)
def test_list(written):
    expected = ("compact", "delete")
    assert config_of({"log.cleanup.policy": written}).topic_defaults.cleanup_policy == expected
    assert as_properties({"cleanup.policy": written}) == {"cleanup.policy": "compact,delete"}


def test_text_is_left_alone():
    assert config_of({"broker.rack": "1e3"}).broker_rack == "1e3"
