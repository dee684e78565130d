"""The memory that clients' incomplete requests and unsent replies may take together.

A request reserves its whole size before its rest is read, so whatever is being read can finish.
Without room the connection is not read, and TCP holds the client back. Each size class of requests
has a part of the budget for itself, and so have replies, so that none stops the others.
"""

import asyncio
from bisect import bisect_left
from collections.abc import Callable
from typing import Protocol

SIZE_CLASS_LIMITS = (128 << 10, 2 << 20)  # The last class has no limit.
CHECK_INTERVAL_SECONDS = 1.0


class Holder(Protocol):
    def resume(self) -> None:
        """The reservation that it waited for is made."""

    def check_progress(self) -> None:
        """Called at intervals while it holds memory."""


class _Reservations:
    """Of one class of requests."""

    def __init__(self) -> None:
        self.total_bytes = 0
        self.waiting: dict[Claim, int] = {}


class BufferBudget:
    def __init__(self, limit_bytes: int) -> None:
        self.exhausted = False
        self._own_bytes = limit_bytes // 12  # For each class, whatever the others hold.
        self._common_bytes = limit_bytes - 3 * self._own_bytes
        self._held_bytes = self._reply_bytes = 0
        self._classes = [_Reservations() for _ in range(len(SIZE_CLASS_LIMITS) + 1)]
        self._holding: dict[Claim, None] = {}
        self._awaiting_reply_room: dict[Callable[[], None], None] = {}
        self._timer: asyncio.TimerHandle | None = None

    @property
    def reply_room_bytes(self) -> int:
        return max(self._common_bytes - self._held_bytes, self._own_bytes - self._reply_bytes, 0)

    def when_reply_room(self, callback: Callable[[], None]) -> None:
        self._awaiting_reply_room[callback] = None

    def reserve(self, claim: "Claim", size: int) -> None:
        self._class_of(size).waiting[claim] = size
        self._grant()

    def release(self, claim: "Claim") -> None:
        for reservations in self._classes:
            reservations.waiting.pop(claim, None)
        self._class_of(claim.reserved_bytes).total_bytes -= claim.reserved_bytes
        claim.reserved_bytes = 0

    def update(self, claim: "Claim", request_bytes: int, reply_bytes: int) -> None:
        self._count(claim, request_bytes, reply_bytes)
        self._grant()
        if self._awaiting_reply_room and self.reply_room_bytes:
            callbacks, self._awaiting_reply_room = self._awaiting_reply_room, {}
            for callback in callbacks:
                callback()

    def _class_of(self, size: int) -> _Reservations:
        return self._classes[bisect_left(SIZE_CLASS_LIMITS, size)]

    def _count(self, claim: "Claim", request_bytes: int, reply_bytes: int) -> None:
        request_bytes = max(request_bytes, claim.reserved_bytes)
        self._reply_bytes += reply_bytes - claim.reply_bytes
        self._held_bytes += request_bytes + reply_bytes - claim.request_bytes - claim.reply_bytes
        claim.request_bytes, claim.reply_bytes = request_bytes, reply_bytes
        if not (request_bytes or reply_bytes):
            self._holding.pop(claim, None)
            return
        self._holding[claim] = None
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(CHECK_INTERVAL_SECONDS, self._check)

    def _grant(self) -> None:
        waiting = False
        for reservations in self._classes:
            while reservations.waiting:
                claim, size = next(iter(reservations.waiting.items()))
                # One always goes, even if it is larger than the budget. So nothing waits for ever.
                if (
                    reservations.total_bytes
                    and reservations.total_bytes + size > self._own_bytes
                    and self._held_bytes - claim.request_bytes + size > self._common_bytes
                ):
                    waiting = True
                    break
                del reservations.waiting[claim]
                reservations.total_bytes += size
                claim.reserved_bytes = size
                self._count(claim, claim.request_bytes, claim.reply_bytes)
                claim.holder.resume()
        self.exhausted = waiting or self._held_bytes >= self._common_bytes

    def _check(self) -> None:
        self._timer = None
        if self._holding:
            self._timer = asyncio.get_running_loop().call_later(CHECK_INTERVAL_SECONDS, self._check)
        for claim in list(self._holding):
            claim.holder.check_progress()


class Claim:
    """What one connection holds. Only the budget changes the numbers."""

    __slots__ = ("holder", "reply_bytes", "request_bytes", "reserved_bytes")

    def __init__(self, holder: Holder) -> None:
        self.holder = holder
        self.request_bytes = self.reserved_bytes = self.reply_bytes = 0
