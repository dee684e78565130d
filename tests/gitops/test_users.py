"""KafkaUser resources against a broker with TLS and ACLs."""

import asyncio
import json
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http import HTTPStatus

import javaproperties
import pytest
from confluent_kafka import KafkaError, Producer
from cryptography.hazmat.primitives.serialization import pkcs12

from ottla.client.admin import (
    Acl,
    AclFilter,
    Admin,
    Credential,
    Mechanism,
    Operation,
    ResourceType,
    user_entity,
)
from ottla.client.security import ClientSecurity
from ottla.config.kinds import parse_address
from ottla.host.clock import Clock
from ottla.host.sockets import SocketNetwork
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.testing import LocalCluster
from ottla_operator import certificates, metrics
from ottla_operator.api import KubernetesError
from ottla_operator.resources.objects import SECRET
from ottla_operator.users.observe import LiveUser, live_users
from tests.gitops.world import CLUSTER, World
from tests.harness.jvm import run_java
from tests.harness.waiting import DEADLINE_S

SCRAM = {"type": "scram-sha-512"}
TLS = {"type": "tls"}
LISTENERS = [
    {"name": "scram", "port": 9093},
    {"name": "mutual", "port": 9094, "authentication": "tls"},
]
SHOP = [{"namespace": "shop", "prefix": "shop."}]
AUTHORITY = certificates.new_authority("test", datetime.now(UTC))


class Access:
    """Stands for the CAs in a cluster's Secrets."""

    trusted = AUTHORITY.certificate
    time_ahead = timedelta(0)

    def issue(self, name, now):
        return certificates.issue(AUTHORITY, certificates.user_subject(name), now)

    def is_current(self, certificate, now):
        return certificates.is_current(certificate, AUTHORITY, now + self.time_ahead)


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    subject = certificates.own_subject("broker")
    pair = certificates.issue(AUTHORITY, subject, datetime.now(UTC), ["127.0.0.1"])
    folder = tmp_path_factory.mktemp("tls")
    (folder / "broker.pem").write_text(pair.key + pair.certificate)
    (folder / "ca.crt").write_text(AUTHORITY.certificate)
    settings = {
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.location": folder / "ca.crt",
        "listener.name.mutual.ssl.client.auth": "required",
        "super.users": "User:ANONYMOUS",
        "connection.failed.authentication.delay.ms": 0,
    }
    with LocalCluster(1, settings, listeners={"SCRAM": "SASL_SSL", "MUTUAL": "SSL"}) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def topics(broker):
    for name in ("orders", "salaries", "shop.orders"):
        World(broker.bootstrap).ask(lambda admin, name=name: admin.create_topic(name))


@pytest.fixture
def world(broker, topics):
    with closing(World(broker.bootstrap, Access())) as world:
        world.addresses = {each: broker.bootstrap_of(each) for each in ("scram", "mutual")}
        world.cluster(world.addresses, listeners=LISTENERS, tenants=SHOP)
        yield world


def allowing(*topics, **resource):
    rules = [
        {"resource": {"type": "topic", "name": each, **resource}, "operations": ["Read", "Write"]}
        for each in topics
    ]
    return {"type": "simple", "acls": rules}


def given_in(secret):
    return SCRAM | {"password": {"valueFrom": {"secretKeyRef": {"name": secret, "key": "pw"}}}}


def visible(secret):
    """The topics that a client with these Java settings can see, or None if it cannot log in."""
    settings = javaproperties.loads(secret["client.properties"])

    async def look():
        addresses = [parse_address(settings["bootstrap.servers"])]
        security = ClientSecurity.from_properties(settings)
        async with Admin(SocketNetwork(), Clock(), addresses, security=security) as admin:
            return list(await admin.describe_topics())

    try:
        return asyncio.run(look())
    except ApiError as error:
        if error.code != ErrorCode.SASL_AUTHENTICATION_FAILED:
            raise
        return None


def on_brokers(world, username):
    return world.ask(live_users)[username]


