"""Apache Kafka on loopback, in the shape of `ottla.testing.LocalCluster`, so either will do."""

import base64
import contextlib
import subprocess
import tempfile
import uuid
from pathlib import Path

import javaproperties

from ottla.testing.ports import free_ports
from tests.harness.jvm import LIGHT_JVM, java_command
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

START_TIMEOUT_S = 170
STOP_TIMEOUT_S = 60


class KafkaBroker:
    """One JVM that is both a broker and a KRaft voter."""

    def __init__(self, node_id, directory, listeners, jvm_options):
        self.node_id = node_id
        self.listeners = listeners
        self.address = listeners["PLAINTEXT"]
        self.data_dir = directory / "data"
        self.log_path = directory / "broker.log"
        self.config_path = directory / "server.properties"
        self._jvm_options = jvm_options
        self._process = None

    @property
    def pid(self):
        return self._process.pid

    @property
    def running(self):
        return self._process is not None

    @property
    def death(self):
        if self.running and self._process.poll() is not None:
            return f"Kafka node {self.node_id} exited"
        return None

    def start(self):
        self._run("kafka.Kafka", self.config_path, jvm_options=self._jvm_options)

    def stop(self):
        """Send SIGTERM and wait for the controlled shutdown."""
        self._process.terminate()
        self._process.wait(STOP_TIMEOUT_S)
        self._process = None

    def kill(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def begin_format(self, cluster_id):
        options = [f"--cluster-id={cluster_id}", f"--config={self.config_path}"]
        self._run("kafka.tools.StorageTool", "format", *options, jvm_options=LIGHT_JVM)

    def finish_format(self):
        if self._process.wait(START_TIMEOUT_S) != 0:
            raise self._failure()
        self._process = None

    def check_alive(self):
        if self._process.poll() is not None:
            raise self._failure()

    def _run(self, main, *arguments, jvm_options):
        assert self._process is None
        command = java_command(main, *arguments, jvm_options=jvm_options)
        with self.log_path.open("ab") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT)

    def _failure(self):
        return RuntimeError(f"Kafka node {self.node_id} exited:\n{self.log_path.read_text()}")


class KafkaCluster:
    """A throw-away cluster: `with KafkaCluster(brokers=3) as cluster: cluster.bootstrap`.

    Settings are Kafka's defaults, except that internal topics are fitted to a small cluster.
    """

    def __init__(
        self,
        brokers=3,
        settings=None,
        data=None,
        jvm_options=LIGHT_JVM,
        *,
        broker_settings=None,
        listeners=None,
    ):
        self.brokers = []
        self._size = brokers
        self._settings = dict(settings or {})
        self._own_settings = broker_settings or {}
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self._data = data
        self._jvm_options = jvm_options

    @property
    def bootstrap(self):
        return self.bootstrap_of("PLAINTEXT")

    def bootstrap_of(self, listener):
        return ",".join(str(broker.listeners[listener]) for broker in self.brokers)

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            data = self._data or cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kafka-"))
            self._configure(Path(data), cleanup)
            cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            for broker in self.brokers:
                cleanup.callback(broker.kill)
                broker.begin_format(cluster_id)
            for broker in self.brokers:
                broker.finish_format()
                broker.start()
            self.wait_ready()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    def wait_ready(self):
        """Wait until every running broker serves, and lists all the others."""
        running = [broker for broker in self.brokers if broker.running]

        def sees_the_rest(broker):
            broker.check_alive()
            with WireClient(str(broker.address)) as client:
                return client.brokers().keys() >= {other.node_id for other in running}

        wait_until(
            lambda: all(sees_the_rest(broker) for broker in running),
            "Kafka to start",
            timeout_s=START_TIMEOUT_S,
            interval_s=0.25,
            ignoring=OSError,
        )

    def _configure(self, data, held):
        free = iter(free_ports(len(self._protocols) * self._size, held))
        nodes = [{name: next(free) for name in self._protocols} for _ in range(self._size)]
        replicas = min(3, self._size)
        for node_id, listeners in enumerate(nodes):
            broker = KafkaBroker(node_id, data / str(node_id), listeners, self._jvm_options)
            properties = {
                "node.id": node_id,
                "process.roles": "broker,controller",
                "listeners": ",".join(f"{name}://{where}" for name, where in listeners.items()),
                "listener.security.protocol.map": ",".join(map(":".join, self._protocols.items())),
                "controller.listener.names": "CONTROLLER",
                "controller.quorum.voters": ",".join(
                    f"{voter_id}@{voter['CONTROLLER']}" for voter_id, voter in enumerate(nodes)
                ),
                "log.dirs": broker.data_dir,
                "offsets.topic.replication.factor": replicas,
                "transaction.state.log.replication.factor": replicas,
                "transaction.state.log.min.isr": min(2, replicas),
                **self._settings,
                **self._own_settings.get(node_id, {}),
            }
            broker.data_dir.mkdir(parents=True)
            broker.config_path.write_text(
                javaproperties.dumps({key: str(value) for key, value in properties.items()})
            )
            self.brokers.append(broker)
