"""One seed: a random cluster under a random workload and random faults, then healing and checks."""

from contextlib import ExitStack
from unittest.mock import patch

from ottla.compaction import cleaner
from ottla.transactions import coordinator
from tests.harness.simulation.clients.committed_reader import CommittedReader
from tests.harness.simulation.clients.consumer import Consumer
from tests.harness.simulation.clients.member import Member
from tests.harness.simulation.clients.modern_member import ModernMember
from tests.harness.simulation.clients.producer import Producer
from tests.harness.simulation.clients.transactor import Transactor
from tests.harness.simulation.cluster import Cluster
from tests.harness.simulation.faults import Faults
from tests.harness.simulation.operations import Operations
from tests.harness.simulation.overload import check_overload
from tests.harness.simulation.verdict import judge

GROUP = "billing"
LARGE_SEGMENT_BYTES = 60_000
OPERATED_SHARE = 0.6  # In the other seeds, no broker and no replica comes or goes.
OVERLOADED_SHARE = 0.2  # These seeds end with a crowd on the healed cluster.


def run_trial(world, only=()):
    """Raise what goes wrong first. Two runs return one trace only if they sent the same bytes.

    `only` names some of the `Faults`. Nothing else then happens, and the cluster has three brokers.
    """
    with ExitStack() as patches:
        # Limits that no setting lowers, and that a short trial would never reach.
        roll_bytes = world.random.choice((1000, 1000, cleaner.INTERNAL_ROLL_BYTES))
        patches.enter_context(patch.object(cleaner, "INTERNAL_ROLL_BYTES", roll_bytes))
        if world.random.random() < 0.25:
            patches.enter_context(patch.multiple(coordinator, FENCING_EPOCH=4, LAST_USABLE_EPOCH=3))
        world.run(Trial(world, only).run())
    return f"{world.network.frames}/{world.network.digest:08x}/{world.now_ms:.3f}"


