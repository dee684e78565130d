"""Runs one coordinator: gives it the time, and keeps its replies back until they are committed."""

import asyncio
from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial
from typing import Any, TypeVar

from ottla.config import BrokerConfig
from ottla.config.kinds import LONG_MAX
from ottla.groups.classic import Join
from ottla.groups.consumer.describe import Description, description
from ottla.groups.consumer.protocol import Beat
from ottla.groups.coordinator import Coordinator, Summary
from ottla.groups.deadlines import Now
from ottla.groups.group import Group
from ottla.groups.offsets import CommittedOffset, Offsets, TopicPartition
from ottla.groups.retention import topics_in_use
from ottla.host import Host
from ottla.metadata.records import AclChanged, MetadataRecord, TopicCreated, TopicDeleted
from ottla.metadata.view import MetadataView
from ottla.protocol import NO_UUID
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from ottla.protocol.messages.leave_group import MemberIdentity
from ottla.protocol.messages.list_groups import ListedGroup
from ottla.protocol.messages.offset_commit import OffsetCommitRequest
from ottla.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from ottla.protocol.messages.txn_offset_commit import TxnOffsetCommitRequest
from ottla.runtime.background import Background
from ottla.runtime.shards import KeyValue, ShardJournal
from ottla.security.access import Access

T = TypeVar("T")
Held = TypeVar("Held", JoinGroupResponse, SyncGroupResponse)

# A timer that is this late shows that the process stood still, with heartbeats unread in its
# sockets. They get as long again to arrive before anyone is expired.
STALL_MS = 1000


