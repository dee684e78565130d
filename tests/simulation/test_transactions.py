"""Stories of transactions that meet late requests, failovers and the end of their epochs."""

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages import create_partitions
from ottla.protocol.messages.end_txn import EndTxnRequest
from ottla.protocol.records.markers import Marker
from ottla.transactions import coordinator
from tests.harness.simulation.clients.member import GroupClient
from tests.harness.simulation.story import PATIENT, story
from tests.harness.simulation.transactions import both_protocols, stable, write


def coordinator_of(cluster):
    (partition,) = [each for each in cluster.partitions() if each.topic == "__transaction_state"]
    return cluster.leader(partition)


@both_protocols
@story(seeds=[1])
async def test_a_write_after_the_abort_opens_no_transaction(world, cluster, bumps):
    orders = await cluster.create("orders", on=cluster.machines)
    producer = await cluster.start_transactor(bumps)
    await write(producer, (orders, b"aborted"))
    before = producer.producer
    assert await producer.end(commit=False) == ErrorCode.NONE
    await stable(cluster, orders)  # A write that overtakes the marker is aborted with the rest.

    producer.producer = before
    refusal = ErrorCode.INVALID_PRODUCER_EPOCH if bumps else ErrorCode.TRANSACTION_ABORTABLE
    assert await producer.produce(orders, [(None, b"late")]) == refusal
    assert await stable(cluster, orders) == []
    assert await cluster.read(orders) == [b"aborted"]


@story()
async def test_a_late_commit_does_not_reach_the_next_transaction(world, cluster):
    orders = await cluster.create("orders", on=cluster.machines)
    producer = await cluster.start_transactor(bumps=True)
    await write(producer, (orders, b"paid"))
    assert await producer.end(commit=True) == ErrorCode.NONE
    first_write, first_commit = producer.sent
    assert isinstance(first_commit.request, EndTxnRequest)

    await write(producer, (orders, b"aborted"))
    assert await producer.repeat(first_commit) == ErrorCode.PRODUCER_FENCED
    assert await producer.repeat(first_write) == ErrorCode.INVALID_PRODUCER_EPOCH
    assert await producer.end(commit=False) == ErrorCode.NONE
    assert await stable(cluster, orders) == [b"paid"]


@both_protocols
@story(seeds=[1])
async def test_a_deposed_coordinators_marker_ends_no_later_transaction(world, cluster, bumps):
    orders = await cluster.create("orders", on=cluster.machines)
    producer = await cluster.start_transactor(bumps)
    old = coordinator_of(cluster)
    old.crash()
    old.start()
    await write(producer, (orders, b"paid"))
    assert await producer.end(commit=True) == ErrorCode.NONE
    await write(producer, (orders, b"aborted"))

    leader = cluster.leader(orders)
    replica, late = leader.replica(orders), Marker(*producer.producer, True, coordinator_epoch=0)
    outcome = leader.member.transactions.markers.write(
        replica.key, late, replica.state.leader_epoch, decision=1
    )
    assert outcome.result() == ErrorCode.TRANSACTION_COORDINATOR_FENCED
    assert await producer.end(commit=False) == ErrorCode.NONE
    assert await stable(cluster, orders) == [b"paid"]


@both_protocols
@story(seeds=[1])
async def test_a_producer_outlives_its_epochs(world, cluster, bumps, monkeypatch):
    monkeypatch.setattr(coordinator, "FENCING_EPOCH", 3)
    monkeypatch.setattr(coordinator, "LAST_USABLE_EPOCH", 2)
    orders = await cluster.create("orders", on=cluster.machines)
    producer = await cluster.start_transactor(bumps)
    values, identities = [b"order %d" % number for number in range(5)], set()
    for value in values:
        identities.add(producer.producer)
        await write(producer, (orders, value))
        assert await producer.end(commit=True) == ErrorCode.NONE
        if not bumps:
            await producer.initialize()
    assert len(identities) == len(values)
    assert max(epoch for _, epoch in identities) == 2
    assert await stable(cluster, orders) == values


@both_protocols
@story(brokers=5, seeds=[1])
async def test_a_new_coordinator_finishes_what_the_last_had_decided(world, cluster, bumps):
    producer = await cluster.start_transactor(bumps)
    old = coordinator_of(cluster)
    near, far = cluster.others(old, cluster.controller)[-2:]
    orders = await cluster.create("orders", on=[near])
    payments = await cluster.create("payments", on=[far])
    await write(producer, (orders, b"ordered"), (payments, b"paid"))
    assert await producer.send_offset("billing", orders) == ErrorCode.NONE
    await far.shut_down()
    assert await producer.end(commit=True) == ErrorCode.NONE
    assert await stable(cluster, orders) == [b"ordered"]

    old.lose_power()
    far.start()
    assert await stable(cluster, payments) == [b"paid"]
    group = cluster.new_client(GroupClient, "billing")
    assert await world.finish(group.stable_offset(orders)) == producer.transaction.number


@both_protocols
@story(seeds=[1])
async def test_a_successor_fences_its_predecessor_and_aborts_for_it(world, cluster, bumps):
    orders = await cluster.create("orders", on=cluster.machines)
    zombie = await cluster.start_transactor(bumps)
    await write(zombie, (orders, b"aborted"))
    successor = await cluster.start_transactor(bumps)
    assert await zombie.write(orders, b"refused") == ErrorCode.INVALID_PRODUCER_EPOCH
    assert await zombie.end(commit=True) == ErrorCode.PRODUCER_FENCED
    await write(successor, (orders, b"paid"))
    assert await successor.end(commit=True) == ErrorCode.NONE
    assert await stable(cluster, orders) == [b"paid"]


@pytest.mark.parametrize("clock_error_ms", [0, 50 * 60_000])
@story(seeds=[1])
async def test_an_abandoned_transaction_times_out_after_a_failover(world, cluster, clock_error_ms):
    orders = await cluster.create("orders", on=cluster.machines)
    producer = await cluster.start_transactor(bumps=True, timeout_ms=2000)
    old = coordinator_of(cluster)
    old.clock.wall_error_ms = clock_error_ms
    await write(producer, (orders, b"abandoned"))
    old.crash()
    await cluster.write(orders, b"behind it")
    assert await cluster.read_committed(orders) == []
    assert await stable(cluster, orders) == [b"behind it"]


@story(brokers=5, settings=PATIENT, seeds=[1])
async def test_a_partition_that_is_news_to_the_coordinator_gets_its_marker(world, cluster):
    leader, behind = cluster.machines[-2:]
    await cluster.create("__transaction_state", on=[behind])
    orders = await cluster.create("orders", on=[leader])
    producer = await cluster.start_transactor(bumps=True)
    await world.until(lambda: "orders" in behind.member.view.image.topics)

    cluster.sever(behind, cluster.controller)
    world.loop.call_later(3, cluster.heal)
    on_leader = [create_partitions.CreatePartitionsAssignment(broker_ids=[leader.node_id])]
    grown = create_partitions.CreatePartitionsTopic(name="orders", count=2, assignments=on_leader)
    await cluster.admin.ask(
        leader.node_id, create_partitions.CreatePartitionsRequest(topics=[grown])
    )
    added = orders._replace(index=1)
    await write(producer, (added, b"paid"))

    assert await producer.end(commit=True) == ErrorCode.NONE
    assert await stable(cluster, added) == [b"paid"]
