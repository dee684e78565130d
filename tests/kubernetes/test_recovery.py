"""A lost quorum, recovered with the commands of the manual."""

import pytest

from tests.kubernetes.resources import (
    CLUSTER,
    DATA_DIR,
    MARKS,
    PODS,
    describe_topic,
    eventually,
    has_note,
    ottla,
    replace_pods,
    standing,
    start_cluster,
    wait_for,
    write_note,
)

pytestmark = [*MARKS, pytest.mark.full]


def test_one_volume_of_three_brings_the_cluster_back(namespace):
    *lost, survivor = PODS
    cluster_id = start_cluster(namespace)["status"]["clusterId"]
    write_note(namespace)

    def is_in_sync(topic):
        return all(len(each["isr"]) == 3 for each in describe_topic(namespace, topic)["partitions"])

    eventually(lambda: is_in_sync("notes"), "the note to be on every broker")
    namespace.kubectl("delete", "pvc", *(f"data-{pod}" for pod in lost), "--wait=false")
    replace_pods(namespace, lost)
    for pod in lost:
        eventually(lambda pod=pod: "Waiting" in namespace.kubectl("logs", pod), f"{pod} to wait")

    command = ("recover", DATA_DIR, "--lost", "0,1")
    assert "Nothing was changed" in ottla(namespace, *command, pod=survivor)
    ottla(namespace, *command, "--accept-data-loss", "--while-running", pod=survivor)
    replace_pods(namespace, [survivor])

    eventually(lambda: "Recovered the quorum" in namespace.kubectl("logs", survivor), "recovery")
    eventually(lambda: all(standing(namespace, n)["voter"] for n in range(3)), "three voters")
    assert wait_for(namespace, CLUSTER, "Ready")["status"]["clusterId"] == cluster_id
    eventually(lambda: is_in_sync("notes") and is_in_sync("orders"), "the brokers to be rebuilt")
    assert has_note(namespace)
    assert "shop" in ottla(namespace, "users", "--list")
