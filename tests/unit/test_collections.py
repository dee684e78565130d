"""State that grows with a cluster's users gives the garbage collector nothing more to visit."""

import gc
import weakref

import pytest

from ottla.groups.classic import Join
from ottla.groups.consumer.protocol import Beat
from ottla.log.producers import Producers
from ottla.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from ottla.protocol.messages.leave_group import MemberIdentity
from ottla.protocol.messages.offset_commit import OffsetCommitRequest
from ottla.protocol.records import build_batch, read_header
from ottla.transactions.state import Transaction
from tests.unit.groups.broker import Broker
from tests.unit.groups.world import World, join_request, position

COUNT = 1000


def tracked_objects():
    gc.collect()
    gc.collect()  # A tuple of tuples is let go of one level at a time.
    return len(gc.get_objects())


def assert_untracked(add):
    add(0)  # Whatever is made on first use.
    before = tracked_objects()
    for number in range(1, COUNT):
        add(number)
    assert tracked_objects() - before < COUNT / 10


def join_and_leave_classic(world, group_id):
    request, replies = join_request("alice"), []
    request.group_id = group_id
    world.coordinator.join(
        Join(request, 3, "c", "/h", next(world.uuids)), replies.append, world.now
    )
    world.wait(0)
    world.coordinator.leave(group_id, [MemberIdentity(member_id=replies[0].member_id)], world.now)


def join_and_leave_consumers(world, group_id):
    for epoch in (0, -1):
        request = ConsumerGroupHeartbeatRequest(
            group_id=group_id, member_id="m", member_epoch=epoch, subscribed_topic_names=["orders"]
        )
        world.coordinator.consumer_heartbeat(Beat(request, "c", "/h"), world.now)


@pytest.mark.parametrize("history", [None, join_and_leave_classic, join_and_leave_consumers])
def test_groups_without_members_and_their_offsets(history):
    world = World()

    def add(number):
        if history is not None:
            history(world, str(number))
        world.coordinator.commit(OffsetCommitRequest(group_id=str(number)), position(5), world.now)

    assert_untracked(add)
    before = tracked_objects()
    former = world.coordinator
    world.fail_over()

    assert tracked_objects() - before < COUNT / 10
    assert world.coordinator.groups.vacant == former.groups.vacant
    assert len(former.groups.vacant) == COUNT


def test_producers_of_a_partition():
    producers = Producers()

    assert_untracked(lambda n: producers.note(read_header(build_batch([(b"", b"")], 0, n, 0, 0))))


def test_transactional_ids():
    known = []

    assert_untracked(lambda number: known.append(Transaction("id", number, 0, 1, partitions=())))


def test_stopped_shard_frees_its_offsets_without_a_collection():
    broker = Broker()
    offsets = weakref.ref(broker.shard._coordinator.offsets)

    broker.shard.stop()
    broker.clock.jump(0)

    assert offsets() is None
