"""From `kubectl apply` to stock clients that lose nothing when the controller's pod is killed.

The fixtures have built the Dockerfile, installed the chart and applied the examples.
"""

from contextlib import contextmanager

import pytest

from tests.harness.kubernetes.cluster import CommandFailed, Namespace
from tests.kubernetes.clients import PARTITIONS, running_clients, settings_in, try_to_produce
from tests.kubernetes.commands import ottla
from tests.kubernetes.pods import broker_pods, metrics, wait_for_controller
from tests.kubernetes.resources import CLUSTER, DATA_DIR, MARKS, PODS
from tests.kubernetes.waiting import eventually, wait_for

pytestmark = MARKS

RECORDS = 30_000

# A broker hangs up on a client that speaks before it is known, and clients word that variously.
REFUSALS = ("_TRANSPORT", "_SSL", "_AUTHENTICATION", "_MSG_TIMED_OUT")

RECORDS_IN = ("kafka_server_brokertopicmetrics_messagesin_total", "orders")
BYTES_IN = ("kafka_server_brokertopicmetrics_bytesin_total", "orders")
BYTES_OUT = ("kafka_server_brokertopicmetrics_bytesout_total", "orders")
REPLICATED_BYTES = ("ottla_replicated_bytes_total", None)
UNDER_REPLICATED = ("kafka_server_replicamanager_underreplicatedpartitions", None)
EPOCH = ("kafka_server_raftmetrics_current_epoch", None)


@pytest.fixture
def namespace(demo):
    return demo


def test_the_shortest_manifest_serves_a_user_its_own_topics_and_a_stranger_nothing(namespace):
    (listener,) = namespace.get(CLUSTER)["status"]["listeners"]
    assert listener["bootstrapServers"] == f"demo-kafka-bootstrap.{namespace.name}.svc:9093"
    # In a broker's pod the command line is a super user, with no flags.
    ottla(namespace, "produce", "--topic", "payroll", stdin="secret\n")
    reading = ("--topic", "payroll", "--from-beginning", "--max-messages=1")
    assert ottla(namespace, "consume", *reading) == "secret\n"

    shop, admin = settings_in(namespace, "shop"), settings_in(namespace, "demo-admin")
    eventually(lambda: try_to_produce(namespace, shop, "orders") is None, "the user to be served")
    assert try_to_produce(namespace, shop, "payroll") == "TOPIC_AUTHORIZATION_FAILED"
    assert try_to_produce(namespace, admin, "payroll") is None

    guess = shop | {"sasl.password": "guess"}
    assert try_to_produce(namespace, guess, "orders") == "_AUTHENTICATION"
    host = listener["bootstrapServers"].removesuffix(":9093")
    for port in (9093, 9091):
        plain = {"bootstrap.servers": f"{host}:{port}", "message.timeout.ms": 1500}
        no_login = plain | {"security.protocol": "SSL", "ssl.ca.pem": shop["ssl.ca.pem"]}
        for stranger in (plain, no_login):
            assert try_to_produce(namespace, stranger, "orders") in REFUSALS


def test_a_broker_is_not_root_and_can_write_only_to_its_volume(namespace):
    assert namespace.exec(PODS[0], "id", "-u") == "10001\n"
    with pytest.raises(CommandFailed, match="Read-only file system"):
        namespace.exec(PODS[0], "touch", "/tmp/file")


def test_the_network_policy_selects_the_brokers_and_admits_the_operator(namespace):
    """This looks at the objects only, as the assembled node enforces no policy."""

    def selected(kind, selector, within=namespace):
        labels = ",".join(f"{key}={value}" for key, value in selector["matchLabels"].items())
        return [each["metadata"]["name"] for each in within.list(kind, labels)]

    policy = namespace.get("networkpolicy/demo-kafka")["spec"]
    (rule,) = (rule for rule in policy["ingress"] if rule["ports"][0]["port"] == 9090)
    brokers, operator = rule["from"]
    assert selected("pod", policy["podSelector"]) == PODS
    assert selected("pod", brokers["podSelector"]) == PODS
    assert selected("namespace", operator["namespaceSelector"]) == ["ottla"]
    assert selected("pod", operator["podSelector"], Namespace(namespace.kubernetes, "ottla"))