class Trial:
    def __init__(self, world, only):
        self._world = world
        self._only = only
        self._random = random = world.new_random()
        size = 3 if only else random.choice((1, 3, 3, 3, 3, 5))
        world.counts[f"clusters of {size}"] += 1
        world.network.delay_ms = (0.1, random.choice((1, 4, 20)))
        world.network.window_bytes = random.choice((2000, 256 << 10))
        settings = {
            "ottla.quorum.voters": random.choice((3, 5)),
            "ottla.metadata.snapshot.entries": random.choice((4, 20, 5000)),
            "replica.lag.time.max.ms": random.choice((500, 500, 1500)),
            "replica.fetch.max.bytes": random.choice((300, 1 << 20)),
            "log.index.interval.bytes": random.choice((200, 4096)),
            "ottla.balance.delay.ms": random.choice((0, 400)),
            "leader.imbalance.check.interval.seconds": random.choice((1, 1, 2)),
        }
        racks = random.choice(("", "", "ab", "abc"))
        self._cluster = cluster = Cluster(world, size, settings, racks)
        self._cold_read_ms = random.choice((0, 0, random.uniform(1, 20)))
        for machine in cluster.machines:
            self._choose_disk(machine)
        world.listeners["brokers added"].append(self._choose_disk)
        self._producers = [cluster.new_client(Producer)]
        self._producers.append(
            cluster.new_client(Producer, acks=random.choice((1, -1)), idempotent=False)
        )
        # Topics that may come down to one copy. The loss of that is outside the promise.
        self._fragile = not only and random.random() < 0.15
        self._with_losses = size > 1 and not self._fragile
        self._operations = Operations(cluster, fewest_replicas=2 if self._with_losses else 1)
        self._operating = not only and random.random() < OPERATED_SHARE
        self._transactors = [
            cluster.new_client(Transactor, name, bumps=random.random() < 0.5)
            for name in ("payments", "refunds")
        ]
        self._committed_reader = cluster.new_client(CommittedReader)
        self._members = []
        self._finishing = []  # Tasks that must end once the faults have.
        self._orders = None
        self._changing_topics = True
        self._overload = overload = world.new_random()
        world.network.usual_work_ms = overload.choice((0, 0.1, 1))

    async def run(self):
        world, cluster, random = self._world, self._cluster, self._random
        for machine in cluster.machines:
            machine.start()
        self._finishing.append(world.spawn(self._administer()))
        for producer in self._producers:
            world.spawn(producer.run(gap_ms=150 if producer.idempotent else 400))
        world.spawn(cluster.new_client(Consumer).follow_everything(gap_ms=700))
        if random.random() < 0.85:  # Otherwise the faults hit a cluster that is being founded.
            await world.until(lambda: self._members, within_ms=20_000)
        faults = Faults(cluster, with_losses=self._with_losses)
        if self._only:
            faults.weights = {getattr(faults, name): 1 for name in self._only}
        await faults.run(count=random.randint(8, 12), gap_ms=random.choice((250, 450, 600)))

        cluster.heal()
        self._operations.wind_up()
        self._changing_topics = False
        for transactor in self._transactors:
            transactor.working = False
        for producer in self._producers:
            producer.producing = False
        await cluster.converge(
            self._stuck_clients, self._unacknowledged, self._operations.unfinished
        )
        for member in self._members:
            member.hurried = True
        for number, partition in enumerate(cluster.admin.created):
            if partition not in world.doomed and partition.topic not in world.compacted:
                await cluster.write(partition, b"<last %d>" % number)
        await cluster.converge(self._uncommitted)
        if self._overload.random() < OVERLOADED_SHARE:
            machine = self._overload.choice(cluster.in_service)
            await check_overload(cluster, machine, size=60, work_ms=30, duration_ms=3000)
        await judge(cluster, self._committed_reader)

    async def _administer(self):
        cluster, random, admin = self._cluster, self._random, self._cluster.admin
        config = self._topic_config()
        if config["internal.segment.bytes"] >= LARGE_SEGMENT_BYTES:
            self._producers[0].large_values_to = "orders"
        self._orders = await admin.create("orders", 2, config=config)
        kind = random.choice((Member, ModernMember))
        for _ in range(2):
            self._members.append(cluster.new_client(kind, GROUP, self._orders))
            self._world.spawn(self._members[-1].run(gap_ms=600))
        for producer in self._producers:
            producer.refresh_soon()
        config = {"internal.segment.bytes": 700, "retention.bytes": 1000}
        await self._start_transactions()
        (expiring,) = await admin.create("expiring", config=config)
        if self._operating:
            self._finishing.append(self._world.spawn(self._operations.run()))
        # The same name each time, so that files of the last such topic could be taken for its own.
        while self._changing_topics:
            fewest = self._operations.fewest_replicas
            replicas = min(random.choice((fewest, 3, 5)), len(cluster.image.staying))
            config = self._topic_config()
            passing = await admin.create("passing", 1, replicas, config=config, fewest=fewest)
            for _ in range(random.randint(5, 60)):
                await self._world.sleep(100 if self._changing_topics else 0)
            if self._changing_topics:
                await admin.try_to_delete_records(expiring)
                await admin.delete(passing)

    async def _start_transactions(self):
        world, ledger = self._world, self._orders[0]
        config = self._topic_config() | {
            "cleanup.policy": "compact",
            "delete.retention.ms": 10,
            "max.compaction.lag.ms": self._random.choice((100, 1000)),
        }
        (table,) = await self._cluster.admin.create("table", config=config)
        for transactor in self._transactors:
            self._finishing.append(world.spawn(transactor.run(ledger, table, gap_ms=400)))
        self._committed_reader.follow([ledger, table], gap_ms=700)

    def _choose_disk(self, machine):
        machine.disk.sync_delay_ms = (0.1, self._random.choice((1, 5, 30)))
        machine.disk.cold_read_ms = self._cold_read_ms

    def _stuck_clients(self):
        for task in self._finishing:
            if not task.done():
                yield f"{task.get_coro().__qualname__} is stuck"

    def _topic_config(self):
        config = {"internal.segment.bytes": self._random.choice((600, 3000, LARGE_SEGMENT_BYTES))}
        if self._fragile:
            config["min.insync.replicas"] = self._random.choice((1, 1, 3))
        return config

    def _unacknowledged(self):
        for producer in self._producers:
            for partition in producer.unfinished:
                yield f"{producer.name} cannot finish writing to {partition}"

    def _uncommitted(self):
        committed = {}
        for member in self._members:
            if not member.stable:
                yield f"{member.name} is still rebalancing"
            committed |= member.committed
        for partition in self._orders:
            leader = self._cluster.leader(partition)
            if committed.get(partition) != leader.replica(partition).log.end_offset:
                yield f"the group has not committed the end of {partition}"
