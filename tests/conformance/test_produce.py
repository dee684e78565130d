"""Produce: what is accepted, and what the log then holds."""

import dataclasses
import random
import uuid

import cramjam
import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.metadata import MetadataRequest
from tests.conformance.names import BAD_TOPIC_NAMES
from tests.harness.batches import LOG_APPEND_TIME, Codec, Record, batch, encode_records, now_ms
from tests.harness.topics import MIB, fresh_name, produce_request, wait_for_topic
from tests.harness.waiting import wait_until

VERSIONS = range(3, 14)
by_name = {"ids": lambda codec: codec.name}


def outcome(result):
    return result.error_code, result.base_offset


def varied_records():
    start_ms = now_ms()
    return [
        Record(b"plain", timestamp_ms=start_ms),
        Record(b"", key=b"", timestamp_ms=start_ms - 5000),
        Record(None, key=b"deleted", timestamp_ms=start_ms + 70),
        Record(b"v", headers=((b"h", b"1"), (b"h", None), (b"", b""), ("é".encode(), b"\xff"))),
        Record(random.Random(1).randbytes(70_000) + bytes(70_000), key=b"k" * 300),
    ]


@pytest.mark.parametrize("acks", [1, -1])
@pytest.mark.parametrize("version", VERSIONS)
def test_offsets_continue_from_batch_to_batch(partition, version, acks):
    request = produce_request((partition, batch(b"a", b"b")), acks=acks)
    (topic,) = partition.connection.request(request, version).responses
    second = partition.produce(batch(b"c"), version)

    if version >= 13:
        assert topic.topic_id == partition.topic_id
    else:
        assert topic.name == partition.topic_name
    (first,) = topic.partition_responses
    assert (first.index, *outcome(first)) == (0, ErrorCode.NONE, 0)
    assert first.log_append_time_ms == -1
    assert first.log_start_offset == (0 if version >= 5 else -1)
    assert (first.record_errors, first.error_message) == ([], None)
    assert outcome(second) == (ErrorCode.NONE, 2)
    stored = [(record.offset, record.value) for record in partition.records()]
    assert stored == [(0, b"a"), (1, b"b"), (2, b"c")]


def test_acks_0_is_stored_and_never_answered(partition):
    for version in VERSIONS:
        request = produce_request((partition, batch(b"%d" % version)), acks=0)
        partition.connection.send(request, version, expect_reply=False)

    assert partition.connection.request(MetadataRequest(topics=[])).brokers
    wait_until(lambda: partition.end_offset() == len(VERSIONS), "the records to be committed")
    assert partition.values() == [b"%d" % version for version in VERSIONS]


def test_error_under_acks_0_closes_the_connection(client, partition):
    connection = client.connect(partition.address)
    missing = dataclasses.replace(partition, index=7)
    connection.send(produce_request((missing, batch(b"lost")), acks=0), expect_reply=False)
    assert connection.is_closed_by_broker()


@pytest.mark.parametrize("acks", [2, -2])
def test_other_acks_are_refused(partition, acks):
    assert outcome(partition.produce(batch(b"a"), acks=acks)) == (
        ErrorCode.INVALID_REQUIRED_ACKS,
        -1,
    )
    assert partition.append(b"next") == 0


@pytest.mark.parametrize("codec", Codec, **by_name)
def test_batch_is_stored_as_it_was_sent(partition, codec):
    records = varied_records()
    sent = batch(*records, codec=codec, leader_epoch=0)
    assert outcome(partition.produce(sent)) == (ErrorCode.NONE, 0)

    (stored,) = partition.batches()
    assert stored.codec == codec
    assert stored.records == records
    assert stored.raw == sent


def test_snappy_without_xerial_framing_is_accepted(partition):
    records = varied_records()
    raw_block = bytes(cramjam.snappy.compress_raw(encode_records(*records)))
    partition.append(*records, codec=Codec.SNAPPY, payload=raw_block)
    assert partition.records() == records


def test_zstd_needs_version_7(partition):
    zstd = batch(b"a", codec=Codec.ZSTD)
    assert outcome(partition.produce(zstd, 6)) == (ErrorCode.UNSUPPORTED_COMPRESSION_TYPE, -1)
    assert outcome(partition.produce(zstd, 7)) == (ErrorCode.NONE, 0)


