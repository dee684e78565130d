"""DeleteGroups and OffsetDelete. Neither takes anything from under a member."""

from functools import partial

from ottla.api.each_group import for_each_group
from ottla.api.pacing import batches
from ottla.api.route import Call, Route
from ottla.groups.offsets import OFFSETS_PER_STEP, TopicPartition
from ottla.groups.shard import GroupShard
from ottla.metadata.view import MetadataView
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.delete_groups import (
    DeletableGroupResult,
    DeleteGroupsRequest,
    DeleteGroupsResponse,
)
from ottla.protocol.messages.offset_delete import (
    OffsetDeleteRequest,
    OffsetDeleteResponse,
    OffsetDeleteResponsePartition,
    OffsetDeleteResponseTopic,
)
from ottla.runtime.shards import Shards
from ottla.security.acls import Kind, Op


def routes(shards: Shards[GroupShard], view: MetadataView) -> list[Route]:
    return [
        Route(DeleteGroupsRequest, range(4), partial(delete_groups, shards)),
        Route(OffsetDeleteRequest, range(1), partial(delete_offsets, shards, view)),
    ]


async def delete_groups(
    shards: Shards[GroupShard], call: Call, request: DeleteGroupsRequest
) -> DeleteGroupsResponse:
    async def delete(shard: GroupShard, group_id: str) -> DeletableGroupResult:
        while not shard.delete_group(group_id):
            await call.pace.pause()
        return result(group_id, ErrorCode.NONE)

    def result(group_id: str, code: ErrorCode) -> DeletableGroupResult:
        return DeletableGroupResult(group_id=group_id, error_code=code)

    return DeleteGroupsResponse(
        results=await for_each_group(
            shards, call, Op.DELETE, request.groups_names, delete, result, DeleteGroupsResponse
        )
    )


async def delete_offsets(
    shards: Shards[GroupShard], view: MetadataView, call: Call, request: OffsetDeleteRequest
) -> OffsetDeleteResponse:
    if not call.access.may(Op.DELETE, Kind.GROUP, request.group_id):
        return OffsetDeleteResponse(error_code=ErrorCode.GROUP_AUTHORIZATION_FAILED)
    if not request.group_id:
        return OffsetDeleteResponse(error_code=ErrorCode.INVALID_GROUP_ID)
    codes: dict[str, dict[int, ErrorCode]] = {}
    known: dict[TopicPartition, None] = {}
    async for asked in call.pace.over(request.topics):
        topic = view.image.topics.get(asked.name)
        async for partition in call.pace.over(asked.partitions):
            index = partition.partition_index
            codes.setdefault(asked.name, {})[index] = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
            if not call.access.may(Op.READ, Kind.TOPIC, asked.name):
                codes[asked.name][index] = ErrorCode.TOPIC_AUTHORIZATION_FAILED
            elif topic is not None and 0 <= index < len(topic.partitions):
                known[TopicPartition(topic.name, index)] = None
    kept: set[TopicPartition] = set()
    try:
        # Even with nothing to delete, the reply says whether the group exists.
        for some in batches(list(known), OFFSETS_PER_STEP) if known else [[]]:
            await call.pace.spend(len(some))
            shard = shards.shard_for(request.group_id)
            in_use = await shard.delete_offsets(request.group_id, some)
            kept.update(each for each in some if each.topic in in_use)
    except ApiError as error:
        return OffsetDeleteResponse(error_code=error.code)
    async for name, index in call.pace.over(known):
        is_kept = (name, index) in kept
        codes[name][index] = ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC if is_kept else ErrorCode.NONE
    return OffsetDeleteResponse(
        topics=[
            OffsetDeleteResponseTopic(
                name=name,
                partitions=[
                    OffsetDeleteResponsePartition(partition_index=index, error_code=code)
                    async for index, code in call.pace.over(its_codes.items())
                ],
            )
            async for name, its_codes in call.pace.over(codes.items())
        ]
    )
