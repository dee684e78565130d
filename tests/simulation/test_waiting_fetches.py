"""Stories of more fetches than there is memory for, and of very large ones."""

import pytest

from ottla.api import fetch, fetch_sessions
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from tests.harness.simulation.story import story

PARTITIONS = 10
WAIT_MS = 5000


@pytest.fixture
def room_for_two(monkeypatch):
    monkeypatch.setattr(fetch_sessions, "MAX_CACHED_PARTITIONS", 2 * PARTITIONS)


def fetch_of(partitions):
    wanted = [FetchPartition(partition=it.index, partition_max_bytes=1000) for it in partitions]
    topic = FetchTopic(topic_id=partitions[0].topic_id, partitions=wanted)
    return FetchRequest(topics=[topic], min_bytes=1, max_wait_ms=WAIT_MS)


async def poll_until_records(cluster, partitions):
    """Returns the number of fetches that it took."""
    connection, fetches = await cluster.reader.connect(0), 0
    while True:
        fetches += 1
        reply = await connection.request(fetch_of(partitions), 2 * WAIT_MS)
        assert [each.error_code for each in reply.responses[0].partitions] == [0] * PARTITIONS
        if any(each.records for each in reply.responses[0].partitions):
            return fetches


async def create(cluster, name):
    partitions = await cluster.admin.create(name, PARTITIONS)
    await cluster.converge()
    return partitions


@story(brokers=1, seeds=[1])
async def test_fetches_past_the_memory_poll_at_intervals(world, cluster, room_for_two):
    for round_number in range(2):  # The second round has the room that the first gave back.
        orders = await create(cluster, f"orders{round_number}")
        consumers = [world.spawn(poll_until_records(cluster, orders)) for _ in range(5)]
        await world.sleep(2000)

        await cluster.write(orders[-1], b"news %d" % round_number)

        fetches = sorted([await each for each in consumers])
        assert fetches[:2] == [1, 1]
        assert all(4 <= count <= 6 for count in fetches[2:])


@story(brokers=1, seeds=[1])
async def test_a_fetch_too_large_to_check_is_gathered_in_slices(world, cluster, monkeypatch):
    monkeypatch.setattr(fetch, "SHORT_ELEMENTS", 3)
    monkeypatch.setattr(fetch, "MAX_CHECKED_PARTITIONS", PARTITIONS - 1)
    orders = await create(cluster, "orders")
    consumer = world.spawn(poll_until_records(cluster, orders))
    await world.sleep(2000)

    await cluster.write(orders[-1], b"news")

    assert 4 <= await consumer <= 6
