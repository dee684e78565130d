"""The test's end of the scripts that run as clients in a pod, and the check of what they saw."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.harness.history import History
from tests.kubernetes.commands import ottla
from tests.kubernetes.resources import IMAGE, OPEN, secret_data
from tests.kubernetes.waiting import DEADLINE_S, eventually

PARTITIONS = 6  # As in examples/topic.yaml.

_POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "client"},
    "spec": {
        "terminationGracePeriodSeconds": 1,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [
            {
                "name": "client",
                "image": IMAGE,
                "command": ["sleep", "infinity"],
                "securityContext": {
                    "allowPrivilegeEscalation": False,
                    "capabilities": {"drop": ["ALL"]},
                },
            }
        ],
    },
}


def settings_in(namespace, secret):
    return json.loads(secret_data(namespace, secret)["librdkafka.json"])


def anonymous(namespace):
    """Settings for the listener OPEN."""
    return {"bootstrap.servers": f"demo-kafka-bootstrap.{namespace.name}.svc:{OPEN['port']}"}


def create_orders(namespace):
    """For a load on a cluster that has no KafkaTopic."""
    ottla(namespace, "topics", "--create", "--topic=orders", f"--partitions={PARTITIONS}")


def try_to_produce(namespace, settings, topic, outside=False):
    """The name of librdkafka's error, or None if a record was acknowledged."""
    arguments = (json.dumps(settings), topic, DEADLINE_S)
    with _script(namespace, "one_record.py", *arguments, outside=outside) as process:
        return _answer(process)


@contextmanager
def held_connection(namespace, address, secret, trusted=None):
    """Yields a function that checks that it lives, and returns what a new handshake shows."""
    data = secret_data(namespace, secret)
    pem = (trusted or data["ca.crt"], data["user.crt"] + data["user.key"])
    with _script(namespace, "handshakes.py", address, *pem) as process:

        def shown_certificate():
            print(file=process.stdin, flush=True)
            return _answer(process)

        shown_certificate()
        yield shown_certificate


@contextmanager
def running_clients(namespace, records=600, settings=None, outside=False):
    """Yields once `records` are on `orders`. A trickle of writes goes on.

    With no `settings`, the clients are the user `shop`.
    """
    settings = json.dumps(settings or settings_in(namespace, "shop"))
    arguments = (settings, "orders", PARTITIONS, records, DEADLINE_S)
    with _script(namespace, "workload.py", *arguments, outside=outside) as process:
        first = _answer(process)
        assert (first["acknowledged"], first["errors"]) == (records, [])
        one, other = first["assignments"]
        assert len(one) == len(other)
        assert sorted(one + other) == list(range(PARTITIONS))
        yield Clients(process, records)


@contextmanager
def under_load(namespace, smallest_isr=2, **clients_are):
    """Nothing is lost, repeated or reordered meanwhile, and no ISR is seen to be smaller."""
    with running_clients(namespace, **clients_are) as clients:
        yield
        clients.write_as_many_again()
        assert clients.finish() >= smallest_isr


def through_outage(namespace, **clients_are):
    """The clients wait while no broker serves, and then nothing is lost, repeated or reordered."""
    return under_load(namespace, smallest_isr=0, **clients_are)


class Clients:
    def __init__(self, process, records):
        self._process = process
        self._records = records

    def write_as_many_again(self):
        print(file=self._process.stdin, flush=True)

    def finish(self):
        """Every record was acknowledged and read, and stands in the log once and in order.

        Returns the size of the smallest ISR that was seen.
        """
        report = _answer(self._process)
        assert report["errors"] == []
        assert len(report["writes"]) >= 2 * self._records
        _check_history(report)
        return report["smallest_isr"]


@contextmanager
def _script(namespace, file_name, *arguments, outside=False):
    """In a pod, or `outside` Kubernetes, on the node's network."""
    python = (
        (*namespace.kubernetes.client_prefix, sys.executable) if outside else _in_pod(namespace)
    )
    source = Path(__file__).with_name(file_name).read_text()
    command = (*python, "-c", source, *map(str, arguments))
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _in_pod(namespace):
    if namespace.get("pod/client") is None:
        namespace.apply(_POD)
    eventually(lambda: namespace.get("pod/client")["status"]["phase"] == "Running", "the client")
    return namespace.command("exec", "-i", "client", "--", "python")


def _answer(process):
    line = process.stdout.readline()
    assert line, "the script in the client's pod has failed"
    return json.loads(line)


def _check_history(report):
    history = History()
    stored_at = {value: offset for records in report["log"] for offset, value in records}
    for partition, value, offset in report["writes"]:
        assert offset is not None, f"{value} was not acknowledged"
        history.send("producer", partition, value).acknowledged(
            stored_at[value] if offset < 0 else offset
        )
    read = set()
    for member, events in enumerate(report["reads"]):
        for partition, *record in events:
            if record:
                history.read(member, partition, *record)
                read.add((member, record[1]))
            else:
                history.seek(member, partition)
    for partition, records in enumerate(report["log"]):
        history.final_log(partition, records)
    history.check()
    assert {member for member, _ in read} == {0, 1}
    unread = {value for _, value, _ in report["writes"]} - {value for _, value in read}
    assert not unread
    assert sum(map(len, report["log"])) == len(report["writes"])
