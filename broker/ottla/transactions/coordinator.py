"""The rules by which a transaction changes, as pure functions. Each returns its next state.

In the second protocol (KIP-890) every end of a transaction raises the producer's epoch, so that a
late request cannot reach the next one. In the first, only fencing does.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from ottla.protocol.errors import ApiError, ErrorCode
from ottla.transactions.state import NONE, Phase, TopicPartition, Transaction

# The last epoch is kept for fencing, and is never given to a producer.
FENCING_EPOCH = 2**15 - 1
LAST_USABLE_EPOCH = FENCING_EPOCH - 1
BUMPING_VERSION = 2

NewId = Callable[[], int]


class Producer(NamedTuple):
    id: int
    epoch: int


def may_need_new_id(old: Transaction | None) -> bool:
    return old is None or old.epoch >= LAST_USABLE_EPOCH


def initialize(
    old: Transaction, claimed: Producer | None, timeout_ms: int, new_id: NewId
) -> Transaction:
    """Give the id a new owner, or its owner a new epoch. An open transaction is aborted first."""
    is_current = claimed in (None, (old.producer_id, old.epoch))
    if claimed is not None and not is_current:
        rotated = claimed.id == old.previous_producer_id and claimed.epoch >= LAST_USABLE_EPOCH
        if claimed.epoch != old.last_epoch or not (claimed.id == old.producer_id or rotated):
            raise ApiError(ErrorCode.PRODUCER_FENCED)
    _require_unprepared(old)
    if old.phase == Phase.ONGOING:
        if not is_current:
            raise ApiError(ErrorCode.PRODUCER_FENCED)
        return abort_for(old, same_owner=claimed is not None)
    last_epoch = NONE if claimed is None else claimed.epoch
    fresh = replace(
        old, timeout_ms=timeout_ms, phase=Phase.EMPTY, started_ms=NONE, last_epoch=last_epoch
    )
    if (epoch := old.epoch + is_current) <= LAST_USABLE_EPOCH:
        return replace(fresh, epoch=epoch)
    return replace(fresh, producer_id=new_id(), epoch=0, previous_producer_id=old.producer_id)


def abort_for(old: Transaction, same_owner: bool) -> Transaction:
    """Abort without being asked to. The new epoch in the markers shuts out late writes."""
    last_epoch = old.epoch if same_owner else NONE
    return replace(old, phase=Phase.PREPARE_ABORT, epoch=old.epoch + 1, last_epoch=last_epoch)


def fence_after_loss(old: Transaction) -> Transaction:
    """Later states may have been lost, so the producer could be in any epoch and transaction.

    The last epoch fences them all, and the next owner gets another producer id. A commit that was
    decided stands: it is fenced once it is complete.
    """
    if old.phase == Phase.PREPARE_COMMIT:
        return old
    phase = Phase.PREPARE_ABORT if old.phase == Phase.ONGOING else old.phase
    return replace(old, phase=phase, epoch=FENCING_EPOCH, last_epoch=NONE, next_producer_id=NONE)


def add_partitions(
    old: Transaction,
    producer: Producer,
    partitions: Iterable[TopicPartition],
    version: int,
    now_ms: int,
) -> Transaction:
    check_writer(old, producer)
    if old.phase != Phase.ONGOING:
        old = replace(old, phase=Phase.ONGOING, started_ms=now_ms, version=version, last_epoch=NONE)
    return replace(old, partitions=tuple(sorted({*old.partitions, *partitions})))


def check_writer(old: Transaction, producer: Producer) -> None:
    if old.phase.is_prepared and producer.id == old.next_producer_id:
        raise ApiError(ErrorCode.CONCURRENT_TRANSACTIONS)
    if producer.id != old.producer_id:
        raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
    if producer.epoch != old.epoch or old.epoch == FENCING_EPOCH:
        raise ApiError(ErrorCode.PRODUCER_FENCED)
    _require_unprepared(old)


def end(old: Transaction, producer: Producer, commit: bool) -> Transaction:
    """EndTxn in the first protocol."""
    if producer.id != old.producer_id:
        raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
    if producer.epoch != old.epoch:
        raise ApiError(ErrorCode.PRODUCER_FENCED)
    if old.phase == Phase.ONGOING:
        return replace(old, phase=_prepared(commit), version=0)
    return _repeated(old, commit)


def end_and_bump(
    old: Transaction, producer: Producer, commit: bool, new_id: NewId, now_ms: int
) -> Transaction:
    """EndTxn in the second protocol, where a repeat is known by its epoch."""
    if old.phase.is_prepared and producer.id == old.next_producer_id:
        raise ApiError(ErrorCode.CONCURRENT_TRANSACTIONS)
    rotated = producer == (old.previous_producer_id, LAST_USABLE_EPOCH) and old.epoch == 0
    if producer.id != old.producer_id and not rotated:
        raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
    has_ended = old.phase not in (Phase.EMPTY, Phase.ONGOING)
    if has_ended and (rotated or producer.epoch == old.epoch - 1):
        if successor(old).epoch == FENCING_EPOCH:
            raise ApiError(ErrorCode.PRODUCER_FENCED)
        return _repeated(old, commit)
    check_writer(old, producer)
    if old.phase != Phase.ONGOING:
        if commit:
            raise ApiError(ErrorCode.INVALID_TXN_STATE)
        # The producer cannot know whether a write of its is still on the way to open one.
        old = replace(old, started_ms=now_ms)
    return replace(
        old,
        phase=_prepared(commit),
        epoch=old.epoch + 1,
        last_epoch=old.epoch,
        version=BUMPING_VERSION,
        next_producer_id=new_id() if old.epoch == LAST_USABLE_EPOCH else NONE,
    )


def complete(old: Transaction) -> Transaction:
    """Every marker is committed."""
    phase = Phase.COMPLETE_COMMIT if old.phase.is_commit else Phase.COMPLETE_ABORT
    producer_id, epoch = successor(old)
    return replace(
        old,
        phase=phase,
        partitions=(),
        producer_id=producer_id,
        epoch=epoch,
        previous_producer_id=(
            old.previous_producer_id if producer_id == old.producer_id else old.producer_id
        ),
        next_producer_id=NONE,
    )


def successor(transaction: Transaction) -> Producer:
    """Who the producer is in its next transaction."""
    if transaction.next_producer_id != NONE:
        return Producer(transaction.next_producer_id, 0)
    return Producer(transaction.producer_id, transaction.epoch)


def _repeated(old: Transaction, commit: bool) -> Transaction:
    if old.phase == Phase.EMPTY or old.phase.is_commit != commit:
        raise ApiError(ErrorCode.INVALID_TXN_STATE)
    _require_unprepared(old)
    return old


def _require_unprepared(old: Transaction) -> None:
    if old.phase.is_prepared:
        raise ApiError(ErrorCode.CONCURRENT_TRANSACTIONS)


def _prepared(commit: bool) -> Phase:
    return Phase.PREPARE_COMMIT if commit else Phase.PREPARE_ABORT
