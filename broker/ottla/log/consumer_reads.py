"""What consumers are sent from a segment that compaction has thinned.

A log keeps empty batches for its own sake: they cover removed offsets, and carry leader epochs and
producers' sequences to followers. Kafka has far fewer, and some clients cannot take them. kafka-go
panics at two in a row, and goes back to offset 1 after a reply with no record. KafkaJS repeats such
a fetch for ever. So a consumer gets only batches with records.

All of this may raise Damage or OSError.
"""

from typing import NamedTuple

from msgspec.structs import replace

from ottla.host.disk import FileRange
from ottla.log.contents import Contents
from ottla.log.reading import checked_batch, checked_span
from ottla.log.segment import MAX_RELATIVE_OFFSET
from ottla.protocol.codec import Buffer
from ottla.protocol.records import HEADER_BYTES, BatchHeader, read_header, split_batches
from ottla.protocol.records.compression import decompress
from ottla.protocol.records.header import COMPRESSION_MASK, TRANSACTIONAL, write_header
from ottla.protocol.records.scan import find_time
from ottla.protocol.records.sift import keep_records

# The least keeps a small fetch quick over many empty batches. The most bounds a reply's memory.
MIN_READ_BYTES = 16 << 10
MAX_READ_BYTES = 1 << 20
MAX_BATCHES_SEARCHED_BACK = 1000

_ANY_TIME_DELTA = -(2**63)


class Fetched(NamedTuple):
    data: bytes | FileRange
    end_offset: int


def read_compacted(
    contents: Contents,
    log_start_offset: int,
    offset: int,
    end_offset: int,
    max_bytes: int,
    at_least_one: bool,
) -> Fetched:
    """The next batches that have a record at or after the offset."""
    if not at_least_one and max_bytes < HEADER_BYTES:
        return Fetched(b"", offset)
    read_bytes = min(max(max_bytes, MIN_READ_BYTES), MAX_READ_BYTES)
    may_exceed = at_least_one or max_bytes > read_bytes
    next_offset = offset
    while next_offset < end_offset:
        span = checked_span(contents, next_offset, end_offset, read_bytes, may_exceed)
        batches = [each for each in split_batches(span.view()) if has_record_from(offset, *each)]
        if batches or span.start == span.end:
            break
        next_offset = span.end.offset
    else:
        closing = _batch_to_reach_end(contents, log_start_offset, offset, end_offset)
        batches = list(split_batches(closing))

    parts: list[memoryview] = []
    size, next_offset = 0, offset
    for header, batch in batches:
        size += len(batch)
        if size > max_bytes and (parts or not at_least_one):
            break
        parts.append(batch)
        next_offset = header.end_offset
    return Fetched(b"".join(parts), next_offset)


def has_record_from(offset: int, header: BatchHeader, batch: memoryview) -> bool:
    if not header.record_count:
        return False
    offset_delta = offset - header.base_offset
    if header.record_count > offset_delta:
        return True
    records = decompress(header.compression, batch[HEADER_BYTES:])
    return find_time(records, header.record_count, _ANY_TIME_DELTA, offset_delta) is not None


def _batch_to_reach_end(
    contents: Contents, log_start_offset: int, offset: int, end_offset: int
) -> Buffer:
    """For a consumer with only removed offsets ahead, whose position must still reach the end.

    An idle log ends that way once its last tombstone is removed. The reply is the last record
    before the offset, in a batch that has lost its tail: clients skip the record and move to the
    batch's end. With no such record, the reply is one empty batch, as in Kafka.
    """
    last_batch = checked_batch(contents, end_offset - 1)
    last = read_header(last_batch)
    for _ in range(MAX_BATCHES_SEARCHED_BACK):
        if offset < log_start_offset:
            break
        header = read_header(batch := checked_batch(contents, offset))
        if last.last_offset - header.base_offset > MAX_RELATIVE_OFFSET:
            break
        if header.record_count and not header.is_control:
            return _last_record_extended(header, batch, last)
        offset = header.base_offset - 1
    return last_batch


def _last_record_extended(header: BatchHeader, batch: bytes, last: BatchHeader) -> bytearray:
    """Uncompressed, because kafka-go does not move past the lost tail of a compressed batch."""
    records, count, _, _ = keep_records(
        decompress(header.compression, memoryview(batch)[HEADER_BYTES:]),
        bytes(header.record_count - 1) + b"\1",
        header.base_timestamp_ms,
        drop_tombstones=False,
    )
    extended = bytearray(HEADER_BYTES) + records
    header = replace(
        header,
        # A consumer checks its position against this epoch when the leader changes.
        leader_epoch=last.leader_epoch,
        attributes=header.attributes & ~(COMPRESSION_MASK | TRANSACTIONAL),
        last_offset_delta=last.last_offset - header.base_offset,
        record_count=count,
    )
    write_header(extended, header)
    return extended
