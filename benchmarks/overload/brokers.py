"""The cluster that a row loads, with each Ottla broker under a memory cap if one is asked for."""

import resource
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.benchmark import Size
from benchmarks.clients import BenchmarkError
from benchmarks.systems import Cluster, Listeners, Settings, System
from ottla.testing import LocalCluster
from tests.harness.memory_cap import memory_cap


@contextmanager
def cluster(
    system: System,
    size: Size,
    brokers: int,
    settings: Settings | None = None,
    listeners: Listeners | None = None,
) -> Iterator[Cluster]:
    """As `System.cluster`. Kafka is never capped: its heap alone is 1 GiB."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with ExitStack() as caps, system.cluster(brokers, settings, listeners) as started:
        if size.memory_mib is not None and isinstance(started, LocalCluster):
            # A broker sizes its buffers as it starts, so it must start under the cap.
            for broker in started.brokers:
                broker.kill()
                broker.launcher = caps.enter_context(memory_cap(size.memory_mib))
            for broker in started.brokers:
                broker.start()
            started.wait_ready()
        try:
            yield started
        finally:
            # A broker's death explains whatever error its clients have raised.
            for broker in started.brokers:
                if broker.death:
                    raise BenchmarkError(broker.death)
