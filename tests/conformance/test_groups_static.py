"""Static members (KIP-345): a restart keeps the assignment, and fences the former process."""

import pytest

from ottla.protocol.errors import ErrorCode
from tests.harness.groups import Member


@pytest.fixture
def pair(group):
    return group.form(static(group, "leader"), static(group, "follower"))


def static(group, name, **fields):
    return Member(group, name, instance_id=f"{name}.host", **fields)


@pytest.mark.parametrize("version", range(5, 10))
def test_static_member_joins_at_once_under_its_instance_id(group, version):
    response = static(group, "alice").join(version)

    assert response.error_code == ErrorCode.NONE
    assert response.member_id.startswith("alice.host-")
    assert [member.group_instance_id for member in response.members] == ["alice.host"]


@pytest.mark.parametrize("version", range(5, 10))
def test_restarted_follower_keeps_its_assignment(pair, group, version):
    leader, former = pair
    restarted = static(group, "follower")

    response = restarted.join(version)

    assert restarted.id != former.id
    assert (response.generation_id, response.leader) == (leader.generation, leader.id)
    assert (response.members, response.skip_assignment) == ([], False)
    assert restarted.sync().assignment == b"follower"
    assert leader.heartbeat() == ErrorCode.NONE


@pytest.mark.parametrize("version", range(5, 9))
def test_restarted_leader_is_not_told_that_it_leads_before_version_9(pair, group, version):
    former, follower = pair
    restarted = static(group, "leader")

    response = restarted.join(version)

    assert (response.leader, response.members) == (former.id, [])
    assert restarted.sync().assignment == b"leader"
    assert follower.heartbeat() == ErrorCode.NONE


def test_restarted_leader_is_told_to_skip_the_assignment(pair, group):
    _, follower = pair
    restarted = static(group, "leader")

    response = restarted.join()

    assert (response.leader, response.skip_assignment) == (restarted.id, True)
    assert {member.member_id for member in response.members} == {restarted.id, follower.id}
    assert restarted.sync().assignment == b"leader"
    assert follower.heartbeat() == ErrorCode.NONE


def test_former_process_is_fenced(pair, group, new_topic):
    _, former = pair

    static(group, "follower").join()

    fenced = ErrorCode.FENCED_INSTANCE_ID
    assert former.heartbeat() == fenced
    assert former.sync().error_code == fenced
    assert former.join().error_code == fenced
    assert former.commit(new_topic(), 1) == fenced
    assert former.leave() == fenced
    assert former.heartbeat(group_instance_id=None) == ErrorCode.UNKNOWN_MEMBER_ID


def test_restart_fences_a_waiting_join(pair, group):
    former, follower = pair
    former.send_join()
    group.wait_for_state("PreparingRebalance")
    restarted = static(group, "leader")

    restarted.send_join()

    fenced = former.receive_join()
    assert (fenced.error_code, fenced.member_id) == (ErrorCode.FENCED_INSTANCE_ID, former.id)
    assert follower.join().leader == restarted.receive_join().member_id


def test_restart_while_the_leader_assigns_starts_the_rebalance_again(group):
    leader, former = static(group, "leader"), static(group, "follower")
    group.gather(leader, former)
    restarted = static(group, "follower")

    restarted.send_join()
    group.wait_for_state("PreparingRebalance")

    assert leader.sync({former.id: b"stale"}).error_code == ErrorCode.REBALANCE_IN_PROGRESS
    assert leader.join().generation_id == restarted.receive_join().generation_id == 3


def test_restart_that_changes_the_groups_protocol_causes_a_rebalance(group):
    group.form(static(group, "alice", protocols=["range", "sticky"]))

    response = static(group, "alice", protocols=["sticky", "range"]).join()

    assert (response.generation_id, response.protocol_name) == (2, "sticky")


def test_restart_with_new_metadata_alone_causes_none(pair, group):
    restarted = static(group, "follower")
    restarted.protocols["range"] = b"other topics"

    assert restarted.join().generation_id == pair[0].generation

    metadata = {member.member_id: member.member_metadata for member in group.describe().members}
    assert metadata[restarted.id] == b"other topics"


def test_instance_id_must_be_known_and_match(pair):
    leader, _ = pair

    assert leader.heartbeat(group_instance_id="nobody") == ErrorCode.UNKNOWN_MEMBER_ID
    assert leader.heartbeat(group_instance_id="follower.host") == ErrorCode.FENCED_INSTANCE_ID
    assert leader.heartbeat(group_instance_id=None) == ErrorCode.NONE


def test_id_given_to_a_dynamic_member_cannot_join_as_a_static_one(group):
    alice = Member(group, "alice")
    alice.ask_for_id()

    alice.instance_id = "alice.host"

    assert alice.join().error_code == ErrorCode.UNKNOWN_SERVER_ERROR
    assert group.member_ids() == set()


@pytest.mark.parametrize("version", range(3, 6))
def test_administrator_removes_a_member_by_its_instance_id(pair, group, version):
    leader, _ = pair

    errors = group.leave(("", "follower.host"), ("", "nobody"), version=version)

    assert errors == [ErrorCode.NONE, ErrorCode.UNKNOWN_MEMBER_ID]
    assert group.member_ids() == {leader.id}
    assert leader.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS


def test_absent_static_member_keeps_its_place_but_not_the_lead(group):
    absent, patient = group.form(static(group, "absent"), Member(group, "patient"))
    # Only now: alone in the group, it would be removed unless the other joined within that time.
    absent.join_fields["rebalance_timeout_ms"] = 200
    absent.send_join()
    group.wait_for_state("PreparingRebalance")
    assert patient.join().leader == absent.receive_join().leader == absent.id
    assert absent.sync().error_code == patient.sync().error_code == ErrorCode.NONE

    patient.protocols["range"] = b"changed"
    patient.join_fields["rebalance_timeout_ms"] = 200
    response = patient.join()

    assert response.leader == patient.id
    assert {member.member_id for member in response.members} == {absent.id, patient.id}
