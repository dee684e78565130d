"""OffsetCommit and TxnOffsetCommit. The latest versions name a topic by its id."""

from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from typing import NamedTuple
from uuid import UUID

from ottla.api import offset_fetch
from ottla.api.pacing import batches
from ottla.api.route import Call, Route
from ottla.groups.offsets import OFFSETS_PER_STEP, CommittedOffset, Offsets, TopicPartition
from ottla.groups.shard import GroupShard
from ottla.metadata.image import ClusterImage
from ottla.metadata.view import MetadataView
from ottla.protocol import NO_UUID
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitResponse,
    OffsetCommitResponsePartition,
    OffsetCommitResponseTopic,
)
from ottla.protocol.messages.txn_offset_commit import (
    TxnOffsetCommitRequest,
    TxnOffsetCommitResponse,
    TxnOffsetCommitResponsePartition,
    TxnOffsetCommitResponseTopic,
)
from ottla.runtime.shards import Shards
from ottla.security.access import Access
from ottla.security.acls import Kind, Op

FIRST_VERSION_WITH_TOPIC_IDS = 10
# Each key repeats the group id, so a small request could build gigabytes of records at once.
GROUP_ID_CHARS_PER_STEP = 2 << 20
PARTITIONS_PER_STEP = 100  # Commits are frequent, and pacing each partition would slow them.


class TopicKey(NamedTuple):
    """A topic as a message names it. Each version has just one of the two fields."""

    name: str
    id: UUID = NO_UUID


# An offset for a partition that exists, and the codes of its topic.
Known = tuple[TopicPartition, CommittedOffset, dict[int, ErrorCode]]

# Makes sure that a group's partition is part of a transaction, or raises ApiError. Takes the group
# id, the transactional id, the producer's id and epoch, and whether to add the partition.
Admit = Callable[[str, str, int, int, bool], Awaitable[None]]


def routes(shards: Shards[GroupShard], view: MetadataView, admit: Admit) -> list[Route]:
    in_transaction = partial(commit_offsets_in_transaction, shards, view, admit)
    return [
        Route(OffsetCommitRequest, range(2, 11), partial(commit_offsets, shards, view)),
        Route(TxnOffsetCommitRequest, range(7), in_transaction),
        *offset_fetch.routes(shards, view),
    ]


