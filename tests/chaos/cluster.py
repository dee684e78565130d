"""Clusters to break, and looking at them while parts are broken."""

from prometheus_client.parser import text_string_to_metric_families

from ottla.host.network import Address
from ottla.protocol.errors import ErrorCode
from ottla.testing import LocalBroker, LocalCluster
from tests.chaos.network import PEER_PORT
from tests.harness.metrics import page_of
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

ACTIVE_CONTROLLERS = "kafka_controller_kafkacontroller_activecontrollercount"


class SpreadCluster(LocalCluster):
    """Each broker in its own namespace of a `Network`."""

    def __init__(self, network, settings):
        open_on_purpose = {"listener.security.protocol.map": "CONTROLLER:PLAINTEXT"}
        super().__init__(len(network.nodes), open_on_purpose | settings)
        self.network = network

    def _lay_out(self, files, held):
        brokers = []
        for node_id, node in enumerate(self.network.nodes):
            addresses = (Address(node.host, port) for port in (9092, PEER_PORT, 9404))
            brokers.append(LocalBroker(node_id, files.directory / str(node_id), *addresses))
            brokers[-1].launcher = node.launcher
        return brokers


def others(cluster, broker):
    return [each for each in cluster.brokers if each is not broker]


def metric(broker, name, **labels):
    """None while the broker has no such sample."""
    families = text_string_to_metric_families(page_of(broker.http_address))
    samples = (sample for family in families for sample in family.samples)
    return next(
        (each.value for each in samples if (each.name, each.labels) == (name, labels)), None
    )


def controller(cluster):
    def active():
        running = (each for each in cluster.brokers if each.running)
        return next((each for each in running if metric(each, ACTIVE_CONTROLLERS)), None)

    return wait_until(active, "a controller")


def partitions_seen_by(broker, topic_name):
    """The topic's entries in this broker's Metadata, in order."""
    with WireClient(str(broker.address)) as client:
        topic = client.describe(topic_name)
    assert topic.error_code == ErrorCode.NONE, topic
    return sorted(topic.partitions, key=lambda each: each.partition_index)


def wait_until_dropped(victim, witness, topic_name):
    def dropped():
        states = partitions_seen_by(witness, topic_name)
        return all(victim.node_id not in each.isr_nodes for each in states)

    wait_until(dropped, f"broker {victim.node_id} to leave every ISR")


def wait_until_in_sync(cluster, topic_name):
    def in_sync():
        return all(
            len(each.isr_nodes) == len(each.replica_nodes)
            for broker in cluster.brokers
            for each in partitions_seen_by(broker, topic_name)
        )

    cluster.wait_ready()
    wait_until(in_sync, f"every replica of {topic_name} to be in sync")


def files_of(broker, partition_name, suffix=".log"):
    return sorted((broker.data_dir / partition_name).glob(f"*{suffix}"))


def stored_bytes(broker, partition_name):
    return b"".join(path.read_bytes() for path in files_of(broker, partition_name))


def contents(directory):
    """To show that nothing in it was touched."""
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in (directory, *directory.rglob("*"))
    }


def wait_until_identical(cluster, partition_name):
    def identical():
        copies = {stored_bytes(broker, partition_name) for broker in cluster.brokers}
        return len(copies) == 1 and copies != {b""}

    wait_until(identical, f"identical copies of {partition_name}", ignoring=FileNotFoundError)


def print_logs(cluster):
    """pytest shows what was printed only for a test that failed."""
    for broker in cluster.brokers:
        print(f"Broker {broker.node_id}:\n{broker.log_path.read_text()[-8000:]}")
