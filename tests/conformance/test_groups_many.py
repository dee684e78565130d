"""Admin requests about hundreds of groups at once, and listings that are asked for again."""

from types import SimpleNamespace

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.delete_groups import DeleteGroupsRequest
from ottla.protocol.messages.describe_groups import DescribeGroupsRequest
from ottla.protocol.messages.list_groups import ListGroupsRequest
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest
from tests.harness.groups import Consumer, Group, Member, fetch_group

OK = ErrorCode.NONE


def test_each_group_of_a_long_request_gets_its_own_answer(group, new_topic):
    topic, ids = new_topic(), [f"{group.id}-{number}" for number in range(450)]
    # Sent to one broker, which refuses the groups that it does not coordinate.
    codes = {
        each: Group.commit(SimpleNamespace(id=each, request=group.request), topic, {0: number})[0]
        for number, each in enumerate(ids)
    }
    own = [each for each in ids if codes[each] == OK]
    assert own

    described = group.request(DescribeGroupsRequest(groups=ids)).groups
    fetched = group.request(OffsetFetchRequest(groups=[fetch_group(each) for each in ids])).groups
    deleted = group.request(DeleteGroupsRequest(groups_names=ids)).results

    for answers in (described, fetched, deleted):
        assert sorted((each.group_id, each.error_code) for each in answers) == sorted(codes.items())
    assert {
        each.group_id: each.topics[0].partitions[0].committed_offset
        for each in fetched
        if each.topics
    } == {each: ids.index(each) for each in own}


def test_listing_follows_every_change_of_a_group(group, new_topic):
    def listed(**filters):
        groups = group.request(ListGroupsRequest(**filters)).groups
        return [
            (each.group_state, each.protocol_type, each.group_type.lower())
            for each in groups
            if each.group_id == group.id
        ]

    topic = new_topic()
    assert listed() == []
    group.commit(topic, {0: 1})
    assert listed() == [("Empty", "", "classic")]
    assert listed(states_filter=["Stable"]) == []
    (member,) = group.form(Member(group, "alice"))
    assert listed() == listed(states_filter=["Stable"]) == [("Stable", "test", "classic")]
    member.leave()
    assert listed() == [("Empty", "test", "classic")]
    (consumer,) = group.settle(Consumer(group, topic), partitions=1)
    consumer.beat(member_epoch=-1)
    assert listed() == listed(types_filter=["consumer"]) == [("Empty", "consumer", "consumer")]
    group.delete()
    assert listed() == []
