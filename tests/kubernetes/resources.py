"""Manifests, and the names that the tests share."""

import base64
import json

import pytest
import yaml

from ottla import __version__
from tests.harness.kubernetes.cluster import CommandFailed
from tests.harness.tools import REPOSITORY

IMAGE = f"ottla:{__version__}"
# The first test also pays for the node and the image.
MARKS = [pytest.mark.system, pytest.mark.timeout(1800)]
CLUSTER = "kafkacluster/demo"
PODS = ["demo-kafka-0", "demo-kafka-1", "demo-kafka-2"]
DATA_DIR = "/var/lib/ottla"
SECURED = {"name": "tls", "port": 9093}
OPEN = {"name": "plain", "port": 9092, "tls": False, "authentication": "none"}
# A broker that a busy machine starves is then neither fenced nor deposed, so that whatever shrinks
# an ISR or causes an election is the operator's doing. A broker that is stopped leaves at once.
PATIENT = {"broker.session.timeout.ms": 10_000, "controller.quorum.election.timeout.ms": 5_000}


def example_cluster(**spec):
    cluster = yaml.safe_load((REPOSITORY / "examples/cluster.yaml").read_text())
    cluster["spec"] |= spec
    return cluster


def topic(name, **spec):
    return {
        "apiVersion": "ottla.io/v1",
        "kind": "KafkaTopic",
        "metadata": {"name": name},
        "spec": {"clusterRef": {"name": "demo"}, **spec},
    }


def user(name, **spec):
    return {
        "apiVersion": "ottla.io/v1",
        "kind": "KafkaUser",
        "metadata": {"name": name},
        "spec": {"clusterRef": {"name": "demo"}, **spec},
    }


def refusal(namespace, manifest):
    """What the API server says against a manifest, which may be YAML text."""
    text = manifest if isinstance(manifest, str) else json.dumps(manifest)
    with pytest.raises(CommandFailed) as caught:
        namespace.kubectl("apply", "--dry-run=server", "--filename=-", stdin=text)
    return str(caught.value)


def change(namespace, **spec):
    """None removes a field."""
    namespace.patch(CLUSTER, {"spec": spec})


def secret_data(namespace, name):
    """Without what is not text."""
    data = namespace.get(f"secret/{name}")["data"]
    return {key: base64.b64decode(data[key]).decode() for key in data if not key.endswith(".p12")}


def events(namespace, reason):
    return [each["message"] for each in namespace.list("event") if each["reason"] == reason]
