"""What kafka-transactions asks: listing and describing transactions, and aborting a hanging one."""

import asyncio
from collections.abc import Callable

from ottla.api.each_shard import from_each_shard
from ottla.api.lookup import Lookup
from ottla.api.route import Call, Route
from ottla.host.clock import Clock
from ottla.log.epochs import NO_EPOCH
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages import describe_transactions as describing
from ottla.protocol.messages import list_transactions as listing
from ottla.protocol.messages import write_txn_markers as writing
from ottla.protocol.records.markers import Marker
from ottla.runtime.patterns import compile_pattern
from ottla.security.access import Access
from ottla.security.acls import Kind, Op
from ottla.transactions.coordinator import BUMPING_VERSION, Producer
from ottla.transactions.gate import is_open
from ottla.transactions.service import TransactionService
from ottla.transactions.shard import TransactionShard
from ottla.transactions.state import Phase, Transaction

# Kafka has two more, which no transaction is ever seen in.
STATE_NAMES = {*(phase.title for phase in Phase), "Dead", "PrepareEpochFence"}


class TransactionAdmin:
    def __init__(self, clock: Clock, lookup: Lookup, service: TransactionService) -> None:
        self._clock = clock
        self._lookup = lookup
        self._service = service

    def routes(self) -> list[Route]:
        return [
            Route(describing.DescribeTransactionsRequest, range(1), self._describe),
            Route(listing.ListTransactionsRequest, range(3), self._list),
            Route(writing.WriteTxnMarkersRequest, range(1, 3), self._write_markers),
        ]

    async def _describe(
        self, call: Call, request: describing.DescribeTransactionsRequest
    ) -> describing.DescribeTransactionsResponse:
        states = []
        async for name in call.pace.over(dict.fromkeys(request.transactional_ids)):
            try:
                call.access.require(Op.DESCRIBE, Kind.TRANSACTIONAL_ID, name)
                states.append(_description(await self._find(name), call.access))
            except ApiError as error:
                states.append(
                    describing.TransactionState(error_code=error.code, transactional_id=name)
                )
        return describing.DescribeTransactionsResponse(transaction_states=states)

    async def _find(self, transactional_id: str) -> Transaction:
        if not transactional_id:
            raise ApiError(ErrorCode.INVALID_REQUEST)
        shard = self._service.shards.shard_for(transactional_id)
        transaction = shard.transactions.get(transactional_id)
        await shard.committed()
        if transaction is None:
            raise ApiError(ErrorCode.TRANSACTIONAL_ID_NOT_FOUND)
        return transaction

    async def _list(
        self, call: Call, request: listing.ListTransactionsRequest
    ) -> listing.ListTransactionsResponse:
        async def list_shard(shard: TransactionShard) -> list[listing.TransactionState]:
            return [
                listing.TransactionState(
                    transactional_id=each.id,
                    producer_id=each.producer_id,
                    transaction_state=each.phase.title,
                )
                async for each in call.pace.over(list(shard.transactions.values()))
                if call.access.may(Op.DESCRIBE, Kind.TRANSACTIONAL_ID, each.id) and is_wanted(each)
            ]

        try:
            is_wanted = _filter(request, self._clock.wall_ms())
            states = await from_each_shard(self._service.shards, list_shard)
        except ApiError as error:
            return listing.ListTransactionsResponse(error_code=error.code)
        return listing.ListTransactionsResponse(
            unknown_state_filters=[
                name for name in request.state_filters if name not in STATE_NAMES
            ],
            transaction_states=states,
        )

    async def _write_markers(
        self, call: Call, request: writing.WriteTxnMarkersRequest
    ) -> writing.WriteTxnMarkersResponse:
        response, outcomes = writing.WriteTxnMarkersResponse(), []
        async for each in call.pace.over(request.markers):
            marker = Marker(
                each.producer_id,
                each.producer_epoch,
                each.transaction_result,
                each.coordinator_epoch,
            )
            bumps = each.transaction_version >= BUMPING_VERSION
            response.markers.append(writing.WritableTxnMarkerResult(producer_id=each.producer_id))
            async for topic in call.pace.over(each.topics):
                results = [
                    writing.WritableTxnMarkerPartitionResult(partition_index=index)
                    async for index in call.pace.over(topic.partition_indexes)
                ]
                response.markers[-1].topics.append(
                    writing.WritableTxnMarkerTopicResult(name=topic.name, partitions=results)
                )
                async for result in call.pace.over(results):
                    try:
                        if not call.access.may(Op.ALTER):
                            call.access.require(Op.CLUSTER_ACTION)
                        outcome = self._write(topic.name, result.partition_index, marker, bumps)
                    except ApiError as error:
                        result.error_code = error.code
                    else:
                        outcomes.append((result, outcome))
        async for result, outcome in call.pace.over(outcomes):
            result.error_code = await outcome
        return response

    def _write(
        self, topic: str, index: int, marker: Marker, bumps: bool
    ) -> asyncio.Future[ErrorCode]:
        partition = self._lookup.partition(topic, index)
        if marker.producer_id < 0 or marker.producer_epoch < 0:
            raise ApiError(ErrorCode.INVALID_REQUEST)
        # Such a marker has the epoch after its transaction's, so what is open here is the next one.
        producer = Producer(marker.producer_id, marker.producer_epoch)
        if bumps and is_open(partition.require_leader().log, producer):
            raise ApiError(ErrorCode.INVALID_PRODUCER_EPOCH)
        return self._service.markers.write(partition.key, marker, NO_EPOCH, None)


def _description(transaction: Transaction, access: Access) -> describing.TransactionState:
    return describing.TransactionState(
        transactional_id=transaction.id,
        transaction_state=transaction.phase.title,
        transaction_timeout_ms=transaction.timeout_ms,
        transaction_start_time_ms=transaction.started_ms,
        producer_id=transaction.producer_id,
        producer_epoch=transaction.epoch,
        topics=[
            describing.TopicData(topic=topic, partitions=indexes)
            for topic, indexes in transaction.by_topic()
            if access.may_describe_topic(topic)
        ],
    )


def _filter(request: listing.ListTransactionsRequest, now_ms: int) -> Callable[[Transaction], bool]:
    states, producer_ids = set(request.state_filters), set(request.producer_id_filters)
    pattern = request.transactional_id_pattern
    matches = compile_pattern(pattern) if pattern else None
    return lambda transaction: (
        (not states or transaction.phase.title in states)
        and (not producer_ids or transaction.producer_id in producer_ids)
        and (
            request.duration_filter < 0 or now_ms - transaction.started_ms > request.duration_filter
        )
        and (matches is None or matches(transaction.id))
    )
