"""The groups and offsets of one partition of `__consumer_offsets`.

Nothing here waits or reads a clock. State changes as soon as its records are appended, and `shard`
keeps each reply back until they are committed.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol
from uuid import UUID

from msgspec import Struct

from ottla.config import BrokerConfig
from ottla.groups import embedded, records, retention
from ottla.groups.classic import ClassicGroup, Join
from ottla.groups.cleanup import Cleanup
from ottla.groups.consumer import migration
from ottla.groups.consumer import records as consumer_records
from ottla.groups.consumer.catalog import Catalog
from ottla.groups.consumer.protocol import Beat, ConsumerGroup
from ottla.groups.consumer.roster import Epochs, Member
from ottla.groups.deadlines import Awaited, Deadlines, Now, Wait
from ottla.groups.group import Group, GroupState
from ottla.groups.offsets import Offsets, OffsetStore, TopicPartition
from ottla.groups.rebalance import Context, JoinReply, SyncReply
from ottla.groups.registry import AnyGroup, Registry
from ottla.metadata.image import ClusterImage
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatResponse
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinGroupResponse
from ottla.protocol.messages.leave_group import MemberIdentity
from ottla.protocol.messages.offset_commit import OffsetCommitRequest
from ottla.protocol.messages.offsets_topic import GroupMetadataKey, OffsetCommitKey
from ottla.protocol.messages.sync_group import SyncGroupRequest
from ottla.protocol.messages.txn_offset_commit import TxnOffsetCommitRequest
from ottla.runtime.batches import check_size
from ottla.runtime.patterns import compile_pattern
from ottla.runtime.shards import KeyValue


class Summary(Struct, frozen=True, gc=False):
    state: str
    members: int
    epoch: int  # Rises with each rebalance.


class Append(Protocol):
    def __call__(
        self, records: Sequence[KeyValue], producer: tuple[int, int] | None = None
    ) -> None:
        """All of the records, or none and ApiError. A producer id and epoch name a transaction."""


class Coordinator:
    def __init__(
        self, config: BrokerConfig, append: Append, image: Callable[[], ClusterImage]
    ) -> None:
        self.offsets = OffsetStore()
        self._config = config
        self._append = append
        self._deadlines = Deadlines()
        context = Context(config, self._deadlines, append)
        self._catalog = Catalog(image, self._deadlines, config.enforces_acls)
        self.groups = Registry(context, self._catalog)
        self._cleanup = Cleanup(context, self._catalog, self.groups, self.offsets)
        self._replay = consumer_records.Replay()

    def replay(self, key: bytes | None, value: bytes | None, producer_id: int = -1) -> None:
        match records.decode_key(key):
            case OffsetCommitKey(group=group_id, topic=topic, partition=index):
                partition = TopicPartition(topic, index)
                if value is None:
                    self.offsets.delete(group_id, partition)
                elif producer_id < 0:
                    self.offsets.set(group_id, partition, records.decode_offset(value))
                else:
                    offset = records.decode_offset(value)
                    self.offsets.propose(producer_id, group_id, partition, offset)
            case GroupMetadataKey(group=group_id):
                if value is not None:
                    self.groups.add_classic(records.decode_group(group_id, value))
                    self.groups.close(group_id)
                else:
                    self.groups.remove(group_id)
            case None if key is not None:
                self._replay.take(key, value)

    def finish_replay(self, now: Callable[[], Now]) -> Iterator[None]:
        """Put the groups together, in short steps. Appends nothing."""
        yield from self._replay.finish(self._restore_consumer_group)
        for group_id in self.offsets.group_ids():
            self.groups.ensure(group_id)
            yield
        for group_id in list(self.groups.vacant):
            self._cleanup.review(group_id, now())
            yield

    def resume(self, now: Now) -> None:
        """Begin to serve what was replayed. The members' sessions start here."""
        for group_id, group in list(self.groups.open_groups.items()):
            (group if isinstance(group, ClassicGroup) else group.steps).resume(now)
            self._review(group_id, now)
        self._catalog.search(now)

    def summary(self, group_id: str) -> Summary | None:
        if vacant := self.groups.vacant.get(group_id):
            return Summary(GroupState.EMPTY.value, 0, vacant.epoch)
        if classic := self.group(group_id):
            return Summary(classic.state.value, len(classic.members), classic.generation)
        if consumers := self.consumer_group(group_id):
            roster = consumers.roster
            return Summary(roster.state(), len(roster.members), roster.epochs.assignment)
        return None

    def group(self, group_id: str) -> Group | None:
        group = self.groups.get(group_id)
        return group.group if isinstance(group, ClassicGroup) else None

    def consumer_group(self, group_id: str) -> ConsumerGroup | None:
        group = None if self.groups.is_classic(group_id) else self.groups.get(group_id)
        return group if isinstance(group, ConsumerGroup) else None

    def join(self, join: Join, reply: JoinReply, now: Now) -> None:
        request, group_id = join.request, join.request.group_id
        try:
            if not (
                self._config.group_min_session_timeout_ms
                <= request.session_timeout_ms
                <= self._config.group_max_session_timeout_ms
            ):
                raise ApiError(ErrorCode.INVALID_SESSION_TIMEOUT)
            if (consumers := self.consumer_group(group_id)) and consumers.is_vacant:
                if request.member_id:
                    raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID)
                consumers.steps.dissolve()
                emptied_at_ms = consumers.roster.epochs.assigned_at_ms
                self.groups.add_classic(Group(group_id, emptied_at_ms=emptied_at_ms))
            if not request.member_id:
                self.groups.ensure(group_id)
            with self._changing(group_id, now) as group:
                if isinstance(group, ClassicGroup):
                    group.join(join, reply, now)
                    return
                response = group.guests.join(join, now)
            if classic := self.group(group_id):  # It replaced the last member of the other kind.
                response.protocol_name = classic.protocol_name
            reply(response)
        except ApiError as error:
            reply(JoinGroupResponse(error_code=error.code, member_id=request.member_id))

    def sync(self, request: SyncGroupRequest, reply: SyncReply, now: Now) -> None:
        group = self._find(request.group_id)
        if isinstance(group, ClassicGroup):
            group.sync(request, reply, now)
        else:
            reply(group.guests.sync(request, now))

    def heartbeat(self, request: HeartbeatRequest, now: Now) -> None:
        group = self._find(request.group_id)
        (group if isinstance(group, ClassicGroup) else group.guests).heartbeat(request, now)

    def leave(self, group_id: str, leavers: list[MemberIdentity], now: Now) -> list[ErrorCode]:
        if group_id not in self.groups:
            return [ErrorCode.UNKNOWN_MEMBER_ID] * len(leavers)
        with self._changing(group_id, now) as group:
            return (group if isinstance(group, ClassicGroup) else group.guests).leave(leavers, now)

    def consumer_heartbeat(self, beat: Beat, now: Now) -> ConsumerGroupHeartbeatResponse:
        request = beat.request
        if request.subscribed_topic_regex and request.member_epoch >= 0:
            compile_pattern(request.subscribed_topic_regex)  # Refused before anything changes.
        if self.consumer_group(request.group_id) is None:
            if request.member_epoch != 0:
                raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, "There is no such consumer group.")
            self._found_consumer_group(request.group_id, request.instance_id, now)
        with self._changing(request.group_id, now) as group:
            assert isinstance(group, ConsumerGroup)
            return group.heartbeat(beat, now)

    def commit(
        self, request: OffsetCommitRequest, offsets: Offsets, now: Now, version: int = 9
    ) -> None:
        """Store all of the offsets on behalf of the request's sender, or none."""
        group_id, epoch = request.group_id, request.generation_id_or_member_epoch
        self._ensure_group(group_id, epoch)
        try:
            # A vacant group takes offsets from anyone who claims no epoch, and need not be built.
            group = (
                self.groups.open_groups.get(group_id) if epoch < 0 else self.groups.get(group_id)
            )
            if isinstance(group, ClassicGroup):
                group.allow_commit(request.member_id, request.group_instance_id, epoch, now)
            elif group is not None:
                group.allow_commit(request.member_id, epoch, offsets, version)
            self._append_offsets(group_id, offsets)
            for partition, committed in offsets.items():
                self.offsets.set(group_id, partition, committed)
        finally:
            self._review(group_id, now)

    def commit_in_transaction(
        self, request: TxnOffsetCommitRequest, offsets: Offsets, now: Now
    ) -> None:
        group_id, epoch = request.group_id, request.generation_id_or_member_epoch
        member_id, instance_id = request.member_id, request.group_instance_id
        self._ensure_group(group_id, epoch)
        with self._changing(group_id, now) as group:
            if isinstance(group, ClassicGroup):
                group.allow_transactional_commit(member_id, instance_id, epoch)
            elif (member_id, instance_id, epoch) != ("", None, -1):
                group.allow_commit(member_id, epoch, offsets)
            self._append_offsets(group_id, offsets, (request.producer_id, request.producer_epoch))
            for partition, committed in offsets.items():
                self.offsets.propose(request.producer_id, group_id, partition, committed)

    def end_transaction(self, producer_id: int, committed: bool, now: Now) -> None:
        for group_id in self.offsets.end_transaction(producer_id, committed):
            self._review(group_id, now, may_append=False)

    def delete_group(self, group_id: str, now: Now) -> bool:
        """False if the group has more offsets, and the caller has to repeat the call."""
        with self._changing(group_id, now, ErrorCode.GROUP_ID_NOT_FOUND) as group:
            if group.group.members if isinstance(group, ClassicGroup) else group.roster.members:
                raise ApiError(ErrorCode.NON_EMPTY_GROUP)
            return self._cleanup.delete_group(group)

    def delete_offsets(self, group_id: str, asked: Sequence[TopicPartition], now: Now) -> set[str]:
        """Returns the topics whose offsets stay, because members subscribe to them."""
        with self._changing(group_id, now, ErrorCode.GROUP_ID_NOT_FOUND) as group:
            classic = self.group(group_id)
            if classic and classic.members and classic.protocol_type != embedded.PROTOCOL_TYPE:
                raise ApiError(ErrorCode.NON_EMPTY_GROUP)
            in_use = retention.topics_in_use(group)
            kept = {topic for topic, _ in asked if in_use is None or topic in in_use}
            stored = (each for each in asked if self.offsets.has(group_id, each))
            self._cleanup.delete_offsets(group_id, (it for it in stored if it.topic not in kept))
            return kept

    def topics_changed(self, created: Collection[str], deleted: Collection[UUID], now: Now) -> None:
        """Appends nothing: groups notice at their next heartbeat, and offsets go on a timer."""
        self._catalog.topics_changed(created, now)
        if deleted:
            self._cleanup.on_topics_deleted(deleted, now)

    def next_check_ms(self) -> int | None:
        """When to call `expire`. Any other call may bring that time forward."""
        return self._deadlines.next_check_ms()

    def expire(self, now: Now) -> bool:
        """Take one short step of what is due. False if nothing was."""
        if (wait := self._deadlines.pop_due(now.ms)) is None:
            return False
        if wait.awaited is Awaited.MATCHING:
            self._catalog.search(now)
        elif wait.awaited is Awaited.CLEANUP:
            self._cleanup.step(now)
        else:
            with self._changing(wait.group_id, now) as group:
                self._on_deadline(group, wait, now)
        return True

    def _on_deadline(self, group: AnyGroup, wait: Wait, now: Now) -> None:
        if isinstance(group, ConsumerGroup):
            group.steps.on_timeout(wait, now)
        elif wait.awaited is Awaited.HEARTBEAT:
            group.rebalancer.on_heartbeat_timeout(wait.member_id, now)
        elif wait.awaited is Awaited.JOINS:
            group.rebalancer.on_join_timeout(now)
        else:
            assert wait.awaited is Awaited.SYNCS
            group.rebalancer.on_sync_timeout(now)

    def _ensure_group(self, group_id: str, epoch: int) -> None:
        if epoch >= 0 and group_id not in self.groups:
            raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND)
        self.groups.ensure(group_id)

    def _append_offsets(
        self, group_id: str, offsets: Offsets, producer: tuple[int, int] | None = None
    ) -> None:
        # Every key repeats the group id, so a small request could build gigabytes of records.
        check_size(len(group_id.encode()) * len(offsets))
        if offsets:
            batch = [records.offset_record(group_id, *each) for each in offsets.items()]
            self._append(batch, producer)

    def _restore_consumer_group(
        self, group_id: str, epochs: Epochs, members: Mapping[str, Member]
    ) -> None:
        self.groups.add_consumers(group_id, epochs, members)
        self.groups.close(group_id)

    def _found_consumer_group(self, group_id: str, instance_id: str | None, now: Now) -> None:
        """A new one, or in one batch the successor of a classic group."""
        classic = self.groups.get(group_id)
        assert not isinstance(classic, ConsumerGroup)
        former = Group(group_id) if classic is None else classic.group
        epochs, members = migration.upgraded(former, instance_id, self._config, self._catalog.image)
        batch = [] if classic is None else [records.group_tombstone(group_id)]
        batch += consumer_records.epoch_records(group_id, None, epochs)
        for member in members.values():
            batch += consumer_records.member_records(group_id, None, member)
        self._append(batch)
        if classic is not None:
            classic.rebalancer.dissolve()
        self.groups.add_consumers(group_id, epochs, members).steps.resume(now)

    def _find(self, group_id: str) -> AnyGroup:
        """For requests that only a member can make, and that leave it a member."""
        if (group := self.groups.open_groups.get(group_id)) is None:
            raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID)
        return group

    @contextmanager
    def _changing(
        self, group_id: str, now: Now, missing: ErrorCode = ErrorCode.UNKNOWN_MEMBER_ID
    ) -> Iterator[AnyGroup]:
        """For whatever can change a group's members or offsets."""
        if (group := self.groups.open(group_id)) is None:
            raise ApiError(missing)
        try:
            yield group
        finally:
            self._review(group_id, now)

    def _review(self, group_id: str, now: Now, may_append: bool = True) -> None:
        group = self.groups.open_groups.get(group_id)
        if (
            may_append
            and isinstance(group, ConsumerGroup)
            and migration.can_downgrade(group.roster, self._config)
        ):
            with suppress(ApiError):  # Its members are served as they were.
                successor = migration.downgraded(group.roster, self._catalog.image)
                group.steps.dissolve([records.group_record(successor, now.wall_ms)])
                self.groups.add_classic(successor).resume(now)
        self._cleanup.review(group_id, now)
