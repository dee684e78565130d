"""Stories in which a coordinator's states, or a partition's markers, go backwards."""

from functools import partial

import pytest

from ottla.metadata.topic_rules import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from ottla.protocol.errors import ErrorCode
from tests.harness.simulation.clients.member import GroupClient
from tests.harness.simulation.clients.transactions_tool import TransactionsTool
from tests.harness.simulation.machine import QUORUM_LOG
from tests.harness.simulation.recovery import NOTICED_MS, lose, recover
from tests.harness.simulation.story import story as story_for_seeds
from tests.harness.simulation.transactions import both_protocols, stable, write

story = partial(story_for_seeds, brokers=5, seeds=[1])

FENCED = (ErrorCode.PRODUCER_FENCED, ErrorCode.INVALID_PRODUCER_EPOCH)
ELECTION = "unclean election"
ELECT_BEHIND = "recovery with --elect-behind"
RECOVERY_AND_ELECTION = "recovery and unclean election"
RECOVERY = "recovery that takes the replica to be in sync"

all_losses = pytest.mark.parametrize(
    "how",
    [ELECTION, ELECT_BEHIND, RECOVERY, pytest.param(RECOVERY_AND_ELECTION, marks=pytest.mark.full)],
)


class Rollback:
    """One partition goes back to an earlier state. Those on `survivor` alone lose nothing."""

    def __init__(self, cluster):
        self._cluster, self._world = cluster, cluster.world
        *self._voters, self.survivor = cluster.machines[:3]
        self._behind, self.ahead = cluster.machines[-2:]

    async def create(self, name, **config):
        on = [self.ahead, self._behind]
        self._partition = await self._cluster.create(name, on, min_insync_replicas=1, **config)
        return self._partition

    async def create_safe(self, name, **config):
        return await self._cluster.create(name, [self.survivor], **config)

    async def save(self):
        """What the partition takes from now on will be lost."""
        await self._world.sleep(100)
        self._metadata = {each: each.disk.read(QUORUM_LOG) for each in self._cluster.machines}
        self._behind.crash()
        await self._world.until(lambda: self._behind not in self._cluster.isr(self._partition))

    def excuse(self, transaction):
        """Its last record will be lost although acknowledged, which the verdict must allow."""
        self._world.outcomes.transactions.remove(transaction)
        transaction.writes[-1].offset = None
        self._cluster.invariants._newest.clear()

    async def happen(self, how):
        world, cluster, survivor = self._world, self._cluster, self.survivor
        lost = [self.ahead] if how == ELECTION else [*self._voters, self.ahead]
        await lose(world, cluster, *lost)
        if how == RECOVERY:  # No survivor has heard that the replica fell behind.
            for machine in cluster.others(*lost):
                machine.crash()
                await machine.disk.attach().replace(QUORUM_LOG, self._metadata[machine])
            cluster.invariants._accepted.clear()
        for machine in cluster.others(survivor, *lost):
            machine.start()
        if how == ELECTION:
            self.ahead.start()
        else:
            await recover(world, cluster, survivor, lost, how == ELECT_BEHIND)
        if how in (ELECTION, RECOVERY_AND_ELECTION):
            await world.until(lambda: all(machine.ready for machine in cluster.machines))
            await world.sleep(1000)
            assert await cluster.mover.elect(self._partition, unclean=True) == ErrorCode.NONE


async def commit(producer, *writes):
    await write(producer, *writes)
    assert await producer.end(commit=True) == ErrorCode.NONE


async def offset_of(cluster, group, partition):
    client = cluster.new_client(GroupClient, group)
    return await cluster.world.finish(client.stable_offset(partition))


# The coordinator loses states


@all_losses
@both_protocols
@story()
async def test_a_successor_does_not_commit_a_forgotten_transaction(world, cluster, bumps, how):
    rollback = Rollback(cluster)
    await rollback.create(TRANSACTIONS_TOPIC)
    await rollback.create_safe(OFFSETS_TOPIC, cleanup_policy="compact")
    payments = await rollback.create_safe("payments")
    producer = await cluster.start_transactor(bumps)
    await rollback.save()
    await commit(producer, (payments, b"first"))
    await write(producer, (payments, b"never committed"))
    assert await producer.send_offset("billing", payments) == ErrorCode.NONE
    await rollback.happen(how)

    successor = await cluster.start_transactor(bumps)
    await write(successor, (payments, b"paid"))
    assert await successor.send_offset("audit", payments) == ErrorCode.NONE
    assert await successor.end(commit=True) == ErrorCode.NONE

    assert await stable(cluster, payments) == [b"first", b"paid"]
    assert await offset_of(cluster, "billing", payments) is None
    assert await offset_of(cluster, "audit", payments) == successor.transaction.number
    assert await producer.write(payments, b"from a zombie") != ErrorCode.NONE


