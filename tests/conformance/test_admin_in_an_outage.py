"""What an administrator sees and can do when the last replica in sync is gone."""

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.describe_topic_partitions import (
    DescribeTopicPartitionsRequest,
    TopicRequest,
)
from ottla.protocol.messages.unregister_broker import UnregisterBrokerRequest
from tests.harness.batches import batch
from tests.harness.clusters import mended
from tests.harness.configs import (
    BROKER,
    DELETE,
    EVERY_BROKER,
    SET,
    TOPIC,
    alter,
    configure,
    configured,
    overrides,
)
from tests.harness.moves import (
    CANCEL,
    PREFERRED,
    UNCLEAN,
    elect,
    moving,
    reassign,
    wait_for_leader,
    wait_for_replicas,
)
from tests.harness.topics import create_topic, wait_for_topic
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

pytestmark = pytest.mark.system

OK = ErrorCode.NONE
STEADY, STALE, LOST = 0, 1, 2
UNCLEAN_KEY = "unclean.leader.election.enable"


class Outage:
    """STALE missed a record, and came back only after LOST had gone."""

    def __init__(self, cluster, client):
        self.client = client
        self.behind = {
            way: create_topic(client, assignments=[[LOST, STALE]], config=config).name
            for way, config in [
                ("request", {"min.insync.replicas": 1, UNCLEAN_KEY: "false"}),
                ("never", {"min.insync.replicas": 1, UNCLEAN_KEY: "false"}),
                ("topic", {"min.insync.replicas": 1, UNCLEAN_KEY: "false"}),
                ("cluster", {"min.insync.replicas": 1}),
            ]
        }
        self.alone = create_topic(client, assignments=[[LOST]]).name
        self.short = create_topic(client, assignments=[[LOST, STEADY]]).name
        partitions = [wait_for_topic(client, name).partitions[0] for name in self.behind.values()]
        configure(client, BROKER, STALE, {"max.connections": 5000})

        for partition in partitions:
            partition.append(b"on both")
        cluster.brokers[STALE].stop()
        for partition in partitions:
            wait_until(lambda p=partition: p.describe().isr_nodes == [LOST], "one in sync")
            partition.append(b"on one")
        cluster.brokers[LOST].stop()
        cluster.brokers[STALE].start()
        cluster.wait_ready()
        client.close()
        wait_until(lambda: sorted(client.brokers()) == [STEADY, STALE], "the loss to be noticed")
        for name in (*self.behind.values(), self.alone):
            wait_for_leader(client, name, -1)

    def values_after_election(self, way):
        wait_for_leader(self.client, self.behind[way], STALE)
        return wait_for_topic(self.client, self.behind[way]).partitions[0].values()


@pytest.fixture(scope="module")
def outage(shared_cluster):
    """On a cluster of its own: changing the minimum ISR in an outage upsets Kafka 4.4 for good.

    After a later `kill -9` it leaves a lone replica leaderless or, if the topics were deleted,
    refuses to register the broker.
    """
    with shared_cluster(3, {}) as cluster, WireClient(cluster.bootstrap) as client:
        with mended(cluster):
            outage = Outage(cluster, client)
            yield outage
        client.close()
        # What the lost broker alone held is back wherever nobody gave it up.
        kept = wait_for_topic(client, outage.behind["never"]).partitions[0]
        wait_until(lambda: kept.values() == [b"on both", b"on one"], "the records to be back")


def test_brokers_own_settings_outlive_its_restart(outage):
    assert overrides(outage.client.node(STALE), BROKER, STALE) == {"max.connections": "5000"}


def test_partition_names_who_may_lead_it_again(outage):
    request = DescribeTopicPartitionsRequest(topics=[TopicRequest(name=outage.behind["never"])])
    (found,) = outage.client.request(request).topics[0].partitions
    assert (found.leader_id, found.isr_nodes) == (-1, [])
    assert (found.eligible_leader_replicas, found.offline_replicas) == ([LOST], [LOST])


