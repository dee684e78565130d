"""ListOffsets and OffsetForLeaderEpoch on a partition whose leader has never changed."""

import dataclasses

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from tests.harness.batches import Codec, Record, batch, now_ms
from tests.harness.topics import EARLIEST, LATEST, MIB, TIMEOUT_MS, create_topic, fresh_name
from tests.harness.wire import WireClient

VERSIONS = range(1, 12)
LARGEST_TIMESTAMP = -3
EARLIEST_LOCAL = -4
LATEST_TIERED = -5
EARLIEST_PENDING_UPLOAD = -6
NOTHING = (ErrorCode.NONE, -1, -1, -1)
KEEP_FOREVER = {"retention.ms": -1}


def at_times(*timestamps_ms):
    return [Record(b"v", timestamp_ms=timestamp_ms) for timestamp_ms in timestamps_ms]


def answer(result):
    return result.error_code, result.offset, result.timestamp, result.leader_epoch


def refused(code):
    return code, -1, -1, -1


def epoch_end(result):
    return result.error_code, result.leader_epoch, result.end_offset


def elsewhere(client, partition):
    other = client.other_than(partition.address)
    return dataclasses.replace(partition, client=client, address=other)


@pytest.fixture(scope="module")
def log(bootstrap):
    """Eight records whose timestamps are out of order both within and between batches."""
    with WireClient(bootstrap) as client:
        (partition,) = create_topic(client, config=KEEP_FOREVER).partitions
        partition.append(*at_times(1000, 3000, 2000))
        partition.append(*at_times(2500, 9000, 9000), codec=Codec.ZSTD)
        partition.append(*at_times(4000, 9000))
        yield partition


@pytest.mark.parametrize("version", VERSIONS)
def test_earliest_latest_and_by_time(log, version):
    epoch = 0 if version >= 4 else -1
    assert answer(log.list_offset(EARLIEST, version)) == (ErrorCode.NONE, 0, -1, epoch)
    assert answer(log.list_offset(LATEST, version)) == (ErrorCode.NONE, 8, -1, epoch)
    assert answer(log.list_offset(1001, version)) == (ErrorCode.NONE, 1, 3000, epoch)
    assert answer(log.list_offset(9001, version)) == NOTHING


@pytest.mark.parametrize(
    ("time_ms", "offset", "found_ms"),
    [(0, 0, 1000), (1000, 0, 1000), (2000, 1, 3000), (3000, 1, 3000), (3001, 4, 9000)],
)
def test_time_finds_the_first_record_at_or_after_it(log, time_ms, offset, found_ms):
    assert answer(log.list_offset(time_ms)) == (ErrorCode.NONE, offset, found_ms, 0)


@pytest.mark.parametrize("codec", Codec, ids=lambda codec: codec.name)
def test_exact_time_of_the_last_record_finds_it(partition, codec):
    start_ms = now_ms()
    partition.append(*at_times(start_ms, start_ms + 1, start_ms + 2), codec=codec)
    assert answer(partition.list_offset(start_ms + 2)) == (ErrorCode.NONE, 2, start_ms + 2, 0)


def test_time_is_found_in_any_segment(new_topic):
    (partition,) = new_topic(config={"segment.bytes": MIB}).partitions
    start_ms = now_ms()
    for number in range(12):
        partition.append(Record(bytes(300_000), timestamp_ms=start_ms + 10 * number))
    found = [partition.list_offset(start_ms + 10 * number - 5).offset for number in range(13)]
    assert found == [*range(12), -1]


def test_log_append_time_finds_the_start_of_the_batch(new_topic):
    (partition,) = new_topic(config={"message.timestamp.type": "LogAppendTime"}).partitions
    appended_ms = partition.produce(batch(*at_times(5, 6))).log_append_time_ms
    for query in (6, appended_ms, LARGEST_TIMESTAMP):
        assert answer(partition.list_offset(query)) == (ErrorCode.NONE, 0, appended_ms, 0)


