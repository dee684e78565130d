"""Fetch without a session: positions, errors, byte limits and long polls."""

import dataclasses
import time
import uuid

import pytest

from ottla.protocol.errors import ErrorCode
from tests.harness.batches import Codec, batch, read_values
from tests.harness.topics import (
    MIB,
    TIMEOUT_MS,
    create_topic,
    delete_topic,
    fetch_request,
    fetched_partitions,
    fresh_name,
    produce_request,
)
from tests.harness.wire import WireClient

VERSIONS = range(4, 19)
# Longer than the wire client waits, so a reply shows that something ended the poll early.
FOREVER_MS = 10 * TIMEOUT_MS
KILOBYTE = bytes(1000)
BATCH_BYTES = len(batch(KILOBYTE))


@pytest.fixture(scope="module")
def letters(bootstrap):
    """A partition whose batches hold offsets 0 to 2, 3, and 4 to 5."""
    with WireClient(bootstrap) as client:
        (partition,) = create_topic(client).partitions
        partition.append(b"a", b"b", b"c")
        partition.append(b"d")
        partition.append(b"e", b"f")
        yield partition


@pytest.fixture(scope="module")
def kilobytes(bootstrap):
    """Three partitions on one leader. The first is empty; the others hold four equal batches."""
    with WireClient(bootstrap) as client:
        partitions = create_topic(client, assignments=[sorted(client.brokers())] * 3).partitions
        for partition in partitions[1:] * 4:
            partition.append(KILOBYTE)
        yield partitions


def fetch_values(connection, *positions, **fields):
    response = connection.request(fetch_request(*positions, **fields))
    return [read_values(each.records) for each in fetched_partitions(response)]


def assert_refused(result, code):
    assert result.error_code == code
    assert (result.high_watermark, result.last_stable_offset, result.log_start_offset) == (-1,) * 3
    assert result.records == b"", "librdkafka cannot read null records"


def park(client, *positions, **fields):
    """Begin a long poll on a connection of its own, and see that it is not answered at once."""
    connection = client.connect(positions[0][0].address)
    connection.send(fetch_request(*positions, max_wait_ms=FOREVER_MS, **fields))
    assert not connection.has_reply(within_s=0.1)
    return connection


@pytest.mark.parametrize("version", VERSIONS)
def test_fetch_returns_the_records_and_the_logs_bounds(letters, version):
    response = letters.connection.request(fetch_request(letters.at(0)), version)

    assert (response.error_code, response.session_id) == (ErrorCode.NONE, 0)
    assert response.node_endpoints == []
    (topic,) = response.responses
    if version >= 13:
        assert topic.topic_id == letters.topic_id
    else:
        assert topic.topic == letters.topic_name
    (result,) = topic.partitions
    assert (result.partition_index, result.error_code) == (0, ErrorCode.NONE)
    assert (result.high_watermark, result.last_stable_offset) == (6, 6)
    assert result.log_start_offset == (0 if version >= 5 else -1)
    assert result.aborted_transactions is None
    assert (result.preferred_read_replica, result.diverging_epoch.end_offset) == (-1, -1)
    assert b"".join(read_values(result.records)) == b"abcdef"


@pytest.mark.parametrize(
    ("offset", "expected"), [(1, b"abcdef"), (2, b"abcdef"), (3, b"def"), (5, b"ef"), (6, b"")]
)
def test_fetch_begins_with_the_whole_batch_that_holds_the_offset(letters, offset, expected):
    result = letters.fetch(offset)
    assert (result.error_code, result.high_watermark) == (ErrorCode.NONE, 6)
    assert b"".join(read_values(result.records)) == expected


def test_read_committed_sees_everything_when_there_are_no_transactions(letters):
    response = letters.connection.request(fetch_request(letters.at(0), isolation_level=1))
    (result,) = fetched_partitions(response)
    assert (result.last_stable_offset, result.aborted_transactions) == (6, [])
    assert b"".join(read_values(result.records)) == b"abcdef"


@pytest.mark.parametrize("version", [4, 12, 18])
@pytest.mark.parametrize("offset", [-1, 7, 2**63 - 1])
def test_offset_outside_the_log_is_out_of_range(letters, offset, version):
    assert_refused(letters.fetch(offset, version), ErrorCode.OFFSET_OUT_OF_RANGE)


