"""Files and directories. A change is visible at once, and durable only after `Disk.sync`.

Errors are OSError with an errno. Syncing a file makes its bytes durable, but not its name: that
takes a sync of its directory.
"""

import asyncio
import errno
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Bytes = bytes | bytearray | memoryview

TEMPORARY_SUFFIX = ".tmp"


class SyncFailed(OSError):
    """Written data may be gone although it can still be read. Trying again proves nothing."""


class Uncached(Exception):
    """A read under `Disk.promptly` would have waited. Try again once `load` is done."""

    def __init__(self, load: Callable[[], asyncio.Future[None]]) -> None:
        self.load = load


class File(ABC):
    """A cheap handle: it holds a descriptor only while it is in use."""

    def __init__(self, path: Path, size: int) -> None:
        self.path = path
        self.size = size
        self._pins: dict[FileRange, None] = {}

    @abstractmethod
    def append(self, data: Bytes) -> None:
        """All or nothing: a failed write leaves the size as it was."""

    @abstractmethod
    def read(self, position: int, size: int) -> bytes:
        """Fewer bytes come back if the file ends first."""

    def view(self, position: int, size: int) -> memoryview:
        """Like `read`, but into memory that the next view of any file may reuse."""
        return memoryview(self.read(position, size))

    @abstractmethod
    def rewrite(self, position: int, size: int) -> None:
        """Write bytes again as they are, so that the next sync covers them for certain.

        After a failed sync, Linux keeps showing pages that it will never write.
        """

    @abstractmethod
    def allocate(self, size: int) -> None:
        """Grow the file with zeros, taking the space for them now."""

    def set_aside_space(self, size: int) -> None:  # noqa: B027
        """Where the system can, hold space up to this size and no more. The content stays."""

    @abstractmethod
    def fileno(self) -> int:
        """On the real disk only. Ask for each use: the next call to the disk may close it."""

    @abstractmethod
    def close(self) -> None:
        """Pinned ranges stay readable until they are released."""

    def truncate(self, size: int) -> None:
        assert 0 <= size <= self.size
        for pinned in self._pins:
            if pinned.position + len(pinned) > size:
                pinned.valid = False
        self._cut(size)
        self.size = size

    def pin(self, position: int, size: int) -> "FileRange":
        pinned = FileRange(self, position, size)
        self._pins[pinned] = None
        return pinned

    def unpin(self, pinned: "FileRange") -> None:
        self._pins.pop(pinned, None)

    @abstractmethod
    def _cut(self, size: int) -> None: ...


class FileRange:
    """Bytes to be sent later. They outlive the removal of their file, but not its truncation."""

    __slots__ = ("_file", "_size", "position", "valid")

    def __init__(self, file: File, position: int, size: int) -> None:
        self.position = position
        self.valid = True
        self._file = file
        self._size = size

    def __len__(self) -> int:
        return self._size

    def fileno(self) -> int:
        """See `File.fileno`. It may have to open the file, and so may raise OSError."""
        return self._file.fileno()

    def read(self) -> bytes:
        data = self._file.read(self.position, self._size) if self.valid else b""
        if len(data) < self._size:
            raise OSError(errno.ESTALE, "the range was truncated", str(self._file.path))
        return data

    def release(self) -> None:
        self._file.unpin(self)


class Disk(ABC):
    impatient = False
    has_blocked = False  # A call held the event loop for long. Whoever takes note clears this.
    written_bytes = 0  # Appended to files by this process.

    def promptly(self, read: Callable[..., T], *arguments: object) -> T:
        """Call it, and have `File.read` and `File.view` raise Uncached rather than wait."""
        self.impatient = True
        try:
            return read(*arguments)
        finally:
            self.impatient = False

    async def when_cached(self, read: Callable[..., T], *arguments: object) -> T:
        """The loop goes on while the device works, so each call has to check its premises anew."""
        while True:
            try:
                return self.promptly(read, *arguments)
            except Uncached as missed:
                await missed.load()

    @abstractmethod
    def open(self, path: Path, create: bool = False) -> File:
        """A file has one handle: until that is closed, opening the file again returns it."""

    @abstractmethod
    def exists(self, path: Path) -> bool: ...

    @abstractmethod
    def read_file(self, path: Path) -> bytes: ...

    @abstractmethod
    def list_directory(self, path: Path) -> list[str]:
        """The names in it, sorted."""

    @abstractmethod
    def make_directory(self, path: Path) -> None:
        """With its parents. It may exist already."""

    def ancestors_to_sync(self, path: Path) -> list[Path]:
        """What to sync so that a directory which may be new is found again after a power loss."""
        return list(path.parents)

    @abstractmethod
    def rename(self, source: Path, target: Path) -> None:
        """Within one directory. Close the files in a directory before renaming it."""

    @abstractmethod
    def remove(self, path: Path) -> None:
        """Remove a file, closing its handle, or an empty directory. Space may come back later."""

    @abstractmethod
    def free_bytes(self, path: Path) -> int: ...

    @abstractmethod
    def total_bytes(self, path: Path) -> int: ...

    @abstractmethod
    def lock(self, path: Path) -> None:
        """Hold an existing file or directory until the process ends, or raise BlockingIOError.

        Only a file's lock holds across machines.
        """

    @abstractmethod
    def unlock(self, path: Path) -> None: ...

    @abstractmethod
    async def sync(self, files: Iterable[File], directories: Iterable[Path] = ()) -> None:
        """Make durable, in no particular order, what was done to these before the call.

        Raises SyncFailed. What has been removed meanwhile is no error.
        """

    @abstractmethod
    def waiting_ms(self) -> float:
        """For how long the oldest sync in progress, of one file or directory, has run."""

    @abstractmethod
    async def probe(self, path: Path) -> float:
        """Write a few bytes to this file and sync them, behind no other sync of this process.

        Returns the milliseconds that the device took, whether it succeeded or not.
        """

    def write_file(self, path: Path, data: Bytes) -> File:
        """Give a file this content: neither atomic nor durable."""
        file = self.open(path, create=True)
        try:
            if file.size:
                file.truncate(0)
            file.append(data)
        except OSError:
            file.close()
            raise
        return file

    async def replace(self, path: Path, data: Bytes) -> None:
        """Atomic and durable. One call at a time for a path."""
        temporary = path.with_name(path.name + TEMPORARY_SUFFIX)
        with suppress(FileNotFoundError):
            self.remove(temporary)
        file = self.write_file(temporary, data)
        try:
            await self.sync([file])
        finally:
            file.close()
        self.rename(temporary, path)
        await self.sync((), [path.parent])
