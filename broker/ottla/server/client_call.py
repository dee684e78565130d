"""One request in progress, as its handler sees it."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

from ottla.api.route import Route
from ottla.host.network import Part
from ottla.protocol.frames import RequestHeader, encode_response
from ottla.security.quotas import Meter, Quota
from ottla.server.tally import Tally

if TYPE_CHECKING:
    from ottla.server.client_session import ClientSession

PERCENT_SECONDS_PER_MS = 0.1  # The unit in which a request quota is used up.


class ClientCall:
    __slots__ = (
        "_correlation_id",
        "_session",
        "_started_ms",
        "_tally",
        "_throttle_ms",
        "access",
        "client_id",
        "frame",
        "on_abandoned",
        "version",
    )

    def __init__(self, session: "ClientSession", header: RequestHeader, tally: Tally) -> None:
        self.version = header.version
        self.client_id = header.client_id
        self.access = session.access
        self.on_abandoned: Callable[[], None] | None = None
        self.frame: list[Part] | None = None
        self._correlation_id = header.correlation_id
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

    def meter(self, quota: Quota) -> Meter | None:
        quotas = self._session.quotas
        return quotas.meter(quota, self.access.principal, self.client_id) if quotas.exist else None

    def throttle(self, quota: Quota, delay_ms: int) -> None:
        if delay_ms:
            self._throttle_ms = max(self._throttle_ms, delay_ms)
            self._session.quotas.throttled[quota] += 1
            self._session.quotas.throttled_ms[quota] += delay_ms
            self._session.mute(delay_ms)

    def reply(self, response: Any) -> None:
        self.on_abandoned = None
        if self._throttle_ms and hasattr(response, "throttle_time_ms"):
            response = copy(response)  # A handler may give every client the same one.
            response.throttle_time_ms = self._throttle_ms
        silent = response is None
        self.frame = [] if silent else encode_response(response, self.version, self._correlation_id)
        session, tally = self._session, self._tally
        if tally.searches_replies and not silent:
            tally.note_errors(response)
        tally.durations.observe(session.stopwatch_ms() - self._started_ms)
        session.send_finished()

    def note_errors(self, response: Any) -> None:
        self._tally.note_errors(response)

    def hold_back_others(self) -> None:
        self._session.pipelining = False

    def hang_up(self) -> None:
        self._session.connection.close()

    def schedule(self, work: Callable[[], None]) -> None:
        self._session.share.run(work)

    async def answer(self, route: Route, request: Any, meter: Meter | None) -> None:
        charge = None if meter is None else partial(charge_time, meter)
        await self._session.share.run_steps(self._handle(route, request), charge)

    async def _handle(self, route: Route, request: Any) -> None:
        self.reply(await route.handle(self, request))


def charge_time(meter: Meter, took_ms: float) -> None:
    meter.used += took_ms * PERCENT_SECONDS_PER_MS
