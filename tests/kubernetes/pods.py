"""The brokers' pods, seen and disturbed from outside."""

from prometheus_client.parser import text_string_to_metric_families

from tests.kubernetes.waiting import eventually


def broker_pods(namespace):
    pods = namespace.list("pod", "ottla.io/cluster=demo")
    return {pod["metadata"]["name"]: pod for pod in pods}


def pod_uids(namespace):
    return {name: pod["metadata"]["uid"] for name, pod in broker_pods(namespace).items()}


def restart_counts(namespace):
    """Equal before and after, it shows that no broker was restarted in any way."""
    return {
        pod["metadata"]["uid"]: pod["status"]["containerStatuses"][0]["restartCount"]
        for pod in broker_pods(namespace).values()
    }


def replace_pods(namespace, pods):
    before = pod_uids(namespace)
    # kubectl can wait for ever for a pod to go whose name another has taken.
    namespace.kubectl("delete", "pod", *pods, "--wait=false")

    def are_new():
        now = pod_uids(namespace)
        return all(now.get(pod, before[pod]) != before[pod] for pod in pods)

    eventually(are_new, "new pods")


def lose_volumes(namespace, pods):
    namespace.kubectl("delete", "pvc", *(f"data-{pod}" for pod in pods), "--wait=false")
    replace_pods(namespace, pods)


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
