"""Rebuilds a log's contents from its files: from the checkpoint, and by reading what came after."""

import asyncio
import logging

from ottla.config import TopicConfig
from ottla.log.contents import CHECKPOINT, Checkpoint, Contents, read_checkpoint
from ottla.log.epochs import NO_EPOCH
from ottla.log.folder import RETIRED_SUFFIX, SCRATCH_SUFFIX, Folder, segment_file
from ottla.log.marks import NO_MARK, Mark
from ottla.log.producers import Producers
from ottla.log.segment import WINDOW_BYTES, Segment, Summary
from ottla.protocol.records import HEADER_BYTES, MAGIC, checksum_matches, read_header

logger = logging.getLogger(__name__)

BATCHES_PER_TURN = 2000


class Recovery:
    def __init__(
        self, folder: Folder, mark: Mark, config: TopicConfig, now_ms: int, checks_indexes: bool
    ) -> None:
        self._checks_indexes = checks_indexes
        self._folder = folder
        self._mark = mark
        self._interval_bytes = config.index_interval_bytes
        self._now_ms = now_ms
        self._bases = folder.segment_bases()
        self._start_offset = mark.start_offset

    async def run(self) -> Contents:
        """What it returns is synced. It raises Damage before it has cut or removed anything."""
        folder, checkpoint = self._folder, read_checkpoint(self._folder)
        if self._mark == NO_MARK:
            # Only the files tell what retention has removed. It never passes the checkpoint.
            ends = [] if checkpoint is None else [checkpoint.end_offset]
            self._start_offset = min(self._bases[:1] + ends, default=0)
        if checkpoint is not None and checkpoint.end_offset >= self._start_offset:
            contents = await self._restore(checkpoint)
        else:
            if folder.exists:
                folder.remove(CHECKPOINT)  # One that is unreadable now might be read another day.
            contents = self._start_from_nothing()
        synced_offset = max(self._mark.synced_offset, contents.checkpoint_offset)
        await self._read_on(contents)
        self._check_against_mark(contents)
        self._drop_leftovers(contents)
        if contents.end_offset > synced_offset:
            await self._write_again(contents, synced_offset)
        # The last process may have cut one of these and died before the sync.
        for segment in contents.segments[max(contents.segment_number(synced_offset - 1), 0) :]:
            if (file := folder.find(segment.name)) is not None:
                folder.unsynced_files[file] = None
        if folder.exists:
            await folder.sync()
        return contents

    def _start_from_nothing(self) -> Contents:
        producers = Producers(has_forgotten=self._start_offset > 0)
        return Contents.empty(self._folder, self._start_offset, producers)

    async def _restore(self, checkpoint: Checkpoint) -> Contents:
        segments = [
            await self._restore_segment(summary)
            for summary in checkpoint.segments
            if summary.base_offset >= self._start_offset
        ] or [Segment.empty(self._folder, checkpoint.end_offset)]
        return Contents(
            segments,
            checkpoint.end_offset,
            checkpoint.producers,
            checkpoint.epochs,
            checkpoint.transactions,
            checkpoint.cleaned,
        )

    async def _restore_segment(self, summary: Summary) -> Segment:
        if summary.generation:
            self._folder.install(summary.base_offset, summary.generation)
        segment = Segment(self._folder, summary)
        if not summary.size:
            return segment
        if segment.file.size < summary.size:
            raise segment.damage(f"has {segment.file.size} bytes, and {summary.size} were synced")
        if not self._checks_indexes:
            return segment
        await asyncio.sleep(0)
        if segment.has_sound_indexes():
            return segment
        logger.warning("Rebuilding the indexes of %s", segment.file.path)
        segment = Segment.empty(self._folder, summary.base_offset)
        await self._read_batches(segment, summary.size, NO_EPOCH, None)
        if segment.summary.size < summary.size:
            raise segment.damage(f"is damaged at byte {segment.summary.size}")
        segment.summary.first_timestamp_ms = summary.first_timestamp_ms
        segment.summary.written_at_ms = summary.written_at_ms
        segment.summary.generation = summary.generation
        segment.try_writing_indexes()
        return segment

    async def _read_on(self, contents: Contents) -> None:
        while (file := self._folder.find(contents.segments[-1].name)) is not None:
            segment, size = contents.segments[-1], contents.segments[-1].summary.size
            await self._read_batches(segment, file.size, contents.epochs.last, contents)
            if segment.summary.size > size:
                segment.try_writing_indexes()
            following = segment_file(contents.end_offset, ".log")
            if following == segment.name or self._folder.find(following) is None:
                return
            contents.segments.append(Segment.empty(self._folder, contents.end_offset))

    def _check_against_mark(self, contents: Contents) -> None:
        segment, mark = contents.segments[-1], self._mark
        if contents.end_offset < mark.synced_offset:
            lack = f"offsets {contents.end_offset} to {mark.synced_offset - 1} were synced"
            if segment.file.size > segment.summary.size:
                raise segment.damage(f"is damaged at byte {segment.summary.size}, and {lack}")
            following = segment_file(contents.end_offset, ".log")
            raise segment.damage(f"is cut short, or {following} is missing: {lack}")
        last_offset = mark.synced_offset - 1
        if (
            last_offset >= contents.start_offset
            and contents.epochs.at(last_offset) != mark.last_epoch
        ):
            raise contents.segment_at(last_offset).damage("has a damaged leader epoch")

    def _drop_leftovers(self, contents: Contents) -> None:
        """What a crash left of an append, a truncation, retention or compaction."""
        folder, active = self._folder, contents.segments[-1]
        in_use = {segment.summary.base_offset for segment in contents.segments}
        for base_offset in self._bases:
            if base_offset not in in_use:
                folder.remove_segment(base_offset)
        folder.remove_by_suffix(SCRATCH_SUFFIX, RETIRED_SUFFIX)
        file = folder.find(active.name)
        if file is not None and file.size > active.summary.size:
            logger.info("Cutting a torn tail off %s at byte %d", file.path, active.summary.size)
            file.truncate(active.summary.size)
            folder.unsynced_files[file] = None

    async def _write_again(self, contents: Contents, synced_offset: int) -> None:
        """The last process may have ended on a failed sync, whose pages no other sync writes."""
        if synced_offset == contents.start_offset:
            self._folder.rewrite_identity()
        for segment in contents.segments[contents.segment_number(synced_offset) :]:
            summary = segment.summary
            start = segment.locate(max(synced_offset, summary.base_offset)).position
            for position in range(start, summary.size, WINDOW_BYTES):
                segment.file.rewrite(position, min(WINDOW_BYTES, summary.size - position))
                self._folder.unsynced_files[segment.file] = None
                await asyncio.sleep(0)

    async def _read_batches(
        self, segment: Segment, size: int, epoch: int, contents: Contents | None
    ) -> None:
        """Note each batch past the segment's known end, up to the first that is not sound."""
        summary, wanted = segment.summary, WINDOW_BYTES
        while size - summary.size >= HEADER_BYTES:
            window = segment.view(summary.size, min(wanted, size - summary.size))
            for _ in range(BATCHES_PER_TURN):
                if len(window) < HEADER_BYTES:
                    break
                header = read_header(window)
                if (
                    header.magic != MAGIC
                    or header.base_offset != summary.end_offset
                    or header.leader_epoch < max(epoch, 0)
                    or not HEADER_BYTES <= header.size_bytes <= size - summary.size
                ):
                    return
                if header.size_bytes > len(window):
                    wanted = max(header.size_bytes, WINDOW_BYTES)
                    break
                if not checksum_matches(batch := window[: header.size_bytes]):
                    return
                if contents is None:
                    segment.note(header, self._interval_bytes, self._now_ms)
                else:
                    contents.note(header, batch, self._interval_bytes, self._now_ms)
                epoch, window = header.leader_epoch, window[header.size_bytes :]
            await asyncio.sleep(0)
