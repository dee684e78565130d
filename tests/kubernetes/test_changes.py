"""Edits to the cluster of three while it serves. Each test leaves it Ready."""

import json

import pytest
from cryptography import x509

from tests.harness.kubernetes.cluster import CommandFailed
from tests.kubernetes.clients import held_connection, settings_in, try_to_produce, under_load
from tests.kubernetes.commands import describe_topic, ottla, replicas_on, standing
from tests.kubernetes.installation import kill_operator
from tests.kubernetes.pods import broker_pods, pod_uids, restart_counts, wait_for_controller
from tests.kubernetes.resources import CLUSTER, MARKS, PODS, change, events, secret_data
from tests.kubernetes.starting import start_cluster
from tests.kubernetes.waiting import eventually, wait_for, wait_for_reason
from tests.kubernetes.watching import one_pod_at_a_time

pytestmark = MARKS


@pytest.fixture(scope="module")
def started(shared_namespace):
    start_cluster(shared_namespace)
    return shared_namespace


@pytest.fixture
def namespace(started):
    wait_for(started, CLUSTER, "Ready")
    return started


def cluster_defaults(namespace):
    return ottla(namespace, "configs", "--broker-defaults", "--json")


def test_a_dynamic_setting_comes_and_goes_with_no_restart(namespace):
    before = restart_counts(namespace)
    ottla(namespace, "configs", "--broker-defaults", "--alter", "--add-config=max.connections=900")
    with under_load(namespace):
        change(namespace, config={"log.retention.hours": 48})
        wait_for(namespace, CLUSTER, "Ready")
        eventually(lambda: "172800000" in cluster_defaults(namespace), "the setting")
        change(namespace, config={"log.retention.hours": None})
        wait_for(namespace, CLUSTER, "Ready")
        eventually(lambda: "log.retention" not in cluster_defaults(namespace), "the setting to go")
    assert "changed log.retention.ms with no restart" in events(namespace, "SettingsChanged")
    assert "max.connections" in cluster_defaults(namespace)
    assert restart_counts(namespace) == before


def test_another_setting_restarts_one_pod_at_a_time_though_the_operator_is_killed(namespace):
    ottla(namespace, "topics", "--create", "--topic", "lonely", "--replication-factor=1")
    with under_load(namespace), one_pod_at_a_time(namespace) as stopped:
        controller, before = wait_for_controller(namespace, PODS), pod_uids(namespace)
        change(namespace, config={"num.partitions": 5})
        eventually(lambda: pod_uids(namespace) != before, "the roll to begin")
        kill_operator(namespace.kubernetes)
        wait_for(namespace, CLUSTER, "Ready")
    assert sorted(stopped) == PODS
    assert stopped[-1] == controller
    assert any("lonely" in message for message in events(namespace, "TopicsExposed"))
    ottla(namespace, "topics", "--create", "--topic", "by-default")
    assert len(describe_topic(namespace, "by-default")["partitions"]) == 5


def test_an_image_that_cannot_start_stops_one_pod_and_can_be_undone(namespace):
    before = pod_uids(namespace)
    with under_load(namespace):
        change(namespace, image="localhost/missing:1")
        wait_for(namespace, CLUSTER, "Reconciling", saying="ImagePull")
        change(namespace, image=None)
        wait_for(namespace, CLUSTER, "Ready")
    assert len(before.items() & pod_uids(namespace).items()) == 2


def test_a_broker_is_added_filled_drained_and_removed(namespace):
    before = restart_counts(namespace)
    with under_load(namespace):
        namespace.kubectl("scale", CLUSTER, "--replicas=4")
        assert wait_for(namespace, CLUSTER, "Ready")["status"]["readyReplicas"] == 4
        eventually(lambda: standing(namespace, 3)["replicas"], "data to spread")
        namespace.kubectl("scale", CLUSTER, "--replicas=3")
        wait_for(namespace, CLUSTER, "Ready")
    assert restart_counts(namespace) == before
    eventually(lambda: replicas_on(namespace) == {0, 1, 2}, "the topic to be on the three")
    assert "deletionTimestamp" not in namespace.get("pvc/data-demo-kafka-3")["metadata"]
    assert any("off broker 3" in message for message in events(namespace, "Draining"))
    assert events(namespace, "BrokerRemoved") == ["broker 3 has left; data-demo-kafka-3 is kept"]


