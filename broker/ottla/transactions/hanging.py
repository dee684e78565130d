"""Aborts the transactions that are open in a partition, and that no coordinator will ever end.

Only a loss of records leaves such a transaction. So a leader asks the coordinators about those that
it finds open when it is elected, or when a partition of `__transaction_state` has lost records.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from uuid import UUID

from ottla.host.clock import Clock
from ottla.host.tasks import Tasks
from ottla.log.producers import Producer
from ottla.metadata.channel import ControllerChannel
from ottla.metadata.epoch_leaps import may_have_lost_records
from ottla.metadata.records import NO_LEADER, MetadataRecord
from ottla.metadata.requests import CatchUp
from ottla.metadata.topic_rules import TRANSACTIONS_TOPIC
from ottla.metadata.view import MetadataView
from ottla.protocol.errors import ApiError
from ottla.protocol.records.markers import Marker
from ottla.replication.leader import Leader
from ottla.replication.partition import Partition
from ottla.replication.replicas import Replicas
from ottla.transactions.lost_records import may_have_lost_marker
from ottla.transactions.markers import Markers
from ottla.transactions.messages import CallBroker, CheckTransactions, OpenTransaction, Status

logger = logging.getLogger(__name__)

FIRST_CHECK_MS = 100
MAX_CHECK_INTERVAL_MS = 2000
CATCH_UP_TIMEOUT_MS = 2000


class Unverified(NamedTuple):
    partition: Partition
    leader: Leader
    producer_id: int
    first_offset: int

    @property
    def is_open(self) -> bool:
        first_offset = self.leader.log.contents.transactions.open.get(self.producer_id)
        return not self.leader.resigned and first_offset == self.first_offset


class HangingTransactions:
    def __init__(
        self,
        clock: Clock,
        tasks: Tasks,
        view: MetadataView,
        replicas: Replicas,
        channel: ControllerChannel,
        markers: Markers,
        call: CallBroker,
    ) -> None:
        self._clock = clock
        self._tasks = tasks
        self._view = view
        self._replicas = replicas
        self._channel = channel
        self._markers = markers
        self._call = call
        self._unverified: dict[Unverified, None] = {}
        self._checking = False
        self._interval_ms = FIRST_CHECK_MS
        self._coordinator_epochs: dict[tuple[UUID, int], int] = {}
        replicas.on_elected = self._note_open_transactions
        view.subscribers.append(self._on_metadata)

    def _on_metadata(self, _: Sequence[MetadataRecord] | None) -> None:
        topic, before = self._view.image.topics.get(TRANSACTIONS_TOPIC), self._coordinator_epochs
        self._coordinator_epochs = now = {
            (topic.id, index): state.leader_epoch
            for topic in ([topic] if topic else ())
            for index, state in enumerate(topic.partitions)
        }
        if any(key not in now or may_have_lost_records(before[key], now[key]) for key in before):
            for partition in self._replicas.partitions.values():
                self._note_open_transactions(partition)

    def _note_open_transactions(self, partition: Partition) -> None:
        if (leader := partition.leader) is None or not leader.log.contents.transactions.open:
            return
        for producer_id, first_offset in leader.log.contents.transactions.open.items():
            self._unverified[Unverified(partition, leader, producer_id, first_offset)] = None
        self._interval_ms = FIRST_CHECK_MS
        if not self._checking:
            self._checking = True
            self._tasks.spawn(self._check_until_verified())

    async def _check_until_verified(self) -> None:
        while self._unverified:
            await self._clock.sleep(self._interval_ms)
            self._interval_ms = min(2 * self._interval_ms, MAX_CHECK_INTERVAL_MS)
            # Taken out, so that an answer never settles a doubt that arose after the question.
            asked, self._unverified = [each for each in self._unverified if each.is_open], {}
            for each, status in zip(asked, await self._ask_coordinators(asked), strict=True):
                if status in (Status.UNKNOWN_PRODUCER, Status.NOT_INCLUDED) and each.is_open:
                    self._abort(each)
                if status != Status.ONGOING:
                    self._unverified[each] = None
        self._checking = False

    async def _ask_coordinators(self, asked: list[Unverified]) -> list[Status]:
        if not asked:
            return []
        try:
            # A coordinator that is older than the one that admitted the records may not know them.
            await self._channel.call(CatchUp(), CATCH_UP_TIMEOUT_MS)
        except ApiError:
            return [Status.UNAVAILABLE] * len(asked)
        if (topic := self._view.image.topics.get(TRANSACTIONS_TOPIC)) is None:
            return [Status.UNKNOWN_PRODUCER] * len(asked)
        transactions = [
            OpenTransaction(
                each.producer_id,
                (each.partition.topic, each.partition.key[1]),
                each.is_open and may_have_lost_marker(each.leader, each.producer_id),
            )
            for each in asked
        ]
        by_leader: dict[int, dict[int, int]] = {}
        for index, state in enumerate(topic.partitions):
            by_leader.setdefault(state.leader, {})[index] = state.leader_epoch
        answers = await asyncio.gather(
            *(
                self._ask(node_id, CheckTransactions(topic.id, epochs, transactions))
                for node_id, epochs in by_leader.items()
            )
        )
        return [max(statuses) for statuses in zip(*answers, strict=True)]

    async def _ask(self, node_id: int, request: CheckTransactions) -> list[Status]:
        if node_id != NO_LEADER:
            with suppress(ApiError, OSError):  # Release 0.1.0 declines the request.
                statuses: list[Status] = await self._call(node_id, request, list[Status])
                return statuses
        return [Status.UNAVAILABLE] * len(request.transactions)

    def _abort(self, hanging: Unverified) -> None:
        producer_id, leader = hanging.producer_id, hanging.leader
        known = leader.log.contents.producers.by_id.get(producer_id, Producer(0, ()))
        marker = Marker(producer_id, known.epoch, False, max(known.coordinator_epoch, 0))
        with suppress(ApiError):  # Too few replicas are in sync: the next check tries again.
            self._markers.append(leader, marker)
            logger.warning(
                "Aborting the transaction of producer %d in %s from offset %d on: "
                "no coordinator knows of it",
                producer_id,
                hanging.partition,
                hanging.first_offset,
            )
