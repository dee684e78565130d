"""DeleteRecords. A partition's new start goes into the metadata, so no failover can undo it."""

from functools import partial

from ottla.api.forwarding import CHANGES_AT_ONCE, MIN_TIMEOUT_MS
from ottla.api.lookup import Lookup
from ottla.api.pacing import batches
from ottla.api.route import Call, Route
from ottla.metadata.channel import ControllerChannel
from ottla.metadata.requests import NewStart, RaiseStarts
from ottla.metadata.topic_rules import INTERNAL_TOPICS
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsPartitionResult,
    DeleteRecordsRequest,
    DeleteRecordsResponse,
    DeleteRecordsTopicResult,
)
from ottla.security.acls import Kind, Op

HIGH_WATERMARK = -1


def route(lookup: Lookup, channel: ControllerChannel) -> Route:
    return Route(DeleteRecordsRequest, range(3), partial(delete_records, lookup, channel))


async def delete_records(
    lookup: Lookup, channel: ControllerChannel, call: Call, request: DeleteRecordsRequest
) -> DeleteRecordsResponse:
    response = DeleteRecordsResponse()
    pending: list[tuple[NewStart, DeleteRecordsPartitionResult]] = []
    async for topic in call.pace.over(request.topics):
        response.topics.append(DeleteRecordsTopicResult(name=topic.name))
        async for wanted in call.pace.over(topic.partitions):
            result = DeleteRecordsPartitionResult(partition_index=wanted.partition_index)
            response.topics[-1].partitions.append(result)
            try:
                call.access.require(Op.DELETE, Kind.TOPIC, topic.name)
                start = _new_start(lookup, topic.name, wanted)
            except ApiError as error:
                result.error_code, result.low_watermark = error.code, -1
            else:
                result.low_watermark = start.offset
                pending.append((start, result))
    failure = ErrorCode.NOT_LEADER_OR_FOLLOWER
    starts = [it async for it, _ in call.pace.over(pending) if not _has_started(lookup, it)]
    try:
        for some in batches(starts, CHANGES_AT_ONCE):
            await channel.call(RaiseStarts(some), max(request.timeout_ms, MIN_TIMEOUT_MS))
    except ApiError as error:
        failure = error.code
    async for start, result in call.pace.over(pending):
        if not _has_started(lookup, start):
            result.error_code, result.low_watermark = failure, -1
    return response


def _new_start(lookup: Lookup, topic: str, wanted: DeleteRecordsPartition) -> NewStart:
    partition = lookup.partition(topic, wanted.partition_index)
    if topic in INTERNAL_TOPICS:
        raise ApiError(ErrorCode.INVALID_TOPIC_EXCEPTION)
    leader = partition.require_leader()
    policy = leader.log.config.cleanup_policy
    if "compact" in policy and "delete" not in policy:
        raise ApiError(ErrorCode.POLICY_VIOLATION)
    committed = leader.log.high_watermark
    offset = committed if wanted.offset == HIGH_WATERMARK else wanted.offset
    if not 0 <= offset <= committed:
        raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE)
    return NewStart(
        partition.key, leader.state.leader_epoch, max(offset, leader.log.visible_start_offset)
    )


def _has_started(lookup: Lookup, start: NewStart) -> bool:
    state = lookup.view.image.partition(start.key)
    return state is not None and state.start_offset >= start.offset
