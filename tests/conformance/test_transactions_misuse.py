"""Fenced, late and confused producers: each gets Kafka's code, and changes nothing."""

import contextlib
import dataclasses

import pytest

from ottla.protocol.errors import ErrorCode
from tests.harness.groups import Group
from tests.harness.topics import create_topic
from tests.harness.transactions import (
    ABORT,
    COMMIT,
    LONG_MS,
    PROTOCOLS,
    V2,
    Transactor,
    committed_values,
    markers,
    stable_offset,
)
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

OK = ErrorCode.NONE
FENCED = ErrorCode.PRODUCER_FENCED
STALE_EPOCH = ErrorCode.INVALID_PRODUCER_EPOCH
WRONG_STATE = ErrorCode.INVALID_TXN_STATE
WRONG_ID = ErrorCode.INVALID_PRODUCER_ID_MAPPING
MAX_TIMEOUT_MS = 900_000
LAST_EPOCH = 2**15 - 2


@pytest.fixture(params=PROTOCOLS, ids=str)
def producer(request, client):
    return Transactor(client, request.param).start()


@pytest.fixture
def own_client(start_cluster):
    """Starts one broker with these settings, and returns a client of it."""
    with contextlib.ExitStack() as clients:
        yield lambda settings: clients.enter_context(
            WireClient(start_cluster(1, settings).bootstrap)
        )


@contextlib.contextmanager
def unchanged(producer, *partitions):
    def observe():
        return producer.describe(), [(p.end_offset(), stable_offset(p)) for p in partitions]

    before = observe()
    yield
    assert observe() == before


@pytest.fixture
def timed_out(producer, new_topic):
    """A partition with one record of a transaction that the producer let time out."""

    def write_in_time():
        (partition,) = new_topic().partitions
        producer.start().write(partition, b"slow")
        return partition

    producer.timeout_ms = 300
    partition = wait_until(write_in_time, "a write to beat the timeout", ignoring=(AssertionError,))
    producer.wait_for_state("CompleteAbort")
    producer.timeout_ms = LONG_MS
    return partition


def refusal(result):
    assert result.base_offset == -1
    return result.error_code


def test_restart_keeps_the_producer_id_and_raises_the_epoch(client):
    first = Transactor(client).start()
    second = first.successor()
    assert (first.epoch, second.epoch, second.producer_id) == (0, 1, first.producer_id)
    assert Transactor(client).start().producer_id != first.producer_id


def test_init_refuses_what_makes_no_sense(client):
    producer = Transactor(client)
    for timeout_ms in (-1, 0, MAX_TIMEOUT_MS + 1):
        code = producer.init(transaction_timeout_ms=timeout_ms).error_code
        assert code == ErrorCode.INVALID_TRANSACTION_TIMEOUT
    for fields in ({"transactional_id": ""}, {"producer_id": 1}, {"producer_epoch": 1}):
        assert producer.init(**fields).error_code == ErrorCode.INVALID_REQUEST
    assert producer.describe().error_code == ErrorCode.TRANSACTIONAL_ID_NOT_FOUND
    assert producer.init(transaction_timeout_ms=MAX_TIMEOUT_MS).error_code == OK


def test_producer_raises_its_own_epoch_and_may_retry_that(client):
    producer = Transactor(client).start()

    def bump(epoch, version=5, producer_id=producer.producer_id):
        response = producer.init(version, producer_id=producer_id, producer_epoch=epoch)
        return response.error_code, response.producer_epoch

    assert [bump(0), bump(0), bump(1)] == [(OK, 1), (OK, 1), (OK, 2)]
    with unchanged(producer):
        assert [bump(0), bump(3), bump(0, version=3)] == [
            (FENCED, -1),
            (FENCED, -1),
            (STALE_EPOCH, -1),
        ]
        assert bump(2, producer_id=producer.producer_id + 1) == (FENCED, -1)
    producer.successor()
    assert [bump(1), bump(2)] == [(FENCED, -1), (FENCED, -1)]


def test_producer_that_raises_its_own_epoch_aborts_its_transaction(producer, partition):
    producer.write(partition, b"a")
    response = producer.init(producer_id=producer.producer_id, producer_epoch=producer.epoch)
    assert (response.error_code, response.producer_id) == (OK, producer.producer_id)
    assert response.producer_epoch > producer.epoch
    assert markers(partition) == [(1, ABORT)]


