"""Finding the container's memory limit, in the layouts that runtimes make."""

from dataclasses import astuple

import psutil
import pytest

from ottla.host.memory import MIB, MemoryBudgets, memory_budgets, memory_limit_bytes

V1, V2 = "cgroup cgroup rw,memory", "cgroup2 cgroup2 rw"
V1_UNLIMITED = 9223372036854771712
CAP = 256 * MIB

LAYOUTS = {
    "v2 in a namespace": ("0::/", "/", V2, {"memory.max": CAP}),
    "v2 with a limit on the pod": (
        "0::/pod/broker",
        "/",
        V2,
        {"pod/memory.max": CAP, "pod/broker/memory.max": "max"},
    ),
    "v1 mounted at its own group": (
        "5:cpu,cpuacct:/other\n4:memory:/docker/a\n0::/",
        "/docker/a",
        V1,
        {"memory.limit_in_bytes": CAP},
    ),
    "v1 on a host": (
        "4:memory:/a:b",
        "/",
        V1,
        {"memory.limit_in_bytes": V1_UNLIMITED, "a:b/memory.limit_in_bytes": CAP},
    ),
}


def lay_out(directory, groups, root, file_system, files):
    (directory / "cgroup").write_text(f"{groups}\n")
    (directory / "mountinfo").write_text(
        "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"30 20 0:25 {root} {directory}/fs rw,nosuid shared:9 - {file_system}\n"
    )
    for name, value in files.items():
        (path := directory / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value}\n")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_limit_is_the_lowest_of_the_cgroup_and_its_ancestors(tmp_path, layout):
    lay_out(tmp_path, *LAYOUTS[layout])

    assert memory_limit_bytes(tmp_path) == CAP


def test_without_a_limit_it_is_the_machines_memory(tmp_path):
    lay_out(tmp_path, "0::/", "/", V2, {"memory.max": "max"})

    assert memory_limit_bytes(tmp_path) == psutil.virtual_memory().total
    assert memory_limit_bytes(tmp_path / "no cgroups") == psutil.virtual_memory().total


def test_budgets_leave_much_of_the_limit_and_stop_growing():
    assert sum(astuple(memory_budgets(CAP))) <= CAP * 0.6
    assert memory_budgets(1 << 40) == MemoryBudgets()
