"""For requests that list all that this broker coordinates."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from ottla.groups.shard import GroupShard
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.runtime.shards import Shards
from ottla.transactions.shard import TransactionShard

S = TypeVar("S", GroupShard, TransactionShard)
T = TypeVar("T")


async def from_each_shard(shards: Shards[S], read: Callable[[S], Awaitable[list[T]]]) -> list[T]:
    """Returns once all that was read is committed."""
    if shards.loading:
        raise ApiError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
    by_shard = {shard: await read(shard) for shard in shards.loaded()}
    found: list[T] = []
    for shard, its_own in by_shard.items():
        try:
            await shard.committed()
        except ApiError as error:
            if error.code != ErrorCode.NOT_COORDINATOR:  # Or else another broker lists these now.
                raise
        else:
            found += its_own
    # A shard that came to this broker meanwhile would be missing from every broker's list.
    if shards.loading or any(shard not in by_shard for shard in shards.loaded()):
        raise ApiError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
    return found
