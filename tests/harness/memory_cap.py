"""A real limit on a process's memory, as a container has. It needs root."""

import uuid
from contextlib import contextmanager
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")


@contextmanager
def memory_cap(limit_mib):
    """Yield a `LocalBroker.launcher` that starts its command in a new cgroup with this limit.

    The command must have ended by the end of the block.
    """
    parent, limit_file, swap_file = _place()
    cgroup = parent / f"ottla-{uuid.uuid4().hex[:12]}"
    cgroup.mkdir()
    try:
        (cgroup / limit_file).write_text(str(limit_mib << 20))
        if (cgroup / swap_file).exists():
            (cgroup / swap_file).write_text("0")
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(cgroup / "cgroup.procs")]
    finally:
        cgroup.rmdir()


def _place():
    """The directory for the new cgroup, and the files that limit its memory and its swapping."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = {controllers: path.lstrip("/") for _, controllers, path in lines}
    if "memory" in own:
        # Below this process's cgroup, so that its limits hold too.
        return CGROUPS / "memory" / own["memory"], "memory.limit_in_bytes", "memory.swappiness"
    # In cgroup v2 a cgroup that has processes cannot limit its children, so this is a sibling.
    return CGROUPS / Path(own[""]).parent, "memory.max", "memory.swap.max"
