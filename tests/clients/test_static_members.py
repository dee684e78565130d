"""A stock static member that restarts, with the same topics and then with one more."""

import sys
from contextlib import closing

import confluent_kafka
import pytest

from tests.harness.waiting import wait_until

CLASSIC = {"partition.assignment.strategy": "cooperative-sticky", "heartbeat.interval.ms": 100}


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(CLASSIC, id="classic", marks=pytest.mark.safer),
        pytest.param({"group.protocol": "consumer"}, id="consumer"),
    ],
)
def test_only_a_changed_subscription_rebalances(bootstrap, group_id, new_topic, settings):
    first, second = new_topic().name, new_topic().name
    identity = {"bootstrap.servers": bootstrap, "group.id": group_id, "group.instance.id": "s"}

    def generation_once_assigned(*topics):
        def is_assigned():
            consumer.poll(0.01)
            return {each.topic for each in consumer.assignment()} == set(topics)

        with closing(confluent_kafka.Consumer(identity | settings)) as consumer:
            consumer.subscribe(list(topics))
            wait_until(is_assigned, f"partitions of {topics}")
            return generation_of(consumer)

    generation = generation_once_assigned(first)

    assert generation_once_assigned(first) == generation
    assert generation_once_assigned(first, second) > generation


def generation_of(consumer):
    """librdkafka shows it only in the metadata for transactions, after a tag of seven bytes."""
    metadata = consumer.consumer_group_metadata()
    assert metadata.startswith(b"CGMDv2:")
    return int.from_bytes(metadata[7:11], sys.byteorder, signed=True)
