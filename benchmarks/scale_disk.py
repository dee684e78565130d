"""What more stored data, cold reads and slow syncs cost Ottla."""

import os
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from random import Random
from unittest.mock import patch

from benchmarks.benchmark import Benchmark, Figure, Sample, Size, unprepared
from benchmarks.clients import BULK, BenchmarkError, Workload, produce, read_numbers
from benchmarks.soak import FLOOD
from benchmarks.start import wait_acknowledged
from benchmarks.systems import OTTLA, Cluster, System
from tests.harness.topics import Partition, create_topic
from tests.harness.wire import WireClient

STORED = Workload(record_bytes=1 << 10, batch_bytes=64 << 10)
STORED_RECORDS = 300_000
SEGMENTS = {"segment.bytes": 100 << 20}
RESTARTS = 3
LOOKUPS = 300
MAX_TIMESTAMP = -3
COLD_RECORDS = 100_000
COLD_READ_MS = 50
SLOW_SYNC_MS = 2
FLOOD_RECORDS = 500_000


def run(system: System, size: Size) -> Iterator[Sample]:
    if not hasattr(os, "RWF_NOWAIT"):
        raise BenchmarkError("this Python lacks os.RWF_NOWAIT, which cold reads need")
    yield from _with_more_data(system, round(STORED_RECORDS * size.scale))
    yield from _beside_cold_reads(system, round(COLD_RECORDS * size.scale))
    fast, slow = (_flood(system, round(FLOOD_RECORDS * size.scale), ms) for ms in (0, SLOW_SYNC_MS))
    yield Figure("Pipelined produce on three brokers", "records/s"), fast
    yield Figure(f"With {SLOW_SYNC_MS} ms added to each sync", "share", floor=0.5), slow / fast


def _with_more_data(system: System, records: int) -> Iterator[Sample]:
    with system.cluster(1) as cluster, WireClient(cluster.bootstrap) as client:
        partition = create_topic(client, config=SEGMENTS).partitions[0]
        _fill(cluster, partition, STORED, records)
        before = _time_restart_and_lookups(cluster, partition, records)
        _fill(cluster, partition, STORED, 9 * records)
        after = _time_restart_and_lookups(cluster, partition, 10 * records)
    for name, taken_ms in after.items():
        yield Figure(f"{name}, ten times the data", "ms"), taken_ms
        yield Figure(f"{name}, ten times the data", "times", limit=1.5), taken_ms / before[name]


def _time_restart_and_lookups(
    cluster: Cluster, partition: Partition, records: int
) -> dict[str, float]:
    times_ms: dict[str, list[float]] = {}

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        started_s = time.monotonic()
        yield
        times_ms.setdefault(name, []).append(1000 * (time.monotonic() - started_s))

    first_ms, last_ms = (partition.list_offset(each).timestamp for each in (0, MAX_TIMESTAMP))
    for _ in range(RESTARTS):
        with timed("Clean restart"):
            cluster.brokers[0].stop()
            cluster.brokers[0].start()
            wait_acknowledged(partition)
    random = Random(0)
    for _ in range(LOOKUPS):
        by_offset = partial(partition.fetch, random.randrange(records), max_bytes=1)
        by_time = partial(partition.list_offset, time_ms := random.randint(first_ms, last_ms))
        # The smaller log fits the page cache and the larger may not, so each is read in first.
        by_offset(), by_time()
        with timed("Lookup by offset"):
            fetched = by_offset()
        with timed("Lookup by time"):
            listed = by_time()
        if not fetched.records or listed.error_code or listed.timestamp < time_ms:
            raise BenchmarkError("a lookup failed")
    return {name: statistics.median(each) for name, each in times_ms.items()}


def _beside_cold_reads(system: System, records: int) -> Iterator[Sample]:
    with (
        _slow_disk(read_ms=COLD_READ_MS),
        system.cluster(1) as cluster,
        WireClient(cluster.bootstrap) as client,
        ThreadPoolExecutor(1) as threads,
    ):
        cold, hot = (create_topic(client, name).partitions[0] for name in ("cold", "hot"))
        _fill(cluster, cold, BULK, records)
        reading = threads.submit(lambda: sum(1 for _ in read_numbers(cluster.bootstrap, "cold")))
        waits_ms = []
        while not reading.done():
            started_s = time.monotonic()
            hot.append(b"record")
            waits_ms.append(1000 * (time.monotonic() - started_s))
            time.sleep(0.005)
        if reading.result() != records:
            raise BenchmarkError("cold records are missing")
    p99_ms = statistics.quantiles(waits_ms, n=100, method="inclusive")[-1]
    name = f"Produce beside cold reads of {COLD_READ_MS} ms each"
    yield Figure(name, "p99 ms", limit=COLD_READ_MS / 2), p99_ms


def _flood(system: System, records: int, sync_ms: float) -> float:
    with (
        _slow_disk(sync_ms=sync_ms),
        system.cluster(3) as cluster,
        WireClient(cluster.bootstrap) as client,
    ):
        partition = create_topic(client).partitions[0]
        started_s = time.monotonic()
        _fill(cluster, partition, FLOOD, records)
        return records / (time.monotonic() - started_s)


def _fill(cluster: Cluster, partition: Partition, workload: Workload, records: int) -> None:
    end_offset = partition.end_offset() + records
    produce(cluster.bootstrap, partition.topic_name, workload, range(records))
    if partition.end_offset() != end_offset:
        raise BenchmarkError(f"records of {partition.topic_name} are missing")


@contextmanager
def _slow_disk(sync_ms: float = 0, read_ms: float = 0) -> Iterator[None]:
    """For brokers that start inside the block."""
    hook = str(Path(__file__).with_name("slow_disk"))
    delays = {"SLOW_SYNC_MS": str(sync_ms), "SLOW_READ_MS": str(read_ms)}
    with patch.dict(os.environ, PYTHONPATH=hook, **delays):
        yield


BENCHMARK = Benchmark("scale-disk", unprepared(run), runs=1, systems=(OTTLA,))
