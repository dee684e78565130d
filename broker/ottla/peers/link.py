"""A connection to one peer that is kept up, and that tells death from silence."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ottla.host import Host
from ottla.host.network import Address
from ottla.peers.connection import PeerConnection
from ottla.peers.wire import Hello, Message, PeerFrame, Welcome
from ottla.protocol.errors import ApiError, ErrorCode

logger = logging.getLogger(__name__)

QUICK_RECONNECT_MS = 400
CONNECT_TIMEOUT_MS = 2000
CHECK_INTERVAL_MS = 2000
CHECK_TIMEOUT_MS = 4000
FIRST_BACKOFF_MS = 50
MAX_BACKOFF_MS = 1000


class Link:
    def __init__(
        self, host: Host, hello: Callable[[], Hello], locate: Callable[[], Address | None]
    ) -> None:
        self.dead = False
        self.version = 0  # Agreed with the process that it was last connected to.
        self.on_refusal: Callable[[ApiError], None] = lambda error: None
        self.on_up: Callable[[], None] = lambda: None
        self.on_death: Callable[[], None] = lambda: None
        self.on_push: Callable[[PeerFrame], None] | None = None
        self._host = host
        self._hello = hello
        self._locate = locate
        self._connection: PeerConnection | None = None
        self._retry_now = asyncio.Event()
        self._refusal: str | None = None
        self._paused = False

    @property
    def up(self) -> bool:
        return self._connection is not None

    def send(self, message: Message) -> None:
        """Send if the link is up. Senders start over in `on_up`."""
        if self._connection is not None:
            self._connection.send(message)

    def call(self, request: Message, reply_type: Any) -> asyncio.Future[Any]:
        if self._connection is None:
            raise ConnectionError(f"no connection to broker {self._hello().recipient_id}")
        return self._connection.call(request, reply_type)

    def peer_restarted(self) -> None:
        """A connection to the old process may hang on unanswered, as when a pod's address goes."""
        self.dead = self._paused = False
        self._retry_now.set()
        if self._connection is not None:
            self._connection.close()

    def pause(self) -> None:
        """Once it is down, do not try again until `resume` or `peer_restarted`."""
        self._paused = True

    def resume(self) -> None:
        if self._paused:
            self._paused = False
            self._retry_now.set()

    async def run(self) -> None:
        backoff_ms = FIRST_BACKOFF_MS
        hung_up = False
        while True:
            self._retry_now.clear()
            try:
                connection = await self._open(QUICK_RECONNECT_MS if hung_up else CONNECT_TIMEOUT_MS)
            except OSError as error:
                gone = hung_up or isinstance(error, ConnectionRefusedError)
                if gone and not self.dead and not self._retry_now.is_set():
                    self.dead = True
                    self.on_death()
                hung_up = False
                if self._paused:
                    await self._retry_now.wait()
                with suppress(TimeoutError):
                    async with self._host.clock.timeout(backoff_ms):
                        await self._retry_now.wait()
                backoff_ms = min(2 * backoff_ms, MAX_BACKOFF_MS)
            else:
                backoff_ms = FIRST_BACKOFF_MS
                hung_up = await self._use(connection) and not self._retry_now.is_set()

    async def _open(self, timeout_ms: int) -> PeerConnection:
        if (address := self._locate()) is None:
            raise ConnectionError("the peer's address is not known yet")
        async with self._host.clock.timeout(timeout_ms):
            connection = await PeerConnection.open(self._host.network, address, self.on_push)
        try:
            await self._check(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    async def _use(self, connection: PeerConnection) -> bool:
        """Serve until the connection ends. True if it was closed, False if it fell silent."""
        self._connection, self.dead, self._refusal = connection, False, None
        try:
            self.on_up()
            while True:
                with suppress(TimeoutError):
                    async with self._host.clock.timeout(CHECK_INTERVAL_MS):
                        await connection.closed.wait()
                await self._check(connection)
        except OSError as error:
            return not isinstance(error, TimeoutError)
        finally:
            self._connection = None
            connection.close()

    async def _check(self, connection: PeerConnection) -> None:
        hello = self._hello()
        try:
            async with self._host.clock.timeout(CHECK_TIMEOUT_MS):
                self.version = (await connection.call(hello, Welcome)).version
        except ApiError as error:
            if error.code != ErrorCode.BROKER_NOT_AVAILABLE and error.message != self._refusal:
                logger.warning("Cannot reach broker %d: %s", hello.recipient_id, error.message)
            self._refusal = error.message
            self.on_refusal(error)
            raise ConnectionError(error.message) from error
