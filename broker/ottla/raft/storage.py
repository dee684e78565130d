"""The Raft log on disk: one file of checksummed writes, begun anew with each snapshot.

After every sync the file gains a mark. A bad write with a mark behind it was once durable, so it
is damage; one without is a tail torn by a crash.
"""

import errno
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from struct import Struct

import msgspec
from crc32c import crc32c

from ottla.host import Host
from ottla.host.disk import Disk, File
from ottla.raft.log import LogChange, RaftLog
from ottla.raft.messages import Election

logger = logging.getLogger(__name__)

FILE_NAME = "quorum.log"
RETRY_MS = 500
HEADER = Struct(">II")  # Size and CRC-32C of what follows.
MARK = Struct(">8sQ")  # The magic, and the mark's own position, which no stored text can forge.
MARK_MAGIC = b"\xffsynced\xff"

Write = tuple[Election, LogChange]
_encode = msgspec.msgpack.Encoder(uuid_format="bytes").encode
_decode = msgspec.msgpack.Decoder(Write).decode


class MetadataLogError(Exception):
    """The metadata log is missing or damaged. Starting without it could undo a vote or a commit."""


class RaftStorage:
    def __init__(self, host: Host, directory: Path, on_disk_full: Callable[[], None]) -> None:
        self._host = host
        self._path = directory / FILE_NAME
        self._on_disk_full = on_disk_full
        self._file: File | None = None

    async def create(self, election: Election, log: RaftLog) -> None:
        """Write the whole file anew."""
        disk, directory = self._host.disk, self._path.parent
        if not disk.exists(directory):
            disk.make_directory(directory)
        await disk.sync([], [directory.parent])
        index = log.snapshot.index
        await self.save(election, LogChange(log.snapshot, index + 1, log.entries_after(index)))

    async def open(self) -> tuple[Election, RaftLog]:
        election, log = read_log(self._host.disk, self._path.parent)
        # What was read may have been in the page cache only, and a torn tail has to go.
        await self.create(election, log)
        return election, log

    async def save(self, election: Election, change: LogChange) -> None:
        """Return once durable. A full disk is waited out; any other failure stops the broker."""
        body = _encode((election, change))
        write = HEADER.pack(len(body), crc32c(body)) + body
        warned = False
        while not await self._try_to_write(write, anew=change.snapshot is not None):
            if not warned:
                logger.warning("No space to write %s: waiting for some", self._path)
            warned = True
            self._on_disk_full()
            await self._host.clock.sleep(RETRY_MS)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    async def _try_to_write(self, write: bytes, anew: bool) -> bool:
        disk = self._host.disk
        try:
            if anew:
                self.close()
                await disk.replace(self._path, write + MARK.pack(MARK_MAGIC, len(write)))
                self._file = disk.open(self._path)
                return True
            assert self._file is not None
            self._file.append(write)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                return False
            raise
        await disk.sync([self._file])
        try:
            self._file.append(MARK.pack(MARK_MAGIC, self._file.size))
        except OSError as error:
            logger.debug("Left out a mark in %s: %s", self._path, error)
        return True


def read_log(disk: Disk, directory: Path) -> tuple[Election, RaftLog]:
    """It changes nothing, so the broker may be running."""
    path = directory / FILE_NAME
    if not disk.exists(path):
        raise _unusable(path, "is missing")
    writes = list(_parse(path, disk.read_file(path)))
    if not writes or (snapshot := writes[0][1].snapshot) is None:
        raise _unusable(path, "is damaged at its start")
    entries = writes[0][1].entries
    for _, change in writes[1:]:
        entries[change.first_index - snapshot.index - 1 :] = change.entries
    return writes[-1][0], RaftLog(snapshot, entries)


def _parse(path: Path, data: bytes) -> Iterator[Write]:
    position = 0
    while position + HEADER.size <= len(data):
        if _is_mark(data, position):
            position += MARK.size
            continue
        size, checksum = HEADER.unpack_from(data, position)
        body = data[position + HEADER.size : position + HEADER.size + size]
        if not size or len(body) < size or crc32c(body) != checksum:
            break
        yield _decode(body)
        position += HEADER.size + size
    later = position
    while (later := data.find(MARK_MAGIC, later + 1)) >= 0:
        if _is_mark(data, later):
            raise _unusable(path, f"is damaged at byte {position}")


def _unusable(path: Path, problem: str) -> MetadataLogError:
    return MetadataLogError(
        f"{path} {problem}. Restore it or, if the other brokers are healthy, empty "
        f"{path.parent.parent} so that this broker rebuilds itself from them."
    )


def _is_mark(data: bytes, position: int) -> bool:
    return data.startswith(MARK.pack(MARK_MAGIC, position), position)
