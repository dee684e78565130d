"""Clusters for a test to begin with."""

import yaml

from tests.harness.tools import REPOSITORY
from tests.kubernetes.commands import write_note
from tests.kubernetes.resources import CLUSTER, PATIENT, example_cluster, topic
from tests.kubernetes.waiting import wait_for


def start_cluster(namespace, **spec):
    """With the examples' user, and their topic on as many brokers as it can have, up to three."""
    cluster = example_cluster(**{"config": PATIENT} | spec)
    orders = topic("orders", partitions=6, replicas=min(3, cluster["spec"]["replicas"]))
    user = yaml.safe_load((REPOSITORY / "examples/user.yaml").read_text())
    namespace.apply(cluster, orders, user)
    for name in ("kafkatopic/orders", "kafkauser/shop"):
        wait_for(namespace, name, "Ready")
    return wait_for(namespace, CLUSTER, "Ready")


def start_with_a_record(namespace):
    """One broker, and a topic that its resource is allowed to delete. Returns the cluster's id."""
    namespace.apply(topic("notes", deletionPolicy="Delete"), example_cluster(replicas=1))
    wait_for(namespace, "kafkatopic/notes", "Ready")
    status = wait_for(namespace, CLUSTER, "Ready")["status"]
    write_note(namespace)
    return status["clusterId"]
