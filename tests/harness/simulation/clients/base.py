"""Connections to brokers, and what a client believes about the cluster."""

import asyncio
from collections import deque
from typing import NamedTuple
from uuid import UUID

from ottla.host.network import Address
from ottla.protocol.errors import ErrorCode
from ottla.protocol.frames import decode_response, encode_request
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest
from ottla.protocol.messages.metadata import MetadataRequest

CLIENT_PORT = 9092
REQUEST_TIMEOUT_MS = 1200
CONNECT_TIMEOUT_MS = 300
BACKOFF_MS = (50, 250)
MAX_FRAME_BYTES = 1 << 30
GROUP_KEY, TRANSACTION_KEY = 0, 1
KEYS_IN_USE = 6
KEY_LIFETIME_MS = 400


def host_of(node_id):
    return f"broker-{node_id}"


def expect_retriable(code, subject):
    assert ErrorCode(code).retriable, f"{subject} was answered with {ErrorCode(code).name}"


class Partition(NamedTuple):
    topic: str
    topic_id: UUID
    index: int

    @property
    def key(self):
        """As the broker knows it."""
        return (self.topic_id, self.index)

    def __repr__(self):
        return f"{self.topic}-{self.index} ({self.topic_id.hex[:6]})"


class Leader(NamedTuple):
    node_id: int
    epoch: int


class BrokerConnection:
    """Pipelines requests. A reply of None means that the connection ended, or timed out."""

    def __init__(self, client):
        self.socket = None
        self.open = True
        self.waiting = deque()  # (correlation id, request, version, future, timer)
        self._client = client
        self._last_id = 0

    def request(self, request, timeout_ms=REQUEST_TIMEOUT_MS, version=None):
        loop = self._client.loop
        reply = loop.create_future()
        if not self.open:
            reply.set_result(None)
            return reply
        self._last_id += 1
        version = version or request.VERSIONS[-1]
        timer = loop.call_later(timeout_ms / 1000, self.socket.close)
        self.waiting.append((self._last_id, request, version, reply, timer))
        self.socket.send([encode_request(request, version, self._last_id, self._client.name)])
        return reply

    def on_frame(self, frame):
        expected_id, request, version, reply, timer = self.waiting.popleft()
        correlation_id, response = decode_response(type(request), version, bytes(frame))
        assert correlation_id == expected_id, "replies are out of order"
        timer.cancel()
        if not reply.done():
            reply.set_result(response)
        return True

    def on_drained(self):
        pass

    def on_closed(self):
        self.open = False
        while self.waiting:
            *_, reply, timer = self.waiting.popleft()
            timer.cancel()
            if not reply.done():
                reply.set_result(None)


class Client:
    """A host of its own on the network, so that a partition can put it on either side."""

    def __init__(self, world, name):
        self.name = name
        self.world = world
        self.loop = world.loop
        self.random = world.new_random()
        self.history = world.history
        self.leaders = {}  # Of the partitions that were in the last metadata.
        self.coordinators = {}  # By key type and key.
        self._epochs = {}
        self._values_made = 0
        self._interface = world.network.attach(name, world.loop)
        self._connections = {}
        self._refreshing = None

    async def connect(self, node_id):
        """A new connection, or None."""
        connection = BrokerConnection(self)
        address = Address(host_of(node_id), CLIENT_PORT)
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_MS / 1000):
                connection.socket = await self._interface.connect(
                    address, connection, MAX_FRAME_BYTES
                )
        except OSError:
            return None
        return connection

    async def connection(self, node_id, purpose=None):
        """The standing connection for that purpose, or None."""
        connection = self._connections.get((node_id, purpose))
        if connection is None or not connection.open:
            connection = self._connections[node_id, purpose] = await self.connect(node_id)
        return connection

    async def ask(
        self, node_id, request, timeout_ms=REQUEST_TIMEOUT_MS, purpose=None, version=None
    ):
        connection = await self.connection(node_id, purpose)
        return connection and await connection.request(request, timeout_ms, version)

    async def ask_afresh(self, machine, request):
        """On a new connection, so that the reply tells of the broker and not of an old one."""
        connection = await self.connect(machine.node_id)
        return connection and await connection.request(request)

    async def ask_anyone(self, request, timeout_ms=REQUEST_TIMEOUT_MS):
        node_id = self.random.choice(self.world.node_ids)
        return await self.ask(node_id, request, timeout_ms, purpose=type(request))

    async def coordinator(self, key_type, key):
        """Its node id, or None."""
        if (key_type, key) not in self.coordinators:
            request = FindCoordinatorRequest(key_type=key_type, coordinator_keys=[key])
            if (response := await self.ask_anyone(request)) is None:
                return None
            if code := response.coordinators[0].error_code:
                expect_retriable(code, "FindCoordinator")
                return None
            self.coordinators[key_type, key] = response.coordinators[0].node_id
        return self.coordinators[key_type, key]

    def new_value(self):
        self._values_made += 1
        return b"<%s %d>" % (self.name.encode(), self._values_made)

    def new_keyed_records(self):
        """Keys fall out of use, so that no later write covers up a wrong value."""
        oldest = int(self.world.now_ms // KEY_LIFETIME_MS)
        keys = self.random.sample(range(oldest, oldest + KEYS_IN_USE), 2)
        return [(b"%d" % key, self.new_value() if key > oldest + 1 else None) for key in keys]

    def acknowledged(self, partition, writes, base_offset, by_all=True):
        for offset, write in enumerate(writes, base_offset):
            write.acknowledged(offset)
        self.world.note("acknowledged batches")
        if by_all and partition.topic not in self.world.compacted:
            self.world.announce("records committed", partition, offset, write.value)

    async def back_off(self):
        await self.world.sleep(self.random.uniform(*BACKOFF_MS))

    def refresh_soon(self):
        if self._refreshing is None or self._refreshing.done():
            self._refreshing = self.world.spawn(self.refresh())

    async def refresh(self):
        request = MetadataRequest(topics=None, allow_auto_topic_creation=False)
        if (response := await self.ask_anyone(request, CONNECT_TIMEOUT_MS)) is None:
            return
        leaders = {}
        for topic in response.topics:
            for state in () if topic.is_internal else topic.partitions:
                partition = Partition(topic.name, topic.topic_id, state.partition_index)
                leaders[partition] = self._newest(partition, state.leader_id, state.leader_epoch)
        self.leaders = leaders

    def learn_leader(self, partition, node_id, epoch):
        """Take a hint from a reply (KIP-951), or an epoch that another client has seen."""
        if partition in self.leaders:
            self.leaders[partition] = self._newest(partition, node_id, epoch)
        else:
            self._newest(partition, node_id, epoch)

    def _newest(self, partition, node_id, epoch):
        known = self._epochs.get(partition, Leader(-1, -1))
        if epoch > known.epoch or (epoch == known.epoch and node_id >= 0):
            assert epoch > known.epoch or known.node_id in (-1, node_id), (
                f"{partition} has two leaders in epoch {epoch}"
            )
            known = self._epochs[partition] = Leader(node_id, epoch)
        return known
