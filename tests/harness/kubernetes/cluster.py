"""Commands against a Kubernetes cluster that the tests made."""

import json
import os
import subprocess
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlencode

from tests.harness.kubernetes import proxy
from tests.harness.tools import REPOSITORY
from tests.harness.waiting import wait_until

COMMAND_TIMEOUT_S = 900

_PATHS = {
    "configmap": "/api/v1/namespaces/{}/configmaps",
    "deployment": "/apis/apps/v1/namespaces/{}/deployments",
    "event": "/api/v1/namespaces/{}/events",
    "kafkacluster": "/apis/ottla.io/v1/namespaces/{}/kafkaclusters",
    "kafkatopic": "/apis/ottla.io/v1/namespaces/{}/kafkatopics",
    "kafkauser": "/apis/ottla.io/v1/namespaces/{}/kafkausers",
    "lease": "/apis/coordination.k8s.io/v1/namespaces/{}/leases",
    "namespace": "/api/v1/namespaces",
    "networkpolicy": "/apis/networking.k8s.io/v1/namespaces/{}/networkpolicies",
    "node": "/api/v1/nodes",
    "pod": "/api/v1/namespaces/{}/pods",
    "pvc": "/api/v1/namespaces/{}/persistentvolumeclaims",
    "secret": "/api/v1/namespaces/{}/secrets",
    "service": "/api/v1/namespaces/{}/services",
    "serviceaccount": "/api/v1/namespaces/{}/serviceaccounts",
    "statefulset": "/apis/apps/v1/namespaces/{}/statefulsets",
}


class CommandFailed(Exception):
    pass


def run(*command, stdin="", env=None):
    """Run a command in the checkout, and return what it printed."""
    result = subprocess.run(
        command,
        input=stdin,
        env=os.environ | (env or {}),
        cwd=REPOSITORY,
        capture_output=True,
        text=True,
        timeout=COMMAND_TIMEOUT_S,
    )
    if result.returncode:
        raise CommandFailed(f"{command}\n{result.stdout[-4000:]}\n{result.stderr[-4000:]}")
    return result.stdout


@dataclass(frozen=True)
class Kubernetes:
    context: str
    client_prefix: tuple
    """Put before a command, it points kubectl and helm at this cluster and at no other."""
    node_prefix: tuple
    """Put before `ctr`, it reaches the node's container runtime."""
    _read: Callable

    @classmethod
    @contextmanager
    def connect(cls, context, client_prefix, node_prefix):
        with proxy.reader(client_prefix) as read:
            yield cls(context, client_prefix, node_prefix, read)

    def read(self, path):
        """The text at a path of the API, or None if there is no such thing."""
        status, text = self._read(path)
        if status not in (HTTPStatus.OK, HTTPStatus.NOT_FOUND):
            raise CommandFailed(f"GET {path}: {status} {text}")
        return text if status == HTTPStatus.OK else None

    def run(self, *command, stdin=""):
        return run(*self.client_prefix, *command, stdin=stdin)

    def on_node(self, *command):
        return run(*self.node_prefix, *command)

    def signal_container(self, container_id, signal_name):
        runtime_id = container_id.removeprefix("containerd://")
        self.on_node("ctr", "-n", "k8s.io", "tasks", "kill", "-s", signal_name, runtime_id)


@dataclass(frozen=True)
class Namespace:
    kubernetes: Kubernetes
    name: str

    @classmethod
    def create(cls, kubernetes, name):
        """The API server refuses any pod here that breaks the restricted Pod Security profile."""
        namespace = cls(kubernetes, name)
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        namespace.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        )
        # A pod is refused until a controller has made this.
        wait_until(lambda: namespace.get("serviceaccount/default"), "the default ServiceAccount")
        return namespace

    def command(self, *arguments):
        return (*self.kubernetes.client_prefix, "kubectl", "--namespace", self.name, *arguments)

    def kubectl(self, *arguments, stdin=""):
        return run(*self.command(*arguments), stdin=stdin)

    def apply(self, *manifests):
        self.kubectl("apply", "-f", "-", stdin="\n".join(map(json.dumps, manifests)))

    def patch(self, name, changes):
        self.kubectl("patch", name, "--type=merge", "--patch", json.dumps(changes))

    def get(self, name):
        """The object that kubectl calls `kind/name`, or None."""
        kind, name = name.split("/")
        text = self.kubernetes.read(f"{_PATHS[kind].format(self.name)}/{name}")
        return text and json.loads(text)

    def list(self, kind, selector=""):
        path = f"{_PATHS[kind].format(self.name)}?{urlencode({'labelSelector': selector})}"
        return json.loads(self.kubernetes.read(path))["items"]

    def exec(self, pod, *command, stdin=""):
        return self.kubectl("exec", "-i", pod, "--", *command, stdin=stdin)

    def kill_pod(self, name):
        """As when its node dies: the process gets no warning, and the pod's address goes."""
        pod = self.get(f"pod/{name}")
        (container,) = pod["status"]["containerStatuses"]

        def signalled(signal_name):
            try:
                self.kubernetes.signal_container(container["containerID"], signal_name)
            except CommandFailed as error:
                if any(why in str(error) for why in ("not found", "already finished")):
                    return False
                raise
            return True

        def kubelet_knows():
            return any(
                (each["involvedObject"].get("uid"), each["reason"])
                == (pod["metadata"]["uid"], "Killing")
                for each in self.list("event")
            )

        # Even a forced deletion sends SIGTERM first, which a stopped process cannot act on.
        assert signalled("SIGSTOP")
        self.kubectl("delete", "pod", name, "--force", "--grace-period=0", "--wait=false")
        # Killed any sooner, it would be started again. The kubelet may drop the event.
        wait_until(lambda: kubelet_knows() or not signalled("SIGSTOP"), f"{name} to be stopped")
        signalled("SIGKILL")