def test_the_ca_is_replaced_while_connections_live_and_nothing_restarts(namespace):

    def trusted(secret):
        return x509.load_pem_x509_certificates(secret_data(namespace, secret)["ca.crt"].encode())

    before, (old_ca,) = restart_counts(namespace), trusted("demo-cluster-ca-cert")
    generation = int(secret_data(namespace, "demo-cluster-ca")["generation"]) + 1
    change(namespace, authority={"generation": generation, "overlapHours": None})
    eventually(lambda: len(trusted("shop")) == len(trusted("demo-admin")) == 2, "both CAs")
    (new_ca,) = set(trusted("shop")) - {old_ca}

    address = f"demo-kafka-1.demo-kafka-brokers.{namespace.name}.svc:9091"
    with under_load(namespace), held_connection(namespace, address, "demo-admin") as shown:
        assert x509.load_pem_x509_certificate(shown().encode()).issuer == old_ca.subject
        change(namespace, authority={"overlapHours": 0})
        eventually(lambda: trusted("shop") == trusted("demo-admin") == [new_ca], "the old CA to go")
        wait_for(namespace, CLUSTER, "Ready")
        assert x509.load_pem_x509_certificate(shown().encode()).issuer == new_ca.subject
    assert try_to_produce(namespace, settings_in(namespace, "demo-admin"), "orders") is None
    assert restart_counts(namespace) == before


@pytest.mark.parametrize(
    ("edit", "saying"),
    [
        ({"replicas": 2}, "has 3 replicas"),
        ({"storage": {"size": "5Gi"}}, "spec.storage.size"),
        ({"config": {"num.partitons": 2}}, "num.partitions"),
        (
            {
                "listeners": [{"name": "other", "port": 9095}],
                "pod": {"affinity": {"nodeAfinity": {}}},
            },
            "nodeAfinity",
        ),
    ],
)
def test_a_refused_change_touches_nothing(namespace, edit, saying):
    def state():
        children = ("statefulset/demo-kafka", "service/demo-kafka-bootstrap")
        return pod_uids(namespace), [namespace.get(name)["spec"] for name in children]

    before, spec = state(), namespace.get(CLUSTER)["spec"]
    change(namespace, **edit)
    try:
        wait_for(namespace, CLUSTER, "Stalled", saying=saying)
        assert state() == before
    finally:
        undo = [{"op": "replace", "path": "/spec", "value": spec}]
        namespace.kubectl("patch", CLUSTER, "--type=json", "--patch", json.dumps(undo))
    wait_for(namespace, CLUSTER, "Ready")
    assert state() == before


@pytest.mark.parametrize(
    ("listeners", "saying"),
    [
        ([{"name": "a", "port": 9090}], "are taken"),
        ([{"name": "admin", "port": 9092}], "reserved"),
        ([{"name": "a", "port": 9092}, {"name": "b", "port": 9092}], "a port of its own"),
        ([{"name": "a", "port": 9092, "tls": False, "authentication": "tls"}], "needs tls: true"),
        ([{"name": "a", "port": 9092, "nodePort": 30000}], "needs type: nodeport"),
        ([{"name": "a", "port": 9092, "advertisedHost": "a\nb=c"}], "advertisedHost"),
    ],
)
def test_the_schema_refuses_a_bad_listener_at_once(namespace, listeners, saying):
    with pytest.raises(CommandFailed, match=saying):
        change(namespace, listeners=listeners)


def test_a_paused_cluster_is_left_alone_and_then_gets_its_children_back(namespace):
    with under_load(namespace):
        change(namespace, paused=True)
        wait_for_reason(namespace, "Paused")
        namespace.kubectl("delete", "networkpolicy/demo-kafka")
        change(namespace, replicas=4)
        wait_for_reason(namespace, "Paused")
        assert namespace.get("networkpolicy/demo-kafka") is None
        assert list(broker_pods(namespace)) == PODS
        change(namespace, paused=None, replicas=3)
        wait_for(namespace, CLUSTER, "Ready")
    assert namespace.get("networkpolicy/demo-kafka") is not None
