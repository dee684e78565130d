"""Moving the start of a log forward, as Kafka Streams does on its repartition topics."""

import dataclasses

import pytest

from ottla.protocol.errors import ErrorCode
from tests.harness.batches import Record, now_ms, read_batches
from tests.harness.clusters import mended
from tests.harness.delete_records import delete, delete_each
from tests.harness.producers import Producer
from tests.harness.topics import MIB, create_topic, wait_for_topic
from tests.harness.transactions import Transactor, committed_values, stable_offset
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

OK = ErrorCode.NONE
OUT_OF_RANGE = ErrorCode.OFFSET_OUT_OF_RANGE
HIGH_WATERMARK = -1


@pytest.mark.parametrize("version", range(3))
def test_records_before_the_offset_are_gone(partition, version):
    for value in (b"a", b"b", b"c"):
        partition.append(value)

    assert delete(partition, 2, version) == (OK, 2)

    assert (partition.start_offset(), partition.values()) == (2, [b"c"])
    assert partition.fetch(1).error_code == OUT_OF_RANGE
    assert partition.fetch(2).log_start_offset == 2
    assert partition.list_offset(0).offset == 2


def test_log_may_start_inside_a_batch(partition):
    start_ms = now_ms()
    partition.append(*(Record(b"v", timestamp_ms=start_ms + n) for n in range(4)))
    assert delete(partition, 2) == (OK, 2)
    assert partition.fetch(1).error_code == OUT_OF_RANGE
    assert read_batches(partition.fetch(2).records)[0].last_offset == 3
    assert partition.list_offset(start_ms).offset == 2


def test_whole_log_goes_and_offsets_and_sequences_keep_counting(client, new_topic):
    (partition,) = new_topic(config={"segment.bytes": MIB}).partitions
    producer = Producer.register(client)
    for sequence in range(3):
        producer.send(partition, sequence, bytes(600_000))

    assert delete(partition, HIGH_WATERMARK) == (OK, 3)

    assert (partition.values(), partition.list_offset(0).offset) == ([], -1)
    assert producer.send(partition, 3, b"next") == (OK, 3)
    assert partition.values() == [b"next"]


def test_start_never_moves_back_or_beyond_the_end(partition):
    assert delete(partition, 0) == (OK, 0)
    partition.append(b"a", b"b", b"c")
    assert [delete(partition, offset) for offset in (2, 1, 4, -2)] == [
        (OK, 2),
        (OK, 2),
        (OUT_OF_RANGE, -1),
        (OUT_OF_RANGE, -1),
    ]
    assert partition.start_offset() == 2


def test_each_partition_gets_its_own_answer(client, new_topic):
    one, two, three = sorted(client.brokers())
    topic = new_topic(assignments=[[one, two], [two, one], [two, three]])
    for partition in topic.partitions:
        partition.append(b"a")
    unknown = dataclasses.replace(topic.partitions[0], index=3)

    assert delete_each(*((each, 1) for each in [*topic.partitions, unknown])) == [
        (OK, 1),
        (ErrorCode.NOT_LEADER_OR_FOLLOWER, -1),
        (ErrorCode.NOT_LEADER_OR_FOLLOWER, -1),
        (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, -1),
    ]
    assert [each.start_offset() for each in topic.partitions] == [1, 0, 0]


@pytest.mark.parametrize(
    ("policy", "result"),
    [("compact", (ErrorCode.POLICY_VIOLATION, -1)), ("compact,delete", (OK, 1)), ("", (OK, 1))],
)
def test_topic_must_allow_deletion(new_topic, policy, result):
    (partition,) = new_topic(config={"cleanup.policy": policy}).partitions
    partition.append(Record(b"v", b"k"))
    assert delete(partition, 1) == result
    assert partition.start_offset() == max(0, result[1])


def test_internal_topics_are_protected(client):
    Transactor(client).start()
    partition = wait_for_topic(client, "__transaction_state").partitions[0]
    assert delete(partition, HIGH_WATERMARK) == (ErrorCode.INVALID_TOPIC_EXCEPTION, -1)


@pytest.mark.parametrize(("ending", "visible"), [("abort", []), ("commit", [b"b"])])
def test_transaction_that_lost_its_first_record_still_ends(client, partition, ending, visible):
    producer = Transactor(client).start()
    producer.write(partition, b"a")
    producer.write(partition, b"b")
    assert delete(partition, 1) == (OK, 1)
    assert (stable_offset(partition), committed_values(partition)) == (1, [])
    getattr(producer, ending)()
    assert (stable_offset(partition), committed_values(partition)) == (3, visible)


def test_deleted_records_stay_deleted_under_the_next_leader(spare_cluster):
    with mended(spare_cluster), WireClient(str(spare_cluster.brokers[0].address)) as client:
        topic = create_topic(client, assignments=[[2, 0, 1]])
        for value in (b"a", b"b"):
            topic.partitions[0].append(value)
        assert delete(topic.partitions[0], 1) == (OK, 1)

        spare_cluster.brokers[2].stop()

        wait_until(lambda: 2 not in client.brokers(), "the broker to leave")
        (partition,) = wait_for_topic(client, topic.name).partitions
        assert (partition.start_offset(), partition.values()) == (1, [b"b"])
