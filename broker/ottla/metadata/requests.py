"""What brokers ask of the controller. Each request is safe to repeat, and to deliver late."""

from uuid import UUID

from msgspec import Struct

from ottla.metadata.changes import Change
from ottla.metadata.records import NO_LEADER, BrokerProfile, PartitionKey, Refusals
from ottla.peers.wire import Message
from ottla.protocol import NO_UUID
from ottla.protocol.describe_brokers import DescribeBrokersResponse
from ottla.protocol.messages.describe_quorum import ResponsePartitionData


class Register(Message, frozen=True):
    profile: BrokerProfile
    # The registration that this one replaces, so that a late one cannot oust its successor.
    previous_epoch: int
    lossy: bool  # It stopped uncleanly while it held writes that were reported but not synced.


class ReplicaReport(Struct, array_like=True, frozen=True):
    """Sent for a partition that has no leader, or whose log on this broker is damaged."""

    key: PartitionKey
    leader_epoch: int
    tip: tuple[int, int] | None  # The last epoch and end of what is durable; None if damaged.


class Laggards(Struct, array_like=True, frozen=True):
    """Followers that lack records of a leader that is stopping, and so must not succeed it."""

    key: PartitionKey
    node_ids: tuple[int, ...]


class Heartbeat(Message, frozen=True):
    node_id: int
    broker_epoch: int
    # Its image shows it fenced, so it has caught up with all that was taken from it.
    knows_it_is_fenced: bool
    stopping: bool
    reports: list[ReplicaReport]
    laggards: tuple[Laggards, ...] = ()
    applied_index: int | None = None  # Of the metadata by which the laggards were named.


class IsrProposal(Struct, array_like=True, frozen=True):
    key: PartitionKey
    partition_epoch: int
    isr: tuple[int, ...]
    # The broker epoch under which each new member caught up (KIP-903).
    joining: dict[int, int]
    # A member that holds all that the leader has acknowledged, and is to lead in its place.
    successor: int = NO_LEADER
    laggards: tuple[int, ...] = ()  # The followers that lack some of what the successor holds.


class ChangeIsrs(Message, frozen=True):
    leader_id: int
    proposals: list[IsrProposal]


class Succession(Struct, array_like=True, frozen=True):
    key: PartitionKey
    leader_epoch: int
    successor: int


class HandOver(Message, frozen=True):
    """The controller asks a leader to propose these successors. It is not answered."""

    successions: list[Succession]


class NewTopic(Struct, array_like=True, frozen=True):
    name: str
    config: dict[str, str]
    partitions: int | None = None
    replication_factor: int | None = None
    assignment: list[list[int]] | None = None


class CreateTopics(Message, frozen=True):
    request_id: UUID  # Tells a repeat from another request for the same name.
    topics: list[NewTopic]
    validate_only: bool = False


class TopicOutcome(Struct, array_like=True, frozen=True):
    error_code: int = 0
    error_message: str | None = None
    topic_id: UUID = NO_UUID
    partitions: int = -1
    replication_factor: int = -1


class DeleteTopics(Message, frozen=True):
    topic_ids: list[UUID]  # Never names: a repeat must not hit a successor of the same name.


class NewStart(Struct, array_like=True, frozen=True):
    key: PartitionKey
    leader_epoch: int  # In which the offset was committed.
    offset: int


class RaiseStarts(Message, frozen=True):
    starts: list[NewStart]


class AllocateProducerIds(Message, frozen=True):
    pass


class CatchUp(Message, frozen=True):
    """Changes nothing. An image at the index in the reply shows all that was committed before."""


class MakeChanges(Message, frozen=True):
    request_id: UUID
    changes: list[Change]
    validate_only: bool = False


class DescribeBrokers(Message, frozen=True):
    pass


class DescribeQuorum(Message, frozen=True):
    pass


ControllerRequest = (
    Register
    | Heartbeat
    | ChangeIsrs
    | CreateTopics
    | DeleteTopics
    | RaiseStarts
    | AllocateProducerIds
    | CatchUp
    | MakeChanges
    | DescribeBrokers
    | DescribeQuorum
)


class ControllerReply(Struct, array_like=True, frozen=True):
    index: int  # An image at this index shows the request's effect.
    topics: tuple[TopicOutcome, ...] = ()
    producer_ids: tuple[int, int] = (0, 0)  # First, and past the last.
    refusals: Refusals = {}
    brokers: DescribeBrokersResponse | None = None
    quorum: ResponsePartitionData | None = None
