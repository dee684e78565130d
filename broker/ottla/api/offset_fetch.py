"""OffsetFetch. The latest version names a topic by its id."""

from collections.abc import Collection
from functools import partial
from uuid import UUID

from msgspec.structs import asdict

from ottla.api.each_group import for_each_group
from ottla.api.pacing import Pace
from ottla.api.route import Call, Route
from ottla.groups.offsets import CommittedOffset, TopicPartition
from ottla.groups.shard import GroupShard
from ottla.metadata.view import MetadataView
from ottla.protocol import NO_UUID
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.offset_fetch import (
    OffsetFetchRequest,
    OffsetFetchRequestGroup,
    OffsetFetchRequestTopics,
    OffsetFetchResponse,
    OffsetFetchResponseGroup,
    OffsetFetchResponsePartition,
    OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
)
from ottla.runtime.shards import Shards
from ottla.security.acls import Op

FIRST_BATCHED_VERSION = 8
FIRST_VERSION_WITH_TOPIC_IDS = 10
NO_OFFSET = CommittedOffset(NO_UUID, offset=-1, leader_epoch=-1, metadata="")

# The partitions asked for, each once and in order. Each version has either the name or the id.
Wanted = dict[tuple[str, UUID], dict[int, None]]


def routes(shards: Shards[GroupShard], view: MetadataView) -> list[Route]:
    return [Route(OffsetFetchRequest, range(1, 11), partial(fetch_offsets, shards, view))]


async def fetch_offsets(
    shards: Shards[GroupShard], view: MetadataView, call: Call, request: OffsetFetchRequest
) -> OffsetFetchResponse:
    asked = await _asked_by_group(call, request)

    async def read(shard: GroupShard, group_id: str) -> OffsetFetchResponseGroup:
        group, reader = asked[group_id], _Reader(call, shard, group_id, request.require_stable)
        shard.allow_fetch(group_id, group.member_id, group.member_epoch)
        if group.topics is None:
            topics = await reader.all_topics()
        else:
            topics = await reader.topics(view, await _merged(call.pace, group.topics))
        return OffsetFetchResponseGroup(group_id=group_id, topics=topics)

    groups = await for_each_group(
        shards, call, Op.DESCRIBE, asked, read, _refused_group, OffsetFetchResponse
    )
    if call.version >= FIRST_BATCHED_VERSION:
        return OffsetFetchResponse(groups=groups)
    [group] = groups
    if group.error_code and call.version < 2:  # There is no field for the group's error yet.
        wanted = await _merged(call.pace, asked[group.group_id].topics or [])
        group.topics = [
            await _refused_topic(call.pace, *key, indexes, group.error_code)
            for key, indexes in wanted.items()
        ]
    return await _single_group_response(call.pace, group)


