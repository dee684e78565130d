"""The consumer group protocol (KIP-848)."""

import re

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.consumer_group_heartbeat import RequestTopicPartitions
from ottla.protocol.messages.list_groups import ListGroupsRequest
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest
from tests.harness.groups import Consumer, Group, Member, fetch_group, partitions_in
from tests.harness.topics import create_topic, delete_topic, fresh_name
from tests.harness.transactions import V2, Transactor
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient


@pytest.fixture(scope="module")
def topics(bootstrap):
    with WireClient(bootstrap) as client:
        return [create_topic(client, partitions=size) for size in (4, 3, 3)]


@pytest.fixture
def topic(topics):
    return topics[0]


@pytest.fixture
def alice(group, topic):
    """The only member, with all four partitions."""
    return group.settle(Consumer(group, topic), partitions=4)[0]


def indexes(consumer, topic):
    return sorted(index for topic_id, index in consumer.owned if topic_id == topic.id)


def test_only_member_gets_everything_and_hears_of_it_once(alice, topic):
    assert indexes(alice, topic) == [0, 1, 2, 3]

    response = alice.send(topic_partitions=None)

    assert (response.member_id, response.member_epoch) == (alice.id, 2)
    assert response.heartbeat_interval_ms > 0
    assert response.assignment is None
    assert partitions_in(alice.send(**alice.join_fields).assignment) == alice.owned


def test_version_0_is_given_a_member_id(group, topic):
    response = Consumer(group, topic).send(version=0, member_id="")

    assert [each.member_id for each in group.describe_consumers().members] == [response.member_id]
    assert response.member_id


def test_partition_moves_only_after_its_owner_has_let_go(group, topic, alice):
    bob, epoch = Consumer(group, topic), alice.epoch
    bob.beat()
    alice.beat_until_assigned(2)

    alice.beat()
    bob.beat()
    assert (alice.epoch, bob.epoch, bob.assigned) == (epoch, epoch + 1, set())
    assert group.describe_consumers().group_state == "Reconciling"

    released, alice.owned = alice.owned - alice.assigned, alice.assigned
    alice.beat()
    bob.beat()
    assert (alice.epoch, bob.assigned) == (epoch + 1, released)
    assert group.describe_consumers().group_state == "Stable"


def test_partitions_of_a_member_that_leaves_go_to_the_rest(group, topic, alice):
    bob, _ = group.settle(Consumer(group, topic), alice, partitions=4)

    assert alice.send(member_epoch=-1).member_epoch == -1

    assert alice.send().error_code == ErrorCode.UNKNOWN_MEMBER_ID
    group.settle(bob, partitions=4)
    bob.send(member_epoch=-1)
    assert group.describe_consumers().group_state == "Empty"


def test_member_that_does_not_let_go_in_time_is_removed(group, topic):
    (slow,) = group.settle(Consumer(group, topic, rebalance_timeout_ms=200), partitions=4)
    bob = Consumer(group, topic)
    bob.beat()

    wait_until(lambda: slow.send().error_code == ErrorCode.UNKNOWN_MEMBER_ID, "its removal")

    group.settle(bob, partitions=4)


def test_previous_epoch_is_accepted_only_from_a_member_that_missed_a_reply(group, topic, alice):
    everything, previous = alice.owned, alice.epoch
    group.settle(Consumer(group, topic), alice, partitions=4)

    assert alice.send(member_epoch=previous).member_epoch == alice.epoch
    for fields in (
        {"member_epoch": previous, "owned": everything},
        {"member_epoch": previous, "topic_partitions": None},
        {"member_epoch": alice.epoch + 1},
    ):
        assert alice.send(**fields).error_code == ErrorCode.FENCED_MEMBER_EPOCH

    kept, alice.epoch, alice.owned = alice.owned, 0, set()
    alice.beat()
    assert alice.assigned == kept


def test_change_of_subscription(group, topics, alice):
    alice.beat(subscribed_topic_names=[topics[1].name, "absent"])

    group.settle(alice, partitions=3)

    assert indexes(alice, topics[1]) == [0, 1, 2]


def test_uniform_evens_out_all_topics_together(group, topics):
    members = group.settle(*(Consumer(group, *topics[1:]) for _ in range(2)), partitions=6)

    assert [len(member.owned) for member in members] == [3, 3]


