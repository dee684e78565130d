"""One broker's part in transactions, as coordinator and as the leader of partitions."""

import asyncio
from contextlib import suppress
from typing import Any

from ottla.config import BrokerConfig
from ottla.host import Host
from ottla.host.tasks import Tasks
from ottla.metadata.channel import ControllerChannel
from ottla.metadata.topic_rules import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from ottla.metadata.view import MetadataView
from ottla.peers.directory import Peers
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.hashing import partition_for
from ottla.replication.replicas import Replicas
from ottla.runtime.shards import Shards
from ottla.transactions.coordinator import Producer
from ottla.transactions.gate import Gate, is_verified
from ottla.transactions.hanging import HangingTransactions
from ottla.transactions.markers import Markers
from ottla.transactions.messages import (
    CheckTransactions,
    Enlisted,
    Status,
    TransactionRequest,
    WriteMarkers,
)
from ottla.transactions.producer_ids import ProducerIds
from ottla.transactions.shard import TransactionShard

CALL_TIMEOUT_MS = 2000
COMMIT_TIMEOUT_MS = 5000


class TransactionService:
    def __init__(
        self,
        config: BrokerConfig,
        host: Host,
        tasks: Tasks,
        view: MetadataView,
        replicas: Replicas,
        peers: Peers,
        channel: ControllerChannel,
    ) -> None:
        self._clock = host.clock
        self._view = view
        self._replicas = replicas
        self._peers = peers
        self.producer_ids = ProducerIds(channel)
        self.markers = Markers(host.clock, view, replicas, self._call)
        self.gate = Gate(host.clock, view, self._call)
        self._hanging = HangingTransactions(
            host.clock, tasks, view, replicas, channel, self.markers, self._call
        )
        self.shards = Shards(
            host,
            tasks,
            view,
            replicas,
            TRANSACTIONS_TOPIC,
            lambda: TransactionShard(config, host.clock, view, self.producer_ids, self.markers),
            COMMIT_TIMEOUT_MS,
        )

    async def handle(self, request: TransactionRequest) -> Enlisted | list[int] | list[Status]:
        if isinstance(request, WriteMarkers):
            return await self.markers.handle(request)
        if isinstance(request, CheckTransactions):
            return await self._check(request)
        # Markers go by this image, which may lack a new topic or partition, or still show a topic's
        # deleted namesake. A partition that got no marker would hold back its readers for ever.
        for topic_id, (_, index) in zip(request.topic_ids, request.partitions, strict=True):
            if self._view.image.partition((topic_id, index)) is None:
                raise ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE)
        return await self.shards.shard_for(request.transactional_id).enlist(request)

    async def admit_offsets(
        self, group_id: str, transactional_id: str, producer_id: int, epoch: int, adds: bool
    ) -> None:
        """Raise ApiError unless the group's offsets may be written in the transaction, now."""
        topic, partition = self._view.image.topics.get(OFFSETS_TOPIC), None
        if topic is not None:
            index = partition_for(group_id, len(topic.partitions))
            partition = self._replicas.partitions.get((topic.id, index))
        if partition is None or partition.leader is None:
            raise ApiError(ErrorCode.NOT_COORDINATOR)
        producer = Producer(producer_id, epoch)
        if not is_verified(partition, producer) and await self.gate.refused(
            transactional_id, producer, [partition], adds
        ):
            raise ApiError(ErrorCode.TRANSACTION_ABORTABLE)

    async def _check(self, request: CheckTransactions) -> list[Status]:
        if request.topic_id not in self._view.image.topics_by_id:
            raise ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE)

        async def ask(index: int, epoch: int) -> list[Status]:
            with suppress(ApiError):
                return await self.shards.shard_at(index).check(request.transactions, epoch)
            return [Status.UNAVAILABLE] * len(request.transactions)

        answers = await asyncio.gather(*(ask(*each) for each in request.coordinator_epochs.items()))
        return [max(statuses) for statuses in zip(*answers, strict=True)]

    async def _call(self, node_id: int, request: TransactionRequest, reply_type: Any) -> Any:
        async with self._clock.timeout(CALL_TIMEOUT_MS):
            if node_id == self._peers.identity.node_id:
                return await self.handle(request)
            return await self._peers.link(node_id).call(request, reply_type)
