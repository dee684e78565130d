"""Random faults. Each is a coroutine that does harm, waits, and lets the machine be again.

`losses` says which of them are held back, and why.
"""

from tests.harness.simulation import damage
from tests.harness.simulation.clients.producer import Producer
from tests.harness.simulation.losses import MAX_CLOCK_ERROR_MS
from tests.harness.simulation.network import Cut, Death
from tests.harness.simulation.overload import Crowd

MAX_AT_ONCE = 3
AMBUSH_PATIENCE_MS = 700
# The windows that bugs need are a few milliseconds wide, and open at events such as these.
AMBUSHES = (
    "broker starts",
    "brokers fenced",
    "controller elections",
    "ISR departures",
    "ISR joins",
    "leader elections",
    "replicas added",
    "replicas dropped",
    "truncations",
    "votes",
)


class Faults:
    def __init__(self, cluster, with_losses):
        self._cluster = cluster
        self._world = cluster.world
        self._network = cluster.world.network
        self._random = cluster.world.new_random()
        self._active = []
        self._hasty = cluster.new_client(Producer, acks=1, idempotent=False)
        weights = {
            self.crash: 4,
            self.graceful_stop: 2,
            self.power_loss: 4,
            self.power_loss_everywhere: 1,
            self.emptied_disk: 4 * with_losses,
            self.damage: 5 * with_losses,
            self.damaged_index: 1,
            self.full_disk: 2,
            self.slow_disk: 2,
            self.hung_disk: 2,
            self.failing_writes: 1,
            self.failing_syncs: 2,
            self.partition: 4,
            self.one_way_partition: 2,
            self.broken_link: 2,
            self.delay: 2,
            self.pause: 3,
            self.clock_jump: 1,
            self.crowd: 2,
        }
        # Each seed has its own mix. With an even one, no fault would often follow itself.
        self.weights = {
            fault: weight * self._random.choice((0.1, 1, 1, 4)) for fault, weight in weights.items()
        }

    async def run(self, count, gap_ms):
        """Inject this many faults, and return when the last has ended."""
        while self._world.counts["faults"] < count:
            await self._world.sleep(self._random.uniform(0, 2 * gap_ms))
            await self._world.until(lambda: self._busy() < MAX_AT_ONCE)
            victim = None
            if self._random.random() < 0.4:
                event = self._random.choice(AMBUSHES)
                victim = await self._world.next_event(event, AMBUSH_PATIENCE_MS)
                await self._world.sleep(self._random.choice((0, 1, 5)) * self._random.random())
            (fault,) = self._random.choices(list(self.weights), self.weights.values())
            self._active.append(self._world.spawn(fault(victim or self._choose_victim())))
        await self._world.until(lambda: not self._busy())

    async def crash(self, machine):
        if machine.running:
            self._count("crash")
            machine.crash(self._random.choice((Death.EXIT, Death.POD_KILLED)))
            await self._restart_later(machine)

    async def graceful_stop(self, machine):
        if machine.running:
            self._count("graceful stop")
            broker = machine.broker
            await self._write_to_the_leader_alone(machine)
            if machine.broker is broker:
                machine.terminate()
            await self._world.until(lambda: machine.broker is not broker, within_ms=30_000)
            await self._restart_later(machine)

    async def power_loss(self, machine):
        self._count("power loss")
        machine.lose_power()
        await self._restart_later(machine)

    async def power_loss_everywhere(self, _):
        self._count("power loss everywhere")
        for machine in self._cluster.machines:
            machine.lose_power()
        for restart in [self._world.spawn(self._restart_later(m)) for m in self._cluster.machines]:
            await restart

    async def emptied_disk(self, machine):
        cluster = self._cluster
        # It matters most where a broker is away, and still counted on.
        eligible = [node for _, state in cluster.image.partitions() for node in state.eligible]
        if eligible and self._random.random() < 0.7:
            machine = cluster.machines[self._random.choice(eligible)]
        if cluster.losses.allows_wipe(machine, cluster.image, cluster.invariants.voters):
            self._count("emptied disk")
            cluster.wipe(machine)
            await self._restart_later(machine)

    async def damage(self, machine):
        cluster = self._cluster
        partition = self._choose_partition(machine)
        if partition is None or not cluster.losses.allows_damage(machine, partition, cluster.image):
            return
        harm = self._random.choice(damage.KINDS)
        if (place := damage.choose_place(machine, partition, self._random)) is None:
            return
        self._count("damage")
        if harm is not damage.flip_a_bit:
            machine.crash()
        damage.inflict(cluster, machine, partition, harm, place)
        await self._last()
        if machine.running and harm is damage.flip_a_bit:
            await self._world.sleep(500)
            machine.crash()  # Rot that no read meets is found after a start, or within a day.
        machine.start()

    async def damaged_index(self, machine):
        if (partition := self._choose_partition(machine)) is not None:
            self._count("damaged index")
            machine.crash()
            damage.spoil_indexes(machine, partition, self._random)
            await self._restart_later(machine)

    async def full_disk(self, machine):
        self._count("full disk", machine)
        machine.disk.fill(leave_bytes=self._random.choice((0, 300, 5000)))
        await self._last()
        machine.disk.taken_bytes = 0

    async def slow_disk(self, machine):
        self._count("slow disk", machine)
        machine.disk.stall_ms = self._random.choice((50, 400, 2000))
        await self._last()
        machine.disk.stall_ms = 0

    async def hung_disk(self, machine):
        self._count("hung disk", machine)
        machine.disk.hung = True
        await self._last()
        await self._last()
        machine.disk.hung = False

    async def failing_writes(self, machine):
        self._count("failing writes", machine)
        machine.disk.fail_writes = True
        await self._last()
        machine.disk.fail_writes = False

    async def failing_syncs(self, machine):
        self._count("failing syncs", machine)
        machine.disk.fail_syncs = True
        await self._last()
        machine.disk.fail_syncs = False

    async def partition(self, machine):
        these, those = self._sides(machine)
        links = [(this, that) for this in these for that in those]
        await self._cut("partition", links + [(that, this) for this, that in links])

    async def one_way_partition(self, machine):
        sides = self._sides(machine)
        self._random.shuffle(sides)
        await self._cut("one-way partition", [(a, b) for a in sides[0] for b in sides[1]])

    async def broken_link(self, machine):
        """Two brokers disagree with all the others on who is there."""
        if others := self._cluster.others(machine):
            this, that = machine.name, self._random.choice(others).name
            await self._cut("broken link", [(this, that), (that, this)])

    async def delay(self, machine):
        self._count("delay", machine)
        self._network.lag_ms[machine.name] = self._random.choice((30, 300, 1500))
        await self._last()
        self._network.lag_ms.pop(machine.name, None)

    async def pause(self, machine):
        if machine.running:
            self._count("pause")
            machine.pause()
            await self._last()
            machine.resume()

    async def clock_jump(self, machine):
        self._count("clock jump", machine)
        machine.clock.wall_error_ms = self._random.randint(-MAX_CLOCK_ERROR_MS, MAX_CLOCK_ERROR_MS)

    async def _write_to_the_leader_alone(self, machine):
        """So that a hand-over begins with an acknowledged record that the followers may lack."""
        await self._hasty.refresh()
        led = [
            partition
            for partition, leader in self._hasty.leaders.items()
            if leader.node_id == machine.node_id and partition.topic not in self._world.compacted
        ]
        if led:
            await self._hasty.offer(machine, self._random.choice(led), self._hasty.new_value())

    async def crowd(self, machine):
        self._count("crowd", machine)
        size, work_ms = self._random.choice(((100, 5), (30, 40)))
        crowd = self._cluster.new_client(Crowd, size, work_ms)
        await crowd.besiege(machine, self._last(), self._choose_partition(machine))

    def _busy(self):
        self._active = [task for task in self._active if not task.done()]
        return len(self._active)

    def _count(self, name, subject=None):
        self._world.note("faults")
        self._world.note(f"fault: {name}")
        if subject is not None:
            self._world.say(f"** {name}: {subject}")

    def _last(self):
        """Too short for anyone to notice, about as long as a timeout, or longer."""
        least, most = self._random.choice(((0, 100), (100, 1200), (1200, 2800)))
        return self._world.sleep(self._random.uniform(least, most))

    async def _restart_later(self, machine):
        await self._last()
        machine.start()

    async def _cut(self, name, links):
        how = self._random.choice((Cut.HOLD, Cut.HOLD, Cut.CALLS, Cut.RESET))
        between_brokers = [f"{a}>{b}" for a, b in links if "broker" in a and "broker" in b]
        self._count(name, f"{how.name} {' '.join(between_brokers)}")
        for source, target in links:
            self._network.cut(source, target, how)
        await self._last()
        self._world.say(f"** The {name} ends")
        self._network.mend(links)

    def _sides(self, machine):
        """The machine with a minority or none, and the rest. Some clients reach both."""
        others = [other.name for other in self._cluster.others(machine)]
        self._random.shuffle(others)
        company = self._random.randrange(max(len(others) // 2, 1))
        sides = [[machine.name, *others[:company]], others[company:]]
        for name in self._network.hosts:
            if "broker" not in name and self._random.random() < 0.4:
                self._random.choice(sides).append(name)
        return sides

    def _choose_victim(self):
        cluster = self._cluster
        leaders = [cluster.leader(partition) for partition in cluster.partitions()] or [None]
        choices = (cluster.controller, self._random.choice(leaders), None)
        return self._random.choice(choices) or self._random.choice(cluster.in_service)

    def _choose_partition(self, machine):
        held = [
            partition
            for partition in self._cluster.partitions()
            if machine.node_id in self._cluster.state(partition).replicas
        ]
        return self._random.choice(held) if held else None
