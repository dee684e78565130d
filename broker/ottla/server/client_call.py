"""One request in progress, as its handler sees it."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from ottla.api.pacing import Abandoned, Pace
from ottla.api.route import Route
from ottla.host.network import Part
from ottla.protocol.codec import TooManyElements
from ottla.protocol.frames import RequestHeader, encode_response, encode_response_stepwise
from ottla.security.quotas import Meter, Quota
from ottla.server.tally import Tally

if TYPE_CHECKING:
    from ottla.server.client_session import ClientSession

T = TypeVar("T")

QUICK_ELEMENTS = 4000  # A message with more is decoded or encoded in slices.
LARGE_REPLY_BYTES = 64 << 10
PERCENT_SECONDS_PER_MS = 0.1  # The unit in which a request quota is used up.


class ClientCall:
    __slots__ = (
        "_correlation_id",
        "_pace",
        "_session",
        "_started_ms",
        "_tally",
        "_throttle_ms",
        "access",
        "client_id",
        "droppable",
        "frame",
        "on_abandoned",
        "version",
    )

    def __init__(self, session: "ClientSession", header: RequestHeader, tally: Tally) -> None:
        self.version = header.version
        self.client_id = header.client_id
        self.access = session.access
        self.on_abandoned: Callable[[], None] | None = None
        # Whether long work may stop when the connection closes. A Produce may expect no reply, and
        # the reply to a Fetch holds files that only sending it releases.
        self.droppable = False
        self.frame: list[Part] | None = None
        self._correlation_id = header.correlation_id
        self._pace: Pace | None = None
        self._session = session
        self._started_ms = session.stopwatch_ms()
        self._tally = tally
        self._throttle_ms = 0

    @property
    def client_host(self) -> str:
        return self._session.connection.peer_host

    @property
    def listener_name(self) -> str:
        return self._session.listener_name

    @property
    def pace(self) -> Pace:
        if self._pace is None:
            self._pace = Pace(self._session.member.long_requests, self._session.wait_for_reply_room)
            if self._session.closed and self.droppable:
                self._pace.abandon()
        return self._pace

    @property
    def reply_room_bytes(self) -> int:
        return self._session.connection.reply_room_bytes

    def meter(self, quota: Quota) -> Meter | None:
        quotas = self._session.quotas
        return quotas.meter(quota, self.access.principal, self.client_id) if quotas.exist else None

    def throttle(self, quota: Quota, delay_ms: int) -> None:
        if delay_ms:
            self._throttle_ms = max(self._throttle_ms, delay_ms)
            self._session.quotas.throttled[quota] += 1
            self._session.quotas.throttled_ms[quota] += delay_ms
            self._session.mute(delay_ms)

    def mute(self, delay_ms: int) -> None:
        self._session.mute(delay_ms)

    def reply(self, response: Any) -> None:
        self.on_abandoned = None
        if self._throttle_ms and hasattr(response, "throttle_time_ms"):
            response = copy(response)  # A handler may give every client the same one.
            response.throttle_time_ms = self._throttle_ms
        if response is None:
            self._send(None, [])
            return
        try:
            frame = encode_response(response, self.version, self._correlation_id, QUICK_ELEMENTS)
        except TooManyElements:
            self.spawn(partial(self._reply_in_slices, response))
        else:
            self._send(response, frame)

    async def _reply_in_slices(self, response: Any) -> None:
        await self.pace.expect(QUICK_ELEMENTS)
        steps = encode_response_stepwise(response, self.version, self._correlation_id)
        self._send(response, await self.pace.run(steps))

    def _send(self, response: Any, frame: list[Part]) -> None:
        self.frame = frame
        session, tally = self._session, self._tally
        if tally.searches_replies and response is not None:
            tally.note_errors(response)
        tally.durations.observe(session.stopwatch_ms() - self._started_ms)
        if not session.closed:
            session.send_finished()
        elif frame:
            session.connection.send(frame)  # This releases its file ranges.

    def note_errors(self, response: Any) -> None:
        self._tally.note_errors(response)

    async def offload(self, job: Callable[[], T]) -> T:
        stopwatch_ms, took_ms = self._session.stopwatch_ms, 0.0

        def timed() -> T:
            nonlocal took_ms
            since_ms = stopwatch_ms()
            try:
                return job()
            finally:
                took_ms = stopwatch_ms() - since_ms

        try:
            return await self._session.member.worker.run(timed)
        finally:
            if (meter := self.meter(Quota.REQUEST)) is not None:
                charge_time(meter, took_ms)

    def hang_up(self) -> None:
        self._session.connection.close()

    def schedule(self, work: Callable[[], None]) -> None:
        self._session.share.run(work)

    def abandon(self) -> None:
        """The connection has closed."""
        if self._pace is not None and self.droppable:
            self._pace.abandon()
        if (on_abandoned := self.on_abandoned) is not None:
            self.on_abandoned = None
            on_abandoned()

    def spawn(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._session.member.tasks.spawn(self._run_in_turns(work))

    async def answer(self, route: Route, request: Any) -> None:
        if self._tally.has_large_replies:
            await self._session.wait_for_reply_room()
        self.reply(await route.handle(self, request))
        if sum(map(len, self.frame or ())) > LARGE_REPLY_BYTES:
            self._tally.has_large_replies = True

    async def _run_in_turns(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        meter = self.meter(Quota.REQUEST)
        charge = None if meter is None else partial(charge_time, meter)
        with suppress(Abandoned):
            await self._session.share.run_steps(work(), charge)


def charge_time(meter: Meter, took_ms: float) -> None:
    meter.used += took_ms * PERCENT_SECONDS_PER_MS