class GroupShard:
    """Raises ApiError where a reply is nothing but an error."""

    _journal: ShardJournal

    def __init__(
        self, host: Host, config: BrokerConfig, view: MetadataView, background: Background
    ) -> None:
        self._host = host
        self._background = background
        self._config = config
        self._view = view
        self._coordinator = self._new_coordinator()
        self._serving = False
        self._partition_count = 0
        self._held: dict[asyncio.Future[Any], None] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due_ms: int | None = None

    def begin_batch(self, leader_epoch: int) -> None:
        """A group's records mean the same in every epoch."""

    def replay(self, key: bytes | None, value: bytes | None, producer_id: int = -1) -> None:
        self._coordinator.replay(key, value, producer_id)

    def end_transaction(self, producer_id: int, committed: bool) -> None:
        if self._serving:
            self._decide(partial(self._coordinator.end_transaction, producer_id, committed))
        else:
            self._coordinator.offsets.end_transaction(producer_id, committed)

    def finish_replay(self) -> Iterator[None]:
        return self._coordinator.finish_replay(self._now)

    def start(self, journal: ShardJournal) -> None:
        self._journal = journal
        self._serving = True
        self._partition_count = self._view.image.partition_count
        self._view.subscribers.append(self._on_metadata)
        self._decide(self._coordinator.resume)

    def stop(self) -> None:
        if self._serving:
            self._view.subscribers.remove(self._on_metadata)
        self._serving = False
        self._cancel_timer()
        # The coordinator and this object refer to each other, and a full collection may be far off.
        # What is read from here on is never sent, since `committed` fails.
        self._background.add(_release(self._coordinator))
        self._coordinator = self._new_coordinator()
        for held in self._held:
            if not held.done():
                held.set_result(None)

    async def committed(self) -> None:
        """Wait until all that can be read from this shard by now is committed."""
        if not self._serving:
            raise ApiError(ErrorCode.NOT_COORDINATOR)
        await self._journal.committed()

    async def join(
        self, request: JoinGroupRequest, version: int, client_id: str, client_host: str
    ) -> JoinGroupResponse:
        join = Join(request, version, client_id, client_host, self._host.new_uuid())
        return await self._hold(partial(self._coordinator.join, join))

    async def sync(self, request: SyncGroupRequest) -> SyncGroupResponse:
        return await self._hold(partial(self._coordinator.sync, request))

    def heartbeat(self, request: HeartbeatRequest) -> None:
        self._decide(partial(self._coordinator.heartbeat, request))

    async def leave(self, group_id: str, leavers: list[MemberIdentity]) -> list[ErrorCode]:
        return await self._commit(partial(self._coordinator.leave, group_id, leavers))

    async def consumer_heartbeat(
        self,
        request: ConsumerGroupHeartbeatRequest,
        client_id: str,
        client_host: str,
        access: Access,
    ) -> ConsumerGroupHeartbeatResponse:
        offered = self._config.group_consumer_assignors
        if request.server_assignor not in (None, *offered):
            message = f"The assignors of this cluster are: {', '.join(offered)}."
            raise ApiError(ErrorCode.UNSUPPORTED_ASSIGNOR, message)
        unique = None if request.member_id else self._host.new_uuid()
        beat = Beat(request, client_id, client_host, unique, access.may_describe_topic)
        return await self._commit(partial(self._coordinator.consumer_heartbeat, beat))

    def delete_group(self, group_id: str) -> bool:
        """The caller repeats the call until it returns True, and waits for `committed`."""
        return self._decide(partial(self._coordinator.delete_group, group_id))

    async def delete_offsets(self, group_id: str, partitions: list[TopicPartition]) -> set[str]:
        """Returns the topics whose offsets stay, because members subscribe to them."""
        return await self._commit(partial(self._coordinator.delete_offsets, group_id, partitions))

    async def commit_offsets(
        self, request: OffsetCommitRequest, offsets: Offsets, version: int
    ) -> None:
        offsets = self._stamped(offsets, request.retention_time_ms)
        await self._commit(partial(self._coordinator.commit, request, offsets, version=version))

    async def commit_offsets_in_transaction(
        self, request: TxnOffsetCommitRequest, offsets: Offsets
    ) -> None:
        offsets = self._stamped(offsets)
        await self._commit(partial(self._coordinator.commit_in_transaction, request, offsets))

    def accepts_metadata(self, metadata: str) -> bool:
        # Despite the setting's name, Kafka counts Java's chars.
        return len(metadata.encode("utf-16-le")) // 2 <= self._config.offset_metadata_max_bytes

    def listing(self, group_id: str) -> ListedGroup | None:
        return self._coordinator.groups.listing(group_id)

    def group_count(self) -> int:
        return len(self._coordinator.groups)

    def group_ids(self) -> list[str]:
        return self._coordinator.groups.ids()

    def occupied_group_ids(self) -> list[str]:
        return list(self._coordinator.groups.open_groups)

    def vacant_group_ids(self) -> list[str]:
        return list(self._coordinator.groups.vacant)

    @property
    def vacant_version(self) -> int:
        """Rises whenever a listing of the vacant groups may have changed."""
        return self._coordinator.groups.vacant_version

    def summary(self, group_id: str) -> Summary | None:
        return self._coordinator.summary(group_id)

    def subscribed_topics(self, group_id: str) -> Set[str]:
        """Empty while they cannot be told."""
        group = self._coordinator.groups.open_groups.get(group_id)
        return (None if group is None else topics_in_use(group)) or set()

    def describe_consumer_group(self, group_id: str) -> Description | None:
        group = self._coordinator.consumer_group(group_id)
        if group is None:
            return None
        return description(group.roster, self._config.group_consumer_assignors, self._view.image)

    def allow_fetch(self, group_id: str, member_id: str | None, member_epoch: int) -> None:
        if group := self._coordinator.consumer_group(group_id):
            group.allow_fetch(member_id, member_epoch)

    def group(self, group_id: str) -> Group | None:
        return self._coordinator.group(group_id)

    def offset(self, group_id: str, partition: TopicPartition) -> CommittedOffset | None:
        """None too if the offset belongs to a topic that has been deleted since."""
        return self._if_current(partition, self._coordinator.offsets.get(group_id, partition))

    def offset_pages(self, group_id: str) -> Iterator[Offsets]:
        """The caller may pause between two pages."""
        for page in self._coordinator.offsets.pages(group_id):
            yield {
                partition: current
                for partition, committed in page.items()
                if (current := self._if_current(partition, committed))
            }

    def is_unstable(self, group_id: str, partition: TopicPartition) -> bool:
        """Whether an open transaction has written an offset for the partition."""
        return partition in self._coordinator.offsets.pending(group_id)

    def _new_coordinator(self) -> Coordinator:
        return Coordinator(self._config, self._append, lambda: self._view.image)

    def _if_current(
        self, partition: TopicPartition, committed: CommittedOffset | None
    ) -> CommittedOffset | None:
        topic = self._view.image.topics.get(partition.topic)
        if committed is None or topic is None:
            return None
        if committed.topic_id.int == topic.id.int:
            return committed
        return committed._replace(topic_id=topic.id) if committed.topic_id == NO_UUID else None

    def _on_metadata(self, records: Sequence[MetadataRecord] | None) -> None:
        image = self._view.image
        if records is None:
            created, deleted = list(image.topics), []
        elif image.partition_count != self._partition_count or any(
            isinstance(record, TopicDeleted | AclChanged) for record in records
        ):
            created = [each.name for each in records if isinstance(each, TopicCreated)]
            deleted = [each.topic_id for each in records if isinstance(each, TopicDeleted)]
        else:
            return
        self._partition_count = image.partition_count
        self._decide(partial(self._coordinator.topics_changed, created, deleted))

    def _stamped(self, offsets: Offsets, retention_ms: int = -1) -> Offsets:
        now_ms = self._host.clock.wall_ms()
        expires_at_ms = None if retention_ms == -1 else min(now_ms + retention_ms, LONG_MAX)
        return {
            partition: CommittedOffset(topic_id, offset, epoch, metadata, now_ms, expires_at_ms)
            for partition, (topic_id, offset, epoch, metadata, _, _) in offsets.items()
        }

    def _append(self, records: Sequence[KeyValue], producer: tuple[int, int] | None = None) -> None:
        if producer is None:
            self._journal.append(records)
        else:
            self._journal.append_in_transaction(records, *producer)

    async def _hold(self, ask: Callable[[Callable[[Held], None], Now], None]) -> Held:
        """Make a request that the coordinator may answer much later."""
        held: asyncio.Future[Held | None] = asyncio.get_running_loop().create_future()

        def reply(response: Held) -> None:
            if not held.done():  # Its connection may have closed.
                held.set_result(response)

        self._held[held] = None
        try:
            self._decide(partial(ask, reply))
            response = await held
        finally:
            del self._held[held]
        if response is None:
            raise ApiError(ErrorCode.NOT_COORDINATOR)
        if response.error_code == ErrorCode.NONE:
            await self.committed()
        return response

    async def _commit(self, decision: Callable[[Now], T]) -> T:
        """A refusal waits too: it may rest on a record that the next coordinator will not have."""
        try:
            result = self._decide(decision)
        except ApiError as error:
            if error.code not in (ErrorCode.NOT_COORDINATOR, ErrorCode.COORDINATOR_NOT_AVAILABLE):
                await self.committed()
            raise
        await self.committed()
        return result

    def _now(self) -> Now:
        return Now(self._host.clock.now_ms(), self._host.clock.wall_ms())

    def _decide(self, decision: Callable[[Now], T]) -> T:
        now = self._now()
        try:
            return decision(now)
        finally:
            self._set_timer(now)

    def _set_timer(self, now: Now) -> None:
        due_ms = self._coordinator.next_check_ms()
        if due_ms is None or not self._serving:
            self._cancel_timer()
        elif self._timer_due_ms is None or due_ms < self._timer_due_ms:
            self._cancel_timer()
            self._timer_due_ms = due_ms
            fire = partial(self._on_timer, max(due_ms, now.ms))
            self._timer = self._host.clock.call_later(due_ms - now.ms, fire)

    def _on_timer(self, expected_at_ms: int | None = None) -> None:
        self._background.add(self._expire(expected_at_ms))

    def _expire(self, expected_at_ms: int | None) -> Iterator[None]:
        """The timer stays set meanwhile, so that requests start no second run."""
        while self._serving:
            now = self._now()
            if expected_at_ms is not None and now.ms - expected_at_ms >= STALL_MS:
                self._cancel_timer()
                self._timer_due_ms = expected_at_ms
                self._timer = self._host.clock.call_later(STALL_MS, self._on_timer)
                return
            if not self._coordinator.expire(now):
                self._cancel_timer()
                self._set_timer(now)
                return
            expected_at_ms = now.ms
            yield

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = self._timer_due_ms = None


def _release(coordinator: Coordinator) -> Iterator[None]:
    """Freeing a shard's state takes a millisecond or two, and fifty shards may stop together."""
    yield
    del coordinator
