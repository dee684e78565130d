"""Crowds of clients on loopback: logging in together, uploading slowly, and reading slowly.

Each client is a coroutine. As stock clients, thousands would need a machine of their own.
"""

import asyncio
import contextlib
import functools
import random
import socket
import ssl
import struct
import time
from unittest import mock

import uvloop

from ottla.protocol import scram
from ottla.protocol.errors import ErrorCode
from ottla.protocol.frames import decode_response, encode_request
from ottla.protocol.messages.api_versions import ApiVersionsRequest
from ottla.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from ottla.protocol.messages.sasl_handshake import SaslHandshakeRequest
from tests.harness.topics import fetch_request, fetched_partitions

# The Java client's defaults. Its timeout covers TCP's handshake, and neither TLS nor the login.
CONNECT_TIMEOUT_S = (10, 30)
BACKOFF_S = (0.05, 1)
JITTER = 0.2

CLIENT_HOSTS, FLOOD_HOSTS = 200, 4
STARTED_AT_ONCE = 500
FLOOD_PAUSE_S = 1  # Before a silent connection that was closed comes back.
TCPI_LAST_ACK_RECV = 56  # Its offset in Linux's tcp_info. It counts milliseconds.
STEP_BYTES = 64 << 10


class Stream:
    """A connection that sends, or reads, no faster than a given pace."""

    def __init__(self, reader, writer, send_rate=None, read_rate=None):
        self.reader, self.writer = reader, writer
        self._send_rate, self._read_rate = send_rate, read_rate

    async def request(self, request, version=None, frame=None):
        version = request.VERSIONS[-1] if version is None else version
        frame = memoryview(frame or encode_request(request, version, 1, "crowd"))
        for start in range(0, len(frame), STEP_BYTES):
            if self.writer.is_closing():  # uvloop would raise RuntimeError.
                raise ConnectionResetError
            self.writer.write(frame[start : start + STEP_BYTES])
            await self.writer.drain()
            if self._send_rate:
                await asyncio.sleep(STEP_BYTES / self._send_rate)
        size, reply = int.from_bytes(await self.reader.readexactly(4)), bytearray()
        while len(reply) < size:
            reply += (step := await self.reader.readexactly(min(size - len(reply), STEP_BYTES)))
            if self._read_rate:
                await asyncio.sleep(len(step) / self._read_rate)
        return decode_response(type(request), version, reply)[1]


def log_in_together(address, user, *, clients, silent, within_s):
    """How many tries each client needed, for those that got in. They all stay until the end.

    Meanwhile `silent` connections from other addresses say nothing, and return when closed.
    """

    async def run():
        # uvloop logs each handshake that is reset after its client has been cancelled.
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)
        with contextlib.ExitStack() as held:
            flood = [asyncio.create_task(_stay_silent(address, n)) for n in range(silent)]
            logins, deadline_s = [], time.monotonic() + within_s
            for number in range(clients):
                login = _log_in_with_backoff(address, context, user, number, held)
                logins.append(asyncio.create_task(login))
                if number % STARTED_AT_ONCE == 0:
                    await asyncio.sleep(0)  # Or the first would be silent until the last connects.
            done, late = await asyncio.wait(logins, timeout=deadline_s - time.monotonic())
            for task in (*flood, *late):
                task.cancel()
            await asyncio.gather(*flood, *late, return_exceptions=True)
            results = [task.result() for task in done]
            return [tries for tries, stream in results if not stream.reader.at_eof()]

    # Real clients each check the certificate and hash the password on a processor of their own.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with mock.patch.object(scram, "salt_password", functools.cache(scram.salt_password)):
        return uvloop.run(run())


def upload_together(address, request, *, clients, bytes_per_s):
    """How many of the clients had all of this Produce stored. Each sends it once."""
    frame = encode_request(request, request.VERSIONS[-1], 1, "crowd")

    async def upload(stream):
        (topic,) = (await stream.request(request, frame=frame)).responses
        return not any(each.error_code for each in topic.partition_responses)

    return uvloop.run(_count(upload, clients, address, None, send_rate=bytes_per_s))


