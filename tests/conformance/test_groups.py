"""The classic group protocol with dynamic members."""

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.join_group import JoinGroupRequest
from ottla.protocol.messages.leave_group import LeaveGroupRequest
from ottla.protocol.messages.sync_group import SyncGroupRequest
from tests.harness.groups import Member
from tests.harness.waiting import wait_until


@pytest.fixture
def pair(group):
    return group.form(Member(group, "leader"), Member(group, "follower"))


@pytest.mark.parametrize("version", JoinGroupRequest.VERSIONS)
def test_first_member_leads_the_first_generation(group, version):
    response = Member(group, "alice", protocols=["range", "sticky"]).join(version)

    assert response.error_code == ErrorCode.NONE
    assert response.generation_id == 1
    assert response.member_id.startswith("alice-")
    assert response.leader == response.member_id
    assert response.protocol_name == "range"
    assert response.protocol_type == ("test" if version >= 7 else None)
    assert not response.skip_assignment
    assert [(m.member_id, m.group_instance_id, m.metadata) for m in response.members] == [
        (response.member_id, None, b"alice:range")
    ]


@pytest.mark.parametrize("version", range(4, 10))
def test_new_member_is_first_given_an_id(group, version):
    alice = Member(group, "alice")

    response = alice.connection.request(alice.join_request(), version)

    assert response.error_code == ErrorCode.MEMBER_ID_REQUIRED
    assert response.member_id.startswith("alice-")
    assert (response.generation_id, response.leader, response.members) == (-1, "", [])
    assert response.protocol_name == (None if version >= 7 else "")
    group.wait_for_state("Empty")
    assert group.member_ids() == set()


def test_rebalance_waits_for_everyone_and_tells_only_the_leader_who_is_there(group):
    (alice,) = group.form(Member(group, "alice"))
    bob = Member(group, "bob")

    bob.send_join()
    group.wait_for_state("PreparingRebalance")
    assert alice.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS
    assert alice.sync().error_code == ErrorCode.REBALANCE_IN_PROGRESS
    assert not bob.connection.has_reply()
    led, followed = alice.join(), bob.receive_join()

    assert (led.generation_id, led.leader) == (2, alice.id)
    assert (followed.generation_id, followed.leader) == (2, alice.id)
    assert {m.member_id: m.metadata for m in led.members} == {
        alice.id: b"alice:range",
        bob.id: b"bob:range",
    }
    assert followed.members == []


def test_members_vote_among_the_protocols_that_all_support(group):
    members = group.form(
        Member(group, "alice", protocols=["range", "sticky"]),
        Member(group, "bob", protocols=["mine", "sticky", "range"]),
        Member(group, "carol", protocols=["sticky", "range"]),
    )

    assert [member.protocol_name for member in members] == ["sticky"] * 3


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"session_timeout_ms": 99}, ErrorCode.INVALID_SESSION_TIMEOUT),
        ({"session_timeout_ms": 1_800_001}, ErrorCode.INVALID_SESSION_TIMEOUT),
        ({"protocol_type": ""}, ErrorCode.INCONSISTENT_GROUP_PROTOCOL),
        ({"protocols": []}, ErrorCode.INCONSISTENT_GROUP_PROTOCOL),
    ],
)
def test_bad_first_join_is_refused(group, fields, error):
    response = Member(group, "alice", **fields).join(version=3)

    assert (response.error_code, response.member_id, response.generation_id) == (error, "", -1)
    assert group.member_ids() == set()


@pytest.mark.parametrize("fields", [{"protocol_type": "connect"}, {"protocols": ["sticky"]}])
def test_stranger_to_the_protocol_does_not_disturb_the_group(group, pair, fields):
    response = Member(group, "stranger", **fields).join(version=3)

    assert response.error_code == ErrorCode.INCONSISTENT_GROUP_PROTOCOL
    assert pair[0].heartbeat() == ErrorCode.NONE


def test_empty_group_takes_any_protocol_and_counts_on(group):
    (alice,) = group.form(Member(group, "alice"))
    alice.leave()

    response = Member(group, "bob", protocol_type="connect", protocols=["other"]).join()

    assert (response.protocol_type, response.protocol_name) == ("connect", "other")
    assert response.generation_id == 3


