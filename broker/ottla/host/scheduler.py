"""Runs clients' work in short slices, so that the cluster's own traffic never waits for long.

Whatever a client causes runs through its `Share`: an accept, a handshake, a request, a step of a
handler, a reply. It runs at once while the slice lasts. After that it waits in a `Queue`, and the
event loop turns a few times for everything else: peers, timers and the disk.

Queues that have work get equal time. A connection's queue follows from what its work has cost
lately, so that however many heavy clients there are, a light one waits behind none but the current.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from functools import partial
from heapq import heappop, heappush
from operator import attrgetter
from types import coroutine
from typing import Any, TypeVar

from ottla.host.clock import Clock

T = TypeVar("T")
Work = Callable[[], object]

SLICE_MS = 5.0
# A peer's message passes through a few callbacks before its answer leaves, one in each iteration.
ITERATIONS_BETWEEN_SLICES = 3
# Work cannot be interrupted. After an overrun, round trips to peers and disk get time to finish.
PAUSE_PER_OVERRUN = 1 / 8
SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS = 3.0, 25.0

LEAST_TASK_MS = 0.05

LIGHT_TURN_MS = 0.5
HEAVY_TURN_MS = 4.0
AVERAGED_TURNS = 32  # Until it has had as many, a connection that looks light counts as new.

_USED_MS = attrgetter("used_ms")


class Queue:
    """Shares that wait for a turn, in order of arrival."""

    def __init__(self) -> None:
        self.weight = 1  # Queues get time in proportion to this.
        self.used_ms = 0.0
        self.size = 0
        self._shares: deque[Share] = deque()

    def push(self, share: "Share") -> None:
        self._shares.append(share)

    def pop(self) -> "Share":
        return self._shares.popleft()


class RankedQueue(Queue):
    """The lowest `Share.rank` goes first."""

    def __init__(self) -> None:
        super().__init__()
        self._heap: list[tuple[float, int, Share]] = []
        self._arrivals = 0

    def push(self, share: "Share") -> None:
        self._arrivals += 1
        heappush(self._heap, (share.rank, self._arrivals, share))

    def pop(self) -> "Share":
        return heappop(self._heap)[-1]


class Unscheduled:
    """The share of the cluster's own connections, whose work never waits."""

    __slots__ = ()

    def run(self, work: Work) -> None:
        work()

    def run_soon(self, work: Work) -> None:
        asyncio.get_running_loop().call_soon(work)

    def must_yield(self) -> bool:
        return False


UNSCHEDULED = Unscheduled()


class Share:
    """One connection's claim on the event loop."""

    __slots__ = (
        "_delayed_ms",
        "_jobs",
        "_queued_at_ms",
        "mean_turn_ms",
        "queue",
        "rank",
        "scheduler",
        "served_at_ms",
        "turns",
    )

    def __init__(self, scheduler: "Scheduler", queue: Queue | None = None, rank: float = 0) -> None:
        """Without a queue, what its turns cost decides where it waits."""
        self.rank = rank
        self.turns = 0  # Counted up to AVERAGED_TURNS.
        self.mean_turn_ms = 0.0
        self.served_at_ms = scheduler.stopwatch_ms()
        self.scheduler = scheduler
        self.queue = queue
        self._jobs: list[Work] | None = None  # Not None while it is in a queue.
        self._queued_at_ms = self._delayed_ms = 0.0

    @property
    def waiting(self) -> bool:
        return self._jobs is not None

    @property
    def delayed_ms(self) -> float:
        """How long it has waited for turns, in all. That time is not the client's fault."""
        so_far_ms = self.scheduler.stopwatch_ms() - self._queued_at_ms if self.waiting else 0
        return self._delayed_ms + so_far_ms

    @property
    def idle_ms(self) -> float:
        """For how long it has had no work."""
        return 0 if self.waiting else self.scheduler.stopwatch_ms() - self.served_at_ms

    def leave_queue(self) -> None:
        """From now on, what its turns cost decides where it waits."""
        self.queue, self.rank, self.turns = None, 0, 0

    def run(self, work: Work) -> None:
        """Now if the slice allows, or else in its turn, after the work that was given earlier."""
        scheduler = self.scheduler
        if scheduler.open:
            scheduler.begin_turn()
            try:
                work()
            finally:
                scheduler.end_turn(self)
        elif self._jobs is None:
            self._jobs = [work]
            self._enqueue()
        else:
            self._jobs.append(work)

    def run_soon(self, work: Work) -> None:
        """As `run`, but never before this returns."""
        if self._jobs is None:
            asyncio.get_running_loop().call_soon(self.run, work)
        else:
            self._jobs.append(work)

    def must_yield(self) -> bool:
        """For work that can break off, and `run` the rest."""
        return self.scheduler.slice_is_over()

    @coroutine
    def run_steps(
        self, work: Coroutine[Any, Any, T], charge: Callable[[float], None] | None = None
    ) -> Generator[Any, None, T]:
        """Like awaiting it, with each step in a turn. `charge` is told each step's milliseconds."""
        scheduler = self.scheduler
        failure: BaseException | None = None
        try:
            while True:
                if not scheduler.open:
                    try:
                        yield from self._wait_for_turn()
                    except asyncio.CancelledError as error:
                        failure = error
                scheduler.begin_turn()
                try:
                    awaited = work.send(None) if failure is None else work.throw(failure)
                except StopIteration as finished:
                    result: T = finished.value
                    return result
                finally:
                    took_ms = scheduler.end_turn(self)
                    if charge is not None:
                        charge(took_ms)
                try:
                    failure = None
                    yield awaited
                except (Exception, asyncio.CancelledError) as error:
                    failure = error
        finally:
            work.close()

    def take_turn(self) -> None:
        """For the scheduler, which has taken this share out of its queue."""
        scheduler, jobs = self.scheduler, self._jobs
        assert jobs is not None
        while True:
            self._delayed_ms += scheduler.begin_turn() - self._queued_at_ms
            try:
                jobs.pop(0)()
            finally:
                scheduler.end_turn(self)
            self._queued_at_ms = self.served_at_ms
            if not (jobs and scheduler.may_serve):
                break
        if jobs:
            self._enqueue()
        else:
            self._jobs = None

    def _enqueue(self) -> None:
        self._queued_at_ms = self.scheduler.stopwatch_ms()
        self.scheduler.enqueue(self, self.queue)

    def _wait_for_turn(self) -> Generator[Any, None, None]:
        def wake(turn: asyncio.Future[Queue | None]) -> None:
            if not turn.cancelled():
                # Waking it is a turn too, which costs nothing and halves the mean.
                turn.set_result(self.scheduler.reserve_for_task(2 * self.mean_turn_ms))

        while True:
            turn: asyncio.Future[Queue | None] = asyncio.get_running_loop().create_future()
            self.run(partial(wake, turn))
            if self.scheduler.admit_task((yield from turn)):
                return


