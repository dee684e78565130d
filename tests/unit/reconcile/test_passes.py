"""Whole passes over a cluster, with the operator killed and parts of Kubernetes failing."""

import copy
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ottla_operator import certificates
from ottla_operator.api import KubernetesError
from ottla_operator.cluster import ask, brokers
from ottla_operator.cluster.authority import Authorities
from ottla_operator.cluster.children import secret_body, secret_data
from ottla_operator.resources import objects
from ottla_operator.resources.conditions import Ready, Waiting
from tests.unit.reconcile.samples import CLUSTER_ID, NAMES, OPEN
from tests.unit.reconcile.world import CLUSTER, World

OUTSIDE = [{"name": "out", "port": 9094, "type": "nodeport"}]


@pytest.fixture
def world(monkeypatch):
    world = World()
    monkeypatch.setattr(brokers, "Admin", world.admin)
    monkeypatch.setattr(ask, "is_routed", world.is_routed)
    return world


def authorities(world):
    return Authorities.read(secret_data(world.objects[NAMES.authority_secret]))


@pytest.mark.parametrize("writes_per_life", [None, 1, 2])
def test_killing_the_operator_after_any_write_changes_only_the_timing(world, writes_per_life):
    world.writes_per_life = writes_per_life
    world.change(replicas=4, listeners=OUTSIDE, config={"log.retention.ms": 5})
    assert world.settle() == Ready("4 of 4 brokers are serving")
    assert (world.settings, world.restarts) == ({"log.retention.ms": "5"}, [])
    old_ca = authorities(world).signer

    world.change(replicas=3, storage={"size": "20Gi"}, config={"max.connections": 9})
    world.change(authority={"generation": 1, "overlapHours": 0})
    assert world.settle() == Ready("3 of 3 brokers are serving")
    assert (world.settings, world.restarts) == ({"max.connections": "9"}, [])
    assert list(world.members) == [0, 1, 2]
    assert NAMES.outside_service("out", 3) not in world.objects
    claims = [world.objects[NAMES.claim(node_id)] for node_id in range(4)]
    assert {each["spec"]["resources"]["requests"]["storage"] for each in claims[:3]} == {"20Gi"}
    marks = [each["metadata"]["annotations"].get("ottla.io/member-of") for each in claims]
    assert marks == [CLUSTER_ID, CLUSTER_ID, CLUSTER_ID, None]
    mounted, new_ca = secret_data(world.objects[NAMES.brokers_secret]), authorities(world).signer
    assert mounted["ca.crt"] == new_ca.certificate != old_ca.certificate
    assert certificates.is_current(mounted["tls.crt"], new_ca, datetime.now(UTC))

    world.change(image="ottla:2")
    assert isinstance(world.settle(), Ready)
    assert (world.restarts, world.objects[CLUSTER]["status"]["image"]) == ([1, 2, 0], "ottla:2")

    world.writes.clear()
    world.reconcile()
    assert world.writes == []


def test_certificates_are_renewed_whatever_else_fails(world):
    world.settle()
    signer, now = authorities(world).signer, datetime.now(UTC)
    old = certificates.issue(
        signer, certificates.own_subject("broker"), now - timedelta(400), ["a"]
    )
    kinds = [each for each in vars(objects).values() if isinstance(each, objects.Kind)]
    others = [kind for kind in kinds if kind not in (objects.SECRET, objects.KAFKA_CLUSTER)]

    def is_renewed():
        expired = secret_body({"tls.crt": old.certificate, "tls.key": old.key})
        world.objects[NAMES.brokers_secret]["data"] |= expired["data"]
        with suppress(KubernetesError):
            world.reconcile()
        held = secret_data(world.objects[NAMES.brokers_secret])["tls.crt"]
        return certificates.is_current(held, signer, now)

    world.change(storage={"size": "20Gi"}, listeners=OUTSIDE, replicas=2)
    # None stands for the brokers.
    for broken in (*others, None):
        world.failing = lambda _, kind, broken=broken: kind == broken
        assert is_renewed(), broken
    world.failing = lambda _, kind: False
    world.change(config={"no.such.key": 1})
    assert is_renewed()


def test_a_claim_that_cannot_grow_holds_up_no_roll(world):
    world.settle()
    world.failing = lambda verb, kind: (verb, kind) == ("patch", objects.CLAIM)
    world.change(storage={"size": "20Gi"}, image="ottla:2")
    for _ in range(12):
        verdict = world.reconcile()
        world.tick()
    assert world.restarts == [1, 2, 0]
    assert verdict.message.startswith("spec.storage.size: ")


def test_taking_out_an_image_that_never_ran_gives_the_operators_own(world):
    world.change(image="misspelt")
    world.reconcile()
    world.change(image=None)
    world.settle()
    assert world.objects[CLUSTER]["status"]["image"] == "ottla:1"


def test_a_refused_spec_makes_nothing(world):
    world.change(config={"num.partitons": 3})
    assert world.settle().reason == "InvalidSpec"
    assert world.writes == [("status", CLUSTER)]


@pytest.mark.parametrize("ref", [NAMES.bootstrap_service, NAMES.authority_secret, NAMES.config_map])
def test_someone_elses_object_is_not_taken_over(world, ref):
    world.objects[ref] = {"metadata": {"name": ref.name, "namespace": ref.namespace}}
    refused = world.settle()
    assert (refused.reason, world.writes) == ("NameTaken", [("status", CLUSTER)])
    assert str(ref) in refused.message


