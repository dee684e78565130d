"""What Linux tells about a process and about the hardware."""

import os
import platform
import time
from pathlib import Path

import psutil

SCHEDULER_CLOCK = 2


def cpu_seconds(pid: int) -> float:
    """User and system time of all the process's threads, ended ones included."""
    # The id that clock_getcpuclockid(3) gives. /proc would round to 10 ms.
    return time.clock_gettime(~pid << 3 | SCHEDULER_CLOCK)


def compiler_seconds(pid: int) -> float:
    """CPU time of a JVM's compiler threads. Zero for any other process."""
    nanoseconds = 0
    for task in Path(f"/proc/{pid}/task").iterdir():
        try:
            if "Compiler" in (task / "comm").read_text():
                nanoseconds += int((task / "schedstat").read_text().split()[0])
        except (FileNotFoundError, ProcessLookupError):
            continue  # The thread has ended.
    return nanoseconds / 1e9


def resident_mib(pid: int) -> float:
    return _status_mib(pid, "VmRSS")


def reset_peak_resident(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def peak_resident_mib(pid: int) -> float:
    return _status_mib(pid, "VmHWM")


def describe(data: Path) -> str:
    mounts = [each for each in psutil.disk_partitions(True) if data.is_relative_to(each.mountpoint)]
    mount = max(reversed(mounts), key=lambda each: len(each.mountpoint))
    processor = _field(Path("/proc/cpuinfo"), "model name") or "unnamed processor"
    return (
        f"{len(os.sched_getaffinity(0))} cores ({processor}, {platform.machine()}), "
        f"{psutil.virtual_memory().total / (1 << 30):.0f} GiB, {mount.fstype} on {mount.device}, "
        f"Linux {platform.release()}"
    )


def busy_percent() -> float:
    """How much of all cores is in use, over one second."""
    return psutil.cpu_percent(interval=1)


def _status_mib(pid: int, name: str) -> float:
    return int(_field(Path(f"/proc/{pid}/status"), name).removesuffix("kB")) / 1024


def _field(path: Path, name: str) -> str:
    fields = (line.partition(":") for line in path.read_text().splitlines())
    return next((value.strip() for key, _, value in fields if key.strip() == name), "")
