"""Each limit of docs/limits.md, on a broker that dies if it takes more memory than it should."""

import contextlib
import resource
import socket
import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import cramjam
import psutil
import pytest

from ottla.protocol.codec import MAX_ELEMENTS
from ottla.protocol.errors import ErrorCode
from ottla.protocol.frames import encode_request
from ottla.protocol.messages.api_versions import ApiVersionsRequest
from ottla.protocol.messages.create_topics import CreateTopicsRequest
from ottla.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from ottla.testing import LocalCluster
from tests.chaos.cluster import metric, print_logs
from tests.harness.batches import Codec, batch, read_values, varint
from tests.harness.topics import (
    MIB,
    TIMEOUT_MS,
    creatable,
    create_topic,
    delete_topic,
    fetch_request,
    fetched_partitions,
    fresh_name,
    produce_request,
)
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="the cap needs Linux")

HEADROOM_BYTES = 400 * MIB
REQUEST_BYTES = 16 * MIB
CONNECTIONS = 300
SETTINGS = {
    "socket.request.max.bytes": REQUEST_BYTES,
    "queued.max.request.bytes": 2 * REQUEST_BYTES,
    "max.connections": CONNECTIONS,
    "ottla.max.partitions": 100,
    "auto.create.topics.enable": False,
}
CONNECTION_COUNT = "kafka_server_socket_server_metrics_connection_count"


@pytest.fixture(scope="module")
def capped():
    with pytest.MonkeyPatch.context() as patch:
        # Or glibc reserves 64 MiB of addresses for each thread, which the cap would count.
        patch.setenv("MALLOC_ARENA_MAX", "1")
        with LocalCluster(settings=SETTINGS) as cluster:
            yield cluster


