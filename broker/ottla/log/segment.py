"""One file of record batches, with its two indexes."""

import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from struct import Struct

import msgspec
from crc32c import crc32c

from ottla.config import TopicConfig
from ottla.host.disk import Bytes, File, Uncached
from ottla.log.folder import SEGMENT_SUFFIXES, Folder, segment_file
from ottla.log.index import OFFSET_ENTRY, TIME_ENTRY, Index, Written
from ottla.log.reserve import is_shortage
from ottla.protocol.records import HEADER_BYTES, MAGIC, BatchHeader, read_header
from ottla.protocol.records.header import CHECKSUMMED_FROM, NO_TIMESTAMP, UNCOUNTED_BYTES

WINDOW_BYTES = 1 << 20
REMEMBERED_POSITIONS = 32
MAX_RELATIVE_OFFSET = 2**31 - 1

# Base offset, length, leader epoch, magic, checksum and last offset delta.
_unpack_outline = Struct(">qiibI2xi").unpack_from


class Damage(Exception):
    """A file does not hold what was written to it."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{path} {problem}")


class Summary(msgspec.Struct, array_like=True):
    """All that is known of a segment without reading it. Checkpoints store this."""

    base_offset: int
    end_offset: int
    size: int = 0
    first_timestamp_ms: int = NO_TIMESTAMP  # Of the first batch with records, or its arrival.
    max_timestamp_ms: int = NO_TIMESTAMP
    max_timestamp_at: int = 0  # The last offset of the first batch that has it.
    written_at_ms: int = 0
    indexed_position: int = 0
    indexed_timestamp_ms: int = NO_TIMESTAMP
    offset_index: Written = msgspec.field(default_factory=Written)
    time_index: Written = msgspec.field(default_factory=Written)
    record_count: int = 0
    generation: int = 0  # How often compaction has written it anew.
    has_unstamped: bool = False  # Whether some batch has records and no timestamp.

    def __post_init__(self) -> None:
        # 0.1.0 stored neither of these for a segment without timestamps.
        if self.record_count and self.first_timestamp_ms < 0:
            self.first_timestamp_ms, self.has_unstamped = self.written_at_ms, True

    @property
    def lacks_records(self) -> bool:
        """Whether compaction has removed any, here or on the leader that this was copied from."""
        return self.record_count < self.end_offset - self.base_offset

    @property
    def newest_ms(self) -> int:
        """No record is newer. Another's old timestamp must not expire a record that has none."""
        if self.has_unstamped or self.max_timestamp_ms < 0:
            return max(self.max_timestamp_ms, self.written_at_ms)
        return self.max_timestamp_ms


class Place(msgspec.Struct, frozen=True, gc=False):
    """A boundary between batches."""

    offset: int
    position: int


