"""Frames and file ranges under TLS, against asyncio's own client."""

import asyncio
import contextlib
import socket
from random import Random

import pytest
import uvloop

from ottla.host.files import RealDisk
from ottla.host.sockets import SocketNetwork
from ottla.host.tls import Tls, TlsSettings
from ottla.host.tls_send_queue import RECORD_BYTES, SLICE_BYTES
from ottla.testing.ports import free_ports
from tests.harness.certificates import Authority
from tests.unit.host.test_sockets import MIB, Peer, framed


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return Authority().issue("CN=both").write(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def disk():
    disk = RealDisk(max_descriptors=16)
    yield disk
    disk.close()


async def connect(files, max_frame_bytes=32 * MIB):
    def accept(connection):
        connection.on_secured = connection.admit
        accepted.set_result(Peer(connection))
        return accepted.result()

    accepted, tls = asyncio.Future(), Tls(TlsSettings(chain=files.keystore), serving=True)
    with contextlib.ExitStack() as held:
        (address,) = free_ports(1, held)
        listener = await SocketNetwork().listen_tls(address, accept, max_frame_bytes, tls)
    reader, writer = await asyncio.open_connection(*address, ssl=files.context())
    listener.close()
    return await accepted, reader, writer


def test_frames_arrive_whole_however_records_cut_them(files):
    async def scenario():
        random = Random(3)
        peer, _, writer = await connect(files)
        sizes = [1, RECORD_BYTES - 4, 2, RECORD_BYTES, 70_000, 131_068, 3, 2 * MIB, *range(1, 500)]
        bodies = [random.randbytes(size) for size in sizes]
        stream = memoryview(b"".join(map(framed, bodies)))
        while stream:
            count = random.choice([1, 3, 1000, RECORD_BYTES, 300_000])
            writer.write(stream[:count])
            stream = stream[count:]
            await writer.drain()
            await asyncio.sleep(0)
        assert [await peer.frames.get() for _ in bodies] == bodies

    uvloop.run(scenario())


def test_rest_of_a_record_is_delivered_though_the_socket_is_quiet(files):
    async def scenario():
        peer, _, writer = await connect(files, max_frame_bytes=100)  # So that reads are short.
        bodies = [b"%d" % number * 20 for number in range(100)]
        peer.declining = True
        writer.write(b"".join(map(framed, bodies)))
        while not peer.connection._declined:
            await asyncio.sleep(0)
        peer.declining = False
        peer.connection.resume()
        assert [await peer.frames.get() for _ in bodies] == bodies

    uvloop.run(scenario())


def test_frames_sent_just_before_the_end_are_delivered(files):
    async def scenario():
        peer, _, writer = await connect(files)
        writer.write(framed(bytes(RECORD_BYTES - 4)))
        writer.close()
        await peer.closed.wait()
        assert peer.frames.get_nowait() == bytes(RECORD_BYTES - 4)

    uvloop.run(scenario())


def test_bytes_and_ranges_of_any_size_leave_in_order(files, disk, tmp_path):
    async def scenario():
        random = Random(5)
        content = random.randbytes(4 * MIB)
        file, expected, parts = disk.write_file(tmp_path / "log", content), [], []
        for _ in range(200):
            size = random.choice([1, 50, RECORD_BYTES - 1, RECORD_BYTES, SLICE_BYTES + 1, 400_000])
            start = random.randrange(len(content) - size)
            expected.append(content[start : start + size])
            parts += [random.choice([expected[-1], None]) or file.pin(start, size), b""]
        peer, reader, _ = await connect(files)
        peer.connection.send(parts)
        assert await reader.readexactly(sum(map(len, expected))) == b"".join(expected)
        assert peer.connection.queued_bytes == peer.connection._outgoing.memory_bytes == 0

    uvloop.run(scenario())


def test_slow_reader_holds_one_slice_and_is_never_sent_other_records(files, disk, tmp_path):
    async def scenario():
        content = Random(4).randbytes(MIB) * 32
        file = disk.write_file(tmp_path / "log", content)
        peer, reader, _ = await connect(files)
        peer.connection.send([file.pin(0, len(content))])
        received = await reader.readexactly(1)
        assert peer.connection._outgoing.memory_bytes <= SLICE_BYTES
        file.truncate(0)
        file.append(bytes(len(content)))
        received += await reader.read()
        assert len(received) < len(content)
        assert content.startswith(received)

    uvloop.run(scenario())


def test_accepted_socket_uses_keepalive(files):
    async def scenario():
        peer, _, _ = await connect(files)
        assert peer.connection._socket.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)

    uvloop.run(scenario())
