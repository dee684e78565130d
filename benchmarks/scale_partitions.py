"""Three Ottla brokers with 1,000 and with 10,000 partitions, each allowed 1,024 open files."""

import itertools
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks import machine
from benchmarks.benchmark import Benchmark, Figure, Sample, Size, unprepared
from benchmarks.clients import BenchmarkError
from benchmarks.systems import OTTLA, Cluster, System
from ottla.log.contents import CHECKPOINT
from ottla.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.harness.batches import batch
from tests.harness.topics import Partition, create_topic, produce_request
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

PARTITIONS = 10_000
PARTITIONS_PER_TOPIC = 100
OPEN_FILES = 1024
BUSY_REQUESTS = 500
BUSY_ROUNDS = 5
IDLE_S = 10
SETTINGS = {"auto.leader.rebalance.enable": False}

CREATION, FAILOVER, RESTART = "Creation", "Failover", "Restart of a broker"
BUSY, IDLE, MEMORY = "busy", "idle", "memory"


def run(system: System, size: Size) -> Iterator[Sample]:
    topics = max(round(PARTITIONS * size.scale / PARTITIONS_PER_TOPIC / 10), 1)
    # In another process, since a lowered limit cannot be raised again.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as elsewhere:
        few, many = (
            elsewhere.submit(_measure, system, count, tempfile.gettempdir(), rests).result()
            for count, rests in ((topics, False), (10 * topics, True))
        )
    count = f"{10 * topics * PARTITIONS_PER_TOPIC:,} partitions"
    for name in (CREATION, FAILOVER, RESTART):
        yield Figure(f"{name}, {count}", "s"), many[name]
        yield Figure(f"{name}, beside a tenth of those", "times", limit=10), many[name] / few[name]
    yield Figure(f"CPU of a busy partition, beside {count}", "times", limit=1.2), many[BUSY]
    yield Figure(f"An idle broker, {count}", "% of a core", limit=3), many[IDLE]
    yield Figure(f"Memory of a broker, peak, {count}", "MiB", limit=400), many[MEMORY]


def _measure(system: System, topics: int, directory: str, rests: bool) -> dict[str, float]:
    tempfile.tempdir = directory
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    with system.cluster(3, SETTINGS) as cluster, WireClient(cluster.bootstrap) as client:
        busy = create_topic(client).partitions[0]
        alone_s = _cost_of_requests(cluster, busy)

        started_s, partitions = time.monotonic(), []
        for _ in range(topics):
            created = create_topic(client, partitions=PARTITIONS_PER_TOPIC).partitions
            _write_to_each(created)
            partitions += created
        found = {CREATION: time.monotonic() - started_s}

        if rests:
            _wait_for_checkpoints(cluster, partitions)
            found[IDLE] = _percent_busy(cluster, IDLE_S)
            found[BUSY] = _cost_of_requests(cluster, busy) / alone_s
        found[MEMORY] = max(machine.peak_resident_mib(each.pid) for each in cluster.brokers)

        victim, last = cluster.brokers[-1], partitions[-1].topic_name
        started_s = time.monotonic()
        victim.kill()
        _wait_for_all(client, last, lambda each: each.leader_id not in (-1, victim.node_id))
        found[FAILOVER] = time.monotonic() - started_s

        started_s = time.monotonic()
        victim.start()
        _wait_for_all(client, last, lambda each: victim.node_id in each.isr_nodes)
        found[RESTART] = time.monotonic() - started_s

        peaks_mib = (machine.peak_resident_mib(each.pid) for each in cluster.brokers)
        found[MEMORY] = max(found[MEMORY], *peaks_mib)
        _check_records(client, partitions)
    return found


def _write_to_each(partitions: list[Partition]) -> None:
    """A partition has no files before its first record."""
    record = batch(b"first")
    for connection in {each.connection for each in partitions}:
        writes = [(each, record) for each in partitions if each.connection is connection]
        (topic,) = connection.request(produce_request(*writes)).responses
        if any(each.error_code for each in topic.partition_responses):
            raise BenchmarkError("a write to a new partition failed")


def _wait_for_checkpoints(cluster: Cluster, partitions: list[Partition]) -> None:
    """Each log gets one a minute after its last record. Only then is it idle."""
    for broker, each in itertools.product(cluster.brokers, partitions):
        path = broker.data_dir / f"{each.topic_name}-{each.index}" / CHECKPOINT
        wait_until(path.exists, "a checkpoint", timeout_s=300, interval_s=1)


def _check_records(client: WireClient, partitions: list[Partition]) -> None:
    client.close()
    brokers, topics = client.brokers(), client.request(MetadataRequest(topics=None)).topics
    leaders = {(t.name, p.partition_index): p.leader_id for t in topics for p in t.partitions}
    for partition in partitions:
        partition.address = brokers[leaders[partition.topic_name, partition.index]]
        if partition.end_offset() != 1:
            raise BenchmarkError(f"a record of {partition.topic_name} is missing")


def _cost_of_requests(cluster: Cluster, partition: Partition) -> float:
    record, rounds_s = batch(b"busy"), []
    for _ in range(BUSY_ROUNDS):
        before_s = sum(_cpu_seconds(cluster))
        for _ in range(BUSY_REQUESTS):
            if partition.produce(record).error_code:
                raise BenchmarkError("a write to the busy partition failed")
        rounds_s.append(sum(_cpu_seconds(cluster)) - before_s)
    return statistics.median(rounds_s)


def _percent_busy(cluster: Cluster, duration_s: float) -> float:
    before = _cpu_seconds(cluster)
    time.sleep(duration_s)
    spent_s = (now - then for now, then in zip(_cpu_seconds(cluster), before, strict=True))
    return 100 * max(spent_s) / duration_s


def _cpu_seconds(cluster: Cluster) -> list[float]:
    return [machine.cpu_seconds(each.pid) for each in cluster.brokers]


def _wait_for_all(client: WireClient, last_topic: str, holds: Callable[[object], bool]) -> None:
    """One topic first: asking for all of them over and over would cost more than is measured."""

    def all_hold(asked: list[MetadataRequestTopic] | None) -> bool:
        topics = client.request(MetadataRequest(topics=asked)).topics
        return all(holds(partition) for topic in topics for partition in topic.partitions)

    for asked in [MetadataRequestTopic(name=last_topic)], None:
        wait_until(partial(all_hold, asked), "every partition", timeout_s=300, interval_s=0.02)


BENCHMARK = Benchmark("scale-partitions", unprepared(run), runs=1, systems=(OTTLA,))
