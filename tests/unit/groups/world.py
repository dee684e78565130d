"""A coordinator on a list for a log and a number for a clock, with clients to drive it."""

import itertools
from dataclasses import replace
from uuid import UUID

from ottla.config import BrokerConfig
from ottla.groups.classic import Join
from ottla.groups.coordinator import Coordinator
from ottla.groups.deadlines import Now
from ottla.groups.offsets import CommittedOffset, TopicPartition
from ottla.metadata.image import ClusterImage
from ottla.metadata.records import TopicCreated, TopicDeleted
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from ottla.protocol.messages.leave_group import MemberIdentity
from ottla.protocol.messages.offset_commit import OffsetCommitRequest
from ottla.protocol.messages.sync_group import (
    SyncGroupRequest,
    SyncGroupRequestAssignment,
    SyncGroupResponse,
)

GROUP = "billing"
ORDERS = TopicPartition("orders", 0)
ORDERS_ID = UUID(int=1)
SESSION_MS = 10_000
REBALANCE_MS = 60_000
CONFIG = replace(BrokerConfig.from_properties({}), group_initial_rebalance_delay_ms=0)


def error_of(action):
    try:
        action()
    except ApiError as error:
        return error.code
    return ErrorCode.NONE


def join_request(name, member_id="", instance_id=None, protocols=("range",), **fields):
    return JoinGroupRequest(
        group_id=GROUP,
        member_id=member_id,
        group_instance_id=instance_id,
        protocol_type="consumer",
        protocols=[JoinGroupRequestProtocol(name=p, metadata=name.encode()) for p in protocols],
        **{"session_timeout_ms": SESSION_MS, "rebalance_timeout_ms": REBALANCE_MS} | fields,
    )


def sync_request(member_id, generation, assignments):
    return SyncGroupRequest(
        group_id=GROUP,
        member_id=member_id,
        generation_id=generation,
        assignments=[
            SyncGroupRequestAssignment(member_id=assignee, assignment=assignment)
            for assignee, assignment in assignments.items()
        ],
    )


def position(offset):
    return {
        ORDERS: CommittedOffset(
            ORDERS_ID, offset, leader_epoch=3, metadata="note", committed_at_ms=10**6
        )
    }


class World:
    def __init__(self, **settings):
        self.config = replace(CONFIG, **settings)
        self.ms = 0
        self.log = []
        self.image = ClusterImage()
        self.refusal = None
        self.appends_before_refusal = 0
        self.uuids = (UUID(int=n) for n in itertools.count(1))
        self.fail_over()

    @property
    def now(self):
        return Now(self.ms, wall_ms=1_000_000 + self.ms)

    @property
    def group(self):
        return self.coordinator.group(GROUP)

    def fail_over(self):
        self.coordinator = Coordinator(self.config, self._append, lambda: self.image)
        for key, value in self.log:
            self.coordinator.replay(key, value)
        for _ in self.coordinator.finish_replay(lambda: self.now):
            pass
        self.coordinator.resume(self.now)

    def compact(self, random):
        """Clean the log up to some point, with or without the tombstones."""
        end, keeps_tombstones = random.randint(0, len(self.log)), random.random() < 0.5
        last = {key: at for at, (key, _) in enumerate(self.log[:end])}
        self.log[:end] = [
            (key, value)
            for at, (key, value) in enumerate(self.log[:end])
            if last[key] == at and (keeps_tombstones or value is not None)
        ]

    def create_topic(self, name, size=1):
        topic_id = next(self.uuids)
        self.image.apply(TopicCreated(topic_id, name, {}, [None] * size, topic_id))
        self.coordinator.topics_changed([name], [], self.now)
        return topic_id

    def delete_topic(self, name):
        topic_id = self.image.topics[name].id
        self.image.apply(TopicDeleted(topic_id))
        self.coordinator.topics_changed([], [topic_id], self.now)

    def wait(self, duration_ms):
        until_ms = self.ms + duration_ms
        while (due_ms := self.coordinator.next_check_ms()) is not None and due_ms <= until_ms:
            self.ms = max(self.ms, due_ms)
            self.coordinator.expire(self.now)
        self.ms = until_ms

    def form(self, *clients):
        """Make a stable group, led by the first, in which each is assigned its own name."""
        for client in clients:
            client.join()
        self.wait(self.config.group_initial_rebalance_delay_ms * 2)
        for client in clients:
            client.sync({each.id: each.name.encode() for each in clients})
        return clients

    def _append(self, records, producer=None):
        if self.appends_before_refusal:
            self.appends_before_refusal -= 1
        elif self.refusal is not None:
            raise ApiError(self.refusal)
        self.log += records


class Client:
    """`joined` and `synced` hold the reply to its latest request, or None while that waits."""

    def __init__(self, world, name, **join_fields):
        self.world = world
        self.name = name
        self.join_fields = join_fields
        self.id = ""
        self.generation = -1
        self.joined = self.synced = None
        self.unanswered = 0

    def join(self, version=3):
        self.joined = None
        self.unanswered += 1
        request = join_request(self.name, self.id, **self.join_fields)
        join = Join(request, version, self.name, "/10.0.0.1", next(self.world.uuids))
        self.world.coordinator.join(join, self._on_joined, self.world.now)
        return self.joined

    def sync(self, assignments=None):
        self.synced = None
        self.unanswered += 1
        request = sync_request(self.id, self.generation, assignments or {})
        try:
            self.world.coordinator.sync(request, self._on_synced, self.world.now)
        except ApiError as error:
            self._on_synced(SyncGroupResponse(error_code=error.code))
        return self.synced

    def heartbeat(self):
        request = HeartbeatRequest(group_id=GROUP, member_id=self.id, generation_id=self.generation)
        return error_of(lambda: self.world.coordinator.heartbeat(request, self.world.now))

    def leave(self):
        identity = MemberIdentity(member_id=self.id)
        return self.world.coordinator.leave(GROUP, [identity], self.world.now)[0]

    def commit(self, offset):
        request = OffsetCommitRequest(
            group_id=GROUP, member_id=self.id, generation_id_or_member_epoch=self.generation
        )
        coordinator = self.world.coordinator
        return error_of(lambda: coordinator.commit(request, position(offset), self.world.now))

    def _on_joined(self, response):
        self.unanswered -= 1
        self.joined = response
        if response.error_code in (ErrorCode.NONE, ErrorCode.MEMBER_ID_REQUIRED):
            self.id, self.generation = response.member_id, response.generation_id

    def _on_synced(self, response):
        self.unanswered -= 1
        self.synced = response
