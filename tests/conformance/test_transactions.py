"""Committing and aborting in both protocols, and what each isolation level then reads."""

import struct

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.api_versions import ApiVersionsRequest
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest
from tests.harness.batches import (
    CONTROL,
    LOG_APPEND_TIME,
    TRANSACTIONAL,
    Codec,
    Record,
    now_ms,
    read_values,
)
from tests.harness.topics import (
    EARLIEST,
    LATEST,
    TIMEOUT_MS,
    delete_topic,
    fetch_request,
    fetched_partitions,
)
from tests.harness.transactions import (
    ABORT,
    COMMIT,
    ORIGINAL,
    PROTOCOLS,
    READ_COMMITTED,
    TRANSACTION_KEY,
    V2,
    Transactor,
    aborted_in,
    committed_fetch,
    committed_values,
    fetch_committed,
    markers,
    stable_offset,
    visible_in,
)

OK = ErrorCode.NONE
LARGEST_TIMESTAMP = -3


@pytest.fixture(params=PROTOCOLS, ids=str)
def producer(request, client):
    return Transactor(client, request.param).start()


def test_version_2_is_finalized(client):
    request = ApiVersionsRequest(client_software_name="wire", client_software_version="1")
    response = client.request(request, 3)
    levels = {each.name: each.max_version_level for each in response.finalized_features}
    assert levels["transaction.version"] == 2
    assert response.finalized_features_epoch >= 0


def test_every_broker_names_the_same_coordinator_in_every_version(client):
    producer = Transactor(client)
    single = FindCoordinatorRequest(key_type=TRANSACTION_KEY, key=producer.id)
    for address in client.brokers().values():
        for version in (1, 2, 3):
            found = client.at(address).request(single, version)
            assert (found.error_code, found.node_id) == (OK, producer.node_id)
    assert client.describe("__transaction_state").is_internal


def test_commit_shows_the_records_of_every_partition(producer, new_topic):
    partitions = [*new_topic(partitions=3).partitions, *new_topic().partitions]
    for partition in partitions:
        assert producer.write(partition, b"a", b"b") == 0
        assert producer.write(partition, b"c", codec=Codec.LZ4) == 2
    for partition in partitions:
        assert (partition.values(), committed_values(partition)) == ([b"a", b"b", b"c"], [])

    producer.commit()

    for partition in partitions:
        assert committed_values(partition) == [b"a", b"b", b"c"]
        assert (markers(partition), stable_offset(partition)) == ([(3, COMMIT)], 4)


def test_aborted_record_is_shown_only_to_those_who_read_uncommitted(producer, partition):
    producer.write(partition, b"aborted")
    producer.abort()

    uncommitted, committed = partition.fetch(), fetch_committed(partition)

    assert read_values(uncommitted.records)[0] == b"aborted"
    assert uncommitted.aborted_transactions is None
    assert committed.records == uncommitted.records
    assert aborted_in(committed) == [(0, producer.producer_id)]
    assert (committed_values(partition), markers(partition)) == ([], [(1, ABORT)])


def test_marker_is_one_control_record_of_the_producer(producer, partition):
    producer.write(partition, b"a")
    before_ms = now_ms()
    producer.commit()

    data, marker = partition.batches()

    assert (data.attributes, marker.attributes) == (TRANSACTIONAL, TRANSACTIONAL | CONTROL)
    assert (marker.producer_id, marker.producer_epoch) == (producer.producer_id, producer.epoch)
    assert (marker.base_sequence, marker.leader_epoch) == (-1, 0)
    assert before_ms <= marker.max_timestamp_ms <= now_ms()
    (record,) = marker.records
    version, coordinator_epoch = struct.unpack(">hi", record.value)
    assert (record.key, version) == (COMMIT, 0)
    assert coordinator_epoch >= 0


def test_marker_has_the_timestamp_type_of_its_topic(producer, new_topic):
    (partition,) = new_topic(config={"message.timestamp.type": "LogAppendTime"}).partitions
    producer.write(partition, b"a")
    producer.commit()
    assert partition.batches()[-1].attributes == TRANSACTIONAL | CONTROL | LOG_APPEND_TIME


