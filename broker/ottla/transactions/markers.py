"""Getting a transaction's markers into its partitions: the coordinator's end, and the leader's."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress

from ottla.host.clock import Clock
from ottla.metadata.records import NO_LEADER, PartitionKey
from ottla.metadata.view import MetadataView
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.records.markers import Marker, build_marker
from ottla.replication.leader import Leader
from ottla.replication.replicas import Replicas
from ottla.transactions.coordinator import BUMPING_VERSION
from ottla.transactions.lost_records import ends_another_transaction
from ottla.transactions.messages import CallBroker, Decision, WriteMarkers
from ottla.transactions.state import DecisionTime, TopicPartition, Transaction

logger = logging.getLogger(__name__)

FIRST_RETRY_MS = 10
MAX_RETRY_MS = 500
# A later epoch in the partition shows that nothing of this transaction is open there.
_SETTLED = (ErrorCode.NONE, ErrorCode.INVALID_PRODUCER_EPOCH)


class Markers:
    def __init__(
        self, clock: Clock, view: MetadataView, replicas: Replicas, call: CallBroker
    ) -> None:
        self._clock = clock
        self._view = view
        self._replicas = replicas
        self._call = call

    async def deliver(
        self,
        transaction: Transaction,
        coordinator_epoch: int,
        decision: int,
        earlier_aborts: Mapping[TopicPartition, DecisionTime],
    ) -> None:
        """Return when every partition that still exists has committed its marker."""
        commit, topics = transaction.phase.is_commit, self._view.image.topics
        marker = Marker(transaction.producer_id, transaction.epoch, commit, coordinator_epoch)
        records_epoch = transaction.epoch - (transaction.version == BUMPING_VERSION)
        aborts = {
            (topics[name].id, index): time
            for (name, index), time in earlier_aborts.items()
            if name in topics
        }
        details = Decision(records_epoch, transaction.decision_time, aborts)
        owed = {
            (topics[name].id, index): None
            for name, index in transaction.partitions
            if name in topics
        }
        retry_ms = FIRST_RETRY_MS
        while True:
            by_leader: dict[int, list[tuple[PartitionKey, int]]] = {}
            for key in list(owed):
                if (state := self._view.image.partition(key)) is None:
                    del owed[key]
                elif state.leader != NO_LEADER:
                    by_leader.setdefault(state.leader, []).append((key, state.leader_epoch))
            await asyncio.gather(
                *(
                    self._send(node_id, WriteMarkers(marker, decision, partitions, details), owed)
                    for node_id, partitions in by_leader.items()
                )
            )
            if not owed:
                return
            await self._clock.sleep(retry_ms)
            retry_ms = min(2 * retry_ms, MAX_RETRY_MS)

    async def handle(self, request: WriteMarkers) -> list[int]:
        outcomes = [
            self.write(key, request.marker, leader_epoch, request.decision, request.details)
            for key, leader_epoch in request.partitions
        ]
        return [await outcome for outcome in outcomes]

    def write(
        self,
        key: PartitionKey,
        marker: Marker,
        leader_epoch: int,
        decision: int | None,
        details: Decision | None = None,
    ) -> asyncio.Future[ErrorCode]:
        """Append now, and tell when it is committed. Only a person's marker has no decision."""
        outcome: asyncio.Future[ErrorCode] = asyncio.get_running_loop().create_future()

        def finish(code: ErrorCode) -> None:
            if not outcome.done():
                outcome.set_result(code)

        try:
            if (partition := self._replicas.partitions.get(key)) is None:
                raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
            leader = partition.require_leader(leader_epoch)
            self.append(leader, marker, decision, details)
        except ApiError as error:
            finish(error.code)
        else:
            leader.when_committed(leader.log.end_offset, finish)
        return outcome

    def append(
        self,
        leader: Leader,
        marker: Marker,
        decision: int | None = None,
        details: Decision | None = None,
    ) -> None:
        """Raises ApiError."""
        producers = leader.log.contents.producers
        if not producers.needs_marker(marker, decision):
            return
        commits = marker.committed and not (
            details and ends_another_transaction(leader, marker, details)
        )
        time_ms = details.time.wall_ms if details else self._clock.wall_ms()
        stamped = leader.log.config.message_timestamp_type == "LogAppendTime"
        leader.append_own(build_marker(marker._replace(committed=commits), time_ms, stamped))
        producers.by_id[marker.producer_id].decision = -1 if decision is None else decision
        leader.on_marker(marker.producer_id, commits)
        if commits != marker.committed:
            logger.warning(
                "Aborting the records of producer %d in %s: after a loss of records, "
                "they may not belong to the transaction that it committed",
                marker.producer_id,
                leader.log.folder.path.name,
            )

    async def _send(
        self, node_id: int, request: WriteMarkers, owed: dict[PartitionKey, None]
    ) -> None:
        with suppress(ApiError, OSError):
            codes = await self._call(node_id, request, list[int])
            for (key, _), code in zip(request.partitions, codes, strict=True):
                if code in _SETTLED:
                    del owed[key]
