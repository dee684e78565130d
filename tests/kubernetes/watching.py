"""Every state that the brokers' pods go through."""

import json
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from ottla_operator.cluster.observed import Pod
from tests.kubernetes.pods import broker_pods
from tests.kubernetes.waiting import eventually


@contextmanager
def one_pod_at_a_time(namespace):
    """Yields a list that afterwards holds the names of the pods that stopped, in order."""
    stopped, count = [], len(broker_pods(namespace))
    url = f"/api/v1/namespaces/{namespace.name}/pods?watch=true&labelSelector=ottla.io/cluster"
    with (
        tempfile.NamedTemporaryFile("w") as output,
        subprocess.Popen(namespace.command("get", "--raw", url), stdout=output) as watch,
    ):
        path = Path(output.name)
        try:
            eventually(lambda: path.read_text().count("\n") >= count, "the watch to start")
            yield stopped
        finally:
            watch.kill()
        *lines, _ = path.read_text().split("\n")

    down, names = set(), {}
    for pod in (Pod.read(json.loads(line)["object"]) for line in lines):
        (down.discard if pod.ready else down.add)(pod.name)
        assert len(down) <= 1
        if pod.terminating:
            names[pod.uid] = pod.name
    stopped += names.values()
