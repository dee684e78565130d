"""Everything that a coordinator is waiting for, in order of time, so that one timer serves all."""

import heapq
from enum import IntEnum, auto
from typing import NamedTuple

from msgspec import Struct


class Now(NamedTuple):
    ms: int  # Monotonic, for deadlines.
    wall_ms: int  # For the timestamps in records.


class Awaited(IntEnum):
    HEARTBEAT = auto()  # From one member.
    JOINS = auto()
    SYNCS = auto()
    SESSION = auto()  # The heartbeat of a consumer group's member.
    PROGRESS = auto()  # Such a member giving up partitions, or its join or sync if it is classic.
    # These two belong to no group.
    MATCHING = auto()  # The next slice of matching patterns against topics.
    CLEANUP = auto()  # The next step of deleting offsets and groups.


class Wait(Struct, frozen=True, order=True, gc=False):
    group_id: str
    awaited: Awaited
    member_id: str = ""


class Deadlines:
    def __init__(self) -> None:
        self._due_ms: dict[Wait, int] = {}
        # A heap. Each wait has an entry that is due no later than the wait itself, so putting a
        # deadline off, which is what every heartbeat does, need not touch it.
        self._queue: list[tuple[int, Wait]] = []

    def __contains__(self, wait: Wait) -> bool:
        return wait in self._due_ms

    def set(self, wait: Wait, due_ms: int) -> None:
        earlier_ms = self._due_ms.get(wait)
        self._due_ms[wait] = due_ms
        if earlier_ms is None or due_ms < earlier_ms:
            heapq.heappush(self._queue, (due_ms, wait))
            self._drop_stale_entries()

    def cancel(self, wait: Wait) -> None:
        self._due_ms.pop(wait, None)
        self._drop_stale_entries()

    def next_check_ms(self) -> int | None:
        """Nothing is due before this time. None if there is nothing to wait for."""
        return self._queue[0][0] if self._queue else None

    def pop_due(self, now_ms: int) -> Wait | None:
        while self._queue and self._queue[0][0] <= now_ms:
            queued_ms, wait = heapq.heappop(self._queue)
            due_ms = self._due_ms.get(wait)
            if due_ms == queued_ms:
                self.cancel(wait)
                return wait
            if due_ms is not None:
                heapq.heappush(self._queue, (due_ms, wait))
        return None

    def _drop_stale_entries(self) -> None:
        # Clients choose timeouts of up to 24 days: too long to leave a cancelled one in memory.
        if len(self._queue) > 2 * len(self._due_ms):
            self._queue = [(due_ms, wait) for wait, due_ms in self._due_ms.items()]
            heapq.heapify(self._queue)
