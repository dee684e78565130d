"""One host with its disk and clock, and the broker processes that run on it in turn."""

import errno
from pathlib import Path

from ottla.config import BrokerConfig
from ottla.host import Host
from ottla.log.identity import IDENTITY, METADATA_DIRECTORY, DataDirectoryError
from ottla.server.broker import Broker
from ottla.server.membership import Replaced
from tests.harness.simulation.clients.base import CLIENT_PORT, host_of
from tests.harness.simulation.disk import SimulatedDisk
from tests.harness.simulation.loop import VirtualClock
from tests.harness.simulation.network import Death
from tests.harness.simulation.worker import SimulatedWorker

DATA = Path("/data")
QUORUM_LOG = DATA / METADATA_DIRECTORY / "quorum.log"
PEER_PORT = 9093
RESTART_DELAY_MS = (50, 1200)


def properties_of(node_id):
    host = host_of(node_id)
    return {
        "node.id": node_id,
        "log.dirs": DATA,
        "listeners": f"PLAINTEXT://{host}:{CLIENT_PORT},CONTROLLER://{host}:{PEER_PORT}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "controller.listener.names": "CONTROLLER",
    }


def seeded_with(node_ids):
    return {"controller.quorum.voters": ",".join(f"{n}@{host_of(n)}:{PEER_PORT}" for n in node_ids)}


class WatchedBroker(Broker):
    """Tells when it has read its metadata log, and before it has acted on any of it."""

    def __init__(self, config, host, on_member):
        self._on_member = on_member
        super().__init__(config, host)

    def __setattr__(self, name, value):
        super().__setattr__(name, value)
        if name == "member" and value is not None:
            self._on_member(value)


class Machine:
    def __init__(self, world, node_id, settings):
        self.node_id = node_id
        self.name = host_of(node_id)
        self.disk = SimulatedDisk(world.new_random())
        self.clock = VirtualClock(world.scheduler, world.random.randrange(10**9))
        self.broker = self.worker = None
        self.refusal = None  # The error that the last process stopped with, if it was awaited.
        self.awaited_errors = ()
        self.retired = False  # Nothing starts it, and nothing waits for it.
        self._properties = properties_of(node_id)
        self.configure(settings)
        self._world = world
        self._random = world.new_random()
        self._errors_before = 0
        self._loop = self._interface = self._restart = None

    def __repr__(self):
        return self.name

    @property
    def running(self):
        return self.broker is not None

    @property
    def paused(self):
        return self.running and self._loop.parked is not None

    @property
    def ready(self):
        return self.running and self.broker.ready

    @property
    def member(self):
        return self.broker and self.broker.member

    def replica(self, partition):
        """The running broker's `Partition`, or None."""
        return self.member and self.member.replicas.partitions.get(partition.key)

    def configure(self, settings):
        """Edit the file that the next process reads."""
        self._properties |= settings
        self.config = BrokerConfig.from_properties({k: str(v) for k, v in self._properties.items()})

    def start(self):
        if self.running or self.retired:
            return
        world = self._world
        self._tell("starts")
        self._errors_before = self.disk.io_errors
        self._loop = world.new_loop(self, self._on_error)
        self._interface = world.network.attach(self.name, self._loop)
        self.worker = SimulatedWorker(self._random)
        host = Host(
            self.clock, self.disk.attach(), self._interface, world.new_random(), worker=self.worker
        )
        self.broker = WatchedBroker(
            self.config, host, lambda member: world.note("broker starts", self, member)
        )
        self._loop.create_task(self.broker.run()).add_done_callback(self._on_exit)

    def terminate(self):
        """SIGTERM."""
        if self.running:
            self._tell("is asked to stop")
            self._loop.call_soon(self.broker.stop)

    async def shut_down(self):
        self.terminate()
        await self._world.until(lambda: not self.running)

    def crash(self, death=Death.EXIT):
        """SIGKILL."""
        self._tell("is killed")
        self._end(death)

    def lose_power(self):
        self._tell("loses power")
        self._end(Death.POWER_LOST)
        self.disk.lose_power()

    def wipe(self):
        self._tell("gets an empty disk")
        self._end(Death.POD_KILLED)
        self.disk.wipe()

    def pause(self):
        if self.running:
            self._tell("freezes")
            self._loop.pause()

    def resume(self):
        if self.paused:
            self._tell("thaws")
            self._loop.resume()

    def _end(self, death):
        if self._restart is not None:
            self._restart.cancel()
        if self.running:
            self.broker = None
            self.disk.detach()
            self._interface.detach(death)
            self._loop.kill()

    def _on_exit(self, task):
        if (error := task.exception()) is not None:
            self._on_error(error)
        else:
            self._tell("has stopped")
            self._end(Death.EXIT)

    def _on_error(self, error):
        """What nothing catches ends a real process. A broken disk or removal is a reason."""
        self._tell(f"stops on {error!r}")
        cause = error.__context__ if isinstance(error, DataDirectoryError) else error
        if isinstance(error, self.awaited_errors):
            self.refusal = error
            self._end(Death.EXIT)
        elif isinstance(cause, OSError) and self._is_reason_to_stop(cause.errno):
            self._world.note("stops on a disk error", self)
            self._exit_and_restart()
        elif isinstance(error, Replaced) and self.node_id in self._world.dismissed:
            self._exit_and_restart()
        else:
            self._world.fail(error)

    def _exit_and_restart(self):
        self._end(Death.EXIT)
        delay_ms = self._random.uniform(*RESTART_DELAY_MS)
        self._restart = self._world.loop.call_later(delay_ms / 1000, self.start)

    def _is_reason_to_stop(self, code):
        if code == errno.ENOSPC:  # Only on a disk that is full before the broker has set it up.
            identity = self.disk.entries(DATA).get(IDENTITY)
            return identity is None or b"cluster.id" not in identity.cached
        return code == errno.EIO and self.disk.io_errors > self._errors_before

    def _tell(self, text):
        self._world.say(f"** {self.name} {text}")
