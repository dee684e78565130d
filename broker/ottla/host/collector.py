"""Keeps partitions out of the garbage collector's way.

A replica is some thirty objects. A full collection stops the loop while it walks every object, so
with 20,000 replicas it would take half a second. `gc.freeze` exempts all objects that exist.
Frozen objects are still freed with their last reference, but not if they are part of a cycle.
Partitions and connections leave no cycle behind, which tests check.
"""

import gc
from collections.abc import Callable, Sized

from ottla.host.clock import Clock

GROWTH_PER_FREEZE = 500  # Replicas and files.
THAW_AFTER_MS = 3_600_000
_OLDEST_GENERATION = 2


class Freezer:
    """For `gc.callbacks`. It freezes right after a full collection, when nothing is garbage."""

    def __init__(self, clock: Clock, replicas_opened: Callable[[], int], files: Sized) -> None:
        """A replica gets its files, and their objects, only with its first record."""
        self._clock = clock
        self._replicas_opened = replicas_opened
        self._files = files
        self._most_files = self._frozen_count = 0
        self._thaw_at_ms: int | None = None

    def __call__(self, phase: str, info: dict[str, int]) -> None:
        if info["generation"] != _OLDEST_GENERATION:
            return
        self._most_files = max(self._most_files, len(self._files))
        count, now_ms = self._replicas_opened() + self._most_files, self._clock.now_ms()
        has_grown = count - self._frozen_count >= GROWTH_PER_FREEZE
        if phase == "start":
            # Each freeze may catch a few stray cycles. Where topics come and go for months, those
            # would add up, so one collection an hour then walks everything.
            if has_grown and self._thaw_at_ms is not None and now_ms >= self._thaw_at_ms:
                gc.unfreeze()
                self._thaw_at_ms = None
        elif has_grown:
            gc.freeze()
            self._frozen_count = count
            self._thaw_at_ms = self._thaw_at_ms or now_ms + THAW_AFTER_MS
