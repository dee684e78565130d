"""KafkaUser resources on the shortest cluster. tests/gitops has the details."""

import pytest

from tests.kubernetes.clients import settings_in, try_to_produce
from tests.kubernetes.resources import MARKS, refusal, secret_data, topic, user
from tests.kubernetes.waiting import eventually, wait_for, wait_gone

pytestmark = MARKS

SCRAM, TLS = {"type": "scram-sha-512"}, {"type": "tls"}
TRACKING = {"app.kubernetes.io/instance": "shop", "kustomize.toolkit.fluxcd.io/name": "shop"}


def allowing(resource, **rule):
    return {"type": "simple", "acls": [{"resource": resource, **rule}]}


def given_password(authentication):
    return authentication | {"password": {"valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}}


@pytest.mark.parametrize(
    ("manifest", "saying"),
    [
        (user("ANONYMOUS", authentication=SCRAM), "metadata.name"),
        (user("admin,O=ottla.io", authentication=TLS), "metadata.name"),
        (user("a" * 65, authentication=TLS), "up to 64 characters"),
        (user("a", authentication=given_password(TLS)), "only the type scram-sha-512"),
        (user("a", authorization=allowing({"type": "topic"}, operation="Read")), "name is needed"),
        (user("a", authorization=allowing({"type": "cluster"})), "one or more operations"),
        (user("a", authorization=allowing({"type": "cluster"}, operations=["read"])), '"Read"'),
        (user("a", quotas={"producerByteRate": "1Mi"}), "spec.quotas.producerByteRate"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_the_schema_refuses_what_it_can(shared_namespace, manifest, saying):
    assert saying in refusal(shared_namespace, manifest)


def test_a_user_is_served_for_its_own_topic_until_it_is_removed(demo):
    own = allowing({"type": "topic", "name": "invoices"}, operations=["Write"])
    billing = user("billing", authentication=SCRAM, authorization=own)
    billing["metadata"]["labels"] = TRACKING
    demo.apply(billing, topic("invoices", partitions=1, deletionPolicy="Delete"))
    for name in ("kafkatopic/invoices", "kafkauser/billing"):
        wait_for(demo, name, "Ready")
    assert not TRACKING.keys() & demo.get("secret/billing")["metadata"]["labels"].keys()

    def wait_for_answer(settings, topic_name, error):
        """A broker may hear of a change after the operator has."""
        eventually(lambda: try_to_produce(demo, settings, topic_name) == error, f"{error}")

    first = settings_in(demo, "billing")
    wait_for_answer(first, "invoices", None)
    wait_for_answer(first, "orders", "TOPIC_AUTHORIZATION_FAILED")

    demo.kubectl("delete", "secret/billing", "--wait=false")
    eventually(
        lambda: demo.get("secret/billing") and settings_in(demo, "billing") != first,
        "another password",
    )
    second = settings_in(demo, "billing")
    wait_for_answer(second, "invoices", None)
    wait_for_answer(first, "invoices", "_AUTHENTICATION")

    demo.kubectl("delete", "kafkauser/billing")
    wait_for_answer(second, "invoices", "_AUTHENTICATION")
    demo.kubectl("delete", "kafkatopic/invoices")


def test_a_certificate_with_the_name_of_a_super_user_is_an_ordinary_users(demo):
    def is_refused(settings):
        error = try_to_produce(demo, settings, "orders")
        assert error is not None
        return error == "TOPIC_AUTHORIZATION_FAILED"

    admins = settings_in(demo, "demo-admin")
    names = ("admin", "broker", "operator")
    demo.apply(*(user(name, authentication=TLS) for name in names))
    for name in names:
        assert wait_for(demo, f"kafkauser/{name}", "Ready")["status"]["username"] == f"CN={name}"
        data = secret_data(demo, name)
        own = {"ssl.certificate.pem": data["user.crt"], "ssl.key.pem": data["user.key"]}
        eventually(lambda own=own: is_refused(admins | own), f"a broker to answer {name}")
    demo.kubectl("delete", "kafkauser", *names)
    wait_gone(demo, *(f"secret/{name}" for name in names))
