"""A disk in memory that forgets what was not synced: the device, and each process's view of it."""

import asyncio
import errno
import os
from pathlib import Path

from ottla.host.disk import Disk, File, SyncFailed, Uncached
from tests.harness.simulation.inodes import SECTOR_BYTES, Content, Directory

HUNG_POLL_MS = 50


def _error(code, path, kind=OSError):
    return kind(code, os.strerror(code), str(path))


class SimulatedDisk:
    """The device, which outlives processes. Each process gets its own view from `attach`."""

    def __init__(self, random):
        self.random = random
        self.capacity_bytes = 1 << 40
        self.taken_bytes = 0  # By something other than the files here.
        self.stall_ms = 0  # The most that is added to a sync.
        self.sync_delay_ms = (0.1, 2.0)  # The least and the most, or a `range`.
        self.hung = False  # No sync ends meanwhile.
        self.fail_writes = False
        self.fail_syncs = False
        self.cold_read_ms = 0  # Above 0, a prompt read of new bytes misses, and loads so long.
        self.used_bytes = 0
        self.io_errors = 0
        self.locks = {}
        self.root = Directory()
        self._views = []

    @property
    def free_bytes(self):
        return max(0, self.capacity_bytes - self.used_bytes - self.taken_bytes)

    def attach(self):
        self._views.append(DiskView(self))
        return self._views[-1]

    def detach(self):
        """Cut off every attached process for good, as a crash does. The page cache survives."""
        for view in self._views:
            view.detach()
        self._views.clear()

    def lose_power(self):
        self.detach()
        self.root.lose_power(self.random)
        self.used_bytes = 0
        for _, content in self.root.walk(Path("/")):
            content.linked = True
            self.used_bytes += content.size

    def wipe(self):
        self.detach()
        self.root = Directory()
        self.used_bytes = self.taken_bytes = 0

    def fill(self, leave_bytes=0):
        """Something else takes the free space."""
        self.taken_bytes = self.capacity_bytes - self.used_bytes - leave_bytes

    def repair(self):
        self.taken_bytes = self.stall_ms = 0
        self.hung = self.fail_writes = self.fail_syncs = False

    def is_durable(self, path):
        """A power loss would leave the file as it is, unless it is empty."""
        content = self.find(path)
        named = path.name in self.entries(path.parent, durable=True)
        return not content.cached or (named and content.stored == content.cached)

    def files(self, under=Path("/")):
        """The path of every file below a directory, sorted."""
        return [path for path, _ in self.find(under).walk(Path(under))]

    def entries(self, path, durable=False):
        """What a directory holds, by name. Durable: only what a power loss could not take away."""
        entries = {"": self.root}
        for name in ("", *_names(path)):
            if (directory := entries.get(name)) is None:
                return {}
            entries = directory.cached
            if durable and directory.pending:
                entries = {
                    k: node for k, node in entries.items() if directory.stored.get(k) is node
                }
        return entries

    def read(self, path):
        return bytes(self.find(path).cached)

    def back_up(self, directory):
        return {directory / name: self.read(directory / name) for name in self.entries(directory)}

    def restore(self, backup):
        view = DiskView(self)
        for path, data in backup.items():
            view.make_directory(path.parent)
            view.write_file(path, data).close()
            for node in map(self.find, (path, *path.parents)):
                node.sync(node.mark())

    def corrupt(self, path, position, mask=0x01):
        """Flip bits of one byte, on the device and in the page cache."""
        content = self.find(path)
        content.cached[position] ^= mask
        if position < len(content.stored):
            content.stored[position] ^= mask

    def shorten(self, path, size):
        """Lose the end of a file, synced or not."""
        content = self.find(path)
        content.sync(content.mark())
        self.used_bytes -= len(content.cached[size:])
        del content.cached[size:], content.stored[size:]

    def delete(self, path):
        """Lose a file or a whole directory, synced or not."""
        parent, node = self.find(path.parent), self.find(path)
        for _, content in node.walk(path) if isinstance(node, Directory) else [(path, node)]:
            self.unlink(content)
        parent.change({path.name: None})
        parent.sync(parent.mark())

    def find(self, path):
        node = self.root
        for name in _names(path):
            if not isinstance(node, Directory):
                raise _error(errno.ENOTDIR, path)
            node = node.cached.get(name)
            if node is None:
                raise _error(errno.ENOENT, path)
        return node

    def unlink(self, content):
        content.linked = False
        self.used_bytes -= content.size

    def draw_sync_delay_ms(self):
        return self.random.uniform(self.sync_delay_ms[0], self.sync_delay_ms[-1] + self.stall_ms)


def _names(path):
    return path.parts[1:] if path.root else path.parts


