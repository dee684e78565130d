"""Stories of planned changes of leader, which lose nothing that was acknowledged with acks=1."""

import pytest

from ottla.peers import directory
from ottla.protocol.errors import ErrorCode
from tests.harness.simulation.clients.producer import Producer
from tests.harness.simulation.story import EAGER, PATIENT, story

SLOW_SYNC_MS = 150
TOLERANT = PATIENT | {"replica.lag.time.max.ms": 30_000, "auto.leader.rebalance.enable": False}


class Stream:
    """Writes one record at a time with acks=1, and never sends one twice."""

    def __init__(self, world, cluster, partition):
        self.acknowledged = []
        self._producer = cluster.new_client(Producer, acks=1, idempotent=False)
        self._running = True
        self._task = world.spawn(self._run(world, partition))

    async def _run(self, world, partition):
        while self._running:
            value = self._producer.new_value()
            if await self._producer.write(partition, value) is not None:
                self.acknowledged.append(value)
            await world.sleep(5)

    async def stop(self, world):
        count = len(self.acknowledged)
        await world.until(lambda: len(self.acknowledged) > count + 3)
        self._running = False
        await self._task
        return self.acknowledged


async def offer(cluster, machine, partition, value):
    producer = cluster.new_client(Producer, acks=1, idempotent=False)
    return await producer.offer(machine, partition, value)


async def read_when_settled(world, cluster, partition):
    log = cluster.leader(partition).replica(partition).log
    await world.until(lambda: log.high_watermark == log.end_offset)
    return await cluster.read(partition)


async def stop(cluster, orders, old, new):
    await old.shut_down()


async def elect(cluster, orders, old, new):
    await cluster.mover.reassign(orders, [new.node_id, old.node_id])
    assert await cluster.mover.elect(orders) == ErrorCode.NONE
    assert cluster.leader(orders) is new


async def prefer(cluster, orders, old, new):
    await cluster.mover.reassign(orders, [new.node_id, old.node_id])


async def move(cluster, orders, old, new):
    await cluster.mover.reassign(orders, [new.node_id])


async def drain(cluster, orders, old, new):
    await cluster.mover.drain(old)


@pytest.mark.parametrize("change", [stop, elect, prefer, move, drain])
@story(settings=EAGER)
async def test_a_successor_that_is_behind_gets_every_record_first(world, cluster, change):
    old, new = cluster.others(cluster.controller)
    orders = await cluster.create("orders", on=[old, new], min_insync_replicas=1)
    for machine in cluster.others(old):
        machine.disk.sync_delay_ms = (SLOW_SYNC_MS, SLOW_SYNC_MS)
    stream = Stream(world, cluster, orders)
    await world.sleep(500)

    await change(cluster, orders, old, new)
    await world.until(lambda: cluster.leader(orders) is not old)

    acknowledged = await stream.stop(world)
    stored = await read_when_settled(world, cluster, orders)
    assert [value for value in stored if value in acknowledged] == acknowledged


@story(brokers=5, settings=TOLERANT)
async def test_a_stop_passes_over_the_follower_that_cannot_catch_up(world, cluster):
    old, stuck, ready = cluster.others(cluster.controller)[-3:]
    orders = await cluster.create("orders", on=[old, stuck, ready])
    await cluster.write(orders, b"ordered")
    cluster.sever(old, stuck)
    assert await offer(cluster, old, orders, b"paid") == ErrorCode.NONE

    began_at_ms = world.now_ms
    await old.shut_down()

    assert world.now_ms - began_at_ms < 1000
    assert cluster.leader(orders) is ready
    assert await read_when_settled(world, cluster, orders) == [b"ordered", b"paid"]


@pytest.mark.parametrize("returns_empty", [False, True])
@story(brokers=5, settings=TOLERANT)
async def test_a_partition_waits_for_the_only_broker_with_its_records(
    world, cluster, returns_empty
):
    old, stuck = cluster.machines[3:]
    orders = await cluster.create("orders", on=[old, stuck])
    await cluster.write(orders, b"ordered")
    cluster.sever(old, stuck)
    assert await offer(cluster, old, orders, b"paid") == ErrorCode.NONE

    old.terminate()
    await world.until(lambda: not old.running, within_ms=11_000)
    await world.sleep(2000)
    assert cluster.leader(orders) is None
    assert world.said("stay offline until this broker is back", "orders-0")

    world.network.mend()
    if returns_empty:
        cluster.wipe(old)
    old.start()
    await cluster.converge()
    expected = [b"ordered"] if returns_empty else [b"ordered", b"paid"]
    assert await read_when_settled(world, cluster, orders) == expected


