"""From `kubectl apply` of the example cluster to Ready, on a node made as for the tests."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks.benchmark import Benchmark, Figure, Run, Sample, Size
from benchmarks.systems import OTTLA, System
from tests.harness import kubernetes as harness
from tests.harness.kubernetes.cluster import Namespace
from tests.kubernetes.commands import write_note
from tests.kubernetes.installation import install_chart
from tests.kubernetes.pods import broker_pods
from tests.kubernetes.resources import CLUSTER, IMAGE
from tests.kubernetes.waiting import eventually, wait_for

READY = Figure("From apply until three brokers are Ready", "s", limit=30)
WRITTEN = Figure("From apply until `ottla produce` has written a record", "s")


@contextmanager
def prepare(_: System, __: Size) -> Iterator[Run]:
    with harness.start(IMAGE) as kubernetes:
        Namespace.create(kubernetes, "ottla")
        install_chart(kubernetes)
        yield partial(run, Namespace.create(kubernetes, "starting"))


def run(namespace: Namespace) -> Iterator[Sample]:
    started_s = time.monotonic()
    namespace.kubectl("apply", "--filename=examples/cluster.yaml")
    wait_for(namespace, CLUSTER, "Ready")
    ready_s = time.monotonic() - started_s
    write_note(namespace)
    written_s = time.monotonic() - started_s
    namespace.kubectl("delete", CLUSTER)
    eventually(lambda: not broker_pods(namespace), "the brokers to stop")
    namespace.kubectl("delete", "pvc,secret", "--all")
    yield READY, ready_s
    yield WRITTEN, written_s


BENCHMARK = Benchmark("cluster", prepare, runs=3, systems=(OTTLA,))