class Commit:
    """The offsets of one request, and the error code for each."""

    def __init__(self, call: Call, request: OffsetCommitRequest | TxnOffsetCommitRequest) -> None:
        # In the order of the request: each topic, with the code of each of its partitions.
        self.codes: list[tuple[TopicKey, dict[int, ErrorCode]]] = []
        self._call = call
        self._request = request
        self._known: list[Known] = []

    async def check(self, image: ClusterImage, by_id: bool) -> None:
        access, pace = self._call.access, self._call.pace
        refusal = _refusal_of_all(access, self._request)
        checked = count(1)
        for asked in self._request.topics:
            await pace.spend(1)
            key = TopicKey(asked.name, asked.topic_id)
            topic = image.topics_by_id.get(key.id) if by_id else image.topics.get(key.name)
            codes: dict[int, ErrorCode] = {}
            self.codes.append((key, codes))
            for partition in asked.partitions:
                if not next(checked) % PARTITIONS_PER_STEP:
                    await pace.spend(PARTITIONS_PER_STEP)
                index = partition.partition_index
                if refusal:
                    codes[index] = refusal
                elif topic is None and by_id:
                    codes[index] = ErrorCode.UNKNOWN_TOPIC_ID
                elif not access.may(Op.READ, Kind.TOPIC, topic.name if topic else key.name):
                    codes[index] = ErrorCode.TOPIC_AUTHORIZATION_FAILED
                elif topic is None or not 0 <= index < len(topic.partitions):
                    codes[index] = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
                else:
                    codes[index] = ErrorCode.NONE
                    committed = CommittedOffset(
                        topic.id,
                        partition.committed_offset,
                        partition.committed_leader_epoch,
                        partition.committed_metadata or "",
                    )
                    self._known.append((TopicPartition(topic.name, index), committed, codes))

    async def store(
        self,
        find_shard: Callable[[], Awaitable[GroupShard]],
        write: Callable[[GroupShard, Offsets], Awaitable[None]],
        translate: Callable[[ErrorCode, int], ErrorCode],
    ) -> None:
        """Nothing waits between `find_shard` and `write`. After a failure no more is stored."""
        size = min(OFFSETS_PER_STEP, GROUP_ID_CHARS_PER_STEP // (len(self._request.group_id) + 1))
        for number, batch in enumerate(batches(self._known, size)):
            if number:
                await self._call.pace.pause()
            try:
                shard = await find_shard()
                await write(shard, _acceptable(shard, batch))
            except ApiError as error:
                for key, _, codes in self._known[number * size :]:
                    codes[key.partition] = translate(error.code, self._call.version)
                return


def _acceptable(shard: GroupShard, batch: list[Known]) -> Offsets:
    offsets: Offsets = {}
    for key, committed, codes in batch:
        if shard.accepts_metadata(committed.metadata):
            offsets[key] = committed
        else:
            codes[key.partition] = ErrorCode.OFFSET_METADATA_TOO_LARGE
    return offsets


def _refusal_of_all(
    access: Access, request: OffsetCommitRequest | TxnOffsetCommitRequest
) -> ErrorCode:
    try:
        if isinstance(request, TxnOffsetCommitRequest):
            access.require(Op.WRITE, Kind.TRANSACTIONAL_ID, request.transactional_id)
        access.require(Op.READ, Kind.GROUP, request.group_id)
    except ApiError as error:
        return error.code
    return ErrorCode.NONE


async def commit_offsets(
    shards: Shards[GroupShard], view: MetadataView, call: Call, request: OffsetCommitRequest
) -> OffsetCommitResponse:
    async def find_shard() -> GroupShard:
        return shards.shard_for(request.group_id)

    commit = Commit(call, request)
    await commit.check(view.image, by_id=call.version >= FIRST_VERSION_WITH_TOPIC_IDS)
    await commit.store(
        find_shard,
        lambda shard, offsets: shard.commit_offsets(request, offsets, call.version),
        _commit_error,
    )
    return OffsetCommitResponse(
        topics=[
            OffsetCommitResponseTopic(
                name=key.name,
                topic_id=key.id,
                partitions=[
                    OffsetCommitResponsePartition(partition_index=index, error_code=code)
                    for index, code in codes.items()
                ],
            )
            async for key, codes in call.pace.over(commit.codes)
        ]
    )


async def commit_offsets_in_transaction(
    shards: Shards[GroupShard],
    view: MetadataView,
    admit: Admit,
    call: Call,
    request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse:
    async def admitted_shard() -> GroupShard:
        if not request.group_id:
            raise ApiError(ErrorCode.INVALID_GROUP_ID)
        producer = (request.producer_id, request.producer_epoch)
        await admit(request.group_id, request.transactional_id, *producer, call.version >= 5)
        # Nothing may wait from here to the append, or the transaction could end in between.
        return shards.shard_for(request.group_id)

    commit = Commit(call, request)
    await commit.check(view.image, by_id=call.version >= 6)
    await commit.store(
        admitted_shard,
        lambda shard, offsets: shard.commit_offsets_in_transaction(request, offsets),
        _transactional_error,
    )
    return TxnOffsetCommitResponse(
        topics=[
            TxnOffsetCommitResponseTopic(
                name=key.name,
                topic_id=key.id,
                partitions=[
                    TxnOffsetCommitResponsePartition(partition_index=index, error_code=code)
                    for index, code in codes.items()
                ],
            )
            async for key, codes in call.pace.over(commit.codes)
        ]
    )


def _commit_error(code: ErrorCode, version: int) -> ErrorCode:
    is_too_new = code == ErrorCode.GROUP_ID_NOT_FOUND and version < 9
    return ErrorCode.ILLEGAL_GENERATION if is_too_new else code


def _transactional_error(code: ErrorCode, version: int) -> ErrorCode:
    """The nearest code that a client of this version knows."""
    match code:
        case ErrorCode.PRODUCER_FENCED:
            return ErrorCode.INVALID_PRODUCER_EPOCH
        case ErrorCode.COORDINATOR_LOAD_IN_PROGRESS if version < 2:
            return ErrorCode.COORDINATOR_NOT_AVAILABLE
        case ErrorCode.TRANSACTION_ABORTABLE if version < 4:
            return ErrorCode.INVALID_TXN_STATE
        case ErrorCode.GROUP_ID_NOT_FOUND | ErrorCode.STALE_MEMBER_EPOCH if version < 6:
            return ErrorCode.ILLEGAL_GENERATION
    return code
