"""Volumes that grow, are lost, or belong to another cluster."""

import pytest

from tests.kubernetes.clients import create_orders, settings_in, under_load
from tests.kubernetes.commands import has_note, is_in_sync, ottla, write_note
from tests.kubernetes.pods import (
    broker_pods,
    lose_volumes,
    restart_counts,
    wait_for_controller,
)
from tests.kubernetes.resources import CLUSTER, DATA_DIR, MARKS, PODS, change, example_cluster
from tests.kubernetes.starting import start_cluster
from tests.kubernetes.waiting import eventually, wait_for

pytestmark = [*MARKS, pytest.mark.full]


def claims(namespace):
    return {each["metadata"]["name"]: each for each in namespace.list("pvc")}


def test_claims_grow_one_is_lost_and_rebuilt_and_then_all_are_lost(namespace):
    cluster_id = start_cluster(namespace)["status"]["clusterId"]
    write_note(namespace)
    class_name = claims(namespace)["data-demo-kafka-0"]["spec"]["storageClassName"]

    def sizes():
        return [c["spec"]["resources"]["requests"]["storage"] for c in claims(namespace).values()]

    with under_load(namespace):
        before = restart_counts(namespace)
        namespace.patch(f"storageclass/{class_name}", {"allowVolumeExpansion": False})
        try:
            change(namespace, storage={"size": "20Gi"})
            wait_for(namespace, CLUSTER, "Stalled", saying="spec.storage.size")
        finally:
            namespace.patch(f"storageclass/{class_name}", {"allowVolumeExpansion": True})
        wait_for(namespace, CLUSTER, "Ready")
        assert sizes() == ["20Gi"] * 3
        assert restart_counts(namespace) == before
        change(namespace, storage={"size": "15Gi"})
        wait_for(namespace, CLUSTER, "Stalled", saying="write 20Gi or more")
        change(namespace, storage={"size": "20Gi"})

        disk = namespace.exec(PODS[1], "cat", f"{DATA_DIR}/meta.properties")
        lose_volumes(namespace, [PODS[1]])
        eventually(
            lambda: sizes() == ["20Gi"] * 3 and is_in_sync(namespace, "orders"),
            "the broker to be rebuilt",
        )
        assert namespace.exec(PODS[1], "cat", f"{DATA_DIR}/meta.properties") != disk
        assert "precious" in namespace.exec(
            PODS[1], "sh", "-c", f"grep -aho precious {DATA_DIR}/notes-0/*.log"
        )
        wait_for(namespace, CLUSTER, "Ready")

    # The controller goes last, so that the new volumes can copy its metadata, and still be no use.
    controller = wait_for_controller(namespace, PODS)
    lose_volumes(namespace, [pod for pod in PODS if pod != controller])
    lose_volumes(namespace, [controller])
    wait_for(namespace, CLUSTER, "Stalled", saying=f"none of the volumes of cluster {cluster_id}")
    for pod in PODS:
        eventually(lambda pod=pod: "Waiting" in namespace.kubectl("logs", pod), f"{pod} to wait")
    assert wait_for(namespace, CLUSTER, "Stalled")["status"].get("readyReplicas", 0) == 0

    # What the message advises.
    namespace.kubectl("delete", CLUSTER)
    namespace.kubectl("delete", "pvc", "--selector=ottla.io/cluster=demo")
    namespace.apply(example_cluster(replicas=1))
    assert wait_for(namespace, CLUSTER, "Ready")["status"]["clusterId"] != cluster_id


def test_the_disk_of_another_cluster_is_refused_and_not_wiped(namespace):
    namespace.apply(example_cluster(replicas=2, config={"default.replication.factor": 2}))
    old_id = wait_for(namespace, CLUSTER, "Ready")["status"]["clusterId"]
    write_note(namespace)
    assert has_note(namespace)
    namespace.kubectl("delete", CLUSTER)
    namespace.kubectl("delete", "pvc", "data-demo-kafka-0")
    eventually(lambda: not broker_pods(namespace), "the brokers to stop")
    namespace.kubectl("annotate", "pvc/data-demo-kafka-1", "ottla.io/member-of-")

    namespace.apply(example_cluster(replicas=1))
    assert wait_for(namespace, CLUSTER, "Ready")["status"]["clusterId"] != old_id
    create_orders(namespace)
    with under_load(namespace, smallest_isr=1, settings=settings_in(namespace, "demo-admin")):
        change(namespace, replicas=2)
        wait_for(namespace, CLUSTER, "Reconciling", saying=f"belongs to cluster {old_id}")
        change(namespace, replicas=1)
        wait_for(namespace, CLUSTER, "Ready")
    assert "notes" not in ottla(namespace, "topics", "--list")
    assert "precious" in read_volume(namespace, "data-demo-kafka-1", "notes-0/*.log")


def read_volume(namespace, claim, pattern):
    template = namespace.get("statefulset/demo-kafka")["spec"]["template"]["spec"]
    (broker,) = template["containers"]
    container = {key: broker[key] for key in ("name", "image", "securityContext")} | {
        "command": ["sleep", "infinity"],
        "volumeMounts": [{"name": "data", "mountPath": DATA_DIR}],
    }
    spec = {
        "containers": [container],
        "securityContext": template["securityContext"],
        "terminationGracePeriodSeconds": 1,
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}],
    }
    namespace.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "look"}, "spec": spec})
    script = f"tr -cd a-z < {DATA_DIR}/{pattern}"
    return eventually(lambda: namespace.exec("look", "bash", "-c", script), "the volume's files")
