"""Watches clients' sockets apart from the event loop's own, and once a slice while work waits.

On the loop itself, every client that waits for its turn would wake it in each iteration, and a
peer's socket would be one ready socket among thousands.
"""

import asyncio
import select
import sys
from collections.abc import Callable
from typing import Protocol

from ottla.host.scheduler import Scheduler

# The kernel reports ready sockets in rotation, so light clients can wait there at no cost. Only
# beside costly work must all of them be known, so that the light ones can go first.
EVENTS_WHILE_OPEN, EVENTS_BESIDE_LIGHT_WORK, EVENTS_BESIDE_COSTLY_WORK = 64, 16, 1024


class Poller(Protocol):
    def add_reader(self, descriptor: int, callback: Callable[[], None], /) -> object: ...

    def remove_reader(self, descriptor: int, /) -> object: ...


if sys.platform == "linux":

    class ClientPoller:
        def __init__(self, scheduler: Scheduler) -> None:
            self._loop = asyncio.get_running_loop()
            self._scheduler = scheduler
            self._epoll = select.epoll()
            self._callbacks: dict[int, Callable[[], None]] = {}
            self._poll_due, self._watched = False, True
            self._loop.add_reader(self._epoll.fileno(), self._on_ready)

        def add_reader(self, descriptor: int, callback: Callable[[], None], /) -> None:
            try:
                self._epoll.modify(descriptor, select.EPOLLIN)
            except FileNotFoundError:
                self._epoll.register(descriptor, select.EPOLLIN)
            self._callbacks[descriptor] = callback

        def remove_reader(self, descriptor: int, /) -> None:
            # Cheaper than to unregister, which closing the socket does. A hang-up is reported
            # whatever is asked for, and with this flag only once.
            self._epoll.modify(descriptor, select.EPOLLONESHOT)
            del self._callbacks[descriptor]

        def _poll(self, most: int) -> None:
            for descriptor, _ in self._epoll.poll(0, most):
                if (callback := self._callbacks.get(descriptor)) is not None:
                    callback()

        def _on_ready(self) -> None:
            if self._scheduler.open:
                self._poll(EVENTS_WHILE_OPEN)
                return
            if not self._poll_due:
                self._poll_due = True
                self._scheduler.on_next_slice.append(self._on_next_slice)
            # Only then, since to watch the epoll anew the kernel walks over all of its sockets.
            if self._scheduler.pausing:
                self._watched = False
                self._loop.remove_reader(self._epoll.fileno())

        def _on_next_slice(self) -> None:
            if not self._watched:
                self._loop.add_reader(self._epoll.fileno(), self._on_ready)
            self._poll_due, self._watched = False, True
            costly = self._scheduler.has_costly_work
            self._poll(EVENTS_BESIDE_COSTLY_WORK if costly else EVENTS_BESIDE_LIGHT_WORK)

    def client_poller(scheduler: Scheduler) -> Poller:
        return ClientPoller(scheduler)

else:

    def client_poller(scheduler: Scheduler) -> Poller:
        return asyncio.get_running_loop()
