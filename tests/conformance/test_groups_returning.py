"""What a static member says when it returns replaces what its group knew, in both protocols."""

import pytest

from ottla.protocol.codec import encode_struct
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.consumer_protocol import ConsumerProtocolSubscription, TopicPartition
from tests.harness.groups import ClassicConsumer, Consumer, Member


def static(group, instance_id, topics=("a", "b"), name="client", protocols=("range",), **said):
    member = Member(group, name, instance_id=instance_id, protocol_type="consumer")
    subscription = ConsumerProtocolSubscription(topics=list(topics), **said)
    member.protocols = dict.fromkeys(protocols, b"\0\3" + encode_struct(subscription, 3))
    return member


@pytest.mark.safer
@pytest.mark.parametrize("topics", ["abc", "a", "ac"])
@pytest.mark.parametrize("returning", ["leader", "follower"])
def test_changed_subscription_reaches_the_next_assignment(group, returning, topics):
    leader, follower = group.form(static(group, "leader"), static(group, "follower"))
    other = follower if returning == "leader" else leader
    restarted = static(group, returning, topics)

    restarted.send_join()
    group.wait_for_state("PreparingRebalance")

    assert other.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS
    (led,) = [each for each in (other.join(), restarted.receive_join()) if each.members]
    assert not led.skip_assignment
    told = {each.group_instance_id: each.metadata for each in led.members}
    assert told[returning] == restarted.protocols["range"]


def test_same_topics_in_other_bytes_cause_no_rebalance(group):
    owned = [TopicPartition(topic="a", partitions=[0])]
    former = static(group, "s", owned_partitions=owned, generation_id=7, user_data=b"sticky")
    leader, _ = group.form(static(group, "leader"), former)
    restarted = static(group, "s", "ba", rack_id="elsewhere")

    assert restarted.join().generation_id == leader.generation

    assert leader.heartbeat() == ErrorCode.NONE
    metadata = {each.member_id: each.member_metadata for each in group.describe().members}
    assert metadata[restarted.id] == restarted.protocols["range"]


def test_restarts_do_not_turn_a_tied_vote_on_the_protocol(group):
    preferences = {"first": ("range", "sticky"), "second": ("sticky", "range")}
    leader, _ = group.form(*(static(group, k, protocols=v) for k, v in preferences.items()))

    for instance_id, protocols in preferences.items():
        restarted = static(group, instance_id, protocols=protocols)
        restarted.join_fields["rebalance_timeout_ms"] = 200
        assert restarted.join().generation_id == leader.generation


@pytest.mark.safer
def test_client_id_is_replaced(group):
    group.form(static(group, "s", name="old"))

    static(group, "s", name="new").join()

    assert [member.client_id for member in group.describe().members] == ["new"]


@pytest.mark.safer
def test_session_timeout_is_replaced(group):
    group.form(static(group, "s"))
    restarted = static(group, "s")
    restarted.join_fields["session_timeout_ms"] = 200

    assert restarted.join().error_code == ErrorCode.NONE

    group.wait_for_state("Empty")


@pytest.mark.safer
def test_member_need_not_share_a_protocol_with_its_former_process(group):
    leader, _ = group.form(static(group, "l", protocols=("range", "sticky")), static(group, "s"))
    assert static(group, "s", protocols=["other"]).join().error_code == (
        ErrorCode.INCONSISTENT_GROUP_PROTOCOL
    )
    restarted = static(group, "s", protocols=["sticky"])

    restarted.send_join()
    group.wait_for_state("PreparingRebalance")

    assert leader.join().protocol_name == restarted.receive_join().protocol_name == "sticky"


@pytest.mark.safer
def test_only_member_may_return_with_another_protocol_type(group):
    group.form(Member(group, "old", instance_id="s"))

    response = static(group, "s").join()

    assert (response.generation_id, response.protocol_type) == (2, "consumer")


def test_consumer_returns_with_one_more_topic(group, new_topic):
    first, second = new_topic(), new_topic()
    (former,) = group.settle(Consumer(group, first, instance_id="s"), partitions=1)
    former.send(member_epoch=-2)

    group.settle(Consumer(group, first, second, instance_id="s"), partitions=2)


@pytest.mark.safer
@pytest.mark.parametrize("by_pattern_first", [True, False])
def test_consumer_keeps_nothing_that_it_no_longer_says(group, new_topic, by_pattern_first):
    old, new = new_topic(), new_topic()

    def subscription(topic, by_pattern):
        if by_pattern:
            return {"subscribed_topic_names": None, "subscribed_topic_regex": topic.name}
        return {"subscribed_topic_names": [topic.name]}

    said = {"rack_id": "east", "server_assignor": "range"} | subscription(old, by_pattern_first)
    (former,) = group.settle(Consumer(group, instance_id="s", **said), partitions=1)
    former.send(member_epoch=-2)
    restarted = Consumer(group, instance_id="s", **subscription(new, not by_pattern_first))

    group.settle(restarted, partitions=1)

    described = group.describe_consumers()
    assert restarted.owned == {(new.id, 0)}
    assert (described.assignor_name, described.members[0].rack_id) == ("uniform", None)


@pytest.mark.safer
def test_classic_member_of_a_consumer_group_returns_with_another_protocol(group, new_topic):
    first, second = new_topic(), new_topic()
    consumer = Consumer(group, first)
    group.settle(consumer, ClassicConsumer(group, first, instance_id="s"), partitions=1)
    restarted = ClassicConsumer(group, second, instance_id="s", protocols=["sticky"])

    group.settle(consumer, restarted, partitions=2)

    assert restarted.owned == {(second.id, 0)}
