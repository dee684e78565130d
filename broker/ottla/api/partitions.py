"""DescribeTopicPartitions: the partitions of topics, a page at a time."""

from bisect import bisect_left
from functools import partial

from ottla.api.lookup import Lookup
from ottla.api.route import Call, Route
from ottla.config import BrokerConfig
from ottla.metadata.image import ClusterImage
from ottla.metadata.records import PartitionState
from ottla.metadata.topic_rules import INTERNAL_TOPICS, check_topic_name
from ottla.metadata.view import MetadataView
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages import describe_topic_partitions as paged
from ottla.security.acls import Kind, Op

TOPIC_WEIGHT = 10  # A verdict for each operation on a topic.


class SortedNames:
    """The names of all topics, sorted once for each change and not for each page."""

    def __init__(self, view: MetadataView) -> None:
        self._view = view
        self._index = -1
        self._names: list[str] = []

    def current(self) -> list[str]:
        if self._index != self._view.applied_index:
            self._index, self._names = self._view.applied_index, sorted(self._view.image.topics)
        return self._names


def route(config: BrokerConfig, lookup: Lookup) -> Route:
    handle = partial(describe_page, config, lookup, SortedNames(lookup.view))
    return Route(paged.DescribeTopicPartitionsRequest, range(1), handle)


async def describe_page(
    config: BrokerConfig,
    lookup: Lookup,
    all_names: SortedNames,
    call: Call,
    request: paged.DescribeTopicPartitionsRequest,
) -> paged.DescribeTopicPartitionsResponse:
    pace, cursor = call.pace, request.cursor or paged.RequestCursor()
    names = await pace.mentions(request.topics, lambda topic: topic.name)
    ordered = sorted(names) if names else all_names.current()
    response = paged.DescribeTopicPartitionsResponse()
    if cursor.partition_index < 0 or (request.cursor and names and cursor.topic_name not in names):
        response.topics = [
            _refused(name, ErrorCode.INVALID_REQUEST) async for name in pace.over(ordered)
        ]
        return response
    room = max(min(request.response_partition_limit, config.max_request_partition_size_limit), 1)
    for position in range(bisect_left(ordered, cursor.topic_name), len(ordered)):
        await pace.spend(TOPIC_WEIGHT)
        name, image = ordered[position], lookup.view.image
        if not names and not (name in image.topics and call.access.may_describe_topic(name)):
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
                partitions=[
                    _partition(image, i, topic.partitions[i]) async for i in pace.over(indexes)
                ],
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
