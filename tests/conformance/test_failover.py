"""What clients see after a partition's leader has gone, and while a broker is down."""

import dataclasses

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest
from ottla.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.harness.batches import Record, batch, now_ms, read_values
from tests.harness.clusters import mend, mended
from tests.harness.producers import Producer
from tests.harness.topics import (
    EARLIEST,
    LATEST,
    TIMEOUT_MS,
    create_topic,
    fetch_request,
    fetched_partitions,
    wait_for_topic,
)
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

OK = ErrorCode.NONE
LOST, FIRST, SECOND = 2, 0, 1
# Recent, since Kafka forgets a producer whose last record is stamped more than a day ago.
A_MS, B_MS, C_MS, D_MS = (now_ms() - age_ms for age_ms in (4000, 3000, 2000, 1000))


class Outage:
    """Partitions that were written to while all three brokers ran. Then one went away."""

    def __init__(self, client, broker, ending):
        self.client = client
        self.producer = Producer.register(client)
        moved = self._written([LOST, FIRST, SECOND])
        self.producer.send(moved, 0, Record(b"c", timestamp_ms=C_MS))
        self.leaderless = self._written([LOST])
        self.short = self._written([FIRST, LOST])

        getattr(broker, ending)()

        wait_until(
            lambda: all(LOST not in self._live_ids(address) for address in client.bootstrap),
            "the others to notice",
        )
        (self.moved,) = wait_for_topic(client, moved.topic_name).partitions
        self.epoch = self.moved.describe().leader_epoch
        self.moved.append(Record(b"d", timestamp_ms=D_MS))

    def _written(self, replicas):
        config = {"retention.ms": -1}
        (partition,) = create_topic(self.client, assignments=[replicas], config=config).partitions
        partition.append(Record(b"a", timestamp_ms=A_MS), Record(b"b", timestamp_ms=B_MS))
        return partition

    def _live_ids(self, address):
        response = self.client.at(address).request(MetadataRequest(topics=[]))
        return {broker.node_id for broker in response.brokers}


def survivors(cluster):
    return WireClient(",".join(str(cluster.brokers[node].address) for node in (FIRST, SECOND)))


@pytest.fixture(scope="class", params=["kill", "stop"])
def outage(request, spare_cluster):
    with mended(spare_cluster), survivors(spare_cluster) as client:
        yield Outage(client, spare_cluster.brokers[LOST], request.param)


