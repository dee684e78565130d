"""Stories of more client work than a broker can do. Virtual time passes while it does that work."""

import asyncio

import pytest

from ottla.host.scheduler import Scheduler
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from ottla.server.client_call import ClientCall
from tests.harness.simulation.overload import PATIENCE_MS, Crowd, check_overload
from tests.harness.simulation.story import story
from tests.simulation.planted_bugs import serve_every_ready_client_at_once


async def overload_the_controller(world, cluster, size=150, work_ms=30):
    controller = cluster.controller
    partition = await cluster.create("orders", on=[controller, *cluster.others(controller)])
    return await check_overload(cluster, controller, size, work_ms, 20_000, partition)


@pytest.mark.parametrize(("size", "work_ms"), [(1000, 3), (150, 30), (20, 100)])
@story(seeds=[1])
async def test_a_crowd_slows_only_itself(world, cluster, size, work_ms):
    crowd = await overload_the_controller(world, cluster, size, work_ms)
    assert crowd.answered * 2 * work_ms > 0.7 * 20_000  # The broker was not idle meanwhile.


@story()
async def test_writes_are_replicated_while_every_broker_is_overloaded(world, cluster):
    partition = await cluster.create("orders", on=cluster.machines)
    for _ in range(40):
        await cluster.write(partition, cluster.producer.new_value())
    departures, end = world.counts["ISR departures"], world.sleep(5000)
    for machine in cluster.machines:
        world.spawn(cluster.new_client(Crowd, 100, 20).besiege(machine, end, partition))
    while not end.done():
        await world.finish(cluster.write(partition, cluster.producer.new_value()), within_ms=1000)
    assert world.counts["ISR departures"] == departures


async def wake_a_crowd(world, cluster):
    leader = cluster.controller
    partition = await cluster.create("news", on=[leader, *cluster.others(leader)])
    crowd = cluster.new_client(Crowd, 300, 10)
    topic = FetchTopic(topic_id=partition.topic_id, partitions=[FetchPartition()])
    request = FetchRequest(max_wait_ms=PATIENCE_MS, min_bytes=1, topics=[topic])
    polls = [
        (await crowd.connect(leader.node_id)).request(request, PATIENCE_MS)
        for _ in range(crowd.size)
    ]
    await world.sleep(2 * crowd.size * crowd.work_ms)
    elections = world.counts["controller elections"]
    await cluster.write(partition, b"read all about it")
    await asyncio.wait(polls)
    await world.sleep(1000)
    assert all(poll.result().responses[0].partitions[0].records for poll in polls)
    assert world.counts["controller elections"] == elections, "overload has led to an election"


test_one_record_may_wake_a_crowd_of_consumers = story()(wake_a_crowd)


def answer_long_polls_out_of_turn(patch):
    patch(ClientCall, "schedule", lambda _, work: work())


def keep_one_queue_for_all(patch):
    patch(Scheduler, "_queue_by_cost", lambda scheduler, _: scheduler._new)


@pytest.mark.parametrize(
    ("plant", "tell", "symptom"),
    [
        (serve_every_ready_client_at_once, overload_the_controller, "overload has led to"),
        (answer_long_polls_out_of_turn, wake_a_crowd, "overload has led to"),
        (keep_one_queue_for_all, overload_the_controller, "starved a light client"),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, plant, tell, symptom):
    plant(monkeypatch.setattr)
    with pytest.raises(AssertionError, match=symptom):
        story()(tell)(seed=1)
