"""Clients in Go and JavaScript, and the oldest in Java, which speak other versions of each API."""

from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from ottla.groups.embedded import read_assignment
from tests.applications.test_compacted_readers import ONE_BATCH, Gaps
from tests.clients.programs import COMMANDS, KAFKA_GO, MANY_BATCHES, OLD_JAVA, Program
from tests.clients.samples import VALUES, append, by_key, end_offsets, messages, settled_values
from tests.harness.batches import Codec, Record
from tests.harness.compaction import CompactedLog
from tests.harness.configs import TOPIC, settings
from tests.harness.groups import Group
from tests.harness.topics import fresh_name, wait_for_topic, wait_until_unknown
from tests.harness.transactions import committed_records
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

# The first test also builds the programs.
pytestmark = [pytest.mark.system, pytest.mark.timeout(600)]

# To save time, CI gives two of the programs only the first test.
MODERN = ["franz-go", "sarama", "kafkajs", pytest.param("sarama-newest", marks=pytest.mark.full)]
WITH_WHOLE_ADMIN = [*MODERN, KAFKA_GO]
WITH_TRANSACTIONS = [*MODERN, pytest.param(OLD_JAVA, marks=pytest.mark.full)]


@pytest.fixture(params=[*WITH_TRANSACTIONS, KAFKA_GO])
def program(request, bootstrap):
    return Program(request.param, bootstrap)


@pytest.fixture(scope="module")
def gaps(bootstrap):
    with WireClient(bootstrap) as client:
        return Gaps(client)


def wait_for_retention(client, name, retention_ms):
    """Until every broker has it, since a client may ask any."""

    def everywhere():
        found = [settings(client.at(each), TOPIC, name) for each in client.bootstrap]
        return {each["retention.ms"].value for each in found} == {str(retention_ms)}

    wait_until(everywhere, f"a retention of {retention_ms}")


@pytest.mark.parametrize(
    ("program", "mode"),
    [(name, "plain") for name in COMMANDS]
    + [(name, "idempotent") for name in COMMANDS if name != KAFKA_GO],
    indirect=["program"],
)
def test_produces_with_every_codec_and_consumes_in_a_group(
    program, mode, client, new_topic, group_id
):
    topic, sent = new_topic(partitions=3), []
    for codec in program.codecs:
        sent += messages(codec, 200)

    program.produce(topic.name, mode, sent)
    read = program.consume([topic.name], group_id, len(sent))

    assert by_key(read) == by_key(sent)
    for partition in topic.partitions:
        batches = partition.batches()
        stored = {(each.records[0].headers[0][1].decode(), each.codec) for each in batches}
        assert stored == {(codec, Codec[codec.upper()]) for codec in program.codecs}
        assert {each.producer_id >= 0 for each in batches} == {mode == "idempotent"}
    group = Group(client, group_id)
    assert group.offsets(topic, range(3)) == end_offsets(topic)
    group.wait_for_state("Empty")


def test_resumes_from_committed_offsets_in_batches_that_the_broker_compressed(
    program, client, new_topic, group_id
):
    group, names, unread = Group(client, group_id), [], []
    for codec in program.codecs[1:]:
        topic, written = new_topic(config={"compression.type": codec}), messages(codec, 300)
        append(topic.partitions[0], written)
        group.commit(topic, {0: 100})
        names.append(topic.name)
        unread += written[100:]

    assert sorted(program.consume(names, group_id, len(unread))) == sorted(unread)


def test_two_members_share_the_partitions_and_one_takes_over(program, client, new_topic, group_id):
    topic, group, sent = new_topic(partitions=4), Group(client, group_id), messages("none", 4)

    def shares_of(*sizes):
        described = group.describe()
        assignments = [read_assignment(each.member_assignment) for each in described.members]
        shares = [each.partitions for one in assignments for each in one.assigned_partitions]
        return (described.group_state, *map(len, shares)) == ("Stable", *sizes) and shares

    def write_to(share):
        for index in share:
            append(topic.partitions[index], [sent[index]])
        return [sent[index] for index in sorted(share)]

    with ThreadPoolExecutor() as threads:
        members = [threads.submit(program.consume, [topic.name], group_id, 2) for _ in range(2)]
        read = (sorted(member.result()) for member in as_completed(members))
        # One after the other, so that no rebalance falls between a read and its commit.
        first, second = wait_until(lambda: shares_of(2, 2), "both to join")
        assert write_to(first) == next(read)
        wait_until(lambda: shares_of(4), "the other to take over")
        assert write_to(second) == next(read)


