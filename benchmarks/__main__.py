"""`python -m benchmarks NAME...`, from the top of the repository."""

import itertools
import json
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import confluent_kafka
from cyclopts import App, Parameter, validators

import ottla
from benchmarks import (
    cluster,
    compaction,
    embedded,
    failover,
    gitops,
    machine,
    metrics,
    overload,
    report,
    scale_clients,
    scale_disk,
    scale_partitions,
    soak,
    soak_memory,
    speed,
    start,
)
from benchmarks.benchmark import Benchmark, Figure, Size
from benchmarks.clients import BenchmarkError
from benchmarks.report import Row
from benchmarks.systems import KAFKA, System
from ottla.protocol.records import scan
from ottla.testing import ClusterError
from tests.harness.jvm import kafka_classpath
from tests.harness.tools import cache_dir

BENCHMARKS = (
    *speed.BENCHMARKS,
    start.BENCHMARK,
    failover.BENCHMARK,
    scale_partitions.BENCHMARK,
    scale_disk.BENCHMARK,
    scale_clients.BENCHMARK,
    *overload.BENCHMARKS,
    soak.BENCHMARK,
    soak_memory.BENCHMARK,
    compaction.BENCHMARK,
    metrics.BENCHMARK,
    cluster.BENCHMARK,
    gitops.BENCHMARK,
    embedded.BENCHMARK,
)
QUICK = Size(scale=0.15, duration_s=20)
POSITIVE = Parameter(validator=validators.Number(gt=0))

app = App(name="python -m benchmarks", version_flags=[])


@app.default
def main(
    *names: str,
    runs: Annotated[int | None, POSITIVE] = None,
    only: Literal["ottla", "kafka"] | None = None,
    match: str = "",
    quick: bool = False,
    times: Annotated[float, POSITIVE] = 1,
    memory: Annotated[int | None, POSITIVE] = None,
    duration: Annotated[float, POSITIVE] = 3600,
    data: Path | None = None,
    json_path: Annotated[Path | None, Parameter(name="--json")] = None,
    chart: Path | None = None,
) -> int:
    """Run Ottla and Apache Kafka in turn. The exit status is 1 if a target is missed.

    Parameters
    ----------
    names
        The benchmarks to run, or how their names start. Left out: speed.
    runs
        Runs on each system. Left out: what suits the benchmark, mostly 3.
    only
        Leave the other system out.
    match
        Only the workloads of speed that have this in their name.
    quick
        One short run. It leaves the JVM cold, and so is unfair to Kafka.
    times
        Multiplies the load, such as 10 for the rows of overload at ten times their size.
    memory
        MiB that a cgroup allows each Ottla broker in overload. It needs root.
    duration
        Seconds of load in soak.
    data
        A directory on the disk to use. Left out: .cache/benchmarks.
    json_path
        A file to write every sample to.
    chart
        A picture to draw the ratios of speed in, such as speed.svg.
    """
    plan = _plan(names or ("speed",), only)
    size = QUICK if quick else Size(scale=1, duration_s=duration)
    size = replace(size, scale=times * size.scale, match=match, memory_mib=memory)
    data = (data or cache_dir("benchmarks")).resolve()
    data.mkdir(parents=True, exist_ok=True)
    tempfile.tempdir = str(data)  # Not /tmp, which may be in memory, where a sync is free.
    setting = {
        "hardware": machine.describe(data),
        "software": _software(with_kafka=any(KAFKA in systems for _, systems in plan)),
        "cores busy beforehand": f"{machine.busy_percent():.0f}%",
    }
    for name, text in setting.items():
        print(f"{name.capitalize()}: {text}", flush=True)
    results: dict[str, list[Row]] = {}
    for benchmark, systems in plan:
        started_s, count = time.monotonic(), runs or (1 if quick else benchmark.runs)
        rows = _measure(benchmark, systems, count, size)
        results[benchmark.name] = rows
        elapsed_s = time.monotonic() - started_s
        print(f"\n{benchmark.name}: median (range); runs: {count}; took {elapsed_s:.0f} s\n")
        print(report.tables(rows), flush=True)
        if json_path is not None:
            json_path.write_text(json.dumps(setting | results, default=vars, indent=2) + "\n")
    rows = list(itertools.chain(*results.values()))
    if chart is not None:
        from benchmarks.chart import draw  # Only this needs the `bench` extra.

        draw(rows, chart)
    return int(any(row.met is False for row in rows))


def _plan(names: tuple[str, ...], only: str | None) -> list[tuple[Benchmark, list[System]]]:
    plan = []
    for name in names:
        found = [each for each in BENCHMARKS if f"{each.name}-".startswith(f"{name}-")]
        if not found:
            known = ", ".join(each.name for each in BENCHMARKS)
            raise BenchmarkError(f"there is no benchmark {name!r}, only {known}")
        for benchmark in found:
            systems = [each for each in benchmark.systems if only in (None, each.name.lower())]
            if not systems:
                raise BenchmarkError(f"{benchmark.name} does not run on {only}")
            plan.append((benchmark, systems))
    return plan


def _measure(benchmark: Benchmark, systems: list[System], runs: int, size: Size) -> list[Row]:
    rows: dict[Figure, Row] = {}
    with ExitStack() as held:
        prepared = {}
        for system in systems:
            _progress(f"{benchmark.name}, {system.name}: preparing")
            prepared[system.name] = held.enter_context(benchmark.prepare(system, size))
        for number, (name, run) in itertools.product(range(1, runs + 1), prepared.items()):
            for figure, value in run():
                row = rows.setdefault(figure, Row(figure))
                row.samples.setdefault(name, []).append(value)
                shown = f"{report.label(figure)}: {report.number(value)}"
                _progress(f"{benchmark.name} {number}/{runs}, {name}: {shown}")
    return list(rows.values())


def _progress(text: str) -> None:
    print(f"  {text}", file=sys.stderr)


def _software(with_kafka: bool) -> str:
    compiled = "" if scan.__file__.endswith(".so") else " (NOT COMPILED)"
    parts = [f"Ottla {ottla.__version__}{compiled} on Python {platform.python_version()}"]
    if with_kafka:
        if not (shutil.which("java") and shutil.which("mvn")):
            raise BenchmarkError("Kafka needs java and mvn: install them, or pass --only ottla")
        jar = next(Path(kafka_classpath()).parent.glob("kafka_2*.jar"))
        java = subprocess.check_output(["java", "--version"], text=True).split()[:2]
        parts.append(f"Kafka {jar.stem.partition('-')[2]} on {' '.join(java)}")
    return ", ".join([*parts, f"confluent-kafka {confluent_kafka.__version__}"])


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that brokers and data go too.
    try:
        app()
    except (BenchmarkError, ClusterError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
