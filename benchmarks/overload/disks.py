"""One disk of three hangs or fills up, under a steady producer for each broker. It needs root."""

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.benchmark import Benchmark, Figure, Sample, Size, unprepared
from benchmarks.clients import read_numbers
from benchmarks.overload import brokers
from benchmarks.steady_producer import SteadyProducer
from benchmarks.systems import OTTLA, Cluster, System
from benchmarks.topics import create_topic, wait_in_sync
from tests.harness.volumes import Volume, volume

BROKERS = 3
FAULT_S = 20
FAULTS = {
    "A device hangs": Volume.hung,
    "A file system is frozen": Volume.frozen,
    "A disk is full": Volume.full,
}


def run(system: System, size: Size) -> Iterator[Sample]:
    for name, fault in FAULTS.items():
        with brokers.cluster(system, size, BROKERS) as cluster, ExitStack() as stack:
            disk = _move_to_a_volume(cluster, stack)
            with ExitStack() as sending:
                producers = [sending.enter_context(_producer(cluster, n)) for n in range(BROKERS)]
                for producer in producers:
                    producer.wait_flowing(1)
                with fault(disk):
                    struck_s = time.monotonic()
                    time.sleep(FAULT_S)
                for producer in producers:
                    wait_in_sync(cluster, producer.topic)
                    producer.wait_flowing(1)
            gap_s = max(each.longest_gap_s(struck_s) for each in producers)
            yield Figure(f"{name}: longest pause of writes", "s", limit=10), gap_s
            lost = sum(
                len(each.acknowledged.difference(read_numbers(cluster.bootstrap, each.topic)))
                + each.failed
                for each in producers
            )
            yield Figure(f"{name}: records lost or refused", limit=0), lost


def _move_to_a_volume(cluster: Cluster, stack: ExitStack) -> Volume:
    broker = cluster.brokers[0]
    broker.stop()
    files = broker.data_dir.rename(broker.data_dir.with_name("moved"))
    (files / "reserve").unlink()
    disk = stack.enter_context(volume(broker.data_dir))
    stack.callback(broker.kill)
    shutil.copytree(files, broker.data_dir, dirs_exist_ok=True)
    broker.start()
    cluster.wait_ready()
    return disk


def _producer(cluster: Cluster, leader_id: int) -> SteadyProducer:
    topic = f"led-by-{leader_id}"
    create_topic(cluster, topic, [[(leader_id + step) % BROKERS for step in range(BROKERS)]], {})
    # A broker that is blocked in the kernel answers nothing, and the default is to wait a minute.
    return SteadyProducer(cluster.bootstrap, topic, {"socket.timeout.ms": 5000})


BENCHMARK = Benchmark("overload-disks", unprepared(run), runs=1, systems=(OTTLA,))
