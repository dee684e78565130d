"""The chart's release, and the operator's own pods."""

from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from tests.harness.kubernetes.cluster import Namespace
from tests.kubernetes.waiting import eventually

OPERATOR = "app.kubernetes.io/name=ottla-operator"


def install_chart(kubernetes):
    values = ("--set=replicas=1", "--set=resyncSeconds=5")
    release = ("ottla", "charts/ottla", "--namespace=ottla")
    kubernetes.run("helm", "upgrade", "--install", *release, *values, "--wait")


def uninstall(kubernetes):
    kubernetes.run("helm", "uninstall", "ottla", "--namespace=ottla", "--ignore-not-found")
    home = Namespace(kubernetes, "ottla")
    eventually(lambda: not home.list("pod", OPERATOR), "the operator to stop")


def kill_operator(kubernetes):
    """With no warning. The kubelet starts it again."""

    def killed():
        (pod,) = Namespace(kubernetes, "ottla").list("pod", OPERATOR)
        (container,) = pod["status"]["containerStatuses"]
        if "running" in container["state"]:
            kubernetes.signal_container(container["containerID"], "SIGKILL")
            return True
        return False

    eventually(killed, "a running operator to kill")


@contextmanager
def operator_stopped(kubernetes):
    home = Namespace(kubernetes, "ottla")
    home.kubectl("scale", "deployment/ottla-operator", "--replicas=0")
    try:
        eventually(lambda: not home.list("pod", OPERATOR), "the operator to stop")
        yield
    finally:
        home.kubectl("scale", "deployment/ottla-operator", "--replicas=1")


def leading_pod(kubernetes):
    """The name of the operator's pod that holds the Lease, once it exists and works."""
    home = Namespace(kubernetes, "ottla")

    def leader():
        holder = (home.get("lease/ottla-operator") or {}).get("spec", {}).get("holderIdentity")
        names = [pod["metadata"]["name"] for pod in home.list("pod", OPERATOR)]
        return holder in names and operator_metric(kubernetes, holder, "leader") and holder

    return eventually(leader, "an operator to lead")


def operator_metric(kubernetes, pod, name, **labels):
    """The sum of the samples of `ottla_operator_<name>` that have these labels."""
    text = kubernetes.read(f"/api/v1/namespaces/ottla/pods/{pod}:8080/proxy/metrics") or ""
    return sum(
        sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == f"ottla_operator_{name}" and labels.items() <= sample.labels.items()
    )