@pytest.mark.parametrize("group_exists", [False, True])
def test_made_up_member_is_unknown(group, group_exists):
    if group_exists:
        group.form(Member(group, "alice"))
    ghost = Member(group, "ghost")
    ghost.id, ghost.generation, ghost.protocol_name = "ghost-1", 1, "range"

    joined = ghost.join()

    assert (joined.error_code, joined.member_id) == (ErrorCode.UNKNOWN_MEMBER_ID, "ghost-1")
    assert ghost.sync().error_code == ErrorCode.UNKNOWN_MEMBER_ID
    assert ghost.heartbeat() == ErrorCode.UNKNOWN_MEMBER_ID
    assert ghost.leave(version=2) == ErrorCode.UNKNOWN_MEMBER_ID
    assert ghost.leave() == ErrorCode.UNKNOWN_MEMBER_ID


def requests_about(group_id):
    return [
        JoinGroupRequest(group_id=group_id, session_timeout_ms=10_000),
        SyncGroupRequest(group_id=group_id, protocol_type="test", protocol_name="range"),
        HeartbeatRequest(group_id=group_id),
        LeaveGroupRequest(group_id=group_id),
    ]


def test_members_need_a_group_id(client):
    errors = [client.request(request).error_code for request in requests_about("")]

    assert errors == [ErrorCode.INVALID_GROUP_ID] * 4


def test_other_brokers_are_not_the_coordinator(client, group):
    other = client.at(client.other_than(group.address))

    errors = [other.request(request).error_code for request in requests_about(group.id)]

    assert errors == [ErrorCode.NOT_COORDINATOR] * 4


def test_follower_that_joins_again_unchanged_causes_no_rebalance(pair):
    leader, follower = pair

    response = follower.join()

    assert (response.generation_id, response.leader) == (leader.generation, leader.id)
    assert leader.heartbeat() == ErrorCode.NONE


def test_leader_that_joins_again_causes_a_rebalance(group, pair):
    leader, follower = pair
    generation = leader.generation

    leader.send_join()
    group.wait_for_state("PreparingRebalance")

    assert follower.join().generation_id == leader.receive_join().generation_id == generation + 1


def test_follower_with_new_metadata_causes_a_rebalance(group, pair):
    leader, follower = pair

    follower.protocols["range"] = b"\xff\x00 any bytes"
    follower.send_join()
    group.wait_for_state("PreparingRebalance")

    metadata = {member.member_id: member.metadata for member in leader.join().members}
    assert metadata[follower.id] == b"\xff\x00 any bytes"


def test_leader_that_missed_its_join_reply_gets_it_again(group):
    alice = Member(group, "alice")

    assert alice.join() == alice.join()


@pytest.mark.parametrize("version", SyncGroupRequest.VERSIONS)
def test_sync_hands_out_the_leaders_assignment(group, version):
    leader, early, late = (Member(group, name) for name in ("leader", "early", "late"))
    group.gather(leader, early, late)

    early.send_sync(version=version)
    assert leader.heartbeat() == ErrorCode.NONE
    assert not early.connection.has_reply()
    led = leader.sync({early.id: b"\x00\xff", late.id: b"late", "nobody": b"lost"}, version)
    responses = [led, early.connection.receive(), late.sync(version=version)]

    assert [each.error_code for each in responses] == [ErrorCode.NONE] * 3
    assert [each.assignment for each in responses] == [b"", b"\x00\xff", b"late"]
    protocol = ("test", "range") if version >= 5 else (None, None)
    assert {(each.protocol_type, each.protocol_name) for each in responses} == {protocol}


def test_stable_group_ignores_a_second_assignment(pair):
    leader, _ = pair

    assert leader.sync({leader.id: b"more"}).assignment == b"leader"


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"generation_id": 1}, ErrorCode.ILLEGAL_GENERATION),
        ({"protocol_type": "connect"}, ErrorCode.INCONSISTENT_GROUP_PROTOCOL),
        ({"protocol_name": "sticky"}, ErrorCode.INCONSISTENT_GROUP_PROTOCOL),
        ({"protocol_name": None}, ErrorCode.INCONSISTENT_GROUP_PROTOCOL),
    ],
)
def test_bad_sync_is_refused(pair, fields, error):
    response = pair[1].sync(**fields)

    assert (response.error_code, response.assignment) == (error, b"")
    assert (response.protocol_type, response.protocol_name) == (None, None)


def test_newcomer_ends_the_wait_for_an_assignment(group):
    leader, follower = Member(group, "leader"), Member(group, "follower")
    group.gather(leader, follower)

    follower.send_sync()
    Member(group, "newcomer").send_join()

    assert follower.connection.receive().error_code == ErrorCode.REBALANCE_IN_PROGRESS


def test_assignment_too_large_to_store_fails_and_restarts_the_rebalance(group):
    alice = Member(group, "alice")
    alice.protocols["range"] = bytes(2 << 20)
    alice.join()

    response = alice.sync({alice.id: bytes(99 << 20)})

    assert (response.error_code, response.assignment) == (ErrorCode.UNKNOWN_SERVER_ERROR, b"")
    group.wait_for_state("PreparingRebalance")
    alice.protocols["range"] = b"less"
    assert alice.join().generation_id == 2
    assert alice.sync({alice.id: b"less"}).assignment == b"less"


