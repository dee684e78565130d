"""Virtual time: one scheduler for the world, and a small event loop for each process in it."""

import asyncio
import contextlib
from collections import deque
from heapq import heappop, heappush

from ottla.host.clock import Clock

START_OF_TIME_MS = 1_800_000_000_000
MAX_STEPS_IN_AN_INSTANT = 200_000


class Handle:
    __slots__ = ("args", "callback", "loop")

    def __init__(self, loop, callback, args):
        self.loop = loop
        self.callback = callback
        self.args = args

    def cancel(self):
        self.callback = self.args = None

    def cancelled(self):
        return self.callback is None


class Scheduler:
    """Runs every callback of every process, one at a time. Only `ProcessLoop.work` takes time."""

    def __init__(self):
        self.now_ms = 0.0
        self.ready = deque()
        self.timers = []
        self.timers_made = 0
        self.stopping = False

    def run(self):
        """Run until a callback sets `stopping`."""
        ready, timers, current, steps = self.ready, self.timers, None, 0
        self.stopping = False
        try:
            while not self.stopping:
                if ready:
                    handle = ready.popleft()
                    steps += 1
                    assert steps < MAX_STEPS_IN_AN_INSTANT, f"{handle.callback} spins"
                else:
                    self.now_ms, _, handle = heappop(timers)
                    steps = 0
                if handle.callback is None:
                    continue
                loop = handle.loop
                if loop.parked is not None:
                    loop.parked.append(handle)
                    continue
                if loop.backlog is not None:
                    loop.backlog.append(handle)
                    continue
                if loop is not current:
                    asyncio._set_running_loop(current := loop)
                try:
                    handle.callback(*handle.args)
                except Exception as error:
                    loop.call_exception_handler({"exception": error})
        finally:
            asyncio._set_running_loop(None)


class ProcessLoop(asyncio.AbstractEventLoop):
    """As much of an event loop as tasks, futures and timeouts need."""

    def __init__(self, scheduler, owner, on_error):
        self.owner = owner
        self.on_error = on_error
        self.parked = None  # Callbacks that came due while the process could not run.
        self.backlog = None  # The same, while it was at work.
        self.alive = True
        self._busy_until_ms = 0
        self._scheduler = scheduler
        self._tasks = []

    def pause(self):
        if self.parked is None:
            self.parked = []

    def resume(self):
        if self.alive and self.parked is not None:
            self._scheduler.ready.extend(self.parked)
            self.parked = None

    def work(self, duration_ms):
        """The running callback takes this long. Its process does nothing else until then."""
        self._busy_until_ms = self.now_ms() + duration_ms
        if self.backlog is None:
            self.backlog = []
            self._finish_work_later()

    def _finish_work_later(self):
        # On a loop of its own, since this one runs nothing meanwhile.
        processor = ProcessLoop(self._scheduler, self.owner, self.on_error)
        processor.call_at_ms(self._busy_until_ms, self._finish_work)

    def _finish_work(self):
        if self._scheduler.now_ms < self._busy_until_ms:
            self._finish_work_later()
        else:
            self._scheduler.ready.extend(self.backlog)
            self.backlog = None

    def now_ms(self):
        return max(self._scheduler.now_ms, self._busy_until_ms)

    def kill(self):
        """End the process. Cut off its disk and network first."""
        self.alive = False
        self.parked = deque(maxlen=0)
        if asyncio._get_running_loop() is not self:
            self.unwind()

    def unwind(self):
        """Run a dead process's `finally` blocks, from outside it.

        Otherwise the garbage collector would run them inside some other process.
        """
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        for task in self._tasks:
            task._log_destroy_pending = False
            work = task.get_coro()
            while work.cr_frame is not None:
                with contextlib.suppress(Exception, asyncio.CancelledError):
                    work.close()
        self._tasks.clear()
        asyncio._set_running_loop(outer)

    def call_soon(self, callback, *args, context=None):
        handle = Handle(self, callback, args)
        self._scheduler.ready.append(handle)
        return handle

    def call_at_ms(self, when_ms, callback, args=()):
        scheduler = self._scheduler
        handle = Handle(self, callback, args)
        scheduler.timers_made += 1
        if when_ms < scheduler.now_ms:
            when_ms = scheduler.now_ms
        heappush(scheduler.timers, (when_ms, scheduler.timers_made, handle))
        return handle

    def call_at(self, when, callback, *args, context=None):
        return self.call_at_ms(when * 1000, callback, args)

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at_ms(self.now_ms() + delay * 1000, callback, args)

    def time(self):
        return self.now_ms() / 1000

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, *, name=None, context=None):
        task = asyncio.Task(coro, loop=self, name=name)
        self._tasks.append(task)
        return task

    def call_exception_handler(self, context):
        # As in a real broker, an outcome that nobody collected is no failure.
        if self.alive and "exception" in context and "future" not in context:
            self.on_error(context["exception"])

    def get_debug(self):
        return False

    def is_running(self):
        return self.alive

    def is_closed(self):
        return not self.alive


class VirtualClock(Clock):
    """One machine's clocks. Its monotonic time means nothing on another machine."""

    def __init__(self, scheduler, uptime_ms=0):
        self.wall_error_ms = 0
        self._scheduler = scheduler
        self._uptime_ms = uptime_ms

    def now_ms(self):
        return int(self._scheduler.now_ms) + self._uptime_ms

    def stopwatch_ms(self):
        loop = asyncio._get_running_loop()
        return self._scheduler.now_ms if loop is None else loop.now_ms()

    def wall_ms(self):
        return START_OF_TIME_MS + int(self._scheduler.now_ms) + self.wall_error_ms