class _Reader:
    """Of one group's offsets."""

    def __init__(self, call: Call, shard: GroupShard, group_id: str, require_stable: bool) -> None:
        self._call = call
        self._shard = shard
        self._group_id = group_id
        self._require_stable = require_stable

    async def all_topics(self) -> list[OffsetFetchResponseTopics]:
        topics: dict[tuple[str, int], tuple[UUID, dict[int, OffsetFetchResponsePartitions]]] = {}
        for page in self._shard.offset_pages(self._group_id):
            for partition, committed in page.items():
                if (key := (partition.topic, committed.topic_id.int)) not in topics:
                    topics[key] = committed.topic_id, {}
                topics[key][1][partition.partition] = self._answer(partition, committed)
            await self._call.pace.spend(len(page))
        return [
            OffsetFetchResponseTopics(name=name, topic_id=topic_id, partitions=[*answers.values()])
            async for (name, _), (topic_id, answers) in self._call.pace.over(topics.items())
            if self._call.access.may_describe_topic(name)
        ]

    async def topics(self, view: MetadataView, wanted: Wanted) -> list[OffsetFetchResponseTopics]:
        call, answers = self._call, []
        async for (name, topic_id), indexes in call.pace.over(wanted.items()):
            refuse = partial(_refused_topic, call.pace, name, topic_id, indexes)
            if call.version >= FIRST_VERSION_WITH_TOPIC_IDS:
                if topic_id not in view.image.topics_by_id:
                    answers.append(await refuse(ErrorCode.UNKNOWN_TOPIC_ID))
                    continue
                name = view.image.topics_by_id[topic_id].name
            if not call.access.may_describe_topic(name):
                answers.append(await refuse(ErrorCode.TOPIC_AUTHORIZATION_FAILED))
                continue
            answer = OffsetFetchResponseTopics(name=name, topic_id=topic_id)
            async for index in call.pace.over(indexes):
                partition = TopicPartition(name, index)
                committed = self._shard.offset(self._group_id, partition) or NO_OFFSET
                answer.partitions.append(self._answer(partition, committed))
            answers.append(answer)
        return answers

    def _answer(
        self, partition: TopicPartition, committed: CommittedOffset
    ) -> OffsetFetchResponsePartitions:
        # KIP-447: the older offset would repeat what a transaction is about to commit.
        if self._require_stable and self._shard.is_unstable(self._group_id, partition):
            return _fetched(partition.partition, NO_OFFSET, ErrorCode.UNSTABLE_OFFSET_COMMIT)
        return _fetched(partition.partition, committed)


async def _asked_by_group(
    call: Call, request: OffsetFetchRequest
) -> dict[str, OffsetFetchRequestGroup]:
    """Repeats are merged, or a small request could ask for the same offsets a million times."""
    if call.version < FIRST_BATCHED_VERSION:
        only = OffsetFetchRequestGroup(group_id=request.group_id, topics=None)
        if request.topics is not None:
            only.topics = [
                OffsetFetchRequestTopics(name=each.name, partition_indexes=each.partition_indexes)
                async for each in call.pace.over(request.topics)
            ]
        return {request.group_id: only}
    asked: dict[str, OffsetFetchRequestGroup] = {}
    async for group in call.pace.over(request.groups):
        if (earlier := asked.get(group.group_id)) is not None:
            if earlier.topics is not None and group.topics is not None:
                earlier.topics += group.topics
                group.topics = earlier.topics
            else:
                group.topics = None
        asked[group.group_id] = group
    return asked


async def _merged(pace: Pace, topics: list[OffsetFetchRequestTopics]) -> Wanted:
    wanted: Wanted = {}
    async for topic in pace.over(topics):
        indexes = wanted.setdefault((topic.name, topic.topic_id), {})
        indexes.update(dict.fromkeys(topic.partition_indexes))
    return wanted


def _refused_group(group_id: str, code: ErrorCode) -> OffsetFetchResponseGroup:
    # Older Java consumers give up on COORDINATOR_NOT_AVAILABLE here, but retry NOT_COORDINATOR.
    if code == ErrorCode.COORDINATOR_NOT_AVAILABLE:
        code = ErrorCode.NOT_COORDINATOR
    return OffsetFetchResponseGroup(group_id=group_id, error_code=code)


async def _refused_topic(
    pace: Pace, name: str, topic_id: UUID, indexes: Collection[int], code: int
) -> OffsetFetchResponseTopics:
    partitions = [_fetched(index, NO_OFFSET, code) async for index in pace.over(indexes)]
    return OffsetFetchResponseTopics(name=name, topic_id=topic_id, partitions=partitions)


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


async def _single_group_response(
    pace: Pace, group: OffsetFetchResponseGroup
) -> OffsetFetchResponse:
    """The same answer in the layout from before version 8."""
    return OffsetFetchResponse(
        error_code=group.error_code,
        topics=[
            OffsetFetchResponseTopic(
                name=topic.name,
                partitions=[
                    OffsetFetchResponsePartition(**asdict(partition))
                    async for partition in pace.over(topic.partitions)
                ],
            )
            async for topic in pace.over(group.topics)
        ],
    )
