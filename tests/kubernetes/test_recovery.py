"""A lost quorum, recovered with the commands of the manual."""

import pytest

from tests.kubernetes.commands import (
    has_note,
    is_in_sync,
    ottla,
    standing,
    write_note,
)
from tests.kubernetes.pods import lose_volumes, replace_pods
from tests.kubernetes.resources import CLUSTER, DATA_DIR, MARKS, PODS
from tests.kubernetes.starting import start_cluster
from tests.kubernetes.waiting import eventually, wait_for

pytestmark = [*MARKS, pytest.mark.full]


def test_one_volume_of_three_brings_the_cluster_back(namespace):
    *lost, survivor = PODS
    cluster_id = start_cluster(namespace)["status"]["clusterId"]
    write_note(namespace)

    eventually(lambda: is_in_sync(namespace, "notes"), "the note to be on every broker")
    lose_volumes(namespace, lost)
    for pod in lost:
        eventually(lambda pod=pod: "Waiting" in namespace.kubectl("logs", pod), f"{pod} to wait")

    command = ("recover", DATA_DIR, "--lost", "0,1")
    assert "Nothing was changed" in ottla(namespace, *command, pod=survivor)
    ottla(namespace, *command, "--accept-data-loss", "--while-running", pod=survivor)
    replace_pods(namespace, [survivor])

    eventually(lambda: "Recovered the quorum" in namespace.kubectl("logs", survivor), "recovery")
    eventually(lambda: all(standing(namespace, n)["voter"] for n in range(3)), "three voters")
    assert wait_for(namespace, CLUSTER, "Ready")["status"]["clusterId"] == cluster_id
    eventually(
        lambda: is_in_sync(namespace, "notes") and is_in_sync(namespace, "orders"),
        "the brokers to be rebuilt",
    )
    assert has_note(namespace)
    assert "shop" in ottla(namespace, "users", "--list")