def test_empty_partition(partition):
    assert answer(partition.list_offset(EARLIEST)) == (ErrorCode.NONE, 0, -1, 0)
    assert answer(partition.list_offset(LATEST)) == (ErrorCode.NONE, 0, -1, 0)
    assert answer(partition.list_offset(0)) == NOTHING
    assert answer(partition.list_offset(LARGEST_TIMESTAMP)) == NOTHING


@pytest.mark.parametrize(
    ("query", "first_version", "expected"),
    [
        (LARGEST_TIMESTAMP, 7, (ErrorCode.NONE, 4, 9000, 0)),
        (EARLIEST_LOCAL, 8, (ErrorCode.NONE, 0, -1, 0)),
        (LATEST_TIERED, 9, NOTHING),
        (EARLIEST_PENDING_UPLOAD, 11, NOTHING),
    ],
)
def test_special_query_needs_the_version_that_brought_it(log, query, first_version, expected):
    assert answer(log.list_offset(query, first_version)) == expected
    too_old = log.list_offset(query, first_version - 1)
    assert answer(too_old) == refused(ErrorCode.UNSUPPORTED_VERSION)


def test_unknown_special_query_is_unsupported(log):
    assert answer(log.list_offset(-7)) == refused(ErrorCode.UNSUPPORTED_VERSION)


def test_read_committed_sees_the_same_end_when_there_are_no_transactions(log):
    assert log.list_offset(LATEST, isolation_level=1).offset == 8


def test_partition_listed_twice_is_an_invalid_request(log):
    queries = [ListOffsetsPartition(partition_index=0, timestamp=each) for each in (LATEST, 0)]
    request = ListOffsetsRequest(
        replica_id=-1,
        topics=[ListOffsetsTopic(name=log.topic_name, partitions=queries)],
        timeout_ms=TIMEOUT_MS,
    )
    (topic,) = log.connection.request(request).topics
    assert [answer(each) for each in topic.partitions] == [refused(ErrorCode.INVALID_REQUEST)]


def test_unknown_topic_or_partition_is_refused(log):
    code = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    for unknown in ({"topic_name": fresh_name()}, {"index": 1}, {"index": -1}):
        target = dataclasses.replace(log, **unknown)
        assert answer(target.list_offset(LATEST)) == refused(code)
        assert epoch_end(target.end_of_epoch(0)) == (code, -1, -1)


def test_only_the_leader_answers(client, log):
    follower, code = elsewhere(client, log), ErrorCode.NOT_LEADER_OR_FOLLOWER
    assert answer(follower.list_offset(LATEST)) == refused(code)
    assert epoch_end(follower.end_of_epoch(0)) == (code, -1, -1)


def test_leader_epoch_is_checked_if_the_client_gives_one(log):
    assert log.list_offset(LATEST, current_leader_epoch=0).offset == 8
    assert log.end_of_epoch(0, current_leader_epoch=0).end_offset == 8
    code = ErrorCode.UNKNOWN_LEADER_EPOCH
    assert answer(log.list_offset(LATEST, current_leader_epoch=1)) == refused(code)
    assert epoch_end(log.end_of_epoch(0, current_leader_epoch=1)) == (code, -1, -1)


@pytest.mark.parametrize("version", range(2, 5))
def test_current_epoch_ends_where_the_log_does(log, version):
    assert epoch_end(log.end_of_epoch(0, version)) == (ErrorCode.NONE, 0, 8)


def test_epoch_without_records_ends_where_it_began(partition):
    assert epoch_end(partition.end_of_epoch(0)) == (ErrorCode.NONE, 0, 0)


@pytest.mark.parametrize("epoch", [-1, 1])
def test_epoch_that_never_was_has_no_end(log, epoch):
    assert epoch_end(log.end_of_epoch(epoch)) == (ErrorCode.NONE, -1, -1)
