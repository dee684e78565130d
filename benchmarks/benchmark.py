"""What a benchmark is given, and what it gives back."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial

from benchmarks.systems import KAFKA, OTTLA, System


@dataclass(frozen=True)
class Figure:
    """A row of the report. A limit or a floor is a target for Ottla."""

    name: str
    unit: str = ""
    ratio_limit: float | None = None  # On Ottla's median divided by Kafka's.
    ratio_floor: float | None = None
    limit: float | None = None  # On Ottla's worst run.
    floor: float | None = None
    detail: bool = False  # Only its median is shown, beside the other details of that name.


Sample = tuple[Figure, float]


@dataclass(frozen=True)
class Size:
    scale: float  # The share of the usual work to do.
    duration_s: float
    match: str = ""  # Only the workloads with this in their name.
    memory_mib: int | None = None  # A cgroup's limit for each Ottla broker.


Run = Callable[[], Iterator[Sample]]
# Holds what the runs on one system share, such as a broker that has been warmed up.
Prepare = Callable[[System, Size], AbstractContextManager[Run]]


@dataclass(frozen=True)
class Benchmark:
    name: str
    prepare: Prepare
    runs: int
    systems: tuple[System, ...] = (OTTLA, KAFKA)


def unprepared(run: Callable[[System, Size], Iterator[Sample]]) -> Prepare:
    """For a benchmark whose runs share nothing."""
    return lambda system, size: nullcontext(partial(run, system, size))