@pytest.mark.parametrize("target", Codec, **by_name)
def test_topic_with_a_codec_of_its_own_stores_that_one(new_topic, target):
    name = "uncompressed" if target == Codec.NONE else target.name.lower()
    (partition,) = new_topic(config={"compression.type": name}).partitions
    records = varied_records()
    for source in Codec:
        partition.append(*records, codec=source)

    stored = [(each.codec, each.records) for each in partition.batches()]
    assert stored == [(target, records)] * len(Codec)


@pytest.mark.parametrize("sent_epoch", [-1, 0, 41])
def test_leader_epoch_in_the_batch_is_overwritten(partition, sent_epoch):
    partition.append(b"a", leader_epoch=sent_epoch)
    assert partition.batches()[0].leader_epoch == partition.describe().leader_epoch


def test_epoch_and_sequence_mean_nothing_without_a_producer_id(partition):
    offsets = [partition.append(b"a", producer_epoch=0, base_sequence=0) for _ in range(2)]
    assert offsets == [0, 1]


@pytest.mark.parametrize("codec", [Codec.NONE, Codec.LZ4], **by_name)
def test_largest_timestamp_is_worked_out_from_the_records(partition, codec):
    start_ms = now_ms() - 60_000  # Recent, or retention would delete them meanwhile.
    records = [Record(b"v", timestamp_ms=start_ms + delay_ms) for delay_ms in (2000, 9000, 3000)]
    for claimed_ms in (-1, start_ms + 3000, now_ms()):
        partition.append(*records, codec=codec, max_timestamp_ms=claimed_ms)
    assert [each.max_timestamp_ms for each in partition.batches()] == [start_ms + 9000] * 3


@pytest.mark.parametrize("codec", [Codec.NONE, Codec.GZIP], **by_name)
def test_log_append_time_replaces_the_producers_timestamps(new_topic, codec):
    (partition,) = new_topic(config={"message.timestamp.type": "LogAppendTime"}).partitions
    records = [Record(b"past", timestamp_ms=5), Record(b"future", timestamp_ms=now_ms() * 2)]

    before_ms = now_ms()
    result = partition.produce(batch(*records, codec=codec))

    assert before_ms <= result.log_append_time_ms <= now_ms()
    (stored,) = partition.batches()
    assert stored.attributes == codec | LOG_APPEND_TIME
    assert stored.max_timestamp_ms == result.log_append_time_ms
    assert [record.value for record in stored.records] == [b"past", b"future"]


def test_only_some_refusals_tell_the_start_of_the_log(new_topic):
    config = {"max.message.bytes": 2 * MIB, "segment.bytes": MIB, "cleanup.policy": "compact"}
    (partition,) = new_topic(config=config).partitions
    cases = {
        ErrorCode.INVALID_RECORD: (batch(b"no key"), 0),
        ErrorCode.CORRUPT_MESSAGE: (batch(Record(b"v", b"k"))[:-1] + b"\x01", -1),
        ErrorCode.MESSAGE_TOO_LARGE: (batch(Record(bytes(2 * MIB), b"k")), -1),
        ErrorCode.RECORD_LIST_TOO_LARGE: (batch(Record(bytes(MIB), b"k")), -1),
    }
    for code, (records, start_offset) in cases.items():
        result = partition.produce(records)
        assert (result.error_code, result.log_start_offset) == (code, start_offset)


def test_oversized_record_decides_the_error_before_a_bad_timestamp(new_topic):
    (partition,) = new_topic(config={"max.decompressed.message.bytes": 100}).partitions
    record = Record(bytes(200), timestamp_ms=2 * now_ms())
    result = partition.produce(batch(record, codec=Codec.GZIP))
    assert (result.error_code, result.record_errors) == (ErrorCode.INVALID_RECORD, [])


def test_record_without_a_timestamp_is_accepted(partition):
    partition.append(Record(b"a", timestamp_ms=-1))
    assert partition.records() == [Record(b"a", timestamp_ms=-1)]


