"""Opens the logs that the metadata places on this broker, and keeps their settings current."""

import asyncio
from collections.abc import Callable, Mapping
from itertools import starmap
from uuid import UUID

from ottla.config import TopicConfig
from ottla.log.folder import LogId
from ottla.log.log import Log
from ottla.log.store import LogStore
from ottla.metadata.image import Topic
from ottla.metadata.records import PartitionKey
from ottla.metadata.settings import LiveSettings
from ottla.metadata.topic_rules import INTERNAL_TOPICS
from ottla.metadata.view import MetadataView
from ottla.replication.partition import Partition

LOGS_OPENED_AT_ONCE = 16


class Opener:
    def __init__(
        self,
        settings: LiveSettings,
        store: LogStore,
        view: MetadataView,
        partitions: Mapping[PartitionKey, Partition],
        adopt: Callable[[LogId, Log], None],
    ) -> None:
        self._node_id = settings.current.node_id
        self._settings = settings
        self._store = store
        self._view = view
        self._partitions = partitions
        self._adopt = adopt
        # Topics whose logs have to be opened, or given new settings.
        self._outdated: dict[UUID, None] = {}
        self._has_outdated = asyncio.Event()

    @property
    def busy(self) -> bool:
        return self._has_outdated.is_set()

    async def start(self) -> None:
        """Delete what went while this broker was away, and open the rest."""
        self._delete_orphans()
        self._store.delete_moved(self._has_moved)
        self._settings.on_change.append(self.outdate_all)
        self.outdate_all()
        await self._open_logs()
        self._store.delete_moved(self._has_moved)  # Those that went before their turn came.

    def outdate_all(self) -> None:
        """Also those whose logs are still being opened: they were given the old settings too."""
        self.outdate(*self._view.image.topics_by_id)

    def outdate(self, *topic_ids: UUID) -> None:
        self._outdated |= dict.fromkeys(topic_ids)
        self._has_outdated.set()

    async def run(self) -> None:
        while True:
            await self._has_outdated.wait()
            await self._open_logs()

    async def _open_logs(self) -> None:
        while self._outdated:
            topic_ids, self._outdated = self._outdated, {}
            # All of one image, so that no two of them have the same name and want one folder.
            topics = list(filter(None, map(self._view.image.topics_by_id.get, topic_ids)))
            unopened = [each for topic in topics for each in await self._reconfigure(topic)]
            # Recovery mostly waits for syncs, which a disk serves side by side.
            for first in range(0, len(unopened), LOGS_OPENED_AT_ONCE):
                some = unopened[first : first + LOGS_OPENED_AT_ONCE]
                await asyncio.gather(*starmap(self._open_log, some))
            if topic_ids.keys() - self._view.image.topics_by_id.keys():
                self._delete_orphans()
        self._has_outdated.clear()

    async def _reconfigure(self, topic: Topic) -> list[tuple[Topic, int, TopicConfig]]:
        """Returns the replicas that it still needs on this broker."""
        config, unopened = self._settings.current.topic_config(topic.config), []
        for index, state in enumerate(topic.partitions):
            if (partition := self._partitions.get((topic.id, index))) is not None:
                await self._store.configure(partition.log, config)
            elif self._node_id in state.replicas:
                unopened.append((topic, index, config))
        return unopened

    async def _open_log(self, topic: Topic, index: int, config: TopicConfig) -> None:
        if self._view.image.partition((topic.id, index)) is not None:
            log_id, essential = LogId(topic.id, topic.name, index), topic.name in INTERNAL_TOPICS
            log = await self._store.open_log(log_id, config, essential, topic.had_namesake)
            self._adopt(log_id, log)

    def _has_moved(self, log_id: LogId) -> bool:
        topic = self._view.image.topics.get(log_id.topic)
        state = self._view.image.partition((log_id.topic_id, log_id.index_in_topic))
        if topic is None or topic.id != log_id.topic_id or state is None:
            return False
        return self._node_id not in state.replicas

    def _delete_orphans(self) -> None:
        self._store.delete_all_but(self._view.image.topics_by_id, self._view.image.topics)
