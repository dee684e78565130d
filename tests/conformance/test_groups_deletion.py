"""DeleteGroups and OffsetDelete."""

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.offset_delete import OffsetDeleteRequest
from tests.harness.groups import ClassicConsumer, Consumer, Member
from tests.harness.topics import create_topic
from tests.harness.wire import WireClient


@pytest.fixture(scope="module")
def topics(bootstrap):
    with WireClient(bootstrap) as client:
        return create_topic(client, partitions=2), create_topic(client, partitions=2)


@pytest.fixture(params=["classic", "consumer", "pattern"])
def subscribe(request, group, topics):
    """Adds a member for the first topic, and returns how to make it leave."""

    def subscribe():
        if request.param == "classic":
            return ClassicConsumer(group, topics[0]).rejoin().leave
        member = Consumer(group, topics[0])
        if request.param == "pattern":
            member = Consumer(group, subscribed_topic_regex=topics[0].name)
        group.settle(member, partitions=2)
        return lambda: member.send(member_epoch=-1)

    return subscribe


@pytest.mark.parametrize("version", range(4))
def test_group_goes_with_its_offsets(group, topics, version):
    group.commit(topics[0], {0: 5})

    assert group.delete(version) == ErrorCode.NONE

    assert group.offsets(topics[0]) == {0: -1}
    assert group.delete(version) == ErrorCode.GROUP_ID_NOT_FOUND


def test_group_with_members_stays(group, topics, subscribe):
    group.commit(topics[0], {0: 5})
    leave = subscribe()

    assert group.delete() == ErrorCode.NON_EMPTY_GROUP
    assert group.offsets(topics[0]) == {0: 5}

    leave()
    assert group.delete() == ErrorCode.NONE
    assert group.describe(version=6).error_code == ErrorCode.GROUP_ID_NOT_FOUND
    assert group.describe_consumers().error_code == ErrorCode.GROUP_ID_NOT_FOUND


def test_offsets_go_unless_a_member_subscribes_to_their_topic(group, topics, subscribe):
    used, unused = topics
    for topic in topics:
        group.commit(topic, {0: 5, 1: 6})
    subscribe()

    answer = group.delete_offsets({used.name: [0], unused.name: [0, 9], "absent": [0]})

    assert answer == (
        ErrorCode.NONE,
        {
            (used.name, 0): ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC,
            (unused.name, 0): ErrorCode.NONE,
            (unused.name, 9): ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
            ("absent", 0): ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        },
    )
    assert [group.offsets(topic, [0, 1]) for topic in topics] == [{0: 5, 1: 6}, {0: -1, 1: 6}]


def test_offsets_of_a_group_that_is_missing_or_not_understood(group, topics):
    asked = {topics[0].name: [0]}
    assert group.delete_offsets(asked) == (ErrorCode.GROUP_ID_NOT_FOUND, {})
    assert group.request(OffsetDeleteRequest()).error_code == ErrorCode.INVALID_GROUP_ID

    group.form(Member(group, "worker"))

    assert group.delete_offsets(asked) == (ErrorCode.NON_EMPTY_GROUP, {})
