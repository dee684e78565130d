"""The consumer group protocol (KIP-848)."""

from functools import partial

from ottla.api.each_group import for_each_group
from ottla.api.route import Call, Route
from ottla.config import BrokerConfig
from ottla.groups.consumer.holding import STATIC_LEAVE_EPOCH
from ottla.groups.shard import GroupShard
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.consumer_group_describe import (
    ConsumerGroupDescribeRequest,
    ConsumerGroupDescribeResponse,
    DescribedGroup,
)
from ottla.protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)
from ottla.runtime.shards import Shards
from ottla.security.acls import Kind, Op


def routes(config: BrokerConfig, shards: Shards[GroupShard]) -> list[Route]:
    if "consumer" not in config.group_coordinator_rebalance_protocols:
        return [
            Route(ConsumerGroupHeartbeatRequest, range(2), refuse_heartbeat),
            Route(ConsumerGroupDescribeRequest, range(2), refuse_to_describe),
        ]
    return [
        Route(ConsumerGroupHeartbeatRequest, range(2), partial(heartbeat, shards)),
        Route(ConsumerGroupDescribeRequest, range(2), partial(describe_groups, shards)),
    ]


async def refuse_heartbeat(
    call: Call, request: ConsumerGroupHeartbeatRequest
) -> ConsumerGroupHeartbeatResponse:
    return ConsumerGroupHeartbeatResponse(
        error_code=ErrorCode.UNSUPPORTED_VERSION,
        error_message="group.coordinator.rebalance.protocols does not list consumer.",
    )


async def refuse_to_describe(
    call: Call, request: ConsumerGroupDescribeRequest
) -> ConsumerGroupDescribeResponse:
    return ConsumerGroupDescribeResponse(
        groups=[
            DescribedGroup(group_id=group_id, error_code=ErrorCode.UNSUPPORTED_VERSION)
            for group_id in request.group_ids
        ]
    )


async def heartbeat(
    shards: Shards[GroupShard], call: Call, request: ConsumerGroupHeartbeatRequest
) -> ConsumerGroupHeartbeatResponse:
    try:
        call.access.require(Op.READ, Kind.GROUP, request.group_id)
        async for topic in call.pace.over(request.subscribed_topic_names or ()):
            call.access.require(Op.DESCRIBE, Kind.TOPIC, topic)
        if fault := _fault_in(request, call.version):
            raise ApiError(ErrorCode.INVALID_REQUEST, fault)
        shard = shards.shard_for(request.group_id)
        return await shard.consumer_heartbeat(
            request, call.client_id, f"/{call.client_host}", call.access
        )
    except ApiError as error:
        return ConsumerGroupHeartbeatResponse(error_code=error.code, error_message=error.message)


def _fault_in(request: ConsumerGroupHeartbeatRequest, version: int) -> str | None:
    epoch = request.member_epoch
    may_lack_an_id = version == 0 and epoch in (0, STATIC_LEAVE_EPOCH)  # KIP-1082.
    for name, text in (
        ("member id", None if may_lack_an_id else request.member_id),
        ("group id", request.group_id),
        ("instance id", request.instance_id),
        ("rack id", request.rack_id),
    ):
        if text is not None and not text.strip():
            return f"The {name} is empty."
    if epoch < STATIC_LEAVE_EPOCH:
        return f"There is no member epoch {epoch}."
    if epoch == STATIC_LEAVE_EPOCH and request.instance_id is None:
        return "Only a member with an instance id can leave for a while."
    if epoch == 0:
        if request.rebalance_timeout_ms == -1:
            return "A member that joins has to give its rebalance timeout."
        if request.topic_partitions != []:
            return "A member that joins has to give an empty list of partitions."
        if request.subscribed_topic_names is None and request.subscribed_topic_regex is None:
            return "A member that joins has to give topic names or a regular expression."
    return None


async def describe_groups(
    shards: Shards[GroupShard], call: Call, request: ConsumerGroupDescribeRequest
) -> ConsumerGroupDescribeResponse:
    async def describe(shard: GroupShard, group_id: str) -> DescribedGroup:
        if (description := shard.describe_consumer_group(group_id)) is None:
            return refusal(group_id, ErrorCode.GROUP_ID_NOT_FOUND)
        described, members = description
        for member in members:
            topics = member.assignment.topic_partitions + member.target_assignment.topic_partitions
            for topic in topics:
                call.access.require(Op.DESCRIBE, Kind.TOPIC, topic.topic_name)
            described.members.append(member)
            await call.pace.spend(1 + len(topics) + len(member.subscribed_topic_names))
        if request.include_authorized_operations:
            described.authorized_operations = call.access.operations(Kind.GROUP, group_id)
        return described

    def refusal(group_id: str, code: ErrorCode) -> DescribedGroup:
        refused = DescribedGroup(group_id=group_id, error_code=code)
        if not group_id and code != ErrorCode.GROUP_AUTHORIZATION_FAILED:
            refused.error_code = ErrorCode.INVALID_GROUP_ID
        elif code == ErrorCode.GROUP_ID_NOT_FOUND:
            refused.error_message = "There is no such consumer group."
        return refused

    response_type = ConsumerGroupDescribeResponse
    return response_type(
        groups=await for_each_group(
            shards, call, Op.DESCRIBE, request.group_ids, describe, refusal, response_type
        )
    )
