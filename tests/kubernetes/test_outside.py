"""Clients outside Kubernetes, certificates of the user's own, and zones."""

import json
from datetime import UTC, datetime

import pytest
import yaml
from cryptography import x509

from ottla_operator import certificates
from ottla_operator.cluster.children import secret_body
from tests.harness.tools import REPOSITORY
from tests.kubernetes.clients import (
    create_orders,
    held_connection,
    settings_in,
    try_to_produce,
    under_load,
)
from tests.kubernetes.commands import ottla
from tests.kubernetes.pods import restart_counts
from tests.kubernetes.resources import (
    CLUSTER,
    MARKS,
    PODS,
    SECURED,
    change,
    events,
    example_cluster,
    secret_data,
)
from tests.kubernetes.starting import start_cluster
from tests.kubernetes.waiting import eventually, wait_for
from tests.kubernetes.watching import one_pod_at_a_time

pytestmark = [*MARKS, pytest.mark.full]


def example(name):
    return yaml.safe_load((REPOSITORY / "examples/kind" / name).read_text())


def listener_status(namespace, name):
    listeners = namespace.get(CLUSTER)["status"]["listeners"]
    return next((each for each in listeners if each["name"] == name), None)


def test_the_kind_example_serves_a_client_on_the_machine_itself(kubernetes, namespace):
    start_cluster(namespace, **example("cluster.yaml")["spec"])
    status = listener_status(namespace, "laptop")
    (node,) = example("kind.yaml")["nodes"]
    passed_on = [f"{m['listenAddress']}:{m['hostPort']}" for m in node["extraPortMappings"]]
    assert [status["bootstrapServers"], *status["brokers"]] == passed_on
    assert all(m["hostPort"] == m["containerPort"] for m in node["extraPortMappings"])
    if kubernetes.context != "local":
        pytest.skip("the tests' kind cluster passes no ports on")
    settings = settings_in(namespace, "shop") | {"bootstrap.servers": status["bootstrapServers"]}
    assert try_to_produce(namespace, settings, "orders", outside=True) is None
    with under_load(namespace, settings=settings, outside=True):
        change(namespace, config={"num.partitions": 5})
        wait_for(namespace, CLUSTER, "Ready")


def test_node_ports_serve_while_a_load_balancer_is_pending_and_then_that_does(namespace):
    start_cluster(namespace)
    ports = {"name": "ports", "port": 9094, "type": "nodeport"}
    balanced = {"name": "lb", "port": 9095, "type": "loadbalancer"}
    shop = settings_in(namespace, "shop")

    def produce_through(name):
        address = listener_status(namespace, name)["bootstrapServers"]
        return try_to_produce(namespace, shop | {"bootstrap.servers": address}, "orders")

    with under_load(namespace), one_pod_at_a_time(namespace) as stopped:
        change(namespace, listeners=[SECURED, ports, balanced], config={"log.retention.hours": 1})
        wait_for(namespace, CLUSTER, "Reconciling", saying="demo-kafka-lb-0 to get an address")
    assert sorted(stopped) == PODS
    assert "3600000" in ottla(namespace, "configs", "--broker-defaults")
    assert len(set(listener_status(namespace, "ports")["brokers"])) == 3
    assert listener_status(namespace, "lb") is None
    assert produce_through("ports") is None

    # This stands in for a cloud. kube-proxy routes the addresses within the node.
    with under_load(namespace), one_pod_at_a_time(namespace):
        for number, broker in enumerate((0, 1, 2, "bootstrap")):
            status = {"status": {"loadBalancer": {"ingress": [{"ip": f"10.98.0.{10 + number}"}]}}}
            patch = ("--subresource=status", "--type=merge", "--patch", json.dumps(status))
            namespace.kubectl("patch", f"service/demo-kafka-lb-{broker}", *patch)
        wait_for(namespace, CLUSTER, "Ready")
    assert listener_status(namespace, "lb")["brokers"] == [f"10.98.0.1{n}:9095" for n in range(3)]
    assert produce_through("lb") is None

    change(namespace, listeners=None)
    eventually(lambda: not namespace.list("service", "ottla.io/listener"), "the Services to go")


