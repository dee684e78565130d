"""Stories of one disk that hangs, crawls or fills up while the others are healthy.

They run on the default timeouts, since the promise is one of time.
"""

import pytest
from msgspec.structs import replace

from ottla.controller.brokers import Brokers
from ottla.metadata.records import NO_LEADER
from ottla.peers import directory
from ottla.protocol.errors import ErrorCode
from ottla.replication.disk_monitor import DiskMonitor
from ottla.replication.hand_over import HandOvers
from ottla.replication.leader import Leader
from tests.harness.simulation.clients.producer import Producer
from tests.harness.simulation.story import story

DEFAULT_TIMEOUTS = {
    "controller.quorum.election.timeout.ms": 1500,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 3000,
    "replica.lag.time.max.ms": 30_000,
}
PROMISED_MS = 10_000
QUICK_WRITE_MS = 150


def hang(disk):
    disk.hung = True


def crawl(disk):
    disk.sync_delay_ms = (300, 400)


def fill(disk):
    # With its reserve given up, it has room for less than the reserve needs back.
    disk.fill()


def mend(disk):
    disk.repair()
    disk.sync_delay_ms = (0.1, 2)


FAULTS = {"hung": hang, "slow": crawl, "full": fill}


class Traffic:
    """A producer for each partition, which writes with acks=all and notes how long that takes."""

    def __init__(self, world, cluster, partitions):
        self._world = world
        self._quick_at_ms = dict.fromkeys(partitions, 0)  # When the last quick write began.
        self._running = True
        self._tasks = [world.spawn(self._run(cluster.new_client(Producer), p)) for p in partitions]

    async def _run(self, producer, partition):
        while self._running:
            began_at_ms = self._world.now_ms
            await producer.write(partition, producer.new_value())
            if self._world.now_ms - began_at_ms < QUICK_WRITE_MS:
                self._quick_at_ms[partition] = began_at_ms
            await self._world.sleep(400)

    async def flows_within(self, limit_ms):
        """Every partition takes a quick write in the last second before the limit."""
        await self._world.sleep(limit_ms)
        since_ms = self._world.now_ms - 1000
        stalled = [each for each, at_ms in self._quick_at_ms.items() if at_ms < since_ms]
        assert not stalled, f"one faulty disk stalls {stalled}"

    async def stop(self):
        self._running = False
        for task in self._tasks:
            await task


async def start_traffic(world, cluster):
    partitions = await cluster.admin.create("orders", len(cluster.machines), 3)
    traffic = Traffic(world, cluster, partitions)
    await traffic.flows_within(2000)
    return partitions, traffic


def leaders(cluster):
    return {each: cluster.state(each).leader_epoch for each in cluster.partitions()}


async def take_over_and_come_back(world, cluster, fault, of_controller):
    partitions, traffic = await start_traffic(world, cluster)
    victim = cluster.controller if of_controller else cluster.others(cluster.controller)[-1]
    held = [each for each in partitions if victim in cluster.isr(each)]

    FAULTS[fault](victim.disk)
    await traffic.flows_within(PROMISED_MS)

    assert not any(victim in cluster.isr(each) for each in held)
    assert cluster.controller not in (None, victim)
    assert (await cluster.mover.standing(victim)).disk_fault == fault
    assert [machine for machine in cluster.machines if not machine.ready] == [victim]
    assert world.said(victim.name, f"is {fault}: leaving")
    assert world.said(f"Broker {victim.node_id} leaves the ISR", f"its disk is {fault}")
    # It is not taken back for having no work left that would show the fault.
    joins = world.counts["ISR joins"]
    await traffic.flows_within(20_000)
    assert (world.counts["ISR joins"], world.counts["brokers fenced"]) == (joins, 0)

    mend(victim.disk)
    await traffic.stop()
    await cluster.converge()
    await world.until(lambda: victim in map(cluster.leader, partitions), within_ms=15_000)
    assert (await cluster.mover.standing(victim)).disk_fault == ""