@pytest.fixture
def broker(capped):
    (broker,) = capped.brokers
    if not broker.running:
        broker.start()
        capped.wait_ready()
    if resource.prlimit(broker.pid, resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
        cap = psutil.Process(broker.pid).memory_info().vms + HEADROOM_BYTES
        resource.prlimit(broker.pid, resource.RLIMIT_AS, (cap, cap))
    yield broker
    print_logs(capped)
    assert broker.death is None


@pytest.fixture
def client(broker):
    with WireClient(str(broker.address)) as client:
        yield client


@pytest.fixture
def bystander(client):
    """A partition, and a connection to it that behaves."""
    return create_topic(client).partitions[0]


def assert_served(partition):
    offset = partition.append(b"still here")
    assert read_values(partition.fetch(offset).records) == [b"still here"]


def send_unless_closed(connection, data):
    with contextlib.suppress(OSError):
        connection.send_bytes(data)


def open_count(broker):
    return metric(broker, CONNECTION_COUNT, listener="PLAINTEXT")


@pytest.mark.parametrize("size", [REQUEST_BYTES + 1, 2**31 - 1, 0, -1])
def test_request_size_is_refused_from_its_first_four_bytes(broker, client, bystander, size):
    connection = client.connect()

    connection.send_bytes(struct.pack(">i", size))

    assert connection.is_closed_by_broker()
    assert f"frame of {size} bytes" in broker.log_path.read_text()
    assert_served(bystander)


def test_request_of_exactly_the_limit_is_read(client, bystander):
    request = encode_request(ApiVersionsRequest(), 0, 7, "")[4:]
    connection = client.connect()

    connection.send_bytes(REQUEST_BYTES.to_bytes(4) + request.ljust(REQUEST_BYTES, b"\0"))

    assert connection.receive_frame()[:6] == struct.pack(">ih", 7, ErrorCode.NONE)


@pytest.mark.parametrize(
    ("announced", "present"), [(2**31 - 1, 0), (MAX_ELEMENTS + 1,) * 2, (8_000_000,) * 2]
)
def test_long_array_closes_its_connection(client, bystander, announced, present):
    header = encode_request(MetadataRequest(topics=[]), 1, 7, "")[4:-4]
    frame = header + announced.to_bytes(4) + bytes(2 * present)
    connection = client.connect()

    connection.send_bytes(len(frame).to_bytes(4) + frame)

    assert connection.is_closed_by_broker()
    assert_served(bystander)


def test_longest_array_is_answered(client):
    topics = [MetadataRequestTopic(name=str(number)) for number in range(MAX_ELEMENTS)]

    assert len(client.request(MetadataRequest(topics=topics), 1).topics) == MAX_ELEMENTS


def test_partition_named_over_and_over_costs_no_more_than_one_response(client, bystander):
    bystander.append(bytes(10_000))

    request = fetch_request(*[bystander.at(0)] * 100_000, max_bytes=2**31 - 1)
    answers = fetched_partitions(client.connect().request(request))

    assert 10_000 < sum(len(each.records or b"") for each in answers) <= 55 * MIB
    assert_served(bystander)


def gibibyte_of_zeros(codec):
    match codec:
        case Codec.GZIP:
            deflater = zlib.compressobj(wbits=31)
            first, repeatable = (
                deflater.compress(bytes(MIB)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2)
            )
            return first + repeatable * 1023
        case Codec.SNAPPY:
            return varint(1 << 29) + bytes(100)  # Its header alone says so; zigzag doubles it.
        case Codec.LZ4:
            compressor = cramjam.lz4.Compressor(level=1, content_checksum=False, block_linked=False)
            compressor.compress(bytes(4 * MIB))
            frame = bytes(compressor.finish())
            return frame[:7] + frame[7:-4] * 256 + frame[-4:]
        case Codec.ZSTD:
            return bytes(cramjam.zstd.compress(bytes(4 * MIB))) * 256


@pytest.mark.parametrize("codec", list(Codec)[1:], ids=lambda codec: codec.name)
def test_batch_that_expands_too_far_is_refused(client, codec):
    (partition,) = create_topic(client, config={"max.message.bytes": 8 * MIB}).partitions

    result = partition.produce(batch(b"", codec=codec, payload=gibibyte_of_zeros(codec)))

    assert result.error_code == ErrorCode.MESSAGE_TOO_LARGE
    assert f"at most {64 * MIB} bytes" in result.error_message
    assert partition.end_offset() == 0


def test_request_full_of_such_batches_is_cut_short(client, bystander):
    costly = batch(b"", codec=Codec.ZSTD, payload=gibibyte_of_zeros(Codec.ZSTD))

    (topic,) = (
        client.connect()
        .request(produce_request(*[(bystander, costly)] * 200, timeout_ms=250))
        .responses
    )

    assert topic.partition_responses[0].error_code == ErrorCode.MESSAGE_TOO_LARGE
    assert topic.partition_responses[-1].error_code == ErrorCode.REQUEST_TIMED_OUT
    assert bystander.end_offset() == 0


def test_connection_past_the_limit_is_closed_until_another_leaves(broker, client, bystander):
    wait_until(lambda: open_count(broker) == 1, "earlier connections to close")
    admitted = [client.connect() for _ in range(CONNECTIONS - 1)]

    assert client.connect().is_closed_by_broker()
    assert "max.connections is reached" in broker.log_path.read_text()
    assert admitted[-1].request(ApiVersionsRequest(), 0).error_code == ErrorCode.NONE
    assert_served(bystander)

    admitted[0].close()
    wait_until(lambda: open_count(broker) < CONNECTIONS, "the broker to notice")
    assert client.connect().request(ApiVersionsRequest(), 0).error_code == ErrorCode.NONE


def test_clients_that_announce_a_large_request_and_stall_hold_no_one_up(client, bystander):
    for _ in range(250):
        client.connect().send_bytes(REQUEST_BYTES.to_bytes(4) + bytes(100))

    assert_served(bystander)
    bystander.append(bytes(1_000_000))


def test_bytes_in_flight_are_bounded_and_only_stalled_senders_are_closed(broker, client, bystander):
    all_but_the_end = REQUEST_BYTES.to_bytes(4) + bytes(REQUEST_BYTES - 1)
    stalled = [client.connect() for _ in range(40)]

    with ThreadPoolExecutor(len(stalled)) as threads:
        for connection in stalled:
            threads.submit(send_unless_closed, connection, all_but_the_end)
        while "queued.max.request.bytes is used up" not in broker.log_path.read_text():
            assert_served(bystander)
            bystander.append(bytes(200_000))
            time.sleep(0.2)
        for connection in stalled:
            with contextlib.suppress(OSError):
                connection._socket.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("record_bytes", [10_000, 1_000_000], ids=["copied", "sendfile"])
def test_clients_that_stop_reading_hold_no_one_up(broker, client, bystander, record_bytes):
    topic = create_topic(client, partitions=20)
    for partition in topic.partitions:
        partition.append(bytes(record_bytes))
    request = fetch_request(*[partition.at(0) for partition in topic.partitions])
    requests = encode_request(request, 12, 7, "") * 1000  # For 200 MB at the least.

    with contextlib.ExitStack() as sockets:
        for _ in range(20):
            deaf = sockets.enter_context(socket.create_connection(broker.address))
            deaf.setblocking(False)
            deaf.send(requests)
            assert_served(bystander)
        delete_topic(client, topic.name)
        assert_served(bystander)


def test_client_that_reads_again_gets_every_reply(client, bystander):
    bystander.append(bytes(500_000))
    connection = client.connect()
    for _ in range(100):
        connection.send(fetch_request(bystander.at(0, max_bytes=1)))
    assert_served(bystander)

    for _ in range(100):
        (answer,) = fetched_partitions(connection.receive())
        assert read_values(answer.records) == [bytes(500_000)]


@pytest.mark.parametrize(
    ("partitions", "expected"), [(101, "ottla.max.partitions"), (2**31 - 1, "at most 10000")]
)
def test_too_many_partitions_are_refused(client, partitions, expected):
    name = fresh_name()
    request = CreateTopicsRequest(topics=[creatable(name, partitions)], timeout_ms=TIMEOUT_MS)

    (result,) = client.request(request).topics

    assert result.error_code == ErrorCode.POLICY_VIOLATION
    assert expected in result.error_message
    assert client.describe(name).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION


def test_idle_connections_are_closed_but_not_one_that_waits_for_a_reply(start_local):
    cluster = start_local(settings={"connections.max.idle.ms": 1000})
    with WireClient(cluster.bootstrap) as client:
        (partition,) = create_topic(client).partitions
        waiting = client.connect()
        waiting.send(fetch_request(partition.at(0), max_wait_ms=TIMEOUT_MS))
        silent, stalled, done = (client.connect() for _ in range(3))
        stalled.send_bytes((1000).to_bytes(4) + b"half")
        done.request(ApiVersionsRequest(), 0)

        assert [each.is_closed_by_broker() for each in (silent, stalled, done)] == [True] * 3

        client.connect().request(produce_request((partition, batch(b"at last"))))
        assert read_values(fetched_partitions(waiting.receive())[0].records) == [b"at last"]
