"""What compaction keeps. Brokers differ in the batches that they leave, so tests read records."""

import random

import pytest

from ottla.protocol.errors import ErrorCode
from tests.harness.batches import Codec, Record, batch, now_ms, read_batches, read_records
from tests.harness.compaction import CompactedLog
from tests.harness.configs import TOPIC, settings
from tests.harness.groups import Group
from tests.harness.producers import Producer
from tests.harness.transactions import (
    PROTOCOLS,
    Transactor,
    committed_records,
    markers,
    stable_offset,
)
from tests.harness.waiting import wait_until

OK = ErrorCode.NONE
HOUR_MS = 3_600_000


@pytest.fixture
def new_log(client):
    return lambda config=None: CompactedLog(client, config)


def put(key, value, **fields):
    return Record(value, key, **fields)


def cleanup_policy(client, topic_name):
    return settings(client, TOPIC, topic_name)["cleanup.policy"].value


def test_policy_is_described(client, new_topic, group_id):
    for policy in ("compact", "compact,delete"):
        assert cleanup_policy(client, new_topic(config={"cleanup.policy": policy}).name) == policy
    Group(client, group_id)
    Transactor(client)
    for name in ("__consumer_offsets", "__transaction_state"):
        assert cleanup_policy(client, name) == "compact"


@pytest.mark.parametrize("policy", ["compact", "compact,delete"])
def test_last_record_of_each_key_keeps_its_offset(new_log, policy):
    log = new_log({"cleanup.policy": policy})
    log.partition.append(put(b"a", b"0"), put(b"b", b"1"), put(b"a", b"2"))
    log.partition.append(put(b"", b"3"), put(b"c", b"4"))
    log.partition.append(put(b"c", b"5"), put(b"", b""))

    log.compact_to([(1, b"b", b"1"), (2, b"a", b"2"), (5, b"c", b"5"), (6, b"", b"")])

    assert log.partition.start_offset() == 0
    log.partition.append(put(b"b", b"8"))
    log.compact_to([(2, b"a", b"2"), (5, b"c", b"5"), (6, b"", b""), (8, b"b", b"8")])


def test_survivors_of_every_codec_keep_their_headers_and_times(new_log):
    log, generator, start_ms, latest = new_log(), random.Random(1), now_ms() - 1000, {}
    for number in range(20):
        records = [
            put(
                b"key-%d" % generator.randrange(300),
                generator.randbytes(generator.randrange(200)),
                headers=((b"batch", b"%d" % number), (b"none", None)),
                timestamp_ms=start_ms + generator.randrange(1000),
            )
            for _ in range(50)
        ]
        offset = log.partition.append(*records, codec=Codec(number % len(Codec)))
        latest |= {record.key: (offset + n, record) for n, record in enumerate(records)}
    expected = sorted(latest.values(), key=lambda pair: pair[0])

    log.compact_to([(offset, record.key, record.value) for offset, record in expected])

    assert log.partition.records()[:-1] == [record for _, record in expected]
    for each in log.partition.batches()[:-1]:
        if each.records:
            assert each.codec == each.base_offset // 50 % len(Codec)
            assert each.max_timestamp_ms == max(record.timestamp_ms for record in each.records)


def test_time_given_by_the_broker_survives(new_log):
    log = new_log({"message.timestamp.type": "LogAppendTime", "segment.ms": 1})
    records = [put(b"a", value, timestamp_ms=5) for value in (b"0", b"1")]
    appended_ms = log.partition.produce(batch(*records)).log_append_time_ms
    log.keep_compacting_to([(1, b"a", b"1")])
    assert log.partition.records()[0].timestamp_ms == appended_ms


def test_reader_in_a_gap_gets_what_follows_it(new_log):
    log, start_ms = new_log(), now_ms() - 1000
    keys = [[b"kept", b"x", b"x"], [b"x"], [b"x", b"x"], [b"x", b"x"]]
    times = iter(range(start_ms, start_ms + 8))
    for each in keys:
        log.partition.append(*(put(key, b"v", timestamp_ms=next(times)) for key in each))
    log.compact_to([(0, b"kept", b"v"), (7, b"x", b"v")])

    for offset in range(1, 8):
        result = log.partition.fetch(offset)
        assert read_batches(result.records)[0].last_offset >= offset
        assert next(r.offset for r in read_records(result.records) if r.offset >= offset) == 7
        found = log.partition.list_offset(start_ms + offset)
        assert (found.offset, found.timestamp) == (7, start_ms + 7)


