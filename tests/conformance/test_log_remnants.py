"""What deleted, compacted and resent records leave behind, where Ottla is safer than Kafka.

The differential test allows each of these differences, and these tests hold Ottla to its side.
"""

import itertools

import pytest

from ottla.protocol.errors import ErrorCode
from tests.harness.batches import LOG_APPEND_TIME, Record, now_ms
from tests.harness.compaction import CompactedLog
from tests.harness.configs import TOPIC, configure
from tests.harness.delete_records import delete
from tests.harness.producers import Producer
from tests.harness.topics import create_topic, wait_for_topic
from tests.harness.transactions import Transactor, stable_offset
from tests.harness.wire import WireClient

pytestmark = pytest.mark.safer

OK = ErrorCode.NONE


def test_compaction_keeps_keyless_records_from_before_the_policy(client):
    log = CompactedLog(client, {"cleanup.policy": "delete"})
    log.partition.append(
        Record(b"keyless"), Record(b"old", b"k"), Record(None), Record(b"new", b"k")
    )
    configure(client, TOPIC, log.partition.topic_name, {"cleanup.policy": "compact"})
    log.compact_to([(0, None, b"keyless"), (2, None, None), (3, b"k", b"new")])


def test_compaction_keeps_the_producers_time_inside_a_stamped_record(client):
    log = CompactedLog(client, {"message.timestamp.type": "LogAppendTime", "segment.ms": 1})
    log.partition.append(*(Record(value, b"k", timestamp_ms=5) for value in (b"old", b"new")))
    log.keep_compacting_to([(1, b"k", b"new")])
    compacted = log.partition.batches()[0]
    base_timestamp_ms = int.from_bytes(compacted.raw[27:35])
    assert (compacted.attributes, base_timestamp_ms) == (LOG_APPEND_TIME, 5)


def test_lookup_by_time_goes_on_past_a_deleted_record(new_topic):
    (partition,) = new_topic(config={"internal.segment.bytes": 1000}).partitions
    time_ms = now_ms()
    partition.append(
        Record(b"deleted", timestamp_ms=time_ms), Record(b"", timestamp_ms=time_ms - 1)
    )
    partition.append(Record(bytes(900), timestamp_ms=time_ms + 1))
    assert delete(partition, 1) == (OK, 1)
    assert partition.list_offset(time_ms).offset == 2


def test_resent_batch_gets_no_append_time_under_create_time(client, partition):
    records = Producer.register(client).batch(0, b"v")
    assert [partition.produce(records).log_append_time_ms for _ in range(2)] == [-1, -1]


def test_stable_offset_is_not_below_a_start_inside_a_batch(client, partition):
    Transactor(client).start().write(partition, b"deleted", b"left open")
    assert delete(partition, 1) == (OK, 1)
    assert stable_offset(partition) == 1


def test_resent_batches_are_known_after_a_restart_also_in_an_emptied_log(start_cluster):
    cluster = start_cluster(1)
    with WireClient(cluster.bootstrap) as client:
        kept, emptied = create_topic(client, partitions=2).partitions
        producer = Producer.register(client)
        for partition, sequence in itertools.product((kept, emptied), range(3)):
            assert producer.send(partition, sequence, b"v") == (OK, sequence)
        assert delete(emptied, 3) == (OK, 3)

        cluster.brokers[0].stop()
        cluster.brokers[0].start()
        cluster.wait_ready()
        client.close()
        wait_for_topic(client, kept.topic_name)

        assert producer.send(kept, 0, b"v") == (OK, 0)
        assert producer.send(emptied, 2, b"v") == (OK, 2)
