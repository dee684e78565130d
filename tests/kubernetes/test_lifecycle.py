"""Stopping a cluster and removing things around it, all without losing a record."""

import pytest

from tests.harness.kubernetes.cluster import CommandFailed, Namespace
from tests.harness.manual import commands
from tests.kubernetes.clients import (
    anonymous,
    create_orders,
    through_outage,
    try_to_produce,
    under_load,
)
from tests.kubernetes.commands import has_note, ottla, write_note
from tests.kubernetes.installation import install_chart
from tests.kubernetes.pods import broker_pods, restart_counts
from tests.kubernetes.resources import (
    CLUSTER,
    IMAGE,
    MARKS,
    OPEN,
    SECURED,
    change,
    example_cluster,
    secret_data,
)
from tests.kubernetes.starting import start_cluster
from tests.kubernetes.waiting import eventually, wait_for, wait_for_reason

pytestmark = MARKS


def hibernate(namespace):
    change(namespace, hibernated=True)
    wait_for_reason(namespace, "Hibernated")
    assert not broker_pods(namespace)


def delete_cluster(namespace):
    namespace.kubectl("delete", CLUSTER)
    eventually(lambda: not broker_pods(namespace), "the brokers to stop")


def test_an_open_cluster_sleeps_is_deleted_and_comes_back_from_its_volume(namespace):
    cluster = example_cluster(replicas=1, listeners=[OPEN])
    cluster["metadata"]["labels"] = {"app.kubernetes.io/instance": "tracked"}
    namespace.apply(cluster)
    status = wait_for(namespace, CLUSTER, "Ready")["status"]
    # At once, through the Service, and with no login.
    no_login = ("--command-config=/dev/null", "--bootstrap-server")
    no_login += (status["listeners"][0]["bootstrapServers"],)
    ottla(namespace, "produce", "--topic", "notes", *no_login, stdin="precious\n")
    with pytest.raises(CommandFailed, match="permission"):
        ottla(namespace, "acls", "--list", *no_login)
    for kind in ("pvc", "pod", "secret", "service", "statefulset", "configmap"):
        assert namespace.list(kind, "ottla.io/cluster=demo")
        assert not namespace.list(kind, "app.kubernetes.io/instance")
    trusted = secret_data(namespace, "demo-cluster-ca-cert")

    create_orders(namespace)
    with through_outage(namespace, settings=anonymous(namespace)):
        hibernate(namespace)
        change(namespace, hibernated=None)
        wait_for(namespace, CLUSTER, "Ready")
        assert has_note(namespace)

        delete_cluster(namespace)
        namespace.apply(cluster)
        assert wait_for(namespace, CLUSTER, "Ready")["status"]["clusterId"] == status["clusterId"]
    assert has_note(namespace)
    assert secret_data(namespace, "demo-cluster-ca-cert") == trusted


@pytest.mark.full
def test_a_smaller_cluster_applied_over_old_volumes_drains_them_even_with_a_new_ca(namespace):
    config = {"default.replication.factor": 1, "num.partitions": 3}
    namespace.apply(example_cluster(listeners=[OPEN], config=config))
    cluster_id = wait_for(namespace, CLUSTER, "Ready")["status"]["clusterId"]
    lines = "".join(f"{key}:kept\n" for key in range(30))
    ottla(namespace, "produce", "--topic=notes", "--key-separator=:", stdin=lines)
    create_orders(namespace)
    with through_outage(namespace, settings=anonymous(namespace)):
        delete_cluster(namespace)
        namespace.kubectl("delete", "secret", "demo-cluster-ca")
        namespace.apply(example_cluster(replicas=1, listeners=[OPEN]))
        status = wait_for(namespace, CLUSTER, "Ready")["status"]
    assert (status["clusterId"], list(broker_pods(namespace))) == (cluster_id, ["demo-kafka-0"])
    reading = ("--topic=notes", "--from-beginning", "--max-messages=30")
    assert ottla(namespace, "consume", *reading) == "kept\n" * 30

    # The two that have left do not wake.
    hibernate(namespace)
    change(namespace, hibernated=None)
    wait_for(namespace, CLUSTER, "Ready")
    assert len(namespace.list("pvc")) == 3
    assert namespace.get("statefulset/demo-kafka")["spec"]["replicas"] == 1


@pytest.mark.full
def test_three_brokers_wake_with_their_data(namespace):
    start_cluster(namespace, listeners=[SECURED, OPEN])
    write_note(namespace)
    with through_outage(namespace):
        hibernate(namespace)
        change(namespace, hibernated=None)
        wait_for(namespace, CLUSTER, "Ready")
        assert try_to_produce(namespace, anonymous(namespace), "notes") is None
    assert has_note(namespace)


@pytest.mark.full
def test_an_operator_with_another_image_restarts_no_broker(kubernetes, namespace):
    start_cluster(namespace)
    write_note(namespace)
    before, newer = restart_counts(namespace), "ottla:newer"
    tag = ("ctr", "-n", "k8s.io", "images", "tag", "--force")
    kubernetes.on_node(*tag, f"docker.io/library/{IMAGE}", f"docker.io/library/{newer}")
    upgrade = ("helm", "upgrade", "ottla", "charts/ottla", "--namespace=ottla", "--reuse-values")
    try:
        with under_load(namespace):
            kubernetes.run(*upgrade, "--set=image.tag=newer", "--wait")
            home = Namespace(kubernetes, "ottla")
            eventually(lambda: len(home.list("pod")) == 1, "the old operator to go")
            change(namespace, config={"log.retention.hours": 1})
            assert wait_for(namespace, CLUSTER, "Ready")["status"]["image"] == IMAGE
            assert restart_counts(namespace) == before
            change(namespace, image=newer)
            assert wait_for(namespace, CLUSTER, "Ready")["status"]["image"] == newer
    finally:
        install_chart(kubernetes)
    assert restart_counts(namespace).keys().isdisjoint(before)
    assert has_note(namespace)


@pytest.mark.full
def test_the_quick_start(kubernetes):
    """The part of `make kind-up` that comes after kind's own commands, and what follows it."""
    default = Namespace(kubernetes, "default")
    first, *rest = commands("README.md", "## On Kubernetes")
    assert first == "make kind-up"
    try:
        context = f"KIND_CONTEXT={kubernetes.context}"
        kubernetes.run("make", "-f", "kind.mk", "kind-install", context)
        printed = [kubernetes.run("bash", "-o", "pipefail", "-c", line) for line in rest]
        assert printed[-1] == "hello\n"
    finally:
        default.kubectl("delete", "kafkauser/shop", "--ignore-not-found")
        default.kubectl("delete", CLUSTER, "kafkatopic/orders", "--ignore-not-found")
        install_chart(kubernetes)