def test_kubectl_shows_and_explains_a_cluster(namespace):
    wait_for(namespace, CLUSTER, "Ready")
    heading, row = (line.split() for line in namespace.kubectl("get", CLUSTER).splitlines())
    assert heading[:5] == ["NAME", "BROKERS", "UP", "BOOTSTRAP", "READY"]
    assert row[:4] == ["demo", "3", "3", f"demo-kafka-bootstrap.{namespace.name}.svc:9093"]
    assert "only be raised" in namespace.kubectl("explain", "kafkacluster.spec.storage.size")


def test_no_acknowledged_record_is_lost_when_the_controller_is_killed(namespace):
    old_pods = broker_pods(namespace)
    assert list(old_pods) == PODS

    with running_clients(namespace, RECORDS) as clients:
        eventually(lambda: shows_traffic(namespace), "traffic metrics")
        victim = wait_for_controller(namespace, PODS)
        survivors = [pod for pod in PODS if pod != victim]
        before = {pod: metrics(namespace, pod) for pod in PODS}
        assert total(before, RECORDS_IN, PODS) >= RECORDS
        disk = disk_identity(namespace, victim)

        # The pod is kept from returning, so that the two others must carry the second half alone.
        with nodes_cordoned(namespace):
            namespace.kill_pod(victim)
            clients.write_as_many_again()
            controller = wait_for_controller(namespace, survivors)
            assert metrics(namespace, controller)[EPOCH] > before[victim][EPOCH]
            clients.finish()
            wait_for(namespace, CLUSTER, "Reconciling", saying=victim)

    wait_for(namespace, CLUSTER, "Ready")
    assert disk_identity(namespace, victim) == disk
    for name, pod in broker_pods(namespace).items():
        assert (pod["metadata"]["uid"] != old_pods[name]["metadata"]["uid"]) == (name == victim)
        assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
    eventually(lambda: replicas_are_identical(namespace), "identical replicas")
    eventually(
        lambda: all(metrics(namespace, pod)[UNDER_REPLICATED] == 0 for pod in PODS), "whole ISRs"
    )

    after = {pod: metrics(namespace, pod) for pod in PODS}
    assert total(after, RECORDS_IN, survivors) - total(before, RECORDS_IN, survivors) >= RECORDS
    # It copied the half that it had missed, and found the other on its volume.
    missed_at_least = RECORDS * len(f"record-{RECORDS}")
    assert missed_at_least <= after[victim][REPLICATED_BYTES] < 0.75 * log_bytes(namespace, victim)


@contextmanager
def nodes_cordoned(namespace):
    nodes = [node["metadata"]["name"] for node in namespace.list("node")]
    namespace.kubectl("cordon", *nodes)
    try:
        yield
    finally:
        namespace.kubectl("uncordon", *nodes)


def total(samples, name, pods):
    return sum(samples[pod].get(name, 0) for pod in pods)


def shows_traffic(namespace):
    samples = {pod: metrics(namespace, pod) for pod in PODS}
    return all(total(samples, name, PODS) for name in (RECORDS_IN, BYTES_IN, BYTES_OUT))


def disk_identity(namespace, pod):
    """It holds a random id that is made when the volume is first used."""
    return namespace.exec(pod, "cat", f"{DATA_DIR}/meta.properties")


def log_bytes(namespace, pod):
    return int(namespace.exec(pod, "sh", "-c", 'cat "$0"/orders-*/*.log | wc -c', DATA_DIR))


def replicas_are_identical(namespace):
    script = 'for partition in "$0"/orders-*; do cat "$partition"/*.log | sha256sum; done'
    digests = {namespace.exec(pod, "sh", "-c", script, DATA_DIR) for pod in PODS}
    return len(digests) == 1 and len(set(digests.pop().splitlines())) == PARTITIONS
