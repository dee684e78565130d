"""Finding brokers, partitions and groups in what a cluster says of itself."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ottla.cli.output import CommandError
from ottla.client.admin import (
    EARLIEST,
    LATEST,
    Admin,
    ClusterInfo,
    GroupInfo,
    Partition,
    PartitionInfo,
    TopicInfo,
)
from ottla.protocol.describe_brokers import DescribeBrokersResponse, DescribedBroker
from ottla.protocol.errors import ApiError, ErrorCode


class LogRange(NamedTuple):
    partition: Partition
    start: int
    end: int

    def holds(self, offset: int) -> bool:
        """The end counts, since a consumer may wait there."""
        return self.start <= offset <= self.end

    def lacks(self, offset: int) -> str:
        return (
            f"offset {offset} is outside {self.partition}, "
            f"which starts at offset {self.start} and ends at offset {self.end}"
        )


def member_ids(cluster: ClusterInfo) -> list[int]:
    """Every broker that has joined, live or not."""
    return sorted({*cluster.brokers, *cluster.fenced_ids})


def standing_of(standings: DescribeBrokersResponse, broker_id: int) -> DescribedBroker:
    for broker in standings.brokers:
        if broker.broker_id == broker_id:
            return broker
    raise CommandError(f"there is no broker {broker_id}")


def partitions_of(topics: Iterable[TopicInfo]) -> dict[Partition, PartitionInfo]:
    return {
        Partition(topic.name, each.partition): each for topic in topics for each in topic.partitions
    }


async def all_partitions(admin: Admin) -> dict[Partition, PartitionInfo]:
    return partitions_of((await admin.describe_topics()).values())


def narrowed(
    partitions: dict[Partition, PartitionInfo], topic: str | None, index: int | None
) -> dict[Partition, PartitionInfo]:
    """A topic's partitions, or the one that --partition names."""
    chosen = {each: info for each, info in partitions.items() if index in (None, each.partition)}
    if partitions and not chosen:
        raise CommandError(f"topic {topic!r} has no partition {index}")
    return chosen


async def log_ranges(
    admin: Admin, partitions: Mapping[Partition, PartitionInfo]
) -> dict[Partition, LogRange]:
    """Those that can be had now: nothing waits for a partition that has no leader."""
    led = [each for each, info in partitions.items() if info.leader is not None]
    starts = await admin.list_offsets(led, EARLIEST)
    ends = await admin.list_offsets(led, LATEST)
    return {
        each: LogRange(each, start, end)
        for each in led
        if isinstance(start := starts[each], int) and isinstance(end := ends[each], int)
    }


def is_absent(outcome: GroupInfo | ApiError) -> bool:
    return isinstance(outcome, ApiError) and outcome.code is ErrorCode.GROUP_ID_NOT_FOUND