def test_range_splits_topics_of_one_size_alike_by_instance_id(group, topics):
    members = [
        Consumer(group, *topics[1:], server_assignor="range", instance_id=name) for name in "ba"
    ]

    group.settle(*members, partitions=6)

    for topic in topics[1:]:
        assert [indexes(member, topic) for member in members] == [[2], [0, 1]]
    assert group.describe_consumers().assignor_name == "range"


@pytest.mark.parametrize("by_pattern", [False, True])
def test_subscription_follows_topics_as_they_come_and_go(client, group, by_pattern):
    name = fresh_name()
    member = Consumer(group, subscribed_topic_names=[name])
    if by_pattern:
        member = Consumer(group, subscribed_topic_regex=f"{re.escape(name[:-1])}[[:alnum:]]")
        create_topic(client, f"{name}-matches-only-in-part")
    member.beat()

    first = create_topic(client, name, partitions=2)
    group.settle(member, partitions=2)
    assert indexes(member, first) == [0, 1]

    delete_topic(client, name)
    group.settle(member, partitions=0)

    second = create_topic(client, name)
    group.settle(member, partitions=1)
    assert indexes(member, second) == [0]


def test_static_member_comes_back_to_its_partitions_without_a_rebalance(group, topic, alice):
    former = group.settle(Consumer(group, topic, instance_id="s"), alice, partitions=4)[0]
    restarted = Consumer(group, topic, instance_id="s")
    assert restarted.send().error_code == ErrorCode.UNRELEASED_INSTANCE_ID

    assert former.send(member_epoch=-2).member_epoch == -2
    assert alice.beat().assignment is None
    restarted.beat()

    assert (restarted.epoch, restarted.assigned) == (former.epoch, former.owned)
    assert group.describe_consumers().group_epoch == former.epoch
    assert former.send().error_code == ErrorCode.FENCED_INSTANCE_ID
    assert former.send(instance_id="other").error_code == ErrorCode.UNKNOWN_MEMBER_ID


def test_administrator_removes_a_static_member(group, topic, alice):
    group.settle(Consumer(group, topic, instance_id="s"), alice, partitions=4)

    assert group.leave(("", "s"), ("", "other")) == [ErrorCode.NONE, ErrorCode.UNKNOWN_MEMBER_ID]

    group.settle(alice, partitions=4)


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"group_id": ""}, "INVALID_REQUEST"),
        ({"member_id": ""}, "INVALID_REQUEST"),
        ({"instance_id": ""}, "INVALID_REQUEST"),
        ({"rack_id": " "}, "INVALID_REQUEST"),
        ({"rebalance_timeout_ms": -1}, "INVALID_REQUEST"),
        ({"topic_partitions": None}, "INVALID_REQUEST"),
        ({"topic_partitions": [RequestTopicPartitions()]}, "INVALID_REQUEST"),
        ({"subscribed_topic_names": None}, "INVALID_REQUEST"),
        ({"member_epoch": -2}, "INVALID_REQUEST"),
        ({"member_epoch": -3}, "INVALID_REQUEST"),
        ({"member_epoch": -1}, "GROUP_ID_NOT_FOUND"),
        ({"member_epoch": 1}, "GROUP_ID_NOT_FOUND"),
        ({"server_assignor": "sticky"}, "UNSUPPORTED_ASSIGNOR"),
        ({"subscribed_topic_regex": "["}, "INVALID_REGULAR_EXPRESSION"),
        ({"subscribed_topic_regex": "(?!a).*"}, "INVALID_REGULAR_EXPRESSION"),
        pytest.param(
            {"subscribed_topic_regex": "(?i)" + r"\PL" * 5000},
            "INVALID_REGULAR_EXPRESSION",
            marks=pytest.mark.safer,
        ),
    ],
)
def test_refused_heartbeat_makes_no_group(group, topic, fields, code):
    response = Consumer(group, topic).send(**fields)

    assert response.error_code == ErrorCode[code]
    assert response.error_message
    assert group.describe_consumers().error_code == ErrorCode.GROUP_ID_NOT_FOUND


