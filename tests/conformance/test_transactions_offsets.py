"""A group's offsets, committed inside a transaction."""

import dataclasses
import uuid

import pytest

from ottla.protocol.errors import ErrorCode
from tests.harness.groups import Member
from tests.harness.transactions import ORIGINAL, PROTOCOLS, V2, Transactor, committed_values

OK = ErrorCode.NONE
UNSTABLE = ErrorCode.UNSTABLE_OFFSET_COMMIT


@pytest.fixture(params=PROTOCOLS, ids=str)
def producer(request, client):
    return Transactor(client, request.param).start()


@pytest.fixture
def topic(new_topic):
    return new_topic(partitions=2)


def stable(group, topic, version=10):
    """The (code, offset) of both partitions, for a consumer that waits out transactions."""
    (fetched,) = group.fetch(topic, (0, 1), version, require_stable=True).topics
    return [(each.error_code, each.committed_offset) for each in fetched.partitions]


def test_offsets_take_effect_with_the_records(producer, group, topic):
    group.commit(topic, {0: 1, 1: 1})
    producer.write(topic.partitions[1], b"result")
    producer.write_offsets(group, topic, {0: 5}, metadata="note")

    assert group.offsets(topic, (0, 1)) == {0: 1, 1: 1}
    for version in (7, 8, 10):
        assert stable(group, topic, version) == [(UNSTABLE, -1), (OK, 1)]
    producer.commit()

    assert stable(group, topic) == [(OK, 5), (OK, 1)]
    assert group.fetch(topic).topics[0].partitions[0].metadata == "note"
    assert committed_values(topic.partitions[1]) == [b"result"]


@pytest.mark.parametrize("ending", ["abort", "successor"])
def test_aborted_offsets_are_dropped(producer, group, topic, ending):
    group.commit(topic, {0: 1})
    producer.write_offsets(group, topic, {0: 5, 1: 5})
    getattr(producer, ending)()
    assert stable(group, topic) == [(OK, 1), (OK, -1)]


def test_aborted_offsets_do_not_return_with_the_next_commit(producer, group, topic):
    producer.write_offsets(group, topic, {0: 5})
    producer.abort()
    producer.write_offsets(group, topic, {1: 6})
    producer.write_offsets(group, topic, {1: 7})
    producer.commit()
    assert stable(group, topic) == [(OK, -1), (OK, 7)]


def test_offset_that_was_sent_last_wins_whichever_commits_last(producer, client, group, topic):
    other = Transactor(client, producer.protocol).start()
    producer.write_offsets(group, topic, {0: 1, 1: 1})
    group.commit(topic, {0: 2})
    other.write_offsets(group, topic, {1: 3})
    other.commit()
    assert stable(group, topic) == [(UNSTABLE, -1), (UNSTABLE, -1)]
    producer.commit()
    assert stable(group, topic) == [(OK, 2), (OK, 3)]


@pytest.mark.parametrize("version", range(7))
def test_each_version(client, group, topic, version):
    producer = Transactor(client, V2 if version >= V2.offset_commit else ORIGINAL).start()
    if producer.protocol is ORIGINAL:
        assert producer.add_offsets(group, version) == OK
    assert producer.send_offsets(group, topic, {0: 5}, version) == {0: OK}
    assert [each.topic for each in producer.describe().topics] == ["__consumer_offsets"]
    producer.commit()
    assert group.offsets(topic) == {0: 5}


@pytest.mark.parametrize(
    ("version", "code"),
    [
        (0, ErrorCode.INVALID_TXN_STATE),
        (3, ErrorCode.INVALID_TXN_STATE),
        (4, ErrorCode.TRANSACTION_ABORTABLE),
    ],
)
def test_offsets_outside_the_transaction_are_refused(client, group, topic, version, code):
    producer = Transactor(client).start()
    producer.write(topic.partitions[0], b"a")
    assert producer.send_offsets(group, topic, {0: 5}, version) == {0: code}
    producer.write_offsets(group, topic, {1: 5})
    producer.commit()
    assert producer.send_offsets(group, topic, {1: 6}, version) == {1: code}
    assert stable(group, topic) == [(OK, -1), (OK, 5)]


def test_offsets_of_another_producer_id_are_refused(producer, group, topic):
    impostor = producer.but(producer_id=producer.producer_id + 1000)
    assert impostor.send_offsets(group, topic, {0: 5}) == {0: ErrorCode.INVALID_PRODUCER_ID_MAPPING}
    assert stable(group, topic) == [(OK, -1), (OK, -1)]


def test_consumer_that_lost_its_place_in_the_group_is_fenced(producer, group, topic):
    (member,) = group.form(Member(group, "a", instance_id="static"))
    current = {
        "member_id": member.id,
        "group_instance_id": "static",
        "generation_id_or_member_epoch": member.generation,
    }
    producer.write_offsets(group, topic, {0: 5}, **current)

    def send(**changes):
        return producer.send_offsets(group, topic, {1: 6}, **current | changes)[1]

    assert send(generation_id_or_member_epoch=member.generation + 1) == ErrorCode.ILLEGAL_GENERATION
    assert send(member_id="gone", group_instance_id=None) == ErrorCode.UNKNOWN_MEMBER_ID
    assert send(member_id="replaced") == ErrorCode.FENCED_INSTANCE_ID
    producer.commit()
    assert stable(group, topic) == [(OK, 5), (OK, -1)]


def test_producer_that_names_no_member_may_commit_for_a_live_group(producer, group, topic):
    group.form(Member(group, "a"))
    producer.write_offsets(group, topic, {0: 5})
    producer.commit()
    assert group.offsets(topic) == {0: 5}


def test_bad_offsets_are_refused_one_by_one(producer, group, topic):
    producer.write_offsets(group, topic, {0: 1})
    unknown = dataclasses.replace(topic, name="no-such-topic", id=uuid.uuid4())

    def send(*arguments, **fields):
        return producer.send_offsets(group, *arguments, **fields)

    assert send(topic, {1: 2, 2: 2}) == {1: OK, 2: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION}
    assert send(topic, {0: 3}, metadata="x" * 5000) == {0: ErrorCode.OFFSET_METADATA_TOO_LARGE}
    assert send(unknown, {0: 3}) == {0: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION}
    assert send(unknown, {0: 3}, 6) == {0: ErrorCode.UNKNOWN_TOPIC_ID}
    producer.commit()
    assert stable(group, topic) == [(OK, 1), (OK, 2)]