@pytest.mark.parametrize("saved", ["before it began", "midway"])
@pytest.mark.parametrize("how", [ELECTION, RECOVERY])
@both_protocols
@story()
async def test_a_producer_cannot_commit_half_of_a_transaction(world, cluster, bumps, how, saved):
    rollback = Rollback(cluster)
    await rollback.create(TRANSACTIONS_TOPIC)
    orders, payments = [await rollback.create_safe(name) for name in ("orders", "payments")]
    producer = await cluster.start_transactor(bumps)
    producer.begin()
    if saved == "midway":
        assert await producer.write(orders, b"ordered") == ErrorCode.NONE
    await rollback.save()
    assert await producer.write(payments, b"paid") == ErrorCode.NONE
    await rollback.happen(how)

    assert await producer.write(orders, b"shipped") in (ErrorCode.NONE, *FENCED)
    assert await producer.end(commit=True) == ErrorCode.PRODUCER_FENCED
    assert (await stable(cluster, orders), await stable(cluster, payments)) == ([], [])


@pytest.mark.parametrize("how", [ELECTION, RECOVERY])
@both_protocols
@story(brokers=6)
async def test_an_old_decision_does_not_commit_a_later_transaction(world, cluster, bumps, how):
    slow = cluster.machines[3]
    rollback = Rollback(cluster)
    await rollback.create(TRANSACTIONS_TOPIC)
    payments = await rollback.create_safe("payments")
    orders = await cluster.create("orders", on=[slow])
    rollback.survivor.clock.wall_error_ms = -60_000
    producer = await cluster.start_transactor(bumps)
    await write(producer, (orders, b"ordered"), (payments, b"paid"))
    await slow.shut_down()
    assert await producer.end(commit=True) == ErrorCode.NONE
    await rollback.save()  # The commit is decided, and waits for a marker.
    slow.start()
    await write(producer, (payments, b"never committed"))
    await rollback.happen(how)

    assert await stable(cluster, orders) == [b"ordered"]
    assert await stable(cluster, payments) == [b"paid"]
    assert await producer.end(commit=True) == ErrorCode.PRODUCER_FENCED


@both_protocols
@story()
async def test_a_recovery_finishes_a_commit_that_was_decided(world, cluster, bumps):
    *lost, survivor, slow, _ = cluster.machines
    await cluster.create(TRANSACTIONS_TOPIC, on=[*lost, survivor])
    orders = await cluster.create("orders", on=[survivor])
    payments = await cluster.create("payments", on=[slow])
    slow.clock.wall_error_ms = 60_000
    producer = await cluster.start_transactor(bumps)
    await write(producer, (payments, b"aborted"))
    assert await producer.end(commit=False) == ErrorCode.NONE
    await write(producer, (orders, b"ordered"), (payments, b"paid"))
    await slow.shut_down()
    assert await producer.end(commit=True) == ErrorCode.NONE
    await lose(world, cluster, *lost)
    slow.start()

    await recover(world, cluster, survivor, lost)

    assert await stable(cluster, orders) == [b"ordered"]
    assert await stable(cluster, payments) == [b"paid"]


@both_protocols
@story()
async def test_a_partition_that_returns_later_aborts_what_was_forgotten(world, cluster, bumps):
    *lost, survivor, away, _ = cluster.machines
    states = await cluster.create(TRANSACTIONS_TOPIC, on=lost)
    payments = await cluster.create("payments", on=[away])
    await write(await cluster.start_transactor(bumps), (payments, b"never committed"))
    await lose(world, cluster, *lost)
    await recover(world, cluster, survivor, lost)
    await world.until(lambda: all(machine.ready for machine in cluster.machines))
    await away.shut_down()
    await world.sleep(1000)
    assert await cluster.mover.elect(states, unclean=True) == ErrorCode.NONE
    await world.sleep(NOTICED_MS)

    away.start()
    await cluster.write(payments, b"behind it")

    assert await stable(cluster, payments) == [b"behind it"]
    assert await cluster.new_client(TransactionsTool).find_hanging(away, payments) == []


@story(brokers=3)
async def test_deleting_the_states_aborts_the_open_transactions(world, cluster):
    states = await cluster.create(TRANSACTIONS_TOPIC, on=cluster.machines)
    payments = await cluster.create("payments", on=cluster.machines)
    await write(await cluster.start_transactor(bumps=True), (payments, b"never committed"))

    await world.finish(cluster.admin.delete([states]))

    assert await stable(cluster, payments) == []


