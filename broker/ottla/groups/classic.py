"""The classic group protocol: which requests a group accepts, and which start a rebalance."""

from collections.abc import Set
from dataclasses import dataclass
from uuid import UUID

from msgspec.structs import replace

from ottla.groups import embedded
from ottla.groups.deadlines import Now
from ottla.groups.group import Group, GroupState
from ottla.groups.members import Member
from ottla.groups.rebalance import Context, JoinReply, Rebalancer, SyncReply
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from ottla.protocol.messages.leave_group import MemberIdentity
from ottla.protocol.messages.sync_group import SyncGroupRequest

# Leaves room for the rest of a member id in a protocol string, at four bytes to the character.
MAX_MEMBER_ID_PREFIX_CHARS = 8000


@dataclass(frozen=True)
class Join:
    request: JoinGroupRequest
    version: int
    client_id: str
    client_host: str
    unique: UUID  # For the member's id, if it needs one.

    def member(self) -> Member:
        request = self.request
        protocols: dict[str, bytes] = {}
        for protocol in request.protocols:
            protocols.setdefault(protocol.name, protocol.metadata)
        return Member(
            id=request.member_id or self._new_member_id(),
            instance_id=request.group_instance_id,
            client_id=self.client_id,
            client_host=self.client_host,
            session_timeout_ms=request.session_timeout_ms,
            rebalance_timeout_ms=(
                request.rebalance_timeout_ms if self.version >= 1 else request.session_timeout_ms
            ),
            protocols=protocols,
        )

    def _new_member_id(self) -> str:
        # franz-go recognizes a static leader by the instance id at the start of its member id.
        instance_id = self.request.group_instance_id
        prefix = self.client_id if instance_id is None else instance_id
        return f"{prefix[:MAX_MEMBER_ID_PREFIX_CHARS]}-{self.unique}"


