"""Starting a cluster of either broker, set up alike, for tests that must pass on both."""

import contextlib
import os
import signal

from ottla.protocol.messages.metadata import MetadataRequest
from ottla.testing import LocalCluster
from tests.harness.kafka import KafkaCluster
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

# Waits and sizes that would only make tests slow, and leaders that stay where a test found them.
QUICK = {
    "auto.leader.rebalance.enable": "false",
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.heartbeat.interval.ms": 100,
    "group.consumer.min.heartbeat.interval.ms": 100,
    "group.consumer.min.session.timeout.ms": 100,
    "group.consumer.assignment.interval.ms": 0,
    "group.min.session.timeout.ms": 100,
    "log.cleaner.backoff.ms": 100,
    "transaction.state.log.num.partitions": 6,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 100,
    "log.retention.check.interval.ms": 200,
    "offsets.topic.num.partitions": 6,
}
RACK_AWARE = {"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector"}
AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"


def rack_of(node_id):
    return f"rack-{node_id}"


def ottla_cluster(brokers, settings, *, racks=False, listeners=None):
    return LocalCluster(
        brokers,
        QUICK | (RACK_AWARE if racks else {}) | settings,
        broker_settings=_racks(brokers) if racks else None,
        listeners=listeners,
    )


def kafka_cluster(brokers, settings, *, racks=False, listeners=None):
    like_ottla = {
        "default.replication.factor": min(3, brokers),
        "min.insync.replicas": min(2, brokers),
        "log.initial.task.delay.ms": 0,
        "unclean.leader.election.interval.ms": 200,
    }
    if listeners:  # Ottla enforces ACLs as soon as a listener authenticates.
        like_ottla["authorizer.class.name"] = AUTHORIZER
    return KafkaCluster(
        brokers,
        like_ottla | QUICK | (RACK_AWARE if racks else {}) | settings,
        broker_settings=_racks(brokers) if racks else None,
        listeners=listeners,
    )


def _racks(brokers):
    return {node_id: {"broker.rack": rack_of(node_id)} for node_id in range(brokers)}


CLUSTERS = {"ottla": ottla_cluster, "kafka": kafka_cluster}


@contextlib.contextmanager
def watched(starting):
    """A cluster that tests share. If a broker of it dies, the run ends with the reason."""
    with starting as cluster:
        yield cluster
        for broker in cluster.brokers:
            assert not broker.death, f"{broker.death}\n{broker.log_path.read_text()[-4000:]}"


@contextlib.contextmanager
def mended(cluster):
    """Brings back the brokers that the block has stopped."""
    try:
        yield cluster
    finally:
        mend(cluster)


def mend(cluster):
    """Start each broker that is stopped, and wait until every replica is in sync."""
    for broker in cluster.brokers:
        if not broker.running:
            broker.start()
    cluster.wait_ready()

    def in_sync():
        for address in client.bootstrap:
            for topic in client.at(address).request(MetadataRequest(topics=None)).topics:
                for each in topic.partitions:
                    assert len(each.isr_nodes) == len(each.replica_nodes), topic
                    assert each.leader_id >= 0, topic
        return True

    with WireClient(cluster.bootstrap) as client:
        wait_until(in_sync, "every replica to be in sync", ignoring=(AssertionError,))


def kill_all(cluster):
    """SIGKILL, sent to all before any is waited for, so that none takes over from another."""
    for broker in cluster.brokers:
        os.kill(broker.pid, signal.SIGKILL)
    for broker in cluster.brokers:
        broker.kill()