def test_successor_aborts_what_is_open_and_fences_its_predecessor(producer, client, new_topic):
    topic, group = new_topic(partitions=2), Group(client, producer.id)
    written, untouched = topic.partitions
    producer.write(written, b"zombie")

    successor = producer.successor()

    assert (successor.epoch, markers(written)) == (2, [(1, ABORT)])
    with unchanged(successor, written, untouched):
        for partition in (written, untouched):
            assert refusal(producer.send(partition, b"late")) == STALE_EPOCH
        assert [producer.add(untouched, version=v) for v in (1, 2)] == [[STALE_EPOCH], [FENCED]]
        assert [producer.add_offsets(group, v) for v in (1, 2)] == [STALE_EPOCH, FENCED]
        assert producer.send_offsets(group, topic, {0: 1}) == {0: STALE_EPOCH}
        for committed in (True, False):
            assert [producer.end(committed, v) for v in (1, 2, 5)] == [STALE_EPOCH, FENCED, FENCED]
    successor.write(written, b"successor")
    with unchanged(successor, written):
        assert refusal(producer.send(written, b"late")) == STALE_EPOCH
        assert producer.end(committed=True) == FENCED
    successor.commit()
    assert (committed_values(written), group.offsets(topic)) == ([b"successor"], {0: -1})


def test_epoch_from_the_future_is_refused(producer, new_topic):
    written, untouched = new_topic(partitions=2).partitions
    producer.write(written, b"a")
    ahead = producer.but(epoch=producer.epoch + 2)
    with unchanged(producer, written, untouched):
        for partition in (written, untouched):
            assert refusal(ahead.send(partition, b"b", sequence=0)) == STALE_EPOCH
        assert (ahead.add(untouched), ahead.end(committed=True)) == ([FENCED], FENCED)


def test_producer_id_must_be_the_one_of_the_transactional_id(producer, client, partition):
    group = Group(client, producer.id)
    impostor = producer.but(producer_id=producer.producer_id + 1000)
    unknown = Transactor(client, producer.protocol).but(producer_id=producer.producer_id, epoch=0)
    for each in (impostor, unknown):
        with unchanged(each, partition):
            assert refusal(each.send(partition, b"a")) == WRONG_ID
            assert (each.add(partition), each.add_offsets(group)) == ([WRONG_ID], WRONG_ID)
            assert each.end(committed=False) == WRONG_ID


def test_other_brokers_say_that_they_do_not_coordinate(producer, client, partition):
    producer.write(partition, b"a")
    other = client.other_than(producer.address)
    lost, group = producer.but(address=other), Group(client, producer.id)
    with unchanged(producer, partition):
        codes = [
            lost.init().error_code,
            *lost.add(partition),
            lost.add_offsets(group),
            lost.end(committed=True),
            lost.describe().error_code,
        ]
    assert codes == [ErrorCode.NOT_COORDINATOR] * 5


def test_no_partition_is_added_if_one_is_unknown(client, partition):
    producer = Transactor(client).start()
    unknown = [
        dataclasses.replace(partition, index=1),
        dataclasses.replace(partition, topic_name="no-such-topic"),
    ]
    with unchanged(producer):
        assert producer.add(partition, *unknown) == [
            ErrorCode.OPERATION_NOT_ATTEMPTED,
            ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
            ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        ]


@pytest.mark.parametrize(
    ("version", "code"),
    [(3, WRONG_STATE), (10, WRONG_STATE), (11, ErrorCode.TRANSACTION_ABORTABLE)],
)
def test_write_outside_the_transaction_is_refused(client, new_topic, version, code):
    producer = Transactor(client).start()
    inside, outside = new_topic(partitions=2).partitions
    with unchanged(producer, inside):
        assert refusal(producer.send(inside, b"too early", version=version)) == code
    producer.write(inside, b"a")
    with unchanged(producer, outside):
        assert refusal(producer.send(outside, b"not added", version=version)) == code
    producer.abort()
    with unchanged(producer, inside):
        assert refusal(producer.send(inside, b"too late", version=version)) == code


def test_late_requests_cannot_touch_the_next_transaction_in_version_2(client, new_topic):
    producer = Transactor(client, V2).start()
    written, untouched = new_topic(partitions=2).partitions
    producer.write(written, b"first")
    late = producer.but()
    producer.abort()
    producer.write(written, b"second")

    with unchanged(producer, written, untouched):
        for partition in (written, untouched):
            assert refusal(late.send(partition, b"late")) == STALE_EPOCH
        assert [late.end(committed) for committed in (False, True)] == [FENCED, FENCED]

    producer.commit()
    assert committed_values(written) == [b"second"]