class ClassicGroup:
    """A method that raises ApiError has not used its `reply`, and will not."""

    def __init__(self, group: Group, context: Context) -> None:
        self.group = group
        self.rebalancer = Rebalancer(group, context)
        self._max_size = context.config.group_max_size
        self._last_decoded: tuple[list[bytes], set[str] | None] | None = None

    @property
    def id(self) -> str:
        return self.group.id

    @property
    def is_vacant(self) -> bool:
        return self.group.state is GroupState.EMPTY and not self.rebalancer.pending_ids

    def subscribed_topics(self) -> Set[str] | None:
        """None if they may be anything."""
        if self.group.members and self.group.protocol_type != embedded.PROTOCOL_TYPE:
            return None
        subscriptions = self.group.subscriptions()
        if self._last_decoded is None or self._last_decoded[0] != subscriptions:
            self._last_decoded = subscriptions, embedded.topics_in(subscriptions)
        return self._last_decoded[1]

    def resume(self, now: Now) -> None:
        """Carry on from a stored generation, giving each member a whole session to find us."""
        group = self.group
        # This is how a former consumer group is stored while its assignment is incomplete.
        is_leaderless = bool(group.members) and not group.leader_id
        for member in group.members:
            self.rebalancer.keep_alive(member, now)
            group.leader_id = group.leader_id or member.id
        if is_leaderless or len(group.members) > self._max_size:
            self.rebalancer.rebalance(now)

    def join(self, join: Join, reply: JoinReply, now: Now) -> None:
        request, member = join.request, join.member()
        # A static member that has restarted is not measured against its own former process.
        predecessor = None
        if not request.member_id:
            predecessor = self.group.members.of_instance(member.instance_id)
        if not self._has_room_for(predecessor.id if predecessor else request.member_id):
            self.rebalancer.remove(request.member_id)
            self.rebalancer.complete_join_if_ready(now)
            reply(JoinGroupResponse(error_code=ErrorCode.GROUP_MAX_SIZE_REACHED))
        elif not self._speaks(request.protocol_type, member, predecessor):
            raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        elif request.member_id in self.rebalancer.pending_ids:
            if member.instance_id is not None:
                raise ApiError(ErrorCode.UNKNOWN_SERVER_ERROR)  # Kafka has no better word for it.
            self._admit(member, request.protocol_type, reply, now)
        elif request.member_id:
            self._rejoin(member, reply, now)
        elif predecessor is not None:
            self._succeed(predecessor, member, join, reply, now)
        elif member.instance_id is None and join.version >= 4:
            # KIP-394: a client that retries its first join would otherwise add a member each time.
            self.rebalancer.expect(member.id, member.session_timeout_ms, now)
            reply(JoinGroupResponse(error_code=ErrorCode.MEMBER_ID_REQUIRED, member_id=member.id))
        else:
            self._admit(member, request.protocol_type, reply, now)

    def sync(self, request: SyncGroupRequest, reply: SyncReply, now: Now) -> None:
        group = self.group
        member = self._current(request.member_id, request.group_instance_id, request.generation_id)
        if request.protocol_type not in (None, group.protocol_type) or (
            group.protocol_name is not None
            and request.protocol_name not in (None, group.protocol_name)
        ):
            raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        if group.state is GroupState.PREPARING_REBALANCE:
            raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS)
        self.rebalancer.note_synced(member.id)
        if group.state is GroupState.STABLE:
            reply(group.sync_response(member.id))
            return
        self.rebalancer.hold_sync(member.id, reply)
        if member.id == group.leader_id:
            assignments = {each.member_id: each.assignment for each in request.assignments}
            self.rebalancer.assign(assignments, now)

    def heartbeat(self, request: HeartbeatRequest, now: Now) -> None:
        member = self._current(request.member_id, request.group_instance_id, request.generation_id)
        self.rebalancer.keep_alive(member, now)
        if self.group.state is GroupState.PREPARING_REBALANCE:
            raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS)

    def leave(self, leavers: list[MemberIdentity], now: Now) -> list[ErrorCode]:
        errors = [self._remove(leaver) for leaver in leavers]
        if ErrorCode.NONE in errors and self.group.state is not GroupState.EMPTY:
            self.rebalancer.rebalance(now)
        return errors

    def allow_commit(
        self, member_id: str, instance_id: str | None, generation: int, now: Now
    ) -> None:
        """Offsets come from the current generation, or from anyone while there are no members."""
        if generation < 0 and self.group.state is GroupState.EMPTY:
            return
        member = self._current(member_id, instance_id, generation)
        if self.group.state is GroupState.COMPLETING_REBALANCE:
            raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS)
        self.rebalancer.keep_alive(member, now)

    def allow_transactional_commit(
        self, member_id: str, instance_id: str | None, generation: int
    ) -> None:
        """A producer that names no member (before KIP-447 none could) is taken at its word."""
        anonymous = not member_id and instance_id is None
        if generation >= 0 or not (anonymous or self.group.state is GroupState.EMPTY):
            self._current(member_id, instance_id, generation)

    def _current(self, member_id: str, instance_id: str | None, generation: int) -> Member:
        member = self.group.members.identify(member_id, instance_id)
        if generation != self.group.generation:
            raise ApiError(ErrorCode.ILLEGAL_GENERATION)
        return member

    def _has_room_for(self, member_id: str) -> bool:
        # In a rebalance only those who have joined count: the others may never come back.
        preparing = self.group.state is GroupState.PREPARING_REBALANCE
        seated = self.rebalancer.joining if preparing else self.group.members
        return member_id in seated or len(seated) < self._max_size

    def _speaks(self, protocol_type: str, member: Member, predecessor: Member | None) -> bool:
        members = self.group.members
        if self.group.state is GroupState.EMPTY or (predecessor is not None and len(members) == 1):
            return bool(protocol_type and member.protocols)
        return (
            protocol_type == self.group.protocol_type
            and members.first_shared(member.protocols, predecessor) is not None
        )

    def _admit(self, member: Member, protocol_type: str, reply: JoinReply, now: Now) -> None:
        self.group.protocol_type = protocol_type
        self.rebalancer.add(member, now)
        self.rebalancer.hold_join(member.id, reply, now)

    def _rejoin(self, joined: Member, reply: JoinReply, now: Now) -> None:
        group = self.group
        member = group.members.identify(joined.id, joined.instance_id)
        updated = _updated(member, joined)
        if (
            group.state is GroupState.PREPARING_REBALANCE
            or not member.offers_the_same_as(joined)
            # This is how a leader asks for a new assignment, as when a topic has grown.
            or (group.state is GroupState.STABLE and member.id == group.leader_id)
        ):
            self._swap(member, updated)
            self.rebalancer.hold_join(member.id, reply, now)
            return
        if updated != member:
            self._swap(member, updated)
            if group.state is GroupState.STABLE:
                self._store_or_swap_back(member, updated, now)
            self.rebalancer.keep_alive(updated, now)
        reply(group.join_response(member.id))  # It missed the first reply.

    def _succeed(
        self, predecessor: Member, joined: Member, join: Join, reply: JoinReply, now: Now
    ) -> None:
        """A static member has restarted. It takes over its old assignment if that still fits."""
        group = self.group
        former_leader_id = group.leader_id
        member = _updated(predecessor, joined)
        member.is_new = False
        self._swap(predecessor, member)
        # An assignment that the leader is still working on would name the old member id.
        keeps_assignment = (
            group.state is GroupState.STABLE
            and join.request.protocol_type == group.protocol_type
            and group.members.elect_protocol(group.protocol_name) == group.protocol_name
            and self._topics_of(member) == self._topics_of(predecessor)
        )
        group.protocol_type = join.request.protocol_type
        if keeps_assignment:
            self._store_or_swap_back(predecessor, member, now)
        self.rebalancer.dismiss(predecessor.id, ErrorCode.FENCED_INSTANCE_ID)
        self.rebalancer.keep_alive(member, now)
        if not keeps_assignment:
            self.rebalancer.hold_join(member.id, reply, now)
            return
        # A stable group would ignore a new assignment, so a leader must not compute one. Before
        # KIP-814 the only way to stop it is to hide that it leads.
        response = group.join_response(member.id)
        if join.version >= 9:
            response.skip_assignment = member.id == group.leader_id
        else:
            response.leader, response.members = former_leader_id, []
        reply(response)

    def _topics_of(self, member: Member) -> set[str] | None:
        """None if the metadata is opaque.

        Equal subscriptions differ in their bytes: a new process owns no partitions, has no
        generation, and may list its topics in another order.
        """
        if self.group.protocol_type != embedded.PROTOCOL_TYPE:
            return None
        return embedded.topics_in([self.group.metadata_of(member)])

    def _store_or_swap_back(self, old: Member, new: Member, now: Now) -> None:
        try:
            self.rebalancer.store(now)
        except ApiError:
            self._swap(new, old)
            raise

    def _swap(self, old: Member, new: Member) -> None:
        self.group.members.remove(old)
        self.group.members.add(new)
        if self.group.leader_id == old.id:
            self.group.leader_id = new.id

    def _remove(self, leaver: MemberIdentity) -> ErrorCode:
        member_id, instance_id = leaver.member_id, leaver.group_instance_id
        # An administrator removes a static member by its instance id alone.
        if not member_id and (static := self.group.members.of_instance(instance_id)):
            member_id = static.id
        if member_id not in self.rebalancer.pending_ids:
            try:
                self.group.members.identify(member_id, instance_id)
            except ApiError as error:
                return error.code
        self.rebalancer.remove(member_id)
        return ErrorCode.NONE


def _updated(member: Member, joined: Member) -> Member:
    """Everything that a member says about itself replaces what the group knew."""
    return replace(
        joined, instance_id=member.instance_id, assignment=member.assignment, is_new=member.is_new
    )
