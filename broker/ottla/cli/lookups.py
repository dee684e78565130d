"""Finding brokers and partitions in what a cluster says of itself."""

from collections.abc import Iterable

from ottla.cli.output import CommandError
from ottla.client.admin import Admin, ClusterInfo, Partition, PartitionInfo, TopicInfo
from ottla.protocol.describe_brokers import DescribeBrokersResponse, DescribedBroker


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
