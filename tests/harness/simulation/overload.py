"""A crowd that asks a broker for more CPU time than it has, and what must hold meanwhile."""

import asyncio

from ottla.protocol.messages.api_versions import ApiVersionsRequest
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from tests.harness.simulation.clients.base import Client

PATIENCE_MS = 60_000
POLL_MS = 300
FORBIDDEN_EVENTS = ("brokers fenced", "controller elections")
# A light client's request takes a few turns, and before each one a heavy request may have begun.
HEAVY_TURNS_AHEAD = 8
ROUND_TRIP_MS = 100
WARM_UP_REQUESTS = 40


class Crowd(Client):
    """Many connections. Each of their requests, and each reply, costs the broker `work_ms`."""

    def __init__(self, world, name, size, work_ms):
        super().__init__(world, name)
        self.size = size
        self.work_ms = world.network.work_ms[name] = work_ms
        self.answered = 0

    async def besiege(self, machine, until, partition=None):
        """Every connection asks again as soon as it is answered, until that future is done."""
        members = [
            self.world.spawn(self._keep_asking(machine, self._choose_request(partition)))
            for _ in range(self.size)
        ]
        await until
        for member in members:
            member.cancel()
        await asyncio.wait(members)

    def _choose_request(self, partition):
        """One of each kind of handler: answered at once, by a task, and after a wait."""
        requests = [ApiVersionsRequest(client_software_name="a", client_software_version="1")]
        requests.append(DescribeClusterRequest())
        if partition is not None:
            wanted = FetchPartition(partition=partition.index, partition_max_bytes=1)
            topic = FetchTopic(topic_id=partition.topic_id, partitions=[wanted])
            requests.append(FetchRequest(max_wait_ms=POLL_MS, min_bytes=1 << 20, topics=[topic]))
        return self.random.choice(requests)

    async def _keep_asking(self, machine, request):
        if (connection := await self.connect(machine.node_id)) is not None:
            try:
                while await connection.request(request, PATIENCE_MS) is not None:
                    self.answered += 1
            finally:
                connection.socket.close()


async def check_overload(cluster, machine, size, work_ms, duration_ms, partition=None):
    """Overload slows clients, and nothing else. The cluster must be healthy when this is called."""
    world = cluster.world
    light = await cluster.new_client(Client).connect(machine.node_id)
    for _ in range(WARM_UP_REQUESTS):
        await light.request(ApiVersionsRequest(), version=1)
    before = world.counts.copy()
    crowd = cluster.new_client(Crowd, size, work_ms)
    world.say(f"** {size} clients overload {machine}, at {work_ms} ms a request")
    siege = world.spawn(crowd.besiege(machine, world.sleep(duration_ms), partition))
    longest_wait_ms = 0
    while not siege.done():
        asked_at_ms = world.now_ms
        assert await light.request(ApiVersionsRequest(), PATIENCE_MS, version=1)
        longest_wait_ms = max(longest_wait_ms, world.now_ms - asked_at_ms)
        await world.sleep(POLL_MS)
    for event in FORBIDDEN_EVENTS:
        assert world.counts[event] == before[event], f"overload has led to {event}"
    assert longest_wait_ms < HEAVY_TURNS_AHEAD * work_ms + ROUND_TRIP_MS, (
        f"overload has starved a light client for {longest_wait_ms:.0f} ms"
    )
    world.note("overloads checked")
    return crowd
