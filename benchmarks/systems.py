"""The two systems under test, behind one interface."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ottla.protocol.messages.describe_quorum import (
    DescribeQuorumRequest,
    RequestPartitionData,
    RequestTopicData,
    ResponsePartitionData,
)
from ottla.protocol.messages.metadata import MetadataRequest
from ottla.testing import LocalBroker, LocalCluster
from tests.harness.kafka import KafkaBroker, KafkaCluster
from tests.harness.wire import WireClient

Cluster = LocalCluster | KafkaCluster
Broker = LocalBroker | KafkaBroker
Settings = Mapping[str, object]
Listeners = Mapping[str, str]  # The security protocol of each, by name.

# What kafka-server-start.sh passes, less its logging of collections.
USUAL_JVM = (
    "-Xms1G",
    "-Xmx1G",
    "-server",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
    "-Djava.awt.headless=true",
)


class System(ABC):
    name: str

    @contextmanager
    def cluster(
        self, brokers: int, settings: Settings | None = None, listeners: Listeners | None = None
    ) -> Iterator[Cluster]:
        """A new cluster with the system's defaults, but for `settings`. Nothing of it remains."""
        with (
            tempfile.TemporaryDirectory(prefix=f"{self.name.lower()}-") as data,
            self._cluster(brokers, settings or {}, Path(data), listeners or {}) as cluster,
        ):
            try:
                yield cluster
            finally:
                for broker in cluster.brokers:
                    broker.kill()

    @abstractmethod
    def controller_id(self, client: WireClient) -> int:
        """The node that leads the metadata quorum, or -1."""

    @abstractmethod
    def _cluster(self, size: int, settings: Settings, data: Path, more: Listeners) -> Cluster: ...


class Ottla(System):
    name = "Ottla"

    def controller_id(self, client: WireClient) -> int:
        return client.request(MetadataRequest(topics=[])).controller_id

    def _cluster(self, size: int, settings: Settings, data: Path, more: Listeners) -> Cluster:
        return LocalCluster(size, settings, data, listeners=more)


class Kafka(System):
    name = "Kafka"

    def controller_id(self, client: WireClient) -> int:
        # In Metadata, Kafka names a broker at random as the controller.
        quorum = describe_quorum(client)
        return -1 if quorum is None else quorum.leader_id

    def _cluster(self, size: int, settings: Settings, data: Path, more: Listeners) -> Cluster:
        return KafkaCluster(size, settings, data, jvm_options=USUAL_JVM, listeners=more)


def describe_quorum(client: WireClient) -> ResponsePartitionData | None:
    """None while there is no controller."""
    log = RequestTopicData(topic_name="__cluster_metadata", partitions=[RequestPartitionData()])
    response = client.request(DescribeQuorumRequest(topics=[log]))
    if response.error_code or response.topics[0].partitions[0].error_code:
        return None
    return response.topics[0].partitions[0]


OTTLA, KAFKA = Ottla(), Kafka()
