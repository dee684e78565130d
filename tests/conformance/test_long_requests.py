"""Requests that Ottla serves in slices, or passes to the controller in parts."""

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages import incremental_alter_configs as altering
from ottla.protocol.messages.create_topics import CreateTopicsRequest
from ottla.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.harness.batches import batch, read_values
from tests.harness.topics import (
    TIMEOUT_MS,
    Partition,
    creatable,
    fetch_request,
    fetched_partitions,
    fresh_name,
    produce_request,
)

OK, UNKNOWN = ErrorCode.NONE, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
TOPIC = 2
COUNT = 5000


def partitions_beyond(partition):
    client, name, topic_id = partition.client, partition.topic_name, partition.topic_id
    return [Partition(client, name, topic_id, n, partition.address) for n in range(1, COUNT)]


def test_long_produce_and_fetch_reach_their_last_partition(new_topic):
    (real,) = new_topic().partitions
    partitions = [*partitions_beyond(real), real]
    expected = {each.index: UNKNOWN for each in partitions} | {0: OK}

    real.connection.send(produce_request(*[(each, batch(b"long")) for each in partitions]), 12)
    real.connection.send(produce_request((real, batch(b"next"))), 12)
    (long,), (following,) = (real.connection.receive().responses for _ in range(2))
    fetched = fetched_partitions(
        real.connection.request(fetch_request(*[it.at(0) for it in partitions]), 12)
    )

    assert {each.index: each.error_code for each in long.partition_responses} == expected
    assert following.partition_responses[0].base_offset == 1
    assert {each.partition_index: each.error_code for each in fetched} == expected
    assert [read_values(each.records) for each in fetched if each.records] == [[b"long", b"next"]]


def test_long_metadata_request_is_answered_for_each_name(client, new_topic):
    names = [*(f"{fresh_name()}-{n}" for n in range(COUNT)), new_topic().name]
    topics = [MetadataRequestTopic(name=name) for name in names]

    reply = client.request(MetadataRequest(topics=topics, allow_auto_topic_creation=False))

    codes = {each.name: each.error_code for each in reply.topics}
    assert codes == dict.fromkeys(names, UNKNOWN) | {names[-1]: OK}


def test_each_of_many_changes_gets_its_own_outcome(client, new_topic):
    names = [f"{fresh_name()}-{n}" for n in range(2500)]
    names[1], names[2001] = real = [new_topic().name for _ in range(2)]
    setting = altering.AlterableConfig(name="retention.ms", value="1234567")
    resources = [
        altering.AlterConfigsResource(resource_type=TOPIC, resource_name=name, configs=[setting])
        for name in names
    ]

    reply = client.request(altering.IncrementalAlterConfigsRequest(resources=resources))

    codes = {each.resource_name: each.error_code for each in reply.responses}
    assert codes == dict.fromkeys(names, UNKNOWN) | dict.fromkeys(real, OK)


def test_limit_on_new_partitions_counts_all_topics_of_a_request(client):
    def codes_for(partitions):
        topics = [creatable(fresh_name(), partitions) for _ in range(600)]
        request = CreateTopicsRequest(topics=topics, timeout_ms=TIMEOUT_MS, validate_only=True)
        return [each.error_code for each in client.request(request).topics]

    assert codes_for(1) == [OK] * 600
    assert codes_for(17) == [ErrorCode.POLICY_VIOLATION] * 600
