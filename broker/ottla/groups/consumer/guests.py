"""Members that speak the classic protocol in a consumer group, during a migration.

None of them leads. A join counts as a heartbeat of the new protocol, with the member's epoch for a
generation. The sync then fetches the assignment, and a heartbeat says when to join again.
"""

from ottla.groups import embedded, members
from ottla.groups.classic import Join
from ottla.groups.consumer.roster import Classic, Member, Profile
from ottla.groups.consumer.steps import Steps
from ottla.groups.deadlines import Now
from ottla.protocol.errors import ApiError, ErrorCode, MalformedFrame
from ottla.protocol.messages.consumer_protocol import ConsumerProtocolSubscription
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinGroupResponse
from ottla.protocol.messages.leave_group import MemberIdentity
from ottla.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse


def profile_of(member: members.Member, subscription: ConsumerProtocolSubscription) -> Profile:
    return Profile(
        member.instance_id,
        subscription.rack_id or None,
        member.client_id,
        member.client_host,
        member.rebalance_timeout_ms,
        frozenset(subscription.topics),
        classic=Classic(member.session_timeout_ms, tuple(member.protocols.items())),
    )


class Guests:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._roster = steps.roster

    def join(self, join: Join, now: Now) -> JoinGroupResponse:
        request, joined, steps = join.request, join.member(), self._steps
        predecessor = None if request.member_id else self._roster.of_instance(joined.instance_id)
        is_consumer = request.protocol_type == embedded.PROTOCOL_TYPE
        if not is_consumer or not self._shares_a_protocol(joined, predecessor):
            raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        if not request.member_id and joined.instance_id is None and join.version >= 4:
            return JoinGroupResponse(error_code=ErrorCode.MEMBER_ID_REQUIRED, member_id=joined.id)
        protocol_name, metadata = next(iter(joined.protocols.items()))
        try:
            subscription = embedded.read_subscription(metadata)
        except MalformedFrame as error:
            raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL) from error
        if request.member_id and joined.instance_id is not None:
            self._roster.identify(joined.id, joined.instance_id)

        steps.enrol(joined.id, profile_of(joined, subscription), predecessor, now)
        steps.assign(now)
        owned = embedded.partition_keys(subscription.owned_partitions, steps.catalog.image)
        member = steps.reconcile(joined.id, owned)
        steps.keep_alive(member, now)
        steps.note_progress(member.id)
        steps.await_progress(member, now)  # Its sync.
        return JoinGroupResponse(
            generation_id=member.holding.epoch,
            protocol_type=embedded.PROTOCOL_TYPE,
            protocol_name=protocol_name,
            member_id=member.id,
        )

    def sync(self, request: SyncGroupRequest, now: Now) -> SyncGroupResponse:
        member, classic = self._current(request)
        name, metadata = classic.protocols[0]
        if request.protocol_type not in (None, embedded.PROTOCOL_TYPE) or (
            request.protocol_name not in (None, *dict(classic.protocols))
        ):
            raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        holding = member.holding
        # A member that has partitions to give up learns which from this reply.
        if holding.epoch < self._roster.epochs.assignment and not holding.revoking:
            self._steps.await_progress(member, now)
            raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS)
        self._steps.note_progress(member.id)
        self._steps.keep_alive(member, now)
        image = self._steps.catalog.image
        return SyncGroupResponse(
            protocol_type=embedded.PROTOCOL_TYPE,
            protocol_name=request.protocol_name or name,
            assignment=embedded.write_assignment(holding.assigned, image, metadata),
        )

    def heartbeat(self, request: HeartbeatRequest, now: Now) -> None:
        self._steps.keep_alive(self._current(request)[0], now)
        self._steps.try_to_assign(now)
        roster = self._roster
        member = roster.members[request.member_id]
        holding = member.holding
        if (
            holding.epoch < roster.epochs.assignment
            or holding.revoking
            or (
                holding.is_waiting
                and all(key in holding.assigned or roster.is_free(key) for key in member.target)
            )
        ):
            self._steps.await_progress(member, now)
            raise ApiError(ErrorCode.REBALANCE_IN_PROGRESS)

    def leave(self, leavers: list[MemberIdentity], now: Now) -> list[ErrorCode]:
        """Members of either protocol: this is also how an administrator removes one."""
        errors, member_ids = [], []
        for leaver in leavers:
            static = self._roster.of_instance(leaver.group_instance_id)
            member_id = leaver.member_id or (static.id if static else "")
            try:
                member_ids.append(self._roster.identify(member_id, leaver.group_instance_id).id)
                errors.append(ErrorCode.NONE)
            except ApiError as error:
                errors.append(error.code)
        if member_ids:
            self._steps.remove(member_ids, now)
        return errors

    def _current(self, request: SyncGroupRequest | HeartbeatRequest) -> tuple[Member, Classic]:
        member = self._roster.identify(request.member_id, request.group_instance_id)
        if member.profile.classic is None:
            raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID)
        if request.generation_id != member.holding.epoch:
            raise ApiError(ErrorCode.ILLEGAL_GENERATION)
        return member, member.profile.classic

    def _shares_a_protocol(self, joined: members.Member, predecessor: Member | None) -> bool:
        """Without one that all support, the group could not become a classic one again."""
        shared = set(joined.protocols)
        for member in self._roster.members.values():
            if member.profile.classic is not None and member is not predecessor:
                shared.intersection_update(name for name, _ in member.profile.classic.protocols)
        return bool(shared)