@pytest.mark.safer
@pytest.mark.parametrize("max_bytes", [1, 200, 1_000_000])
def test_every_fetch_has_a_new_record_and_no_empty_batch(client, new_log, max_bytes):
    log, producer = new_log(), Producer.register(client)
    log.partition.append(put(b"x", b"0"))
    log.partition.append(put(b"a", b"1"), put(b"x", b"2"), codec=Codec.LZ4)
    for sequence in range(3):
        producer.send(log.partition, sequence, put(b"x", b"old"))
    log.partition.append(put(b"b", b"6"))
    log.partition.append(put(b"x", b"7"))
    log.compact_to([(1, b"a", b"1"), (6, b"b", b"6"), (7, b"x", b"7")])

    for offset, first in enumerate([1, 1, 6, 6, 6, 6, 6, 7]):
        data = log.partition.fetch(offset, max_bytes=max_bytes).records
        batches = read_batches(data)
        assert all(each.records for each in batches)
        assert batches[0].records[0].offset == first
        assert len(batches) == 1 or len(data) <= max_bytes


def test_record_without_a_key_is_refused_with_its_batch(new_log):
    log = new_log()
    for codec in (Codec.NONE, Codec.ZSTD):
        result = log.partition.produce(batch(put(b"k", b"v"), put(None, b"v"), codec=codec))
        assert (result.error_code, result.base_offset) == (ErrorCode.INVALID_RECORD, -1)
        assert [each.batch_index for each in result.record_errors] == [1]
    assert log.partition.end_offset() == 0


def test_tombstone_removes_its_key_and_stays_for_its_time(new_log):
    log, deleted_ms = new_log({"delete.retention.ms": HOUR_MS}), now_ms() - 2 * HOUR_MS
    log.partition.append(put(b"a", b"0"), put(b"b", b"1"))
    # Its time runs from its first compaction, whatever its timestamp says.
    log.partition.append(put(b"a", None, timestamp_ms=deleted_ms))
    log.compact_to([(1, b"b", b"1"), (2, b"a", None)])

    for value in (b"again", b"and again"):
        offset = log.partition.append(put(b"b", value))
        log.compact_to([(2, b"a", None), (offset, b"b", value)])
    assert log.partition.records()[0].timestamp_ms == deleted_ms


def test_tombstone_goes_after_its_time(new_log):
    log = new_log({"delete.retention.ms": 0})
    log.partition.append(put(b"a", b"0"), put(b"b", b"1"), put(b"a", None))
    log.keep_compacting_to([(1, b"b", b"1")])


def test_records_stay_until_compaction_is_due(new_log):
    kept = {
        "in the active segment": new_log({"segment.ms": HOUR_MS}),
        "not a compacted topic": new_log({"cleanup.policy": "delete"}),
        "younger than the least lag": new_log({"min.compaction.lag.ms": HOUR_MS}),
    }
    for log in kept.values():
        log.partition.append(put(b"a", b"0"), put(b"a", b"1"))
        log.seal()

    new_log().wait_for_cleaner()

    assert [reason for reason, log in kept.items() if len(log.contents()) < 2] == []


def test_least_lag_spares_only_the_young_records(new_log):
    log, old_ms = new_log({"min.compaction.lag.ms": HOUR_MS}), now_ms() - 2 * HOUR_MS
    log.partition.append(*(put(b"a", value, timestamp_ms=old_ms) for value in (b"0", b"1")))
    log.partition.append(put(b"a", b"2"), put(b"a", b"3"))
    log.compact_to([(1, b"a", b"1"), (2, b"a", b"2"), (3, b"a", b"3")])