def test_only_version_2_starts_a_new_epoch_with_each_transaction(producer, partition):
    for value, end in [(b"a", producer.commit), (b"b", producer.abort), (b"c", producer.commit)]:
        producer.write(partition, value)
        end()

    written = [(each.producer_epoch, each.base_sequence) for each in partition.batches()[::2]]
    expected = {ORIGINAL: [(0, 0), (0, 1), (0, 2)], V2: [(0, 0), (1, 0), (2, 0)]}
    assert written == expected[producer.protocol]
    assert committed_values(partition) == [b"a", b"c"]


def test_next_transaction_may_begin_before_the_markers_of_the_last_are_written(producer, new_topic):
    partitions = new_topic(partitions=3).partitions
    for number in range(12):
        producer.write(partitions[number % 3], b"%d" % number)
        producer.write(partitions[(number + 1) % 3], b"%d" % number)
        assert producer.end(committed=number % 2 == 1) == OK
    producer.wait_for_state("CompleteCommit")

    assert [committed_values(each) for each in partitions] == [
        [b"3", b"5", b"9", b"11"],
        [b"1", b"3", b"7", b"9"],
        [b"1", b"5", b"7", b"11"],
    ]


@pytest.mark.parametrize("version", range(5))
def test_original_protocol_in_each_version(client, partition, version):
    producer = Transactor(client).start(version)
    assert producer.add(partition, version=min(version, 3)) == [OK]
    assert producer.send(partition, b"a", version=3 + 2 * version).error_code == OK
    assert producer.end(committed=True, version=version) == OK
    producer.wait_for_state("CompleteCommit")
    assert (committed_values(partition), producer.describe().producer_epoch) == ([b"a"], 0)


def test_producer_changes_to_version_2_between_transactions(client, partition):
    producer = Transactor(client).start()
    producer.write(partition, b"a")
    producer.commit()
    producer.protocol = V2
    for value in (b"b", b"c"):
        producer.write(partition, value)
        producer.commit()
    assert committed_values(partition) == [b"a", b"b", b"c"]


def test_retried_batch_is_stored_once(producer, partition):
    producer.write(partition, b"a")
    producer.write(partition, b"b")
    retried = producer.send(partition, b"a", sequence=0)
    producer.commit()
    assert (retried.error_code, retried.base_offset) == (OK, 0)
    assert committed_values(partition) == [b"a", b"b"]


@pytest.mark.parametrize("committed", [True, False])
def test_retried_end_succeeds_and_the_opposite_is_refused(producer, partition, committed):
    producer.write(partition, b"a")
    retrying, contradicting = producer.but(), producer.but()
    assert producer.end(committed) == OK

    assert retrying.end(committed) == OK
    assert contradicting.end(not committed) == ErrorCode.INVALID_TXN_STATE

    assert retrying.epoch == producer.epoch
    assert markers(partition) == [(1, COMMIT if committed else ABORT)]


def test_partition_that_was_added_and_never_written_gets_a_marker(client, partition):
    producer = Transactor(client).start()
    assert producer.add(partition) == [OK]
    assert partition.append(b"plain") == 0
    assert stable_offset(partition) == 1
    producer.abort()
    assert (markers(partition), aborted_in(fetch_committed(partition))) == ([(1, ABORT)], [])


def test_transaction_ends_although_one_of_its_topics_was_deleted(producer, client, new_topic):
    (kept,), (deleted,) = new_topic().partitions, new_topic().partitions
    producer.write(kept, b"a")
    producer.write(deleted, b"b")
    delete_topic(client, deleted.topic_name)
    producer.commit()
    assert committed_values(kept) == [b"a"]


def test_oldest_open_transaction_holds_back_all_that_follows(client, partition):
    first, second = Transactor(client).start(), Transactor(client, V2).start()
    partition.append(b"before")
    first.write(partition, b"first")
    partition.append(b"plain")
    second.write(partition, b"second")
    first.write(partition, b"first again")
    assert (stable_offset(partition), committed_values(partition)) == (1, [b"before"])

    first.commit()
    assert stable_offset(partition) == 3
    assert committed_values(partition) == [b"before", b"first", b"plain"]

    second.abort()
    assert stable_offset(partition) == partition.end_offset() == 7
    assert committed_values(partition) == [b"before", b"first", b"plain", b"first again"]


