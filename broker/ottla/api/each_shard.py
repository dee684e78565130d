"""For requests that list all that this broker coordinates."""

from collections.abc import Callable
from typing import TypeVar

from ottla.api.pacing import Pace
from ottla.groups.shard import GroupShard
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.runtime.shards import Shards
from ottla.transactions.shard import TransactionShard

S = TypeVar("S", GroupShard, TransactionShard)
T = TypeVar("T")


async def from_each_shard(shards: Shards[S], pace: Pace, read: Callable[[S], list[T]]) -> list[T]:
    """Returns once all that was read is committed."""
    if shards.loading:
        raise ApiError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
    read_from = []
    for shard in list(shards.loaded()):
        read_from.append((shard, its_own := read(shard)))
        await pace.spend(len(its_own))
    found: list[T] = []
    for shard, its_own in read_from:
        try:
            await shard.committed()
        except ApiError as error:
            if error.code != ErrorCode.NOT_COORDINATOR:  # Or else another broker lists these now.
                raise
        else:
            found += its_own
    return found