class Scheduler:
    def __init__(self, clock: Clock) -> None:
        self.open = True  # Nothing runs, nothing waits, and the slice has time left.
        self.pausing = False
        self.stopwatch_ms = clock.stopwatch_ms
        self.on_next_slice: list[Work] = []  # Called once. Also when no more work waits.
        self._clock = clock
        self._new, self._light, self._medium, self._heavy = Queue(), Queue(), Queue(), Queue()
        self._busy: list[Queue] = []
        self._serving: Queue | None = None
        self._level_ms = 0.0  # What the queue that was served last had used before that.
        self._spent_ms = self._turn_began_ms = 0.0
        self._reserved_ms = 0.0  # For the tasks that were woken, and run in the next iteration.
        self._serve_due = self._has_run_task = False

    @property
    def may_serve(self) -> bool:
        return self._spent_ms + self._reserved_ms < SLICE_MS

    @property
    def has_costly_work(self) -> bool:
        """Whether work waits that is not a light client's, nor a new one's."""
        return len(self._busy) > bool(self._light.size) + bool(self._new.size)

    def slice_is_over(self) -> bool:
        return self._spent_ms + self.stopwatch_ms() - self._turn_began_ms >= SLICE_MS

    def begin_turn(self) -> float:
        self.open = False
        self._turn_began_ms = now_ms = self.stopwatch_ms()
        return now_ms

    def end_turn(self, share: Share) -> float:
        share.served_at_ms = now_ms = self.stopwatch_ms()
        took_ms = now_ms - self._turn_began_ms
        if share.turns < AVERAGED_TURNS:
            share.turns += 1
        share.mean_turn_ms += (took_ms - share.mean_turn_ms) / share.turns
        self._spent_ms += took_ms
        if self._serve_due:
            if self._serving is not None:
                self._serving.used_ms += took_ms / self._serving.weight
        elif self._busy or self._spent_ms >= SLICE_MS:
            self._serve_soon()
        else:
            self.open = True
        return took_ms

    def enqueue(self, share: Share, queue: Queue | None) -> None:
        queue = queue or self._queue_by_cost(share)
        if not queue.size:
            queue.used_ms = max(queue.used_ms, self._level_ms)  # Idle time earns no credit.
            self._busy.append(queue)
        queue.size += 1
        queue.push(share)

    def reserve_for_task(self, expected_ms: float) -> Queue | None:
        """Tasks are woken together, so that what they append shares a sync and a peer message."""
        self._reserved_ms += max(expected_ms, LEAST_TASK_MS)
        return self._serving

    def admit_task(self, queue: Queue | None) -> bool:
        """Those before it may have cost more than expected. The first always runs."""
        if self._has_run_task and self._spent_ms >= SLICE_MS:
            return False
        self._has_run_task, self._serving = True, queue
        return True

    def _queue_by_cost(self, share: Share) -> Queue:
        if share.mean_turn_ms >= LIGHT_TURN_MS:
            return self._heavy if share.mean_turn_ms >= HEAVY_TURN_MS else self._medium
        return self._light if share.turns == AVERAGED_TURNS else self._new

    def _serve_soon(self) -> None:
        self._serve_due = True
        asyncio.get_running_loop().call_soon(self._serve)

    def _serve(self) -> None:
        self._reserved_ms, self._has_run_task = 0, False
        while self._busy and self.may_serve:
            self._serving = queue = min(self._busy, key=_USED_MS)
            self._level_ms = queue.used_ms
            queue.size -= 1
            if not queue.size:
                self._busy.remove(queue)
            queue.pop().take_turn()
        if self._reserved_ms:
            self._serve_soon()
        elif self._spent_ms >= SLICE_MS:
            self._rest(ITERATIONS_BETWEEN_SLICES)
        else:
            self.open, self._serve_due, self._serving = True, False, None
            self._announce_slice()

    def _rest(self, iterations: int) -> None:
        if iterations:
            asyncio.get_running_loop().call_soon(self._rest, iterations - 1)
            return
        pause_ms = min((self._spent_ms - SLICE_MS) * PAUSE_PER_OVERRUN, LONGEST_PAUSE_MS)
        self._spent_ms = 0
        if pause_ms >= SHORTEST_PAUSE_MS:
            self.pausing = True
            self._clock.call_later(pause_ms, self._begin_slice)
        else:
            self._begin_slice()

    def _begin_slice(self) -> None:
        self.pausing = False
        self._announce_slice()
        self._serve()

    def _announce_slice(self) -> None:
        while self.on_next_slice:
            self.on_next_slice.pop()()
