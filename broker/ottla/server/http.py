"""The read-only HTTP endpoints: /metrics, /healthz and /readyz."""

import asyncio
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import cast

from aiohttp import web
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, gzip_accepted

from ottla.host.network import Address
from ottla.host.pacer import Pacer
from ottla.server.broker import Broker
from ottla.server.metrics.scrape import Scraper
from ottla.server.pending_logins import PendingLogins

# Anyone may scrape, and each reader holds a page in memory until it has read it.
MAX_SCRAPES = 16
MAX_CONNECTIONS = 32
IDLE_TIMEOUT_MS = 75_000
SEND_TIMEOUT_MS = 30_000
GZIP = 16 + zlib.MAX_WBITS


class MetricsEndpoint:
    def __init__(self, broker: Broker) -> None:
        self._clock = broker.host.clock
        self._scraper = Scraper(broker)
        self._scrapes = 0

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if self._scrapes >= MAX_SCRAPES:
            return web.Response(status=503, text=f"{MAX_SCRAPES} scrapes are in progress\n")
        self._scrapes += 1
        try:
            return await self._send(request, await self._scraper.scrape())
        finally:
            self._scrapes -= 1

    async def _send(self, request: web.Request, parts: list[bytes]) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
        pacer, packer = Pacer(self._clock), None
        if gzip_accepted(request.headers.get("Accept-Encoding", "")):
            response.headers["Content-Encoding"] = "gzip"
            packer = zlib.compressobj(zlib.Z_BEST_SPEED, wbits=GZIP)
        with suppress(OSError):  # The reader has gone, or is too slow.
            async with self._clock.timeout(SEND_TIMEOUT_MS):
                await response.prepare(request)
                for part in parts:
                    if data := packer.compress(part) if packer else part:
                        await response.write(data)
                    await pacer.pause_if_due()
                await response.write_eof(packer.flush() if packer else b"")
                return response
        if request.transport is not None:
            request.transport.abort()
        return response


class Visitor(asyncio.Protocol):
    """Nobody logs in on this port, so a connection stays among the pending logins."""

    host = ""
    has_spoken = False  # Speaking renews its place instead.
    stalled_ms = delayed_ms = 0.0
    _transport: asyncio.Transport

    def __init__(self, http: asyncio.Protocol, pending: PendingLogins) -> None:
        self._http = http
        self._pending = pending

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.host = (transport.get_extra_info("peername") or [""])[0]
        self._http.connection_made(transport)
        self._pending.enter(self)

    def data_received(self, data: bytes) -> None:
        self._pending.leave(self)
        self._pending.enter(self)  # As the newest, and with its whole time again.
        self._http.data_received(data)

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()

    def connection_lost(self, error: Exception | None) -> None:
        self._pending.leave(self)
        self._http.connection_lost(error)

    def dismiss(self) -> None:
        self._pending.leave(self)
        self._transport.abort()


@asynccontextmanager
async def serve_http(broker: Broker, address: Address) -> AsyncIterator[None]:
    async def alive(_: web.Request) -> web.Response:
        # Only that the loop turns: a restart cannot mend a lost quorum.
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        if broker.ready:
            return web.Response(text="ok\n")
        fault = broker.member and broker.member.disk_monitor.fault
        why = f"the disk is {fault.value}" if fault else "not in sync with the cluster"
        return web.Response(status=503, text=f"{why}\n")

    app = web.Application()
    app.router.add_get("/metrics", MetricsEndpoint(broker).handle, allow_head=False)
    app.router.add_get("/healthz", alive)
    app.router.add_get("/readyz", ready)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    new_http = runner.server
    pending = PendingLogins(broker.host.clock, IDLE_TIMEOUT_MS, MAX_CONNECTIONS, refuses=False)
    assert new_http is not None
    try:
        server = await asyncio.get_running_loop().create_server(
            lambda: Visitor(new_http(), pending), address.host or None, address.port
        )
    except OSError as error:
        raise OSError(
            error.errno, f"cannot listen on {address} (HTTP): {error.strerror}"
        ) from error
    yield  # After a failure the process ends as it is.
    server.close()
    await runner.cleanup()
