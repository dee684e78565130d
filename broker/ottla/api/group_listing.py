"""ListGroups, for either kind of group, and DescribeGroups, for classic ones."""

from functools import partial
from typing import NamedTuple

from ottla.api.each_group import for_each_group
from ottla.api.each_shard import from_each_shard
from ottla.api.pacing import batches
from ottla.api.route import Call, Route
from ottla.groups.shard import GroupShard
from ottla.protocol.codec import encode_elements_stepwise
from ottla.protocol.codec.writer import Encoded
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.describe_groups import (
    DescribedGroup,
    DescribeGroupsRequest,
    DescribeGroupsResponse,
)
from ottla.protocol.messages.list_groups import ListGroupsRequest, ListGroupsResponse
from ottla.runtime.shards import Shards
from ottla.security.acls import Kind, Op

GROUPS_PER_STEP = 500
MAX_CACHED_QUERIES = 3  # For each shard. One takes about 30 bytes for each group.


def routes(shards: Shards[GroupShard]) -> list[Route]:
    return [
        Route(ListGroupsRequest, range(6), GroupLister(shards).list_groups),
        Route(DescribeGroupsRequest, range(7), partial(describe_groups, shards)),
    ]


class Query(NamedTuple):
    version: int
    states: frozenset[str]
    types: frozenset[str]


class Listing(NamedTuple):
    length: int
    data: bytes


class GroupLister:
    """Groups without members seldom change, so their part of a reply is encoded once per change."""

    def __init__(self, shards: Shards[GroupShard]) -> None:
        self._shards = shards
        # With the version of the shard's vacant groups that the listing shows.
        self._cache: dict[GroupShard, dict[Query, tuple[int, Listing]]] = {}
        self._last_data = b""

    async def list_groups(self, call: Call, request: ListGroupsRequest) -> ListGroupsResponse:
        states = {state.strip().lower() async for state in call.pace.over(request.states_filter)}
        types = {each.lower() async for each in call.pace.over(request.types_filter)}
        query = Query(call.version, frozenset(states), frozenset(types))
        self._cache = {shard: self._cache.get(shard, {}) for shard in self._shards.loaded()}
        try:
            await call.pace.expect(sum(shard.group_count() for shard in self._cache))
            listings = await from_each_shard(self._shards, partial(self._list_shard, call, query))
        except ApiError as error:
            return ListGroupsResponse(error_code=error.code)
        data = b"".join(each.data for each in listings)
        if data != self._last_data:  # Or else the replies that are being sent share one copy.
            self._last_data = data
        return ListGroupsResponse(
            groups=Encoded(sum(each.length for each in listings), self._last_data)
        )

    async def _list_shard(self, call: Call, query: Query, shard: GroupShard) -> list[Listing]:
        cache = self._cache.get(shard, {}) if call.access.may(Op.DESCRIBE) else {}
        # No pause may come between reading the two kinds, or a group could be in both or neither.
        version, occupied_ids = shard.vacant_version, shard.occupied_group_ids()
        cached_version, vacant = cache.get(query, (-1, None))
        if vacant is None or cached_version != version:
            vacant = await _encode(call, query, shard, shard.vacant_group_ids())
            cache[query] = version, vacant
            if len(cache) > MAX_CACHED_QUERIES:
                del cache[next(iter(cache))]
        return [await _encode(call, query, shard, occupied_ids), vacant]


async def _encode(call: Call, query: Query, shard: GroupShard, group_ids: list[str]) -> Listing:
    length, pieces, sees_all = 0, [], call.access.may(Op.DESCRIBE)
    for some in batches(group_ids, GROUPS_PER_STEP):
        await call.pace.spend(len(some))
        groups = [
            group
            for group in map(shard.listing, some)
            if group is not None
            and (not query.states or group.group_state.lower() in query.states)
            and (not query.types or group.group_type in query.types)
            and (sees_all or call.access.may(Op.DESCRIBE, Kind.GROUP, group.group_id))
        ]
        steps = encode_elements_stepwise(ListGroupsResponse, query.version, groups)
        pieces.append(await call.pace.run(steps))
        length += len(groups)
    return Listing(length, b"".join(pieces))


async def describe_groups(
    shards: Shards[GroupShard], call: Call, request: DescribeGroupsRequest
) -> DescribeGroupsResponse:
    async def describe(shard: GroupShard, group_id: str) -> DescribedGroup:
        if group := shard.group(group_id):
            described = group.description()
            await call.pace.spend(len(described.members))
        else:
            described = DescribedGroup(group_id=group_id, group_state="Dead")
            if call.version >= 6:  # KIP-1043.
                described.error_code = ErrorCode.GROUP_ID_NOT_FOUND
                described.error_message = f"Group {group_id} not found."
        if request.include_authorized_operations and not described.error_code:
            described.authorized_operations = call.access.operations(Kind.GROUP, group_id)
        return described

    def refusal(group_id: str, code: ErrorCode) -> DescribedGroup:
        return DescribedGroup(group_id=group_id, error_code=code)

    return DescribeGroupsResponse(
        groups=await for_each_group(
            shards, call, Op.DESCRIBE, request.groups, describe, refusal, DescribeGroupsResponse
        )
    )
