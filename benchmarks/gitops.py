"""Thousands of KafkaTopics applied at once, on a Kubernetes node made as for the tests."""

import json
import re
import time
from collections.abc import Iterator

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.benchmark import Benchmark, Figure, Sample, Size, unprepared
from benchmarks.systems import OTTLA, System
from tests.harness import kubernetes as harness
from tests.harness.kubernetes.cluster import Kubernetes, Namespace
from tests.harness.waiting import wait_until
from tests.kubernetes.installation import install_chart, leading_pod, operator_metric
from tests.kubernetes.resources import CLUSTER, IMAGE, example_cluster, topic
from tests.kubernetes.waiting import wait_for

TOPICS = 2000
RESYNC_S = 60  # The chart's default.

APPLYING = Figure("kubectl apply of the topics", "s")
READY = Figure("From the start of that until all are Ready", "s", limit=60)
MEMORY = Figure("Peak memory of the operator", "MiB", limit=200)
IDLE_CPU = Figure("CPU of the operator at rest", "% of a core")
IDLE_WRITES = Figure("Writes to Ottla's resources in a minute at rest", limit=0)


def run(system: System, size: Size) -> Iterator[Sample]:
    count = round(TOPICS * size.scale)
    with harness.start(IMAGE) as kubernetes:
        home = Namespace.create(kubernetes, "ottla")
        install_chart(kubernetes)
        release = ("ottla", "charts/ottla", "--namespace=ottla", "--reuse-values", "--wait")
        kubernetes.run("helm", "upgrade", *release, f"--set=resyncSeconds={RESYNC_S}")
        namespace = Namespace.create(kubernetes, "topics")
        namespace.apply(example_cluster())
        wait_for(namespace, CLUSTER, "Ready")
        pod = leading_pod(kubernetes)
        spec = {"partitions": 1, "replicas": 3, "config": {"retention.ms": 604800000}}
        manifests = "\n".join(json.dumps(topic(f"t{number}", **spec)) for number in range(count))
        ready = {"kind": "KafkaTopic", "resource_namespace": namespace.name, "state": "ready"}

        started_s = time.monotonic()
        namespace.kubectl("apply", "--server-side", "--filename=-", stdin=manifests)
        yield APPLYING, time.monotonic() - started_s
        wait_until(
            lambda: operator_metric(kubernetes, pod, "resources", **ready) == count,
            "every topic to be Ready",
            timeout_s=600,
            interval_s=0.5,
        )
        yield READY, time.monotonic() - started_s
        for resource in namespace.list("kafkatopic"):
            (condition,) = resource["status"]["conditions"]
            assert (condition["type"], condition["status"]) == ("Ready", "True")

        wait_for(namespace, CLUSTER, "Ready")
        metrics = f"/api/v1/namespaces/ottla/pods/{pod}:8080/proxy/metrics"
        writes, cpu_s, rest_s = _writes(kubernetes), _cpu_s(kubernetes, metrics), RESYNC_S + 5
        time.sleep(rest_s)
        yield IDLE_CPU, 100 * (_cpu_s(kubernetes, metrics) - cpu_s) / rest_s
        yield IDLE_WRITES, _writes(kubernetes) - writes
        (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", home.exec(pod, "cat", "/proc/1/status"))
        yield MEMORY, int(peak_kib) / 1024


def _writes(kubernetes: Kubernetes) -> float:
    """As the API server counts them, so those that change nothing count too."""
    return sum(
        sample.value
        for family in text_string_to_metric_families(kubernetes.read("/metrics"))
        for sample in family.samples
        if sample.name == "apiserver_request_total"
        and sample.labels["group"] == "ottla.io"
        and sample.labels["verb"] not in ("GET", "LIST", "WATCH")
    )


def _cpu_s(kubernetes: Kubernetes, path: str) -> float:
    (seconds,) = re.findall(r"(?m)^process_cpu_seconds_total (\S+)", kubernetes.read(path))
    return float(seconds)


BENCHMARK = Benchmark("gitops", unprepared(run), runs=1, systems=(OTTLA,))
