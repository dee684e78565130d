"""For requests that name many groups."""

from collections.abc import Awaitable, Callable, Collection
from typing import Any, Generic, Protocol, TypeVar, cast

from ottla.api.route import Call
from ottla.groups.shard import GroupShard
from ottla.protocol.codec import encode_elements_stepwise
from ottla.protocol.codec.writer import Encoded
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.schema import Message
from ottla.runtime.shards import Shards
from ottla.security.acls import Kind, Op

ELEMENTS_PER_GROUP = 10  # What it costs to find a group, beside its members and offsets.
# A longer reply is encoded as it grows. As objects, a million offsets would take 150 MiB.
MAX_UNENCODED_GROUPS = 200


class Result(Protocol):
    error_code: int


R = TypeVar("R", bound=Result)


async def for_each_group(
    shards: Shards[GroupShard],
    call: Call,
    op: Op,
    group_ids: Collection[str],
    act: Callable[[GroupShard, str], Awaitable[R]],
    refusal: Callable[[str, ErrorCode], R],
    response_type: type[Message],
) -> list[R]:
    """Read or change each group, and return once all of that is committed.

    Every action comes before the first wait, so there is one wait for each shard, not each group.
    """
    results: _Results[R] = _Results(call, response_type)
    async for group_id in call.pace.over(dict.fromkeys(group_ids), ELEMENTS_PER_GROUP):
        shard = None
        try:
            call.access.require(op, Kind.GROUP, group_id)
            shard = shards.shard_for(group_id)
            result = await act(shard, group_id)
        except ApiError as error:
            result = refusal(group_id, error.code)
        await results.add(shard, group_id, result)
    for shard in list(filter(None, results.group_ids)):
        try:
            await shard.committed()
        except ApiError as error:
            async for group_id in call.pace.over(results.withdraw(shard)):
                await results.add(None, group_id, refusal(group_id, error.code))
    return await results.finish()


class _Results(Generic[R]):
    """In the order of the request, or shard by shard once they are encoded."""

    def __init__(self, call: Call, response_type: type[Message]) -> None:
        self.group_ids: dict[GroupShard | None, list[str]] = {}
        self._call = call
        self._response_type = response_type
        self._unencoded: dict[str, tuple[GroupShard | None, R]] = {}
        self._encoded: dict[GroupShard | None, bytearray] = {}
        self._errors: dict[int, R] = {}  # One result with each code, for the metrics.

    async def add(self, shard: GroupShard | None, group_id: str, result: R) -> None:
        self.group_ids.setdefault(shard, []).append(group_id)
        self._unencoded[group_id] = shard, result
        if len(self._unencoded) > MAX_UNENCODED_GROUPS:
            await self._encode()

    def withdraw(self, shard: GroupShard) -> list[str]:
        """Returns the shard's groups, for which the caller adds other results."""
        if shard in self._encoded:
            self._encoded[shard].clear()
        return self.group_ids.pop(shard)

    async def finish(self) -> list[Any]:
        if not self._encoded:
            return [result for _, result in self._unencoded.values()]
        await self._encode()
        data = bytearray()
        for piece in self._encoded.values():
            data += piece
            piece.clear()  # A join would hold the reply twice.
            await self._call.pace.spend(1)
        length = sum(map(len, self.group_ids.values()))
        return Encoded(length, cast(bytes, data), self._errors.values())

    async def _encode(self) -> None:
        by_shard: dict[GroupShard | None, list[R]] = {}
        for shard, result in self._unencoded.values():
            if shard in self.group_ids:  # Or else the result was withdrawn.
                by_shard.setdefault(shard, []).append(result)
                if result.error_code:
                    self._errors[result.error_code] = result
        self._unencoded = {}
        for shard, results in by_shard.items():
            steps = encode_elements_stepwise(self._response_type, self._call.version, results)
            self._encoded.setdefault(shard, bytearray()).extend(await self._call.pace.run(steps))
