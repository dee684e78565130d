"""What a consumer has yet to read, for its lag. Searching may raise Damage or OSError."""

from typing import NamedTuple

from ottla.log.consumer_reads import has_record_from
from ottla.log.contents import Contents
from ottla.log.reading import checked_batch
from ottla.log.segment import Place
from ottla.protocol.records import BatchHeader

BATCHES_PER_SEARCH = 100


class NextRecords(NamedTuple):
    offset: int  # From the consumer's offset up to this one there is nothing to read.
    time_ms: int | None  # Of the batch at `offset`. None while no batch has been found.


def find_next_records(contents: Contents, offset: int, end_offset: int) -> NextRecords:
    """Passes over markers, aborted records and what compaction removed, for a few batches."""
    segment, place = None, None
    for _ in range(BATCHES_PER_SEARCH):
        if offset >= end_offset:
            break
        if segment is None or place is None or offset >= segment.summary.end_offset:
            segment = contents.segment_at(offset)
            place = segment.locate(offset)
        header = segment.header_at(place)
        if _is_readable(contents, header, offset):
            return NextRecords(offset, header.max_timestamp_ms)
        offset = header.end_offset
        place = Place(offset, place.position + header.size_bytes)
    return NextRecords(offset, None)


def count_records(contents: Contents, offset: int, end_offset: int) -> int:
    """At most this many are left: a compacted segment counts no more than the records it holds."""
    if offset >= end_offset:
        return 0
    count = end_offset - offset
    first, last = (contents.segment_number(each) for each in (offset, contents.cleaned.offset))
    for segment in contents.segments[first : max(last, 0)]:
        summary = segment.summary
        offsets = min(summary.end_offset, end_offset) - max(summary.base_offset, offset)
        count -= max(offsets - summary.record_count, 0)
    return count


def _is_readable(contents: Contents, header: BatchHeader, offset: int) -> bool:
    if not header.record_count or header.is_control or _is_aborted(contents, header):
        return False
    # Only a batch that has lost records to compaction has to be read.
    return header.record_count > offset - header.base_offset or has_record_from(
        offset, header, memoryview(checked_batch(contents, offset))
    )


def _is_aborted(contents: Contents, header: BatchHeader) -> bool:
    aborted = contents.transactions.aborted_between(header.base_offset, header.end_offset)
    return header.is_transactional and any(it.producer_id == header.producer_id for it in aborted)
