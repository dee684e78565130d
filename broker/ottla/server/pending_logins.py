"""Connections that have not logged in yet: their time limit, their order, and which gives way."""

import asyncio
from functools import partial
from typing import Protocol

from ottla.host.clock import Clock

# A client that has kept the broker waiting for this long may be closed to make room.
STALLED_MS = 3000
# A few connections may be silent, or share an address, by chance. This many are a flood.
FLOOD_SIZE = 8
# Each login that its address has pending puts a new one this much further back in the order.
RANK_STEP_MS = 10


class PendingLogin(Protocol):
    @property
    def host(self) -> str: ...

    @property
    def has_spoken(self) -> bool: ...

    @property
    def stalled_ms(self) -> float:
        """For how long the broker has been waiting for the client. Zero if the reverse is so."""

    @property
    def delayed_ms(self) -> float:
        """For how long, in all, the client has waited for the broker."""

    def dismiss(self) -> None:
        """Close the connection, and call `PendingLogins.leave`."""


class _ByHost:
    """Logins in order of arrival. Finding the address with the most does not visit the others."""

    def __init__(self) -> None:
        self.size = 0
        self._logins: dict[str, dict[PendingLogin, None]] = {}
        self._hosts_by_count: dict[int, dict[str, None]] = {}

    def count(self, host: str) -> int:
        return len(self._logins.get(host, ()))

    def largest_group(self) -> dict[PendingLogin, None]:
        return self._logins[next(iter(self._hosts_by_count[max(self._hosts_by_count)]))]

    def add(self, login: PendingLogin) -> None:
        self._logins.setdefault(login.host, {})[login] = None
        self._recount(login.host, +1)

    def discard(self, login: PendingLogin) -> None:
        if login in (group := self._logins.get(login.host, {})):
            del group[login]
            self._recount(login.host, -1)

    def _recount(self, host: str, change: int) -> None:
        self.size += change
        count = self.count(host)
        if before := count - change:
            del self._hosts_by_count[before][host]
            if not self._hosts_by_count[before]:
                del self._hosts_by_count[before]
        if count:
            self._hosts_by_count.setdefault(count, {})[host] = None
        else:
            del self._logins[host]


class PendingLogins:
    def __init__(self, clock: Clock, timeout_ms: int, capacity: int, refuses: bool = True) -> None:
        """Unless it `refuses`, even a login that is under way gives way to a new one."""
        self._refuses = refuses
        self._clock = clock
        self._timeout_ms = timeout_ms
        self._capacity = capacity
        self._timers: dict[PendingLogin, asyncio.TimerHandle] = {}
        # A login moves to the second when it is found to have spoken.
        self._silent, self._started = _ByHost(), _ByHost()

    def __contains__(self, login: PendingLogin) -> bool:
        return login in self._timers

    @property
    def size(self) -> int:
        return len(self._timers)

    def rank_for(self, host: str) -> int:
        """The oldest login is served first, for if all took turns, all would finish late."""
        return self._clock.now_ms() + RANK_STEP_MS * self._count(host)

    def enter(self, login: PendingLogin) -> bool:
        """False if there is no room for it."""
        if self.size >= self._capacity and not self.make_room_for(login.host):
            return False
        self._silent.add(login)
        self._expire_later(login, self._timeout_ms, excused_ms=0)
        return True

    def leave(self, login: PendingLogin) -> None:
        if (timer := self._timers.pop(login, None)) is not None:
            timer.cancel()
            self._silent.discard(login)
            self._started.discard(login)

    def make_room_for(self, host: str) -> bool:
        """Close one that floods or stalls. A login under way is worth more than a new one."""
        silent = self._oldest_silent()
        if silent and (self._silent.size >= FLOOD_SIZE or silent.stalled_ms >= STALLED_MS):
            victim: PendingLogin | None = silent
        else:
            victim = self._started_victim(host)
        if victim is None and silent and self._count(silent.host) >= self._count(host):
            victim = silent
        if victim is None and not self._refuses:
            victim = next(iter(self._timers), None)
        if victim is not None:
            victim.dismiss()
        return victim is not None

    def _count(self, host: str) -> int:
        return self._silent.count(host) + self._started.count(host)

    def _oldest_silent(self) -> PendingLogin | None:
        """Of the address that has the most."""
        while self._silent.size:
            login = next(iter(self._silent.largest_group()))
            if not login.has_spoken:
                return login
            self._silent.discard(login)
            self._started.add(login)
        return None

    def _started_victim(self, newcomer_host: str) -> PendingLogin | None:
        if not self._started.size:
            return None
        group = self._started.largest_group()
        oldest, newest = next(iter(group)), next(reversed(group))
        if oldest.stalled_ms >= STALLED_MS:
            return oldest
        if len(group) >= self._count(newcomer_host) + FLOOD_SIZE:
            return newest
        self._started.discard(oldest)
        self._started.add(oldest)  # So that the next look falls on another.
        return None

    def _expire_later(self, login: PendingLogin, delay_ms: float, excused_ms: float) -> None:
        expire = partial(self._expire, login, excused_ms)
        self._timers[login] = self._clock.call_later(delay_ms, expire)

    def _expire(self, login: PendingLogin, excused_ms: float) -> None:
        """Only the client's own time counts. Or under load, no login would finish."""
        delayed_ms = login.delayed_ms
        if delayed_ms - excused_ms >= 1:
            self._expire_later(login, delayed_ms - excused_ms, delayed_ms)
        else:
            login.dismiss()
