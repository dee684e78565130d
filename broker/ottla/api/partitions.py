"""DescribeTopicPartitions: the partitions of topics, a page at a time."""

from functools import partial

from ottla.api.lookup import Lookup
from ottla.api.route import Call, Route
from ottla.config import BrokerConfig
from ottla.metadata.image import ClusterImage
from ottla.metadata.records import PartitionState
from ottla.metadata.topic_rules import INTERNAL_TOPICS, check_topic_name
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages import describe_topic_partitions as paged
from ottla.security.acls import Kind, Op


def route(config: BrokerConfig, lookup: Lookup) -> Route:
    handle = partial(describe_page, config, lookup)
    return Route(paged.DescribeTopicPartitionsRequest, range(1), handle)


async def describe_page(
    config: BrokerConfig, lookup: Lookup, call: Call, request: paged.DescribeTopicPartitionsRequest
) -> paged.DescribeTopicPartitionsResponse:
    image, cursor = lookup.view.image, request.cursor or paged.RequestCursor()
    names = {topic.name for topic in request.topics}
    response = paged.DescribeTopicPartitionsResponse()
    if cursor.partition_index < 0 or (request.cursor and names and cursor.topic_name not in names):
        response.topics = [_refused(name, ErrorCode.INVALID_REQUEST) for name in sorted(names)]
        return response
    room = max(min(request.response_partition_limit, config.max_request_partition_size_limit), 1)
    for name in sorted(names or filter(call.access.may_describe_topic, image.topics)):
        if name < cursor.topic_name:
            continue
        if not room:
            response.next_cursor = response.next_cursor or paged.ResponseCursor(topic_name=name)
            break
        try:
            call.access.require(Op.DESCRIBE, Kind.TOPIC, name)
            check_topic_name(name)
            if (topic := image.topics.get(name)) is None:
                raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
        except ApiError as error:
            response.topics.append(_refused(name, error.code))
            continue
        first = cursor.partition_index if name == cursor.topic_name else 0
        indexes = range(len(topic.partitions))[first : first + room]
        room -= len(indexes)
        response.topics.append(
            paged.DescribeTopicPartitionsResponseTopic(
                name=name,
                topic_id=topic.id,
                is_internal=name in INTERNAL_TOPICS,
                partitions=[_partition(image, i, topic.partitions[i]) for i in indexes],
                topic_authorized_operations=call.access.operations(Kind.TOPIC, name),
            )
        )
        if indexes.stop < len(topic.partitions):
            response.next_cursor = paged.ResponseCursor(
                topic_name=name, partition_index=indexes.stop
            )
    return response


def _refused(name: str, code: ErrorCode) -> paged.DescribeTopicPartitionsResponseTopic:
    return paged.DescribeTopicPartitionsResponseTopic(name=name, error_code=code)


def _partition(
    image: ClusterImage, index: int, state: PartitionState
) -> paged.DescribeTopicPartitionsResponsePartition:
    return paged.DescribeTopicPartitionsResponsePartition(
        partition_index=index,
        leader_id=state.leader,
        leader_epoch=state.leader_epoch,
        replica_nodes=list(state.replicas),
        isr_nodes=list(state.isr),
        eligible_leader_replicas=list(state.eligible),
        last_known_elr=list(state.doubtful),
        offline_replicas=[node for node in state.replicas if not image.is_live(node)],
    )
