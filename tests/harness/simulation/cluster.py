"""Real brokers on simulated machines: starting them, looking at them, and waiting for them."""

from itertools import count

from ottla.controller.voters import voter_ids
from ottla.metadata.records import NO_LEADER
from ottla.protocol.errors import ErrorCode
from tests.harness.simulation import damage, files
from tests.harness.simulation.clients.admin import Admin
from tests.harness.simulation.clients.base import Partition
from tests.harness.simulation.clients.committed_reader import CommittedReader
from tests.harness.simulation.clients.consumer import Consumer
from tests.harness.simulation.clients.mover import Mover
from tests.harness.simulation.clients.producer import Producer
from tests.harness.simulation.clients.transactor import Transactor
from tests.harness.simulation.invariants import Invariants
from tests.harness.simulation.losses import Losses
from tests.harness.simulation.machine import Machine, seeded_with
from tests.harness.simulation.network import Cut
from tests.harness.simulation.outcomes import table_of

CONVERGENCE_MS = 30_000
CONVERGENCE_POLL_MS = 100

# Shorter than the defaults, so that a fault of a second or two has every consequence.
SETTINGS = {
    "controller.quorum.election.timeout.ms": 900,
    "broker.heartbeat.interval.ms": 400,
    "broker.session.timeout.ms": 1300,
    "replica.lag.time.max.ms": 1500,
    "log.retention.check.interval.ms": 500,
    "log.cleaner.backoff.ms": 300,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 300,
    "group.consumer.session.timeout.ms": 2000,
    "group.consumer.heartbeat.interval.ms": 500,
    "group.consumer.assignment.interval.ms": 100,
    "offsets.topic.num.partitions": 1,
    "offsets.commit.timeout.ms": 1000,
    "group.initial.rebalance.delay.ms": 100,
    "group.min.session.timeout.ms": 1000,
}


