"""The classic group protocol: JoinGroup, SyncGroup, Heartbeat and LeaveGroup."""

from functools import partial

from ottla.api.forwarding import CHANGES_AT_ONCE
from ottla.api.pacing import batches
from ottla.api.route import Call, Route
from ottla.groups.shard import GroupShard
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.heartbeat import HeartbeatRequest, HeartbeatResponse
from ottla.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from ottla.protocol.messages.leave_group import (
    LeaveGroupRequest,
    LeaveGroupResponse,
    MemberIdentity,
    MemberResponse,
)
from ottla.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from ottla.runtime.shards import Shards
from ottla.security.acls import Kind, Op


def routes(shards: Shards[GroupShard]) -> list[Route]:
    return [
        Route(JoinGroupRequest, range(10), partial(join_group, shards)),
        Route(SyncGroupRequest, range(6), partial(sync_group, shards)),
        Route(HeartbeatRequest, range(5), partial(heartbeat, shards)),
        Route(LeaveGroupRequest, range(6), partial(leave_group, shards)),
    ]


async def join_group(
    shards: Shards[GroupShard], call: Call, request: JoinGroupRequest
) -> JoinGroupResponse:
    try:
        shard = _shard_for_member(shards, call, request.group_id)
        # Tools expect the host as Java prints an address.
        response = await shard.join(request, call.version, call.client_id, f"/{call.client_host}")
    except ApiError as error:
        response = JoinGroupResponse(error_code=error.code, member_id=request.member_id)
    if not response.protocol_name:
        response.protocol_name = None if call.version >= 7 else ""
    return response


async def sync_group(
    shards: Shards[GroupShard], call: Call, request: SyncGroupRequest
) -> SyncGroupResponse:
    if call.version >= 5 and None in (request.protocol_type, request.protocol_name):
        return SyncGroupResponse(error_code=ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    try:
        return await _shard_for_member(shards, call, request.group_id).sync(request)
    except ApiError as error:
        # The Java consumer does not expect to hear of loading here, and would throw from `poll`.
        is_loading = error.code == ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
        code = ErrorCode.REBALANCE_IN_PROGRESS if is_loading else error.code
        return SyncGroupResponse(error_code=code)


async def heartbeat(
    shards: Shards[GroupShard], call: Call, request: HeartbeatRequest
) -> HeartbeatResponse:
    try:
        _shard_for_member(shards, call, request.group_id).heartbeat(request)
    except ApiError as error:
        # Loading takes nothing from a member's session, and an error would make it rejoin.
        if error.code != ErrorCode.COORDINATOR_LOAD_IN_PROGRESS:
            return HeartbeatResponse(error_code=error.code)
    return HeartbeatResponse()


async def leave_group(
    shards: Shards[GroupShard], call: Call, request: LeaveGroupRequest
) -> LeaveGroupResponse:
    batched = call.version >= 3
    leavers = request.members if batched else [MemberIdentity(member_id=request.member_id)]
    errors: list[ErrorCode] = []
    try:
        for some in batches(leavers, CHANGES_AT_ONCE) if leavers else [leavers]:
            await call.pace.spend(len(some))
            shard = _shard_for_member(shards, call, request.group_id)
            errors += await shard.leave(request.group_id, some)
    except ApiError as error:
        return LeaveGroupResponse(error_code=error.code)
    if not batched:
        return LeaveGroupResponse(error_code=errors[0])
    return LeaveGroupResponse(
        members=[
            MemberResponse(
                member_id=leavers[position].member_id,
                group_instance_id=leavers[position].group_instance_id,
                error_code=errors[position],
            )
            async for position in call.pace.over(range(len(leavers)))
        ]
    )


def _shard_for_member(shards: Shards[GroupShard], call: Call, group_id: str) -> GroupShard:
    """The empty group id may hold offsets, but not members."""
    call.access.require(Op.READ, Kind.GROUP, group_id)
    if not group_id:
        raise ApiError(ErrorCode.INVALID_GROUP_ID)
    return shards.shard_for(group_id)
