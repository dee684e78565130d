"""Producers that each send 1 MB, uncompressed, to a topic that the broker must gzip."""

import random
from collections.abc import Iterator

from benchmarks.benchmark import Benchmark, Sample, Size, unprepared
from benchmarks.clients import BenchmarkError
from benchmarks.overload import brokers
from benchmarks.overload.crowd import TIMEOUT_S, ask_together
from benchmarks.overload.probes import Probes
from benchmarks.systems import System
from ottla.protocol.messages.produce import ProduceResponse
from tests.harness.batches import batch
from tests.harness.topics import create_topic, produce_request
from tests.harness.wire import WireClient

PRODUCERS = 200
RECORDS, RECORD_BYTES = 1000, 990


def run(system: System, size: Size) -> Iterator[Sample]:
    producers, generator = round(PRODUCERS * size.scale), random.Random(0)
    # Hexadecimal digits shrink by half, and make gzip search as hard as ordinary text does.
    records = batch(
        *(generator.randbytes(RECORD_BYTES // 2).hex().encode() for _ in range(RECORDS))
    )
    with brokers.cluster(system, size, 3) as cluster, WireClient(cluster.bootstrap) as client:
        topic = create_topic(client, replicas=3, config={"compression.type": "gzip"})
        (partition,) = topic.partitions
        request = produce_request((partition, records), timeout_ms=1000 * TIMEOUT_S)
        with Probes(cluster) as probes:
            ask_together(partition.address, [request] * producers, _is_stored)
        if partition.end_offset() != producers * RECORDS:
            raise BenchmarkError("some records were refused")
        name = f"{producers:,} producers to a gzip topic"
        yield from probes.samples(name, memory_limit_mib=256)


def _is_stored(response: ProduceResponse) -> bool:
    return not response.responses[0].partition_responses[0].error_code


BENCHMARK = Benchmark("overload-compression", unprepared(run), runs=1)
