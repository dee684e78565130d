"""Decides which logs are compacted, and how far."""

import logging
from collections.abc import Callable
from itertools import takewhile

from ottla.compaction.scratch import Abandoned
from ottla.compaction.sweep import Sweep
from ottla.host.clock import Clock
from ottla.host.worker import Worker
from ottla.log.log import Log
from ottla.log.reserve import is_shortage
from ottla.log.segment import Damage, Summary
from ottla.log.store import LogStore
from ottla.protocol.errors import ApiError

logger = logging.getLogger(__name__)

# A coordinator that takes over reads its whole log, so that is not left to fill a segment first.
INTERNAL_ROLL_BYTES = 1 << 20
LONGEST_SLEEP_MS = 1000


class Cleaner:
    def __init__(self, store: LogStore, clock: Clock, worker: Worker) -> None:
        self._store = store
        self._clock = clock
        self._worker = worker
        self._awaited_checkpoints: dict[Log, int] = {}

    async def run(self, backoff_ms: Callable[[], int]) -> None:
        while True:
            waited_ms = 0
            # The setting may be lowered meanwhile.
            while (left_ms := backoff_ms() - waited_ms) > 0:
                await self._clock.sleep(step_ms := min(left_ms, LONGEST_SLEEP_MS))
                waited_ms += step_ms
                await self._resume()
            self._awaited_checkpoints.clear()
            for log in self._store.compacted_logs():
                await self.clean(log)

    async def _resume(self) -> None:
        """What had to wait for a checkpoint does not wait for the next round too."""
        for log, offset in list(self._awaited_checkpoints.items()):
            if log.contents.checkpoint_offset >= offset:
                await self.clean(log)
                del self._awaited_checkpoints[log]

    async def clean(self, log: Log) -> None:
        async with log.reshaping:  # Retention may be at work.
            if not log.settled or log.start_offset == log.end_offset:
                return
            if log.readers:
                return  # The swap would be abandoned, after the work had slowed the loading.
            if "compact" not in log.config.cleanup_policy:
                return  # It has changed while other logs were compacted.
            if (sweep := self._plan(log)) is None:
                return
            log.compacting = True
        try:
            await sweep.run()
        except (Abandoned, ApiError, Damage, OSError) as error:
            if isinstance(error, OSError) and not is_shortage(error):
                raise
            logger.info("Compacting %s has to wait: %s", log.folder.path, error)
        finally:
            log.compacting = False
        async with log.reshaping:
            sweep.clear_up()

    def _plan(self, log: Log) -> Sweep | None:
        now_ms, contents, config = self._clock.wall_ms(), log.contents, log.config
        if log.synced_offset and _should_roll(log, now_ms):
            log.roll()
        youngest_ms = now_ms - config.min_compaction_lag_ms
        cleanable = list(
            takewhile(
                lambda summary: (
                    summary.end_offset <= log.stable_offset
                    and (not config.min_compaction_lag_ms or summary.newest_ms <= youngest_ms)
                ),
                (segment.summary for segment in contents.segments[:-1]),
            )
        )
        # Where one replica still holds what a tombstone deletes, a copy of it could miss that.
        purge_offset = min(contents.cleaned.expired_offset(now_ms), log.all_cleaned_offset)
        if not _is_due(log, cleanable, purge_offset, now_ms):
            return None
        # A swap edits the checkpoint, so that has to cover the segments.
        covered = [each for each in cleanable if each.end_offset <= contents.checkpoint_offset]
        if len(covered) < len(cleanable):
            self._store.checkpoint_soon(log)
            self._awaited_checkpoints[log] = cleanable[-1].end_offset
        if not _is_due(log, covered, purge_offset, now_ms):
            return None
        return Sweep(log, self._clock, self._worker, covered[-1].end_offset, purge_offset)


def _should_roll(log: Log, now_ms: int) -> bool:
    *sealed, active = (segment.summary for segment in log.contents.segments)
    return (
        _is_overdue(log, active, now_ms)
        or log.contents.cleaned.offset < log.leader_cleaned_offset > active.base_offset
        or (log.essential and active.size > max(INTERNAL_ROLL_BYTES, sum(s.size for s in sealed)))
    )


def _is_due(log: Log, segments: list[Summary], purge_offset: int, now_ms: int) -> bool:
    cleaned = log.contents.cleaned
    if not segments:
        return False
    if max(cleaned.first_leftover, log.start_offset) < min(purge_offset, segments[-1].end_offset):
        return True
    dirty = [summary for summary in segments if summary.end_offset > cleaned.offset]
    return bool(dirty) and (
        sum(summary.size for summary in dirty)
        > log.config.min_cleanable_dirty_ratio * sum(summary.size for summary in segments)
        or any(_is_overdue(log, summary, now_ms) for summary in dirty)
        # The leader can remove no tombstone until every follower has come as far.
        or cleaned.offset < log.leader_cleaned_offset
    )


def _is_overdue(log: Log, summary: Summary, now_ms: int) -> bool:
    return 0 <= summary.first_timestamp_ms < now_ms - log.config.max_compaction_lag_ms
