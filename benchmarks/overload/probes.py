"""What every row measures while its load runs."""

import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection as Pipe
from typing import Self

from benchmarks import machine
from benchmarks.benchmark import Figure, Sample
from benchmarks.clients import BenchmarkError
from benchmarks.systems import Cluster, describe_quorum
from benchmarks.topics import create_topic
from ottla.host.network import Address
from ottla.protocol.frames import encode_request
from ottla.protocol.messages.api_versions import ApiVersionsRequest
from tests.harness.topics import fresh_name
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.harness.wire import Connection, WireClient

PROBE_INTERVAL_S = 0.02
IDLE_SHARE_OF_A_CORE = 0.1


class Probes:
    """`with Probes(cluster) as probes:` around the load, and then `probes.samples(name)`."""

    cpu_s: float  # Of all brokers, less a JVM's compiler threads.
    wall_s: float
    longest_wait_ms: float  # Of a client that sends ApiVersions to each broker every 20 ms.
    peak_mib: float  # The largest resident set of any broker since it started.
    leader_changes: int  # Fencing counts too: each broker leads a partition that is watched.
    elections: int

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._topic = fresh_name("watched")

    def __enter__(self) -> Self:
        node_ids = [broker.node_id for broker in self._cluster.brokers]
        replicas = [node_ids[first:] + node_ids[:first] for first in range(len(node_ids))]
        create_topic(self._cluster, self._topic, replicas, {})
        wait_until(self._is_idle, "the brokers to be idle", timeout_s=5 * DEADLINE_S)
        self._epochs_before = self._epochs()
        # A process of its own, or the light client would wait for the load's hold on the GIL.
        context = multiprocessing.get_context("spawn")
        self._pipe, other_end = context.Pipe()
        addresses = [broker.address for broker in self._cluster.brokers]
        self._light_client = context.Process(
            target=_run_light_client, args=(addresses, other_end), daemon=True
        )
        self._light_client.start()
        other_end.close()
        self._receive()
        self._cpu_before_s, self._started_s = self._cpu_seconds(), time.monotonic()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self._measure()
        finally:
            self._light_client.kill()
            self._light_client.join()
            self._pipe.close()

    def samples(
        self,
        name: str,
        *,
        cpu_ratio_limit: float | None = None,
        wait_limit_ms: float | None = None,
        memory_limit_mib: float | None = None,
        leaders_may_move: bool = False,
    ) -> Iterator[Sample]:
        moves_limit = None if leaders_may_move else 0
        yield Figure(f"{name}: time", "s"), self.wall_s
        yield Figure(f"{name}: broker CPU", "s", ratio_limit=cpu_ratio_limit), self.cpu_s
        wait = Figure(f"{name}: longest wait of a light client", "ms", limit=wait_limit_ms)
        yield wait, self.longest_wait_ms
        yield Figure(f"{name}: peak memory", "MiB", limit=memory_limit_mib), self.peak_mib
        moves = Figure(f"{name}: leader changes and elections", limit=moves_limit)
        yield moves, self.leader_changes + self.elections

    def _measure(self) -> None:
        self.wall_s = time.monotonic() - self._started_s
        self.cpu_s = self._cpu_seconds() - self._cpu_before_s
        self._pipe.send("stop")
        self.longest_wait_ms = 1000 * self._receive()
        self.peak_mib = max(machine.peak_resident_mib(each.pid) for each in self._cluster.brokers)
        self.leader_changes, self.elections = (
            after - before
            for after, before in zip(self._epochs(), self._epochs_before, strict=True)
        )

    def _receive(self) -> float:
        try:
            return self._pipe.recv()
        except EOFError:
            raise BenchmarkError("the light client lost its connection") from None

    def _cpu_seconds(self) -> float:
        pids = [broker.pid for broker in self._cluster.brokers]
        return sum(machine.cpu_seconds(pid) - machine.compiler_seconds(pid) for pid in pids)

    def _is_idle(self) -> bool:
        before_s = self._cpu_seconds()
        time.sleep(0.5)
        return self._cpu_seconds() - before_s < 0.5 * IDLE_SHARE_OF_A_CORE * len(
            self._cluster.brokers
        )

    def _epochs(self) -> tuple[int, int]:
        """The watched partitions' leader epochs added up, and the quorum's epoch."""
        with WireClient(self._cluster.bootstrap) as client:
            quorum = wait_until(lambda: describe_quorum(client), "a controller")
            views = [client.describe(self._topic, each.address) for each in self._cluster.brokers]
        leader_epochs = (sum(each.leader_epoch for each in view.partitions) for view in views)
        return max(leader_epochs), quorum.leader_epoch


def _run_light_client(addresses: list[Address], pipe: Pipe) -> None:
    """Report once connected, and then, when told to stop, the longest wait in seconds."""
    request = encode_request(ApiVersionsRequest(), 0, 0, "light")

    def longest_wait_s(connection: Connection) -> float:
        longest_s = 0.0
        while not pipe.poll(PROBE_INTERVAL_S):
            sent_s = time.perf_counter()
            connection.send_bytes(request)
            connection.receive_frame()
            longest_s = max(longest_s, time.perf_counter() - sent_s)
        return longest_s

    connections = [Connection(address) for address in addresses]
    with ThreadPoolExecutor(len(connections)) as threads:
        waits_s = threads.map(longest_wait_s, connections)
        pipe.send(0.0)
        pipe.send(max(waits_s))
