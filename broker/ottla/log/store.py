"""The data directory, and every log in it."""

import asyncio
import errno
import logging
from collections.abc import Callable, Container
from dataclasses import replace
from pathlib import Path
from uuid import UUID

from ottla.config import BrokerConfig, TopicConfig
from ottla.host import Host
from ottla.host.pacer import Pacer
from ottla.host.tasks import Tasks
from ottla.log.directory import release_directory, take_directory
from ottla.log.folder import FOLDER_NAME, Folder, LogId, read_topic_id
from ottla.log.identity import IDENTITY, Identity
from ottla.log.log import Log, Shared
from ottla.log.marks import MARKS, NO_MARK, Marks, mark_key
from ottla.log.reserve import Reserve
from ottla.log.syncer import Syncer
from ottla.log.upkeep import Upkeep

logger = logging.getLogger(__name__)

# Present while records may be acknowledged before they are synced.
UNSYNCED = "unsynced"
DELETED_SUFFIX = "-delete"
STRAY_SUFFIX = "-stray"
REMOVAL_RETRY_MS = 1000
# Their syncs run side by side. All at once, the logs of a large topic would hold the loop for long.
LOGS_DELETED_AT_ONCE = 16


class LogStore:
    @classmethod
    async def open(cls, host: Host, config: BrokerConfig) -> "LogStore":
        disk, directory = host.disk, config.log_dir
        identity = take_directory(disk, config)
        if identity is None:
            identity = Identity(config.node_id, host.new_uuid(), None)
            await disk.sync((), disk.ancestors_to_sync(directory))
            await disk.replace(directory / IDENTITY, identity.to_bytes())
        elif identity.cluster_id is not None and not disk.exists(directory / MARKS):
            logger.warning("%s is missing: a shortened log cannot be noticed", directory / MARKS)
            await disk.replace(directory / UNSYNCED, b"")
        store = cls(host, config, identity)
        await store._start()
        return store

    def __init__(self, host: Host, config: BrokerConfig, identity: Identity) -> None:
        self._host = host
        self._disk = disk = host.disk
        self._directory = directory = config.log_dir
        self._identity = identity
        self._cleaner_enabled = config.log_cleaner_enable
        # The last process ended abruptly, and may have acknowledged what it had not synced.
        self.lossy = disk.exists(directory / UNSYNCED)
        self._may_lose = False
        self._announcing = asyncio.Lock()
        self._marks = Marks(disk, directory)
        self.reserve = Reserve(disk, directory, config.disk_reserve_bytes)
        self.syncer = Syncer(host, self._marks, self.reserve)
        self._shared = Shared(host, self.syncer, self._marks, self.reserve, {}, self._discard)
        self._logs: dict[LogId, Log] = {}
        self._upkeep = Upkeep(config, self._shared, self._logs.values)
        self._unopened: dict[str, UUID | None] = {}  # The topic id that each folder states.
        self._deleting: dict[str, asyncio.Task[object]] = {}
        self._deletions = asyncio.Semaphore(LOGS_DELETED_AT_ONCE)
        self._removing = asyncio.Lock()
        self._pacer = Pacer(host.clock)
        self._tasks = Tasks()
        self._chores = Tasks()

    @property
    def disk_id(self) -> UUID:
        return self._identity.disk_id

    @property
    def cluster_id(self) -> str | None:
        return self._identity.cluster_id

    async def join_cluster(self, cluster_id: str) -> None:
        identity = replace(self._identity, cluster_id=cluster_id)
        await self._disk.replace(self._directory / IDENTITY, identity.to_bytes())
        self._identity = identity

    def forget_loss(self) -> None:
        """The controller has taken note. Call this before any log is opened."""
        if self.lossy:
            self.lossy = False
            self._disk.remove(self._directory / UNSYNCED)

    def start_scrubbing(self) -> None:
        self._chores.spawn(self._upkeep.scrub())

    def compacted_logs(self) -> list[Log]:
        logs = (log for log in self._logs.values() if self._cleaner_enabled or log.essential)
        return [log for log in logs if "compact" in log.config.cleanup_policy]

    def checkpoint_soon(self, log: Log) -> None:
        self._upkeep.checkpoint_soon(log)

    async def open_log(
        self, log_id: LogId, config: TopicConfig, essential: bool, had_namesake: bool = False
    ) -> Log:
        """An essential log is always synced, and may use the reserve of a full disk."""
        name, key = str(log_id), mark_key(log_id.topic_id, log_id.index_in_topic)
        if name in self._deleting:
            await asyncio.wait([self._deleting[name]])
        config = await self._permitted(config, essential)
        folder = Folder(self._disk, self._directory, log_id, name in self._unopened)
        if folder.exists and self._unopened.pop(name) != log_id.topic_id:
            if self._marks.get(key) != NO_MARK:
                folder.write_identity()  # The mark shows whose it is.
            else:
                stray = await self._set_aside(folder.path, STRAY_SUFFIX)
                logger.warning("%s was not of this topic, and is now %s", folder.path, stray)
                folder.forget_files()
        log = self._logs[log_id] = Log(self._shared, folder, key, config, essential, had_namesake)
        async with log.reshaping:
            await log.recover()
        return log

    async def configure(self, log: Log, config: TopicConfig) -> None:
        if (config := await self._permitted(config, log.essential)) != log.config:
            log.configure(config)

    def delete_log(self, log_id: LogId, moved: bool = False) -> None:
        log = self._logs.pop(log_id)
        self._delete(str(log_id), mark_key(log_id.topic_id, log_id.index_in_topic), log, moved)

    def delete_moved(self, has_moved: Callable[[LogId], bool]) -> None:
        """Delete the logs of replicas that went elsewhere while this broker was away."""
        for name, topic_id in list(self._unopened.items()):
            topic, _, index = name.rpartition("-")
            if topic_id is not None and has_moved(LogId(topic_id, topic, int(index))):
                del self._unopened[name]
                self._delete(name, mark_key(topic_id, int(index)), None, moved=True)

    def delete_all_but(self, topic_ids: Container[UUID], topic_names: Container[str]) -> None:
        """Delete the logs of topics that went while this broker was away, or was opening them."""
        for log_id in [each for each in self._logs if each.topic_id not in topic_ids]:
            self.delete_log(log_id)
        for name, topic_id in list(self._unopened.items()):
            if topic_id is not None and topic_id not in topic_ids:
                topic, _, index = name.rpartition("-")
                key = mark_key(topic_id, int(index))
                # An id without a mark may be a damaged one, of a topic that still exists.
                if self._marks.get(key) != NO_MARK or topic not in topic_names:
                    del self._unopened[name]
                    self._delete(name, key, None)
        if not self._deleting:
            self._marks.forget_all_but(topic_ids)

    async def close(self) -> None:
        await self._chores.close()
        while self._deleting:
            await asyncio.wait(list(self._deleting.values()))
        await self._upkeep.finish()
        all_synced = all(log.synced_offset == log.end_offset for log in self._logs.values())
        for log in self._logs.values():
            await log.close()
        try:
            await self._marks.persist()
        except OSError as error:
            self.reserve.absorb(error)
        if self._may_lose and all_synced:
            self._disk.remove(self._directory / UNSYNCED)
            await self._disk.sync((), [self._directory])
        await self._tasks.close()
        self._marks.close()
        self.reserve.close()
        release_directory(self._disk, self._directory)

    def abandon(self) -> None:
        """Stop all background work, leaving the files as a crash would."""
        self._chores.cancel()
        self._tasks.cancel()

    async def _start(self) -> None:
        await self.reserve.insist(self._marks.load)
        for name in self._disk.list_directory(self._directory):
            if name.endswith(DELETED_SUFFIX):
                self._tasks.spawn(self._remove_tree(self._directory / name))
            elif FOLDER_NAME.fullmatch(name):
                self._unopened[name] = read_topic_id(self._disk, self._directory / name)
        self._tasks.spawn(self.syncer.run())
        self._chores.spawn(self._upkeep.keep_marks())
        self._chores.spawn(self._upkeep.keep_logs())

    async def _permitted(self, config: TopicConfig, essential: bool) -> TopicConfig:
        if config.flush_messages > 1 and (essential or not await self._announce_unsynced_writes()):
            return replace(config, flush_messages=1)
        return config

    async def _announce_unsynced_writes(self) -> bool:
        async with self._announcing:
            if not self._may_lose:
                try:
                    await self._disk.replace(self._directory / UNSYNCED, b"")
                    self._may_lose = True
                except OSError as error:
                    self.reserve.absorb(error)
        return self._may_lose

    def _delete(self, name: str, key: bytes, log: Log | None, moved: bool = False) -> None:
        async def delete_in_turn() -> None:
            async with self._deletions:
                await self._pacer.pause_if_due()
                await delete()

        async def delete() -> None:
            if log is not None:
                await log.close()
            if moved:
                # It may be moved back one day, and a mark without its files would mean damage.
                self._marks.set(key, NO_MARK)
                try:
                    await self._marks.persist()
                except OSError as error:
                    self.reserve.absorb(error)
            await self._throw_away(self._directory / name)
            self._marks.set(key, NO_MARK)
            del self._deleting[name]

        self._deleting[name] = self._tasks.spawn(delete_in_turn())

    async def _discard(self, folder: Folder, keep_files: bool) -> None:
        keep_files = keep_files and self._disk.exists(folder.path)
        folder.forget_files()
        if keep_files:
            stray = await self._set_aside(folder.path, STRAY_SUFFIX)
            logger.warning("What was left of %s is kept in %s", folder.path, stray)
        else:
            await self._throw_away(folder.path)

    async def _throw_away(self, path: Path) -> None:
        if self._disk.exists(path):
            self._tasks.spawn(self._remove_tree(await self._set_aside(path, DELETED_SUFFIX)))

    async def _set_aside(self, path: Path, suffix: str) -> Path:
        """In one step, so that a crash cannot leave half of a log under its name."""
        target = path.with_name(f"{path.name[:200]}.{self._host.new_uuid().hex}{suffix}")
        try:
            self._disk.rename(path, target)
        except OSError as error:
            self.reserve.absorb(error)  # A longer name can take a new block.
            self._disk.rename(path, target)
        await self._disk.sync((), [self._directory])
        return target

    async def _remove_tree(self, path: Path) -> None:
        while True:
            try:
                async with self._removing:
                    if not self._disk.exists(path):
                        return
                    for name in self._disk.list_directory(path):
                        self._disk.remove(path / name)
                        await self._pacer.pause_if_due()
                    self._disk.remove(path)
                    return
            except OSError as error:
                # NFS and FUSE keep a removed file under a hidden name for as long as it is open.
                if error.errno not in (errno.ENOTEMPTY, errno.EBUSY, errno.ENOENT):
                    raise
                await self._host.clock.sleep(REMOVAL_RETRY_MS)
