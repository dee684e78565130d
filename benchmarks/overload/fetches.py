"""Consumers that each open a fetch session on the same 200 partitions of one broker of three."""

from collections.abc import Iterator

from benchmarks.benchmark import Benchmark, Figure, Sample, Size, unprepared
from benchmarks.clients import BenchmarkError
from benchmarks.overload import brokers
from benchmarks.overload.probes import Probes
from benchmarks.systems import System
from ottla.protocol.frames import decode_response, encode_request
from ottla.protocol.messages.fetch import FetchRequest, FetchResponse
from tests.harness.topics import create_topic, fetch_request, fetched_partitions
from tests.harness.wire import Connection, WireClient

CONSUMERS, MOST_CONSUMERS = 3000, 9000  # The latter is within max.connections.
PARTITIONS = 200
VERSION = FetchRequest.VERSIONS[-1]
LONG_POLL_MS = 300_000


def run(system: System, size: Size) -> Iterator[Sample]:
    count = min(round(CONSUMERS * size.scale), MOST_CONSUMERS)
    settings = {"max.incremental.fetch.session.cache.slots": count}
    with (
        brokers.cluster(system, size, 3, settings) as cluster,
        WireClient(cluster.bootstrap) as client,
    ):
        partitions = create_topic(client, assignments=[[0, 1, 2]] * PARTITIONS).partitions
        everything = [each.at(0) for each in partitions]
        opening, sessionless = (
            _frame(fetch_request(*everything, session_epoch=epoch, max_wait_ms=wait_ms))
            for epoch, wait_ms in ((0, 0), (-1, LONG_POLL_MS))
        )
        with Probes(cluster) as probes:
            consumers = [client.connect(partitions[0].address) for _ in range(count)]
            for consumer in consumers:
                consumer.send_bytes(opening)
            session_ids = [_receive(consumer).session_id for consumer in consumers]
            for consumer, session_id in zip(consumers, session_ids, strict=True):
                following = fetch_request(
                    session_id=session_id, session_epoch=1, max_wait_ms=LONG_POLL_MS
                )
                consumer.send_bytes(_frame(following) if session_id else sessionless)
            partitions[0].append(b"news")
            # A broker that has no memory for a waiting fetch answers it at once, with no records.
            unserved = [each for each in consumers if not _gets_records(each)]
            for consumer in unserved:
                consumer.send_bytes(sessionless)
            if not all(map(_gets_records, unserved)):
                raise BenchmarkError("a consumer did not get the record")
        name = f"{count:,} consumers of {PARTITIONS} partitions"
        yield from probes.samples(name, memory_limit_mib=size.memory_mib)
        yield Figure(f"{name}: sessions"), sum(map(bool, session_ids))


def _gets_records(consumer: Connection) -> bool:
    return any(each.records for each in fetched_partitions(_receive(consumer)))


def _frame(request: FetchRequest) -> bytes:
    return encode_request(request, VERSION, 0, "crowd")


def _receive(consumer: Connection) -> FetchResponse:
    return decode_response(FetchRequest, VERSION, consumer.receive_frame())[1]


BENCHMARK = Benchmark("overload-fetches", unprepared(run), runs=1)
