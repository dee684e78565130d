"""Long requests pause after each slice of their work, and only a few are under way at a time.

Work is counted in elements: one partition or name that is decoded, looked up or encoded. When each
slice runs is up to `host/scheduler`.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterator
from itertools import count
from operator import attrgetter
from typing import Any, Generic, Self, TypeVar

from ottla.host.clock import Clock
from ottla.protocol.codec import ELEMENTS_PER_STEP, Steps

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Order = Callable[["Pace"], Any]

SHORT_ELEMENTS = 2000  # A request with no more runs in one go.
SLICE_ELEMENTS = 5000
SLICE_MS = 5


class Abandoned(Exception):
    """The connection closed while its long request was waiting."""


class LongRequests:
    """If all took turns, each would hold a half-built reply, and all would finish late.

    So only two run: the oldest, so that none starves, and the smallest, so that none waits for
    many larger ones. A request that waits for something else, such as a commit, is in neither.
    """

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.arrivals = count()
        self._waiting: dict[Pace, asyncio.Future[Order | None]] = {}
        self._idle: list[Order] = [attrgetter("size", "arrival"), attrgetter("arrival")]

    async def wait(self, pace: "Pace") -> None:
        loop = asyncio.get_running_loop()
        self._waiting[pace] = chosen = loop.create_future()
        if self._idle:
            loop.call_soon(self._choose, self._idle.pop())
        try:
            await chosen
        finally:
            self._waiting.pop(pace, None)
            # This runs after the caller's slice, however that ends.
            if chosen.done() and not chosen.cancelled() and (order := chosen.result()):
                loop.call_soon(self._choose, order)

    def dismiss(self, pace: "Pace") -> None:
        if (chosen := self._waiting.pop(pace, None)) is not None and not chosen.done():
            chosen.set_result(None)

    def _choose(self, order: Order) -> None:
        while self._waiting:
            if not (chosen := self._waiting.pop(min(self._waiting, key=order))).done():
                chosen.set_result(order)
                return
        self._idle.append(order)


class Pace:
    """One request's progress. Each async method may pause, and may then raise Abandoned."""

    __slots__ = (
        "_abandoned",
        "_elements_left",
        "_pause_at_ms",
        "_requests",
        "_wait_for_room",
        "arrival",
        "size",
    )

    def __init__(
        self, requests: LongRequests, wait_for_room: Callable[[], Awaitable[bool]]
    ) -> None:
        """`wait_for_room` returns once there is memory for a reply, and says whether it waited."""
        self._wait_for_room = wait_for_room
        self.size = 0  # The elements that it had announced at its first pause.
        self.arrival: int | None = None  # None until its first pause.
        self._abandoned = False
        self._requests = requests
        self._elements_left = self._pause_at_ms = 0

    def over(self, items: Collection[T], weight: int = 1) -> "Paced[T]":
        """For `async for`, where each item costs `weight` elements. `items` must not change."""
        return Paced(self, items, weight)

    async def mentions(self, items: Collection[T], key: Callable[[T], K]) -> Counter[K]:
        """How often the request names each thing, in the order of their first mentions."""
        counts: Counter[K] = Counter()
        async for item in self.over(items):
            name = key(item)
            counts[name] = counts.get(name, 0) + 1
        return counts

    async def expect(self, elements: int) -> None:
        """Announce work before starting it, so that a long request waits with nothing built."""
        if self.arrival is None:
            self.size += elements
            if self.size > SHORT_ELEMENTS:
                await self.pause()

    async def spend(self, elements: int) -> None:
        if self.arrival is None:
            await self.expect(elements)
            return
        self._elements_left -= elements
        if self._elements_left < 0 or self._requests.clock.now_ms() >= self._pause_at_ms:
            await self.pause()

    async def pause(self) -> None:
        if starting := self.arrival is None:
            self.arrival = next(self._requests.arrivals)
        while not self._abandoned:
            await self._requests.wait(self)
            if self._abandoned or not (starting and await self._wait_for_room()):
                break
        if self._abandoned:
            raise Abandoned
        self._elements_left = SLICE_ELEMENTS
        self._pause_at_ms = self._requests.clock.now_ms() + SLICE_MS

    async def run(self, steps: Steps[T]) -> T:
        """Take the codec's steps. The caller has announced their elements."""
        while True:
            try:
                next(steps)
            except StopIteration as finished:
                value: T = finished.value
                return value
            if self.arrival is not None:
                await self.spend(ELEMENTS_PER_STEP)

    def abandon(self) -> None:
        """Or clients that time out and ask again would queue up work that nobody waits for."""
        self._abandoned = True
        self._requests.dismiss(self)


class Paced(Generic[T]):
    """Not an async generator, which needs the loop's help to end when its consumer breaks off."""

    __slots__ = ("_items", "_pace", "_unannounced", "_weight")

    def __init__(self, pace: Pace, items: Collection[T], weight: int) -> None:
        self._pace = pace
        self._items = iter(items)
        self._weight = weight
        self._unannounced = len(items) * weight

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        if self._pace.arrival is not None:
            await self._pace.spend(self._weight)
        elif self._unannounced:
            elements, self._unannounced = self._unannounced, 0
            await self._pace.expect(elements)
        try:
            return next(self._items)
        except StopIteration:
            raise StopAsyncIteration from None


def batches(items: list[T], size: int) -> Iterator[list[T]]:
    return (items[first : first + size] for first in range(0, len(items), size))
