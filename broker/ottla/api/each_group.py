"""For requests that name many groups."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from ottla.api.route import Call
from ottla.groups.shard import GroupShard
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.runtime.shards import Shards
from ottla.security.acls import Kind, Op

T = TypeVar("T")

GROUP_WEIGHT = 10


async def for_each_group(
    shards: Shards[GroupShard],
    call: Call,
    op: Op,
    group_ids: Iterable[str],
    act: Callable[[GroupShard, str], T],
) -> dict[str, T | ErrorCode]:
    """Read or change each group, and return once all of that is committed.

    All actions come first, so there is one wait for a commit for each shard, not each group.
    """
    results: dict[str, T | ErrorCode] = {}
    read_from: dict[GroupShard, list[str]] = {}
    async for group_id in call.pace.over(dict.fromkeys(group_ids), GROUP_WEIGHT):
        try:
            call.access.require(op, Kind.GROUP, group_id)
            shard = shards.shard_for(group_id)
            read_from.setdefault(shard, []).append(group_id)
            results[group_id] = act(shard, group_id)
        except ApiError as error:
            results[group_id] = error.code
    for shard, its_groups in read_from.items():
        try:
            await shard.committed()
        except ApiError as error:
            results.update(dict.fromkeys(its_groups, error.code))
    return results
