"""Random histories leave the same records, offsets and replies on Ottla as on Kafka."""

import pytest

from tests.differential.campaign import campaign
from tests.simulation.campaign import fresh_seed

pytestmark = [pytest.mark.full, pytest.mark.timeout(3600)]


def test_no_client_tells_the_brokers_apart():
    first = fresh_seed()

    failures, counts = campaign(range(first, first + 100))

    assert failures == {}
    for event in ("Java", "librdkafka", "kafka-go"):
        assert counts[f"records read by {event}"] > 1000
    assert counts["records removed by retention"] > 100
    assert counts["steps: AwaitRemoval"] > 20
