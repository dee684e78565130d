"""A shard behind the real handlers, with a clock and a journal that a test moves by hand."""

import asyncio
from dataclasses import dataclass
from random import Random
from types import SimpleNamespace
from uuid import UUID

from ottla.api import consumer_groups, group_deletion, group_listing, groups, offsets
from ottla.api.pacing import LongRequests, Pace
from ottla.groups.shard import GroupShard
from ottla.host import Host
from ottla.metadata.view import MetadataView
from ottla.protocol.codec import decode_struct, encode_struct
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.runtime.background import Background
from ottla.security.access import ANONYMOUS, Authorizer
from tests.unit.groups.world import CONFIG, GROUP, join_request, sync_request
from tests.unit.test_pacing import always_room


@dataclass(eq=False)
class Timer:
    timers: list
    due_ms: int
    callback: object

    def cancel(self):
        if self in self.timers:
            self.timers.remove(self)


class ManualClock:
    def __init__(self):
        self.ms = 0
        self.timers = []

    def now_ms(self):
        return self.ms

    wall_ms = now_ms

    def call_later(self, delay_ms, callback):
        self.timers.append(Timer(self.timers, self.ms + delay_ms, callback))
        return self.timers[-1]

    def jump(self, duration_ms):
        self.ms += duration_ms
        while due := [timer for timer in self.timers if timer.due_ms <= self.ms]:
            due[0].cancel()
            due[0].callback()


class ManualJournal:
    def __init__(self, records):
        self.records = records
        self.uncommitted = None

    def append(self, records):
        self.records += records
        self.uncommitted = self.uncommitted or asyncio.get_running_loop().create_future()

    async def committed(self):
        if self.uncommitted and (error := await asyncio.shield(self.uncommitted)):
            raise ApiError(error)

    def commit(self, error=None):
        self.uncommitted.set_result(error)
        self.uncommitted = None


class Broker:
    """One shard that holds every group, and the handlers in front of it."""

    def __init__(self):
        self.clock = ManualClock()
        self.view = MetadataView()
        self.loading = False
        self._long_requests = LongRequests(self.clock)
        self.create_topic(UUID(int=1))
        self.load([])
        self._routes = {
            route.request_type: route
            for route in (
                *groups.routes(self),
                *consumer_groups.routes(CONFIG, self),
                *group_listing.routes(self),
                *group_deletion.routes(self, self.view),
                *offsets.routes(self, self.view, None),
            )
        }

    def create_topic(self, topic_id):
        self.view.image.topics["orders"] = SimpleNamespace(
            name="orders", id=topic_id, partitions=[None]
        )

    def load(self, records):
        host = Host(self.clock, None, None, Random(len(records)))
        self.shard = GroupShard(host, CONFIG, self.view, Background(self.clock))
        for key, value in records:
            self.shard.replay(key, value)
        for _ in self.shard.finish_replay():
            pass
        self.journal = ManualJournal(records)
        self.shard.start(self.journal)

    def shard_for(self, key):
        if self.loading:
            raise ApiError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
        return self.shard

    def loaded(self):
        return [self.shard]

    async def send(self, request, version=3):
        """Returns the handler's task, once it has done all that it can do without waiting."""
        access = Authorizer(CONFIG, MetadataView()).access(ANONYMOUS, "10.0.0.1")
        call = SimpleNamespace(
            version=version,
            client_id="client",
            client_host="10.0.0.1",
            access=access,
            pace=Pace(self._long_requests, always_room),
        )

        async def answer():
            response = await self._routes[type(request)].handle(call, request)
            return decode_struct(type(response), version, encode_struct(response, version))

        task = asyncio.create_task(answer())
        for _ in range(10):
            await asyncio.sleep(0)
            self.clock.jump(0)
        return task

    async def ask(self, request, version=3):
        return (await self.send(request, version)).result()

    async def form(self, **fields):
        member_id = (await self.ask(join_request("alice", **fields))).member_id
        syncing = await self.send(sync_request(member_id, 1, {}))
        self.journal.commit()
        await syncing
        return member_id

    async def heartbeat(self, member_id):
        request = HeartbeatRequest(group_id=GROUP, member_id=member_id, generation_id=1)
        return (await self.ask(request)).error_code
