"""Threads that wait for the disk, so that the event loop need not."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

Job = Callable[[], None]
Inbox = SimpleQueue[Job | None]


class Threads:
    """Starts jobs in the order given, so a job may wait for an earlier one. Jobs do not raise.

    A round trip costs a third of what it does through an executor.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._threads: dict[threading.Thread, Inbox] = {}
        # The last to finish goes first. A queue shared by all would wake two for each job.
        self._idle: list[Inbox] = []
        self._backlog: deque[Job] = deque()
        self._lock = threading.Lock()

    def start(self, job: Job) -> None:
        with self._lock:
            if self._idle:
                self._idle.pop().put(job)
                return
            if len(self._threads) == self._limit:
                self._backlog.append(job)
                return
        inbox: Inbox = SimpleQueue()
        inbox.put(job)
        thread = threading.Thread(target=self._work, args=(inbox,), name="disk", daemon=True)
        thread.start()
        self._threads[thread] = inbox

    def run(self, jobs: Iterable[Job]) -> asyncio.Future[None]:
        """Run the jobs side by side, and wake the loop once, after the last."""
        loop = asyncio.get_running_loop()
        done: asyncio.Future[None] = loop.create_future()
        remaining = 1  # This call counts too, until it has started them all.

        def finish() -> None:
            if not done.cancelled():
                done.set_result(None)

        def count(change: int) -> int:
            nonlocal remaining
            with self._lock:
                remaining += change
                return remaining

        def run_one(job: Job) -> None:
            job()
            if count(-1) == 0:
                with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
                    loop.call_soon_threadsafe(finish)

        for job in jobs:
            count(+1)
            self.start(partial(run_one, job))
        if count(-1) == 0:
            finish()
        return done

    def close(self) -> None:
        """Wait for the jobs that were started."""
        while self._threads:
            thread, inbox = self._threads.popitem()
            inbox.put(None)
            thread.join()
        self._idle.clear()

    def _work(self, inbox: Inbox) -> None:
        job = inbox.get()
        while job is not None:
            job()
            job = self._take_more(inbox) or inbox.get()

    def _take_more(self, inbox: Inbox) -> Job | None:
        with self._lock:
            if self._backlog:
                return self._backlog.popleft()
            self._idle.append(inbox)
            return None