class Segment:
    def __init__(self, folder: Folder, summary: Summary, scratch: bool = False) -> None:
        generation = summary.generation if scratch else None
        self.summary = summary
        self.names = [segment_file(summary.base_offset, s, generation) for s in SEGMENT_SUFFIXES]
        self.name, offsets_name, times_name = self.names
        self._folder = folder
        self._offsets = Index(folder, offsets_name, OFFSET_ENTRY, summary.offset_index)
        self._times = Index(folder, times_name, TIME_ENTRY, summary.time_index)
        self._positions: dict[int, int] = {}  # Where recent reads ended, and the next will begin.

    @classmethod
    def empty(cls, folder: Folder, base_offset: int) -> "Segment":
        return cls(folder, Summary(base_offset, base_offset))

    @property
    def file(self) -> File:
        if (file := self._folder.find(self.name)) is None:
            raise self.damage("is missing")
        return file

    @property
    def end(self) -> Place:
        return Place(self.summary.end_offset, self.summary.size)

    def damage(self, problem: str) -> Damage:
        return Damage(self._folder.path / self.name, problem)

    # Writing

    def has_room(
        self, header: BatchHeader, added_bytes: int, config: TopicConfig, now_ms: int
    ) -> bool:
        summary = self.summary
        first_ms, last_ms = summary.first_timestamp_ms, header.max_timestamp_ms
        if summary.has_unstamped or (last_ms < 0 and header.record_count):
            last_ms = max(last_ms, now_ms)
        span_ms = self._jittered_ms(config) if config.segment_jitter_ms else config.segment_ms
        return (
            summary.size + added_bytes <= config.segment_bytes
            and (first_ms < 0 or last_ms - first_ms <= span_ms)
            and header.last_offset - summary.base_offset <= MAX_RELATIVE_OFFSET
            and max(self._offsets.size, self._times.size) < config.segment_index_bytes
        )

    def _jittered_ms(self, config: TopicConfig) -> int:
        """The jitter follows from the segment's name, so that it need not be stored."""
        most_ms = min(config.segment_jitter_ms, config.segment_ms)
        share = zlib.crc32(f"{self._folder.path.name}/{self.name}".encode())
        return config.segment_ms - (most_ms * share >> 32)

    def write(self, batches: Bytes) -> None:
        """Follow it with `note` for each batch."""
        if not self.summary.size:
            self.write_indexes()  # Kafka's tools expect all three files.
        file = self._folder.make(self.name)
        file.append(batches)
        self._folder.unsynced_files[file] = None

    def note(self, header: BatchHeader, index_interval_bytes: int, now_ms: int) -> None:
        summary = self.summary
        last_offset = header.last_offset
        time_ms = header.max_timestamp_ms
        if time_ms < 0 and header.record_count:
            time_ms, summary.has_unstamped = now_ms, True
        if summary.first_timestamp_ms < 0:
            summary.first_timestamp_ms = time_ms
        if header.max_timestamp_ms > summary.max_timestamp_ms:
            summary.max_timestamp_ms = header.max_timestamp_ms
            summary.max_timestamp_at = last_offset
        if summary.size - summary.indexed_position > index_interval_bytes:
            self._offsets.add(last_offset - summary.base_offset, summary.size)
            summary.indexed_position = summary.size
            if summary.max_timestamp_ms > summary.indexed_timestamp_ms:
                relative_offset = summary.max_timestamp_at - summary.base_offset
                self._times.add(summary.max_timestamp_ms, relative_offset)
                summary.indexed_timestamp_ms = summary.max_timestamp_ms
        summary.size += header.length + UNCOUNTED_BYTES
        summary.end_offset = last_offset + 1
        summary.record_count += header.record_count
        summary.written_at_ms = now_ms

    def write_indexes(self) -> None:
        self._offsets.write()
        self._times.write()

    def try_writing_indexes(self) -> None:
        """On a full disk they stay in memory."""
        try:
            self.write_indexes()
        except OSError as error:
            if not is_shortage(error):
                raise

    def has_unwritten_indexes(self) -> bool:
        return self._offsets.size > self.summary.offset_index.size or (
            self._times.size > self.summary.time_index.size
        )

    def has_sound_indexes(self) -> bool:
        return self._offsets.is_sound() and self._times.is_sound()

    # Reading. All of it may raise Damage or OSError.

    def locate(self, offset: int) -> Place:
        """The start of the batch that holds the offset."""
        if offset >= self.summary.end_offset:
            return self.end
        if (position := self._positions.get(offset)) is not None:
            return Place(offset, position)
        for place, header in self._headers(self._indexed_before(offset)):
            if header.end_offset > offset:
                return place
        raise self.damage(f"lacks offset {offset}")

    def batches_since(self, timestamp_ms: int, offset: int) -> Iterator[int]:
        """The base offsets of batches with a record of that time or later, from near an offset."""
        summary = self.summary
        if summary.max_timestamp_ms < timestamp_ms:
            return
        if timestamp_ms >= 0 and self._times.is_sound():
            # Up to the index point before that entry's, every timestamp was smaller.
            entry = self._times.first_from(timestamp_ms)
            found = summary.end_offset if entry is None else summary.base_offset + entry[1]
            offset = max(offset, found)
        for place, header in self._headers(self._indexed_before(offset)):
            if header.max_timestamp_ms >= timestamp_ms:
                yield place.offset

    def check(
        self, start: Place, end_offset: int, max_bytes: int, epoch_at: Callable[[int], int]
    ) -> Place:
        """Check whole batches from `start`, as many as fit both limits, and say where they end."""
        offset, position, epoch = start.offset, start.position, None
        limit = min(self.summary.size, position + max_bytes)
        wanted = WINDOW_BYTES
        while offset < end_offset and limit - position >= HEADER_BYTES:
            try:
                window = self.view(position, min(wanted, limit - position))
            except Uncached:
                if offset == start.offset:
                    raise
                break  # Or a large read would start over after every miss.
            at, last_start = 0, len(window) - HEADER_BYTES
            while offset < end_offset and at <= last_start:
                base_offset, length, batch_epoch, magic, crc, delta = _unpack_outline(window, at)
                after = at + UNCOUNTED_BYTES + length
                if batch_epoch != epoch:
                    epoch = epoch_at(offset)
                # The checksum covers none of these.
                if (
                    base_offset != offset
                    or batch_epoch != epoch
                    or magic != MAGIC
                    or not at + HEADER_BYTES <= after <= self.summary.size - position
                ):
                    raise self._damage_at(position + at)
                if after > len(window):
                    wanted = max(after - at, WINDOW_BYTES)
                    if position + after > limit:
                        limit = position + at
                    break
                if crc32c(window[at + CHECKSUMMED_FROM : after]) != crc:
                    raise self._damage_at(position + at)
                offset, at = offset + delta + 1, after
            position += at
        self._positions[offset] = position
        if len(self._positions) > REMEMBERED_POSITIONS:
            del self._positions[next(iter(self._positions))]
        return Place(offset, position)

    def view(self, position: int, size: int) -> memoryview:
        try:
            view = self.file.view(position, size)
        except OSError as error:
            if is_shortage(error):
                raise
            raise self.damage(f"cannot be read: {error.strerror}") from error
        if len(view) < size:
            raise self.damage(f"ends before byte {position + size}")
        return view

    def header_at(self, place: Place) -> BatchHeader:
        header = self._read_header(place.position)
        if header is None or header.base_offset != place.offset:
            raise self._damage_at(place.position)
        return header

    def _headers(self, place: Place) -> Iterator[tuple[Place, BatchHeader]]:
        while place.position < self.summary.size:
            header = self.header_at(place)
            yield place, header
            place = Place(header.end_offset, place.position + header.size_bytes)

    def _indexed_before(self, offset: int) -> Place:
        """The nearest indexed batch that ends before the offset. No entry is taken on trust."""
        base_offset = self.summary.base_offset
        for relative_offset, position in self._offsets.below(offset - base_offset):
            header = self._read_header(position)
            if header and header.last_offset == base_offset + relative_offset < offset:
                return Place(header.base_offset, position)
        return Place(base_offset, 0)

    def _read_header(self, position: int) -> BatchHeader | None:
        room = self.summary.size - position
        if position < 0 or room < HEADER_BYTES:
            return None
        header = read_header(self.view(position, HEADER_BYTES))
        plausible = header.magic == MAGIC and HEADER_BYTES <= header.size_bytes <= room
        return header if plausible else None

    def _damage_at(self, position: int) -> Damage:
        return self.damage(f"is damaged at byte {position}")
