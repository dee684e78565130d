"""Broker settings that few clusters change, on a single broker that has them all."""

import time

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.create_topics import CreateTopicsRequest
from tests.cli.commands import ottla_here, output
from tests.harness.batches import Codec, Record, now_ms
from tests.harness.configs import GROUP, SET, alter
from tests.harness.groups import ClassicConsumer, Consumer
from tests.harness.quotas import limited
from tests.harness.topics import TIMEOUT_MS, creatable, create_topic, fresh_name, wait_for_topic

SETTINGS = {
    "group.coordinator.rebalance.protocols": "classic",
    "offsets.topic.compression.codec": 1,
    "log.cleaner.enable": "false",
    "log.cleaner.backoff.ms": 0,
    "controller.quota.window.num": 4,
    "controller.quota.window.size.seconds": 1000,
}
HOUR_MS = 3_600_000


@pytest.fixture(scope="module")
def bootstrap(make_cluster):
    with make_cluster(1, SETTINGS) as cluster:
        yield cluster.bootstrap


def test_only_classic_groups_form(bootstrap, group, new_topic):
    topic = new_topic()

    assert Consumer(group, topic).send().error_code == ErrorCode.UNSUPPORTED_VERSION
    assert group.describe_consumers().error_code == ErrorCode.UNSUPPORTED_VERSION
    assert ClassicConsumer(group, topic).rejoin().heartbeat() == ErrorCode.NONE
    described = ("groups", "--describe", "--state", "--group", group.id)
    assert "Stable" in output(ottla_here(*described, "--bootstrap-server", bootstrap))


def test_offsets_are_stored_with_the_codec_that_is_set(client, group, new_topic):
    assert group.commit(new_topic(), {0: 5}) == {0: ErrorCode.NONE}

    partitions = wait_for_topic(client, "__consumer_offsets").partitions

    assert {each.codec for partition in partitions for each in partition.batches()} == {Codec.GZIP}


def test_nothing_is_compacted(client):
    eager = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0, "segment.ms": HOUR_MS}
    (partition,) = create_topic(client, config=eager).partitions
    for value, age_ms in ((b"old", 3 * HOUR_MS), (b"new", 3 * HOUR_MS), (b"rolls", 0)):
        partition.append(Record(value, b"key", timestamp_ms=now_ms() - age_ms))

    time.sleep(1.5)  # With the cleaner on, the first record is gone well within this.

    assert partition.values() == [b"old", b"new", b"rolls"]


def test_mutation_quota_has_windows_of_its_own(client):
    def create(partitions):
        request = CreateTopicsRequest(
            topics=[creatable(fresh_name(), partitions)], timeout_ms=TIMEOUT_MS
        )
        return client.connect(client_id="creator").request(request).topics[0].error_code

    with limited(client, {"client-id": "creator"}, controller_mutation_rate=0.001):
        codes = [create(partitions) for partitions in (3, 2, 1)]  # Four pass at once.

    assert codes == [ErrorCode.NONE, ErrorCode.NONE, ErrorCode.THROTTLING_QUOTA_EXCEEDED]


def test_group_may_choose_among_kafkas_threads(client, group_id):
    def set_to(value):
        return alter(client, GROUP, group_id, ("consumer.assignor.offload.enable", SET, value))

    assert (set_to("false"), set_to("no")) == (ErrorCode.NONE, ErrorCode.INVALID_CONFIG)
