"""The memory that this process may use, and the part of it that each kind of client work gets."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

MIB = 1 << 20
# What a client's connection takes, the kernel's part included. Each adds to those above it.
CONNECTION_BYTES = 12 << 10
TLS_BYTES = 28 << 10
HANDSHAKE_BYTES = 32 << 10  # Until it has logged in.
BULK_TLS_BYTES = 72 << 10  # Once it has moved large requests or replies.

_LIMIT_FILES = {"cgroup": "memory.limit_in_bytes", "cgroup2": "memory.max"}


@dataclass(frozen=True)
class MemoryBudgets:
    """The defaults are the most that is given, however much memory there is."""

    buffers_bytes: int = 256 * MIB  # Incomplete requests and unsent replies.
    decompression_bytes: int = 256 * MIB  # Batches that are being decompressed at one time.
    fetches_bytes: int = 256 * MIB  # The partitions of fetch sessions and of waiting fetches.
    connections_bytes: int = 2048 * MIB  # The state of client connections, most of which is TLS.

    @property
    def bulk_tls_connections(self) -> int:
        """How many connections may keep OpenSSL's buffers at full size."""
        return self.connections_bytes // 5 // BULK_TLS_BYTES

    @property
    def admission_bytes(self) -> int:
        """What is left for connections without those."""
        return self.connections_bytes - self.bulk_tls_connections * BULK_TLS_BYTES


def memory_budgets(limit_bytes: int) -> MemoryBudgets:
    """The rest of the limit is left for the interpreter, the metadata and the coordinators."""
    most = MemoryBudgets()
    return MemoryBudgets(
        buffers_bytes=min(limit_bytes // 8, most.buffers_bytes),
        decompression_bytes=min(limit_bytes // 16, most.decompression_bytes),
        fetches_bytes=min(limit_bytes // 16, most.fetches_bytes),
        connections_bytes=min(limit_bytes // 3, most.connections_bytes),
    )


def memory_limit_bytes(proc: Path = Path("/proc/self")) -> int:
    """The lowest limit of this process's cgroup and its ancestors, or else the machine's memory."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):  # Only Linux has cgroups.
        for path in _limit_files(proc):
            with suppress(OSError, ValueError):  # No limit is a missing file, or the word "max".
                limits.append(int(path.read_text()))
    return min(limits)


def _limit_files(proc: Path) -> Iterator[Path]:
    groups = {}
    for line in (proc / "cgroup").read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(name)
    for line in (proc / "mountinfo").read_text(errors="replace").splitlines():
        mount, _, file_system = line.partition(" - ")
        if (group := groups.get(kind := file_system.partition(" ")[0])) is None:
            continue
        # In a container, the mount's root is often the container's own cgroup.
        root, mount_point = mount.split()[3:5]
        below = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
        for directory in (below, *below.parents):
            yield Path(mount_point, directory, _LIMIT_FILES[kind])