class TestWhileABrokerIsDown:
    def test_next_replica_leads_in_a_new_epoch(self, outage):
        described = outage.moved.describe()
        assert (described.error_code, described.leader_id) == (OK, FIRST)
        assert described.leader_epoch > 0
        assert described.replica_nodes == [LOST, FIRST, SECOND]
        assert (sorted(described.isr_nodes), described.offline_replicas) == ([0, 1], [LOST])

    def test_batches_keep_the_epoch_that_they_were_written_in(self, outage):
        assert outage.moved.values() == [b"a", b"b", b"c", b"d"]
        assert [each.leader_epoch for each in outage.moved.batches()] == [0, 0, outage.epoch]

    def test_new_leader_knows_a_retry_of_what_the_old_one_stored(self, outage):
        assert outage.producer.send(outage.moved, 0, Record(b"c", timestamp_ms=C_MS)) == (OK, 2)
        assert outage.producer.send(outage.moved, 2, b"gap")[0] == (
            ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
        )
        assert outage.moved.end_offset() == 4

    def test_offsets_are_listed_with_their_epochs(self, outage):
        found = [outage.moved.list_offset(query) for query in (EARLIEST, C_MS, C_MS + 1, LATEST)]
        assert [(each.offset, each.leader_epoch) for each in found] == [
            (0, 0),
            (2, 0),
            (3, outage.epoch),
            (4, outage.epoch),
        ]

    @pytest.mark.parametrize("version", range(2, 5))
    def test_old_epoch_ends_where_the_new_one_began(self, outage, version):
        ends = [outage.moved.end_of_epoch(epoch, version) for epoch in (0, outage.epoch)]
        assert [(each.leader_epoch, each.end_offset) for each in ends] == [
            (0, 3),
            (outage.epoch, 4),
        ]

    def test_consumer_that_read_more_of_the_old_epoch_is_told_where_it_ended(self, outage):
        assert read_values(outage.moved.fetch(3, last_fetched_epoch=0).records) == [b"d"]
        result = outage.moved.fetch(4, last_fetched_epoch=0)
        assert (result.error_code, result.records) == (OK, b"")
        assert (result.diverging_epoch.epoch, result.diverging_epoch.end_offset) == (0, 3)

    def test_client_in_the_old_epoch_is_fenced(self, outage):
        fetched = outage.moved.fetch(current_leader_epoch=0)
        listed = outage.moved.list_offset(LATEST, current_leader_epoch=0)
        ended = outage.moved.end_of_epoch(0, current_leader_epoch=0)
        codes = [each.error_code for each in (fetched, listed, ended)]
        assert codes == [ErrorCode.FENCED_LEADER_EPOCH] * 3
        hint = fetched.current_leader
        assert (hint.leader_id, hint.leader_epoch, fetched.records) == (FIRST, outage.epoch, b"")

    @pytest.mark.parametrize("version", [0, 1, 5, 7, 13])
    def test_partition_without_a_live_replica_has_no_leader(self, outage, version):
        request = MetadataRequest(topics=[MetadataRequestTopic(name=outage.leaderless.topic_name)])
        (topic,) = outage.client.request(request, version).topics
        (partition,) = topic.partitions
        assert (topic.error_code, partition.error_code) == (OK, ErrorCode.LEADER_NOT_AVAILABLE)
        assert partition.leader_id == -1
        assert (partition.leader_epoch > 0) == (version >= 7)
        assert partition.offline_replicas == ([LOST] if version >= 5 else [])

    def test_others_refuse_writes_to_a_partition_without_a_leader(self, outage):
        elsewhere = dataclasses.replace(outage.leaderless, address=outage.moved.address)
        result = elsewhere.produce(batch(b"c"))
        assert (result.error_code, result.base_offset) == (ErrorCode.NOT_LEADER_OR_FOLLOWER, -1)
        assert result.current_leader.leader_id == -1

    def test_version_0_lists_live_replicas_only(self, outage):
        request = MetadataRequest(topics=[MetadataRequestTopic(name=outage.moved.topic_name)])
        (partition,) = outage.client.request(request, 0).topics[0].partitions
        assert partition.error_code == ErrorCode.REPLICA_NOT_AVAILABLE
        assert (partition.leader_id, partition.replica_nodes) == (FIRST, [FIRST, SECOND])

    def test_too_few_replicas_refuse_acks_all_and_hide_what_acks_1_wrote(self, outage):
        refused = outage.short.produce(batch(b"refused"))
        taken = outage.short.produce(batch(b"taken"), acks=1)

        assert (refused.error_code, refused.base_offset) == (ErrorCode.NOT_ENOUGH_REPLICAS, -1)
        assert (taken.error_code, taken.base_offset) == (OK, 2)
        assert outage.short.values() == [b"a", b"b"]
        for offset in (2, 3):
            result = outage.short.fetch(offset)
            assert (result.error_code, result.high_watermark, result.records) == (OK, 2, b"")

    def test_describe_cluster_shows_the_broker_only_if_asked_for_fenced_ones(self, outage):
        def listed(**fields):
            brokers = outage.client.request(DescribeClusterRequest(**fields)).brokers
            return {each.broker_id: each.is_fenced for each in brokers}

        assert listed() == {FIRST: False, SECOND: False}
        assert listed(include_fenced_brokers=True) == {FIRST: False, SECOND: False, LOST: True}

    def test_new_topic_still_gets_three_replicas(self, outage):
        for partition in create_topic(outage.client, partitions=3).partitions:
            described = partition.describe()
            assert (len(described.replica_nodes), sorted(described.isr_nodes)) == (3, [0, 1])
            assert partition.append(b"a") == 0


def test_broker_that_returns_catches_up_and_serves_what_it_alone_held(spare_cluster):
    with mended(spare_cluster), survivors(spare_cluster) as client:
        outage = Outage(client, spare_cluster.brokers[LOST], "stop")
        outage.short.produce(batch(b"waited"), acks=1)
        without_leader = client.describe(outage.leaderless.topic_name).partitions[0]

        mend(spare_cluster)

        client.close()
        (revived,) = wait_for_topic(client, outage.leaderless.topic_name).partitions
        assert revived.values() == [b"a", b"b"]
        assert revived.describe().leader_epoch > without_leader.leader_epoch
        wait_until(lambda: outage.short.end_offset() == 3, "the record to be committed")
        assert outage.short.values() == [b"a", b"b", b"waited"]


@pytest.mark.safer
def test_leader_hands_over_on_sigterm_and_tells_a_waiting_consumer(spare_cluster):
    """Had it merely exited and been found dead, the consumer would see a closed connection."""
    with mended(spare_cluster), survivors(spare_cluster) as client:
        (partition,) = create_topic(client, assignments=[[LOST, FIRST, SECOND]]).partitions
        partition.append(b"a")
        waiting = client.connect(partition.address)
        waiting.send(fetch_request(partition.at(1), max_wait_ms=10 * TIMEOUT_MS))
        assert not waiting.has_reply(within_s=0.1)

        spare_cluster.brokers[LOST].stop()

        (told,) = fetched_partitions(waiting.receive())
        assert told.error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
        (moved,) = wait_for_topic(client, partition.topic_name).partitions
        assert (moved.describe().leader_id, moved.values()) == (FIRST, [b"a"])
