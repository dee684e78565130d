"""Work of a coordinator that no request waits for, such as loading and expiry.

All shards share one slice of the loop's time. With a slice each, fifty shards that were elected
together would hold the loop for fifty slices in a row.
"""

import asyncio
from collections import deque
from collections.abc import Iterator

from ottla.host.clock import Clock
from ottla.host.pacer import PAUSE_MS

SLICE_MS = 5


class Background:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._jobs: deque[Iterator[None]] = deque()
        self._is_scheduled = False

    def add(self, steps: Iterator[None]) -> None:
        """Jobs take one step each in turn, so that a short job never waits for a long one."""
        self._jobs.append(steps)
        if not self._is_scheduled:
            self._is_scheduled = True
            self._clock.call_later(0, self._run_slice)

    async def run(self, steps: Iterator[None]) -> None:
        """Raises what a step raises. After a cancellation no further step is taken."""
        finished: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        def watched() -> Iterator[None]:
            try:
                while not finished.cancelled():
                    yield next(steps)
            except StopIteration:
                finished.set_result(None)
            except Exception as error:
                finished.set_exception(error)

        self.add(watched())
        await finished

    def _run_slice(self) -> None:
        jobs, now_ms = self._jobs, self._clock.now_ms
        until_ms = now_ms() + SLICE_MS
        while jobs and now_ms() < until_ms:
            try:
                next(jobs[0])
            except StopIteration:
                jobs.popleft()
            else:
                jobs.rotate(-1)
        self._is_scheduled = bool(jobs)
        if jobs:
            self._clock.call_later(PAUSE_MS, self._run_slice)