def read_together(address, context, partitions, *, clients, bytes_per_s):
    """How many of the clients read the one batch that each of the partitions holds."""

    async def read(stream):
        unread = {partition.index: partition for partition in partitions}
        while unread:
            request = fetch_request(*(each.at(0) for each in unread.values()), max_bytes=50 << 20)
            for answer in fetched_partitions(await stream.request(request)):
                assert answer.error_code == ErrorCode.NONE
                if answer.records:
                    del unread[answer.partition_index]
        return True

    return uvloop.run(_count(read, clients, address, context, read_rate=bytes_per_s))


async def _count(succeeds, clients, address, context, **rates):
    async def attempt(number):
        sock = await _connect(address, _client_host(number))
        # As over a real network, little is under way. On loopback the kernel would take megabytes.
        for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
            sock.setsockopt(socket.SOL_SOCKET, option, STEP_BYTES)
        stream = Stream(*await _open_streams(sock, address, context), **rates)
        with contextlib.closing(stream.writer), contextlib.suppress(OSError, EOFError):
            return await succeeds(stream)
        return False

    return sum(await asyncio.gather(*map(attempt, range(clients))))


async def _log_in_with_backoff(address, context, user, number, held):
    tries = 0
    while True:
        timeout_s, backoff_s = (
            min(least * 2 ** min(tries, 10), most) * random.uniform(1 - JITTER, 1 + JITTER)
            for least, most in (CONNECT_TIMEOUT_S, BACKOFF_S)
        )
        tries += 1
        with contextlib.ExitStack() as attempt, contextlib.suppress(OSError, EOFError):
            started_s = time.monotonic()
            sock = attempt.enter_context(await _connect(address, _client_host(number)))
            if _connected_at_s(sock) - started_s > timeout_s:
                raise TimeoutError
            stream = Stream(*await _open_streams(sock, address, context))
            attempt.callback(stream.writer.transport.abort)
            await _log_in(stream, user, b"%d" % number)
            held.push(attempt.pop_all())
            return tries, stream
        await asyncio.sleep(backoff_s)


async def _log_in(stream, user, nonce):
    async def say(token):
        response = await stream.request(SaslAuthenticateRequest(auth_bytes=token))
        assert response.error_code == ErrorCode.NONE, response
        return bytes(response.auth_bytes)

    mechanism = scram.Mechanism.SHA_256
    exchange = scram.ClientExchange(mechanism, *user, nonce)
    await stream.request(ApiVersionsRequest(), 0)
    await stream.request(SaslHandshakeRequest(mechanism=mechanism.sasl_name))
    exchange.verify(await say(exchange.final(await say(exchange.first()))))


async def _stay_silent(address, number):
    while True:
        with contextlib.suppress(OSError):
            sock = await _connect(address, f"127.2.0.{1 + number % FLOOD_HOSTS}")
            with sock:
                await asyncio.get_running_loop().sock_recv(sock, 1)
        await asyncio.sleep(FLOOD_PAUSE_S)


def _connected_at_s(sock):
    """By the kernel's account, since a loop that runs thousands of clients hears of it late."""
    info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 64)
    return time.monotonic() - struct.unpack_from("I", info, TCPI_LAST_ACK_RECV)[0] / 1000


def _client_host(number):
    return f"127.1.0.{1 + number % CLIENT_HOSTS}"


async def _connect(address, source_host):
    with contextlib.ExitStack() as unless_connected:
        sock = unless_connected.enter_context(socket.socket())
        sock.setblocking(False)
        sock.bind((source_host, 0))
        await asyncio.get_running_loop().sock_connect(
            sock, (socket.gethostbyname(address.host), address.port)
        )
        unless_connected.pop_all()
    return sock


async def _open_streams(sock, address, context):
    tls = {"ssl": context, "server_hostname": address.host, "ssl_handshake_timeout": 3600}
    return await asyncio.open_connection(sock=sock, **(tls if context else {}))
