"""InitProducerId and DescribeProducers."""

from functools import partial

from ottla.api.lookup import Lookup
from ottla.api.route import Call, Route
from ottla.api.transactions import error_code
from ottla.config import BrokerConfig
from ottla.log.contents import Contents
from ottla.metadata.topic_rules import check_topic_name
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.describe_producers import (
    DescribeProducersRequest,
    DescribeProducersResponse,
    PartitionResponse,
    ProducerState,
    TopicResponse,
)
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest, InitProducerIdResponse
from ottla.security.acls import Kind, Op
from ottla.transactions.coordinator import Producer
from ottla.transactions.service import TransactionService


def routes(config: BrokerConfig, lookup: Lookup, service: TransactionService) -> list[Route]:
    return [
        Route(InitProducerIdRequest, range(6), partial(init_producer_id, config, service)),
        Route(DescribeProducersRequest, range(1), partial(describe_producers, lookup)),
    ]


async def init_producer_id(
    config: BrokerConfig, service: TransactionService, call: Call, request: InitProducerIdRequest
) -> InitProducerIdResponse:
    try:
        if request.transactional_id is not None:
            call.access.require(Op.WRITE, Kind.TRANSACTIONAL_ID, request.transactional_id)
        elif not call.access.may_write_some_topic():
            call.access.require(Op.IDEMPOTENT_WRITE)
        producer = await _initialize(config, service, request)
    except ApiError as error:
        code = error_code(error, knows_fencing=call.version >= 4)
        return InitProducerIdResponse(error_code=code, producer_epoch=-1)
    return InitProducerIdResponse(producer_id=producer.id, producer_epoch=producer.epoch)


async def _initialize(
    config: BrokerConfig, service: TransactionService, request: InitProducerIdRequest
) -> Producer:
    transactional_id, timeout_ms = request.transactional_id, request.transaction_timeout_ms
    if transactional_id == "" or (request.producer_id == -1) != (request.producer_epoch == -1):
        raise ApiError(ErrorCode.INVALID_REQUEST)
    if transactional_id is None:
        await service.producer_ids.stock()
        return Producer(service.producer_ids.take(), 0)
    if not 0 < timeout_ms <= config.transaction_max_timeout_ms:
        raise ApiError(ErrorCode.INVALID_TRANSACTION_TIMEOUT)
    claimed = Producer(request.producer_id, request.producer_epoch)
    shard = service.shards.shard_for(transactional_id)
    return await shard.initialize(
        transactional_id, None if claimed.id == -1 else claimed, timeout_ms
    )


async def describe_producers(
    lookup: Lookup, call: Call, request: DescribeProducersRequest
) -> DescribeProducersResponse:
    response = DescribeProducersResponse()
    described: set[tuple[str, int]] = set()
    async for topic in call.pace.over(request.topics):
        response.topics.append(TopicResponse(name=topic.name))
        async for index in call.pace.over(topic.partition_indexes):
            if (topic.name, index) in described:
                continue
            described.add((topic.name, index))
            result = PartitionResponse(partition_index=index)
            response.topics[-1].partitions.append(result)
            try:
                check_topic_name(topic.name)
                partition = lookup.permitted(call.access, Op.READ, topic.name, index)
                result.active_producers = await _states(call, partition.log.contents)
            except ApiError as error:
                result.error_code = error.code
    return response


async def _states(call: Call, contents: Contents) -> list[ProducerState]:
    await call.pace.expect(len(contents.producers.by_id))
    return [
        ProducerState(
            producer_id=producer_id,
            producer_epoch=producer.epoch,
            last_sequence=producer.batches[-1].last_sequence if producer.batches else -1,
            last_timestamp=producer.last_timestamp_ms,
            coordinator_epoch=producer.coordinator_epoch,
            current_txn_start_offset=contents.transactions.open.get(producer_id, -1),
        )
        async for producer_id, producer in call.pace.over(dict(contents.producers.by_id).items())
    ]
