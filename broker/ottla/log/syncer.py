"""Group commit: all that is appended while one sync runs goes into the next."""

import asyncio
from pathlib import Path
from typing import Protocol

from ottla.host import Host
from ottla.host.disk import File
from ottla.host.histogram import Histogram
from ottla.log.folder import Folder
from ottla.log.marks import Marks
from ottla.log.reserve import Reserve


class Syncable(Protocol):
    folder: Folder
    end_offset: int

    def on_synced(self, offset: int) -> None:
        """Set the mark, and tell nobody yet."""

    def notify(self) -> None: ...


class Syncer:
    def __init__(self, host: Host, marks: Marks, reserve: Reserve) -> None:
        self.durations = Histogram()
        self._host = host
        self._marks = marks
        self._reserve = reserve
        self._wanted: dict[Syncable, None] = {}
        self._next_done: asyncio.Event | None = None
        self._has_work = asyncio.Event()

    def request(self, log: Syncable) -> None:
        if not self._wanted:
            self._has_work.set()
        self._wanted[log] = None

    async def sync(self, log: Syncable) -> None:
        self.request(log)
        if self._next_done is None:
            self._next_done = asyncio.Event()
        await self._next_done.wait()

    async def run(self) -> None:
        """Ends only by SyncFailed, after which nothing may ever be acknowledged."""
        stopwatch_ms = self._host.clock.stopwatch_ms
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            offsets = {log: log.end_offset for log in self._wanted}
            done, self._wanted, self._next_done = self._next_done, {}, None
            files: list[File] = []
            directories: dict[Path, None] = {}
            for log in offsets:
                log_files, log_directories = log.folder.take_unsynced()
                files += log_files
                if log_directories:
                    directories |= dict.fromkeys(log_directories)
            started_ms = stopwatch_ms()
            await self._host.disk.sync(files, directories)
            self.durations.observe(stopwatch_ms() - started_ms)
            self._finish(offsets)
            if done is not None:
                done.set()

    def _finish(self, offsets: dict[Syncable, int]) -> None:
        for log, offset in offsets.items():
            log.on_synced(offset)
        try:
            self._marks.write()
        except OSError as error:
            self._reserve.absorb(error)
        for log in offsets:
            log.notify()
