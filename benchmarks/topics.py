"""Making, watching and removing topics, between measurements."""

import math
from collections.abc import Sequence

from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.clients import QUIET
from benchmarks.systems import Cluster, Settings
from ottla.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.harness.topics import wait_for_topic
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.harness.wire import WireClient

PARTITIONS_PER_REQUEST = 1000


def create_topic(
    cluster: Cluster, name: str, replicas: Sequence[Sequence[int]], config: Settings
) -> None:
    """`replicas` has the brokers of each partition, its leader first."""
    topic = NewTopic(
        name,
        len(replicas),
        replica_assignment=[list(each) for each in replicas],
        config={key: str(value) for key, value in config.items()},
    )
    admin = AdminClient({"bootstrap.servers": cluster.bootstrap, **QUIET})
    admin.create_topics([topic])[name].result(DEADLINE_S)
    wait_in_sync(cluster, name)


def create_many_topics(cluster: Cluster, partitions: int, per_topic: int = 100) -> list[str]:
    """Topics of one replica with at least that many partitions in all. Return their names."""
    names = [f"many{number}" for number in range(math.ceil(partitions / per_topic))]
    admin = AdminClient({"bootstrap.servers": cluster.bootstrap, **QUIET})
    step = max(PARTITIONS_PER_REQUEST // per_topic, 1)
    for start in range(0, len(names), step):
        topics = [NewTopic(name, per_topic, 1) for name in names[start : start + step]]
        for created in admin.create_topics(topics).values():
            created.result(DEADLINE_S)
        with WireClient(cluster.bootstrap) as client:
            wait_for_topic(client, topics[-1].topic)
    return names


def delete_topic(cluster: Cluster, name: str) -> None:
    """Return once the files are gone, so that the next measurement does not pay for that."""
    admin = AdminClient({"bootstrap.servers": cluster.bootstrap, **QUIET})
    admin.delete_topics([name])[name].result(DEADLINE_S)
    wait_until(
        lambda: not any(any(each.data_dir.glob(f"{name}-*")) for each in cluster.brokers),
        f"the files of {name} to go",
    )


def wait_in_sync(cluster: Cluster, name: str) -> None:
    """Wait until every broker says that each partition has a leader and all replicas in sync."""

    def in_sync() -> bool:
        with WireClient(cluster.bootstrap) as client:
            views = [client.describe(name, broker.address) for broker in cluster.brokers]
        return all(view.partitions for view in views) and all(
            partition.leader_id >= 0 and len(partition.isr_nodes) == len(partition.replica_nodes)
            for view in views
            for partition in view.partitions
        )

    wait_until(in_sync, f"the replicas of {name}", interval_s=0.1, ignoring=OSError)


def led_by(client: WireClient, node_id: int, names: list[str]) -> dict[str, list[int]]:
    """The indexes of the partitions of each topic that the broker leads."""
    asked = [MetadataRequestTopic(name=name) for name in names]
    return {
        topic.name: [each.partition_index for each in topic.partitions if each.leader_id == node_id]
        for topic in client.request(MetadataRequest(topics=asked)).topics
    }


def leader_id(cluster: Cluster, name: str) -> int:
    with WireClient(cluster.bootstrap) as client:
        return client.describe(name).partitions[0].leader_id