@pytest.mark.parametrize("version", [4, 11, 12, 18])
def test_fetch_stops_at_the_stable_offset_and_reports_it(client, partition, version):
    partition.append(b"plain")
    Transactor(client).start().write(partition, b"a", b"b")

    results = [fetch_committed(partition, offset, version) for offset in range(4)]

    assert [read_values(each.records) for each in results] == [[b"plain"], [], [], []]
    for result in [*results, partition.fetch(0, version)]:
        assert (result.error_code, result.last_stable_offset, result.high_watermark) == (OK, 1, 3)
    assert results[0].aborted_transactions == []


def test_fetch_lists_the_aborted_transactions_that_reach_into_it(client, partition):
    long, short = Transactor(client).start(), Transactor(client).start()
    long.write(partition, b"0")
    short.write(partition, b"1")
    short.abort()
    short.write(partition, b"3")
    short.commit()
    long.write(partition, b"5")
    long.abort()
    short.write(partition, b"7")
    short.abort()
    partition.append(b"9")
    first, second, third = (0, long.producer_id), (1, short.producer_id), (7, short.producer_id)

    listed = {offset: aborted_in(fetch_committed(partition, offset)) for offset in (0, 2, 3, 7, 9)}

    assert listed == {
        0: [first, second, third],
        2: [first, second, third],
        3: [first, third],
        7: [third],
        9: [],
    }
    assert committed_values(partition) == [b"3", b"9"]
    one_batch = fetch_request(partition.at(5, max_bytes=1), isolation_level=READ_COMMITTED)
    (result,) = fetched_partitions(partition.connection.request(one_batch))
    assert (read_values(result.records), visible_in(result)) == ([b"5"], [])


def test_offsets_are_listed_by_isolation_level(client, partition):
    start_ms = now_ms() - 10_000
    producer = Transactor(client).start()
    partition.append(Record(b"plain", timestamp_ms=start_ms))
    producer.write(partition, Record(b"open", timestamp_ms=start_ms + 1000))
    queries = (EARLIEST, LATEST, start_ms, start_ms + 1, LARGEST_TIMESTAMP)

    def listed(level):
        return [partition.list_offset(each, isolation_level=level).offset for each in queries]

    assert listed(0) == [0, 2, 0, 1, 1]
    assert listed(READ_COMMITTED) == [0, 1, 0, -1, -1]
    assert partition.list_offset(LATEST, 1).offset == 2
    producer.commit()
    assert listed(READ_COMMITTED)[:4] == [0, 3, 0, 1]


def test_waiting_reader_is_woken_by_the_commit_and_not_before(producer, client, partition):
    waiting = client.connect(partition.address)
    waiting.send(committed_fetch(partition, max_wait_ms=10 * TIMEOUT_MS))
    producer.write(partition, b"a")
    partition.append(b"plain")
    assert not waiting.has_reply(within_s=0.1)

    producer.commit()

    (result,) = fetched_partitions(waiting.receive())
    assert [record.value for record in visible_in(result)] == [b"a", b"plain"]


def test_live_reader_gets_nothing_of_aborted_transactions(producer, client, partition):
    reader, offset = client.connect(partition.address), 0
    for _ in range(10):
        reader.send(committed_fetch(partition, offset, max_wait_ms=10 * TIMEOUT_MS))
        producer.write(partition, b"aborted")
        assert producer.end(committed=False) == OK
        (result,) = fetched_partitions(reader.receive())
        assert (visible_in(result), len(read_values(result.records))) == ([], 2)
        offset += 2


def test_fetch_session_brings_records_once_they_are_stable(producer, partition):
    def fetch(*positions, **session):
        request = fetch_request(*positions, isolation_level=READ_COMMITTED, **session)
        return partition.connection.request(request)

    producer.write(partition, b"a")
    session_id = fetch(partition.at(0), session_epoch=0).session_id
    assert fetched_partitions(fetch(session_id=session_id, session_epoch=1)) == []
    producer.abort()

    (result,) = fetched_partitions(fetch(session_id=session_id, session_epoch=2))

    assert (result.last_stable_offset, aborted_in(result)) == (2, [(0, producer.producer_id)])
    assert read_values(result.records)[0] == b"a"
