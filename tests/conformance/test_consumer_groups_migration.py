"""A group that changes from the classic protocol to the consumer protocol, and back."""

import pytest

from ottla.protocol.errors import ErrorCode
from tests.harness.groups import ClassicConsumer, Consumer, Member
from tests.harness.topics import create_topic
from tests.harness.wire import WireClient


@pytest.fixture(scope="module")
def topic(bootstrap):
    with WireClient(bootstrap) as client:
        return create_topic(client, partitions=4)


def test_there_and_back_with_members_at_work(group, topic):
    old = ClassicConsumer(group, topic).rejoin()
    assert old.commit(topic, 5) == ErrorCode.NONE
    new = Consumer(group, topic)

    new.beat()
    assert new.assigned == set()
    assert old.commit(topic, 6, version=7) == ErrorCode.NONE
    group.settle(old, new, partitions=4)

    assert len(old.owned) == len(new.owned) == 2
    types = {each.member_id: each.member_type for each in group.describe_consumers().members}
    assert types == {old.id: 0, new.id: 1}

    new.send(member_epoch=-1)

    assert group.describe().group_state == "PreparingRebalance"
    old.follow()
    assert (len(old.owned), group.describe().group_state) == (4, "Stable")
    assert group.offsets(topic) == {0: 6}


def test_classic_member_joins_a_consumer_group(group, topic):
    (new,) = group.settle(Consumer(group, topic), partitions=4)

    old, _ = group.settle(ClassicConsumer(group, topic), new, partitions=4)

    assert len(old.owned) == 2
    assert old.heartbeat(generation_id=old.generation + 1) == ErrorCode.ILLEGAL_GENERATION
    assert old.heartbeat(member_id=new.id) == ErrorCode.UNKNOWN_MEMBER_ID
    assert old.sync(protocol_name="other").error_code == ErrorCode.INCONSISTENT_GROUP_PROTOCOL
    newer = {"generation_id_or_member_epoch": old.generation + 1}
    assert old.commit(topic, 1, **newer) == ErrorCode.ILLEGAL_GENERATION
    for misfit in (Member(group, "worker"), ClassicConsumer(group, topic, protocols=["other"])):
        assert misfit.join(version=3).error_code == ErrorCode.INCONSISTENT_GROUP_PROTOCOL
    assert old.leave() == ErrorCode.NONE
    group.settle(new, partitions=4)


def test_static_member_restarts_on_the_other_protocol(group, topic):
    ClassicConsumer(group, topic, instance_id="s").rejoin()

    (new,) = group.settle(Consumer(group, topic, instance_id="s"), partitions=4)
    assert [each.member_id for each in group.describe_consumers().members] == [new.id]

    new.send(member_epoch=-2)
    old = ClassicConsumer(group, topic, instance_id="s").rejoin()
    assert (len(old.owned), group.describe().group_state) == (4, "Stable")


def test_join_that_is_held_during_an_upgrade_is_told_to_try_again(group, topic):
    first, second = ClassicConsumer(group, topic).rejoin(), ClassicConsumer(group, topic)
    second.send_join()
    group.wait_for_size(2)
    new = Consumer(group, topic)

    new.beat()

    assert second.receive_join().error_code == ErrorCode.REBALANCE_IN_PROGRESS
    group.settle(first, second.rejoin(), new, partitions=4)


def test_empty_group_changes_kind_and_keeps_its_offsets(group, topic):
    group.commit(topic, {0: 5})

    (new,) = group.settle(Consumer(group, topic), partitions=4)
    new.send(member_epoch=-1)
    group.form(Member(group, "worker"))

    assert group.describe_consumers().error_code == ErrorCode.GROUP_ID_NOT_FOUND
    assert group.offsets(topic) == {0: 5}


@pytest.mark.parametrize("obstacle", ["not consumers", "malformed", "user data"])
def test_group_that_cannot_be_upgraded_is_left_alone(group, topic, obstacle):
    if obstacle == "user data":
        member = ClassicConsumer(group, topic).rejoin(user_data=b"tasks")
    else:
        protocol_type = "connect" if obstacle == "not consumers" else "consumer"
        (member,) = group.form(Member(group, "worker", protocol_type=protocol_type))

    assert Consumer(group, topic).send().error_code == ErrorCode.GROUP_ID_NOT_FOUND

    assert member.heartbeat() == ErrorCode.NONE