def test_an_edited_child_is_put_right(world):
    world.settle()
    world.objects[NAMES.disruption_budget]["spec"]["maxUnavailable"] = 3
    world.settle()
    assert world.objects[NAMES.disruption_budget]["spec"]["maxUnavailable"] == 1


@pytest.mark.parametrize("broker", ["bootstrap", 2])
def test_a_cluster_is_not_ready_until_each_outside_service_leads_to_a_broker(world, broker):
    world.change(listeners=OUTSIDE)
    world.settle()
    world.unrouted = {address := f"demo-kafka-out-{broker}.shop.svc:9094"}
    assert world.reconcile() == Waiting("NotRouted", f"waiting for {address} to lead to a broker")
    world.change(image="ottla:2")
    for _ in range(12):
        world.reconcile()
        world.tick()
    assert world.restarts == [1, 2, 0]
    world.unrouted.clear()
    assert isinstance(world.reconcile(), Ready)


def test_a_claim_that_is_replaced_during_a_pass_is_not_marked_as_a_members(world, monkeypatch):
    world.settle()
    listing = world.list

    async def list_and_then_replace(kind, *arguments):
        found = await listing(kind, *arguments)
        if kind == objects.POD:
            del world.objects[NAMES.claim(1)], world.objects[NAMES.pod(1)]
            world.tick()
        return found

    monkeypatch.setattr(world, "list", list_and_then_replace)
    world.reconcile()
    assert "annotations" not in world.objects[NAMES.claim(1)]["metadata"]


def test_a_drain_can_be_called_off(world):
    world.settle()
    world.change(replicas=2)
    assert world.reconcile().reason == "Draining"
    world.change(replicas=3)
    assert world.settle() == Ready("3 of 3 brokers are serving")
    assert not world.members[2].draining
    assert ("DrainCancelled", "broker 2 stays") in world.events


def test_a_cluster_that_is_shrunk_in_its_sleep_wakes_whole_and_then_drains(world):
    world.settle()
    world.change(hibernated=True)
    assert world.settle().reason == "Hibernated"
    world.change(hibernated=False, replicas=1)
    assert world.settle() == Ready("1 of 1 brokers are serving")
    assert list(world.members) == [0]


@pytest.mark.parametrize("owners", [[], [{"kind": "Mirror", "uid": "other", "controller": True}]])
def test_a_copy_of_a_service_is_not_deleted_and_holds_up_nothing(world, owners):
    world.change(listeners=OUTSIDE)
    world.settle()
    original, ref = NAMES.outside_service("out", 2), NAMES.outside_service("out", "2-copy")
    world.objects[ref] = copy.deepcopy(world.objects[original])
    world.objects[ref]["metadata"] |= {"name": ref.name, "ownerReferences": owners}
    world.change(replicas=2)
    assert isinstance(world.settle(), Ready)
    assert ref in world.objects
    assert original not in world.objects


def test_the_children_of_a_deleted_cluster_are_waited_for(world):
    world.settle()
    world.objects[CLUSTER]["metadata"]["uid"] = "successor"
    assert "of a deleted cluster to go" in world.reconcile().message


def test_amounts_that_kubernetes_spells_otherwise_are_not_written_again(world):
    world.change(resources={"requests": {"cpu": "0.5"}, "limits": {"cpu": 2, "memory": "1024Mi"}})
    world.settle()
    (container,) = world.objects[NAMES.stateful_set]["spec"]["template"]["spec"]["containers"]
    container["resources"] = {"requests": {"cpu": "500m"}, "limits": {"cpu": "2", "memory": "1Gi"}}
    world.writes.clear()
    world.reconcile()
    assert world.writes == []
    container["resources"]["limits"]["cpu"] = "3"
    world.reconcile()
    assert ("apply", NAMES.stateful_set) in world.writes


def test_a_port_stays_open_until_the_last_pod_has_left_it(world):
    def admitted():
        rule = world.objects[NAMES.network_policy]["spec"]["ingress"][1]
        return {each["port"] for each in rule["ports"]} - {9091, 9404}

    world.change(listeners=[{"name": "tls", "port": 9093}, OPEN])
    world.settle()
    world.change(listeners=[{"name": "tls", "port": 9095}])
    while len(world.restarts) < 3:
        assert isinstance(world.reconcile(), Waiting)
        assert admitted() == {9093, 9095}
        world.tick()
    world.settle()
    assert admitted() == {9095}


@pytest.mark.parametrize("damage", ["ca.key", "since", "another kind of CA"])
def test_a_damaged_ca_is_reported_and_not_overwritten(world, damage):
    world.settle()
    data = world.objects[NAMES.authority_secret]["data"]
    if damage in data:
        del data[damage]
    else:
        key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
        name, now = certificates.own_subject("own"), datetime.now(UTC)
        own = x509.CertificateBuilder(name, name, key.public_key(), 1).not_valid_before(now)
        own = own.not_valid_after(now + timedelta(9)).sign(key, None).public_bytes(pem)
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        pair = {"ca.crt": own.decode(), "ca.key": key.private_bytes(pem, *plain).decode()}
        data |= secret_body(pair)["data"]
    world.writes.clear()
    refused = world.settle()
    assert (refused.reason, world.writes) == ("AuthorityDamaged", [("status", CLUSTER)])
    del world.objects[NAMES.authority_secret]
    assert isinstance(world.settle(), Ready)