@pytest.mark.parametrize("authentication", [SCRAM, TLS], ids=["scram", "tls"])
def test_a_users_secret_opens_its_own_topics_until_it_is_removed(world, name, authentication):
    quotas = {"producerByteRate": 10**7, "controllerMutationRate": 2.5}
    user = world.user(
        name, authentication=authentication, authorization=allowing("orders"), quotas=quotas
    )
    username = world.settle(user)["username"]
    assert username == (name if authentication is SCRAM else f"CN={name}")
    secret = world.secret(user)
    assert visible(secret) == ["orders"]
    assert on_brokers(world, username).quotas == {
        "producer_byte_rate": 1e7,
        "controller_mutation_rate": 2.5,
    }

    producer = Producer(json.loads(secret["librdkafka.json"]) | {"log_level": 0})

    def write(topic):
        outcomes = []
        producer.produce(topic, b"x", on_delivery=lambda error, _: outcomes.append(error))
        producer.flush(DEADLINE_S)
        (error,) = outcomes
        return error and error.code()

    assert write("orders") is None

    # The operator is away meanwhile, and there is no finalizer to remind it.
    world.api.ask_to_delete(user)
    assert user not in world.api.objects
    world.restart_operator()
    world.reconcile()
    assert on_brokers(world, username) == LiveUser()
    assert visible(secret) == (None if authentication is SCRAM else [])
    if authentication is TLS:  # Its connection stays open.
        assert write("orders") == KafkaError.TOPIC_AUTHORIZATION_FAILED


@pytest.mark.system
@pytest.mark.parametrize(
    "authentication", [given_in("source"), TLS], ids=["an awkward password", "tls"]
)
def test_java_takes_the_secrets_settings_as_they_are(world, name, authentication, tmp_path):
    world.put_secret("source", {"pw": 'Grüße "a" \\n=#;'.encode()})
    user = world.user(name, authentication=authentication, authorization=allowing("orders"))
    world.settle(user)
    secret, path = world.secret(user), tmp_path / "client.properties"
    path.write_bytes(secret["client.properties"])
    listed = run_java(
        "org.apache.kafka.tools.TopicCommand",
        *("--bootstrap-server", secret["bootstrap.servers"].decode()),
        *("--command-config", str(path), "--list"),
    )
    assert listed.split() == ["orders"]


def test_at_rest_nothing_is_written_and_no_credential_is_ever_told(world, name, log, errors):
    rules = [
        {"resource": {"type": "cluster"}, "operation": "Describe", "host": "10.0.0.0/8"},
        {"resource": {"type": "group", "name": "*"}, "operations": ["Read"], "host": "::1"},
        {
            "type": "deny",
            "resource": {"type": "transactionalId", "name": "a", "patternType": "prefix"},
            "operations": ["All"],
        },
    ]
    users = [
        world.user(name, authentication=SCRAM, authorization={"acls": rules}),
        world.user(f"{name}-tls", authentication=TLS, quotas={"requestPercentage": 50}),
        world.user(f"{name}-own", authentication={"type": "tls-external"}),
        world.user(f"{name}-bare"),
    ]
    assert ["secret" in world.settle(user) for user in users] == [True, True, False, False]
    told = str(log()) + str([each for ref, each in world.api.objects.items() if ref.kind != SECRET])
    assert f"created the user {name}" in told
    assert world.secret(users[0])["password"].decode() not in told

    world.api.writes.clear()
    world.restart_operator()
    world.reconcile()
    assert (world.api.writes, log(), errors()) == ([], [], 0)


