"""One Kubernetes with the chart installed for all of these tests, and a namespace for each."""

import json
import secrets
from contextlib import contextmanager, suppress

import pytest

from tests.harness import kubernetes as harness
from tests.harness.kubernetes.cluster import CommandFailed, Namespace
from tests.kubernetes.installation import install_chart
from tests.kubernetes.resources import CLUSTER, IMAGE
from tests.kubernetes.waiting import wait_for


@pytest.fixture(scope="package")
def kubernetes():
    with harness.start(IMAGE) as kubernetes:
        Namespace.create(kubernetes, "ottla")
        install_chart(kubernetes)
        yield kubernetes


@pytest.fixture(scope="package")
def demo(kubernetes):
    """A namespace with the examples' cluster, topic and user. Tests leave them as they were."""
    with _new_namespace(kubernetes) as namespace:
        files = (f"--filename=examples/{name}.yaml" for name in ("cluster", "topic", "user"))
        namespace.kubectl("apply", *files)
        for name in (CLUSTER, "kafkatopic/orders", "kafkauser/shop"):
            wait_for(namespace, name, "Ready")
        yield namespace


@pytest.fixture
def namespace(kubernetes):
    with _new_namespace(kubernetes) as namespace:
        yield namespace


@pytest.fixture(scope="module")
def shared_namespace(kubernetes):
    with _new_namespace(kubernetes) as namespace:
        yield namespace


@contextmanager
def _new_namespace(kubernetes):
    namespace = Namespace.create(kubernetes, f"test-{secrets.token_hex(3)}")
    yield namespace
    namespace.kubectl("delete", "namespace", namespace.name, "--wait=false", "--ignore-not-found")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """The cluster is gone by the time that anyone reads a failure, so attach its logs."""
    report = yield
    kubernetes = item.funcargs.get("kubernetes")
    if report.failed and kubernetes is not None:
        with suppress(CommandFailed):
            overview = kubernetes.run("kubectl", "get", "ottla,pods", "--all-namespaces")
            report.sections.append(("resources", overview))
            report.sections.append(("events", _events(kubernetes)))
            report.sections += _logs(kubernetes)
    return report


def _events(kubernetes):
    events = json.loads(kubernetes.read("/api/v1/events"))["items"]
    lines = sorted(
        f"{each['metadata']['creationTimestamp']} {each['metadata']['namespace']} "
        f"{each['involvedObject'].get('name')} {each['reason']}: {each.get('message')}"
        for each in events
    )
    return "\n".join(lines[-60:])


def _logs(kubernetes):
    for pod in json.loads(kubernetes.read("/api/v1/pods"))["items"]:
        namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
        if namespace != "ottla" and "ottla.io/cluster" not in pod["metadata"].get("labels", {}):
            continue
        with suppress(CommandFailed):
            log = Namespace(kubernetes, namespace).kubectl("logs", "--tail=60", name)
            yield f"log of {namespace}/{name}", log
