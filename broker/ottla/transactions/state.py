"""What is known of one transactional id, and its record, in Kafka's format."""

from enum import IntEnum
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from msgspec import Struct

from ottla.protocol.messages.transaction_log import (
    PartitionsSchema,
    TransactionLogKey,
    TransactionLogValue,
)
from ottla.runtime import framing
from ottla.runtime.shards import KeyValue

NONE = -1  # No producer id, epoch or time.
VALUE_VERSION = 1

TopicPartition = tuple[str, int]


class Phase(IntEnum):
    EMPTY = 0
    ONGOING = 1
    PREPARE_COMMIT = 2
    PREPARE_ABORT = 3
    COMPLETE_COMMIT = 4
    COMPLETE_ABORT = 5

    @property
    def title(self) -> str:
        return self.name.title().replace("_", "")

    @property
    def is_prepared(self) -> bool:
        return self in (Phase.PREPARE_COMMIT, Phase.PREPARE_ABORT)

    @property
    def is_commit(self) -> bool:
        return self in (Phase.PREPARE_COMMIT, Phase.COMPLETE_COMMIT)


class DecisionTime(NamedTuple):
    """Orders the commits and aborts of one producer. Its markers hold the same two values."""

    coordinator_epoch: int
    wall_ms: int  # By that coordinator's clock.


# Untracked, since a coordinator keeps each id for a week, and collections would walk them all.
class Transaction(Struct, frozen=True, gc=False):
    id: str
    producer_id: int
    epoch: int
    timeout_ms: int
    phase: Phase = Phase.EMPTY
    partitions: tuple[TopicPartition, ...] = ()  # Sorted.
    started_ms: int = NONE
    updated_ms: int = NONE
    version: int = 0  # Of the protocol that its producer speaks.
    # Epochs are 16 bits. When they run out, the producer gets another id.
    previous_producer_id: int = NONE
    next_producer_id: int = NONE
    # What the producer may still call itself, having missed the last reply. It is not stored.
    last_epoch: int = NONE
    coordinator_epoch: int = NONE  # The leader epoch of the batch that holds its record.

    @property
    def decision_time(self) -> DecisionTime:
        """Of a prepared transaction."""
        return DecisionTime(self.coordinator_epoch, self.updated_ms)

    def by_topic(self) -> list[tuple[str, list[int]]]:
        return [
            (topic, [index for _, index in group])
            for topic, group in groupby(self.partitions, itemgetter(0))
        ]


def to_record(transaction: Transaction) -> KeyValue:
    partitions = [
        PartitionsSchema(topic=topic, partition_ids=indexes)
        for topic, indexes in transaction.by_topic()
    ]
    value = TransactionLogValue(
        producer_id=transaction.producer_id,
        previous_producer_id=transaction.previous_producer_id,
        next_producer_id=transaction.next_producer_id,
        producer_epoch=transaction.epoch,
        transaction_timeout_ms=transaction.timeout_ms,
        transaction_status=transaction.phase,
        transaction_partitions=None if transaction.phase == Phase.EMPTY else partitions,
        transaction_last_update_timestamp_ms=transaction.updated_ms,
        transaction_start_timestamp_ms=transaction.started_ms,
        client_transaction_version=transaction.version,
    )
    key, _ = tombstone(transaction.id)
    return key, framing.encode_value(value, VALUE_VERSION)


def tombstone(transactional_id: str) -> KeyValue:
    return framing.encode_key(TransactionLogKey(transactional_id=transactional_id)), None


def id_from_key(key: bytes) -> str:
    return framing.decode_key(TransactionLogKey, key).transactional_id


def from_value(transactional_id: str, value: bytes, coordinator_epoch: int) -> Transaction:
    stored = framing.decode_value(TransactionLogValue, value)
    return Transaction(
        transactional_id,
        stored.producer_id,
        stored.producer_epoch,
        stored.transaction_timeout_ms,
        Phase(stored.transaction_status),
        tuple(
            (each.topic, index)
            for each in stored.transaction_partitions or ()
            for index in each.partition_ids
        ),
        stored.transaction_start_timestamp_ms,
        stored.transaction_last_update_timestamp_ms,
        stored.client_transaction_version,
        stored.previous_producer_id,
        stored.next_producer_id,
        coordinator_epoch=coordinator_epoch,
    )