def test_log_waits_for_its_dirty_ratio_unless_a_record_has_waited_too_long(new_log):
    large = random.Random(1).randbytes(20_000)
    patient = new_log({"min.cleanable.dirty.ratio": 0.5})
    hurried = new_log({"min.cleanable.dirty.ratio": 0.5, "max.compaction.lag.ms": 300})
    for log in (patient, hurried):
        log.partition.append(put(b"large", b"0"), put(b"large", large))
        log.compact_to([(1, b"large", large)])
        log.partition.append(put(b"a", b"3"), put(b"a", b"4"))

    patient.seal()
    hurried.compact_to([(1, b"large", large), (4, b"a", b"4")])
    new_log().wait_for_cleaner()

    assert [offset for offset, _, _ in patient.contents()] == [1, 3, 4]
    patient.partition.append(put(b"large", large * 2))
    patient.compact_to([(4, b"a", b"4"), (6, b"large", large * 2)])


def test_retention_also_applies_with_both_policies(new_log):
    log = new_log({"cleanup.policy": "compact,delete", "retention.ms": HOUR_MS})
    log.partition.append(put(b"expired", b"0", timestamp_ms=now_ms() - 2 * HOUR_MS))
    wait_until(lambda: log.partition.start_offset() == 1, "the old record to expire")
    log.partition.append(put(b"a", b"1"), put(b"a", b"2"))
    log.compact_to([(2, b"a", b"2")])


def test_producer_is_remembered_when_all_its_records_are_gone(client, new_log):
    log, producer = new_log(), Producer.register(client)
    producer.send(log.partition, 0, put(b"a", b"0"))
    log.partition.append(put(b"a", b"1"))
    log.compact_to([(1, b"a", b"1")])

    assert producer.send(log.partition, 0, put(b"a", b"0")) == (OK, 0)
    gap = producer.send(log.partition, 2, put(b"a", b"gap"))
    assert gap == (ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, -1)
    assert producer.send(log.partition, 1, put(b"a", b"3")) == (OK, 3)


@pytest.mark.parametrize("protocol", PROTOCOLS, ids=str)
def test_aborted_records_go_and_replace_nothing(client, new_log, protocol):
    log, producer = new_log(), Transactor(client, protocol).start()
    producer.write(log.partition, put(b"a", b"0"), put(b"b", b"1"), put(b"c", b"2"))
    producer.commit()
    producer.write(log.partition, put(b"a", b"4"), put(b"b", None), codec=Codec.GZIP)
    producer.abort()
    producer.write(log.partition, put(b"c", b"7"))
    producer.commit()

    log.compact_to([(0, b"a", b"0"), (1, b"b", b"1"), (7, b"c", b"7")])

    assert [record.offset for record in committed_records(log.partition)] == [0, 1, 7, 9]


@pytest.mark.parametrize(
    ("ending", "survivor"), [("commit", (3, b"a", b"3")), ("abort", (1, b"a", b"1"))]
)
def test_compaction_stops_at_an_open_transaction(client, new_log, ending, survivor):
    log, producer = new_log(), Transactor(client).start()
    log.partition.append(put(b"a", b"0"), put(b"a", b"1"))
    log.seal()
    producer.write(log.partition, put(b"a", b"3"))
    log.partition.append(put(b"b", b"4"), put(b"b", b"5"))

    log.compact_to([(1, b"a", b"1"), (3, b"a", b"3"), (4, b"b", b"4"), (5, b"b", b"5")])
    assert stable_offset(log.partition) == 3
    getattr(producer, ending)()
    log.compact_to([survivor, (5, b"b", b"5")])


def test_markers_go_after_their_records_and_a_reader_still_reaches_the_end(client, new_log):
    log, producer = new_log({"delete.retention.ms": 0}), Transactor(client).start()
    for ending in (producer.commit, producer.abort):
        producer.write(log.partition, put(b"a", b"gone"))
        ending()
    # Kafka keeps the marker of a live producer's last batch.
    producer.write(log.partition, put(b"a", b"4"))
    producer.commit()

    def unmarked():
        log.seal()
        return all(offset > 4 for offset, _ in markers(log.partition))

    wait_until(unmarked, "the markers to go")

    assert log.contents() == [(4, b"a", b"4")]
    assert committed_records(log.partition)[0].offset == 4
    assert log.partition.batches()[-1].last_offset + 1 == stable_offset(log.partition)
    offset = producer.write(log.partition, put(b"b", b"next"))
    producer.commit()
    assert committed_records(log.partition)[-1].offset == offset