@pytest.mark.parametrize("of_controller", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
@story(settings=DEFAULT_TIMEOUTS, seeds=[1])
async def test_the_others_take_over_until_the_disk_is_healthy(world, cluster, fault, of_controller):
    await take_over_and_come_back(world, cluster, fault, of_controller)


@pytest.mark.full
@pytest.mark.parametrize("brokers", [3, 5])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_others_take_over_in_many_seeds(fault, brokers):
    @story(brokers, DEFAULT_TIMEOUTS)
    async def tell(world, cluster):
        await take_over_and_come_back(world, cluster, fault, world.random.random() < 0.5)

    for seed in range(30):
        tell(seed)


@pytest.mark.parametrize(
    ("owner", "method"), [(DiskMonitor, "_look"), (HandOvers, "begin"), (Leader, "drop_followers")]
)
def test_a_planted_bug_is_caught(owner, method, monkeypatch):
    monkeypatch.setattr(owner, method, lambda *_: None)
    with pytest.raises(AssertionError, match="one faulty disk stalls"):
        test_the_others_take_over_until_the_disk_is_healthy(1, fault="hung", of_controller=False)


@pytest.mark.parametrize("fault", FAULTS)
@story(settings=DEFAULT_TIMEOUTS, seeds=[1])
async def test_nothing_moves_when_all_disks_are_alike(world, cluster, fault):
    _, traffic = await start_traffic(world, cluster)
    controller = cluster.controller
    if fault == "full":  # A follower learns that its disk is full only from a write.
        for machine in cluster.machines:
            machine.broker.store.reserve.spend()
    before = leaders(cluster)

    for machine in cluster.machines:
        FAULTS[fault](machine.disk)
    await world.sleep(20_000)

    assert all(machine.ready for machine in cluster.machines)
    for machine in cluster.machines:
        mend(machine.disk)
    await traffic.flows_within(20_000)
    assert (leaders(cluster), cluster.controller) == (before, controller)
    assert not world.counts["ISR departures"]
    await traffic.stop()


@story(settings=DEFAULT_TIMEOUTS, seeds=[1])
async def test_a_short_stall_moves_nothing(world, cluster):
    _, traffic = await start_traffic(world, cluster)
    before = leaders(cluster)
    for _ in range(5):
        hang(cluster.machines[0].disk)
        await world.sleep(2000)
        mend(cluster.machines[0].disk)
        await traffic.flows_within(2000)
    assert (leaders(cluster), world.counts["ISR departures"]) == (before, 0)
    await traffic.stop()


@story(settings=DEFAULT_TIMEOUTS, seeds=[1])
async def test_a_slow_disk_stays_in_the_isrs_that_need_it(world, cluster):
    victim, other = cluster.others(cluster.controller)
    alone = await cluster.create("alone", on=[victim])
    pair = await cluster.create("pair", on=[victim, other])
    traffic = Traffic(world, cluster, [alone, pair])

    crawl(victim.disk)
    await world.until(lambda: cluster.leader(pair) is other)
    await world.sleep(5000)

    assert (cluster.isr(alone), cluster.isr(pair)) == ({victim}, {victim, other})
    assert not world.said("back to their preferred leaders")
    assert await cluster.producer.offer(victim, alone, b"paid") == ErrorCode.NONE
    assert await cluster.producer.offer(other, pair, b"paid") == ErrorCode.NONE
    later = await cluster.create("later", on=[victim, other])
    await cluster.write(later, b"paid")
    assert (cluster.leader(later), cluster.isr(later)) == (other, {victim, other})
    mend(victim.disk)
    await traffic.stop()


@story(settings=DEFAULT_TIMEOUTS, seeds=[1])
async def test_a_disk_that_keeps_failing_is_kept_out_for_ever_longer(world, cluster):
    _, traffic = await start_traffic(world, cluster)
    victim, kept_out_ms = cluster.others(cluster.controller)[0], []
    for _ in range(3):
        hang(victim.disk)
        await world.until(lambda: not victim.ready, within_ms=15_000)
        mend(victim.disk)
        mended_at_ms = world.now_ms
        await world.until(lambda: victim.ready, within_ms=60_000)
        kept_out_ms.append(world.now_ms - mended_at_ms)
    first, second, third = kept_out_ms
    assert 9000 <= first < second - 8000 < third - 24_000
    await traffic.stop()


@story(settings=DEFAULT_TIMEOUTS, seeds=[1])
async def test_a_broker_rejoins_after_a_restart_when_all_disks_are_full(world, cluster):
    orders = await cluster.create("orders", on=cluster.machines)
    await cluster.write(orders, b"ordered")
    for machine in cluster.machines:
        machine.broker.store.reserve.spend()
        machine.disk.fill(leave_bytes=50_000)
    await world.sleep(3000)
    restarted = cluster.others(cluster.controller)[0]

    await restarted.shut_down()
    restarted.start()

    await cluster.converge()
    assert (await cluster.mover.standing(restarted)).disk_fault == "full"


@story(settings=DEFAULT_TIMEOUTS, seeds=[1])
async def test_a_controller_of_the_first_release_is_offered_no_successor(
    world, cluster, monkeypatch
):
    """It would store each proposal and elect nobody, while the leader held writes."""
    victim, other = cluster.others(controller := cluster.controller)
    orders = await cluster.create("orders", on=[victim, other])
    change_isrs = Brokers.change_isrs

    def ignore_successors(brokers, request, index):
        proposals = [replace(each, successor=NO_LEADER) for each in request.proposals]
        return change_isrs(brokers, replace(request, proposals=proposals), index)

    monkeypatch.setattr(Brokers, "change_isrs", ignore_successors)
    monkeypatch.setattr(directory, "PEER_VERSIONS", (1, 1))
    await world.until(lambda: victim.member.peers.link(controller.node_id).version == 1)
    traffic = Traffic(world, cluster, [orders])

    crawl(victim.disk)
    await world.sleep(15_000)

    assert (await cluster.mover.standing(victim)).disk_fault == "slow"
    assert cluster.state(orders).partition_epoch == 0
    mend(victim.disk)
    await traffic.stop()


@pytest.mark.parametrize("full_disks", [1, 3])
@story(settings=DEFAULT_TIMEOUTS, seeds=[1])
async def test_idle_partitions_cost_nothing_while_a_fault_lasts(
    world, cluster, monkeypatch, full_disks
):
    await cluster.admin.create("orders", 6, 3)
    for machine in cluster.machines[:full_disks]:
        machine.broker.store.reserve.spend()
        machine.disk.fill(leave_bytes=50_000)
    await world.sleep(5000)
    assert (await cluster.mover.standing(cluster.machines[0])).disk_fault == "full"

    visited = []
    with monkeypatch.context() as patch:
        patch.setattr(Leader, "grow_isr", lambda leader: visited.append(leader))
        patch.setattr(HandOvers, "begin", lambda _, wanted: visited.extend(wanted))
        await world.sleep(3000)
    assert not visited


@story(settings=DEFAULT_TIMEOUTS, seeds=[1])
async def test_a_hung_disk_leads_no_new_partition(world, cluster):
    """It could not even hand over: opening the log waits for its namesake to be deleted."""
    partitions, traffic = await start_traffic(world, cluster)
    hang((victim := cluster.others(cluster.controller)[-1]).disk)
    await traffic.flows_within(PROMISED_MS)
    await traffic.stop()
    await world.finish(cluster.admin.delete(partitions))

    _, traffic = await start_traffic(world, cluster)

    mend(victim.disk)
    await traffic.stop()