def test_a_listener_shows_the_users_own_certificate_and_follows_it(namespace):
    authority = certificates.new_authority("company", datetime.now(UTC))
    host = f"demo-kafka-0.demo-kafka-brokers.{namespace.name}.svc"

    def supply():
        now = authority.parsed.not_valid_before_utc
        pair = certificates.issue(authority, certificates.user_subject("kafka"), now, [host])
        body = secret_body({"tls.crt": pair.certificate, "tls.key": pair.key})
        namespace.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own"}} | body)
        return pair.certificate

    own = {"name": "own", "port": 9094, "authentication": "tls", "certificateSecret": "own"}
    namespace.apply(example_cluster(replicas=1, listeners=[own]))
    wait_for(namespace, CLUSTER, "Reconciling", saying="waiting for Secret own")
    first = supply()
    wait_for(namespace, CLUSTER, "Ready")
    before = restart_counts(namespace)
    create_orders(namespace)
    address, trusted = f"{host}:9094", authority.certificate
    settings = settings_in(namespace, "demo-admin")
    settings |= {"bootstrap.servers": address, "ssl.ca.pem": trusted}
    with (
        under_load(namespace, smallest_isr=1, settings=settings),
        held_connection(namespace, address, "demo-admin", trusted) as shown,
    ):
        assert shown() == first
        second = supply()
        eventually(lambda: shown() == second, "the new certificate")
    assert restart_counts(namespace) == before

    # The cluster's own certificate knows the DNS domain, whatever that is.
    search_path = namespace.exec(PODS[0], "cat", "/etc/resolv.conf").split()
    (tail,) = (each for each in search_path if each.startswith(f"{namespace.name}.svc."))
    pem = secret_data(namespace, "demo-kafka-brokers")["tls.crt"].encode()
    extensions = x509.load_pem_x509_certificate(pem).extensions
    names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert x509.DNSName(f"demo-kafka-bootstrap.{tail}") in list(names)


def test_the_zone_is_the_rack_from_the_first_start_and_a_new_one_takes_a_roll(namespace):
    nodes = [f"node/{node['metadata']['name']}" for node in namespace.list("node")]
    pod = {
        "labels": {"team": "data"},
        "annotations": {"note": "$(NODE_ID)"},
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"key": "dedicated", "operator": "Exists"}],
        "imagePullSecrets": [{"name": "registry"}],
    }

    def racks():
        return [
            each["rack"] for each in json.loads(ottla(namespace, "status", "--json"))["brokers"]
        ]

    namespace.kubectl("label", *nodes, "topology.kubernetes.io/zone=north")
    try:
        start_cluster(namespace, pod=pod)
        running = namespace.get(f"pod/{PODS[0]}")
        assert racks() == ["north"] * 3
        assert not events(namespace, "Restarting")
        with under_load(namespace), one_pod_at_a_time(namespace) as stopped:
            namespace.kubectl("label", "--overwrite", *nodes, "topology.kubernetes.io/zone=south")
            eventually(lambda: racks() == ["south"] * 3, "the new rack")
            wait_for(namespace, CLUSTER, "Ready")
        assert sorted(stopped) == PODS
    finally:
        namespace.kubectl("label", *nodes, "topology.kubernetes.io/zone-")
    assert running["metadata"]["labels"]["team"] == "data"
    assert running["metadata"]["annotations"]["prometheus.io/port"] == "9404"
    assert running["spec"]["nodeSelector"] == pod["nodeSelector"]
    assert running["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "100m", "memory": "256Mi"}
    }
    assert pod["tolerations"][0] in running["spec"]["tolerations"]
    assert running["spec"]["imagePullSecrets"] == pod["imagePullSecrets"]
