"""Frames and file ranges under TLS, against asyncio's own client."""

import asyncio
import contextlib
import socket
import ssl
from random import Random

import pytest
import uvloop

from ottla.host.files import RealDisk
from ottla.host.sockets import SocketNetwork
from ottla.host.tls import Tls, TlsSettings
from ottla.host.tls_connection import CHUNK_BYTES
from ottla.host.tls_send_queue import RECORD_BYTES, SLICE_BYTES
from ottla.testing.ports import free_ports
from tests.harness.certificates import Authority
from tests.harness.waiting import DEADLINE_S
from tests.security.key_updates import KeyUpdater
from tests.security.renegotiations import Renegotiator
from tests.unit.host.test_sockets import MIB, Peer, framed

ALERT_BYTES = 31  # As TLS 1.2 seals one with AES-GCM.


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return Authority().issue("CN=both").write(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def disk():
    disk = RealDisk(max_descriptors=16)
    yield disk
    disk.close()


async def listen(files, max_frame_bytes=32 * MIB):
    """The address, and the future of the one connection to it."""

    def accept(connection):
        connection.on_secured = connection.admit
        accepted.set_result(Peer(connection))
        listener.close()
        return accepted.result()

    accepted, tls = asyncio.Future(), Tls(TlsSettings(chain=files.keystore), serving=True)
    with contextlib.ExitStack() as held:
        (address,) = free_ports(1, held)
        listener = await SocketNetwork().listen_tls(address, accept, max_frame_bytes, tls)
    return address, accepted


async def connect(files, max_frame_bytes=32 * MIB):
    address, accepted = await listen(files, max_frame_bytes)
    reader, writer = await asyncio.open_connection(*address, ssl=files.context())
    return await accepted, reader, writer


async def let_it_read():
    for _ in range(5):
        await asyncio.sleep(0)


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


def test_frame_is_delivered_wherever_the_network_cuts_its_records(files):
    async def scenario():
        random, incoming, outgoing = Random(6), ssl.MemoryBIO(), ssl.MemoryBIO()
        address, accepted = await listen(files)
        reader, writer = await asyncio.open_connection(*address)
        tls = files.context().wrap_bio(incoming, outgoing, server_hostname=address.host)
        while not tls.version():
            with contextlib.suppress(ssl.SSLWantReadError):
                tls.do_handshake()
            writer.write(outgoing.read())
            if not tls.version():
                incoming.write(await reader.read(MIB))
        peer = await accepted
        for _ in range(150):
            body = random.randbytes(random.choice([3000, RECORD_BYTES, 20_000, 40_000, 100_000]))
            frame, record_bytes = framed(body), random.choice([300, 5000, RECORD_BYTES])
            for start in range(0, len(frame), record_bytes):
                tls.write(frame[start : start + record_bytes])
            while outgoing.pending:
                left = outgoing.pending
                writer.write(outgoing.read(random.choice([max(left - 1, 1), 1 + left // 2, 7])))
                await let_it_read()
            assert await peer.frames.get() == body

    uvloop.run(scenario())


def test_key_updates_leave_the_loop_its_turns(files, tmp_path):
    async def scenario():
        address, accepted = await listen(files)
        client = await asyncio.to_thread(KeyUpdater, address, files.context(), tmp_path / "keys")
        peer, turns = await accepted, 0
        await let_it_read()
        with contextlib.closing(client):
            client.send(client.updates(3 * CHUNK_BYTES // 27) + client.data(framed(b"at last")))
            while peer.frames.empty():
                await asyncio.sleep(0)
                turns += 1
        assert turns > 3

    uvloop.run(scenario())


def test_refusals_to_renegotiate_do_not_pile_up(files, tmp_path):
    async def scenario():
        address, accepted = await listen(files)
        client = await asyncio.to_thread(Renegotiator, address, files.context(), tmp_path / "keys")
        peer = await accepted
        with contextlib.closing(client):
            client.send(attempts=3, data=framed(b"after a few"))
            assert await peer.frames.get() == b"after a few"
            client.send(attempts=RECORD_BYTES // ALERT_BYTES + 1, data=b"")
            await asyncio.wait_for(peer.closed.wait(), DEADLINE_S)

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


def test_slow_reader_holds_one_record_and_is_never_sent_other_records(files, disk, tmp_path):
    async def scenario():
        content = Random(4).randbytes(MIB) * 32
        file = disk.write_file(tmp_path / "log", content)
        peer, reader, _ = await connect(files)
        peer.connection.send([file.pin(0, len(content))])
        received = await reader.readexactly(1)
        assert peer.connection._outgoing.memory_bytes == 0
        assert len(peer.connection._outgoing._sealed) < 2 * RECORD_BYTES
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
