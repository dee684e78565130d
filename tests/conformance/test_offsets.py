"""OffsetCommit and OffsetFetch."""

import uuid

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.offset_commit import OffsetCommitRequest
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest
from tests.harness.groups import Group, Member, fetch_group
from tests.harness.topics import Topic, create_topic, delete_topic, fresh_name
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

OK = ErrorCode.NONE


@pytest.fixture(scope="module")
def topic(bootstrap):
    with WireClient(bootstrap) as client:
        return create_topic(client, partitions=3)


def missing_topic():
    return Topic(fresh_name("missing"), uuid.uuid4(), [])


def details(answer):
    """Each partition of the one topic in an answer."""
    (fetched,) = answer.topics
    return {
        p.partition_index: (p.committed_offset, p.committed_leader_epoch, p.metadata, p.error_code)
        for p in fetched.partitions
    }


@pytest.mark.parametrize("version", OffsetCommitRequest.VERSIONS)
def test_commit_is_read_back(group, topic, version):
    errors = group.commit(topic, {0: 10, 2: 1 << 40}, version, metadata="né ✓", leader_epoch=7)

    epoch = 7 if version >= 6 else -1
    assert errors == {0: OK, 2: OK}
    assert details(group.fetch(topic, [0, 2])) == {
        0: (10, epoch, "né ✓", OK),
        2: (1 << 40, epoch, "né ✓", OK),
    }


@pytest.mark.parametrize("version", OffsetFetchRequest.VERSIONS)
def test_fetch_lists_every_partition_asked_for(group, topic, version):
    group.commit(topic, {0: 10}, metadata="note", leader_epoch=7)

    answer = group.fetch(topic, [0, 1, 99], version)

    assert answer.error_code == OK
    assert details(answer) == {
        0: (10, 7 if version >= 5 else -1, "note", OK),
        1: (-1, -1, "", OK),
        99: (-1, -1, "", OK),
    }
    (fetched,) = answer.topics
    assert fetched.topic_id == topic.id if version >= 10 else fetched.name == topic.name


@pytest.mark.parametrize("version", OffsetFetchRequest.VERSIONS)
def test_new_group_has_no_offset_for_each_partition(group, topic, version):
    assert group.offsets(topic, [0, 1, 2], version) == {0: -1, 1: -1, 2: -1}
    assert group.describe().group_state == "Dead"


@pytest.mark.parametrize("version", range(2, 11))
def test_null_topics_fetches_all_that_is_committed(group, topic, version):
    assert group.fetch(version=version).topics == []
    group.commit(topic, {0: 10, 2: 12})

    answer = group.fetch(version=version)

    assert details(answer) == {0: (10, -1, "", OK), 2: (12, -1, "", OK)}
    (fetched,) = answer.topics
    assert fetched.topic_id == topic.id if version >= 10 else fetched.name == topic.name


def test_no_topics_fetches_nothing(group, topic):
    group.commit(topic, {0: 10})

    response = group.request(OffsetFetchRequest(group_id=group.id, topics=[]), version=7)

    assert (response.error_code, response.topics) == (OK, [])


def test_stable_offsets_are_all_of_them_without_transactions(group, topic):
    group.commit(topic, {0: 10})

    assert details(group.fetch(topic, require_stable=True)) == {0: (10, -1, "", OK)}


def test_latest_commit_wins_even_if_it_goes_back(group, topic):
    group.commit(topic, {0: 10}, metadata="first")
    group.commit(topic, {0: 3}, metadata=None)

    assert details(group.fetch(topic)) == {0: (3, -1, "", OK)}


@pytest.mark.parametrize("version", range(8, 11))
def test_one_fetch_answers_for_several_groups(client, group, topic, version):
    others = (Group(client, f"{group.id}-{n}") for n in range(200))
    neighbour = next(each for each in others if each.address == group.address)
    elsewhere = next(each for each in others if each.address != group.address)
    group.commit(topic, {0: 1})
    neighbour.commit(topic, {0: 2})
    asked = [fetch_group(group.id, topic), fetch_group(elsewhere.id), fetch_group(neighbour.id)]

    first, refused, last = group.request(OffsetFetchRequest(groups=asked), version).groups

    assert (first.group_id, details(first)) == (group.id, {0: (1, -1, "", OK)})
    assert (last.group_id, details(last)) == (neighbour.id, {0: (2, -1, "", OK)})
    assert (refused.error_code, refused.topics) == (ErrorCode.NOT_COORDINATOR, [])


@pytest.mark.parametrize("version", [1, 2, 7, 8, 10])
def test_other_brokers_are_not_the_coordinator(client, group, topic, version):
    group.address = client.other_than(group.address)
    refusal = ErrorCode.NOT_COORDINATOR

    errors = group.commit(topic, {0: 1, 9: 1}, max(version, 2))
    answer = group.fetch(topic, version=version)

    assert errors == {0: refusal, 9: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION}
    if version == 1:
        assert details(answer) == {0: (-1, -1, "", refusal)}
    else:
        assert (answer.error_code, answer.topics) == (refusal, [])


@pytest.mark.parametrize("version", [2, 9, 10])
def test_unknown_partition_is_refused_alone(group, topic, version):
    errors = group.commit(topic, {-1: 1, 0: 1, 3: 1}, version)

    unknown = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert errors == {-1: unknown, 0: OK, 3: unknown}
    assert details(group.fetch()).keys() == {0}


