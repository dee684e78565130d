"""Manifests, and ways to wait for the operator and to look inside the brokers."""

import base64
import json
from contextlib import contextmanager

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from ottla import __version__
from tests.harness.kubernetes.cluster import CommandFailed, Namespace
from tests.harness.tools import REPOSITORY
from tests.harness.waiting import wait_until

IMAGE = f"ottla:{__version__}"
DEADLINE_S = 300
# The first test also pays for the node and the image.
MARKS = [pytest.mark.system, pytest.mark.timeout(1800)]

CLUSTER = "kafkacluster/demo"
PODS = ["demo-kafka-0", "demo-kafka-1", "demo-kafka-2"]
DATA_DIR = "/var/lib/ottla"
OPERATOR = "app.kubernetes.io/name=ottla-operator"

SECURED = {"name": "tls", "port": 9093}
OPEN = {"name": "plain", "port": 9092, "tls": False, "authentication": "none"}
# A broker that a busy machine starves is then neither fenced nor deposed, so that whatever shrinks
# an ISR or causes an election is the operator's doing. A broker that is stopped leaves at once.
PATIENT = {"broker.session.timeout.ms": 10_000, "controller.quorum.election.timeout.ms": 5_000}


def install_chart(kubernetes):
    values = ("--set=replicas=1", "--set=resyncSeconds=5")
    release = ("ottla", "charts/ottla", "--namespace=ottla")
    kubernetes.run("helm", "upgrade", "--install", *release, *values, "--wait")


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


def eventually(condition, what):
    return wait_until(
        condition, what, timeout_s=DEADLINE_S, interval_s=0.25, ignoring=(CommandFailed,)
    )


def wait_for(namespace, name, condition_type, saying=""):
    """Wait until a condition is true of the latest spec, and return the resource."""

    def resource_with_condition():
        resource = namespace.get(name)
        for condition in resource["status"].get("conditions", ()):
            if (
                (condition["type"], condition["status"]) == (condition_type, "True")
                and condition["observedGeneration"] == resource["metadata"]["generation"]
                and saying in condition["message"]
            ):
                return resource
        return None

    return eventually(resource_with_condition, f"{name} to be {condition_type} {saying!r}")


def change(namespace, **spec):
    """None removes a field."""
    namespace.patch(CLUSTER, {"spec": spec})


def secret_data(namespace, name):
    """Without what is not text."""
    data = namespace.get(f"secret/{name}")["data"]
    return {key: base64.b64decode(data[key]).decode() for key in data if not key.endswith(".p12")}


def events(namespace, reason):
    return [each["message"] for each in namespace.list("event") if each["reason"] == reason]


def wait_for_reason(namespace, reason):
    """For a cluster that is neither Ready, nor waiting, nor refused."""

    def has_it():
        cluster = namespace.get(CLUSTER)
        ready = cluster["status"]["conditions"][0]
        is_current = ready["observedGeneration"] == cluster["metadata"]["generation"]
        return is_current and ready["reason"] == reason

    eventually(has_it, f"the cluster to be {reason}")


def wait_gone(namespace, *names):
    eventually(lambda: not any(map(namespace.get, names)), f"{names} to go")


def broker_pods(namespace):
    pods = namespace.list("pod", "ottla.io/cluster=demo")
    return {pod["metadata"]["name"]: pod for pod in pods}


def pod_uids(namespace):
    return {name: pod["metadata"]["uid"] for name, pod in broker_pods(namespace).items()}


def replace_pods(namespace, pods):
    before = pod_uids(namespace)
    # kubectl can wait for ever for a pod to go whose name another has taken.
    namespace.kubectl("delete", "pod", *pods, "--wait=false")

    def are_new():
        now = pod_uids(namespace)
        return all(now.get(pod, before[pod]) != before[pod] for pod in pods)

    eventually(are_new, "new pods")


def metrics(namespace, pod):
    """Each sample's value, by its name and its topic label (None for no topic)."""
    path = f"/api/v1/namespaces/{namespace.name}/pods/{pod}:9404/proxy/metrics"
    return {
        (sample.name, sample.labels.get("topic")): sample.value
        for family in text_string_to_metric_families(namespace.kubernetes.read(path) or "")
        for sample in family.samples
    }


def wait_for_controller(namespace, pods):
    """The one of `pods` that is the controller."""
    gauge = ("kafka_controller_kafkacontroller_activecontrollercount", None)

    def only_controller():
        controllers = [pod for pod in pods if metrics(namespace, pod).get(gauge) == 1]
        return controllers[0] if len(controllers) == 1 else None

    return eventually(only_controller, f"one controller among {list(pods)}")


def ottla(namespace, *arguments, stdin="", pod=PODS[0]):
    """Run the command line in a broker's pod, where it needs no address."""
    return namespace.exec(pod, "ottla", *arguments, stdin=stdin)


def topic_names(namespace):
    return set(json.loads(ottla(namespace, "topics", "--list", "--json")))


def describe_topic(namespace, name):
    """It waits, as the broker that answers may not have heard of a new topic yet."""
    command = ("topics", "--describe", "--topic", name, "--json")
    (description,) = eventually(lambda: json.loads(ottla(namespace, *command)), f"topic {name}")
    return description


def replicas_on(namespace, name="orders"):
    """The brokers that hold some of a topic."""
    partitions = describe_topic(namespace, name)["partitions"]
    return {node_id for partition in partitions for node_id in partition["replicas"]}


def standing(namespace, node_id):
    """What the controller says of a broker."""
    brokers = json.loads(ottla(namespace, "status", "--json"))["brokers"]
    return next(each for each in brokers if each["broker_id"] == node_id)


def start_cluster(namespace, **spec):
    """With the examples' user, and their topic on as many brokers as it can have, up to three."""
    cluster = example_cluster(**{"config": PATIENT} | spec)
    orders = topic("orders", partitions=6, replicas=min(3, cluster["spec"]["replicas"]))
    user = yaml.safe_load((REPOSITORY / "examples/user.yaml").read_text())
    namespace.apply(cluster, orders, user)
    for name in ("kafkatopic/orders", "kafkauser/shop"):
        wait_for(namespace, name, "Ready")
    return wait_for(namespace, CLUSTER, "Ready")


def write_note(namespace):
    ottla(namespace, "produce", "--topic", "notes", stdin="precious\n")


def has_note(namespace):
    reading = ("--topic", "notes", "--from-beginning", "--max-messages=1")
    return ottla(namespace, "consume", *reading) == "precious\n"


def restart_counts(namespace):
    """Equal before and after, it shows that no broker was restarted in any way."""
    return {
        pod["metadata"]["uid"]: pod["status"]["containerStatuses"][0]["restartCount"]
        for pod in broker_pods(namespace).values()
    }
