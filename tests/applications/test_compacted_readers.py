"""Each stock client reads a log that compaction has left full of gaps, to its end."""

import asyncio
import functools
import subprocess
from contextlib import closing
from types import SimpleNamespace

import aiokafka
import confluent_kafka
import kafka
import pytest

from tests.applications.builds import go_program
from tests.harness.batches import Codec, Record
from tests.harness.compaction import CompactedLog, log_that_ends_in_a_gap
from tests.harness.tools import require
from tests.harness.transactions import V2, Transactor, committed_records
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.harness.wire import WireClient

# The smallest that every client takes. A fetch then holds one batch, which may be an empty one.
ONE_BATCH, MANY_BATCHES = 1, 1_000_000


class Gaps:
    """Batches that lost their head, their tail or all, plain and transactional, then a marker."""

    def __init__(self, client):
        log, producer = CompactedLog(client), Transactor(client, V2).start()
        partition = log.partition

        def records(*keys):
            return [Record(b"v", key.encode()) for key in keys]

        partition.append(*records("x", "x"))
        partition.append(*records("head", "x", "x"), codec=Codec.GZIP)
        for keys, end in [
            ("xx", producer.commit),
            ("ab", producer.abort),
            ("xcx", producer.commit),
        ]:
            producer.write(partition, *records(*keys))
            end()
        partition.append(*records("x", "x"), codec=Codec.LZ4)
        partition.append(*records("x"))
        producer.write(partition, *records("a"))
        producer.abort()
        log.compact_to([(2, b"head", b"v"), (12, b"c", b"v"), (17, b"x", b"v")])
        producer.write(partition, *records("last"))
        producer.commit()

        self.topic, self.end = partition.topic_name, partition.end_offset()
        self.offsets = [record.offset for record in committed_records(partition)]
        assert (self.offsets, self.end) == ([2, 12, 17, 20, 21], 23)


@pytest.fixture(scope="module")
def gaps(bootstrap):
    with WireClient(bootstrap) as client:
        return Gaps(client)


@pytest.fixture(scope="module")
def final_gap(bootstrap):
    with WireClient(bootstrap) as client:
        topic = log_that_ends_in_a_gap(client).topic_name
    return SimpleNamespace(topic=topic, offsets=[0, 1, 2], end=5)


def read_with_confluent_kafka(bootstrap, gaps, start, isolation, max_bytes):
    settings = {
        "bootstrap.servers": bootstrap,
        "group.id": "unused",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "isolation.level": isolation,
        "max.partition.fetch.bytes": max_bytes,
        "fetch.wait.max.ms": 10,
    }
    with closing(confluent_kafka.Consumer(settings)) as consumer:
        consumer.assign([confluent_kafka.TopicPartition(gaps.topic, 0, start)])
        offsets = []
        while not (message := consumer.poll(DEADLINE_S)).error():
            offsets.append(message.offset())
        assert (message.error().name(), message.offset()) == ("_PARTITION_EOF", gaps.end)
        return offsets


def read_with_kafka_python(bootstrap, gaps, start, isolation, max_bytes):
    consumer = kafka.KafkaConsumer(
        bootstrap_servers=bootstrap.split(","),
        isolation_level=isolation,
        max_partition_fetch_bytes=max_bytes,
        fetch_max_wait_ms=10,
    )
    with closing(consumer):
        partition, offsets = kafka.TopicPartition(gaps.topic, 0), []
        consumer.assign([partition])
        consumer.seek(partition, start)

        def at_end():
            offsets.extend(each.offset for each in consumer.poll(20).get(partition, ()))
            return consumer.position(partition) == gaps.end

        wait_until(at_end, "the end", interval_s=0)
        return offsets


def read_with_aiokafka(bootstrap, gaps, start, isolation, max_bytes):
    async def read():
        async with aiokafka.AIOKafkaConsumer(
            bootstrap_servers=bootstrap,
            isolation_level=isolation,
            max_partition_fetch_bytes=max_bytes,
            fetch_max_wait_ms=10,
        ) as consumer:
            partition, offsets = aiokafka.TopicPartition(gaps.topic, 0), []
            consumer.assign([partition])
            consumer.seek(partition, start)
            while await consumer.position(partition) < gaps.end:
                found = await consumer.getmany(timeout_ms=20)
                offsets += [each.offset for each in found.get(partition, ())]
            return offsets

    return asyncio.run(asyncio.wait_for(read(), DEADLINE_S))


def read_with_kcat(bootstrap, gaps, start, isolation, max_bytes):
    settings = [f"isolation.level={isolation}", f"max.partition.fetch.bytes={max_bytes}"]
    command = [require("kcat"), "-b", bootstrap, "-C", "-t", gaps.topic, "-o", start, "-e"]
    return printed_offsets(*command, "-f", r"%o\n", *(f"-X{each}" for each in settings))


def read_with_franz_go(program, bootstrap, gaps, start, isolation, max_bytes):
    last = gaps.offsets[-1]
    return printed_offsets(program, bootstrap, gaps.topic, start, isolation, max_bytes, last)


def read_with_java(java, bootstrap, gaps, start, isolation, max_bytes):
    return [int(line) for line in java("ReadToEnd", gaps.topic, start, isolation, max_bytes)]


def printed_offsets(*command):
    result = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, timeout=DEADLINE_S
    )
    assert result.returncode == 0, result.stderr
    return [int(line) for line in result.stdout.split()]


@pytest.fixture(
    params=[
        "confluent-kafka",
        "kafka-python",
        "aiokafka",
        pytest.param("kcat", marks=pytest.mark.system),
        pytest.param("java", marks=pytest.mark.system),
        pytest.param("franz-go", marks=pytest.mark.system),
    ]
)
def read(request):
    match request.param:
        case "java":
            return functools.partial(read_with_java, request.getfixturevalue("java"))
        case "franz-go":
            return functools.partial(read_with_franz_go, go_program("readtoend"))
    return {
        "confluent-kafka": read_with_confluent_kafka,
        "kafka-python": read_with_kafka_python,
        "aiokafka": read_with_aiokafka,
        "kcat": read_with_kcat,
    }[request.param]


@pytest.mark.parametrize(
    ("start", "isolation", "max_bytes"),
    [
        (0, "read_committed", MANY_BATCHES),
        (0, "read_committed", ONE_BATCH),
        (3, "read_uncommitted", ONE_BATCH),  # In the tail that a batch has lost.
        (8, "read_committed", ONE_BATCH),  # In the middle of a gap.
    ],
)
def test_reads_every_survivor_and_reaches_the_end(
    read, bootstrap, gaps, start, isolation, max_bytes
):
    expected = [offset for offset in gaps.offsets if offset >= start]
    assert read(bootstrap, gaps, start, isolation, max_bytes) == expected


@pytest.mark.safer
def test_reaches_the_end_of_a_log_that_ends_in_a_gap(read, bootstrap, final_gap):
    assert read(bootstrap, final_gap, 0, "read_committed", MANY_BATCHES) == final_gap.offsets
