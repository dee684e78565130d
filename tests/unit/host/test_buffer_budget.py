"""Clients that together would hold more memory than there is, on real sockets."""

import asyncio
import gc
import weakref

import pytest
import uvloop

from ottla.host import buffer_budget, socket_connection
from ottla.host.scheduler import UNSCHEDULED
from tests.unit.host.test_sockets import MIB, Server, framed

LIMIT_BYTES = 8 * MIB
LARGE = bytes(5 * MIB)  # Two do not fit.


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(buffer_budget, "CHECK_INTERVAL_SECONDS", 0.01)


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


async def stall_with_a_reservation(server):
    peer, _, writer = await server.connect()
    writer.write(framed(LARGE)[:MIB])
    await until(lambda: peer.connection._claim.reserved_bytes)
    return peer, writer


async def wait_for_memory(server):
    peer, _, writer = await server.connect()
    writer.write(framed(LARGE))
    await until(lambda: peer.connection._awaits_memory)
    return peer, writer


@pytest.mark.parametrize("size", [100_000, MIB, 5 * MIB, 3 * LIMIT_BYTES])
def test_senders_take_turns_and_none_is_closed(size):
    async def scenario():
        server = await Server().start(LIMIT_BYTES)
        clients = [await server.connect() for _ in range(min(8 * LIMIT_BYTES // size, 150))]
        for _, _, writer in clients:
            writer.write(framed(bytes(size)) * 2)
        budget, most_bytes = clients[0][0].connection._budget, 0
        while any(peer.frames.qsize() < 2 for peer, _, _ in clients):
            assert not any(peer.closed.is_set() for peer, _, _ in clients)
            most_bytes = max(most_bytes, budget._held_bytes)
            await asyncio.sleep(0)
        assert most_bytes <= max(LIMIT_BYTES, size + MIB)
        assert budget._held_bytes == 0

    uvloop.run(scenario())


def test_smaller_frames_and_peers_pass_those_that_wait(monkeypatch):
    async def scenario():
        monkeypatch.setattr(socket_connection, "CHECKS_FOR_A_SENDER", 10**6)
        server = await Server().start(LIMIT_BYTES)
        held = await stall_with_a_reservation(server), await wait_for_memory(server)
        (client, _, writer), (peer, _, peer_writer) = await server.connect(), await server.connect()
        peer.connection.schedule(UNSCHEDULED)
        for size in (10, 50_000, MIB):
            writer.write(framed(bytes(size)))
            assert len(await client.frames.get()) == size
        peer_writer.write(framed(LARGE))
        assert await peer.frames.get() == LARGE
        assert all(each.frames.empty() for each, _ in held)

    uvloop.run(scenario())


def test_stalled_sender_is_closed_only_when_another_needs_the_memory(impatient):
    async def scenario():
        server = await Server().start(LIMIT_BYTES)
        stalled, _stalled_writer = await stall_with_a_reservation(server)
        await until(lambda: stalled.connection._idle_checks > socket_connection.CHECKS_FOR_A_READER)
        assert not stalled.closed.is_set()
        waiting, _, writer = await server.connect()
        writer.write(framed(LARGE))
        assert await waiting.frames.get() == LARGE
        await stalled.closed.wait()

    uvloop.run(scenario())


def test_slow_sender_keeps_its_place(monkeypatch):
    async def scenario():
        monkeypatch.setattr(buffer_budget, "CHECK_INTERVAL_SECONDS", 3600)
        server = await Server().start(LIMIT_BYTES)
        slow, writer = await stall_with_a_reservation(server)
        waiting, _waiting_writer = await wait_for_memory(server)
        rest = framed(LARGE)[MIB:]
        for _ in range(4 * socket_connection.CHECKS_FOR_A_SENDER):
            writer.write(rest[:5000])  # Too little for the kernel to wake the loop.
            rest = rest[5000:]
            await asyncio.sleep(0.001)
            slow.connection._budget._check()
        writer.write(rest)
        assert await slow.frames.get() == await waiting.frames.get() == LARGE

    uvloop.run(scenario())


def test_frame_that_would_be_declined_takes_no_memory():
    async def scenario():
        server = await Server().start(LIMIT_BYTES)
        (muted, _, muted_writer), (other, _, writer) = (
            await server.connect(),
            await server.connect(),
        )
        muted.connection.would_decline = lambda: True
        muted_writer.write(framed(LARGE))
        await until(lambda: muted.connection._awaits_memory)
        writer.write(framed(LARGE))
        assert await other.frames.get() == LARGE
        muted.connection.would_decline = lambda: False
        muted.connection.resume()
        assert await muted.frames.get() == LARGE

    uvloop.run(scenario())


def test_reader_that_stops_is_closed_and_its_room_is_announced(impatient):
    async def scenario():
        server = await Server().start(LIMIT_BYTES)
        (deaf, _, _deaf_writer), (other, _, _writer) = (
            await server.connect(),
            await server.connect(),
        )
        deaf.connection.send([bytes(8 * LIMIT_BYTES)])
        assert other.connection.reply_room_bytes == 0
        other.connection.when_reply_room((room := asyncio.Event()).set)
        await room.wait()
        await deaf.closed.wait()
        assert other.connection.reply_room_bytes > 0

    uvloop.run(scenario())


def test_closed_connection_is_freed_without_the_collector():
    async def scenario():
        peer, _, writer = await (await Server().start()).connect()
        writer.write(framed(LARGE)[:MIB])
        writer.close()
        await peer.closed.wait()
        connection = weakref.ref(peer.connection)
        del peer
        await asyncio.sleep(0)
        assert connection() is None

    gc.disable()
    try:
        uvloop.run(scenario())
    finally:
        gc.enable()
