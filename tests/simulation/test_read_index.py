"""Requests that change nothing cost the quorum no entry, and get no deposed broker's answer."""

import asyncio

from ottla.protocol.describe_brokers import DescribeBrokersRequest
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest
from ottla.protocol.messages.list_partition_reassignments import ListPartitionReassignmentsRequest
from tests.harness.simulation.story import PATIENT, story


def last_index(cluster):
    return cluster.controller.member.quorum.node.log.last_index


async def batch_after_a_gap(cluster, partition):
    await cluster.write(partition, b"paid")
    return [cluster.producer.enqueue(partition, [value]) for value in (b"packed", b"shipped")]


@story()
async def test_a_sequence_gap_appends_no_entry(world, cluster):
    orders = await cluster.create("orders", on=[*cluster.others(cluster.controller)])
    _, early = await batch_after_a_gap(cluster, orders)
    before = last_index(cluster)
    for _ in range(5):
        code = await cluster.producer.try_at(cluster.leader(orders), early)
        assert code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert last_index(cluster) == before


@story()
async def test_a_deposed_controller_and_leader_reports_no_gap(world, cluster):
    old, producer = cluster.controller, cluster.producer
    orders = await cluster.create("orders", on=[old, *cluster.others(old)])
    first, second = await batch_after_a_gap(cluster, orders)
    assert await producer.try_at(old, second) == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    old.pause()
    cluster.isolate(old)
    await world.until(lambda: cluster.leader(orders) not in (None, old))
    await world.until(lambda: cluster.leader(orders).replica(orders).leader)
    assert await producer.try_at(cluster.leader(orders), first) == ErrorCode.NONE
    old.resume()
    assert old.member.quorum.node.in_charge
    code = await producer.try_at(old, second)
    assert code in (ErrorCode.REQUEST_TIMED_OUT, ErrorCode.NOT_LEADER_OR_FOLLOWER)


@story(brokers=4, settings=PATIENT)
async def test_administration_that_changes_nothing_appends_no_entry(world, cluster):
    mover, away = cluster.mover, cluster.machines[3]
    orders = await cluster.create("orders", on=cluster.machines[:2], retention_ms=10**9)
    away.pause()
    world.node_ids.remove(away.node_id)  # Clients do not ask it.
    assert await mover.reassign(orders, [0, 3]) == ErrorCode.NONE
    await world.sleep(200)
    before = last_index(cluster)
    assert await mover.reassign(orders, [0, 3]) == ErrorCode.NONE
    assert await mover.elect(orders) == ErrorCode.ELECTION_NOT_NEEDED
    assert await mover.add_partitions("orders", 1) == ErrorCode.INVALID_PARTITIONS
    assert await mover.configure_topic("orders", {"retention.ms": str(10**9)}) == ErrorCode.NONE
    for request in (DescribeBrokersRequest(), ListPartitionReassignmentsRequest(topics=None)):
        assert not (await mover.ask_afresh(cluster.machines[1], request)).error_code
    assert last_index(cluster) == before
    world.node_ids.append(away.node_id)


@story()
async def test_producers_that_start_together_share_one_block_of_ids(world, cluster):
    before, request = last_index(cluster), InitProducerIdRequest(transactional_id=None)
    broker = cluster.others(cluster.controller)[0]
    replies = await asyncio.gather(*(cluster.admin.ask_afresh(broker, request) for _ in range(20)))
    ids = sorted(reply.producer_id for reply in replies)
    assert ids == list(range(ids[0], ids[0] + 20))
    assert last_index(cluster) == before + 1