class SimulatedFile(File):
    def __init__(self, view, path, content):
        super().__init__(path, content.size)
        self.content = content
        self._view = view
        self._closed = False
        self._loaded_pages = set()

    def append(self, data):
        assert not self.content.allocated, "an allocated file only holds space"
        self._grow(len(data))
        self.content.pending.append((self.size, bytes(data)))
        self.content.cached[self.size :] = data
        self.size += len(data)
        self._view.written_bytes += len(data)

    def read(self, position, size):
        self._view.check_attached(self.path)
        if self._closed and not self._pins:
            raise _error(errno.EBADF, self.path)
        if self._view.impatient and self._view.device.cold_read_ms:
            pages = set(range(position // SECTOR_BYTES, (position + size) // SECTOR_BYTES + 1))
            if not pages <= self._loaded_pages:
                raise Uncached(lambda: self._load(pages))
        return bytes(self.content.cached[position : position + size])

    def _load(self, pages):
        loop = asyncio.get_running_loop()
        loaded = loop.create_future()

        def finish():
            self._loaded_pages |= pages
            if self._view.is_attached and not loaded.done():
                loaded.set_result(None)

        loop.call_later(self._view.device.cold_read_ms / 1000, finish)
        return loaded

    def view(self, position, size):
        last = self._view.last_viewed
        last[:] = bytes(len(last))  # The real disk reuses this memory.
        self._view.last_viewed = bytearray(self.read(position, size))
        return memoryview(self._view.last_viewed)

    def rewrite(self, position, size):
        self._grow(0)
        self.content.pending.append((position, self.read(position, size)))

    def allocate(self, size):
        self._grow(size - self.size)
        self.content.allocated += size - self.size
        self.size = size

    def fileno(self):
        raise _error(errno.ENOTSUP, self.path)

    def close(self):
        if not self._closed:
            self._closed = True
            del self._view.handles[self.path]

    def _cut(self, size):
        self._grow(size - self.size)
        self.content.pending.append((min(size, len(self.content.cached)), None))
        del self.content.cached[size:]
        self.content.allocated = size - len(self.content.cached)

    def _grow(self, by_bytes):
        self._view.check_writable(self.path)
        if self._closed:
            raise _error(errno.EBADF, self.path)
        device = self._view.device
        if by_bytes > device.free_bytes:
            raise _error(errno.ENOSPC, self.path)
        if self.content.linked:
            device.used_bytes += by_bytes


class DiskView(Disk):
    """What one process sees. Once it is detached, its calls fail and its syncs never end."""

    def __init__(self, device):
        self.device = device
        self.handles = {}
        self.last_viewed = bytearray()
        self._attached = True
        self._began_at_s = []  # Of the syncs in progress.

    @property
    def is_attached(self):
        return self._attached

    def detach(self):
        self._attached = False
        locks = self.device.locks
        self.device.locks = {path: view for path, view in locks.items() if view is not self}

    def check_attached(self, path):
        if not self._attached:
            raise _error(errno.ENODEV, path)

    def check_writable(self, path):
        self.check_attached(path)
        if self.device.fail_writes:
            self.device.io_errors += 1
            raise _error(errno.EIO, path)

    def open(self, path, create=False):
        parent = self._directory(path.parent)
        if path not in self.handles:
            if create and path.name not in parent.cached:
                self.check_writable(path)
                parent.change({path.name: Content()})
            self.handles[path] = SimulatedFile(self, path, self._content(path))
        return self.handles[path]

    def exists(self, path):
        try:
            self._find(path)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def read_file(self, path):
        return bytes(self._content(path).cached)

    def list_directory(self, path):
        return sorted(self._directory(path).cached)

    def make_directory(self, path):
        self.check_attached(path)
        directory = self.device.root
        for name in _names(path):
            if name not in directory.cached:
                self.check_writable(path)
                directory.change({name: Directory()})
            directory = directory.cached[name]
            if not isinstance(directory, Directory):
                raise _error(errno.EEXIST, path)

    def rename(self, source, target):
        assert source.parent == target.parent
        self.check_writable(source)
        parent, node = self._directory(source.parent), self._find(source)
        if target.name in parent.cached:
            self._release(target)
        parent.change({source.name: None, target.name: node})
        if file := self.handles.pop(source, None):
            file.path = target
            self.handles[target] = file

    def remove(self, path):
        self._find(path)
        self.check_writable(path)
        self._release(path)
        self._directory(path.parent).change({path.name: None})

    def free_bytes(self, path):
        self.check_attached(path)
        return self.device.free_bytes

    def total_bytes(self, path):
        self.check_attached(path)
        return self.device.capacity_bytes

    def lock(self, path):
        self._find(path)
        if path in self.device.locks:
            raise _error(errno.EAGAIN, path)
        self.device.locks[path] = self

    def unlock(self, path):
        if self._attached:
            del self.device.locks[path]

    async def sync(self, files, directories=()):
        if self._attached:
            nodes = [(file.path, file.content) for file in files]
            nodes += [(path, self._directory(path)) for path in directories if self.exists(path)]
            marks = [node.mark() for _, node in nodes]
            await self._wait_for_the_device()
        if not self._attached:
            await asyncio.get_running_loop().create_future()
        for (_, node), mark in zip(nodes, marks, strict=True):
            if self.device.fail_syncs:
                node.fail_sync(mark)
            else:
                node.sync(mark)
        if self.device.fail_syncs and nodes:
            self.device.io_errors += 1
            raise _error(errno.EIO, nodes[0][0], SyncFailed)

    def waiting_ms(self):
        now_s = asyncio.get_running_loop().time()
        return 1000 * (now_s - min(self._began_at_s, default=now_s))

    async def probe(self, path):
        return await self._wait_for_the_device()

    async def _wait_for_the_device(self):
        """Returns the milliseconds that the device took, even if the process was paused."""
        self._began_at_s.append(began_at_s := asyncio.get_running_loop().time())
        try:
            await asyncio.sleep((took_ms := self.device.draw_sync_delay_ms()) / 1000)
            while self.device.hung:
                await asyncio.sleep(HUNG_POLL_MS / 1000)
                took_ms += HUNG_POLL_MS
            return took_ms
        finally:
            self._began_at_s.remove(began_at_s)

    def _release(self, path):
        node = self._find(path)
        if isinstance(node, Content):
            self.device.unlink(node)
            if file := self.handles.get(path):
                file.close()
        elif node.cached:
            raise _error(errno.ENOTEMPTY, path)

    def _find(self, path):
        self.check_attached(path)
        return self.device.find(path)

    def _directory(self, path):
        node = self._find(path)
        if not isinstance(node, Directory):
            raise _error(errno.ENOTDIR, path)
        return node

    def _content(self, path):
        node = self._find(path)
        if not isinstance(node, Content):
            raise _error(errno.EISDIR, path)
        return node
