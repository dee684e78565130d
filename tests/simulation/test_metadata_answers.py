"""Stories of Metadata replies that are encoded once, while the cluster changes under them."""

import asyncio

import pytest

from ottla.api import pacing, topic_listings
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.harness.simulation.story import story

PARTITIONS = 12
EVERYTHING = MetadataRequest(topics=None)
ORDERS = MetadataRequest(topics=[MetadataRequestTopic(name="orders")])


@pytest.fixture
def described(monkeypatch):
    """The index of each partition that a broker has described. Every request is a long one."""
    indexes, describe = [], topic_listings._describe
    monkeypatch.setattr(pacing, "SHORT_ELEMENTS", 4)
    monkeypatch.setattr(pacing, "SLICE_ELEMENTS", 4)
    monkeypatch.setattr(
        topic_listings, "_describe", lambda *given: indexes.append(given[0]) or describe(*given)
    )
    return indexes


async def ask(cluster, request, version=None):
    connection = await cluster.admin.connect(0)
    return await connection.request(request, version=version)


def leaders_in(reply):
    (orders,) = [topic for topic in reply.topics if topic.name == "orders"]
    return [partition.leader_id for partition in orders.partitions]


@story(brokers=1, seeds=[1])
async def test_a_crowd_costs_what_a_few_clients_do(world, cluster, described):
    await cluster.admin.create("orders", PARTITIONS)
    described.clear()

    replies = await asyncio.gather(*[ask(cluster, it, 11) for it in [EVERYTHING, ORDERS] * 20])

    assert all(leaders_in(reply) == [0] * PARTITIONS for reply in replies)
    assert PARTITIONS <= len(described) <= 3 * PARTITIONS


@story(seeds=[1])
async def test_every_version_follows_each_change(world, cluster, described):
    async def assert_current():
        view = cluster.machines[0].member.view
        for version in range(1, 14):
            for request in (EVERYTHING, ORDERS):
                before = view.applied_index
                reply = await ask(cluster, request, version)
                if view.applied_index == before:
                    states = view.image.topics["orders"].partitions
                    assert leaders_in(reply) == [state.leader for state in states]
                    assert {*leaders_in(reply)} - {-1} <= {each.node_id for each in reply.brokers}
        return leaders_in(reply)

    partitions = await cluster.admin.create("orders", on=[[2, 1]] * PARTITIONS)
    await cluster.converge()
    assert await assert_current() == [2] * PARTITIONS

    await cluster.machines[2].shut_down()
    assert await assert_current() == [1] * PARTITIONS

    await cluster.admin.delete(partitions)
    await world.sleep(500)
    assert (await ask(cluster, EVERYTHING)).topics == []

    await cluster.admin.create("orders", on=[[0]] * (PARTITIONS + 1))
    await world.sleep(500)
    assert await assert_current() == [0] * (PARTITIONS + 1)


@story(seeds=[1])
async def test_an_answer_that_a_change_interrupts_is_not_kept(
    world, cluster, described, monkeypatch
):
    await cluster.admin.create("orders", on=[[2, 1]] * PARTITIONS)
    await cluster.converge()
    go_on, wait = asyncio.Event(), pacing.LongRequests.wait

    async def wait_for_the_story(self, pace):
        while described and not go_on.is_set():
            await asyncio.sleep(0.01)
        await wait(self, pace)

    described.clear()
    monkeypatch.setattr(pacing.LongRequests, "wait", wait_for_the_story)
    connection = await cluster.admin.connect(0)
    interrupted = connection.request(EVERYTHING, 60_000, version=12)
    await world.until(lambda: described)
    assert len(described) < PARTITIONS
    await cluster.machines[2].shut_down()
    await world.sleep(500)
    go_on.set()

    assert leaders_in(await interrupted) == [1] * PARTITIONS
    assert leaders_in(await ask(cluster, EVERYTHING, 12)) == [1] * PARTITIONS


@story(seeds=[1])
async def test_errors_in_an_answer_that_was_kept_are_counted(world, cluster):
    await cluster.admin.create("orders", on=[[2]] * PARTITIONS)
    await cluster.machines[2].shut_down()
    await world.sleep(500)
    errors = cluster.machines[0].member.tallies[MetadataRequest.API_KEY].errors
    before = errors[ErrorCode.LEADER_NOT_AVAILABLE]

    for request in [EVERYTHING, ORDERS] * 2:
        await ask(cluster, request)

    assert errors[ErrorCode.LEADER_NOT_AVAILABLE] == before + 4