def test_version_2_starts_at_sequence_0(client, partition):
    producer = Transactor(client, V2).start()
    partition.append(b"plain")
    for _ in range(2):
        end_offset = partition.end_offset()
        result = producer.send(partition, b"overtaking", sequence=1)
        assert refusal(result) == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
        assert producer.write(partition, b"a") == end_offset
        producer.commit()


def test_producer_cannot_write_beside_its_open_transaction(producer, partition):
    producer.write(partition, b"a")
    with unchanged(producer, partition):
        assert refusal(producer.send(partition, b"b", flags=0)) == WRONG_STATE


def test_nothing_to_end_in_the_original_protocol(client):
    producer = Transactor(client).start()
    with unchanged(producer):
        assert [producer.end(committed) for committed in (True, False)] == [WRONG_STATE] * 2


def test_version_2_may_abort_nothing_but_not_commit_it(client, partition):
    """A client whose only write failed cannot know whether the transaction began."""
    producer = Transactor(client, V2).start()
    for _ in range(2):
        with unchanged(producer):
            assert producer.end(committed=True) == WRONG_STATE
        epoch = producer.epoch
        producer.abort()
        assert producer.epoch == epoch + 1
        producer.write(partition, b"a")
        producer.commit()
    assert markers(partition) == [(1, COMMIT), (3, COMMIT)]


def test_transaction_that_times_out_is_aborted_and_its_producer_fenced(producer, timed_out):
    assert (markers(timed_out), stable_offset(timed_out)) == ([(1, ABORT)], 2)
    assert producer.describe().producer_epoch == producer.epoch + 1
    with unchanged(producer, timed_out):
        assert refusal(producer.send(timed_out, b"late")) == STALE_EPOCH
        assert producer.end(committed=True) == (WRONG_STATE if producer.protocol is V2 else FENCED)
    assert producer.successor().producer_id == producer.producer_id


def test_producer_gets_a_new_epoch_and_carries_on_after_a_timeout(producer, timed_out):
    resumed = producer.but()

    aborted = resumed.end(committed=False)
    renewed = producer.init(producer_id=producer.producer_id, producer_epoch=producer.epoch)

    assert aborted == (OK if producer.protocol is V2 else FENCED)
    assert (renewed.error_code, renewed.producer_epoch) == (OK, producer.epoch + 1)
    resumed.epoch = renewed.producer_epoch
    assert resumed.write(timed_out, b"next", sequence=0) == 2


def test_unused_id_expires_and_one_with_an_open_transaction_does_not(own_client):
    client = own_client(
        {
            "transactional.id.expiration.ms": 1000,
            "transaction.remove.expired.transaction.cleanup.interval.ms": 100,
        }
    )
    (partition,) = create_topic(client).partitions
    busy = Transactor(client)
    wait_until(lambda: busy.start().add(partition) == [OK], "a transaction to beat the expiry")
    busy.write(partition, b"a")
    idle = Transactor(client).start()

    wait_until(
        lambda: idle.describe().error_code == ErrorCode.TRANSACTIONAL_ID_NOT_FOUND, "it to expire"
    )

    assert idle.add(partition) == [WRONG_ID]
    reborn = idle.successor()
    assert (reborn.producer_id != idle.producer_id, reborn.epoch) == (True, 0)
    assert busy.state() == "Ongoing"
    assert busy.end(committed=True) == OK
    wait_until(lambda: committed_values(partition) == [b"a"], "the commit")


@pytest.mark.full
@pytest.mark.timeout(900)
def test_last_epoch_is_followed_by_a_new_producer_id(own_client):
    client = own_client({})
    (partition,) = create_topic(client).partitions
    original, renewed = Transactor(client), Transactor(client, V2)
    for producer in (original, renewed):
        while producer.epoch < LAST_EPOCH:
            producer.start()

    original.write(partition, b"zombie")
    successor = original.successor()
    assert successor.producer_id != original.producer_id
    assert markers(partition) == [(1, ABORT)]
    assert refusal(original.send(partition, b"late")) == STALE_EPOCH
    successor.write(partition, b"next")
    successor.commit()

    renewed.write(partition, b"last")
    retrying = renewed.but()
    renewed.commit()
    assert (renewed.producer_id != retrying.producer_id, renewed.epoch) == (True, 0)
    assert retrying.end(committed=True) == OK
    assert (retrying.producer_id, retrying.epoch) == (renewed.producer_id, 0)
    renewed.write(partition, b"first")
    renewed.commit()
    assert committed_values(partition) == [b"next", b"last", b"first"]
