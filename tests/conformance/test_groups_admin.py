"""ListGroups and DescribeGroups."""

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.describe_groups import DescribeGroupsRequest
from ottla.protocol.messages.list_groups import ListGroupsRequest
from tests.harness.groups import Group, Member
from tests.harness.waiting import wait_until

NOT_ASKED = -(1 << 31)


def listed(group, version=None, address=None, **filters):
    """This group's entries in one broker's list, once that broker has loaded all of its groups."""

    def ask():
        connection = group.client.at(address or group.address)
        response = connection.request(ListGroupsRequest(**filters), version)
        return response.error_code != ErrorCode.COORDINATOR_LOAD_IN_PROGRESS and response

    response = wait_until(ask, "a list of groups")
    assert response.error_code == ErrorCode.NONE
    return [each for each in response.groups if each.group_id == group.id]


@pytest.mark.parametrize("version", DescribeGroupsRequest.VERSIONS)
def test_stable_group_is_described_in_full(group, version):
    (alice,) = group.form(Member(group, "alice", instance_id="alice.host"))

    described = group.describe(version)

    assert (described.error_code, described.error_message) == (ErrorCode.NONE, None)
    assert (described.group_id, described.group_state) == (group.id, "Stable")
    assert (described.protocol_type, described.protocol_data) == ("test", "range")
    assert described.authorized_operations == NOT_ASKED
    (member,) = described.members
    assert (member.member_id, member.client_id) == (alice.id, "alice")
    assert member.group_instance_id == ("alice.host" if version >= 4 else None)
    assert member.client_host == "/127.0.0.1"
    assert (member.member_metadata, member.member_assignment) == (b"alice:range", b"alice")


def test_description_follows_the_group_through_its_states(group):
    def seen():
        described = group.describe()
        assert (described.protocol_type, described.protocol_data) == ("test", "")
        assert not any(member.member_metadata for member in described.members)
        return described.group_state, sorted(m.member_assignment for m in described.members)

    alice, bob = Member(group, "alice"), Member(group, "bob")
    alice.join()
    group.wait_for_size(1)
    assert seen() == ("CompletingRebalance", [b""])

    alice.sync({alice.id: b"work"})
    bob.send_join()
    group.wait_for_size(2)
    assert seen() == ("PreparingRebalance", [b"", b"work"])

    group.leave((alice.id, None), (bob.id, None))
    assert seen() == ("Empty", [])


@pytest.mark.parametrize("version", DescribeGroupsRequest.VERSIONS)
def test_unknown_group_is_dead(group, version):
    described = group.describe(version)

    assert (described.group_id, described.group_state, described.members) == (group.id, "Dead", [])
    assert (described.error_code, described.error_message) == (
        (ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group.id} not found.")
        if version >= 6
        else (ErrorCode.NONE, None)
    )


@pytest.mark.parametrize("version", range(3, 7))
def test_every_operation_is_allowed_without_an_authorizer(group, version):
    group.form(Member(group, "alice"))

    described = group.describe(version, include_authorized_operations=True)

    assert described.authorized_operations == 0b1101_0100_1000


def test_each_group_in_a_request_gets_its_own_answer(client, group):
    group.form(Member(group, "alice"))
    candidates = (Group(client, f"{group.id}-{n}") for n in range(100))
    elsewhere = next(each for each in candidates if each.address != group.address)

    response = group.request(DescribeGroupsRequest(groups=[elsewhere.id, group.id]))

    assert {each.group_id: (each.error_code, each.group_state) for each in response.groups} == {
        elsewhere.id: (ErrorCode.NOT_COORDINATOR, ""),
        group.id: (ErrorCode.NONE, "Stable"),
    }


@pytest.mark.parametrize("version", ListGroupsRequest.VERSIONS)
def test_group_is_listed_by_its_coordinator_alone(client, group, version):
    group.form(Member(group, "alice"))

    (entry,) = listed(group, version)

    assert entry.protocol_type == "test"
    assert entry.group_state == ("Stable" if version >= 4 else "")
    assert entry.group_type == ("classic" if version >= 5 else "")
    for address in set(client.brokers().values()) - {group.address}:
        assert listed(group, version, address) == []


@pytest.mark.parametrize(
    ("filters", "matches"),
    [
        ({"states_filter": ["Empty", " STABLE "]}, True),
        ({"states_filter": ["Empty", "nonsense"]}, False),
        ({"types_filter": ["Classic"]}, True),
        ({"types_filter": ["consumer", "nonsense"]}, False),
        ({"states_filter": ["Stable"], "types_filter": ["consumer"]}, False),
    ],
)
def test_filters_ignore_case_and_must_all_match(group, filters, matches):
    group.form(Member(group, "alice"))

    assert bool(listed(group, **filters)) == matches


def test_group_with_nothing_but_offsets_is_empty(group, new_topic):
    group.commit(new_topic(), {0: 1})

    (entry,) = listed(group)

    assert (entry.protocol_type, entry.group_state, entry.group_type) == ("", "Empty", "classic")
    assert (group.describe().group_state, group.describe().protocol_type) == ("Empty", "")
