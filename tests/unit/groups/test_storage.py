"""What is stored, what a new coordinator makes of it, and what happens when storing fails."""

from dataclasses import replace

import pytest

from ottla.groups.classic import Join
from ottla.groups.group import GroupState
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.offset_commit import OffsetCommitRequest
from tests.unit.groups.world import (
    GROUP,
    ORDERS,
    SESSION_MS,
    Client,
    World,
    error_of,
    join_request,
    position,
)

UNAVAILABLE = ErrorCode.COORDINATOR_NOT_AVAILABLE


@pytest.fixture
def world():
    return World()


def test_offset_record_has_kafkas_layout(world):
    Client(world, "tool").commit(5)

    ((key, value),) = world.log
    assert key == b"\x00\x01" + b"\x00\x07billing" + b"\x00\x06orders" + bytes(4)
    assert value == b"".join(
        [
            b"\x00\x04",
            (5).to_bytes(8),
            (3).to_bytes(4),
            b"\x05note",
            world.now.wall_ms.to_bytes(8),
            b"\x01\x00\x10" + (1).to_bytes(16),  # One tagged field: the topic id.
        ]
    )


def test_empty_group_record_has_kafkas_layout(world):
    world.form(Client(world, "alice"))[0].leave()

    key, value = world.log[-1]
    null = b"\xff\xff"
    assert key == b"\x00\x02" + b"\x00\x07billing"
    assert value == b"".join(
        [b"\x00\x03\x00\x08consumer", (2).to_bytes(4), null, null, (10**6).to_bytes(8), bytes(4)]
    )


def test_stable_group_and_offsets_survive_a_failover(world):
    alice, bob = world.form(Client(world, "alice"), Client(world, "bob", instance_id="b"))
    alice.commit(1)
    alice.commit(2)
    before = world.group.description()

    world.fail_over()

    assert world.group.description() == before
    assert world.coordinator.offsets.committed(GROUP) == position(2)
    assert (alice.heartbeat(), bob.heartbeat()) == (ErrorCode.NONE, ErrorCode.NONE)
    assert bob.join().leader == alice.id


def test_failover_gives_each_member_a_whole_session(world):
    world.form(Client(world, "alice"))
    world.wait(SESSION_MS - 1)

    world.fail_over()
    world.wait(SESSION_MS - 1)
    assert world.group.state is GroupState.STABLE

    world.wait(1)
    assert world.group.state is GroupState.EMPTY


def test_failover_during_a_rebalance_returns_to_the_stored_generation(world):
    (alice,) = world.form(Client(world, "alice"))
    assert alice.join().generation_id == 2

    world.fail_over()

    assert alice.sync().error_code == ErrorCode.ILLEGAL_GENERATION
    assert alice.join().generation_id == 2


def test_static_members_new_id_survives_a_failover(world):
    (former,) = world.form(Client(world, "alice", instance_id="a"))
    restarted = Client(world, "alice", instance_id="a")
    restarted.join(version=9)

    world.fail_over()

    assert world.group.leader_id == restarted.id
    assert restarted.sync().assignment == b"alice"
    assert former.heartbeat() == ErrorCode.UNKNOWN_MEMBER_ID


def test_group_loaded_over_the_size_limit_sheds_the_last_to_rejoin(world):
    alice, bob, carol = world.form(*(Client(world, name) for name in ("alice", "bob", "carol")))
    world.config = replace(world.config, group_max_size=2)

    world.fail_over()
    assert alice.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS
    carol.join()
    bob.join()

    assert alice.join().error_code == ErrorCode.GROUP_MAX_SIZE_REACHED
    assert bob.generation == carol.generation == 2


def test_replay_honours_tombstones_and_skips_other_kinds_of_record(world):
    Client(world, "tool").commit(5)
    world.fail_over()
    assert world.group.state is GroupState.EMPTY

    world.log += [(b"\x00\x0ba share group", b"\x00\x00?"), (world.log[0][0], None)]
    world.fail_over()

    assert (world.group, world.coordinator.offsets.committed(GROUP)) == (None, {})


def test_refused_commit_changes_nothing(world):
    (alice,) = world.form(Client(world, "alice"))
    alice.commit(1)

    world.refusal = UNAVAILABLE

    assert alice.commit(2) == UNAVAILABLE
    assert world.coordinator.offsets.committed(GROUP) == position(1)


def test_commit_that_would_repeat_a_huge_group_id_is_refused_before_it_is_encoded(world):
    request = OffsetCommitRequest(group_id="g" * 32_000)
    offsets = {ORDERS._replace(partition=index): position(1)[ORDERS] for index in range(4000)}

    error = error_of(lambda: world.coordinator.commit(request, offsets, world.now))

    assert (error, world.log) == (ErrorCode.UNKNOWN_SERVER_ERROR, [])


def test_assignment_that_cannot_be_stored_reaches_no_one(world):
    leader, follower = Client(world, "leader"), Client(world, "follower")
    leader.join()
    follower.join()
    world.wait(0)
    follower.sync()

    world.refusal = UNAVAILABLE
    leader.sync({follower.id: b"work"})

    assert leader.synced == follower.synced
    assert (follower.synced.error_code, follower.synced.assignment) == (UNAVAILABLE, b"")
    assert world.group.state is GroupState.PREPARING_REBALANCE


def test_restart_that_cannot_be_stored_fences_no_one(world):
    (former,) = world.form(Client(world, "alice", instance_id="a"))
    before = world.group.description()

    world.refusal = UNAVAILABLE
    response = Client(world, "changed", instance_id="a").join(version=9)

    assert (response.error_code, response.member_id) == (UNAVAILABLE, "")
    assert (world.group.description(), world.group.leader_id) == (before, former.id)
    assert former.heartbeat() == ErrorCode.NONE


def test_deletion_that_cannot_be_stored_is_tried_again(world):
    (alice,) = world.form(Client(world, "alice"))
    interval_ms = world.config.offsets_retention_check_interval_ms

    world.refusal = UNAVAILABLE
    assert alice.leave() == ErrorCode.NONE
    world.wait(interval_ms)
    assert world.group.state is GroupState.EMPTY

    world.refusal = None
    world.wait(interval_ms)
    world.fail_over()
    assert world.group is None


def test_static_member_returns_to_a_full_group():
    world = World(group_max_size=1)
    world.form(Client(world, "alice", instance_id="a"))

    assert Client(world, "alice", instance_id="a").join(version=9).generation_id == 1


@pytest.mark.parametrize("keeps_its_id", [True, False])
def test_what_a_returning_member_says_is_stored_without_a_rebalance(world, keeps_its_id):
    _, former = world.form(Client(world, "alice"), Client(world, "bob", instance_id="b"))
    timeouts = {"session_timeout_ms": 7000, "rebalance_timeout_ms": 8000}
    request = join_request("bob", former.id if keeps_its_id else "", "b", **timeouts)
    replies = []

    world.coordinator.join(
        Join(request, 9, "renamed", "/moved", next(world.uuids)), replies.append, world.now
    )
    world.fail_over()

    member = world.group.members.of_instance("b")
    assert [(each.generation_id, each.member_id) for each in replies] == [(1, member.id)]
    assert (member.client_id, member.client_host) == ("renamed", "/moved")
    assert member.assignment == b"bob"
    assert (member.session_timeout_ms, member.rebalance_timeout_ms) == (7000, 8000)
