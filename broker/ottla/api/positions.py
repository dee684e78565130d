"""ListOffsets and OffsetForLeaderEpoch: where things are in a partition."""

from collections import Counter
from functools import partial

from ottla.api.fetch import visible_end_offset
from ottla.api.lookup import Lookup
from ottla.api.route import Call, Route
from ottla.log.epochs import NO_EPOCH
from ottla.protocol.codec import Buffer
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages import list_offsets as listing
from ottla.protocol.messages import offset_for_leader_epoch as epochs
from ottla.protocol.records import HEADER_BYTES
from ottla.protocol.records.compression import Costly
from ottla.protocol.records.contents import Search, first_record_since
from ottla.replication.partition import Partition
from ottla.security.acls import Kind, Op

LATEST, EARLIEST, MAX_TIMESTAMP, EARLIEST_LOCAL, LATEST_TIERED, EARLIEST_PENDING = range(-1, -7, -1)
FIRST_VERSION_WITH = {
    LATEST: 1,
    EARLIEST: 1,
    MAX_TIMESTAMP: 7,
    EARLIEST_LOCAL: 8,
    LATEST_TIERED: 9,
    EARLIEST_PENDING: 11,
}
FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE = 5
SEARCH_WEIGHT = 200  # A search by time reads a batch.
MAX_COSTLY_BATCHES = 100  # For one search, which nearly always needs one.
NOT_FOUND = (-1, -1, NO_EPOCH)


def routes(lookup: Lookup) -> list[Route]:
    return [
        Route(listing.ListOffsetsRequest, range(1, 12), partial(list_offsets, lookup)),
        Route(epochs.OffsetForLeaderEpochRequest, range(2, 5), partial(ends_of_epochs, lookup)),
    ]


async def list_offsets(
    lookup: Lookup, call: Call, request: listing.ListOffsetsRequest
) -> listing.ListOffsetsResponse:
    mentions: Counter[tuple[str, int]] = Counter()
    async for topic in call.pace.over(request.topics):
        async for wanted in call.pace.over(topic.partitions):
            mentions[topic.name, wanted.partition_index] += 1
    response = listing.ListOffsetsResponse()
    async for topic in call.pace.over(request.topics):
        response.topics.append(listing.ListOffsetsTopicResponse(name=topic.name))
        async for wanted in call.pace.over(topic.partitions):
            index, timestamp = wanted.partition_index, wanted.timestamp
            if not (mentioned := mentions.pop((topic.name, index), 0)):
                continue
            result = listing.ListOffsetsPartitionResponse(partition_index=index)
            response.topics[-1].partitions.append(result)
            try:
                call.access.require(Op.DESCRIBE, Kind.TOPIC, topic.name)
                if mentioned > 1:
                    raise ApiError(ErrorCode.INVALID_REQUEST)
                if timestamp < 0 and FIRST_VERSION_WITH.get(timestamp, 2**15) > call.version:
                    raise ApiError(ErrorCode.UNSUPPORTED_VERSION)
                partition = lookup.partition(topic.name, index)
                found = await _find_off_the_loop(call, partition, wanted, request.isolation_level)
                result.offset, result.timestamp, result.leader_epoch = found
            except ApiError as error:
                result.error_code = error.code
            if timestamp not in (LATEST, EARLIEST):
                await call.pace.spend(SEARCH_WEIGHT)
    return response


async def _find_off_the_loop(
    call: Call, partition: Partition, wanted: listing.ListOffsetsPartition, isolation_level: int
) -> tuple[int, int, int]:
    """The log may change while a thread reads or decompresses, so the search then starts anew."""
    searched: dict[object, tuple[int, int] | None] = {}
    latest: object = None

    def search(batch: Buffer, timestamp_ms: int, offset: int) -> tuple[int, int] | None:
        nonlocal latest
        if (latest := (bytes(batch[:HEADER_BYTES]), timestamp_ms, offset)) in searched:
            return searched[latest]
        return first_record_since(batch, timestamp_ms, offset, quickly=True)

    for _ in range(MAX_COSTLY_BATCHES):
        try:
            return await partition.log.folder.disk.when_cached(
                _find, partition, wanted, call.version, isolation_level, search
            )
        except Costly as costly:
            searched[latest] = await call.offload(costly.job)
    raise ApiError(ErrorCode.REQUEST_TIMED_OUT)


def _find(
    partition: Partition,
    wanted: listing.ListOffsetsPartition,
    version: int,
    isolation_level: int,
    search: Search,
) -> tuple[int, int, int]:
    """Offset, timestamp and leader epoch."""
    leader = partition.require_leader(wanted.current_leader_epoch)
    log, timestamp = leader.log, wanted.timestamp
    if timestamp in (EARLIEST, EARLIEST_LOCAL):
        return log.visible_start_offset, -1, leader.epoch_at(log.visible_start_offset)
    if timestamp in (LATEST_TIERED, EARLIEST_PENDING):
        return NOT_FOUND
    end_offset = visible_end_offset(log, isolation_level)
    if timestamp != LATEST:
        found = (
            log.find_max_timestamp(search)
            if timestamp == MAX_TIMESTAMP
            else log.find_timestamp(timestamp, search)
        )
        if found is None:
            return NOT_FOUND
        if found.offset < end_offset:
            return found
    # KIP-207: the last leader may have told of a later offset than this high watermark.
    if log.high_watermark < leader.epoch_start_offset:
        known = version >= FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE
        raise ApiError(ErrorCode.OFFSET_NOT_AVAILABLE if known else ErrorCode.LEADER_NOT_AVAILABLE)
    return (end_offset, -1, leader.state.leader_epoch) if timestamp == LATEST else NOT_FOUND


async def ends_of_epochs(
    lookup: Lookup, call: Call, request: epochs.OffsetForLeaderEpochRequest
) -> epochs.OffsetForLeaderEpochResponse:
    response = epochs.OffsetForLeaderEpochResponse()
    async for topic in call.pace.over(request.topics):
        response.topics.append(epochs.OffsetForLeaderTopicResult(topic=topic.topic))
        async for wanted in call.pace.over(topic.partitions):
            result = epochs.EpochEndOffset(partition=wanted.partition)
            response.topics[-1].partitions.append(result)
            try:
                if not call.access.may(Op.CLUSTER_ACTION):
                    call.access.require(Op.DESCRIBE, Kind.TOPIC, topic.topic)
                partition = lookup.partition(topic.topic, wanted.partition)
                leader = partition.require_leader(wanted.current_leader_epoch)
                result.leader_epoch, result.end_offset = leader.end_of_epoch(wanted.leader_epoch)
            except ApiError as error:
                result.error_code = error.code
    return response