def test_edits_reach_the_brokers_and_keep_the_password(world, name):
    quotas = {"consumerByteRate": 10**6}
    user = world.user(name, authentication=SCRAM, authorization=allowing("orders"), quotas=quotas)
    world.settle(user)
    secret = world.secret(user)
    world.settle(world.user(name, authentication=SCRAM, authorization=allowing("salaries")))
    assert world.secret(user) == secret
    assert visible(secret) == ["salaries"]
    assert on_brokers(world, name).quotas == {}
    (event,) = world.events(user)
    assert "added 'allow read on topic salaries'" in event

    world.settle(world.user(name, authentication=TLS, authorization=allowing("salaries")))
    assert on_brokers(world, name) == LiveUser()
    assert "password" not in world.secret(user)
    assert visible(world.secret(user)) == ["salaries"]


def test_drift_is_reverted_and_users_without_a_resource_are_left_alone(world, name):
    user = world.user(name, authentication=SCRAM, authorization=allowing("orders"))
    world.settle(user)
    stranger = f"{name}-by-hand"

    async def meddle(admin):
        await admin.delete_acls([AclFilter(f"User:{name}", ResourceType.TOPIC)])
        await admin.delete_credentials([name], Mechanism.SHA_512)
        for each in (name, stranger):
            acl = Acl(f"User:{each}", ResourceType.TOPIC, "salaries", Operation.READ)
            await admin.create_acls([acl])
            await admin.alter_quotas({user_entity(each): {"producer_byte_rate": 1e6}})
            await admin.set_credentials({each: Credential.of("x", Mechanism.SHA_256)})

    world.ask(meddle)
    before = on_brokers(world, stranger)
    world.reconcile()
    assert visible(world.secret(user)) == ["orders"]
    live = on_brokers(world, name)
    assert (live.quotas, live.mechanisms) == ({}, {Mechanism.SHA_512})
    assert world.events(user)[0].startswith("Warning DriftReverted")
    assert on_brokers(world, stranger) == before != LiveUser()


def test_deleting_the_secret_changes_the_password(world, name):
    user = world.user(name, authentication=SCRAM)
    world.settle(user)
    old = world.secret(user)
    world.api.ask_to_delete(user._replace(kind=SECRET))
    world.reconcile()
    assert (visible(old), visible(world.secret(user))) == (None, [])


def test_a_secret_from_a_backup_keeps_its_password(world, name):
    user = world.user(name, authentication=SCRAM)
    world.settle(user)
    secret, labels = world.secret(user), world.api.objects[user._replace(kind=SECRET)]["metadata"]
    world.api.ask_to_delete(user)
    world.reconcile()
    world.put_secret(name, secret, labels=labels["labels"])
    world.settle(world.user(name, authentication=SCRAM))
    assert visible(secret) == []
    world.api.ask_to_delete(user)
    assert user._replace(kind=SECRET) not in world.api.objects


def test_a_password_of_ones_own_may_come_late_and_change(world, name):
    user = world.user(name, authentication=given_in("source"))
    world.reconcile()
    assert "waiting for a Secret source with the key pw" in world.says(user)
    world.put_secret("source", {"pw": b"first"})
    world.settle(user)
    first = world.secret(user)

    world.put_secret("source", {"pw": b"second\n"})
    world.reconcile()
    assert "begins or ends with a line break" in world.says(user)
    assert visible(first) == []

    awkward = 'Grüße "a" \\n=#;'.encode()
    world.put_secret("source", {"pw": awkward})
    world.settle(user)
    assert world.secret(user)["password"] == awkward
    assert (visible(first), visible(world.secret(user))) == (None, [])


def test_no_password_reaches_the_brokers_before_it_is_in_the_secret(world, name):
    def refuse_secrets(method, ref):
        if (method, ref.kind) == ("POST", SECRET):
            raise KubernetesError(HTTPStatus.FORBIDDEN, "the quota of Secrets is used up")

    world.api.before_request = refuse_secrets
    user = world.user(name, authentication=SCRAM)
    world.settle(world.user(f"{name}-other"))
    assert not world.says(user).startswith("Ready")
    assert on_brokers(world, name).mechanisms == set()


