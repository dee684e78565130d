"""One replica's records. A method that fails raises ApiError, and then has changed nothing."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from ottla.config import TopicConfig
from ottla.host import Host
from ottla.host.disk import Bytes, FileRange
from ottla.log import reading
from ottla.log.consumer_reads import Fetched, read_compacted
from ottla.log.contents import CHECKPOINT, Contents
from ottla.log.folder import Folder
from ottla.log.marks import NO_MARK, Mark, Marks
from ottla.log.producers import Producers
from ottla.log.reading import Found, Span
from ottla.log.recovery import Recovery
from ottla.log.reserve import Reserve, is_shortage
from ottla.log.rules import batch_rules
from ottla.log.segment import Damage, Segment
from ottla.log.syncer import Syncer
from ottla.log.transactions import Aborted
from ottla.log.unread import NextRecords, find_next_records
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.records import (
    BatchHeader,
    checksum_matches,
    read_header,
    split_batches,
    stamp,
    validate_batch,
)
from ottla.protocol.records.contents import Search, first_record_since
from ottla.protocol.records.markers import build_gap
from ottla.protocol.records.validation import Validate

T = TypeVar("T")

# Followers and tailing consumers ask for the same batches at the same moment: one check serves all.
CHECK_HOLDS_MS = 20
NEVER_MS = 1 << 40
REMEMBERED_SEARCHES = 8


class Appended(msgspec.Struct, frozen=True, gc=False):
    base_offset: int
    end_offset: int
    log_append_time_ms: int
    record_count: int  # Zero for a retry of what is stored already.


class LastRead(msgspec.Struct, frozen=True):
    asked: tuple[int, int, int, bool]
    checked_at_ms: int
    span: Span


@dataclass(frozen=True)
class Shared:
    """What the logs of one data directory have in common."""

    host: Host
    syncer: Syncer
    marks: Marks
    reserve: Reserve
    changed: dict["Log", None]  # Those that upkeep has yet to see to.
    discard: Callable[[Folder, bool], Awaitable[None]]


class Log:
    def __init__(
        self,
        shared: Shared,
        folder: Folder,
        key: bytes,
        config: TopicConfig,
        essential: bool,
        had_namesake: bool,
    ) -> None:
        self.folder = folder
        self.config = config
        self.essential = essential
        self.contents = Contents.empty(folder, 0, Producers())
        self.shape = 0  # Rises whenever stored batches are replaced.
        self.start_offset = self.end_offset = self.high_watermark = self.synced_offset = 0
        # What may be acknowledged: the synced offset, unless `flush.messages` asks for less.
        self.durable_offset = 0
        self.appended_bytes = self.appended_batches = 0
        self.deleted_before = 0  # What DeleteRecords has asked for.
        # How far the leader has compacted its log, and how far every replica has.
        self.leader_cleaned_offset = self.all_cleaned_offset = 0
        self.compacting = False
        self.readers = 0  # Coordinators that are loading it. Compaction leaves them the tombstones.
        self.on_cleaned: Callable[[], None] = lambda: None
        self.damage: str | None = None
        # Called when the durable offset has moved or damage is found, never from inside a method.
        self.on_change: Callable[[], None] = lambda: None
        # Consumers that wait for the high watermark. Each is called once.
        self.watchers: dict[Callable[[], None], None] = {}
        # Held by whatever changes the files over more than one turn of the loop.
        self.reshaping = asyncio.Lock()
        # The contents match the files. Not so while it is recovered or cut, or once it is closed.
        self.settled = False
        self._shared = shared
        self._key = key
        self._had_namesake = had_namesake
        self._rules = batch_rules(config)
        self._notice_due = False
        self._marker_end_offset = 0  # Of the last marker, where `flush.messages` is above 1.
        self._flush_timer: asyncio.TimerHandle | None = None
        self._last_read: LastRead | None = None
        # By offset, so that a consumer that stands still does not cost a read at every scrape.
        self._searches: dict[int, tuple[NextRecords, int, int]] = {}

    @property
    def last_epoch(self) -> int:
        return self.contents.epochs.last

    @property
    def visible_start_offset(self) -> int:
        """Deleted records stay on disk until their whole segment can go."""
        return max(self.start_offset, self.deleted_before)

    @property
    def stable_offset(self) -> int:
        """Committed, and not held back by a transaction that has yet to end."""
        return self.contents.transactions.stable_offset(self.high_watermark)

    @property
    def size_bytes(self) -> int:
        return sum(segment.summary.size for segment in self.contents.segments)

    def configure(self, config: TopicConfig) -> None:
        self.config, self._rules = config, batch_rules(config)
        if self.settled and self.synced_offset < self.end_offset:
            self._shared.syncer.request(self)  # The new limits on unsynced records may be lower.

    def wake_watchers(self) -> None:
        if self.watchers:
            watchers, self.watchers = self.watchers, {}
            for watcher in watchers:
                watcher()

    def epoch_at(self, offset: int) -> int:
        return self.contents.epochs.at(offset)

    def end_of_epoch(self, epoch: int) -> tuple[int, int]:
        return self.contents.epochs.end_of(epoch, self.end_offset)

    def set_high_watermark(self, offset: int) -> None:
        assert self.high_watermark <= offset <= self.end_offset
        self.high_watermark = offset
        if self.contents.transactions.closing:
            self.contents.transactions.on_committed(offset)
        self._shared.changed[self] = None

    def producer_snapshot(self) -> bytes:
        """For `reset` on a replica that will copy this log from its start."""
        return msgspec.msgpack.encode(self.contents.producers.before(self.start_offset))

    # Appending

    def append_as_leader(
        self,
        batch: memoryview | bytearray,
        leader_epoch: int,
        transaction_version: int = 0,
        validate: Validate = validate_batch,
    ) -> Appended:
        """A producer's batch. A version says that its transaction is known to include this log."""
        now_ms, contents = self._shared.host.clock.wall_ms(), self.contents
        header, batch = validate(batch, self._rules, now_ms)
        stamped, transactional = header.has_log_append_time, header.is_transactional
        if transactional and not transaction_version:
            raise ApiError(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
        if header.producer_id >= 0:
            if first := contents.producers.check(header, transactional and transaction_version > 1):
                time_ms = first.max_timestamp_ms if stamped else -1
                return Appended(first.base_offset, first.end_offset, time_ms, 0)
            if not transactional and header.producer_id in contents.transactions.open:
                raise ApiError(ErrorCode.INVALID_TXN_STATE, "The producer is in a transaction.")
        if len(batch) > self.config.segment_bytes:
            raise ApiError(ErrorCode.RECORD_LIST_TOO_LARGE, "The batch exceeds segment.bytes.")
        base_offset = self._stamp_and_append(batch, leader_epoch, now_ms)
        return Appended(
            base_offset, self.end_offset, now_ms if stamped else -1, header.record_count
        )

    def append_own(self, batch: bytearray, leader_epoch: int) -> None:
        """A coordinator's records, or a marker. The limits on a producer's batch do not apply."""
        header = read_header(batch)
        self.contents.producers.check_epoch(header.producer_id, header.producer_epoch)
        self._stamp_and_append(batch, leader_epoch, self._shared.host.clock.wall_ms())

    def append_as_follower(self, data: memoryview, leader_epoch: int) -> None:
        """It may stop short, as where a segment is full: the follower is sent the rest again."""
        now_ms = self._shared.host.clock.wall_ms()
        batches: list[tuple[BatchHeader, Bytes]] = []
        offset, epoch, size = self.end_offset, max(self.last_epoch, 0), 0
        for header, batch in split_batches(data):
            is_gap = not header.record_count and header.producer_id < 0
            overlaps = is_gap and not batches and header.base_offset < offset < header.end_offset
            if not (
                (header.base_offset == offset or overlaps)
                and epoch <= header.leader_epoch <= leader_epoch
                and checksum_matches(batch)
            ):
                raise ApiError(ErrorCode.CORRUPT_MESSAGE, f"Got a bad batch for offset {offset}.")
            if overlaps:  # The leader has compacted away records that this replica holds.
                gap = build_gap(offset, header.end_offset, header.leader_epoch)
                self._append(gap, [(read_header(gap), gap)], now_ms)
                return
            if not batches:
                self._roll_if_full(header, now_ms)
            elif not self._has_room(header, size + len(batch), now_ms):
                break
            batches.append((header, batch))
            offset, epoch, size = header.end_offset, header.leader_epoch, size + len(batch)
        if not batches:
            raise ApiError(ErrorCode.CORRUPT_MESSAGE, f"Got no whole batch for offset {offset}.")
        self._append(data[:size], batches, now_ms)

    def _stamp_and_append(self, batch: memoryview | bytearray, epoch: int, now_ms: int) -> int:
        base_offset = self.end_offset
        stamp(batch, base_offset, epoch)
        self._append(batch, ((read_header(batch), batch),), now_ms)
        return base_offset

    def roll(self) -> None:
        if (active := self.contents.segments[-1]).summary.size:
            if self.config.preallocate:
                with suppress(Damage, OSError):
                    active.file.set_aside_space(0)
            self.contents.segments.append(Segment.empty(self.folder, self.end_offset))

    def _has_room(self, header: BatchHeader, added_bytes: int, now_ms: int) -> bool:
        return self.contents.segments[-1].has_room(header, added_bytes, self.config, now_ms)

    def _roll_if_full(self, header: BatchHeader, now_ms: int) -> None:
        # Until the first segment is synced, a crash could leave a second one to pose as the first.
        if not self._has_room(header, header.size_bytes, now_ms) and self.synced_offset:
            self.roll()

    def _append(
        self, data: Bytes, batches: Sequence[tuple[BatchHeader, Bytes]], now_ms: int
    ) -> None:
        shared, contents, config = self._shared, self.contents, self.config
        if not self.settled:
            raise _offline()
        if shared.reserve.spent:
            # Until its marker is written, a transaction holds up retention.
            shared.reserve.check(self.essential or all(each.is_control for each, _ in batches))
        self._roll_if_full(batches[0][0], now_ms)
        try:
            (active := contents.segments[-1]).write(data)
            if config.preallocate and not active.summary.size:
                active.file.set_aside_space(config.segment_bytes)
        except OSError as error:
            raise shared.reserve.refusal(error) from error
        for header, batch in batches:
            contents.note(header, batch, config.index_interval_bytes, now_ms)
        self.end_offset = header.end_offset
        self.appended_bytes += len(data)
        self.appended_batches += len(batches)
        shared.changed[self] = None
        if config.flush_messages > 1 and any(each.is_control for each, _ in batches):
            # The coordinator never sends a marker again, so a power loss must not take one.
            self._marker_end_offset = self.end_offset
        if config.flush_messages == 1 or self.synced_offset < self._marker_end_offset:
            shared.syncer.request(self)
        else:
            self._acknowledge_unsynced()

    # Syncing

    async def sync(self) -> None:
        await self._shared.syncer.sync(self)

    def on_synced(self, offset: int) -> None:
        if self.settled:
            self.synced_offset = offset
            self.durable_offset = max(self.durable_offset, offset)
            self.set_mark()

    def notify(self) -> None:
        self._notice_due = False
        self.on_change()

    def set_mark(self) -> None:
        self._shared.marks.set(self._key, self._mark_at(self.synced_offset))

    def _mark_at(self, offset: int) -> Mark:
        committed_offset = min(self.high_watermark, offset)
        return Mark(self.start_offset, committed_offset, offset, self.epoch_at(offset - 1))

    def _acknowledge_unsynced(self) -> None:
        self.durable_offset = self.end_offset
        if not self._notice_due:
            self._notice_due = True
            asyncio.get_running_loop().call_soon(self.notify)
        unsynced = self.end_offset - self.synced_offset
        if unsynced >= self.config.flush_messages or not self.synced_offset:
            self._shared.syncer.request(self)
        elif self._flush_timer is None and self.config.flush_ms < NEVER_MS:
            self._flush_timer = self._shared.host.clock.call_later(
                self.config.flush_ms, self._flush
            )

    async def _sync_for_good(self) -> None:
        """No later sync may start: it would report an end that is about to be cut off."""
        self._stop_flush_timer()
        await self.sync()

    def _stop_flush_timer(self) -> None:
        if self._flush_timer is not None:
            self._flush_timer.cancel()
            self._flush_timer = None

    def _flush(self) -> None:
        self._flush_timer = None
        self._shared.syncer.request(self)

    # Reading

    def read(
        self, offset: int, end_offset: int, max_bytes: int, at_least_one: bool
    ) -> bytes | FileRange:
        """Whole batches, from the one that holds the offset. The caller releases a range."""
        if offset == end_offset:
            return b""
        span = self._span(offset, end_offset, max_bytes, at_least_one)
        return self._reading(lambda _: span.take())

    def read_replicated(self, offset: int, max_bytes: int, at_least_one: bool) -> bytes | FileRange:
        """For `read_uncommitted`: batches below the high watermark."""
        return self._read_for_consumer(offset, self.high_watermark, max_bytes, at_least_one).data

    def read_stable(
        self, offset: int, max_bytes: int, at_least_one: bool
    ) -> tuple[bytes | FileRange, list[Aborted]]:
        """For `read_committed`: batches, and the aborted transactions that they may belong to."""
        data, end = self._read_for_consumer(offset, self.stable_offset, max_bytes, at_least_one)
        aborted = self.contents.transactions.aborted_between(offset, end)
        return data, sorted(aborted, key=lambda each: each.first_offset) if len(data) else []

    def _read_for_consumer(
        self, offset: int, end_offset: int, max_bytes: int, at_least_one: bool
    ) -> Fetched:
        asked = offset, end_offset, max_bytes, at_least_one
        if self.contents.segment_at(offset).summary.lacks_records:
            return self._reading(read_compacted, self.visible_start_offset, *asked)
        span = self._span(*asked)
        return Fetched(self._reading(lambda _: span.take()), span.end.offset)

    def _span(self, offset: int, end_offset: int, max_bytes: int, at_least_one: bool) -> Span:
        assert self.start_offset <= offset < end_offset <= self.end_offset
        asked, now_ms = (offset, end_offset, max_bytes, at_least_one), self._now_ms()
        last = self._last_read
        if last is None or last.asked != asked or now_ms > last.checked_at_ms + CHECK_HOLDS_MS:
            span = self._reading(reading.checked_span, *asked)
            last = self._last_read = LastRead(asked, now_ms, span)
        return last.span

    def check(self, offset: int, max_bytes: int) -> Span:
        """Read from an offset only to see whether the disk still holds it."""
        return self._reading(reading.checked_span, offset, self.end_offset, max_bytes, True)

    def bytes_between(self, offset: int, end_offset: int) -> int:
        return self._reading(reading.bytes_between, offset, end_offset)

    def find_timestamp(
        self, timestamp_ms: int, search: Search = first_record_since
    ) -> Found | None:
        return self._reading(
            reading.find_timestamp, timestamp_ms, self.visible_start_offset, search
        )

    def find_max_timestamp(self, search: Search = first_record_since) -> Found | None:
        return self._reading(reading.find_max_timestamp, self.visible_start_offset, search)

    def next_records(self, offset: int) -> NextRecords:
        """For a consumer at this offset. A search that found nothing goes on at the next call."""
        found = start = NextRecords(max(offset, self.visible_start_offset), None)
        if start.offset >= self.high_watermark:
            return start
        aborts = len(self.contents.transactions.aborted)
        known, known_shape, known_aborts = self._searches.get(start.offset, (start, None, None))
        if known_shape == self.shape:
            found = known
        if found.time_ms is None or known_aborts != aborts:
            found = self._reading(find_next_records, found.offset, self.high_watermark)
            self._searches[start.offset] = found, self.shape, aborts
            if len(self._searches) > REMEMBERED_SEARCHES:
                del self._searches[next(iter(self._searches))]
        return found

    def _now_ms(self) -> int:
        return self._shared.host.clock.now_ms()

    def _reading(self, read: Callable[..., T], *arguments: object) -> T:
        if not self.settled:
            raise _offline()
        try:
            return read(self.contents, *arguments)
        except Damage as damage:
            self._go_offline(str(damage))
        except OSError as error:
            if not is_shortage(error):
                self._go_offline(f"{error.filename or self.folder.path}: {error.strerror}")
        raise _offline()

    def _go_offline(self, damage: str) -> None:
        self.damage, self.settled = damage, False
        asyncio.get_running_loop().call_soon(self.notify)

    # Opening, cutting and closing. Nothing may be appended meanwhile.

    async def recover(self, checks_indexes: bool = True) -> None:
        """Raises OSError if the disk fails."""
        mark, now_ms = self._shared.marks.get(self._key), self._shared.host.clock.wall_ms()
        try:
            contents = await self._shared.reserve.insist(
                lambda: Recovery(self.folder, mark, self.config, now_ms, checks_indexes).run()
            )
        except Damage as damage:
            self._go_offline(str(damage))
        else:
            self._adopt(contents, mark.high_watermark)

    async def truncate(self, offset: int) -> None:
        """Remove the batch that holds the offset, and all after it."""
        async with self.reshaping:
            offset = max(offset, self.start_offset)  # Retention may have come first.
            if offset >= self.end_offset:
                return
            await self._sync_for_good()
            segment = self.contents.segment_at(offset)
            end = self._reading(lambda _: segment.locate(offset))
            self.settled = False
            try:
                # Whatever says that these records are synced has to go before they do.
                if self.contents.checkpoint_offset > end.offset:
                    self.forget_checkpoint()
                    await self.folder.sync()
                await self._store_mark(self._mark_at(end.offset))
            except ApiError:
                self.settled = True
                raise
            for later in self.contents.segments[self.contents.segment_number(offset) + 1 :]:
                self.folder.remove_segment(later.summary.base_offset)
            segment.file.truncate(end.position)
            self.folder.unsynced_files[segment.file] = None
            await self.recover(checks_indexes=False)

    async def reset(
        self, start_offset: int, producer_snapshot: bytes = b"", keep_files: bool = False
    ) -> None:
        """Drop every record, damaged or not, and go on from this offset."""
        producers = Producers(has_forgotten=start_offset > 0)
        if producer_snapshot:
            producers = msgspec.msgpack.decode(producer_snapshot, type=Producers)
        async with self.reshaping:
            if self.folder.closed:
                return
            await self._sync_for_good()
            was_settled, self.settled = self.settled, False
            try:
                await self._store_mark(NO_MARK)
            except ApiError:
                self.settled = was_settled
                raise
            await self._shared.discard(self.folder, keep_files)
            contents = Contents.empty(self.folder, start_offset, producers)
            if start_offset and not await self._begin_at(contents):
                contents = Contents.empty(self.folder, 0, Producers())
            self._adopt(contents, 0)

    def forget_checkpoint(self) -> None:
        self.folder.remove(CHECKPOINT)
        self.contents.checkpoint_offset = self.start_offset
        self._shared.changed[self] = None

    def on_compacted(self) -> None:
        self.shape, self._last_read = self.shape + 1, None
        self.on_cleaned()

    async def close(self) -> None:
        async with self.reshaping:
            self.settled = False
            self.on_change = self.on_cleaned = lambda: None
            self._shared.changed.pop(self, None)
            self._stop_flush_timer()
            self.folder.close()

    async def _begin_at(self, contents: Contents) -> bool:
        try:
            self.folder.create()
            await self.folder.sync()
            await self.folder.disk.replace(self.folder.path / CHECKPOINT, contents.to_checkpoint())
        except OSError as error:
            self._shared.reserve.absorb(error)
            return False
        return True

    async def _store_mark(self, mark: Mark) -> None:
        self._shared.marks.set(self._key, mark)
        try:
            await self._shared.marks.persist()
        except OSError as error:
            raise self._shared.reserve.refusal(error) from error

    def _adopt(self, contents: Contents, high_watermark: int) -> None:
        self.contents, self.damage, self.settled, self._last_read = contents, None, True, None
        contents.producers.has_forgotten |= self._had_namesake
        self.shape += 1
        self.leader_cleaned_offset = self.all_cleaned_offset = self._marker_end_offset = 0
        self.start_offset = contents.start_offset
        self.end_offset = self.durable_offset = self.synced_offset = contents.end_offset
        committed_offset = max(high_watermark, self.start_offset, contents.cleaned.offset)
        self.high_watermark = min(committed_offset, self.end_offset)
        contents.transactions.on_committed(self.high_watermark)
        self.set_mark()
        if contents.checkpoint_offset < self.end_offset:
            self._shared.changed[self] = None


def _offline() -> ApiError:
    return ApiError(ErrorCode.KAFKA_STORAGE_ERROR, "This replica cannot be used now.")
