"""The subscriptions and assignments that classic consumers put in otherwise opaque bytes."""

from collections.abc import Iterable
from typing import TypeVar

from ottla.groups.consumer.holding import by_topic
from ottla.metadata.image import ClusterImage
from ottla.metadata.records import PartitionKey
from ottla.protocol.codec import decode_struct, encode_struct
from ottla.protocol.errors import MalformedFrame
from ottla.protocol.messages.consumer_protocol import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
    TopicPartition,
)

PROTOCOL_TYPE = "consumer"

E = TypeVar("E", ConsumerProtocolSubscription, ConsumerProtocolAssignment)


def read_subscription(metadata: bytes) -> ConsumerProtocolSubscription:
    """Raises MalformedFrame."""
    return _read(ConsumerProtocolSubscription, metadata)


def topics_in(subscriptions: Iterable[bytes]) -> set[str] | None:
    """None if a subscription is malformed."""
    topics: set[str] = set()
    known_start = None
    for metadata in subscriptions:
        # Members mostly list the same topics, and a large group would decode megabytes of them.
        if known_start is None or not metadata.startswith(known_start):
            try:
                names = read_subscription(metadata).topics
            except MalformedFrame:
                return None
            topics.update(names)
            # The version, the number of topics, and each topic behind its length.
            known_start = metadata[: 2 + 4 + 2 * len(names) + len("".join(names).encode())]
    return topics


def read_assignment(assignment: bytes) -> ConsumerProtocolAssignment:
    """Raises MalformedFrame."""
    if not assignment:
        return ConsumerProtocolAssignment()
    return _read(ConsumerProtocolAssignment, assignment)


def write_assignment(
    partitions: Iterable[PartitionKey], image: ClusterImage, subscription: bytes
) -> bytes:
    """In the version that the member's subscription has."""
    assignment = ConsumerProtocolAssignment(
        assigned_partitions=[
            TopicPartition(topic=image.topics_by_id[topic_id].name, partitions=indexes)
            for topic_id, indexes in by_topic(partitions)
            if topic_id in image.topics_by_id
        ]
    )
    version = _version(subscription)
    return version.to_bytes(2) + encode_struct(assignment, version)


def partition_keys(topics: list[TopicPartition], image: ClusterImage) -> set[PartitionKey]:
    return {
        (image.topics[each.topic].id, index)
        for each in topics
        if each.topic in image.topics
        for index in each.partitions
    }


def _read(struct_type: type[E], data: bytes) -> E:
    if len(data) < 2:
        raise MalformedFrame(f"{struct_type.__name__} is cut short")
    return decode_struct(struct_type, _version(data), data, 2)


def _version(data: bytes) -> int:
    """A later version only adds fields at the end."""
    return min(int.from_bytes(data[:2], signed=True), ConsumerProtocolSubscription.VERSIONS[-1])
