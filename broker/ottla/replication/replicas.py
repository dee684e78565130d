"""Every replica on this broker, kept in the role that the metadata gives it."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from uuid import UUID

from ottla.host import Host
from ottla.host.network import Connection
from ottla.host.tasks import Tasks
from ottla.log.folder import LogId
from ottla.log.log import Log
from ottla.log.store import LogStore
from ottla.metadata.records import (
    NO_LEADER,
    BrokerChanged,
    MetadataRecord,
    PartitionChanged,
    PartitionKey,
    PartitionsAdded,
    PartitionState,
    SettingsChanged,
    Subject,
    TopicCreated,
    TopicDeleted,
)
from ottla.metadata.requests import ReplicaReport
from ottla.metadata.settings import LiveSettings
from ottla.metadata.view import MetadataView
from ottla.peers.directory import Peers
from ottla.protocol.errors import ApiError
from ottla.replication.feed import Feed
from ottla.replication.fetcher import Cut, Fetcher
from ottla.replication.isr import IsrKeeper
from ottla.replication.leader import Leader
from ottla.replication.opener import Opener
from ottla.replication.partition import Partition, Traffic
from ottla.replication.throttle import Throttles

logger = logging.getLogger(__name__)

CUT_RETRY_MS = 500


class Replicas:
    def __init__(
        self,
        settings: LiveSettings,
        host: Host,
        tasks: Tasks,
        store: LogStore,
        view: MetadataView,
        peers: Peers,
        isr_keeper: IsrKeeper,
    ) -> None:
        self.partitions: dict[PartitionKey, Partition] = {}
        self.traffic: dict[str, Traffic] = {}
        self.fetchers: dict[int, Fetcher] = {}
        self.isr_changes = 0
        self.opened = 0  # Replicas, since this process started.
        # By topic name: told of each partition that this broker begins or ceases to lead.
        self.on_leadership: dict[str, Callable[[int, Leader | None], None]] = {}
        self.on_elected: Callable[[Partition], None] = lambda partition: None
        self.on_report: Callable[[], None] = lambda: None
        self._config = settings.current
        self._throttles = Throttles(host.clock, settings)
        self._host = host
        self._tasks = tasks
        self._store = store
        self._view = view
        self._peers = peers
        self._isr_keeper = isr_keeper
        self._opener = Opener(settings, store, view, self.partitions, self._adopt)
        self._feeds: dict[int, Feed] = {}
        self._by_topic: dict[UUID, dict[int, Partition]] = {}
        self._to_report: dict[PartitionKey, Partition] = {}
        self._broker_epoch = 0

    async def start(self, broker_epoch: int) -> None:
        """Call once the image shows this process: it then knows every topic that the disk does."""
        self._broker_epoch = broker_epoch
        self._view.subscribers.append(self._on_metadata)
        await self._opener.start()
        self._store.start_scrubbing()
        self._tasks.spawn(self._opener.run())
        self._tasks.spawn(self._do_the_unhurried())
        self._tasks.spawn(self._isr_keeper.run())

    def stop(self) -> None:
        if self._on_metadata in self._view.subscribers:
            self._view.subscribers.remove(self._on_metadata)
        for partition in self.partitions.values():
            partition.log.on_change = lambda: None
            self._drop_role(partition)

    def reports(self) -> list[ReplicaReport]:
        return [partition.report() for partition in self._to_report.values()]

    def have_rejoined(self) -> bool:
        """In the ISR of every partition that has a leader, and leading those that only it can."""
        me = self._config.node_id
        return not self._opener.busy and all(
            me in partition.state.isr
            or me in partition.state.adding  # Nothing depends on it yet, and a move can take days.
            or (partition.state.leader == NO_LEADER and me not in partition.state.eligible)
            for partition in self.partitions.values()
        )

    def open_feed(self, follower_id: int, broker_epoch: int, connection: Connection) -> Feed | None:
        """None for a process that has been succeeded: what it had synced may be gone."""
        if (old := self._feeds.get(follower_id)) is not None:
            if broker_epoch < old.broker_epoch:
                return None
            old.close()
        feed = Feed(
            self._config, follower_id, broker_epoch, connection, self._leader, self._throttles
        )
        self._feeds[follower_id] = feed
        return feed

    def restate(self, partition: Partition) -> None:
        """Tell its leader again where a follower stands."""
        if partition.following is not None:
            self.fetchers[partition.following].restate(partition)

    def _leader(self, key: PartitionKey) -> Leader | None:
        return partition.leader if (partition := self.partitions.get(key)) else None

    # Following the metadata

    def _on_metadata(self, records: Sequence[MetadataRecord] | None) -> None:
        image = self._view.image
        if records is None:
            for topic_id in [known for known in self._by_topic if known not in image.topics_by_id]:
                self._delete(topic_id)
            for key, partition in list(self.partitions.items()):
                self._update(partition, image.topics_by_id[key[0]].partitions[key[1]], skipped=True)
            self._opener.outdate_all()
            self._grow_isrs()
        for record in records or ():
            match record:
                case PartitionChanged(topic_id, index, state):
                    if (topic_id, index) in self.partitions:
                        self._update(self.partitions[topic_id, index], state)
                    elif self._config.node_id in state.replicas:
                        self._opener.outdate(topic_id)
                case TopicCreated(topic_id) | PartitionsAdded(topic_id):
                    self._opener.outdate(topic_id)
                case SettingsChanged(Subject.TOPIC, name) if name in image.topics:
                    self._opener.outdate(image.topics[name].id)
                case TopicDeleted(topic_id):
                    self._delete(topic_id)
                case BrokerChanged(registration) if not registration.fenced:
                    self._grow_isrs()

    def _grow_isrs(self) -> None:
        """A follower that caught up while it was fenced will not speak again until records come."""
        for partition in self.partitions.values():
            if partition.leader is not None:
                partition.leader.grow_isr()

    def _adopt(self, log_id: LogId, log: Log) -> None:
        key = topic_id, index = log_id.topic_id, log_id.index_in_topic
        if (state := self._view.image.partition(key)) is None:
            return
        if self._config.node_id not in state.replicas:
            self._store.delete_log(log_id, moved=True)
            return
        traffic = self.traffic.setdefault(log_id.topic, Traffic())
        partition = self.partitions[key] = Partition(key, log_id.topic, state, log, traffic)
        self._by_topic.setdefault(topic_id, {})[index] = partition
        self.opened += 1
        log.on_change = partial(self._on_log_change, partition)
        log.on_cleaned = partial(self._on_cleaned, partition)
        log.deleted_before = state.start_offset
        partition.may_be_stale = True
        self._take_role(partition)

    def _delete(self, topic_id: UUID) -> None:
        for partition in list(self._by_topic.get(topic_id, {}).values()):
            self._give_up(partition, moved=False)

    def _give_up(self, partition: Partition, moved: bool) -> None:
        topic_id, index = partition.key
        del self.partitions[partition.key], self._by_topic[topic_id][index]
        if not self._by_topic[topic_id]:
            del self._by_topic[topic_id]
            self.traffic.pop(partition.topic, None)
        self._drop_role(partition)
        self._store.delete_log(LogId(topic_id, partition.topic, index), moved)

    def _update(self, partition: Partition, state: PartitionState, skipped: bool = False) -> None:
        """`skipped`: a snapshot has taken the place of whatever states came between."""
        if self._config.node_id not in state.replicas:
            self._give_up(partition, moved=True)
            return
        partition.may_be_stale |= skipped and state.leader_epoch != partition.state.leader_epoch
        old, partition.state = partition.state, state
        partition.log.deleted_before = state.start_offset
        if state.leader_epoch != old.leader_epoch or partition.damaged_in_epoch is not None:
            self._drop_role(partition)
            self._take_role(partition)
        elif partition.leader is not None and state.partition_epoch != old.partition_epoch:
            if set(state.isr) != set(old.isr):
                self.isr_changes += 1
                logger.debug("The ISR of %s went from %s to %s", partition, old.isr, state.isr)
            partition.leader.on_state(state)

    # Roles

    def _take_role(self, partition: Partition) -> None:
        state, key = partition.state, partition.key
        if partition.cutting:
            return
        if partition.log.damage is not None:
            self._handle_damage(partition)
        elif partition.must_start_over(self._config.node_id):
            # With no replica in sync to copy from, this may be all that is left of the partition.
            self._cut(partition, partial(partition.log.reset, 0, keep_files=not state.isr))
        elif state.leader == NO_LEADER:
            self._report(partition)
        elif state.leader == self._config.node_id:
            partition.leader = Leader(key, state, partition.log, self._isr_keeper)
            for feed in self._feeds.values():
                feed.on_elected(partition.leader)
            self.on_elected(partition)
            self._announce(partition)
        else:
            if state.leader not in self.fetchers:
                link = self._peers.new_link(state.leader)
                self.fetchers[state.leader] = Fetcher(
                    link, self._broker_epoch, self._cut, self._throttles
                )
            partition.following = state.leader
            self.fetchers[state.leader].add(partition)

    def _drop_role(self, partition: Partition) -> None:
        self._to_report.pop(partition.key, None)
        if partition.following is not None:
            self.fetchers[partition.following].remove(partition)
            partition.following = None
        if (leader := partition.leader) is not None:
            partition.leader = None
            for feed in self._feeds.values():
                feed.on_resigned(leader)
            self._announce(partition)
            self._isr_keeper.forget(leader)
            leader.resign()
        partition.serves_consumers = False
        partition.log.wake_watchers()

    def _announce(self, partition: Partition) -> None:
        if (listener := self.on_leadership.get(partition.topic)) is not None:
            listener(partition.key[1], partition.leader)

    def _report(self, partition: Partition) -> None:
        self._to_report[partition.key] = partition
        self.on_report()

    def _on_log_change(self, partition: Partition) -> None:
        if partition.log.damage is not None:
            if (
                partition.damaged_in_epoch is None
                and self.partitions.get(partition.key) is partition
            ):
                self._drop_role(partition)
                self._take_role(partition)
        elif partition.leader is not None:
            partition.leader.advance()
        elif partition.following is not None:
            self.fetchers[partition.following].on_synced(partition)

    def _on_cleaned(self, partition: Partition) -> None:
        if partition.leader is not None:
            partition.leader.on_cleaned()
        self.restate(partition)

    def _handle_damage(self, partition: Partition) -> None:
        state = partition.state
        if partition.damaged_in_epoch is None:
            partition.damaged_in_epoch = state.leader_epoch
            logger.error("This replica of %s is offline: %s", partition, partition.log.damage)
        counted_on = state.counts_on(self._config.node_id)
        if counted_on or not state.isr or state.leader_epoch <= partition.damaged_in_epoch:
            self._report(partition)
        else:
            logger.warning("Copying %s anew from broker %d", partition, state.leader)
            # Even damaged files are kept, unless enough others are known to hold every record.
            scarce = len(state.isr) < min(state.min_isr, len(state.replicas) - 1)
            self._cut(partition, partial(partition.log.reset, 0, keep_files=scarce))

    def _cut(self, partition: Partition, cut: Cut) -> None:
        async def finish() -> None:
            try:
                await cut()
            except ApiError as error:
                logger.warning("Cannot truncate %s yet: %s", partition, error)
                await self._host.clock.sleep(CUT_RETRY_MS)
            if partition.log.damage is None:
                partition.damaged_in_epoch = None
            partition.cutting = False
            if self.partitions.get(partition.key) is partition:
                self._take_role(partition)

        self._drop_role(partition)
        partition.cutting = True
        self._tasks.spawn(finish())

    async def _do_the_unhurried(self) -> None:
        while True:
            await self._host.clock.sleep(self._config.replica_fetch_wait_max_ms)
            for feed in self._feeds.values():
                feed.send_unhurried()
            for fetcher in self.fetchers.values():
                fetcher.retry_refused()
