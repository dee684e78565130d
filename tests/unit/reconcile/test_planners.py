"""Scaling, volumes, dynamic settings and addresses: each plan from what is observed."""

from dataclasses import replace
from itertools import product

import pytest

from ottla_operator.cluster import dynamic, volumes
from ottla_operator.cluster.addresses import plan_addresses
from ottla_operator.cluster.manifests import surroundings
from ottla_operator.cluster.observed import Configured, Disk, Node, Placement
from ottla_operator.cluster.scale import Scaling, plan_scaling
from tests.unit.reconcile.samples import (
    CLUSTER_ID,
    NAMES,
    NOTHING,
    SILENT,
    STATEFUL_SET,
    claim,
    cluster,
    pod,
    quorum,
    running,
)

DRAINING = {"draining": True}
DRAINED = {"draining": True, "drained": True, "replicas": 0}
DEAD = {"live": False}


def test_a_broker_leaves_in_three_steps():
    def plan(member, pods):
        observed = running(pods, quorum=quorum({}, {}, {}, member))
        return replace(plan_scaling(3, observed), waiting=None)

    assert plan({}, pods=4) == Scaling(4, drain=(3,))
    assert plan(DRAINING, pods=4) == Scaling(4)
    assert plan(DRAINED, pods=4) == plan(DRAINED | DEAD, pods=4) == Scaling(3)
    assert plan(DRAINED, pods=3) == Scaling(3)
    assert plan(DRAINED | DEAD, pods=3) == Scaling(3, unregister=(3,))
    assert plan_scaling(3, running()) == Scaling(3)


def test_no_broker_that_holds_anything_loses_its_pod():
    states = [stage | life for stage in ({}, DRAINING, DRAINED) for life in ({}, DEAD)]
    for members, replicas, pods in product(product(states, repeat=3), (1, 2, 3), (1, 2, 3)):
        plan = plan_scaling(replicas, running(pods, quorum=quorum(*members)))
        holders = [node_id for node_id, each in enumerate(members) if not each.get("drained")]
        assert plan.brokers == max(replicas, max(holders, default=0) + 1)
        assert all(node_id >= max(plan.brokers, pods) for node_id in plan.unregister)
        assert set(plan.undrain) == {i for i in range(replicas) if members[i].get("draining")}
        assert (plan.waiting is None) == (replicas == 3)


def test_growth_that_never_joined_is_simply_taken_back():
    assert plan_scaling(3, running(30, quorum=quorum())) == Scaling(3)


@pytest.mark.parametrize(
    ("observed", "brokers"),
    [
        (running(5, quorum=SILENT), 5),
        (running(5, quorum=SILENT, claims={}), 5),
        (replace(NOTHING, claims=running(5).claims), 5),
        (replace(NOTHING, claims={0: claim(), 1: claim(), 2: claim(member_of=None)}), 2),
        (running(quorum=SILENT, stateful_set=replace(STATEFUL_SET, replicas=0), pods=()), 3),
        # It was never founded, since there is room for only one.
        (replace(NOTHING, stateful_set=STATEFUL_SET, pods=(pod(0), pod(1, started=False))), 1),
    ],
)
def test_with_no_controller_every_broker_that_may_hold_data_runs(observed, brokers):
    assert plan_scaling(1, observed) == Scaling(brokers)


def test_a_claim_is_marked_from_when_its_broker_is_ready_until_it_has_left():
    fresh = claim(member_of=None)
    claims = {0: claim(), 1: fresh, 2: fresh, 3: claim(), 4: claim(member_of="another")}
    observed = running(claims=claims, pods=(pod(0), pod(1), pod(2, ready=False)))
    assert volumes.marks_to_change(observed) == {1: CLUSTER_ID, 3: None}
    assert volumes.marks_to_change(replace(observed, quorum=SILENT)) == {}


def test_kept_claims_tell_the_cluster_id():
    claims = {0: claim(member_of="another"), 1: claim(), 2: claim()}
    assert replace(NOTHING, claims=claims).cluster_id(None) == CLUSTER_ID
    assert NOTHING.cluster_id(None) is None


BLANK, COPIED, VOTER = Disk(False, votes=False), Disk(True, votes=False), Disk(True, votes=True)


@pytest.mark.parametrize(
    ("disk", "mark", "reason"),
    [
        (COPIED, None, "VolumesLost"),
        (BLANK, CLUSTER_ID, "VolumesLost"),  # Wiped behind its claim.
        (COPIED, CLUSTER_ID, "NoQuorum"),  # A member with records and no vote.
        (VOTER, None, "NoQuorum"),  # Restored from a backup.
    ],
)
def test_a_new_volume_is_empty_though_it_copied_the_last_controllers_metadata(disk, mark, reason):
    claims = {0: claim(member_of=mark), 1: claim(member_of=None), 2: claim(member_of=None)}
    silent = replace(SILENT, disks={0: disk, 1: BLANK, 2: COPIED})
    verdict = volumes.loss(NAMES, CLUSTER_ID, 3, running(quorum=silent, claims=claims))
    assert verdict.reason == reason
    assert "demo-kafka-0" not in verdict.message


def test_only_the_loss_of_every_volume_is_called_that():
    def verdict(*blank, cluster_id=CLUSTER_ID):
        silent = replace(SILENT, disks=dict.fromkeys(blank, BLANK))
        return volumes.loss(NAMES, cluster_id, 3, running(quorum=silent))

    assert verdict(0, 1, 2).reason == "VolumesLost"
    assert verdict(0, 2).reason == "NoQuorum"
    assert "the volumes of demo-kafka-0, demo-kafka-2 are empty" in verdict(0, 2).message
    assert verdict() is None
    assert verdict(0, 1, 2, cluster_id=None) is None


def test_bound_claims_in_use_grow_with_or_without_a_controller():
    claims = {0: claim(), 1: claim("20480Mi"), 2: claim(capacity=None), 3: claim()}
    assert volumes.claims_to_grow("20Gi", 3, running(claims=claims, quorum=SILENT)) == [0]


def test_only_the_dynamic_settings_that_the_operator_set_are_unset():
    live = {"log.retention.ms": "1", "max.connections": "9", "min.insync.replicas": "2"}
    noted = frozenset({"log.retention.ms", "log.roll.ms"})
    observed = running(quorum=quorum(settings=live), configured=Configured(dynamic_keys=noted))
    spec = cluster(config={"min.insync.replicas": 2, "message.max.bytes": 5e6}).spec
    changes = dynamic.setting_changes(spec, observed)
    assert changes == {"log.retention.ms": None, "message.max.bytes": "5000000"}
    assert dynamic.keys_to_note(spec, observed) == {"log.retention.ms", *spec.config}
    assert dynamic.keys_to_note(spec, replace(observed, quorum=SILENT)) == {*noted, *spec.config}


def test_of_two_spellings_the_one_that_kafka_prefers_is_set():
    config = {"log.retention.hours": 1, "log.retention.ms": 5, "log.roll.hours": 1}
    wanted = dynamic.wanted_settings(cluster(config=config).spec)
    assert wanted == {"log.retention.ms": "5", "log.roll.ms": "3600000"}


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
