"""Records whose timestamp is -1. Where a rule needs their time, it takes that of their arrival."""

import pytest

from ottla.protocol.errors import ErrorCode
from tests.harness.batches import Codec, Record, batch, now_ms
from tests.harness.compaction import CompactedLog
from tests.harness.waiting import wait_until

HOUR_MS = 3_600_000
MAX_TIMESTAMP = -3


def unstamped(value=b"v", key=b"k"):
    return Record(value, key, timestamp_ms=-1)


def stamped(timestamp_ms):
    return Record(b"v", b"k", timestamp_ms=timestamp_ms)


def found_at(partition, timestamp):
    result = partition.list_offset(timestamp)
    assert result.error_code == ErrorCode.NONE
    return result.offset, result.timestamp


def keep_appending_until_offset_0_goes(partition, record):
    def gone():
        partition.append(record)
        return partition.start_offset() > 0

    wait_until(gone, "retention")


def test_busy_topic_rolls_and_expires(new_topic):
    (partition,) = new_topic(config={"segment.ms": 100, "retention.ms": 500}).partitions
    start_ms = now_ms()
    keep_appending_until_offset_0_goes(partition, unstamped())
    assert now_ms() - start_ms >= 500


def test_segment_that_begins_unstamped_rolls_by_the_clock(new_topic):
    config = {"segment.ms": 100, "retention.bytes": 1, "retention.ms": -1}
    (partition,) = new_topic(config=config).partitions
    partition.append(unstamped())
    keep_appending_until_offset_0_goes(partition, stamped(5))


@pytest.mark.safer
def test_segment_that_goes_on_unstamped_rolls_by_the_clock(new_topic):
    config = {"segment.ms": 100, "retention.bytes": 1, "retention.ms": -1}
    (partition,) = new_topic(config=config).partitions
    partition.append(stamped(now_ms()))
    keep_appending_until_offset_0_goes(partition, unstamped())


def test_least_compaction_lag_counts_from_arrival(client):
    log = CompactedLog(client, {"min.compaction.lag.ms": HOUR_MS, "segment.bytes": 1 << 20})
    for _ in range(3):
        log.partition.append(unstamped(bytes(400_000)))

    CompactedLog(client).wait_for_cleaner()

    assert len(log.contents()) == 3


def test_greatest_compaction_lag_rolls_a_busy_log(client):
    log = CompactedLog(client, {"max.compaction.lag.ms": 100, "segment.ms": HOUR_MS})

    def compacted():
        log.partition.append(unstamped())
        return log.contents()[0][0] > 0

    wait_until(compacted, "compaction")


def test_survivors_stay_unstamped_and_a_tombstone_goes(client):
    log = CompactedLog(client, {"delete.retention.ms": 0, "segment.ms": 1})
    log.partition.append(stamped(5), unstamped(), unstamped(None, b"x"), codec=Codec.GZIP)

    log.keep_compacting_to([(1, b"k", b"v")])

    first = log.partition.batches()[0]
    assert (first.max_timestamp_ms, first.records) == (-1, [unstamped()])


def test_search_by_time_passes_over_them(partition):
    partition.append(unstamped(), unstamped())
    assert found_at(partition, 0) == (-1, -1)

    time_ms = now_ms()
    partition.append(unstamped(), stamped(time_ms), unstamped())
    partition.append(unstamped())

    for query in (0, time_ms, MAX_TIMESTAMP):
        assert found_at(partition, query) == (3, time_ms)
    assert found_at(partition, time_ms + 1) == (-1, -1)


def test_largest_timestamp_of_a_log_with_none_is_at_its_first_record(partition):
    for _ in range(4):
        partition.append(unstamped(bytes(5000)), unstamped())
    assert found_at(partition, MAX_TIMESTAMP) == (0, -1)


@pytest.mark.parametrize("codec", [Codec.NONE, Codec.GZIP])
def test_timestamp_bounds_exempt_only_minus_one(new_topic, codec):
    config = {"message.timestamp.before.max.ms": HOUR_MS, "compression.type": "lz4"}
    (partition,) = new_topic(config=config).partitions
    records = [unstamped(), stamped(now_ms()), unstamped()]

    partition.append(*records, codec=codec)
    refused = partition.produce(batch(unstamped(), stamped(-2), codec=codec))

    assert refused.error_code == ErrorCode.INVALID_TIMESTAMP
    assert partition.records() == records


def test_log_append_time_stamps_them(new_topic):
    (partition,) = new_topic(config={"message.timestamp.type": "LogAppendTime"}).partitions
    time_ms = partition.produce(batch(unstamped())).log_append_time_ms
    assert [record.timestamp_ms for record in partition.records()] == [time_ms]
    assert found_at(partition, 0) == (0, time_ms)
