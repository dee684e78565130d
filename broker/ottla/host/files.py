"""The real disk."""

import errno
import fcntl
import mmap
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from ottla.host.descriptors import Descriptor, Descriptors, descriptor_budget
from ottla.host.directories import lock, sync_directory, writable_ancestors
from ottla.host.disk import Bytes, Disk, File, FileRange, SyncFailed, Uncached
from ottla.host.threads import Job, Threads

T = TypeVar("T")

SYNC_THREADS = 8
READ_THREADS = 4
READ_AHEAD_BYTES = 64 << 10
NO_WAIT = getattr(os, "RWF_NOWAIT", 0)
PATIENT_READS = 1000  # More than one request makes, so that each gets through.
SLOW_TO_FREE_BYTES = 256 * 1024
SCRATCH_BYTES = 2 << 20

if sys.platform == "darwin":

    def _sync_data(descriptor: int) -> None:
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # There, fsync stops at the drive's cache.

    def _allocate(descriptor: int, position: int, size: int) -> None:
        _write_zeros(descriptor, position, size)

    def _allocate_past_end(descriptor: int, size: int) -> bool:
        return False

else:

    def _sync_data(descriptor: int) -> None:
        os.fdatasync(descriptor)

    def _allocate(descriptor: int, position: int, size: int) -> None:
        try:
            os.posix_fallocate(descriptor, position, size)
        except OSError as error:
            # glibc does this by itself where the file system cannot allocate, but musl does not.
            if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):
                raise
            _write_zeros(descriptor, position, size)

    def _allocate_past_end(descriptor: int, size: int) -> bool:
        import ctypes  # The os module can allocate only by growing the file.

        keep_size, wide = 1, ctypes.c_int64
        return not ctypes.CDLL(None).fallocate(descriptor, keep_size, wide(0), wide(size))


def _write(descriptor: int, data: Bytes, position: int) -> None:
    written = os.pwrite(descriptor, data, position)
    while written < len(data):
        written += os.pwrite(descriptor, memoryview(data)[written:], position + written)


def _write_zeros(descriptor: int, position: int, size: int) -> None:
    for start in range(0, size, SCRATCH_BYTES):
        _write(descriptor, bytes(min(SCRATCH_BYTES, size - start)), position + start)


def _write_and_sync(path: Path) -> None:
    with suppress(OSError):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            _write(descriptor, bytes(1), 0)
            _sync_data(descriptor)
        finally:
            os.close(descriptor)


