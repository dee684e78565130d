"""What each broker advertises, and in which rack it stands."""

import pytest

from ottla_operator.cluster.addresses import plan_addresses
from ottla_operator.cluster.manifests import surroundings
from ottla_operator.cluster.observed import Configured, Node, Placement
from tests.unit.reconcile.samples import (
    NAMES,
    cluster,
    pod,
    running,
)


def addresses(listener, entrances=None, observed=None):
    """Of two brokers. `entrances` are those of the load balancers, by the end of their names."""
    resource = cluster(replicas=2, listeners=[{"name": "out", "port": 9094} | listener])
    services = surroundings(resource, 2, "operators")
    for number, broker in enumerate(("bootstrap", 0, 1)):
        if service := services.get(NAMES.outside_service("out", broker)):
            service["spec"]["ports"][0].setdefault("nodePort", 31000 + number)
            if entrance := (entrances or {}).get(broker):
                service["status"] = {"loadBalancer": {"ingress": [entrance]}}
    nodes = {"a": Node("north", "192.0.2.1"), "b": Node("south", "192.0.2.2")}
    observed = observed or running(pods=(pod(0, node="a"), pod(1, node="b")), nodes=nodes)
    return plan_addresses(NAMES, resource.spec, 2, observed, services)


@pytest.mark.parametrize(
    ("listener", "bootstrap", "brokers"),
    [
        (
            {"type": "nodeport"},
            "192.0.2.1:31000,192.0.2.2:31000",
            ("192.0.2.1:31001", "192.0.2.2:31002"),
        ),
        (
            {"type": "nodeport", "nodePort": 30090, "advertisedHost": "localhost"},
            "localhost:30090",
            ("localhost:30091", "localhost:30092"),
        ),
        (
            {
                "type": "loadbalancer",
                "advertisedHost": "{broker}.example",
                "brokers": [{"id": 1, "advertisedHost": "fd00::1", "advertisedPort": 443}],
            },
            "bootstrap.example:9094",
            ("0.example:9094", "[fd00::1]:443"),
        ),
    ],
)
def test_each_address_is_advertised_in_status_and_in_the_certificate(listener, bootstrap, brokers):
    plan = addresses(listener)
    (status,) = plan.listeners
    assert (status.bootstrap_servers, status.brokers, plan.pending) == (bootstrap, brokers, None)
    assert tuple(each.addresses["OUT"] for each in plan.placements.values()) == brokers
    everywhere = (*bootstrap.split(","), *brokers)
    assert plan.hosts == {each.rpartition(":")[0].strip("[]") for each in everywhere}
    assert [each.rack for each in plan.placements.values()] == ["north", "south"]


def test_a_pending_load_balancer_is_named_and_the_others_are_used():
    entrances = {0: {"ip": "192.0.2.9"}, "bootstrap": {"hostname": "lb.example"}}
    plan = addresses({"type": "loadbalancer"}, entrances)
    assert "Service demo-kafka-out-1" in plan.pending.message
    assert [each.addresses for each in plan.placements.values()] == [{"OUT": "192.0.2.9:9094"}, {}]
    assert (plan.listeners, plan.hosts) == ((), {"192.0.2.9", "lb.example"})


def test_a_broker_with_no_node_keeps_its_place_and_one_on_a_hidden_node_uses_its_host():
    last = {0: Placement(node="a", node_address="192.0.2.1", rack="north")}
    pods = (pod(0), pod(1, node="hidden", host_ip="10.0.0.2"))
    plan = addresses(
        {"type": "nodeport"}, None, running(pods=pods, configured=Configured(None, last))
    )
    assert plan.listeners[0].brokers == ("192.0.2.1:31001", "10.0.0.2:31002")
    assert plan.placements[0].rack == "north"
