"""What a producer asks of its transaction's coordinator."""

from ottla.api.auto_create import AutoCreator
from ottla.api.lookup import Lookup
from ottla.api.route import Call, Route
from ottla.metadata.topic_rules import INTERNAL_TOPICS, OFFSETS_TOPIC
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.hashing import partition_for
from ottla.protocol.messages.add_offsets_to_txn import (
    AddOffsetsToTxnRequest,
    AddOffsetsToTxnResponse,
)
from ottla.protocol.messages.add_partitions_to_txn import (
    AddPartitionsToTxnPartitionResult,
    AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse,
    AddPartitionsToTxnResult,
    AddPartitionsToTxnTopicResult,
    AddPartitionsToTxnTransaction,
)
from ottla.protocol.messages.end_txn import EndTxnRequest, EndTxnResponse
from ottla.runtime.shards import Shards
from ottla.security.acls import Kind, Op
from ottla.transactions.coordinator import Producer
from ottla.transactions.messages import Enlist
from ottla.transactions.shard import TransactionShard
from ottla.transactions.state import TopicPartition

FIRST_VERSION_WITH_FENCING = 2
FIRST_BATCHED_VERSION = 4
FIRST_BUMPING_VERSION = 5


def error_code(error: ApiError, knows_fencing: bool) -> ErrorCode:
    if error.code == ErrorCode.PRODUCER_FENCED and not knows_fencing:
        return ErrorCode.INVALID_PRODUCER_EPOCH
    return error.code


class Transactions:
    def __init__(
        self, lookup: Lookup, shards: Shards[TransactionShard], creator: AutoCreator
    ) -> None:
        self._lookup = lookup
        self._shards = shards
        self._creator = creator

    def routes(self) -> list[Route]:
        return [
            Route(AddPartitionsToTxnRequest, range(6), self._add_partitions),
            Route(AddOffsetsToTxnRequest, range(5), self._add_offsets),
            Route(EndTxnRequest, range(6), self._end),
        ]

    async def _add_partitions(
        self, call: Call, request: AddPartitionsToTxnRequest
    ) -> AddPartitionsToTxnResponse:
        if call.version < FIRST_BATCHED_VERSION:
            only = AddPartitionsToTxnTransaction(
                transactional_id=request.v3_and_below_transactional_id,
                producer_id=request.v3_and_below_producer_id,
                producer_epoch=request.v3_and_below_producer_epoch,
                topics=request.v3_and_below_topics,
            )
            results = (await self._add(call, only)).topic_results
            return AddPartitionsToTxnResponse(results_by_topic_v3_and_below=results)
        if not call.access.may(Op.CLUSTER_ACTION):  # These versions are for Kafka's brokers.
            return AddPartitionsToTxnResponse(error_code=ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
        return AddPartitionsToTxnResponse(
            results_by_transaction=[
                await self._add(call, each) async for each in call.pace.over(request.transactions)
            ]
        )

    async def _add(
        self, call: Call, request: AddPartitionsToTxnTransaction
    ) -> AddPartitionsToTxnResult:
        wanted = [
            (topic.name, index)
            async for topic in call.pace.over(request.topics)
            async for index in call.pace.over(topic.partitions)
        ]
        try:
            common, particular = await self._add_or_verify(call, request, wanted)
        except ApiError as error:
            common, particular = error_code(error, call.version >= FIRST_VERSION_WITH_FENCING), {}
        return AddPartitionsToTxnResult(
            transactional_id=request.transactional_id,
            topic_results=[
                AddPartitionsToTxnTopicResult(
                    name=topic.name,
                    results_by_partition=[
                        AddPartitionsToTxnPartitionResult(
                            partition_index=index,
                            partition_error_code=particular.get((topic.name, index), common),
                        )
                        async for index in call.pace.over(topic.partitions)
                    ],
                )
                async for topic in call.pace.over(request.topics)
            ],
        )

    async def _add_or_verify(
        self, call: Call, request: AddPartitionsToTxnTransaction, wanted: list[TopicPartition]
    ) -> tuple[ErrorCode, dict[TopicPartition, ErrorCode]]:
        """The code for most partitions, and those that differ."""
        name, from_client = request.transactional_id, call.version < FIRST_BATCHED_VERSION
        if from_client:
            call.access.require(Op.WRITE, Kind.TRANSACTIONAL_ID, name)
        codes = {}
        async for topic, index in call.pace.over(wanted):
            if from_client and (
                topic in INTERNAL_TOPICS or not call.access.may(Op.WRITE, Kind.TOPIC, topic)
            ):
                codes[topic, index] = ErrorCode.TOPIC_AUTHORIZATION_FAILED
            elif not self._lookup.exists(topic, index):
                codes[topic, index] = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        if codes:
            return ErrorCode.OPERATION_NOT_ATTEMPTED, codes
        producer, shard = Producer(request.producer_id, request.producer_epoch), self._shard(name)
        if request.verify_only:
            verdict = await shard.enlist(Enlist(name, producer, wanted, adds=False))
            return ErrorCode.NONE, dict.fromkeys(verdict.absent, ErrorCode.TRANSACTION_ABORTABLE)
        await shard.add_partitions(name, producer, wanted)
        return ErrorCode.NONE, {}

    async def _add_offsets(
        self, call: Call, request: AddOffsetsToTxnRequest
    ) -> AddOffsetsToTxnResponse:
        name = request.transactional_id
        try:
            call.access.require(Op.WRITE, Kind.TRANSACTIONAL_ID, name)
            call.access.require(Op.READ, Kind.GROUP, request.group_id)
            topic = await self._creator.internal_topic(OFFSETS_TOPIC)
            partition = OFFSETS_TOPIC, partition_for(request.group_id, len(topic.partitions))
            producer = Producer(request.producer_id, request.producer_epoch)
            await self._shard(name).add_partitions(name, producer, [partition])
        except ApiError as error:
            code = error_code(error, call.version >= FIRST_VERSION_WITH_FENCING)
            return AddOffsetsToTxnResponse(error_code=code)
        return AddOffsetsToTxnResponse()

    async def _end(self, call: Call, request: EndTxnRequest) -> EndTxnResponse:
        name, bumps = request.transactional_id, call.version >= FIRST_BUMPING_VERSION
        try:
            call.access.require(Op.WRITE, Kind.TRANSACTIONAL_ID, name)
            producer = Producer(request.producer_id, request.producer_epoch)
            producer = await self._shard(name).end(name, producer, request.committed, bumps)
        except ApiError as error:
            code = error_code(error, call.version >= FIRST_VERSION_WITH_FENCING)
            return EndTxnResponse(error_code=code)
        return EndTxnResponse(producer_id=producer.id, producer_epoch=producer.epoch)

    def _shard(self, transactional_id: str) -> TransactionShard:
        if not transactional_id:
            raise ApiError(ErrorCode.INVALID_REQUEST)
        return self._shards.shard_for(transactional_id)
