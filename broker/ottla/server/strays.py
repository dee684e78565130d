"""Keeps the replicas that a recovered quorum knows nothing of.

A broker deletes a folder that the metadata does not give it. After a recovery that metadata may be
older than the folder, which may then be the last copy of a topic.
"""

from collections.abc import Iterator
from pathlib import Path

from ottla.config import BrokerConfig, TopicConfig
from ottla.host.disk import Disk
from ottla.log.folder import FOLDER_NAME, LogId, read_topic_id
from ottla.log.identity import METADATA_DIRECTORY
from ottla.log.store import LogStore
from ottla.metadata.image import ClusterImage
from ottla.peers.lineage import Lineage

_UNTOUCHED = TopicConfig(retention_ms=-1)


def unknown_replicas(
    disk: Disk, directory: Path, node_id: int, image: ClusterImage
) -> Iterator[LogId]:
    for name in filter(FOLDER_NAME.fullmatch, disk.list_directory(directory)):
        topic, _, index = name.rpartition("-")
        if (topic_id := read_topic_id(disk, directory / name)) is not None:
            state = image.partition((topic_id, int(index)))
            if state is None or node_id not in state.replicas:
                yield LogId(topic_id, topic, int(index))


async def set_aside_after_recovery(
    disk: Disk, config: BrokerConfig, store: LogStore, image: ClusterImage, lineage: Lineage
) -> None:
    """Once for each recovery. Call it before the store is told which topics there are."""
    if store.disk_id not in lineage.survivors:
        return
    path = config.log_dir / METADATA_DIRECTORY / "recovery.seen"
    recovery = f"{lineage.recoveries[-1]}\n".encode()
    if disk.exists(path) and disk.read_file(path) == recovery:
        return
    for log_id in list(unknown_replicas(disk, config.log_dir, config.node_id, image)):
        log = await store.open_log(log_id, _UNTOUCHED, essential=False)
        await log.reset(0, keep_files=True)
        store.delete_log(log_id, moved=True)
    await store.reserve.insist(lambda: disk.replace(path, recovery))
