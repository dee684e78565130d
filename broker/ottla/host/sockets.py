"""The real network: listening, accepting and connecting over TCP."""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from threading import Semaphore

from ottla.host.buffer_budget import BufferBudget
from ottla.host.buffers import Buffers
from ottla.host.client_poller import client_poller
from ottla.host.memory import MemoryBudgets
from ottla.host.network import Address, Connection, Listener, Receiver, SecureConnection
from ottla.host.scheduler import UNSCHEDULED, Share, Unscheduled
from ottla.host.socket_connection import Shared, SocketConnection
from ottla.host.tls import Tls
from ottla.host.tls_connection import TlsConnection

logger = logging.getLogger(__name__)

BACKLOG = 65_535  # The kernel lowers it to net.core.somaxconn.
ACCEPTS_PER_TURN = 64
ACCEPT_PAUSE_SECONDS = 1.0


class SocketNetwork:
    def __init__(self, memory: MemoryBudgets | None = None) -> None:
        memory = memory or MemoryBudgets()
        self._shared = Shared(
            Buffers(memory.buffers_bytes),
            BufferBudget(memory.buffers_bytes),
            Semaphore(memory.bulk_tls_connections),
            cache(lambda scheduler, queue: client_poller(scheduler)),
        )

    async def listen(
        self, address: Address, accept: Callable[[Connection], Receiver], max_frame_bytes: int
    ) -> Listener:
        def on_socket(sock: socket.socket, peer_host: str) -> None:
            connection = SocketConnection(sock, peer_host, self._shared, max_frame_bytes)
            connection.start(accept(connection))

        return SocketListener(await _bind(address), on_socket)

    async def connect(
        self, address: Address, receiver: Receiver, max_frame_bytes: int
    ) -> Connection:
        sock = await _dial_any(address)
        connection = SocketConnection(sock, address.host, self._shared, max_frame_bytes)
        connection.start(receiver)
        return connection

    async def listen_tls(
        self,
        address: Address,
        accept: Callable[[SecureConnection], Receiver],
        max_frame_bytes: int,
        tls: Tls,
    ) -> Listener:
        def on_socket(sock: socket.socket, peer_host: str) -> None:
            connection = TlsConnection(sock, peer_host, self._shared, max_frame_bytes, tls)
            connection.start(accept(connection))

        return SocketListener(await _bind(address), on_socket)

    async def connect_tls(
        self, address: Address, receiver: Receiver, max_frame_bytes: int, tls: Tls
    ) -> SecureConnection:
        sock = await _dial_any(address)
        connection = TlsConnection(sock, address.host, self._shared, max_frame_bytes, tls)
        connection.start(receiver)
        return connection


class SocketListener:
    def __init__(
        self, sock: socket.socket, on_socket: Callable[[socket.socket, str], None]
    ) -> None:
        self.share: Share | Unscheduled = UNSCHEDULED
        self._loop = asyncio.get_running_loop()
        self._socket = sock
        self._on_socket = on_socket
        sock.setblocking(False)
        self._watch()

    def close(self) -> None:
        if self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket.fileno())
            self._socket.close()

    def _watch(self) -> None:
        if self._socket.fileno() >= 0:
            self._loop.add_reader(self._socket.fileno(), self._on_readable)

    def _on_readable(self) -> None:
        self._loop.remove_reader(self._socket.fileno())
        self.share.run(self._accept)

    def _accept(self) -> None:
        if self._socket.fileno() < 0:
            return
        for _ in range(ACCEPTS_PER_TURN):
            try:
                sock, peer = self._socket.accept()
                _prepare(sock)
            except (BlockingIOError, ConnectionError):
                break
            except OSError as error:
                # Out of descriptors: the socket stays readable, and the loop would spin.
                logger.warning("Cannot accept connections for now: %s", error)
                self._loop.call_later(ACCEPT_PAUSE_SECONDS, self._watch)
                return
            self._on_socket(sock, peer[0].removeprefix("::ffff:"))
            if self.share.must_yield():
                break
        self._watch()


async def _resolve(address: Address) -> list[tuple[socket.AddressFamily, tuple[object, ...]]]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(*address, type=socket.SOCK_STREAM)
    except UnicodeError as error:
        raise socket.gaierror(f"{address.host!r} is not a host name") from error
    return [(family, target) for family, _, _, _, target in found]


async def _bind(address: Address) -> socket.socket:
    if address.host in ("", "::") and socket.has_dualstack_ipv6():
        return socket.create_server(
            ("::", address.port), family=socket.AF_INET6, backlog=BACKLOG, dualstack_ipv6=True
        )
    # IPv4 first, as in Kafka: "localhost" then means 127.0.0.1.
    family, target = min(await _resolve(address._replace(host=address.host or "0.0.0.0")))
    return socket.create_server(target, family=family, backlog=BACKLOG)


async def _dial_any(address: Address) -> socket.socket:
    *others, last = await _resolve(address)
    for family, target in others:
        with suppress(OSError):
            return await _dial(family, target)
    return await _dial(*last)


async def _dial(family: socket.AddressFamily, target: tuple[object, ...]) -> socket.socket:
    sock = socket.socket(family)
    try:
        _prepare(sock)
        await asyncio.get_running_loop().sock_connect(sock, target)
    except BaseException:
        sock.close()
        raise
    return sock


def _prepare(sock: socket.socket) -> None:
    sock.setblocking(False)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
