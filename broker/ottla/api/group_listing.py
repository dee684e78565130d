"""ListGroups, for either kind of group, and DescribeGroups, for classic ones."""

from functools import partial

from ottla.api.each_group import for_each_group
from ottla.api.each_shard import from_each_shard
from ottla.api.route import Call, Route
from ottla.groups.shard import GroupShard
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.describe_groups import (
    DescribedGroup,
    DescribeGroupsRequest,
    DescribeGroupsResponse,
)
from ottla.protocol.messages.list_groups import ListGroupsRequest, ListGroupsResponse
from ottla.runtime.shards import Shards
from ottla.security.acls import Kind, Op


def routes(shards: Shards[GroupShard]) -> list[Route]:
    return [
        Route(ListGroupsRequest, range(6), partial(list_groups, shards)),
        Route(DescribeGroupsRequest, range(7), partial(describe_groups, shards)),
    ]


async def list_groups(
    shards: Shards[GroupShard], call: Call, request: ListGroupsRequest
) -> ListGroupsResponse:
    try:
        listed = await from_each_shard(shards, call.pace, GroupShard.listings)
    except ApiError as error:
        return ListGroupsResponse(error_code=error.code)
    states = {state.strip().lower() for state in request.states_filter}
    types = {group_type.lower() for group_type in request.types_filter}
    sees_all = call.access.may(Op.DESCRIBE)
    return ListGroupsResponse(
        groups=[
            group
            async for group in call.pace.over(listed)
            if (not states or group.group_state.lower() in states)
            and (not types or group.group_type in types)
            and (sees_all or call.access.may(Op.DESCRIBE, Kind.GROUP, group.group_id))
        ]
    )


async def describe_groups(
    shards: Shards[GroupShard], call: Call, request: DescribeGroupsRequest
) -> DescribeGroupsResponse:
    def describe(shard: GroupShard, group_id: str) -> DescribedGroup:
        if group := shard.group(group_id):
            described = group.description()
        else:
            described = DescribedGroup(group_id=group_id, group_state="Dead")
            if call.version >= 6:  # KIP-1043.
                described.error_code = ErrorCode.GROUP_ID_NOT_FOUND
                described.error_message = f"Group {group_id} not found."
        if request.include_authorized_operations and not described.error_code:
            described.authorized_operations = call.access.operations(Kind.GROUP, group_id)
        return described

    results = await for_each_group(shards, call, Op.DESCRIBE, request.groups, describe)
    return DescribeGroupsResponse(
        groups=[
            DescribedGroup(group_id=group_id, error_code=result)
            if isinstance(result, ErrorCode)
            else result
            async for group_id, result in call.pace.over(results.items())
        ]
    )
