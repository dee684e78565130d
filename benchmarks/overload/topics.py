"""One request that creates 10,000 partitions on three brokers, and one that deletes them."""

from collections.abc import Iterator
from typing import Any

from benchmarks.benchmark import Benchmark, Sample, Size, unprepared
from benchmarks.clients import BenchmarkError
from benchmarks.overload import brokers
from benchmarks.overload.probes import Probes
from benchmarks.systems import Cluster, System
from ottla.protocol.messages.create_topics import CreateTopicsRequest
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicState
from tests.harness.access import codes_in
from tests.harness.batches import batch
from tests.harness.topics import TIMEOUT_MS, creatable, produce_request, wait_for_topic
from tests.harness.waiting import wait_until
from tests.harness.wire import Connection, WireClient

# Kafka takes 10,000 records of metadata from one request, and each topic is one of them.
TOPICS, PARTITIONS = 4, 2499
PATIENCE_S = 600
# So that a deleted topic's files go at once.
SETTINGS = {"log.segment.delete.delay.ms": 100, "log.initial.task.delay.ms": 500}


def run(system: System, size: Size) -> Iterator[Sample]:
    names, count = [f"large{n}" for n in range(TOPICS)], round(PARTITIONS * min(size.scale, 1))
    with (
        brokers.cluster(system, size, 3, SETTINGS) as cluster,
        WireClient(cluster.bootstrap) as client,
    ):
        with Probes(cluster) as probes:
            topics = [creatable(name, count, replicas=3) for name in names]
            _ask(client, CreateTopicsRequest(topics=topics, timeout_ms=TIMEOUT_MS))
            for name in names:
                _write_to_each_partition(client, name)
            doomed = [DeleteTopicState(name=name) for name in names]
            _ask(client, DeleteTopicsRequest(topics=doomed, timeout_ms=TIMEOUT_MS))
            wait_until(
                lambda: _is_empty(cluster), "the files to go", timeout_s=PATIENCE_S, interval_s=0.5
            )
        name = f"{TOPICS * count:,} partitions are created, written and deleted"
        yield from probes.samples(name, memory_limit_mib=256)


def _write_to_each_partition(client: WireClient, name: str) -> None:
    """A partition of Ottla has no files before its first record."""
    topic = wait_until(
        lambda: wait_for_topic(client, name), name, timeout_s=PATIENCE_S, ignoring=TimeoutError
    )
    record = batch(b"first")
    for connection in {each.connection for each in topic.partitions}:
        writes = [(each, record) for each in topic.partitions if each.connection is connection]
        _ask(connection, produce_request(*writes, acks=1))


def _ask(whom: WireClient | Connection, request: Any) -> None:
    if any(codes := codes_in(whom.request(request))):
        raise BenchmarkError(f"{type(request).__name__} got the error codes {set(codes)}")


def _is_empty(cluster: Cluster) -> bool:
    return not any(any(broker.data_dir.glob("large*")) for broker in cluster.brokers)


BENCHMARK = Benchmark("overload-topics", unprepared(run), runs=1)