@pytest.mark.parametrize("version", HeartbeatRequest.VERSIONS)
def test_heartbeat_checks_the_member_before_the_generation(group, version):
    (alice,) = group.form(Member(group, "alice"))

    assert alice.heartbeat(version) == ErrorCode.NONE
    assert alice.heartbeat(version, generation_id=9) == ErrorCode.ILLEGAL_GENERATION
    assert alice.heartbeat(version, generation_id=9, member_id="x") == ErrorCode.UNKNOWN_MEMBER_ID


@pytest.mark.parametrize("version", LeaveGroupRequest.VERSIONS)
def test_leader_leaves_and_the_follower_takes_over(pair, version):
    leader, follower = pair

    assert leader.leave(version) == ErrorCode.NONE

    assert leader.heartbeat() == ErrorCode.UNKNOWN_MEMBER_ID
    assert follower.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS
    response = follower.join()
    assert response.leader == follower.id
    assert [member.member_id for member in response.members] == [follower.id]


def test_each_leaver_gets_its_own_answer(group, pair):
    leader, follower = pair

    errors = group.leave((leader.id, None), ("ghost", None), ("", None), (follower.id, None))

    unknown = ErrorCode.UNKNOWN_MEMBER_ID
    assert errors == [ErrorCode.NONE, unknown, unknown, ErrorCode.NONE]
    assert group.describe().group_state == "Empty"


def test_removal_answers_a_waiting_join(group, pair):
    leader, _ = pair
    leader.send_join()
    group.wait_for_state("PreparingRebalance")

    leader.leave()

    response = leader.receive_join()
    assert (response.error_code, response.member_id) == (ErrorCode.UNKNOWN_MEMBER_ID, "")


def test_rebalance_waits_for_a_member_that_has_only_its_id(group):
    (alice,) = group.form(Member(group, "alice"))
    pending = Member(group, "pending")
    pending.ask_for_id()

    alice.send_join()
    group.wait_for_state("PreparingRebalance")
    assert pending.leave() == ErrorCode.NONE

    assert len(alice.receive_join().members) == 1


def test_unused_id_expires(group):
    (alice,) = group.form(Member(group, "alice"))
    pending = Member(group, "pending", session_timeout_ms=200)
    pending.ask_for_id()

    assert len(alice.join().members) == 1
    assert pending.join().error_code == ErrorCode.UNKNOWN_MEMBER_ID


def test_silent_member_is_removed_when_its_session_ends(group):
    alice, silent = Member(group, "alice"), Member(group, "silent", session_timeout_ms=200)
    group.form(alice)
    silent.send_join(version=3)
    group.wait_for_size(2)
    alice.join()
    silent.receive_join()

    wait_until(lambda: alice.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS, "a rebalance")

    assert group.member_ids() == {alice.id}
    assert silent.heartbeat() == ErrorCode.UNKNOWN_MEMBER_ID


def test_member_that_never_syncs_is_removed_after_the_rebalance_timeout(group):
    alice = Member(group, "alice", rebalance_timeout_ms=200)
    alice.join()

    wait_until(lambda: alice.heartbeat() == ErrorCode.UNKNOWN_MEMBER_ID, "its removal")

    assert group.describe().group_state == "Empty"


def test_member_that_does_not_rejoin_is_left_behind_after_the_rebalance_timeout(group):
    # The group's timeout is its members' longest, so it is short only once this one has left.
    patient, absent = group.form(
        Member(group, "patient"), Member(group, "absent", rebalance_timeout_ms=200)
    )

    patient.leave()

    wait_until(lambda: absent.heartbeat() == ErrorCode.UNKNOWN_MEMBER_ID, "its removal")
    assert group.describe().group_state == "Empty"


@pytest.mark.safer
def test_longest_client_id_still_makes_a_member_id_that_fits_a_string(group):
    (member,) = group.form(Member(group, "x" * 32_767))

    assert group.member_ids() == {member.id}


@pytest.mark.safer
def test_join_that_is_sent_again_frees_the_first_connection(group, pair):
    leader, follower = pair
    leader.send_join()
    group.wait_for_state("PreparingRebalance")
    first_connection = leader.connection

    leader.reconnect()
    leader.send_join()

    assert first_connection.receive().error_code == ErrorCode.REBALANCE_IN_PROGRESS
    assert follower.join().generation_id == leader.receive_join().generation_id
