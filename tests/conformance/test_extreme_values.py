"""Tools write Long.MAX_VALUE and Integer.MAX_VALUE for "no limit", and nothing may overflow."""

import pytest

from ottla.config import TopicConfig
from ottla.config.broker_settings import BrokerSettings
from ottla.config.kinds import INT_MAX, LONG_MAX, ValueType
from ottla.config.table import table_of
from tests.harness.batches import Codec, Record, now_ms
from tests.harness.configs import TOPIC, configure
from tests.harness.groups import ClassicConsumer, Consumer, Group
from tests.harness.topics import create_topic, fresh_name
from tests.harness.transactions import Transactor, committed_values
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

LARGEST = {ValueType.INT: INT_MAX, ValueType.LONG: LONG_MAX}
# At their largest, these ask for something that cannot be, or to wait for ever.
COUNTS_AND_WAITS = {
    "node.id",
    "num.partitions",
    "default.replication.factor",
    "offsets.topic.num.partitions",
    "transaction.state.log.num.partitions",
    "controller.quorum.election.timeout.ms",
    "broker.heartbeat.interval.ms",
    "replica.fetch.wait.max.ms",
    "group.initial.rebalance.delay.ms",
    "group.min.session.timeout.ms",
    "group.consumer.assignment.interval.ms",
    "log.cleaner.backoff.ms",
    "log.retention.check.interval.ms",
    "ottla.disk.reserve.bytes",
}


def largest_values(scope):
    values = {}
    for row in table_of(scope).values():
        if row.kind.type in LARGEST and row.key not in COUNTS_AND_WAITS:
            try:
                values[row.key] = row.kind.parse(str(LARGEST[row.kind.type]))
            except ValueError:
                continue
    return values


@pytest.fixture(scope="module")
def cluster(make_cluster):
    often = {"log.cleaner.backoff.ms": 20, "log.retention.check.interval.ms": 20}
    with make_cluster(2, largest_values(BrokerSettings) | often) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def bootstrap(cluster):
    return cluster.bootstrap


@pytest.mark.full
@pytest.mark.safer  # Kafka would allocate buffers and indexes of these sizes.
def test_cluster_serves_with_every_limit_at_its_largest(cluster, client):
    config = largest_values(TopicConfig) | {"cleanup.policy": "compact,delete"}
    del config["internal.segment.bytes"]
    topic = create_topic(client, replicas=2, config=config)
    (partition,) = topic.partitions
    partition.append(Record(b"old", b"k", timestamp_ms=now_ms() - 10_000), codec=Codec.ZSTD)
    transactor = Transactor(client)
    transactor.start()
    transactor.write(partition, Record(None, b"k", timestamp_ms=now_ms() - 10_000))
    transactor.commit()
    wait_until(lambda: committed_values(partition) == [b"old", None], "the commit")
    classic, modern = Group(client, fresh_name()), Group(client, fresh_name())
    assert classic.commit(topic, {0: 1}) == {0: 0}
    assert ClassicConsumer(classic, topic).rejoin().heartbeat() == 0
    modern.settle(Consumer(modern, topic), partitions=1)

    due = {"segment.ms": 1000, "segment.jitter.ms": 0, "min.compaction.lag.ms": 0}
    configure(client, TOPIC, topic.name, due)
    partition.append(Record(b"rolls", b"other"))
    wait_until(lambda: committed_values(partition) == [None, b"rolls"], "compaction")

    assert [broker.stop() for broker in reversed(cluster.brokers)] == [0, 0]
    for broker in cluster.brokers:
        broker.start()
    cluster.wait_ready()
    with WireClient(cluster.bootstrap) as again:
        assert Group(again, classic.id).offsets(topic) == {0: 1}