@pytest.mark.parametrize("version", [4, 12, 13, 18])
def test_unknown_topic_or_partition_is_refused(letters, version):
    topic = dataclasses.replace(letters, topic_name=fresh_name(), topic_id=uuid.uuid4())
    code = ErrorCode.UNKNOWN_TOPIC_ID if version >= 13 else ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert_refused(topic.fetch(0, version), code)
    for index in (-1, 1):
        result = dataclasses.replace(letters, index=index).fetch(0, version)
        assert_refused(result, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)


def test_leader_epoch_is_checked_if_the_client_gives_one(letters):
    assert letters.fetch(current_leader_epoch=0).error_code == ErrorCode.NONE
    assert_refused(letters.fetch(current_leader_epoch=1), ErrorCode.UNKNOWN_LEADER_EPOCH)


def test_client_that_read_past_the_end_of_its_epoch_is_told_where_that_is(letters):
    agreeing = letters.fetch(6, last_fetched_epoch=0)
    assert (agreeing.error_code, agreeing.diverging_epoch.end_offset) == (ErrorCode.NONE, -1)

    result = letters.fetch(9, last_fetched_epoch=0)
    assert (result.error_code, result.records) == (ErrorCode.NONE, b"")
    assert (result.diverging_epoch.epoch, result.diverging_epoch.end_offset) == (0, 6)


def test_last_fetched_epoch_from_the_future_is_out_of_range(letters):
    assert_refused(letters.fetch(3, last_fetched_epoch=5), ErrorCode.OFFSET_OUT_OF_RANGE)


@pytest.mark.parametrize("version", [4, 10])
def test_follower_refuses_a_client_from_before_version_11(client, letters, version):
    follower = client.other_than(letters.address)
    result = dataclasses.replace(letters, client=client, address=follower).fetch(0, version)
    assert_refused(result, ErrorCode.NOT_LEADER_OR_FOLLOWER)


@pytest.mark.parametrize("version", [11, 15, 16, 18])
def test_broker_without_a_replica_refuses_and_from_version_16_names_the_leader(
    client, new_topic, version
):
    (partition,) = new_topic(replicas=1).partitions
    other = client.other_than(partition.address)

    response = client.at(other).request(fetch_request(partition.at(0)), version)

    (result,) = fetched_partitions(response)
    assert_refused(result, ErrorCode.NOT_LEADER_OR_FOLLOWER)
    if version >= 16:
        leader_id = partition.describe().leader_id
        hint = result.current_leader
        assert (hint.leader_id, hint.leader_epoch) == (leader_id, 0)
        endpoints = [(each.node_id, each.host, each.port) for each in response.node_endpoints]
        assert endpoints == [(leader_id, *partition.address)]


def test_zstd_is_sent_even_in_versions_from_before_it(new_topic):
    (partition,) = new_topic(config={"compression.type": "zstd"}).partitions
    partition.append(b"a", codec=Codec.ZSTD)
    assert read_values(partition.fetch(0, 10).records) == [b"a"]
    assert read_values(partition.fetch(0, 9).records) == [b"a"]


def test_fetch_of_nothing_is_answered_at_once(client):
    response = client.request(fetch_request(max_wait_ms=FOREVER_MS))
    assert (response.error_code, response.responses) == (ErrorCode.NONE, [])


@pytest.mark.parametrize(
    ("limit", "batches"), [(0, 1), (1, 1), (2 * BATCH_BYTES - 1, 1), (2 * BATCH_BYTES, 2)]
)
def test_partition_limit_holds_but_for_one_whole_batch(kilobytes, limit, batches):
    records = kilobytes[1].fetch(0, max_bytes=limit).records
    assert read_values(records) == [KILOBYTE] * batches
    assert len(records) <= max(limit, BATCH_BYTES)