@pytest.mark.parametrize("version", [0, 1])
def test_description(group, topic, version):
    (member,) = group.settle(Consumer(group, topic, instance_id="s", rack_id="r"), partitions=4)

    described = group.describe_consumers(version, include_authorized_operations=True)

    assert (described.group_epoch, described.assignment_epoch) == (member.epoch, member.epoch)
    assert (described.assignor_name, described.authorized_operations) == ("uniform", 3400)
    (shown,) = described.members
    assert (shown.member_id, shown.instance_id, shown.rack_id) == (member.id, "s", "r")
    assert (shown.client_id, shown.client_host) == ("wire", "/127.0.0.1")
    assert (shown.subscribed_topic_names, shown.subscribed_topic_regex) == ([topic.name], "")
    assert (shown.member_epoch, shown.member_type) == (member.epoch, 1 if version else -1)
    assert partitions_in(shown.assignment) == partitions_in(shown.target_assignment) == member.owned
    assert shown.assignment.topic_partitions[0].topic_name == topic.name


def test_each_kind_of_group_is_described_by_its_own_call(client, group, alice):
    classic = Group(client, fresh_name("group"))
    classic.form(Member(classic, "leader"))

    assert classic.describe_consumers().error_code == ErrorCode.GROUP_ID_NOT_FOUND
    assert group.describe(version=6).error_code == ErrorCode.GROUP_ID_NOT_FOUND
    assert group.describe(version=5).group_state == "Dead"


def test_listing(group, alice):
    def listed(**filters):
        groups = group.request(ListGroupsRequest(**filters)).groups
        return [
            (each.protocol_type, each.group_type, each.group_state)
            for each in groups
            if each.group_id == group.id
        ]

    assert listed(types_filter=["Consumer"], states_filter=["stable"]) == [
        ("consumer", "consumer", "Stable")
    ]
    assert listed(types_filter=["classic"]) == listed(states_filter=["Empty"]) == []


def test_who_may_commit(group, topic, alice):
    assert alice.commit(topic, 0) == ErrorCode.NONE
    assert alice.commit(topic, 0, version=8) == ErrorCode.UNSUPPORTED_VERSION
    assert alice.commit(topic, 0, member_id="other") == ErrorCode.UNKNOWN_MEMBER_ID
    newer = {"generation_id_or_member_epoch": alice.epoch + 1}
    assert alice.commit(topic, 0, **newer) == ErrorCode.STALE_MEMBER_EPOCH
    assert group.commit(topic, {0: 7}) == {0: ErrorCode.UNKNOWN_MEMBER_ID}
    assert group.offsets(topic) == {0: 1}

    alice.send(member_epoch=-1)

    assert group.commit(topic, {0: 7}) == {0: ErrorCode.NONE}


def test_older_epoch_may_commit_only_for_partitions_held_ever_since(group, topic, alice):
    older = {"generation_id_or_member_epoch": alice.epoch}
    bob, _ = group.settle(Consumer(group, topic), alice, partitions=4)
    kept, lost = indexes(alice, topic)[0], indexes(bob, topic)[0]

    assert alice.commit(topic, kept, **older) == ErrorCode.NONE
    assert alice.commit(topic, lost, **older) == ErrorCode.STALE_MEMBER_EPOCH

    bob.send(member_epoch=-1)
    group.settle(alice, partitions=4)
    assert alice.commit(topic, lost, **older) == ErrorCode.STALE_MEMBER_EPOCH


def test_who_may_fetch(group, topic, alice):
    def fetch(member_id, epoch):
        asked = fetch_group(group.id, topic)
        asked.member_id, asked.member_epoch = member_id, epoch
        return group.request(OffsetFetchRequest(groups=[asked]), 9).groups[0].error_code

    assert fetch(None, -1) == fetch(alice.id, alice.epoch) == ErrorCode.NONE
    assert fetch(alice.id, alice.epoch - 1) == ErrorCode.STALE_MEMBER_EPOCH
    assert fetch("other", alice.epoch) == ErrorCode.UNKNOWN_MEMBER_ID


def test_who_may_commit_in_a_transaction(client, group, topic, alice):
    producer = Transactor(client, V2).start()

    def send(version, member_id, epoch):
        sender = {"member_id": member_id, "generation_id_or_member_epoch": epoch}
        return producer.send_offsets(group, topic, {0: 5}, version, **sender)[0]

    assert send(5, alice.id, alice.epoch + 1) == ErrorCode.ILLEGAL_GENERATION
    assert send(6, alice.id, alice.epoch + 1) == ErrorCode.STALE_MEMBER_EPOCH
    assert send(6, "other", alice.epoch) == ErrorCode.UNKNOWN_MEMBER_ID
    assert send(5, "", -1) == send(6, alice.id, alice.epoch) == ErrorCode.NONE
    producer.commit()
    wait_until(lambda: group.offsets(topic) == {0: 5}, "the offset")
