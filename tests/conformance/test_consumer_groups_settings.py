"""The limits and timeouts of consumer groups, and the expiry of offsets."""

import pytest

from ottla.protocol.errors import ErrorCode
from tests.harness.groups import ClassicConsumer, Consumer, Group
from tests.harness.topics import fresh_name
from tests.harness.waiting import wait_until

SETTINGS = {
    "group.consumer.session.timeout.ms": 1500,
    "group.consumer.min.session.timeout.ms": 1500,
    "group.consumer.heartbeat.interval.ms": 123,
    "group.consumer.min.heartbeat.interval.ms": 123,
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.max.size": 2,
    "group.consumer.assignors": "range",
    "group.consumer.migration.policy": "Disabled",
    "offsets.retention.minutes": 1,
    "offsets.retention.check.interval.ms": 100,
}


@pytest.fixture(scope="module")
def bootstrap(make_cluster):
    with make_cluster(1, SETTINGS) as cluster:
        yield cluster.bootstrap


def test_limits_and_the_session(group, new_topic):
    topic = new_topic(partitions=2)
    alice, silent = Consumer(group, topic), Consumer(group, topic)
    assert alice.send(server_assignor="uniform").error_code == ErrorCode.UNSUPPORTED_ASSIGNOR
    group.settle(alice, silent, partitions=2)

    assert Consumer(group, topic).send().error_code == ErrorCode.GROUP_MAX_SIZE_REACHED
    assert alice.beat().heartbeat_interval_ms == 123
    assert group.describe_consumers().assignor_name == "range"

    group.settle(alice, partitions=2)
    assert silent.send().error_code == ErrorCode.UNKNOWN_MEMBER_ID


def test_migration_can_be_forbidden(group, new_topic):
    topic = new_topic()
    group.commit(topic, {0: 5})  # Without offsets, Kafka may delete it in the middle of a join.
    old = ClassicConsumer(group, topic).rejoin()

    assert Consumer(group, topic).send().error_code == ErrorCode.GROUP_ID_NOT_FOUND
    assert old.heartbeat() == ErrorCode.NONE


def test_commit_can_choose_its_own_retention(group, new_topic):
    topic = new_topic(partitions=2)
    group.commit(topic, {0: 5})

    assert group.commit(topic, {1: 6}, version=4, retention_time_ms=1) == {1: ErrorCode.NONE}

    wait_until(lambda: group.offsets(topic, [0, 1]) == {0: 5, 1: -1}, "one offset to expire")


@pytest.mark.full
def test_offsets_expire_unless_a_member_subscribes_to_them(client, group, new_topic):
    used, unused = new_topic(), new_topic()
    abandoned = Group(client, fresh_name("group"))
    for each in (group, abandoned):
        for topic in (used, unused):
            each.commit(topic, {0: 5})
    ClassicConsumer(group, used).rejoin()

    wait_until(lambda: abandoned.describe(version=5).group_state == "Dead", "expiry", timeout_s=120)

    # The two groups may be in different partitions, which are not swept at the same moment.
    wait_until(lambda: group.offsets(unused) == {0: -1}, "the unused offset to expire")
    assert abandoned.offsets(used) == {0: -1}
    assert group.offsets(used) == {0: 5}