def test_a_certificate_is_renewed_early_and_its_expiry_is_a_metric(world, name):
    user = world.user(name, authentication=TLS)
    world.settle(user)
    old = world.secret(user)
    world.access.time_ahead = timedelta(days=300)
    world.reconcile()
    new = world.secret(user)
    assert new["user.crt"] != old["user.crt"]
    assert world.events(user)[0].startswith("Normal CertificateRenewed")
    _, certificate, _ = pkcs12.load_key_and_certificates(new["user.p12"], new["user.password"])
    assert certificate == certificates.KeyPair(new["user.crt"].decode(), "").parsed

    def expiry():
        labels = {"kind": "KafkaUser", "resource_namespace": "kafka", "cluster": "demo"}
        return metrics.REGISTRY.get_sample_value(
            "ottla_operator_certificate_expiration_timestamp_seconds",
            labels | {"name": name, "certificate": "user"},
        )

    assert expiry() == certificate.not_valid_after_utc.timestamp()
    world.api.ask_to_delete(user)
    world.reconcile()
    assert expiry() is None


def test_a_user_never_takes_a_secret_that_is_not_its_own(world, name):
    labels = {"app.kubernetes.io/managed-by": "ottla-operator"}
    world.put_secret(name, {"password": b"precious"}, labels=labels)
    user, admin = (world.user(each, authentication=SCRAM) for each in (name, "demo-admin"))
    world.reconcile()
    assert world.says(user).startswith("Stalled SecretTaken")
    assert "the cluster's own Secret" in world.says(admin)
    assert world.secret(user) == {"password": b"precious"}
    assert on_brokers(world, name) == on_brokers(world, "demo-admin") == LiveUser()


def test_a_tenant_keeps_only_what_the_cluster_grants_it(world, name):
    own = allowing("shop.", patternType="prefix")
    user = world.user(f"shop.a{name}", "shop", authentication=SCRAM, authorization=own)
    world.settle(user)
    secret = world.secret(user)
    assert visible(secret) == ["shop.orders"]

    namesake = world.user(user.name, authentication=SCRAM, authorization=allowing("salaries"))
    world.user(user.name, "shop", authentication=SCRAM, authorization=allowing("*"))
    world.reconcile()
    assert "acls[0].resource.name" in world.says(user)
    assert world.says(namesake).startswith("Stalled UserTaken")
    assert visible(secret) == ["shop.orders"]
    world.api.ask_to_delete(namesake)

    narrower = [{"namespace": "shop", "prefix": "shop.a"}]
    world.cluster(world.addresses, listeners=LISTENERS, tenants=narrower)
    world.reconcile()
    assert visible(secret) == []
    world.cluster(world.addresses, listeners=LISTENERS)
    world.reconcile()
    assert visible(secret) is None


def test_nobody_is_revoked_while_the_api_server_cannot_say_that_they_are_gone(world, name):
    user = world.user(name, authentication=SCRAM)
    world.settle(user)

    def fail(method, ref):
        if ref == user:
            raise KubernetesError(HTTPStatus.SERVICE_UNAVAILABLE, "etcd is away")

    world.restart_operator()
    world.api.before_request = fail
    world.reconcile(relist=False)
    world.api.before_request = lambda method, ref: None
    world.reconcile(relist=False)
    assert visible(world.secret(user)) == []


def test_the_secret_follows_the_listeners(world, name):
    world.api.ask_to_delete(CLUSTER)
    user = world.user(name, authentication=SCRAM)
    world.reconcile()
    assert world.says(user).startswith("Reconciling NoCluster")
    world.cluster(listeners=LISTENERS)
    world.reconcile()
    assert world.says(user) == "Reconciling NoAddress: waiting for the listener scram"
    password = world.secret(user)["password"]
    world.cluster(world.addresses, listeners=LISTENERS)
    world.settle(user)
    assert world.secret(user)["password"] == password
    assert visible(world.secret(user)) == []

    # As when the cluster is applied anew over its volumes.
    secret = world.secret(user)
    world.cluster(listeners=LISTENERS)
    world.reconcile()
    assert world.secret(user) == secret
