"""Records that are larger, once decompressed, than a topic takes by default."""

import random

import pytest

from ottla.protocol.errors import ErrorCode
from tests.harness.batches import Codec, Record, batch, now_ms
from tests.harness.configs import TOPIC, configure
from tests.harness.topics import create_topic
from tests.harness.waiting import wait_until

LIMIT = 100_000_000
KEYS = ("max.message.bytes", "max.decompressed.message.bytes")
HOUR_MS = 3_600_000


@pytest.fixture(scope="module")
def cluster(make_cluster):
    with make_cluster(2, {"log.cleaner.backoff.ms": 50}) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def bootstrap(cluster):
    return cluster.bootstrap


@pytest.fixture(scope="module")
def large():
    return random.Random(1).randbytes(1000) * 80_000


@pytest.mark.parametrize("key", KEYS)
def test_either_key_admits_a_large_record(client, large, key):
    (partition,) = create_topic(client, config={key: LIMIT}).partitions
    assert partition.append(large, codec=Codec.ZSTD) == 0


@pytest.mark.parametrize("size", [LIMIT, LIMIT + 5_000_000])
def test_record_past_the_raised_limit_is_invalid(client, size):
    (partition,) = create_topic(client, config=dict.fromkeys(KEYS, LIMIT)).partitions
    result = partition.produce(batch(bytes(size), codec=Codec.ZSTD))
    assert result.error_code == ErrorCode.INVALID_RECORD


@pytest.mark.parametrize(
    "lowered",
    [pytest.param(False, marks=pytest.mark.full), pytest.param(True, marks=pytest.mark.safer)],
)
def test_large_record_is_replicated_compacted_and_found_by_time(cluster, client, large, lowered):
    config = dict.fromkeys(KEYS, LIMIT) | {"segment.ms": HOUR_MS, "min.cleanable.dirty.ratio": 0}
    (partition,) = create_topic(client, replicas=2, config=config).partitions
    name, then_ms = partition.topic_name, now_ms() - 3 * HOUR_MS
    first = Record(b"old", b"a", timestamp_ms=then_ms)
    partition.append(first, Record(large, b"b", timestamp_ms=then_ms + 1), codec=Codec.ZSTD)
    if lowered:
        configure(client, TOPIC, name, dict.fromkeys(KEYS, 1_000_000))
    partition.append(Record(b"new", b"a", timestamp_ms=then_ms + 2))
    partition.append(Record(b"rolls", b"c", timestamp_ms=now_ms()))

    assert partition.list_offset(then_ms + 1).offset == 1
    configure(client, TOPIC, name, {"cleanup.policy": "compact"})

    for broker in cluster.brokers:
        segment = broker.data_dir / f"{name}-0" / f"{0:020}.log"
        wait_until(lambda path=segment: record_count(path) == 1, "compaction")
    assert partition.list_offset(then_ms).offset == 1
    assert partition.values() == [large, b"new", b"rolls"]


def record_count(segment):
    """Of its first batch. The file is missing for a moment while compaction replaces it."""
    try:
        return int.from_bytes(segment.read_bytes()[57:61])
    except FileNotFoundError:
        return None