@both_protocols
@story()
async def test_a_transaction_outlasts_elections_that_lose_nothing(world, cluster, bumps):
    *_, coordinator, leader = cluster.machines
    await cluster.create(TRANSACTIONS_TOPIC, on=[coordinator])
    payments = await cluster.create("payments", on=[leader])
    producer = await cluster.start_transactor(bumps)
    await write(producer, (payments, b"paid"))
    for machine in (coordinator, leader):
        machine.lose_power()
    for machine in (leader, coordinator):
        machine.start()
        await world.sleep(NOTICED_MS)

    assert await producer.write(payments, b"paid more") == ErrorCode.NONE
    assert await producer.end(commit=True) == ErrorCode.NONE
    assert await stable(cluster, payments) == [b"paid", b"paid more"]


# A partition loses markers or records


@all_losses
@both_protocols
@story()
async def test_an_abort_whose_marker_was_lost_stays_an_abort(world, cluster, bumps, how):
    rollback = Rollback(cluster)
    await rollback.create_safe(TRANSACTIONS_TOPIC)
    payments = await rollback.create("payments")
    producer = await cluster.start_transactor(bumps)
    await write(producer, (payments, b"aborted"))
    await rollback.save()
    assert await producer.end(commit=False) == ErrorCode.NONE
    await stable(cluster, payments)
    await rollback.happen(how)

    producer.begin()
    while await producer.write(payments, paid := producer.new_value()) or await producer.end(
        commit=True
    ):
        await producer.initialize()
        producer.begin()

    assert await stable(cluster, payments) == [paid]


@both_protocols
@story()
async def test_offsets_whose_abort_marker_was_lost_stay_aborted(world, cluster, bumps):
    rollback = Rollback(cluster)
    await rollback.create_safe(TRANSACTIONS_TOPIC)
    payments = await rollback.create_safe("payments")
    await rollback.create(OFFSETS_TOPIC, cleanup_policy="compact")
    producer = await cluster.start_transactor(bumps)
    await write(producer, (payments, b"aborted"))
    assert await producer.send_offset("billing", payments) == ErrorCode.NONE
    await rollback.save()
    assert await producer.end(commit=False) == ErrorCode.NONE
    assert await offset_of(cluster, "billing", payments) is None
    await rollback.happen(ELECTION)

    producer.begin()
    while (
        await producer.write(payments, producer.new_value())
        or await producer.send_offset("audit", payments)
        or await producer.end(commit=True)
    ):
        await producer.initialize()
        producer.begin()

    assert await offset_of(cluster, "billing", payments) is None
    assert await offset_of(cluster, "audit", payments) == producer.transaction.number


@pytest.mark.parametrize(
    ("how", "earlier"), [(ELECTION, []), (ELECT_BEHIND, []), (RECOVERY, []), (RECOVERY, [b"first"])]
)
@both_protocols
@story()
async def test_a_waiting_commit_does_not_take_up_an_earlier_abort(
    world, cluster, bumps, how, earlier
):
    rollback = Rollback(cluster)
    await rollback.create_safe(TRANSACTIONS_TOPIC)
    payments = await rollback.create("payments")
    producer = await cluster.start_transactor(bumps)
    for value in earlier:
        await commit(producer, (payments, value))
    await write(producer, (payments, b"aborted"))
    await rollback.save()
    assert await producer.end(commit=False) == ErrorCode.NONE
    await write(producer, (payments, b"lost"))
    rollback.excuse(producer.transaction)
    rollback.ahead.crash()
    assert await producer.end(commit=True) == ErrorCode.NONE
    await rollback.happen(how)

    assert await stable(cluster, payments) == earlier


@both_protocols
@story()
async def test_a_transaction_that_has_lost_records_cannot_commit(world, cluster, bumps):
    rollback = Rollback(cluster)
    await rollback.create_safe(TRANSACTIONS_TOPIC)
    orders = await rollback.create_safe("orders")
    payments = await rollback.create("payments")
    producer = await cluster.start_transactor(bumps)
    await rollback.save()
    await write(producer, (orders, b"ordered"), (payments, b"lost"))
    rollback.excuse(producer.transaction)
    await rollback.happen(ELECTION)
    await cluster.converge()

    assert await producer.end(commit=True) != ErrorCode.NONE
    assert await stable(cluster, orders) == []


@story(brokers=3)
async def test_a_marker_is_synced_whatever_flush_messages_says(world, cluster):
    payments = await cluster.create("payments", on=cluster.machines, flush_messages=1000)
    await cluster.write(payments, b"first")
    producer = await cluster.start_transactor(bumps=True)
    await commit(producer, (payments, b"paid"))
    assert await stable(cluster, payments) == [b"first", b"paid"]
    assert [each.replica(payments).log.synced_offset for each in cluster.machines] == [3, 3, 3]

    await cluster.write(payments, b"not waited for")
    assert cluster.leader(payments).replica(payments).log.synced_offset == 3
