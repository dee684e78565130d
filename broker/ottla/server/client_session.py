"""Kafka's protocol on one connection: requests take effect, and are answered, in their order."""

import asyncio
from collections import deque
from functools import partial

from ottla.api.cluster import MetadataRoute
from ottla.api.route import DirectRoute, Route
from ottla.api.versions import unsupported_version_response
from ottla.host.network import Connection
from ottla.host.scheduler import Share
from ottla.protocol.codec import TooManyElements
from ottla.protocol.frames import MalformedFrame, decode_request, decode_request_header
from ottla.protocol.messages.api_versions import ApiVersionsRequest
from ottla.protocol.messages.join_group import JoinGroupRequest
from ottla.security.access import ANONYMOUS
from ottla.security.quotas import Quota
from ottla.server.client_call import QUICK_ELEMENTS, ClientCall, charge_time
from ottla.server.long_request import LongRequest
from ottla.server.member import Member

MAX_PIPELINED_CALLS = 256
MAX_UNREAD_BYTES = 1 << 20  # A client that has not read this much is not listened to until it has.


class ClientSession:
    def __init__(
        self, connection: Connection, share: Share, listener_name: str, member: Member
    ) -> None:
        self.connection = connection
        self.share = share
        self.listener_name = listener_name
        self.quotas = member.quotas
        self.stopwatch_ms = member.quotas.clock.stopwatch_ms
        self.access = member.authorizer.access(ANONYMOUS, connection.peer_host)
        self.member = member
        self.closed = False
        self._pipelining = False
        self._last_api_key = -1
        self._long_request: LongRequest | None = None
        self._calls: deque[ClientCall] = deque()
        self._muted: asyncio.TimerHandle | None = None
        self._muted_until_ms = 0
        connection.would_decline = self._would_decline

    @property
    def principal(self) -> str:
        return self.access.principal

    @principal.setter
    def principal(self, principal: str) -> None:
        self.access = self.member.authorizer.access(principal, self.connection.peer_host)

    @property
    def busy(self) -> bool:
        return bool(self._calls)

    def on_frame(self, frame: memoryview) -> bool:
        if self._long_request is not None:
            return self._long_request.take(frame)
        if self._muted is not None:
            return False
        header, position = decode_request_header(frame)
        route = self.member.routes.get(header.api_key)
        pipelined = isinstance(route, DirectRoute) and route.pipelined
        may_overlap = pipelined and self._pipelining and len(self._calls) < MAX_PIPELINED_CALLS
        if (self._calls and not may_overlap) or self.connection.queued_bytes > MAX_UNREAD_BYTES:
            return False
        self._pipelining = pipelined
        if self._last_api_key == JoinGroupRequest.API_KEY and isinstance(route, MetadataRoute):
            route = route.after_join_group
        self._last_api_key = header.api_key
        if route is None or header.version not in route.versions:
            if header.api_key != ApiVersionsRequest.API_KEY:
                raise MalformedFrame(
                    f"version {header.version} of API {header.api_key} is not served"
                )
            call = ClientCall(self, header, self.member.tallies[header.api_key])
            self._calls.append(call)
            call.version = 0
            call.reply(unsupported_version_response())
            return True
        call = ClientCall(self, header, self.member.tallies[header.api_key])
        meter, since_ms = call.meter(Quota.REQUEST), 0.0
        if meter is not None:
            call.throttle(Quota.REQUEST, min(meter.delay_ms, self.quotas.step_ms))
            since_ms = self.stopwatch_ms()
        call.droppable = isinstance(route, Route)
        self._calls.append(call)
        try:
            request = decode_request(
                route.request_type, header.version, frame, position, QUICK_ELEMENTS
            )
        except TooManyElements:
            self._long_request = LongRequest(self, call, route, position, None)
        else:
            if isinstance(route, Route):
                call.spawn(partial(call.answer, route, request))
            elif (continuation := route.handle(call, request)) is not None:
                self._long_request = LongRequest(self, call, route, position, continuation)
        if meter is not None:
            charge_time(meter, self.stopwatch_ms() - since_ms)
        return self._long_request is None or self._long_request.take(frame)

    def end_long_request(self) -> None:
        self._long_request = None
        self.connection.resume()

    def mute(self, delay_ms: int) -> None:
        """Not every client pauses when it is told to."""
        until_ms = self.quotas.clock.now_ms() + delay_ms
        if self._muted is not None:
            self._muted.cancel()
            until_ms = max(until_ms, self._muted_until_ms)
        self._muted_until_ms = until_ms
        self._muted = self.quotas.clock.call_later(
            until_ms - self.quotas.clock.now_ms(), self._unmute
        )

    def send_finished(self) -> None:
        calls = self._calls
        while calls and (frame := calls[0].frame) is not None:
            calls.popleft()
            if frame:
                self.connection.send(frame)
        self.connection.resume()

    async def wait_for_reply_room(self) -> bool:
        """Whether it had to wait for other clients to read their replies."""
        waited = False
        while not self.connection.reply_room_bytes:
            waited, room = True, asyncio.Event()
            self.connection.when_reply_room(room.set)
            await room.wait()
        return waited

    def on_drained(self) -> None:
        self.connection.resume()

    def on_closed(self) -> None:
        self.closed = True
        if self._muted is not None:
            self._muted.cancel()
        # Both refer back to this session, and a cycle may never be freed: see `host/collector`.
        while self._calls:
            self._calls.popleft().abandon()
        if self._long_request is not None:
            self._long_request.on_closed()
            self._long_request = None

    def _would_decline(self) -> bool:
        held_back = bool(self._calls) and not self._pipelining
        return held_back or self._muted is not None or self._long_request is not None

    def _unmute(self) -> None:
        self._muted = None
        self.connection.resume()
