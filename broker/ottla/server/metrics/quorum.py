"""The metadata quorum, and what only the controller reports, so that a cluster has it once."""

from collections.abc import Callable
from dataclasses import dataclass

from ottla.host.pacer import Pacer
from ottla.metadata.image import ClusterImage, Topic
from ottla.metadata.records import NO_LEADER, PartitionState
from ottla.raft.node import RaftNode
from ottla.raft.roles import Candidate, Leader
from ottla.server.broker import Broker
from ottla.server.member import Member
from ottla.server.metrics.family import Family, labelled, single

PARTITIONS_PER_STEP = 500

Offline = dict[tuple[str, int], PartitionState]  # By topic and index.


@dataclass
class Overview:
    """On any broker but the controller it is empty."""

    image: ClusterImage | None
    topics: list[Topic]
    offline: Offline
    moving: int = 0
    voters_caught_up: int | None = None


async def overview(member: Member, pacer: Pacer) -> Overview:
    if not member.controller.active:
        return Overview(None, [], {})
    image, node, now_ms = member.view.image, member.quorum.node, member.ticker.awake_ms
    found = Overview(image, list(image.topics.values()), {})
    if isinstance(node.role, Leader):
        found.voters_caught_up = sum(node.is_caught_up(each, now_ms) for each in node.log.voting)
    for topic in found.topics:
        for index, state in enumerate(topic.partitions):
            if state.leader == NO_LEADER:
                found.offline[topic.name, index] = state
            found.moving += state.move is not None
            if index % PARTITIONS_PER_STEP == 0:
                await pacer.pause_if_due()
    del found.topics[member.settings.current.metrics_max_partitions :]
    return found


def _of_node(read: Callable[[RaftNode], object]) -> Callable[[Broker], object]:
    return lambda broker: broker.member and read(broker.member.quorum.node)


def _state(node: RaftNode) -> str:
    if isinstance(node.role, Leader):
        return "leader"
    if isinstance(node.role, Candidate):
        return "candidate"
    return "follower" if node.me in node.log.voting else "observer"


QUORUM: list[Family[Broker]] = [
    single(
        "kafka_controller_kafkacontroller_activecontrollercount",
        "1 on the controller, and 0 on the others.",
        lambda broker: broker.member is not None and broker.member.controller.active,
    ),
    single(
        "kafka_controller_controllerstats_uncleanleaderelections_total",
        "Leaders that this broker elected although they may lack acknowledged records.",
        lambda broker: broker.member and broker.member.controller.unclean_elections,
    ),
    labelled(
        "kafka_server_raftmetrics_current_state",
        "current_state",
        "1, with `leader`, `candidate`, `follower` or `observer`.",
        lambda broker: [(_state(broker.member.quorum.node), 1)] if broker.member else [],
    ),
    single(
        "kafka_server_raftmetrics_current_leader",
        "The controller's id, or -1.",
        _of_node(lambda node: NO_LEADER if node.leader_id is None else node.leader_id),
    ),
    single(
        "kafka_server_raftmetrics_current_epoch",
        "The quorum's epoch, which rises with each election.",
        _of_node(lambda node: node.epoch),
    ),
    single(
        "kafka_server_raftmetrics_high_watermark",
        "The last committed metadata entry.",
        _of_node(lambda node: node.commit_index),
    ),
    single(
        "kafka_server_raftmetrics_log_end_offset",
        "The last metadata entry.",
        _of_node(lambda node: node.log.last_index),
    ),
    single(
        "ottla_quorum_voters",
        "Brokers that vote for the controller.",
        _of_node(lambda node: len(node.log.voting)),
    ),
]

CONTROLLER: list[Family[Overview]] = [
    single(
        "ottla_quorum_voters_caught_up",
        "Voters that answer and have every committed entry. The controller needs a majority.",
        lambda seen: seen.voters_caught_up,
    ),
    single(
        "kafka_brokers",
        "Live brokers.",
        lambda seen: seen.image and sum(map(seen.image.is_live, seen.image.members)),
    ),
    labelled(
        "ottla_broker_live",
        "broker",
        "For each member of the cluster: 1, or 0 while it is stopped or fenced.",
        lambda seen: (
            [(each, seen.image.is_live(each)) for each in seen.image.members] if seen.image else []
        ),
    ),
    single(
        "kafka_controller_kafkacontroller_offlinepartitionscount",
        "Partitions without a leader. The other brokers report 0.",
        lambda seen: len(seen.offline),
    ),
    single(
        "ottla_moving_partitions",
        "Partitions that are being reassigned.",
        lambda seen: seen.image and seen.moving,
    ),
    labelled(
        "kafka_topic_partitions",
        "topic",
        "A topic's partitions.",
        lambda seen: ((topic.name, len(topic.partitions)) for topic in seen.topics),
    ),
]
