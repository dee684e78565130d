"""Drains, stalls and outages, in one cluster of three. Each test leaves it Ready."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from ottla_operator import certificates
from ottla_operator.cluster.children import secret_body
from ottla_operator.cluster.observed import Pod
from tests.harness.kubernetes.cluster import CommandFailed
from tests.kubernetes.clients import (
    anonymous,
    settings_in,
    through_outage,
    try_to_produce,
    under_load,
)
from tests.kubernetes.commands import describe_topic, has_note, write_note
from tests.kubernetes.installation import operator_stopped
from tests.kubernetes.pods import broker_pods, pod_uids, replace_pods, restart_counts
from tests.kubernetes.resources import CLUSTER, MARKS, OPEN, PODS, SECURED, change, secret_data
from tests.kubernetes.starting import start_cluster
from tests.kubernetes.waiting import eventually, wait_for

pytestmark = [*MARKS, pytest.mark.full]


@pytest.fixture(scope="module")
def namespace(shared_namespace):
    start_cluster(shared_namespace, listeners=[SECURED, OPEN])
    write_note(shared_namespace)
    return shared_namespace


def states(namespace):
    return [Pod.read(pod) for pod in broker_pods(namespace).values()]


def evict(namespace, pod):
    """As `kubectl drain` does. False if the disruption budget forbids it."""
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    path = f"/api/v1/namespaces/{namespace.name}/pods/{pod}/eviction"
    try:
        namespace.kubectl("create", "--raw", path, "-f", "-", stdin=json.dumps(eviction))
    except CommandFailed as error:
        if "TooManyRequests" not in str(error):
            raise
        return False
    return True


def restart_all(namespace):
    replace_pods(namespace, PODS)
    eventually(lambda: [pod.started for pod in states(namespace)] == [True] * 3, "new brokers")


def test_evictions_take_turns_while_the_operator_is_down(kubernetes, namespace):
    with operator_stopped(kubernetes), under_load(namespace):
        eventually(lambda: evict(namespace, PODS[0]), "the first eviction")
        assert not evict(namespace, PODS[1])
        eventually(lambda: evict(namespace, PODS[1]), "the second eviction")
        assert all(0 in each["isr"] for each in describe_topic(namespace, "orders")["partitions"])
        eventually(lambda: [pod.ready for pod in states(namespace)] == [True] * 3, "all brokers")
    wait_for(namespace, CLUSTER, "Ready")


def test_a_stalled_change_of_labels_costs_no_claim(namespace):
    claims = {each["metadata"]["uid"] for each in namespace.list("pvc")}
    with under_load(namespace):
        change(namespace, pod={"labels": {"team": "data"}, "nodeSelector": {"no": "where"}})
        wait_for(namespace, CLUSTER, "Reconciling", saying="Unschedulable")
        change(namespace, pod=None)
        wait_for(namespace, CLUSTER, "Ready")
    kept = [each["metadata"] for each in namespace.list("pvc")]
    assert {each["uid"] for each in kept if "deletionTimestamp" not in each} == claims


def test_a_fix_reaches_a_cluster_that_is_all_down(namespace):
    with through_outage(namespace):
        change(namespace, resources={"requests": {"memory": "100Ti"}})
        wait_for(namespace, CLUSTER, "Reconciling", saying="Insufficient memory")
        replace_pods(namespace, PODS)
        eventually(lambda: [pod.node for pod in states(namespace)] == [None] * 3, "no pod to fit")
        change(namespace, resources=None, storage={"size": "11Gi"})
        wait_for(namespace, CLUSTER, "Ready")
    assert has_note(namespace)
    assert namespace.get("pvc/data-demo-kafka-2")["spec"]["resources"]["requests"] == {
        "storage": "11Gi"
    }


def test_the_quorum_forms_by_itself_once_the_names_of_peers_resolve(kubernetes, namespace):
    with operator_stopped(kubernetes), through_outage(namespace):
        service = namespace.get("service/demo-kafka-brokers")
        namespace.kubectl("delete", "service/demo-kafka-brokers")
        restart_all(namespace)
        before, since = restart_counts(namespace), datetime.now(UTC)

        def has_lasted_a_minute():
            assert not any(pod.ready for pod in states(namespace))
            return datetime.now(UTC) - since > timedelta(minutes=1)

        eventually(has_lasted_a_minute, "a minute")
        metadata = {key: service["metadata"][key] for key in ("name", "labels")}
        namespace.apply(service | {"metadata": metadata})
        eventually(lambda: all(pod.ready for pod in states(namespace)), "the quorum")
        assert has_note(namespace)
        assert restart_counts(namespace) == before
    wait_for(namespace, CLUSTER, "Ready")


def test_an_operator_that_returns_after_everything_expired_recovers(kubernetes, namespace):
    long_ago = datetime.now(UTC) - certificates.AUTHORITY_LIFETIME - timedelta(days=1)
    authority = certificates.new_authority("demo CA", long_ago)
    held = secret_data(namespace, "demo-kafka-brokers")
    hosts = certificates.hosts_of(certificates.KeyPair(held["tls.crt"], held["tls.key"]))
    pair = certificates.issue(authority, certificates.own_subject("broker"), long_ago, hosts)
    trusted = {"ca.crt": authority.certificate}
    # A running client with TLS would go on trusting only the CA that has expired.
    with through_outage(namespace, settings=anonymous(namespace)):
        with operator_stopped(kubernetes):
            namespace.patch(
                "secret/demo-cluster-ca", secret_body(trusted | {"ca.key": authority.key})
            )
            expired = trusted | {"tls.crt": pair.certificate, "tls.key": pair.key}
            namespace.patch("secret/demo-kafka-brokers", secret_body(expired))
            restart_all(namespace)
            assert not any(pod.ready for pod in states(namespace))
            before = pod_uids(namespace)
        eventually(lambda: all(pod.ready for pod in states(namespace)), "the brokers")
        wait_for(namespace, CLUSTER, "Ready")
    assert pod_uids(namespace) == before
    assert has_note(namespace)
    eventually(
        lambda: try_to_produce(namespace, settings_in(namespace, "shop"), "orders") is None,
        "the user's Secret to follow",
    )