def test_unknown_topic_by_name(group):
    missing = missing_topic()

    assert group.commit(missing, {0: 1}, version=9) == {0: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION}
    assert group.offsets(missing, version=9) == {0: -1}
    assert group.describe().group_state == "Dead"


def test_unknown_topic_by_id(group):
    missing = missing_topic()

    assert group.commit(missing, {0: 1}) == {0: ErrorCode.UNKNOWN_TOPIC_ID}
    assert details(group.fetch(missing)) == {0: (-1, -1, "", ErrorCode.UNKNOWN_TOPIC_ID)}


def test_long_metadata_is_refused_alone(group, topic):
    metadata = {0: "é" * 4096, 1: "x" * 4097, 2: "😀" * 2049}

    errors = group.commit(topic, {0: 1, 1: 1, 2: 1}, metadata=metadata)

    too_large = ErrorCode.OFFSET_METADATA_TOO_LARGE
    assert errors == {0: OK, 1: too_large, 2: too_large}
    assert details(group.fetch()) == {0: (1, -1, metadata[0], OK)}


@pytest.mark.safer
def test_commit_larger_than_a_producers_batch_is_stored(client, new_topic):
    group = Group(client, fresh_name().ljust(32_000, "x"))
    wide = new_topic(partitions=24, replicas=1)
    offsets = dict.fromkeys(range(24), 1)

    errors = group.commit(wide, offsets, metadata="✓" * 4096)

    assert set(errors.values()) == {OK}
    assert details(group.fetch()) == dict.fromkeys(offsets, (1, -1, "✓" * 4096, OK))


def test_empty_group_id_may_hold_offsets(client, topic):
    nameless = Group(client, "")

    assert nameless.commit(topic, {0: 5}) == {0: OK}
    assert nameless.offsets(topic) == {0: 5}
    assert nameless.delete() == OK  # While it exists, kafka-configs cannot list groups.


@pytest.mark.parametrize("version", OffsetCommitRequest.VERSIONS)
def test_member_of_a_group_that_does_not_exist_cannot_commit(group, topic, version):
    errors = group.commit(topic, {0: 1}, version, member_id="a", generation_id_or_member_epoch=1)

    expected = ErrorCode.GROUP_ID_NOT_FOUND if version >= 9 else ErrorCode.ILLEGAL_GENERATION
    assert errors == {0: expected}
    assert group.describe().group_state == "Dead"


@pytest.mark.parametrize("version", OffsetCommitRequest.VERSIONS)
def test_only_the_current_generation_commits(group, topic, version):
    (alice,) = group.form(Member(group, "alice"))

    assert alice.commit(topic, 1, version) == OK

    stale = alice.commit(topic, 2, version, generation_id_or_member_epoch=0)
    assert stale == ErrorCode.ILLEGAL_GENERATION
    assert alice.commit(topic, 2, version, member_id="ghost") == ErrorCode.UNKNOWN_MEMBER_ID
    assert group.commit(topic, {0: 2}, version) == {0: ErrorCode.UNKNOWN_MEMBER_ID}
    assert group.offsets(topic) == {0: 1}


def test_member_commits_before_it_rejoins_but_not_before_it_syncs(group, topic):
    (alice,) = group.form(Member(group, "alice"))
    Member(group, "bob").send_join()
    group.wait_for_state("PreparingRebalance")

    assert alice.commit(topic, 1) == OK
    alice.join()
    assert alice.commit(topic, 2) == ErrorCode.REBALANCE_IN_PROGRESS
    alice.sync()
    assert alice.commit(topic, 3) == OK


def test_offsets_outlive_the_members_and_can_then_be_reset(group, topic):
    (alice,) = group.form(Member(group, "alice"))
    alice.commit(topic, 10)

    alice.leave()

    assert group.offsets(topic) == {0: 10}
    assert alice.commit(topic, 11) == ErrorCode.UNKNOWN_MEMBER_ID
    assert group.commit(topic, {0: 0}) == {0: OK}
    assert group.offsets(topic) == {0: 0}


def test_offsets_of_a_deleted_topic_do_not_apply_to_its_successor(client, group, new_topic):
    deleted = new_topic()
    group.commit(deleted, {0: 10})

    delete_topic(client, deleted.name)
    wait_until(lambda: group.fetch(version=9).topics == [], "the offsets to go")
    successor = create_topic(client, deleted.name)

    assert group.offsets(successor, version=9) == group.offsets(successor) == {0: -1}
    assert group.commit(deleted, {0: 11}) == {0: ErrorCode.UNKNOWN_TOPIC_ID}
    assert group.commit(successor, {0: 1}) == {0: OK}
    assert group.offsets(successor) == {0: 1}


@pytest.mark.safer
def test_what_is_asked_for_many_times_is_answered_once(group, topic):
    group.commit(topic, {0: 1, 1: 2})
    asked = [fetch_group(group.id, topic, [0] * 100)] * 100 + [fetch_group(group.id, topic, [1])]

    (answer,) = group.request(OffsetFetchRequest(groups=asked)).groups

    (fetched,) = answer.topics
    assert [each.committed_offset for each in fetched.partitions] == [1, 2]
