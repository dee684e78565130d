"""Broker settings that change what clients are told, on a single broker that has them all."""

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.create_topics import CreateTopicsRequest
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicState
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest
from ottla.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.harness.batches import batch, read_values
from tests.harness.groups import Group, Member
from tests.harness.producers import Producer
from tests.harness.topics import (
    TIMEOUT_MS,
    creatable,
    fetch_request,
    fetched_partitions,
    fresh_name,
)
from tests.harness.waiting import wait_until

SETTINGS = {
    "auto.create.topics.enable": "false",
    "broker.rack": "north",
    "delete.topic.enable": "false",
    "fetch.max.bytes": 2500,
    "group.max.size": 2,
    "max.incremental.fetch.session.cache.slots": 0,
    "message.max.bytes": 5000,
    "num.partitions": 2,
    "offset.metadata.max.bytes": 3,
    "producer.id.expiration.check.interval.ms": 200,
    "producer.id.expiration.ms": 500,
    "socket.request.max.bytes": 50_000,
}


@pytest.fixture(scope="module")
def bootstrap(make_cluster):
    with make_cluster(1, SETTINGS) as cluster:
        yield cluster.bootstrap


def test_rack_is_told_to_clients(client):
    for request in (MetadataRequest(topics=[]), DescribeClusterRequest()):
        assert [each.rack for each in client.request(request).brokers] == ["north"]


def test_topic_is_not_created_by_asking_for_it(client, new_topic):
    name = fresh_name()
    (found,) = client.request(MetadataRequest(topics=[MetadataRequestTopic(name=name)])).topics
    assert found.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    new_topic()
    assert client.describe(name).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION


def test_topic_takes_its_shape_from_the_broker(client):
    topics = [creatable(fresh_name(), partitions=-1)]
    (result,) = client.request(CreateTopicsRequest(topics=topics, timeout_ms=TIMEOUT_MS)).topics
    assert (result.num_partitions, result.replication_factor) == (2, 1)


@pytest.mark.parametrize("version", [2, 3, 6])
def test_topic_is_not_deleted(client, partition, version):
    name = partition.topic_name
    request = DeleteTopicsRequest(
        topics=[DeleteTopicState(name=name)], topic_names=[name], timeout_ms=TIMEOUT_MS
    )
    (result,) = client.request(request, version).responses
    code = ErrorCode.TOPIC_DELETION_DISABLED if version >= 3 else ErrorCode.INVALID_REQUEST
    assert (result.name, result.error_code) == (name, code)
    assert partition.append(b"still here") == 0


def test_topics_own_size_limit_wins_over_the_brokers(partition, new_topic):
    (roomy,) = new_topic(config={"max.message.bytes": 20_000}).partitions
    large = batch(bytes(10_000))
    assert partition.produce(large).error_code == ErrorCode.MESSAGE_TOO_LARGE
    assert roomy.produce(large).error_code == ErrorCode.NONE


def test_request_above_the_limit_closes_the_connection(client):
    connection = client.connect()
    connection.send_bytes((50_001).to_bytes(4))
    assert connection.is_closed_by_broker()


def test_fetch_is_held_to_the_brokers_limit(partition):
    for _ in range(4):
        partition.append(bytes(1000))
    assert len(read_values(partition.fetch(0).records)) == 2


def test_session_is_declined_when_there_is_no_room_and_the_fetch_served(partition):
    partition.append(b"a")
    response = partition.connection.request(fetch_request(partition.at(0), session_epoch=0))
    assert (response.error_code, response.session_id) == (ErrorCode.NONE, 0)
    assert [read_values(each.records) for each in fetched_partitions(response)] == [[b"a"]]


def test_full_group_turns_a_newcomer_away_and_carries_on(client, group_id):
    group = Group(client, group_id)
    alice, _ = group.form(Member(group, "alice"), Member(group, "bob"))

    response = Member(group, "carol").join(version=3)

    assert (response.error_code, response.member_id) == (ErrorCode.GROUP_MAX_SIZE_REACHED, "")
    assert alice.heartbeat() == ErrorCode.NONE


def test_offset_metadata_is_held_to_the_brokers_limit(client, group_id, new_topic):
    errors = Group(client, group_id).commit(
        new_topic(partitions=2), {0: 1, 1: 1}, metadata={0: "abc", 1: "abcd"}
    )
    assert errors == {0: ErrorCode.NONE, 1: ErrorCode.OFFSET_METADATA_TOO_LARGE}


def test_forgotten_producer_carries_on_from_any_sequence_and_wraps_to_0(client, partition):
    producer, largest = Producer.register(client), 2**31 - 1
    assert producer.send(partition, 0, b"a") == (ErrorCode.NONE, 0)

    wait_until(
        lambda: producer.send(partition, largest, b"b", b"c") == (ErrorCode.NONE, 1),
        "the producer to be forgotten",
    )

    assert producer.send(partition, 1, b"d") == (ErrorCode.NONE, 3)
