"""Real sockets and real files."""

import asyncio
from contextlib import ExitStack
from random import Random

import pytest
import uvloop

from ottla.host.clock import Clock
from ottla.host.files import RealDisk
from ottla.host.memory import MemoryBudgets
from ottla.host.scheduler import Scheduler, Share
from ottla.host.sockets import SocketNetwork
from ottla.testing.ports import free_ports

MIB = 1 << 20


def framed(body):
    return len(body).to_bytes(4) + body


class Peer:
    def __init__(self, connection):
        self.connection = connection
        self.frames = asyncio.Queue()
        self.declining = False
        self.closed = asyncio.Event()

    def on_frame(self, frame):
        if not self.declining:
            self.frames.put_nowait(bytes(frame))
        return not self.declining

    def on_drained(self):
        pass

    def on_closed(self):
        self.closed.set()


class SetClock(Clock):
    def __init__(self):
        self.elapsed_ms = lambda: 0

    def stopwatch_ms(self):
        return self.elapsed_ms()


class Server:
    async def start(self, limit_bytes=64 * MIB):
        self._accepted = asyncio.Queue()
        self.clock = SetClock()
        self._scheduler = Scheduler(self.clock)
        with ExitStack() as held:
            (self.address,) = free_ports(1, held)
            await SocketNetwork(MemoryBudgets(buffers_bytes=limit_bytes)).listen(
                self.address, self._accept, 32 * MIB
            )
        return self

    async def connect(self):
        reader, writer = await asyncio.open_connection(*self.address)
        return await self._accepted.get(), reader, writer

    def _accept(self, connection):
        connection.schedule(Share(self._scheduler))
        self._accepted.put_nowait(peer := Peer(connection))
        return peer


@pytest.fixture
def disk():
    disk = RealDisk(max_descriptors=16)
    yield disk
    disk.close()


def test_frames_arrive_whole_however_they_are_cut():
    async def scenario():
        random = Random(3)
        peer, _, writer = await (await Server().start()).connect()
        sizes = [1, 2, 70_000, 3, 131_068, 2 * MIB - 4, 2 * MIB, 5, 20 * MIB, 9]
        bodies = [random.randbytes(size) for size in sizes]
        stream = memoryview(b"".join(map(framed, bodies)))
        while stream:
            count = random.choice([1, 3, 1000, 300_000])
            writer.write(stream[:count])
            stream = stream[count:]
            await writer.drain()
            await asyncio.sleep(0)
        assert [await peer.frames.get() for _ in bodies] == bodies

    uvloop.run(scenario())


def test_declined_frames_are_offered_again_in_order():
    async def scenario():
        server = await Server().start()
        (peer, _, writer), (other, _, other_writer) = await server.connect(), await server.connect()
        peer.declining = True
        writer.write(framed(b"a") + framed(b"b") + framed(b"c")[:3])
        other_writer.write(framed(b"overwrites the shared buffer"))
        await other.frames.get()
        peer.declining = False
        peer.connection.resume()
        writer.write(framed(b"c")[3:])
        assert [await peer.frames.get() for _ in range(3)] == [b"a", b"b", b"c"]

    uvloop.run(scenario())


def test_costly_frames_leave_other_connections_their_turn():
    async def scenario():
        server, order = await Server().start(), []
        (busy, _, busy_writer), (other, _, writer) = await server.connect(), await server.connect()
        server.clock.elapsed_ms = lambda: len(order) * 3
        busy.frames.put_nowait = other.frames.put_nowait = order.append
        busy_writer.write(framed(b"costly") * 100)
        while not order:
            await asyncio.sleep(0)
        writer.write(framed(b"other"))
        while len(order) < 101:
            await asyncio.sleep(0)
        assert order[-1] == b"costly"

    uvloop.run(scenario())


def test_queued_range_outlives_its_file_but_not_a_truncation(disk, tmp_path):
    async def scenario():
        content = Random(4).randbytes(16 * MIB)
        peer, reader, _ = await (await Server().start()).connect()
        removed, cut = (disk.write_file(tmp_path / name, content) for name in ("removed", "cut"))
        peer.connection.send([b"<", removed.pin(0, len(content)), b">", cut.pin(0, 10)])
        disk.remove(removed.path)
        cut.truncate(5)
        cut.append(b"other records")
        assert await reader.read() == b"<" + content + b">"

    uvloop.run(scenario())


def test_more_files_than_descriptors(disk, tmp_path):
    async def scenario():
        files = [disk.open(tmp_path / str(number), create=True) for number in range(100)]
        for _ in range(3):
            for file in files:
                file.append(file.path.name.encode())
            await disk.sync(files, [tmp_path])
        assert [bytes(file.view(0, 99)) for file in files] == [b"%d" % n * 3 for n in range(100)]

    uvloop.run(scenario())
