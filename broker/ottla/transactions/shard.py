"""The transactions of one partition of `__transaction_state`. Every effect waits for its commit."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from ottla.config import BrokerConfig
from ottla.host.clock import Clock
from ottla.host.tasks import Tasks
from ottla.metadata.epoch_leaps import may_have_lost_records
from ottla.metadata.view import MetadataView
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.runtime.shards import ShardJournal
from ottla.transactions import coordinator, state
from ottla.transactions.coordinator import Producer
from ottla.transactions.markers import Markers
from ottla.transactions.messages import Enlist, Enlisted, OpenTransaction, Status
from ottla.transactions.producer_ids import ProducerIds
from ottla.transactions.state import NONE, DecisionTime, Phase, TopicPartition, Transaction

logger = logging.getLogger(__name__)

# A request that finds the last transaction still ending waits this long for it. Kafka refuses at
# once, and the client then backs off for many times longer than the markers take.
FINISH_PATIENCE_MS = 500
RETRY_MS = 100
EXPIRED_PER_BATCH = 20  # Ids may be 32 KiB long, and a batch 1 MiB.

_LOST_RECORDS = "includes a partition that may have lost records"


class TransactionShard:
    """Every method raises ApiError for a refusal."""

    _journal: ShardJournal

    def __init__(
        self,
        config: BrokerConfig,
        clock: Clock,
        view: MetadataView,
        ids: ProducerIds,
        markers: Markers,
    ) -> None:
        self.transactions: dict[str, Transaction] = {}
        self._config = config
        self._clock = clock
        self._view = view
        self._ids = ids
        self._markers = markers
        self._tasks = Tasks()
        self._ongoing: dict[str, int] = {}  # Since when, on the clock that is never set.
        self._finishing: dict[str, asyncio.Event] = {}
        # Of each ongoing transaction: the leader epoch of each partition when it was first seen.
        self._leader_epochs: dict[str, dict[TopicPartition, int]] = {}
        self._decisions = 0
        self._replayed_epoch = NONE
        # By producer: each partition's last abort. Kept only for commits that a loss interrupted.
        self._aborts: dict[Producer, dict[TopicPartition, DecisionTime]] = {}
        self._watching = self._stopped = False

    def begin_batch(self, leader_epoch: int) -> None:
        self._replayed_epoch = leader_epoch

    def replay(self, key: bytes | None, value: bytes | None, producer_id: int) -> None:
        transactional_id = state.id_from_key(key or b"")
        if value is None:
            self.transactions.pop(transactional_id, None)
            return
        transaction = state.from_value(transactional_id, value, self._replayed_epoch)
        self.transactions[transactional_id] = transaction
        if transaction.phase == Phase.PREPARE_ABORT and not transaction.version:
            aborts = self._aborts.setdefault(_producer(transaction), {})
            aborts |= dict.fromkeys(transaction.partitions, transaction.decision_time)

    def end_transaction(self, producer_id: int, committed: bool) -> None:
        """Nothing in this log is written in a transaction."""

    def finish_replay(self) -> Iterator[None]:
        """Each record was a whole transaction, so nothing is left to put together."""
        return iter(())

    def start(self, journal: ShardJournal) -> None:
        self._journal = journal
        outdated = [each for each in self.transactions.values() if self._is_outdated(each)]
        committing = [_producer(each) for each in outdated if each.phase == Phase.PREPARE_COMMIT]
        self._aborts = {each: self._aborts[each] for each in committing if each in self._aborts}
        # Nothing needs to be written: every later coordinator finds these outdated too.
        self.transactions |= {each.id: coordinator.fence_after_loss(each) for each in outdated}
        if outdated:
            message = "Fencing %d transactional ids, whose latest states may be lost"
            logger.warning(message, len(outdated))
        for transaction in self.transactions.values():
            self._follow_up(transaction)
        self._tasks.spawn(self._expire_ids())

    def stop(self) -> None:
        self._stopped = True
        self._tasks.cancel()
        for finished in self._finishing.values():
            finished.set()

    def unfinished(self) -> list[Transaction]:
        return [self.transactions[each] for each in (*self._ongoing, *self._finishing)]

    async def committed(self) -> None:
        await self._journal.committed()

    async def initialize(
        self, transactional_id: str, claimed: Producer | None, timeout_ms: int
    ) -> Producer:
        def decide(old: Transaction | None) -> Transaction:
            if old is None:
                return Transaction(transactional_id, self._ids.take(), 0, timeout_ms)
            return coordinator.initialize(old, claimed, timeout_ms, self._ids.take)

        # The first round may only abort what the last owner left open.
        for _ in range(2):
            new = await self._change(transactional_id, decide, may_take_id=True)
            if new.phase == Phase.EMPTY:
                return _producer(new)
        raise ApiError(ErrorCode.CONCURRENT_TRANSACTIONS)

    async def add_partitions(
        self,
        transactional_id: str,
        producer: Producer,
        partitions: Sequence[TopicPartition],
        version: int = 0,
    ) -> None:
        def decide(old: Transaction | None) -> Transaction:
            now_ms = self._clock.wall_ms()
            return coordinator.add_partitions(_known(old), producer, partitions, version, now_ms)

        await self._change(transactional_id, decide)

    async def enlist(self, request: Enlist) -> Enlisted:
        def verify(old: Transaction | None) -> Transaction:
            coordinator.check_writer(_known(old), request.producer)
            return _known(old)

        transactional_id, wanted = request.transactional_id, request.partitions
        if request.adds:
            version = coordinator.BUMPING_VERSION
            await self.add_partitions(transactional_id, request.producer, wanted, version)
            return Enlisted(self._journal.epoch, [])
        present = set((await self._change(transactional_id, verify)).partitions)
        return Enlisted(self._journal.epoch, [each for each in wanted if each not in present])

    async def end(
        self, transactional_id: str, producer: Producer, commit: bool, bumps: bool
    ) -> Producer:
        def decide(old: Transaction | None) -> Transaction:
            if not bumps:
                return coordinator.end(_known(old), producer, commit)
            now_ms = self._clock.wall_ms()
            return coordinator.end_and_bump(_known(old), producer, commit, self._ids.take, now_ms)

        if commit and self._may_have_lost_writes(transactional_id):
            self._abort(self.transactions[transactional_id], _LOST_RECORDS)
        return coordinator.successor(await self._change(transactional_id, decide, bumps))

    async def check(self, asked: Sequence[OpenTransaction], min_epoch: int) -> list[Status]:
        if self._stopped or self._journal.epoch < min_epoch:
            raise ApiError(ErrorCode.NOT_COORDINATOR)
        owners = {
            producer_id: each.id
            for each in self.transactions.values()
            for producer_id in (each.producer_id, each.previous_producer_id)
        }
        statuses = [self._status(each, owners.get(each.producer_id)) for each in asked]
        await self.committed()
        return statuses

    def _status(self, asked: OpenTransaction, transactional_id: str | None) -> Status:
        if transactional_id is None:
            return Status.UNKNOWN_PRODUCER
        known = self.transactions[transactional_id]
        if known.producer_id != asked.producer_id or asked.partition not in known.partitions:
            return Status.NOT_INCLUDED
        if known.phase == Phase.ONGOING:
            if not asked.may_have_lost_marker:
                return Status.ONGOING
            self._abort(known, _LOST_RECORDS)
        return Status.ENDING

    def _is_outdated(self, transaction: Transaction) -> bool:
        return may_have_lost_records(transaction.coordinator_epoch, self._journal.epoch)

    def _may_have_lost_writes(self, transactional_id: str) -> bool:
        return not self._stopped and any(
            may_have_lost_records(epoch, self._leader_epoch(partition))
            for partition, epoch in self._leader_epochs.get(transactional_id, {}).items()
            if epoch != NONE
        )

    def _leader_epoch(self, partition: TopicPartition) -> int:
        name, index = partition
        topic = self._view.image.topics.get(name)
        state = topic and self._view.image.partition((topic.id, index))
        return state.leader_epoch if state else NONE

    def _abort(self, ongoing: Transaction, reason: str) -> None:
        self._write(coordinator.abort_for(ongoing, same_owner=True))
        logger.info("Aborting transaction %r, which %s", ongoing.id, reason)

    async def _change(
        self,
        transactional_id: str,
        decide: Callable[[Transaction | None], Transaction],
        may_take_id: bool = False,
    ) -> Transaction:
        if (finished := self._finishing.get(transactional_id)) is not None:
            with suppress(TimeoutError):
                async with self._clock.timeout(FINISH_PATIENCE_MS):
                    await finished.wait()
        if may_take_id and coordinator.may_need_new_id(self.transactions.get(transactional_id)):
            await self._ids.stock()
        if self._stopped:
            raise ApiError(ErrorCode.NOT_COORDINATOR)
        old = self.transactions.get(transactional_id)
        try:
            new = decide(old)
        except ApiError:
            await self.committed()  # Being fenced is final, so what did it must be too.
            raise
        if new != old:
            self._write(new)
        await self.committed()
        return new

    def _write(self, transaction: Transaction) -> None:
        transaction = replace(
            transaction, updated_ms=self._clock.wall_ms(), coordinator_epoch=self._journal.epoch
        )
        self._journal.append([state.to_record(transaction)])
        self.transactions[transaction.id] = transaction
        self._follow_up(transaction)

    def _follow_up(self, transaction: Transaction) -> None:
        if transaction.phase == Phase.ONGOING:
            self._ongoing.setdefault(transaction.id, self._clock.now_ms())
            epochs = self._leader_epochs.setdefault(transaction.id, {})
            for partition in transaction.partitions:
                if partition not in epochs:
                    epochs[partition] = self._leader_epoch(partition)
            if not self._watching:
                self._watching = True
                self._tasks.spawn(self._abort_the_overdue())
        elif transaction.phase.is_prepared:
            self._ongoing.pop(transaction.id, None)
            self._leader_epochs.pop(transaction.id, None)
            self._finishing[transaction.id] = asyncio.Event()
            self._decisions += 1
            self._tasks.spawn(self._finish(transaction, self._decisions))

    async def _finish(self, prepared: Transaction, decision: int) -> None:
        aborts = self._aborts.pop(_producer(prepared), {})
        while True:
            try:
                # A marker for a decision that a failover then undid would split the transaction.
                await self.committed()
                await self._markers.deliver(prepared, self._journal.epoch, decision, aborts)
                completed = coordinator.complete(prepared)
                outdated = self._is_outdated(prepared)
                self._write(coordinator.fence_after_loss(completed) if outdated else completed)
            except ApiError:
                await self._clock.sleep(RETRY_MS)
            else:
                self._finishing.pop(prepared.id).set()
                return

    async def _abort_the_overdue(self) -> None:
        while self._ongoing:
            await self._clock.sleep(
                self._config.transaction_abort_timed_out_transaction_cleanup_interval_ms
            )
            for transaction in [self.transactions[each] for each in self._ongoing]:
                if self._age_ms(transaction) > transaction.timeout_ms:
                    with suppress(ApiError):
                        self._abort(transaction, "timed out")
        self._watching = False

    def _age_ms(self, transaction: Transaction) -> int:
        """Its start may lie in the future: clocks differ between coordinators, and are set back."""
        watched_ms = self._clock.now_ms() - self._ongoing[transaction.id]
        return max(watched_ms, self._clock.wall_ms() - transaction.started_ms)

    async def _expire_ids(self) -> None:
        config = self._config
        while True:
            await self._clock.sleep(
                config.transaction_remove_expired_transaction_cleanup_interval_ms
            )
            oldest_ms = self._clock.wall_ms() - config.transactional_id_expiration_ms
            ids = list(self.transactions)
            for first in range(0, len(ids), EXPIRED_PER_BATCH):
                some = (self.transactions[each] for each in ids[first : first + EXPIRED_PER_BATCH])
                with suppress(ApiError):
                    self._forget([each.id for each in some if _is_idle(each, oldest_ms)])
                await asyncio.sleep(0)

    def _forget(self, expired: list[str]) -> None:
        if expired:
            self._journal.append([state.tombstone(each) for each in expired])
            for each in expired:
                del self.transactions[each]


def _is_idle(transaction: Transaction, oldest_ms: int) -> bool:
    busy = transaction.phase == Phase.ONGOING or transaction.phase.is_prepared
    return not busy and NONE < transaction.updated_ms < oldest_ms


def _producer(transaction: Transaction) -> Producer:
    return Producer(transaction.producer_id, transaction.epoch)


def _known(transaction: Transaction | None) -> Transaction:
    if transaction is None:
        raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
    return transaction