@pytest.mark.parametrize("version", [3, 12, 13])
def test_each_partition_of_a_request_has_its_own_outcome(client, new_topic, version):
    replicas = sorted(client.brokers())
    good, corrupted = new_topic(assignments=[replicas] * 2).partitions
    other, elsewhere = new_topic(assignments=[replicas, replicas[::-1]]).partitions
    other.append(b"earlier")
    missing = dataclasses.replace(good, index=2)
    request = produce_request(
        (good, batch(b"a")),
        (corrupted, batch(b"b")[:-1] + b"\x01"),
        (missing, batch(b"c")),
        (other, batch(b"d")),
        (elsewhere, batch(b"e")),
    )

    response = good.connection.request(request, version)

    outcomes = {
        (topic.name or topic.topic_id, each.index): outcome(each)
        for topic in response.responses
        for each in topic.partition_responses
    }
    first, second = (each.topic_id if version >= 13 else each.topic_name for each in (good, other))
    assert outcomes == {
        (first, 0): (ErrorCode.NONE, 0),
        (first, 1): (ErrorCode.CORRUPT_MESSAGE, -1),
        (first, 2): (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, -1),
        (second, 0): (ErrorCode.NONE, 1),
        (second, 1): (ErrorCode.NOT_LEADER_OR_FOLLOWER, -1),
    }


@pytest.mark.safer
def test_partition_named_twice_keeps_both_batches(partition):
    request = produce_request((partition, batch(b"a")), (partition, batch(b"b")))
    (topic,) = partition.connection.request(request).responses
    assert [each.base_offset for each in topic.partition_responses] == [0, 1]
    assert partition.values() == [b"a", b"b"]


def test_request_without_partitions_gets_an_empty_reply(client):
    assert client.request(produce_request()).responses == []


@pytest.mark.parametrize("replicas", [1, 3], ids=["not a replica", "follower"])
@pytest.mark.parametrize("version", [9, 10, 13])
def test_other_broker_refuses_and_from_version_10_names_the_leader(
    client, new_topic, version, replicas
):
    (partition,) = new_topic(replicas=replicas).partitions
    other = client.other_than(partition.address)

    response = client.at(other).request(produce_request((partition, batch(b"a"))), version)

    (result,) = response.responses[0].partition_responses
    assert outcome(result) == (ErrorCode.NOT_LEADER_OR_FOLLOWER, -1)
    if version >= 10:
        leader_id = partition.describe().leader_id
        hint = result.current_leader
        assert (hint.leader_id, hint.leader_epoch) == (leader_id, 0)
        endpoints = [(each.node_id, each.host, each.port) for each in response.node_endpoints]
        assert endpoints == [(leader_id, *partition.address)]
    assert partition.append(b"next") == 0


def test_unknown_topic_is_refused_and_not_created(client, partition):
    unknown = dataclasses.replace(partition, topic_name=fresh_name(), topic_id=uuid.uuid4())
    assert outcome(unknown.produce(batch(b"a"), 12)) == (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, -1)
    assert outcome(unknown.produce(batch(b"a"), 13)) == (ErrorCode.UNKNOWN_TOPIC_ID, -1)
    assert client.describe(unknown.topic_name).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION


def test_bad_topic_name_or_partition_number_is_unknown(partition):
    targets = [dataclasses.replace(partition, topic_name=name) for name in BAD_TOPIC_NAMES.values()]
    targets += [dataclasses.replace(partition, index=index) for index in (-1, 1, 2**31 - 1)]
    outcomes = [outcome(target.produce(batch(b"a"), 12)) for target in targets]
    assert outcomes == [(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, -1)] * len(targets)


def test_clients_cannot_write_to_the_offsets_topic(client, group_id):
    client.coordinator(group_id)
    partition = wait_for_topic(client, "__consumer_offsets").partitions[0]
    result = partition.produce(batch(Record(b"value", key=b"key")))
    assert outcome(result) == (ErrorCode.INVALID_TOPIC_EXCEPTION, -1)


def test_minimum_in_sync_above_the_replica_count_means_all_replicas(new_topic):
    (partition,) = new_topic(replicas=1, config={"min.insync.replicas": 2}).partitions
    assert outcome(partition.produce(batch(b"a"))) == (ErrorCode.NONE, 0)