class Cluster:
    def __init__(self, world, brokers=3, settings=None, racks=""):
        """`racks` has a letter for each, and the brokers take them in turn."""
        self.world = world
        world.node_ids += range(brokers)
        self._settings = SETTINGS | seeded_with(world.node_ids) | (settings or {})
        self._racks = racks
        self.machines = [self._new_machine(n) for n in world.node_ids]  # By id, retired ones too.
        self.losses = Losses(self.machines)
        self.invariants = Invariants(world, self.machines, self.losses)
        self._client_numbers = count(1)
        self.admin = self.new_client(Admin)
        self.producer = self.new_client(Producer)
        self.reader = self.new_client(Consumer)
        self.committed_reader = self.new_client(CommittedReader)
        self.mover = self.new_client(Mover)
        world.loop.call_soon(lambda: world.spawn(self.invariants.patrol()))

    async def start(self):
        for machine in self.machines:
            machine.start()
        await self.converge()
        return self

    def new_client(self, kind, *arguments, **options):
        name = f"{kind.__name__.lower()}-{next(self._client_numbers)}"
        return kind(self.world, name, *arguments, **options)

    def _new_machine(self, node_id):
        rack = {"broker.rack": self._racks[node_id % len(self._racks)]} if self._racks else {}
        return Machine(self.world, node_id, self._settings | rack)

    # Brokers that come and go

    @property
    def in_service(self):
        return [machine for machine in self.machines if not machine.retired]

    def add(self, seeds=None):
        """Start one more broker. Its seeds are the founders, unless others are named."""
        self.machines.append(machine := self._new_machine(len(self.machines)))
        machine.configure(seeded_with(seeds) if seeds else {})
        self.recall(machine)
        return machine

    def retire(self, machine):
        """Stop it for good, or until `recall`."""
        machine.retired = True
        self.world.node_ids.remove(machine.node_id)
        machine.terminate()

    def recall(self, machine):
        machine.retired = False
        self.world.node_ids.append(machine.node_id)
        machine.start()
        self.world.note("brokers added", machine)

    async def remove(self, *machines):
        """As the manual says: drain, wait, stop and unregister."""
        world, mover = self.world, self.mover
        for machine in machines:
            assert await mover.drain(machine) == ErrorCode.NONE
        for machine in machines:
            await world.finish(mover.until_drained(machine), CONVERGENCE_MS)
            self.retire(machine)
            await world.until(lambda m=machine: not m.running and not self.image.is_live(m.node_id))
            assert await mover.unregister(machine) == ErrorCode.NONE

    # What is so, by the committed metadata

    @property
    def image(self):
        return self.invariants.image

    @property
    def controller(self):
        """The machine in charge in the latest epoch, if it still is."""
        for machine in self.machines:
            node = machine.member and machine.member.quorum.node
            if node and node.in_charge and node.epoch == self.invariants.controller_epoch:
                return machine
        return None

    def partitions(self):
        """Internal ones too."""
        return [
            Partition(topic.name, topic.id, index)
            for topic in self.image.topics.values()
            for index in range(len(topic.partitions))
        ]

    def state(self, partition):
        return self.invariants.state(partition)

    def leader(self, partition):
        node_id = self.state(partition).leader
        return None if node_id == NO_LEADER else self.machines[node_id]

    def isr(self, partition):
        return {self.machines[node_id] for node_id in self.state(partition).isr}

    def others(self, *machines):
        return [machine for machine in self.in_service if machine not in machines]

    # As a client

    async def create(self, name, on, **config):
        """A topic of one partition, led by the first of these machines. `a_b=1` sets `a.b`."""
        config = {key.replace("_", "."): value for key, value in config.items()}
        assignment = [[machine.node_id for machine in on]]
        (partition,) = await self.world.finish(
            self.admin.create(name, on=assignment, config=config)
        )
        await self.world.until(lambda: all(m.replica(partition) for m in on if m.running))
        return partition

    async def write(self, partition, *values):
        return await self.world.finish(self.producer.write(partition, *values))

    async def start_transactor(self, bumps, timeout_ms=60_000):
        """All have one transactional id, so each succeeds the last."""
        producer = self.new_client(Transactor, "payments", bumps, timeout_ms)
        await self.world.finish(producer.initialize())
        return producer

    async def read(self, partition):
        records = await self.world.finish(self.reader.read_all(partition))
        return [record.value for record in records]

    async def read_committed(self, partition):
        records = await self.world.finish(self.committed_reader.read_all(partition))
        return [record.value for record in records]

    async def read_table(self, partition):
        records = await self.world.finish(self.committed_reader.read_all(partition))
        return table_of((record.key, record.value) for record in records)

    # Faults that need more than one machine

    def isolate(self, *machines, how=Cut.HOLD):
        """Cut them off from the other brokers. Clients still reach them."""
        self.world.say(f"** {list(machines)} are cut off")
        names = [machine.name for machine in machines]
        self.world.network.separate(names, [other.name for other in self.others(*machines)], how)

    def sever(self, this, that):
        self.world.say(f"** {this} and {that} are cut off from each other")
        self.world.network.separate([this.name], [that.name])

    def wipe(self, machine):
        self.losses.on_wipe(machine, self.image)
        machine.wipe()

    async def damage(self, machine, partition, harm, segment=0, position=70):
        """Stop a broker, harm a segment, and start it again. Returns the segment's path."""
        await machine.shut_down()
        path = files.segments(machine.disk, partition)[segment]
        damage.inflict(self, machine, partition, harm, (path, position))
        machine.start()
        return path

    def heal(self):
        self.world.say("** The faults end")
        self.world.network.mend()
        self.world.network.lag_ms.clear()
        for machine in self.machines:
            machine.disk.repair()
            machine.resume()
            machine.start()

    async def converge(self, *more_problems):
        """Wait until nothing is wrong. Each further argument yields what else is."""
        deadline_ms = self.world.now_ms + CONVERGENCE_MS
        sources = (self._problems, *more_problems)
        while problem := next((each for source in sources for each in source()), None):
            assert self.world.now_ms < deadline_ms, f"the cluster does not converge: {problem}"
            await self.world.sleep(CONVERGENCE_POLL_MS)

    def _problems(self):
        for machine in self.in_service:
            if not machine.ready or not self.image.is_live(machine.node_id):
                yield f"{machine} is not ready"
            elif machine.member.view.applied_index < self.invariants.index:
                yield f"{machine} lacks metadata"
        if self.image.members != sorted(self.world.node_ids):
            yield f"the members are {self.image.members}"
        if self.controller is None:
            yield "there is no controller"
        wanted = voter_ids(self.image.staying, self.machines[0].config.quorum_voters)
        if sorted(self.invariants.voters) != [
            (node_id, self.machines[node_id].broker.store.disk_id) for node_id in wanted
        ]:
            yield f"the voters are {self.invariants.voters}"
        for partition in self.partitions():
            if len((state := self.state(partition)).isr) < len(state.replicas) or state.move:
                yield f"{partition} is in {state}"
