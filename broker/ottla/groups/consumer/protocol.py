"""ConsumerGroupHeartbeat, and what a member's epoch lets it do with offsets."""

from collections.abc import Callable, Set
from dataclasses import dataclass
from uuid import UUID

from ottla.config.group_settings import HEARTBEAT_INTERVAL
from ottla.groups.consumer.guests import Guests
from ottla.groups.consumer.holding import STATIC_LEAVE_EPOCH, Holding, by_topic
from ottla.groups.consumer.roster import Member, Profile
from ottla.groups.consumer.steps import Steps
from ottla.groups.deadlines import Now
from ottla.groups.offsets import Offsets
from ottla.metadata.records import PartitionKey
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.consumer_group_heartbeat import (
    Assignment,
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
    ResponseTopicPartitions,
)


@dataclass(frozen=True)
class Beat:
    request: ConsumerGroupHeartbeatRequest
    client_id: str
    client_host: str
    unique: UUID | None = None  # For the member's id: before version 1 it need not bring one.
    may_describe: Callable[[str], bool] = lambda topic: True

    @property
    def member_id(self) -> str:
        return self.request.member_id or str(self.unique)

    @property
    def is_full(self) -> bool:
        """After a failure a client sends every field, and needs its whole assignment again."""
        request = self.request
        return (
            request.rebalance_timeout_ms != -1
            and (request.subscribed_topic_names, request.subscribed_topic_regex) != (None, None)
            and request.topic_partitions is not None
        )

    def owned(self) -> Set[PartitionKey] | None:
        topics = self.request.topic_partitions
        if topics is None:
            return None
        return {(topic.topic_id, index) for topic in topics for index in topic.partitions}

    def profile(self, known: Profile) -> Profile:
        """A field that is left out has not changed, except in a join, which says everything."""
        request = self.request
        if request.member_epoch == 0:
            known = Profile(known.instance_id)
        names, regex = request.subscribed_topic_names, request.subscribed_topic_regex
        timeout_ms = request.rebalance_timeout_ms
        return Profile(
            request.instance_id or known.instance_id,
            request.rack_id or known.rack_id,
            self.client_id,
            self.client_host,
            known.rebalance_timeout_ms if timeout_ms == -1 else timeout_ms,
            known.topics if names is None else frozenset(names),
            known.regex if regex is None else regex,
            request.server_assignor or known.assignor,
        )


class ConsumerGroup:
    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self.roster = steps.roster
        self.guests = Guests(steps)

    @property
    def id(self) -> str:
        return self.roster.id

    @property
    def is_vacant(self) -> bool:
        return not self.roster.members

    def heartbeat(self, beat: Beat, now: Now) -> ConsumerGroupHeartbeatResponse:
        request, steps, member_id = beat.request, self.steps, beat.member_id
        if request.member_epoch < 0:
            return self._leave(request, now)
        owned, predecessor = beat.owned(), None
        if request.member_epoch == 0:
            predecessor = self._predecessor(member_id, request.instance_id)
            known = predecessor or self.roster.members.get(member_id) or Member(member_id)
        else:
            known = self.roster.identify(member_id, request.instance_id)
            _check_epoch(known.holding, request.member_epoch, owned)
            steps.keep_alive(known, now)  # Even if what follows cannot be stored.
        steps.enrol(member_id, beat.profile(known.profile), predecessor, now)
        self.roster.note_permissions(member_id, beat.may_describe)
        steps.assign(now)
        member = steps.reconcile(member_id, owned)
        steps.keep_alive(member, now)
        holding = member.holding
        if not holding.revoking or holding.revoking is not known.holding.revoking:
            steps.note_progress(member_id)
        if holding.revoking:
            steps.await_progress(member, now)

        response = ConsumerGroupHeartbeatResponse(
            member_id=member_id,
            member_epoch=holding.epoch,
            heartbeat_interval_ms=steps.setting(HEARTBEAT_INTERVAL),
        )
        is_changed = (
            holding is not known.holding
            and holding.assigned.keys() != known.holding.assigned.keys()
        )
        is_behind = request.member_epoch == 0 or request.member_epoch != known.holding.epoch
        if is_behind or is_changed or beat.is_full:
            response.assignment = Assignment(
                topic_partitions=[
                    ResponseTopicPartitions(topic_id=topic_id, partitions=indexes)
                    for topic_id, indexes in by_topic(holding.assigned)
                ]
            )
        return response

    def allow_commit(self, member_id: str, epoch: int, offsets: Offsets, version: int = 9) -> None:
        """From a member, or from anyone while there is none. `version` is OffsetCommit's."""
        if epoch < 0 and self.is_vacant:
            return
        member = self.roster.identify(member_id, None)
        if version < 9 and member.profile.classic is None:
            raise ApiError(ErrorCode.UNSUPPORTED_VERSION)
        holding = member.holding
        if epoch > holding.epoch:
            raise _stale(member)
        if epoch < holding.epoch:
            # KIP-1251: a commit can cross a heartbeat's reply. That is harmless for a partition
            # that the member has held ever since.
            for partition, committed in offsets.items():
                key = (committed.topic_id, partition.partition)
                since = holding.assigned.get(key, holding.revoking.get(key))
                if since is None or epoch < since:
                    raise _stale(member)

    def allow_fetch(self, member_id: str | None, epoch: int) -> None:
        if member_id is None and epoch < 0:
            return
        member = self.roster.identify(member_id or "", None)
        if epoch != member.holding.epoch:
            raise _stale(member)

    def _predecessor(self, member_id: str, instance_id: str | None) -> Member | None:
        """Unlike in the classic protocol it is the newcomer that is refused, unless it retries."""
        holder = self.roster.of_instance(instance_id)
        if (
            holder is not None
            and holder.id != member_id
            and holder.holding.epoch != STATIC_LEAVE_EPOCH
            and holder.profile.classic is None
        ):
            message = "A member with this instance id has not left the group."
            raise ApiError(ErrorCode.UNRELEASED_INSTANCE_ID, message)
        return holder

    def _leave(
        self, request: ConsumerGroupHeartbeatRequest, now: Now
    ) -> ConsumerGroupHeartbeatResponse:
        member = self.roster.identify(request.member_id, request.instance_id)
        if request.member_epoch == STATIC_LEAVE_EPOCH:
            away = member._replace(holding=member.holding.kept_for_successor(STATIC_LEAVE_EPOCH))
            self.steps.write({member.id: away}, self.roster.epochs)
            self.steps.note_progress(member.id)
        else:
            self.steps.remove([member.id], now)
        return ConsumerGroupHeartbeatResponse(
            member_id=member.id, member_epoch=request.member_epoch
        )


def _check_epoch(holding: Holding, epoch: int, owned: Set[PartitionKey] | None) -> None:
    missed_a_reply = (
        epoch == holding.previous_epoch < holding.epoch
        and owned is not None
        and all(key in holding.assigned or key in holding.revoking for key in owned)
    )
    if epoch != holding.epoch and not missed_a_reply:
        message = f"The member's epoch is {holding.epoch}, not {epoch}. It has to join again."
        raise ApiError(ErrorCode.FENCED_MEMBER_EPOCH, message)


def _stale(member: Member) -> ApiError:
    is_classic = member.profile.classic is not None
    return ApiError(ErrorCode.ILLEGAL_GENERATION if is_classic else ErrorCode.STALE_MEMBER_EPOCH)
