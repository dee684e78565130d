"""Committing and fetching offsets. The latest versions name a topic by its id."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import NamedTuple
from uuid import UUID

from msgspec.structs import asdict

from ottla.api.each_group import for_each_group
from ottla.api.route import Call, Route
from ottla.groups.offsets import CommittedOffset, Offsets, TopicPartition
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
from ottla.protocol.messages.offset_fetch import (
    OffsetFetchRequest,
    OffsetFetchResponse,
    OffsetFetchResponseGroup,
    OffsetFetchResponsePartition,
    OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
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
NO_OFFSET = CommittedOffset(NO_UUID, offset=-1, leader_epoch=-1, metadata="")


class TopicKey(NamedTuple):
    """A topic as a message names it. Each version has just one of the two fields."""

    name: str
    id: UUID = NO_UUID


# The partitions asked for, each once and in order. None asks for all that have an offset.
Wanted = dict[TopicKey, dict[int, None]] | None

# Makes sure that a group's partition is part of a transaction, or raises ApiError. Takes the group
# id, the transactional id, the producer's id and epoch, and whether to add the partition.
Admit = Callable[[str, str, int, int, bool], Awaitable[None]]


def routes(shards: Shards[GroupShard], view: MetadataView, admit: Admit) -> list[Route]:
    in_transaction = partial(commit_offsets_in_transaction, shards, view, admit)
    return [
        Route(OffsetCommitRequest, range(2, 11), partial(commit_offsets, shards, view)),
        Route(TxnOffsetCommitRequest, range(7), in_transaction),
        Route(OffsetFetchRequest, range(1, 11), partial(fetch_offsets, shards, view)),
    ]


class Commit:
    """The offsets of one request, and the error code for each."""

    def __init__(
        self,
        image: ClusterImage,
        access: Access,
        request: OffsetCommitRequest | TxnOffsetCommitRequest,
        by_id: bool,
    ) -> None:
        # In the order of the request: each topic, with the code of each of its partitions.
        self.codes: list[tuple[TopicKey, dict[int, ErrorCode]]] = []
        self.known: list[tuple[TopicPartition, CommittedOffset, dict[int, ErrorCode]]] = []
        refusal = _refusal_of_all(access, request)
        for asked in request.topics:
            key = TopicKey(asked.name, asked.topic_id)
            topic = image.topics_by_id.get(key.id) if by_id else image.topics.get(key.name)
            codes: dict[int, ErrorCode] = {}
            self.codes.append((key, codes))
            for partition in asked.partitions:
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
                    self.known.append((TopicPartition(topic.name, index), committed, codes))

    def acceptable_to(self, shard: GroupShard) -> Offsets:
        offsets: Offsets = {}
        for key, committed, codes in self.known:
            if shard.accepts_metadata(committed.metadata):
                offsets[key] = committed
            else:
                codes[key.partition] = ErrorCode.OFFSET_METADATA_TOO_LARGE
        return offsets

    def refuse(self, code: ErrorCode) -> None:
        for key, _, codes in self.known:
            codes[key.partition] = code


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
    commit = Commit(
        view.image, call.access, request, by_id=call.version >= FIRST_VERSION_WITH_TOPIC_IDS
    )
    try:
        if commit.known:
            shard = shards.shard_for(request.group_id)
            await shard.commit_offsets(request, commit.acceptable_to(shard), call.version)
    except ApiError as error:
        too_new = error.code == ErrorCode.GROUP_ID_NOT_FOUND and call.version < 9
        commit.refuse(ErrorCode.ILLEGAL_GENERATION if too_new else error.code)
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
            for key, codes in commit.codes
        ]
    )


async def commit_offsets_in_transaction(
    shards: Shards[GroupShard],
    view: MetadataView,
    admit: Admit,
    call: Call,
    request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse:
    commit = Commit(view.image, call.access, request, by_id=call.version >= 6)
    try:
        if commit.known:
            if not request.group_id:
                raise ApiError(ErrorCode.INVALID_GROUP_ID)
            producer = (request.producer_id, request.producer_epoch)
            await admit(request.group_id, request.transactional_id, *producer, call.version >= 5)
            # Nothing may wait from here to the append, or the transaction could end in between.
            shard = shards.shard_for(request.group_id)
            await shard.commit_offsets_in_transaction(request, commit.acceptable_to(shard))
    except ApiError as error:
        commit.refuse(_transactional_error(error.code, call.version))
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
            for key, codes in commit.codes
        ]
    )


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


async def fetch_offsets(
    shards: Shards[GroupShard], view: MetadataView, call: Call, request: OffsetFetchRequest
) -> OffsetFetchResponse:
    wanted = _wanted_by_group(request, call.version)
    senders = {group.group_id: (group.member_id, group.member_epoch) for group in request.groups}

    def read(shard: GroupShard, group_id: str) -> list[OffsetFetchResponseTopics]:
        if group_id in senders:
            shard.allow_fetch(group_id, *senders[group_id])
        topics = wanted[group_id]
        if topics is None:
            stored = _all_offsets(shard, group_id, request.require_stable)
            return [topic for topic in stored if call.access.may_describe_topic(topic.name)]
        answers = []
        for key, indexes in topics.items():
            name = key.name
            if call.version >= FIRST_VERSION_WITH_TOPIC_IDS:
                if key.id not in view.image.topics_by_id:
                    answers.append(_refused_topic(key, indexes, ErrorCode.UNKNOWN_TOPIC_ID))
                    continue
                name = view.image.topics_by_id[key.id].name
            if not call.access.may_describe_topic(name):
                answers.append(_refused_topic(key, indexes, ErrorCode.TOPIC_AUTHORIZATION_FAILED))
                continue
            partitions = [
                _fetch(shard, group_id, TopicPartition(name, index), request.require_stable)
                for index in indexes
            ]
            answers.append(
                OffsetFetchResponseTopics(name=name, topic_id=key.id, partitions=partitions)
            )
        return answers

    groups = [
        OffsetFetchResponseGroup(group_id=group_id, error_code=_fetch_error(result))
        if isinstance(result, ErrorCode)
        else OffsetFetchResponseGroup(group_id=group_id, topics=result)
        for group_id, result in (
            await for_each_group(shards, call, Op.DESCRIBE, wanted, read)
        ).items()
    ]
    if call.version >= 8:
        return OffsetFetchResponse(groups=groups)
    [group] = groups
    if group.error_code and call.version < 2:  # There is no field for the group's error yet.
        group.topics = [
            _refused_topic(key, indexes, group.error_code)
            for key, indexes in (wanted[group.group_id] or {}).items()
        ]
    return _single_group_response(group)


def _wanted_by_group(request: OffsetFetchRequest, version: int) -> dict[str, Wanted]:
    """Repeats are merged, or a small request could ask for the same offsets a million times."""
    if version < 8:
        if request.topics is None:
            return {request.group_id: None}
        asked = [(TopicKey(topic.name), topic.partition_indexes) for topic in request.topics]
        return {request.group_id: _merge({}, asked)}
    wanted: dict[str, Wanted] = {}
    for group in request.groups:
        so_far = wanted.get(group.group_id, {})
        if group.topics is None or so_far is None:
            wanted[group.group_id] = None
        else:
            asked = [(TopicKey(t.name, t.topic_id), t.partition_indexes) for t in group.topics]
            wanted[group.group_id] = _merge(so_far, asked)
    return wanted


def _merge(
    topics: dict[TopicKey, dict[int, None]], asked: list[tuple[TopicKey, list[int]]]
) -> Wanted:
    for key, indexes in asked:
        topics.setdefault(key, {}).update(dict.fromkeys(indexes))
    return topics


def _fetch(
    shard: GroupShard, group_id: str, partition: TopicPartition, require_stable: bool
) -> OffsetFetchResponsePartitions:
    # KIP-447: starting from the older offset would repeat what the transaction is about to commit.
    if require_stable and shard.is_unstable(group_id, partition):
        return _fetched(partition.partition, NO_OFFSET, ErrorCode.UNSTABLE_OFFSET_COMMIT)
    return _fetched(partition.partition, shard.offset(group_id, partition) or NO_OFFSET)


def _all_offsets(
    shard: GroupShard, group_id: str, require_stable: bool
) -> list[OffsetFetchResponseTopics]:
    topics: dict[TopicKey, list[OffsetFetchResponsePartitions]] = {}
    for partition, committed in (
        it for page in shard.offset_pages(group_id) for it in page.items()
    ):
        fetched = _fetch(shard, group_id, partition, require_stable)
        topics.setdefault(TopicKey(partition.topic, committed.topic_id), []).append(fetched)
    return [
        OffsetFetchResponseTopics(name=key.name, topic_id=key.id, partitions=partitions)
        for key, partitions in topics.items()
    ]


def _refused_topic(key: TopicKey, indexes: Iterable[int], code: int) -> OffsetFetchResponseTopics:
    partitions = [_fetched(index, NO_OFFSET, code) for index in indexes]
    return OffsetFetchResponseTopics(name=key.name, topic_id=key.id, partitions=partitions)


def _fetched(
    index: int, committed: CommittedOffset, code: int = ErrorCode.NONE
) -> OffsetFetchResponsePartitions:
    return OffsetFetchResponsePartitions(
        partition_index=index,
        committed_offset=committed.offset,
        committed_leader_epoch=committed.leader_epoch,
        metadata=committed.metadata,
        error_code=code,
    )


def _fetch_error(code: ErrorCode) -> ErrorCode:
    # Older Java consumers give up on COORDINATOR_NOT_AVAILABLE here, but retry NOT_COORDINATOR.
    return ErrorCode.NOT_COORDINATOR if code == ErrorCode.COORDINATOR_NOT_AVAILABLE else code


def _single_group_response(group: OffsetFetchResponseGroup) -> OffsetFetchResponse:
    """The same answer in the layout from before version 8."""
    return OffsetFetchResponse(
        error_code=group.error_code,
        topics=[
            OffsetFetchResponseTopic(
                name=topic.name,
                partitions=[
                    OffsetFetchResponsePartition(**asdict(partition))
                    for partition in topic.partitions
                ],
            )
            for topic in group.topics
        ],
    )