@pytest.mark.parametrize(
    ("partition_limit", "total_limit", "batches"),
    [
        (1, MIB, [0, 1, 0]),
        (MIB, 1, [0, 1, 0]),
        (MIB, 0, [0, 1, 0]),
        (MIB, 5 * BATCH_BYTES + 100, [0, 4, 1]),
        (3 * BATCH_BYTES, 5 * BATCH_BYTES, [0, 3, 2]),
        (MIB, MIB, [0, 4, 4]),
    ],
)
def test_only_the_first_partition_with_data_may_exceed_a_limit(
    kilobytes, partition_limit, total_limit, batches
):
    positions = [each.at(0, partition_limit) for each in kilobytes]
    values = fetch_values(kilobytes[0].connection, *positions, max_bytes=total_limit)
    assert [len(each) for each in values] == batches


def test_partitions_are_served_in_the_order_of_the_request(kilobytes):
    request = fetch_request(*(each.at(0) for each in reversed(kilobytes)), max_bytes=1)
    results = fetched_partitions(kilobytes[0].connection.request(request))
    counts = [(each.partition_index, len(read_values(each.records))) for each in results]
    assert counts == [(2, 1), (1, 0), (0, 0)]


def test_long_poll_ends_empty_when_its_time_is_up(letters):
    started = time.monotonic()
    assert fetch_values(letters.connection, letters.at(6), max_wait_ms=200) == [[]]
    assert time.monotonic() - started > 0.19


def test_long_poll_gives_what_there_is_when_its_time_is_up(letters):
    started = time.monotonic()
    values = fetch_values(letters.connection, letters.at(4), max_wait_ms=200, min_bytes=MIB)
    assert values == [[b"e", b"f"]]
    assert time.monotonic() - started > 0.19


@pytest.mark.parametrize(("offset", "min_bytes"), [(6, 0), (6, -1), (5, 1)])
def test_long_poll_that_has_its_minimum_does_not_wait(letters, offset, min_bytes):
    values = fetch_values(
        letters.connection, letters.at(offset), max_wait_ms=FOREVER_MS, min_bytes=min_bytes
    )
    assert values == [[b"e", b"f"] if offset == 5 else []]


def test_long_poll_with_an_error_in_any_partition_does_not_wait(kilobytes):
    empty, full, _ = kilobytes
    request = fetch_request(empty.at(0), full.at(99), max_wait_ms=FOREVER_MS)
    codes = [each.error_code for each in fetched_partitions(empty.connection.request(request))]
    assert codes == [ErrorCode.NONE, ErrorCode.OFFSET_OUT_OF_RANGE]


@pytest.mark.parametrize("acks", [0, 1, -1])
def test_write_wakes_every_long_poll(client, partition, acks):
    polls = [park(client, partition.at(0)) for _ in range(2)]

    request = produce_request((partition, batch(b"news")), acks=acks)
    partition.connection.send(request, expect_reply=acks != 0)

    for poll in polls:
        (result,) = fetched_partitions(poll.receive())
        assert (result.high_watermark, read_values(result.records)) == (1, [b"news"])


def test_long_poll_waits_for_its_minimum_across_partitions(client, new_topic):
    first, second = new_topic(assignments=[sorted(client.brokers())] * 2).partitions
    poll = park(client, first.at(0), second.at(0), min_bytes=2 * BATCH_BYTES)

    first.append(KILOBYTE)
    assert not poll.has_reply(within_s=0.1)
    second.append(KILOBYTE)

    results = fetched_partitions(poll.receive())
    assert [read_values(each.records) for each in results] == [[KILOBYTE], [KILOBYTE]]


def test_deleting_the_topic_ends_a_long_poll(client, partition):
    poll = park(client, partition.at(0))
    delete_topic(client, partition.topic_name)
    (result,) = fetched_partitions(poll.receive())
    assert result.error_code in (
        ErrorCode.UNKNOWN_TOPIC_ID,
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode.NOT_LEADER_OR_FOLLOWER,
    )


def test_log_of_several_segments_is_read_whole_and_from_any_offset(new_topic):
    (partition,) = new_topic(config={"segment.bytes": MIB}).partitions
    values = [bytes([number]) * 300_000 for number in range(10)]
    for value in values:
        partition.append(value)

    assert partition.values() == values
    for offset, value in enumerate(values):
        assert read_values(partition.fetch(offset, max_bytes=1).records) == [value]
