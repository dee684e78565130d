"""Metadata, DescribeCluster and FindCoordinator: how a client finds its way around."""

import uuid

import pytest

from ottla.host.network import Address
from ottla.protocol import NO_UUID
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest
from ottla.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.conformance.names import BAD_TOPIC_NAMES
from tests.harness.groups import Member
from tests.harness.topics import create_topic, fresh_name, wait_for_topic
from tests.harness.wire import WireClient

VERSIONS = range(14)
NOT_ASKED = -(2**31)
# Bit sets of ACL operations: all that apply to the resource, since nothing is restricted.
TOPIC_OPERATIONS = sum(1 << operation for operation in (3, 4, 5, 6, 7, 8, 10, 11))
CLUSTER_OPERATIONS = sum(1 << operation for operation in (5, 7, 8, 9, 10, 11, 12))


def about(*names, **fields):
    return MetadataRequest(topics=[MetadataRequestTopic(name=name) for name in names], **fields)


def about_id(topic_id):
    return MetadataRequest(topics=[MetadataRequestTopic(name=None, topic_id=topic_id)])


def all_names(client):
    return [topic.name for topic in client.request(MetadataRequest(topics=None)).topics]


@pytest.fixture(scope="module")
def topic(bootstrap):
    with WireClient(bootstrap) as client:
        return create_topic(client, partitions=3)


@pytest.mark.parametrize("version", VERSIONS)
def test_metadata_describes_brokers_and_partitions(client, topic, version):
    response = client.request(about(topic.name), version)

    brokers = {each.node_id: Address(each.host, each.port) for each in response.brokers}
    assert len(brokers) == len(response.brokers) == 3
    assert set(client.bootstrap) <= set(brokers.values())
    assert [each.rack for each in response.brokers] == [None] * 3
    assert response.error_code == ErrorCode.NONE
    assert (response.controller_id in brokers) == (version >= 1)
    assert bool(response.cluster_id) == (version >= 2)
    assert response.cluster_authorized_operations == NOT_ASKED

    (described,) = response.topics
    assert (described.error_code, described.name) == (ErrorCode.NONE, topic.name)
    assert described.topic_id == (topic.id if version >= 10 else NO_UUID)
    assert not described.is_internal
    assert described.topic_authorized_operations == NOT_ASKED
    assert sorted(each.partition_index for each in described.partitions) == [0, 1, 2]
    for partition in described.partitions:
        assert partition.error_code == ErrorCode.NONE
        assert sorted(partition.replica_nodes) == sorted(partition.isr_nodes) == sorted(brokers)
        assert partition.leader_id == partition.replica_nodes[0]
        assert partition.leader_epoch == (0 if version >= 7 else -1)
        assert partition.offline_replicas == []


def test_every_broker_names_the_same_cluster(client):
    responses = [client.at(address).request(about()) for address in client.brokers().values()]
    (cluster_id,) = {response.cluster_id for response in responses}
    assert len(cluster_id) == 22


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_null_means_all_topics_and_empty_means_none(client, topic, version):
    everything = client.request(MetadataRequest(topics=None), version)
    assert topic.name in [each.name for each in everything.topics]
    assert client.request(about(), version).topics == []


def test_empty_means_all_topics_in_version_0(client, topic):
    assert topic.name in [each.name for each in client.request(about(), 0).topics]


def test_topic_named_twice_is_described_once(client, topic):
    response = client.request(about(topic.name, topic.name))
    assert [each.name for each in response.topics] == [topic.name]


@pytest.mark.parametrize("version", [12, 13])
def test_topic_is_found_by_id(client, topic, version):
    (found,) = client.request(about_id(topic.id), version).topics
    assert (found.error_code, found.name, found.topic_id) == (ErrorCode.NONE, topic.name, topic.id)
    assert len(found.partitions) == 3


@pytest.mark.parametrize("version", [12, 13])
def test_unknown_id_is_echoed_without_a_name(client, version):
    topic_id = uuid.uuid4()
    (found,) = client.request(about_id(topic_id), version).topics
    assert found.error_code == ErrorCode.UNKNOWN_TOPIC_ID
    assert (found.name, found.topic_id, found.partitions) == (None, topic_id, [])


@pytest.mark.parametrize("version", [10, 11])
def test_lookup_by_id_is_refused_before_version_12(client, topic, version):
    (found,) = client.request(about_id(topic.id), version).topics
    assert (found.error_code, found.name) == (ErrorCode.INVALID_REQUEST, "")


@pytest.mark.parametrize("version", VERSIONS[4:])
def test_unknown_topic_is_not_created_unless_the_client_allows_it(client, version):
    name = fresh_name()
    (found,) = client.request(about(name, allow_auto_topic_creation=False), version).topics
    assert (found.error_code, found.name) == (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, name)
    assert (found.topic_id, found.partitions) == (NO_UUID, [])
    assert create_topic(client, name, replicas=1).name == name


