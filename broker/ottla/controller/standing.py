"""What the controller says of each broker, and above all whether it may stop now."""

from collections.abc import Mapping

from ottla.controller.voters import voter_ids
from ottla.metadata.image import ClusterImage
from ottla.metadata.records import PartitionState
from ottla.protocol.describe_brokers import (
    DescribeBrokersResponse,
    DescribedBroker,
    TopicPartitions,
)
from ottla.replication.disk_faults import DiskFaults


def describe_brokers(
    image: ClusterImage,
    controller_id: int,
    voters: Mapping[int, bool],
    most_voters: int,
    disk_faults: DiskFaults,
) -> DescribeBrokersResponse:
    """`voters` tells of each whether it is caught up."""
    brokers = {
        node_id: DescribedBroker(
            broker_id=node_id,
            rack=image.rack_of(node_id),
            live=image.is_live(node_id),
            voter=node_id in voters,
            filling=node_id in image.filling,
            draining=node_id in image.draining,
            quorum_objects=_quorum_objects(image, voters, most_voters, node_id),
            disk_fault=fault.value if (fault := disk_faults.of(node_id)) else "",
        )
        for node_id in image.members
    }
    moving = 0
    for topic in image.topics.values():
        for index, state in enumerate(topic.partitions):
            moving += state.move is not None
            for node_id in state.replicas:
                _count(brokers[node_id], topic.name, index, state)
    for broker in brokers.values():
        broker.may_stop = not broker.objections and not broker.quorum_objects
        broker.drained = broker.draining and not broker.replicas and not broker.voter
    return DescribeBrokersResponse(
        controller_id=controller_id, moving_partitions=moving, brokers=list(brokers.values())
    )


def _count(broker: DescribedBroker, topic: str, index: int, state: PartitionState) -> None:
    broker.replicas += 1
    broker.leaders += state.leader == broker.broker_id
    if broker.broker_id not in state.isr:
        broker.out_of_sync += 1
    elif len(state.isr) > state.min_isr:
        pass
    elif _is_as_safe_as_it_gets(state, broker.broker_id):
        if broker.exposed_topics[-1:] != [topic]:
            broker.exposed_topics.append(topic)
    else:
        if not broker.objections or broker.objections[-1].topic != topic:
            broker.objections.append(TopicPartitions(topic=topic))
        broker.objections[-1].partitions.append(index)


def _is_as_safe_as_it_gets(state: PartitionState, node_id: int) -> bool:
    """No replica is behind, and no move will add a spare one or take this broker's away."""
    return (
        set(state.origin) <= set(state.isr)
        and len(state.target) <= len(state.origin)
        and node_id in state.target
    )


def _quorum_objects(
    image: ClusterImage, voters: Mapping[int, bool], most_voters: int, node_id: int
) -> bool:
    """With no voter to spare, waiting helps only while one is missing or the voters change."""
    # One that has just been stopped is fenced, and still seems caught up.
    sound = {node for node, caught_up in voters.items() if caught_up and image.is_live(node)}
    if not voters.get(node_id) or 2 * len(sound - {node_id}) > len(voters):
        return False
    return not sound == set(voters) == set(voter_ids(image.staying, most_voters))