@pytest.mark.parametrize(
    ("start", "fetch_bytes"),
    [(0, MANY_BATCHES), (3, ONE_BATCH)],  # 3 is in the tail that a batch has lost.
)
def test_reads_on_past_the_gaps_of_compaction(
    program, gaps, start, fetch_bytes, client, group_id, pytestconfig
):
    if (program.name, start, pytestconfig.getoption("broker")) == (KAFKA_GO, 3, "kafka"):
        pytest.skip("On Kafka, kafka-go fetches a compressed batch that has lost its tail for ever")
    topic = wait_for_topic(client, gaps.topic)
    records = committed_records(topic.partitions[0])
    expected = [record.key.decode() for record in records if record.offset >= start]
    Group(client, group_id).commit(topic, {0: start})

    read = program.consume([topic.name], group_id, len(expected), fetch_bytes)

    assert [message.key for message in read] == expected


def test_reads_on_past_a_segment_that_ends_in_a_gap(program, client, group_id):
    # With `delete` in the policy, segments that are far apart in time are not merged.
    log = CompactedLog(client, {"cleanup.policy": "compact,delete"})
    log.partition.append(Record(b"kept", b"first"))
    log.partition.append(Record(b"old", b"second"))
    log.seal()
    log.partition.append(Record(b"new", b"second"))
    log.compact_to([(0, b"first", b"kept"), (3, b"second", b"new")])
    expected = [record.key.decode() for record in log.partition.records()]

    read = program.consume([log.partition.topic_name], group_id, len(expected))

    assert [message.key for message in read] == expected


@pytest.mark.parametrize("program", WITH_TRANSACTIONS, indirect=True)
def test_transactional_copy_resumes_after_its_last_commit(program, client, new_topic, group_id):
    source, target, group = new_topic(), new_topic(), Group(client, group_id)
    source.partitions[0].append(*VALUES)

    program.run("copy", source.name, target.name, group_id, "commit", "commit", "abort")
    # Old clients do not ask for stable offsets, so they would not wait for the marker themselves.
    wait_until(lambda: group.offsets(source) == {0: 2}, "the second offset")
    program.run("copy", source.name, target.name, group_id, "commit", "commit")

    assert settled_values(target.partitions[0]) == [value.upper() for value in VALUES]
    assert target.partitions[0].values().count(b"C") == 2
    wait_until(lambda: group.offsets(source) == {0: 4}, "the last offset")


@pytest.mark.parametrize("program", WITH_TRANSACTIONS, indirect=True)
def test_is_fenced_by_its_successor(program, partition):
    (refusal,) = program.run("fence", partition.topic_name)

    assert "old epoch" in refusal or "newer producer" in refusal
    assert (settled_values(partition), partition.end_offset()) == ([], 2)


def test_creates_describes_alters_and_deletes_a_topic(program, client):
    name = fresh_name()

    program.run("create", name, 2, 3_600_000)
    assert len(wait_for_topic(client, name).partitions) == 2
    wait_for_retention(client, name, 3_600_000)
    assert program.run("describe", name) == ["2 3"]

    program.run("set-retention", name, 7_200_000)
    wait_for_retention(client, name, 7_200_000)

    program.run("delete", name)
    wait_until_unknown(client, name)


@pytest.mark.parametrize("program", WITH_WHOLE_ADMIN, indirect=True)
def test_reads_a_setting_and_adds_partitions(program, client, new_topic):
    topic = new_topic(config={"retention.ms": 3_600_000})

    assert program.run("retention", topic.name) == ["3600000"]
    program.run("grow", topic.name, 3)

    wait_until(lambda: len(client.describe(topic.name).partitions) == 3, "three partitions")


@pytest.mark.parametrize("program", WITH_WHOLE_ADMIN, indirect=True)
def test_reads_a_position_and_deletes_its_group(program, client, new_topic, group_id):
    topic, group = new_topic(), Group(client, group_id)
    group.commit(topic, {0: 7})

    assert program.run("position", group_id, topic.name) == ["7"]
    program.run("delete-group", group_id)

    assert group.offsets(topic) == {0: -1}
