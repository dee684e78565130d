"""Keeps the replicas that a recovered quorum knows nothing of.

A broker deletes a folder that the metadata does not give it. After a recovery that metadata may be
older than the folder, which may then be the last copy of a topic.
"""

from collections.abc import Sequence

from ottla.config import BrokerConfig, TopicConfig
from ottla.controller.recovery.plan import unknown_replicas
from ottla.host.disk import Disk
from ottla.log.folder import LogId
from ottla.log.identity import METADATA_DIRECTORY
from ottla.log.store import LogStore
from ottla.metadata.records import MetadataRecord
from ottla.server.member import Member
from ottla.server.membership import Replaced

_UNTOUCHED = TopicConfig(retention_ms=-1)


class Strays:
    def __init__(self, disk: Disk, config: BrokerConfig, store: LogStore, member: Member) -> None:
        self._disk = disk
        self._config = config
        self._store = store
        self._member = member
        self._lineage = member.quorum.node.log.snapshot.lineage

    async def set_aside(self) -> None:
        """Once for each recovery. Call it before the store is told which topics there are."""
        disk, store = self._disk, self._store
        self._member.view.subscribers.append(self._on_metadata)
        if store.disk_id not in self._lineage.survivors:
            return
        path = self._config.log_dir / METADATA_DIRECTORY / "recovery.seen"
        recovery = f"{self._lineage.recoveries[-1]}\n".encode()
        if disk.exists(path) and disk.read_file(path) == recovery:
            return
        for log_id in self._find():
            log = await store.open_log(log_id, _UNTOUCHED, essential=False)
            await log.reset(0, keep_files=True)
            store.delete_log(log_id, moved=True)
        await store.reserve.insist(lambda: disk.replace(path, recovery))

    def _on_metadata(self, records: Sequence[MetadataRecord] | None) -> None:
        """A survivor that runs through a recovery stops before its open replicas hear of it."""
        if (lineage := self._member.quorum.node.log.snapshot.lineage) == self._lineage:
            return
        if strays := self._find():
            self._member.replicas.stop()
            raise Replaced(
                f"the quorum was recovered, and does not give {strays[0]} to this broker. "
                "Start it again: it then keeps such replicas as *-stray."
            )
        self._lineage = lineage

    def _find(self) -> list[LogId]:
        config, image = self._config, self._member.view.image
        return list(unknown_replicas(self._disk, config.log_dir, config.node_id, image))