class RealFile(File):
    def __init__(self, disk: "RealDisk", path: Path, size: int) -> None:
        super().__init__(path, size)
        self.recently_used = False
        self._disk = disk
        self._descriptor: Descriptor | None = None
        self._closed = False
        self._dirty = False
        self._last_sync: threading.Lock | None = None  # Locked until that sync has ended.
        self._patient_reads = 0

    def append(self, data: Bytes) -> None:
        descriptor = self._for_writing()
        try:
            _write(descriptor, data, self.size)
        except OSError:
            self._undo_growth(descriptor)
            raise
        self.size += len(data)
        self._disk.written_bytes += len(data)

    def read(self, position: int, size: int) -> bytes:
        if not self._disk.impatient:
            return os.pread(self.fileno(), size, position)
        return self._read_into(memoryview(bytearray(size)), position).tobytes()

    def view(self, position: int, size: int) -> memoryview:
        room = self._disk.scratch[:size] if size <= SCRATCH_BYTES else memoryview(bytearray(size))
        return self._read_into(room, position)

    def _read_into(self, room: memoryview, position: int) -> memoryview:
        descriptor, size = self.fileno(), len(room)
        if self._patient_reads or not (NO_WAIT and self._disk.impatient):
            self._patient_reads = max(self._patient_reads - 1, 0)
            return room[: os.preadv(descriptor, [room], position)]
        try:
            count = os.preadv(descriptor, [room], position, NO_WAIT)
        except OSError:
            count = 0
        if count < size and position + count < self.size:
            job = partial(self._load, position, min(size, self.size - position))
            raise Uncached(partial(self._disk.readers.run, [job]))
        return room[:count]

    def _load(self, position: int, size: int) -> None:
        """On a thread. Where this does not help, the loop reads after all, and meets any error."""
        try:
            with self.path.open("rb", buffering=0) as file:
                room = memoryview(bytearray(size + READ_AHEAD_BYTES))
                os.preadv(file.fileno(), [room], position)
                count = os.preadv(file.fileno(), [room[:size]], position, NO_WAIT)
        except OSError:
            count = 0
        if count < size:
            self._patient_reads = PATIENT_READS

    def rewrite(self, position: int, size: int) -> None:
        data = self.read(position, size)
        _write(self._for_writing(), data, position)

    def allocate(self, size: int) -> None:
        descriptor = self._for_writing()
        try:
            _allocate(descriptor, self.size, size - self.size)
        except OSError:
            self._undo_growth(descriptor)
            raise
        self.size = size

    def set_aside_space(self, size: int) -> None:
        with suppress(OSError):
            if size <= self.size or not _allocate_past_end(self.fileno(), size):
                os.ftruncate(self.fileno(), self.size)

    def fileno(self) -> int:
        self.recently_used = True
        return (self._descriptor or self.open_descriptor()).number

    def close(self) -> None:
        if self._closed:
            return
        if self._pins and not self._keep_descriptor():
            for pinned in self._pins:
                pinned.valid = False
            self._pins.clear()
        self._closed = True
        del self._disk.files[self.path]
        if not self._pins:
            self.give_up_descriptor()

    def discard(self) -> None:
        """Close a file whose content no longer matters."""
        self._dirty = False
        self.close()

    def unpin(self, pinned: FileRange) -> None:
        super().unpin(pinned)
        if self._closed and not self._pins:
            self.give_up_descriptor()

    def open_descriptor(self, flags: int = 0) -> Descriptor:
        if self._closed:
            raise OSError(errno.EBADF, "the file was closed", str(self.path))
        self._descriptor = self._disk.descriptors.open(self.path, os.O_RDWR | flags)
        self._disk.descriptors.cache(self)
        return self._descriptor

    def give_up_descriptor(self) -> None:
        if self._descriptor is None:
            return
        if self._dirty:
            # A writeback error is only sure to reach a descriptor that was open when it happened.
            self._disk.threads.start(self._sync_through(self._descriptor))
        descriptor, self._descriptor = self._descriptor, None
        self._disk.descriptors.forget(self)
        if self._closed and self.size >= SLOW_TO_FREE_BYTES:
            self._disk.threads.start(descriptor.release)  # It may be the last of a removed file.
        else:
            descriptor.release()

    def sync_job(self) -> Job:
        """Start the job before opening anything else: it holds a descriptor."""
        if self._dirty or (self._last_sync is None and not self._closed):
            return self._sync_through(self._descriptor or self.open_descriptor())
        return partial(_wait_for, self._last_sync)

    def _sync_through(self, descriptor: Descriptor) -> Job:
        previous, ended = self._last_sync, threading.Lock()
        ended.acquire()
        descriptor.hold()
        self._last_sync = ended
        self._dirty = False

        def sync() -> None:
            # An error is reported once. If an earlier sync takes it, this one must hear of that.
            _wait_for(previous)
            try:
                self._disk.timed(_sync_data, descriptor.number)
            except OSError as error:
                self._disk.fail(error, self.path)
            descriptor.release()
            ended.release()

        return sync

    def _cut(self, size: int) -> None:
        os.ftruncate(self._for_writing(), size)

    def _for_writing(self) -> int:
        descriptor = self.fileno()
        self._dirty = True
        return descriptor

    def _undo_growth(self, descriptor: int) -> None:
        with suppress(OSError):  # Then the next append overwrites what is left.
            os.ftruncate(descriptor, self.size)

    def _keep_descriptor(self) -> bool:
        try:
            self.fileno()
        except OSError:
            return False
        return self._disk.descriptors.keep(self)


def _wait_for(sync: "threading.Lock | None") -> None:
    if sync is not None:
        with sync:
            pass


