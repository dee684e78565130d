"""One compaction of one log, from its start to an offset, in slices beside the traffic."""

import asyncio
from bisect import bisect_right
from collections.abc import AsyncIterator, Callable
from functools import partial

from msgspec.structs import replace

from ottla.compaction.output import Output
from ottla.compaction.scratch import Abandoned
from ottla.compaction.survivors import Survivors
from ottla.host.clock import Clock
from ottla.host.worker import Worker
from ottla.log.folder import SCRATCH_SUFFIX
from ottla.log.log import Log
from ottla.log.reading import Span
from ottla.log.segment import Segment
from ottla.protocol.records import HEADER_BYTES, BatchHeader, Compression, split_batches
from ottla.protocol.records.compression import (
    compress,
    compresses_quickly,
    decompress,
    decompress_quickly,
)
from ottla.protocol.records.header import COMPRESSION_MASK, TRANSACTIONAL, write_header
from ottla.protocol.records.sift import keep_records

SLICE_BYTES = 256 << 10
BATCH_COST_BYTES = 1000  # What handling a batch costs, beside its records.


class Sweep:
    def __init__(
        self, log: Log, clock: Clock, worker: Worker, end_offset: int, purge_offset: int
    ) -> None:
        """Tombstones and markers before `purge_offset` go. All before `end_offset` is stable."""
        self._log = log
        self._clock = clock
        self._worker = worker
        self._config = log.config
        self._contents = contents = log.contents
        self._sources = [each for each in contents.segments[:-1] if each.end.offset <= end_offset]
        self._purge_offset = purge_offset
        self._first_leftover: int | None = None
        self._work_bytes = 0
        self._scratch = log.folder.scratch()
        records = sum(source.summary.record_count for source in self._sources)
        self._survivors = Survivors(self._scratch, records)
        self._aborted: dict[int, list[int]] = {}  # Each one's first offset and marker, in turn.
        for aborted in contents.transactions.aborted_between(log.start_offset, end_offset):
            bounds = self._aborted.setdefault(aborted.producer_id, [])
            bounds += aborted.first_offset, aborted.marker_offset

    async def run(self) -> None:
        """Raises Abandoned, ApiError, Damage or OSError, each of which leaves a whole log."""
        for source in self._sources:
            async for header, batch in self._batches(source):
                if self._counts(header):
                    self._survivors.add(await self._records(header, batch), header.record_count)
                if self._work_bytes >= SLICE_BYTES:
                    await self._pause()
        await self._survivors.settle(self._pause)
        output, end_offset = None, 0
        for source in self._sources:
            if output is not None and not output.has_room_for(source.summary):
                await self._swap(output, end_offset)
                output = None
            output = output or Output(self._log, self._scratch, source.summary)
            output.begin(source.summary)
            async for header, batch in self._batches(source):
                await self._sift(header, batch, output)
                if self._work_bytes >= SLICE_BYTES:
                    await self._pause()
            end_offset = source.end.offset
        if output is not None:
            await self._swap(output, end_offset)

    def clear_up(self) -> None:
        """Not after a cancelled run, which may have left a swap for recovery to finish."""
        self._log.folder.remove_by_suffix(SCRATCH_SUFFIX)
        self._scratch.close()

    async def _batches(self, source: Segment) -> AsyncIterator[tuple[BatchHeader, memoryview]]:
        offset = source.summary.base_offset
        while offset < source.summary.end_offset:
            span = await self._scratch.disk.when_cached(self._check, offset)
            for header, batch in split_batches(span.read()):
                self._work_bytes += BATCH_COST_BYTES
                yield header, batch
            offset = span.end.offset

    def _check(self, offset: int) -> Span:
        self._require_same_log()
        return self._log.check(offset, SLICE_BYTES)

    async def _records(self, header: BatchHeader, batch: memoryview) -> bytes:
        codec, payload = header.compression, batch[HEADER_BYTES:]
        if (records := decompress_quickly(codec, payload)) is None:
            records = await self._offload(partial(decompress, codec, payload))
        self._work_bytes += len(records)
        return records

    async def _compressed(self, codec: Compression, records: bytes) -> bytes:
        if compresses_quickly(codec, None, len(records)):
            return compress(codec, records)
        return await self._offload(partial(compress, codec, records))

    async def _offload(self, job: Callable[[], bytes]) -> bytes:
        result = await self._worker.run(job)
        self._require_same_log()
        return result

    def _counts(self, header: BatchHeader) -> bool:
        """Whether its records may stand for their keys. Aborted ones supersede nothing."""
        if header.is_control or not header.record_count:
            return False
        bounds = self._aborted.get(header.producer_id, ()) if header.is_transactional else ()
        return bisect_right(bounds, header.base_offset) % 2 == 0

    async def _sift(self, header: BatchHeader, batch: memoryview, output: Output) -> None:
        may_purge = header.base_offset < self._purge_offset
        # A replica that is rebuilt from this log learns of producers from their last batches.
        remembered = self._contents.producers.remembers(header)
        if header.is_control:
            if not may_purge:
                self._note_leftover(header)
            if may_purge and not remembered:
                output.skip(header)
            else:
                output.keep(header, batch)
            return
        records, count, max_timestamp_ms = b"", 0, -1
        if self._counts(header):
            records, count, max_timestamp_ms, has_tombstone = keep_records(
                await self._records(header, batch),
                self._survivors.take(header.record_count),
                header.base_timestamp_ms,
                may_purge,
            )
            if has_tombstone:
                self._note_leftover(header)
        if not count and not remembered:
            output.skip(header)
        elif count == header.record_count and not header.is_transactional:
            output.keep(header, batch)
        else:
            if 0 < count < header.record_count:
                records = await self._compressed(Compression(header.compression), records)
            output.keep(*_rebuild(header, batch, records, count, max_timestamp_ms))

    def _note_leftover(self, header: BatchHeader) -> None:
        if self._first_leftover is None:
            self._first_leftover = header.base_offset

    async def _swap(self, output: Output, end_offset: int) -> None:
        await output.finish()
        async with self._log.reshaping:
            self._require_same_log()
            if self._log.readers:
                raise Abandoned("a coordinator is loading it")
            leftover = end_offset if self._first_leftover is None else self._first_leftover
            retention_ms = self._log.config.delete_retention_ms
            now_ms = self._clock.wall_ms()
            await output.swap(
                self._contents.cleaned.after(end_offset, leftover, now_ms, retention_ms)
            )
        self._require_same_log()

    async def _pause(self) -> None:
        self._work_bytes = 0
        await asyncio.sleep(0)
        self._require_same_log()

    def _require_same_log(self) -> None:
        log = self._log
        if not log.settled or log.contents is not self._contents or log.config != self._config:
            raise Abandoned("it has changed")


def _rebuild(
    header: BatchHeader, batch: memoryview, records: bytes, count: int, max_timestamp_ms: int
) -> tuple[BatchHeader, bytearray]:
    """The same offsets and sequences, with fewer records, and no longer of a transaction.

    So its marker can go one day without leaving it open on a replica that copies it later. If some
    records have gone, `records` has the others, compressed.
    """
    attributes = header.attributes & ~TRANSACTIONAL
    rebuilt = bytearray(HEADER_BYTES)
    if not count:
        attributes &= ~COMPRESSION_MASK
    elif count == header.record_count:
        rebuilt += batch[HEADER_BYTES:]
    else:
        rebuilt += records
    if header.has_log_append_time and count:
        max_timestamp_ms = header.max_timestamp_ms
    header = replace(
        header, attributes=attributes, record_count=count, max_timestamp_ms=max_timestamp_ms
    )
    return write_header(rebuilt, header), rebuilt
