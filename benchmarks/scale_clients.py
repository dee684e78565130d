"""One Ottla broker, 500 consumer groups, and other clients up to 2,000 connections."""

import resource
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
from confluent_kafka import Consumer

from benchmarks import machine
from benchmarks.benchmark import Benchmark, Figure, Sample, Size, unprepared
from benchmarks.clients import BenchmarkError, new_consumer
from benchmarks.systems import OTTLA, System
from tests.harness.topics import create_topic, fetch_request, fetched_partitions
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

GROUPS = 500
CONNECTIONS = 2000
LONG_POLL_MS = 60_000


def run(system: System, size: Size) -> Iterator[Sample]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    groups, connections = round(GROUPS * size.scale), round(CONNECTIONS * size.scale)
    with system.cluster(1) as cluster, WireClient(cluster.bootstrap) as client, ExitStack() as held:
        partition, pid = create_topic(client).partitions[0], cluster.brokers[0].pid
        settings = {"auto.offset.reset": "earliest", "enable.auto.commit": False}
        members = [
            new_consumer(cluster.bootstrap, {"group.id": n, **settings}) for n in range(groups)
        ]
        threads = held.enter_context(ThreadPoolExecutor(50))
        held.callback(lambda: list(threads.map(Consumer.close, members)))
        for member in members:
            member.subscribe([partition.topic_name])
        partition.append(b"first")
        _wait_until_each_has_a_record(members)

        # Each member has two connections: one for its group, and one for records.
        waiting = [client.connect() for _ in range(connections - 2 * groups)]
        for connection in waiting:
            connection.send(fetch_request(partition.at(1), max_wait_ms=LONG_POLL_MS))
        started_s = time.monotonic()
        partition.append(b"second")
        _wait_until_each_has_a_record(members)
        if not all(fetched_partitions(each.receive())[0].records for each in waiting):
            raise BenchmarkError("a connection did not get the record")
        yield Figure("One record to every group and connection", "s"), time.monotonic() - started_s

        commits = threads.map(lambda member: member.commit(asynchronous=False)[0], members)
        yield Figure("Groups that committed", floor=groups), sum(it.offset == 2 for it in commits)
        sockets = psutil.Process(pid).net_connections("tcp")
        served = sum(each.status == psutil.CONN_ESTABLISHED for each in sockets)
        yield Figure("Connections", floor=connections), served
        yield Figure("Memory with those, peak", "MiB"), machine.peak_resident_mib(pid)


def _wait_until_each_has_a_record(members: list[Consumer]) -> None:
    without = list(members)

    def none_is_left() -> bool:
        without[:] = [each for each in without if not (got := each.poll(0)) or got.error()]
        return not without

    wait_until(none_is_left, "every group to get the record", timeout_s=120)


BENCHMARK = Benchmark("scale-clients", unprepared(run), runs=1, systems=(OTTLA,))
