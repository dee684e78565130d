"""Deriving keys from passwords, which is slow on purpose and so stays off the event loop."""

import asyncio
from collections.abc import Callable
from copy import copy
from heapq import heappop, heappush
from itertools import count
from typing import Self, TypeVar

T = TypeVar("T")


class _Line:
    def __init__(self) -> None:
        self.waiting: list[tuple[float, int, asyncio.Future[None]]] = []
        self.arrivals = count()
        self.busy = False

    def start_next(self) -> None:
        self.busy = False
        while self.waiting and not self.busy:
            if not (turn := heappop(self.waiting)[-1]).cancelled():
                self.busy = True
                turn.set_result(None)


class Deriver:
    """One at a time: a flood of guesses then takes one thread, and delays only other logins."""

    def __init__(self) -> None:
        self._line = _Line()
        self._rank = 0.0

    def with_rank(self, rank: float) -> Self:
        """The same thread, for one login. The lowest rank goes first."""
        ranked = copy(self)
        ranked._rank = rank
        return ranked

    async def run(self, derive: Callable[[], T]) -> T:
        loop, line = asyncio.get_running_loop(), self._line
        turn: asyncio.Future[None] = loop.create_future()
        heappush(line.waiting, (self._rank, next(line.arrivals), turn))
        if not line.busy:
            line.start_next()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                line.start_next()
            raise
        running = loop.run_in_executor(None, derive)
        # Not when this returns: hanging up must not start the next one early.
        running.add_done_callback(lambda _: line.start_next())
        return await asyncio.shield(running)
