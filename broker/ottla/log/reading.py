"""Reads from a log's contents. Every batch is checked before it is handed out.

Several clients leave checksums unchecked by default, so a broker that only passed bytes along would
serve a rotten disk as good. All of this may raise Damage or OSError.
"""

from typing import NamedTuple

import msgspec

from ottla.host.disk import FileRange
from ottla.log.contents import Contents
from ottla.log.segment import Place, Segment
from ottla.protocol.records.contents import Search

SENDFILE_FROM_BYTES = 16 << 10


class Span(msgspec.Struct, frozen=True):
    segment: Segment
    start: Place
    end: Place

    def take(self) -> bytes | FileRange:
        size = self.end.position - self.start.position
        if size >= SENDFILE_FROM_BYTES:
            return self.segment.file.pin(self.start.position, size)
        return self.read()

    def read(self) -> bytes:
        size = self.end.position - self.start.position
        return self.segment.file.read(self.start.position, size) if size else b""

    def view(self) -> memoryview:
        """Valid until the next view of any file."""
        return self.segment.view(self.start.position, self.end.position - self.start.position)


class Found(NamedTuple):
    offset: int
    timestamp_ms: int
    leader_epoch: int


def checked_span(
    contents: Contents, offset: int, end_offset: int, max_bytes: int, at_least_one: bool
) -> Span:
    """Whole batches of one segment, from the one that holds the offset."""
    segment = contents.segment_at(offset)
    start = segment.locate(offset)
    end = segment.check(start, end_offset, max_bytes, contents.epochs.at)
    if end == start and at_least_one and offset < end_offset:
        first_bytes = segment.header_at(start).size_bytes
        end = segment.check(start, end_offset, first_bytes, contents.epochs.at)
    return Span(segment, start, end)


def checked_batch(contents: Contents, offset: int) -> bytes:
    """The batch that holds the offset."""
    return checked_span(contents, offset, offset + 1, 0, at_least_one=True).read()


def bytes_between(contents: Contents, offset: int, end_offset: int) -> int:
    first, last = contents.segment_number(offset), contents.segment_number(end_offset)
    segments = contents.segments[first : last + 1]
    passed = sum(segment.summary.size for segment in segments[:-1])
    return passed + segments[-1].locate(end_offset).position - segments[0].locate(offset).position


def find_timestamp(
    contents: Contents, timestamp_ms: int, start_offset: int, search: Search
) -> Found | None:
    """The first record of that time or later."""
    for segment in contents.segments[contents.segment_number(start_offset) :]:
        for offset in segment.batches_since(timestamp_ms, start_offset):
            batch = checked_batch(contents, offset)
            if found := search(batch, timestamp_ms, start_offset):
                return Found(*found, contents.epochs.at(offset))
    return None


def find_max_timestamp(contents: Contents, start_offset: int, search: Search) -> Found | None:
    """As in Kafka, a deleted record counts for as long as the rest of its segment does."""
    segments = contents.segments[contents.segment_number(start_offset) :]
    largest_ms = max(segment.summary.max_timestamp_ms for segment in segments)
    first_offset = segments[0].summary.base_offset
    return find_timestamp(contents, largest_ms, first_offset, search)
