"""What coordinators and the leaders of partitions ask of each other."""

from collections.abc import Awaitable, Callable
from enum import IntEnum
from typing import Any
from uuid import UUID

from msgspec import Struct

from ottla.metadata.records import PartitionKey
from ottla.peers.wire import Message
from ottla.protocol.records.markers import Marker
from ottla.transactions.coordinator import Producer
from ottla.transactions.state import DecisionTime, TopicPartition


class Enlist(Message, frozen=True):
    """Are these partitions in the producer's transaction? With `adds`, they are put there."""

    transactional_id: str
    producer: Producer
    partitions: list[TopicPartition]
    adds: bool
    topic_ids: tuple[UUID, ...] = ()  # Of those partitions, as their leader knows them.


class Enlisted(Struct, array_like=True, frozen=True):
    coordinator_epoch: int
    absent: list[TopicPartition]


class Decision(Struct, array_like=True, frozen=True):
    """Tells the transaction that a marker ends from the producer's others."""

    records_epoch: int  # The producer's epoch in the transaction's records.
    time: DecisionTime
    # After a loss of records: each partition's last abort in that epoch, where one is still known.
    earlier_aborts: dict[PartitionKey, DecisionTime] = {}


class WriteMarkers(Message, frozen=True):
    """Answered with an error code for each partition, once its marker is committed.

    A late copy must not end the producer's next transaction. So a leader takes it only in the epoch
    that it names, and remembers the last decision that it took.
    """

    marker: Marker
    decision: int  # Rises within a coordinator's epoch.
    partitions: list[tuple[PartitionKey, int]]  # Each with its leader epoch.
    details: Decision | None = None  # Release 0.1.0 sends none.


class OpenTransaction(Struct, array_like=True, frozen=True):
    producer_id: int
    partition: TopicPartition
    # Then an ongoing transaction of this producer may be another one, and must not commit there.
    may_have_lost_marker: bool


class Status(IntEnum):
    """What coordinators know of an open transaction. Of their answers the highest holds."""

    UNKNOWN_PRODUCER = 0
    UNAVAILABLE = 1
    NOT_INCLUDED = 2  # The producer has no unfinished transaction that includes the partition.
    ENDING = 3
    ONGOING = 4


class CheckTransactions(Message, frozen=True):
    """Will a marker come for these transactions? Answered with a `Status` for each."""

    topic_id: UUID  # Of `__transaction_state`.
    coordinator_epochs: dict[int, int]  # The partitions to ask, each in this epoch or a later one.
    transactions: list[OpenTransaction]


TransactionRequest = Enlist | WriteMarkers | CheckTransactions

# Calls a broker, which may be this one. Raises ApiError or OSError.
CallBroker = Callable[[int, TransactionRequest, Any], Awaitable[Any]]