@story(brokers=5, settings=TOLERANT)
async def test_writes_that_were_never_acknowledged_keep_no_partition_offline(world, cluster):
    old, stuck = cluster.machines[3:]
    orders = await cluster.create("orders", on=[old, stuck])
    cluster.sever(old, stuck)
    assert await cluster.producer.offer(old, orders, b"paid") == ErrorCode.REQUEST_TIMED_OUT

    await world.finish(old.shut_down(), within_ms=1000)

    assert cluster.leader(orders) is stuck


@story(brokers=5, settings=TOLERANT)
async def test_an_election_is_called_off_if_the_successor_cannot_catch_up(world, cluster):
    old, stuck = cluster.machines[3:]
    orders = await cluster.create("orders", on=[old, stuck])
    cluster.sever(old, stuck)
    assert await offer(cluster, old, orders, b"ordered") == ErrorCode.NONE
    await cluster.mover.reassign(orders, [stuck.node_id, old.node_id])

    assert await cluster.mover.elect(orders) == ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE
    assert await offer(cluster, old, orders, b"paid") == ErrorCode.NONE

    world.network.mend()
    assert await cluster.mover.elect(orders) == ErrorCode.NONE
    assert await read_when_settled(world, cluster, orders) == [b"ordered", b"paid"]


@story(brokers=5, settings=TOLERANT)
async def test_a_leader_that_does_not_hear_of_its_successor_acknowledges_nothing(world, cluster):
    old, new = cluster.machines[3:]
    orders = await cluster.create("orders", on=[old, new])
    await cluster.write(orders, b"ordered")
    await cluster.mover.reassign(orders, [new.node_id, old.node_id])
    world.listeners["planned changes of leader"].append(
        lambda _: cluster.sever(old, cluster.controller)
    )
    await cluster.mover.elect(orders)
    await world.sleep(3000)

    assert (cluster.leader(orders), bool(old.replica(orders).leader)) == (new, True)
    assert await offer(cluster, old, orders, b"paid") == ErrorCode.REQUEST_TIMED_OUT


@story(seeds=[1])
async def test_a_leader_of_the_first_release_is_replaced_without_being_asked(
    world, cluster, monkeypatch
):
    old, new = cluster.others(cluster.controller)
    orders = await cluster.create("orders", on=[old, new])
    monkeypatch.setattr(directory, "PEER_VERSIONS", (1, 1))
    monkeypatch.setattr(old.member.hand_overs, "on_request", lambda _: pytest.fail("it was asked"))
    await world.until(lambda: cluster.controller.member.peers.link(old.node_id).version == 1)

    await elect(cluster, orders, old, new)
    await cluster.mover.reassign(orders, [old.node_id])
    await world.until(lambda: cluster.state(orders).replicas == (old.node_id,))


@pytest.mark.parametrize("together", [False, True])
@story(brokers=6, settings=TOLERANT)
async def test_a_successor_that_stops_too_keeps_what_it_inherited(world, cluster, together):
    """Brokers that stop together each succeed the other, and ask to leave before they know it."""
    first, second, stuck = cluster.machines[3:]
    leaders = {
        await cluster.create("orders", on=[first, second, stuck]): first,
        await cluster.create("payments", on=[second, first, stuck]): second,
    }
    for partition, leader in leaders.items():
        cluster.sever(leader, stuck)
        assert await offer(cluster, leader, partition, partition.topic.encode()) == ErrorCode.NONE

    first.terminate()
    await world.until(lambda: together or not first.running)
    second.terminate()
    await world.until(lambda: not first.running and not second.running, within_ms=12_000)

    cluster.heal()
    await cluster.converge()
    for partition in leaders:
        assert await read_when_settled(world, cluster, partition) == [partition.topic.encode()]


@story(settings=PATIENT, seeds=range(8))
async def test_a_controller_stops_promptly_though_its_role_is_handed_back(world, cluster):
    first = cluster.controller
    second, staying = cluster.others(first)
    world.network.lag_ms[staying.name] = 30  # So that each takes the other for the best successor.
    first.terminate()
    await world.next_event("controller elections", within_ms=1000)
    second.terminate()

    await world.until(lambda: not first.running and not second.running, within_ms=3000)
