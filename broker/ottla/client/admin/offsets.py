"""Where partitions begin and end, and how far groups have read."""

from collections.abc import Iterable, Mapping

from ottla.client.admin.groups import find_coordinators
from ottla.client.admin.outcomes import Partition, by_topic, check, error_of
from ottla.client.admin.routing import BROKER_TIMEOUT_MS, Ask, Router
from ottla.client.admin.topics import read_metadata
from ottla.client.connection import KafkaConnection
from ottla.host.network import Address
from ottla.protocol.describe_backlogs import ConsumerPosition, DescribeBacklogsRequest
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from ottla.protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from ottla.protocol.messages.offset_delete import (
    OffsetDeleteRequest,
    OffsetDeleteRequestPartition,
    OffsetDeleteRequestTopic,
)
from ottla.protocol.messages.offset_fetch import (
    OffsetFetchRequest,
    OffsetFetchRequestGroup,
    OffsetFetchResponseGroup,
)

LATEST, EARLIEST = -1, -2  # In place of a timestamp.

Position = tuple[Partition, int]  # A partition, and a consumer's offset in it.

_NOT_A_REPLICA = -1
_LAST_VERSION_WITH_NAMES = 9  # Of OffsetFetch and OffsetCommit.


class OffsetCalls(Router):
    async def list_offsets(
        self, partitions: Iterable[Partition], timestamp_ms: int, read_committed: bool = False
    ) -> dict[Partition, int | ApiError | None]:
        """The first offset at or after that time, or None if no record is that late."""

        async def ask(
            broker: KafkaConnection, some: list[Partition]
        ) -> dict[Partition, int | ApiError | None]:
            topics = [
                ListOffsetsTopic(
                    name=name,
                    partitions=[
                        ListOffsetsPartition(partition_index=index, timestamp=timestamp_ms)
                        for index in indexes
                    ],
                )
                for name, indexes in by_topic(some).items()
            ]
            request = ListOffsetsRequest(
                replica_id=_NOT_A_REPLICA,
                isolation_level=int(read_committed),
                topics=topics,
                timeout_ms=BROKER_TIMEOUT_MS,
            )
            return {
                Partition(topic.name, each.partition_index): error_of(each.error_code)
                or (None if each.offset < 0 else each.offset)
                for topic in (await broker.request(request)).topics
                for each in topic.partitions
            }

        return await self._ask_owners(partitions, _find_leaders, ask)

    async def backlogs(self, positions: Iterable[Position]) -> dict[Position, int]:
        """The records left to read beyond each, where its leader says. Kafka's do not."""
        unable: set[Address] = set()

        async def locate(
            broker: KafkaConnection, some: list[Position]
        ) -> dict[Position, Address | ApiError]:
            leaders = await _find_leaders(broker, list({partition for partition, _ in some}))
            return {each: leaders[each[0]] for each in some}

        async def ask(
            broker: KafkaConnection, some: list[Position]
        ) -> dict[Position, int | ApiError | None]:
            if broker.address not in unable:
                wanted = [
                    ConsumerPosition(topic=topic, partition=index, offset=offset)
                    for (topic, index), offset in some
                ]
                try:
                    response = await broker.request(DescribeBacklogsRequest(positions=wanted), 0)
                except ConnectionResetError:  # The answer of a broker that lacks this request.
                    unable.add(broker.address)
                else:
                    return {
                        position: error_of(each.error_code) or each.records
                        for position, each in zip(some, response.backlogs, strict=True)
                    }
            return dict.fromkeys(some)

        outcomes = await self._ask_owners(positions, locate, ask)
        return {each: records for each, records in outcomes.items() if isinstance(records, int)}

    async def committed_offsets(
        self, groups: Iterable[str]
    ) -> dict[str, dict[Partition, int] | ApiError]:
        async def ask(
            broker: KafkaConnection, some: list[str]
        ) -> dict[str, dict[Partition, int] | ApiError]:
            request = OffsetFetchRequest(
                groups=[OffsetFetchRequestGroup(group_id=name, topics=None) for name in some]
            )
            response = await broker.request(request, _LAST_VERSION_WITH_NAMES)
            return {each.group_id: _committed(each) for each in response.groups}

        return await self._ask_owners(groups, find_coordinators, ask)

    async def commit_offsets(
        self, group: str, offsets: Mapping[Partition, int]
    ) -> dict[Partition, ApiError | None]:
        """Refused with UNKNOWN_MEMBER_ID while the group has members."""

        def commit(topic: str, index: int) -> OffsetCommitRequestPartition:
            offset = offsets[Partition(topic, index)]
            return OffsetCommitRequestPartition(partition_index=index, committed_offset=offset)

        async def ask(
            broker: KafkaConnection, some: list[Partition]
        ) -> dict[Partition, ApiError | None]:
            topics = [
                OffsetCommitRequestTopic(name=name, partitions=[commit(name, i) for i in indexes])
                for name, indexes in by_topic(some).items()
            ]
            request = OffsetCommitRequest(group_id=group, topics=topics)
            return {
                Partition(topic.name, each.partition_index): error_of(each.error_code)
                for topic in (await broker.request(request, _LAST_VERSION_WITH_NAMES)).topics
                for each in topic.partitions
            }

        return await self._ask_owners(offsets, _coordinator_of(group), ask)

    async def delete_offsets(
        self, group: str, partitions: Iterable[Partition]
    ) -> dict[Partition, ApiError | None]:
        async def ask(
            broker: KafkaConnection, some: list[Partition]
        ) -> dict[Partition, ApiError | None]:
            topics = [
                OffsetDeleteRequestTopic(
                    name=name,
                    partitions=[OffsetDeleteRequestPartition(partition_index=i) for i in indexes],
                )
                for name, indexes in by_topic(some).items()
            ]
            response = await broker.request(OffsetDeleteRequest(group_id=group, topics=topics))
            check(response.error_code)
            return {
                Partition(topic.name, each.partition_index): error_of(each.error_code)
                for topic in response.topics
                for each in topic.partitions
            }

        return await self._ask_owners(partitions, _coordinator_of(group), ask)


def _coordinator_of(group: str) -> Ask[Partition, Address]:
    async def locate(
        broker: KafkaConnection, partitions: list[Partition]
    ) -> dict[Partition, Address | ApiError]:
        return dict.fromkeys(partitions, (await find_coordinators(broker, [group]))[group])

    return locate


async def _find_leaders(
    broker: KafkaConnection, partitions: list[Partition]
) -> dict[Partition, Address | ApiError]:
    metadata = await read_metadata(broker, by_topic(partitions))
    addresses = {each.node_id: Address(each.host, each.port) for each in metadata.brokers}
    errors = {topic.name: error_of(topic.error_code) for topic in metadata.topics}
    leaders = {
        Partition(topic.name or "", each.partition_index): each.leader_id
        for topic in metadata.topics
        for each in topic.partitions
    }

    def leader_of(partition: Partition) -> Address | ApiError:
        if partition not in leaders:
            return errors.get(partition.topic) or ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
        return addresses.get(leaders[partition]) or ApiError(ErrorCode.LEADER_NOT_AVAILABLE)

    return {each: leader_of(each) for each in partitions}


def _committed(group: OffsetFetchResponseGroup) -> dict[Partition, int] | ApiError:
    offsets = {}
    for topic in group.topics:
        for each in topic.partitions:
            if error := error_of(each.error_code):
                return error
            if each.committed_offset >= 0:
                offsets[Partition(topic.name, each.partition_index)] = each.committed_offset
    return error_of(group.error_code) or dict(sorted(offsets.items()))