class RealDisk(Disk):
    def __init__(self, max_descriptors: int | None = None) -> None:
        self.descriptors = Descriptors(max_descriptors or descriptor_budget())
        self.threads = Threads(SYNC_THREADS)
        self.readers = Threads(READ_THREADS)  # Apart, so that no sync waits behind a read.
        self._prober = Threads(1)
        self._began_at_s: dict[int, float] = {}  # By thread: the sync that it is in.
        self.files: dict[Path, RealFile] = {}
        self.scratch = memoryview(mmap.mmap(-1, SCRATCH_BYTES, mmap.MAP_PRIVATE))
        self._locks: dict[Path, int] = {}
        self._failure: SyncFailed | None = None
        self._closed = False

    def open(self, path: Path, create: bool = False) -> File:
        if file := self.files.get(path):
            return file
        if create:
            file = RealFile(self, path, 0)
            file.size = os.fstat(file.open_descriptor(os.O_CREAT).number).st_size
        else:
            file = RealFile(self, path, path.stat().st_size)
        self.files[path] = file
        return file

    def exists(self, path: Path) -> bool:
        return path.exists()

    def read_file(self, path: Path) -> bytes:
        return path.read_bytes()

    def list_directory(self, path: Path) -> list[str]:
        return sorted(os.listdir(path))

    def make_directory(self, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)

    def ancestors_to_sync(self, path: Path) -> list[Path]:
        return writable_ancestors(path)

    def rename(self, source: Path, target: Path) -> None:
        if replaced := self.files.get(target):
            replaced.close()
        source.replace(target)
        if file := self.files.pop(source, None):
            file.path = target
            self.files[target] = file

    def remove(self, path: Path) -> None:
        status = path.lstat()
        if stat.S_ISDIR(status.st_mode):
            path.rmdir()
            return
        if file := self.files.get(path):
            file.discard()
        with ExitStack() as held:
            # Blocks are freed by the last close, which can take seconds: let a thread make it.
            if status.st_size >= SLOW_TO_FREE_BYTES:
                with suppress(OSError):  # Without a descriptor to spare, the loop waits instead.
                    descriptor = self.descriptors.open(path, os.O_RDONLY)
                    held.callback(self.threads.start, descriptor.release)
            path.unlink()

    def free_bytes(self, path: Path) -> int:
        space = os.statvfs(path)
        return space.f_bavail * space.f_frsize

    def total_bytes(self, path: Path) -> int:
        space = os.statvfs(path)
        return space.f_blocks * space.f_frsize

    def lock(self, path: Path) -> None:
        self._locks[path] = lock(path)

    def unlock(self, path: Path) -> None:
        os.close(self._locks.pop(path))

    async def sync(self, files: Iterable[File], directories: Iterable[Path] = ()) -> None:
        await self.threads.run(self._sync_jobs(files, directories))
        if self._failure is not None:
            raise self._failure

    def waiting_ms(self) -> float:
        now_s = time.monotonic()
        return 1000 * (now_s - min(self._began_at_s.copy().values(), default=now_s))

    async def probe(self, path: Path) -> float:
        durations_ms = []
        await self._prober.run([lambda: durations_ms.append(self.timed(_write_and_sync, path))])
        return durations_ms[0]

    def timed(self, sync: Callable[[T], None], target: T) -> float:
        """On a thread, so that a busy loop does not pass for a slow disk. Returns milliseconds."""
        thread = threading.get_ident()
        self._began_at_s[thread] = began_at_s = time.monotonic()
        try:
            sync(target)
        finally:
            del self._began_at_s[thread]
        return 1000 * (time.monotonic() - began_at_s)

    def fail(self, error: OSError, path: Path) -> None:
        """Fail every sync from now on: the file that met the error may never be synced again."""
        if self._failure is None:
            self._failure = SyncFailed(error.errno, f"sync failed: {error.strerror}", str(path))

    def close(self) -> None:
        self._closed = True
        self.descriptors.close()
        self.threads.close()
        self.readers.close()
        self._prober.close()
        for path in list(self._locks):
            self.unlock(path)

    def _sync_jobs(self, files: Iterable[File], directories: Iterable[Path]) -> Iterator[Job]:
        for file in files:
            assert isinstance(file, RealFile)
            try:
                yield file.sync_job()
            except OSError as error:
                self.fail(error, file.path)
        for path in directories:
            yield partial(self._sync_directory, path)

    def _sync_directory(self, path: Path) -> None:
        while True:
            try:
                self.timed(sync_directory, path)
            except FileNotFoundError:
                pass
            except OSError as error:
                # A flood of connections must not turn into a failed sync.
                if error.errno in (errno.EMFILE, errno.ENFILE) and not self._closed:
                    time.sleep(0.05)
                    continue
                self.fail(error, path)
            return