def test_election_without_a_candidate_is_refused(outage):
    for name in (outage.short, outage.behind["never"]):
        assert elect(outage.client, PREFERRED, {name: [0]}) == {
            (name, 0): ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE
        }
    assert elect(outage.client, UNCLEAN, {outage.alone: [0]}) == {
        (outage.alone, 0): ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE
    }


def test_unclean_election_on_request_gives_up_what_the_stale_replica_lacks(outage):
    name = outage.behind["request"]
    assert elect(outage.client, UNCLEAN, {name: [0]}) == {(name, 0): OK}
    assert outage.values_after_election("request") == [b"on both"]


@pytest.mark.parametrize("way", ["topic", "cluster"])
def test_allowing_unclean_elections_brings_one_about(outage, way):
    resource = (TOPIC, outage.behind[way]) if way == "topic" else (BROKER, EVERY_BROKER)
    with configured(outage.client, *resource, {UNCLEAN_KEY: "true"}):
        assert outage.values_after_election(way) == [b"on both"]
        wait_for_leader(outage.client, outage.behind["never"], -1)


# A change for the whole cluster makes Kafka forget who may lead the partitions that have no leader.
@pytest.mark.parametrize("way", ["topic", pytest.param("cluster", marks=pytest.mark.safer)])
def test_least_number_in_sync_is_changed_live(outage, way):
    client = outage.client
    (partition,) = wait_for_topic(client, outage.short).partitions
    resource = (TOPIC, outage.short) if way == "topic" else (BROKER, EVERY_BROKER)

    def wait_for(code):
        wait_until(lambda: partition.produce(batch(b"v")).error_code == code, code.name)

    wait_for(ErrorCode.NOT_ENOUGH_REPLICAS)
    with configured(client, *resource, {"min.insync.replicas": 1}):
        wait_for(OK)
    wait_for(ErrorCode.NOT_ENOUGH_REPLICAS)


def test_lost_replica_is_replaced(outage):
    client = outage.client
    topic = create_topic(client, assignments=[[STEADY, LOST]])
    topic.partitions[0].produce(batch(b"waited"), acks=1)

    assert reassign(client, topic.name, {0: [STEADY, STALE]}) == {0: OK}

    partition = wait_for_replicas(client, topic.name, [STEADY, STALE])
    partition.append(b"new")
    assert partition.values() == [b"waited", b"new"]


def test_move_to_a_lost_broker_waits_and_gives_up_no_copy(outage):
    client = outage.client
    name = create_topic(client, assignments=[[STEADY]]).name

    assert reassign(client, name, {0: [LOST]}) == {0: OK}

    assert moving(client, name) == {(name, 0): ([LOST, STEADY], [LOST], [STEADY])}
    assert reassign(client, name, {0: CANCEL}) == {0: OK}
    assert wait_for_replicas(client, name, [STEADY]).append(b"a") == 0


def test_move_of_a_partition_without_a_leader_waits_for_its_only_copy(outage):
    client, name = outage.client, outage.alone
    assert reassign(client, name, {0: [STEADY]}) == {0: OK}
    assert moving(client, name) == {(name, 0): ([STEADY, LOST], [STEADY], [LOST])}
    wait_for_leader(client, name, -1)


@pytest.mark.safer
@pytest.mark.parametrize("node_id", [STEADY, LOST])
def test_broker_that_holds_replicas_cannot_be_unregistered(outage, node_id):
    response = outage.client.request(UnregisterBrokerRequest(broker_id=node_id))
    assert response.error_code == ErrorCode.INVALID_REQUEST


@pytest.mark.safer
def test_settings_of_a_lost_broker_are_changed_through_another(outage):
    assert alter(outage.client, BROKER, LOST, ("max.connections", SET, 5000)) == OK
    assert alter(outage.client, BROKER, LOST, ("max.connections", DELETE, None)) == OK