@pytest.mark.parametrize("version", [0, 3, 4, 13])
def test_unknown_topic_is_created_with_the_defaults(client, version):
    name = fresh_name()
    (first,) = client.request(about(name), version).topics

    assert first.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    (partition,) = wait_for_topic(client, name).partitions
    assert len(partition.describe().replica_nodes) == 3


@pytest.mark.safer
def test_group_leader_is_shown_the_topic_that_its_request_creates(group):
    leader, name = Member(group, "leader"), fresh_name()
    leader.join()

    found, refused = leader.connection.request(about(name, "no/such")).topics

    assert (found.error_code, found.name, len(found.partitions)) == (ErrorCode.NONE, name, 1)
    assert refused.error_code == ErrorCode.INVALID_TOPIC_EXCEPTION


def test_topic_that_every_broker_is_asked_for_at_once_is_created_once(client):
    name = fresh_name()
    connections = [client.connect(address) for address in client.brokers().values()]
    for connection in connections:
        connection.send(about(name))
    for connection in connections:
        connection.receive()

    created = wait_for_topic(client, name)
    assert {client.describe(name, each.address).topic_id for each in connections} == {created.id}


@pytest.mark.parametrize("allow_creation", [True, False])
@pytest.mark.parametrize("name", BAD_TOPIC_NAMES.values(), ids=BAD_TOPIC_NAMES)
def test_bad_topic_name_is_refused_and_the_rest_answered(client, topic, name, allow_creation):
    response = client.request(about(name, topic.name, allow_auto_topic_creation=allow_creation))
    assert {each.name: each.error_code for each in response.topics} == {
        name: ErrorCode.INVALID_TOPIC_EXCEPTION,
        topic.name: ErrorCode.NONE,
    }
    assert name not in all_names(client)


def test_authorized_operations_are_given_on_request(client, topic):
    request = about(
        topic.name,
        include_cluster_authorized_operations=True,
        include_topic_authorized_operations=True,
    )
    response = client.request(request, 8)
    assert response.cluster_authorized_operations == CLUSTER_OPERATIONS
    assert response.topics[0].topic_authorized_operations == TOPIC_OPERATIONS


def test_offsets_topic_is_internal(client, group_id):
    client.coordinator(group_id)
    described = client.describe("__consumer_offsets")
    assert described.is_internal
    assert [len(each.replica_nodes) for each in described.partitions] == [3] * 6


@pytest.mark.parametrize("version", range(3))
def test_describe_cluster_agrees_with_metadata(client, version):
    response = client.request(DescribeClusterRequest(), version)

    assert (response.error_code, response.endpoint_type) == (ErrorCode.NONE, 1)
    assert response.cluster_id == client.request(about()).cluster_id
    brokers = {each.broker_id: Address(each.host, each.port) for each in response.brokers}
    assert brokers == client.brokers()
    assert response.controller_id in brokers
    assert [(each.rack, each.is_fenced) for each in response.brokers] == [(None, False)] * 3
    assert response.cluster_authorized_operations == NOT_ASKED


def test_describe_cluster_gives_authorized_operations_on_request(client):
    response = client.request(DescribeClusterRequest(include_cluster_authorized_operations=True))
    assert response.cluster_authorized_operations == CLUSTER_OPERATIONS


@pytest.mark.parametrize(
    ("endpoint_type", "code"),
    [(2, ErrorCode.MISMATCHED_ENDPOINT_TYPE), (9, ErrorCode.UNSUPPORTED_ENDPOINT_TYPE)],
)
def test_describe_cluster_lists_broker_endpoints_only(client, endpoint_type, code):
    response = client.request(DescribeClusterRequest(endpoint_type=endpoint_type))
    assert (response.error_code, response.brokers) == (code, [])


@pytest.mark.parametrize("version", range(7))
def test_find_coordinator_names_a_broker(client, group_id, version):
    address = client.coordinator(group_id)
    if version < 4:
        found = client.request(FindCoordinatorRequest(key=group_id), version)
    else:
        request = FindCoordinatorRequest(coordinator_keys=[group_id])
        (found,) = client.request(request, version).coordinators
        assert found.key == group_id
    assert found.error_code == ErrorCode.NONE
    assert Address(found.host, found.port) == client.brokers()[found.node_id] == address


def test_group_belongs_to_the_offsets_partition_that_its_java_hash_picks(client):
    partition_of = {"": 0, "a": 1, "orders": 3, "polygenelubricants": 0, "Zürich": 2, "😀": 1}
    client.coordinator("a")
    partitions = wait_for_topic(client, "__consumer_offsets").partitions

    request = FindCoordinatorRequest(coordinator_keys=list(partition_of))
    for address in client.brokers().values():
        found = client.at(address).request(request).coordinators
        assert [(each.key, Address(each.host, each.port)) for each in found] == [
            (key, partitions[index].address) for key, index in partition_of.items()
        ]


def test_find_coordinator_refuses_an_unknown_key_type(client):
    request = FindCoordinatorRequest(key_type=9, coordinator_keys=["a"])
    (found,) = client.request(request).coordinators
    assert (found.key, found.error_code, found.node_id) == ("a", ErrorCode.INVALID_REQUEST, -1)
