"""A request that could not be finished in one go, from then until it no longer needs its frame."""

import logging
from typing import TYPE_CHECKING, Any

from ottla.api.route import Continuation, DirectRoute, Route
from ottla.protocol.frames import MalformedFrame, decode_request, decode_request_stepwise
from ottla.server.client_call import QUICK_ELEMENTS, ClientCall

if TYPE_CHECKING:
    from ottla.server.client_session import ClientSession

logger = logging.getLogger(__name__)

BYTES_PER_ELEMENT = 16  # Typical. It only decides which of two requests goes first.


class LongRequest:
    """Its frame stays with the connection, which reads no further, until there is room for a copy.

    Without a continuation, the request had too many elements and no handler has seen it yet.
    """

    def __init__(
        self,
        session: "ClientSession",
        call: ClientCall,
        route: Route | DirectRoute,
        position: int,
        continuation: Continuation | None,
    ) -> None:
        self._session = session
        self._call = call
        self._route = route
        self._position = position
        self._copies = session.member.frame_copies
        self._continuation = continuation
        self._started = False
        self._frame = bytearray()

    def take(self, frame: memoryview) -> bool:
        """False while there is no room for its own frame, and for every later frame."""
        if self._started or not self._copies.reserve(self._on_room, len(frame)):
            return False
        self._started = True
        self._frame = bytearray(frame)
        self._call.spawn(self._run)
        return True

    def on_closed(self) -> None:
        if not self._started:
            self._copies.release(self._on_room)

    def _on_room(self) -> None:
        self._session.connection.resume()

    async def _run(self) -> None:
        call, route, continuation = self._call, self._route, self._continuation
        try:
            request = await self._decode()
            if isinstance(route, DirectRoute) and (
                continuation := continuation or route.handle(call, request)
            ):
                await continuation(request)
        except MalformedFrame as error:
            logger.info("Closing %s: %s", call.client_host, error)
            call.hang_up()
            return
        finally:
            self._copies.release(self._on_room)
            self._session.end_long_request()
        if isinstance(route, Route):
            await call.answer(route, request)
        elif self._session.closed:
            call.abandon()

    async def _decode(self) -> Any:
        call = self._call
        frame, self._frame = self._frame, bytearray()  # Only a request with records keeps it.
        arguments = (self._route.request_type, call.version, frame, self._position)
        if self._continuation is not None:
            return decode_request(*arguments)
        await call.pace.expect(max(len(frame) // BYTES_PER_ELEMENT, QUICK_ELEMENTS))
        return await call.pace.run(decode_request_stepwise(*arguments))
