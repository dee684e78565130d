"""What segmentio/kafka-go needs from a broker, and the other clients do not."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.applications.builds import go_program
from tests.clients.programs import KAFKA_GO, MANY_BATCHES, Program
from tests.clients.samples import append, messages
from tests.harness.batches import Codec, Record
from tests.harness.compaction import CompactedLog, log_that_ends_in_a_gap
from tests.harness.producers import Producer
from tests.harness.topics import create_topic, fetch_request, fresh_name, wait_for_topic
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.harness.wire import WireClient

# The first test also builds the programs.
pytestmark = [pytest.mark.system, pytest.mark.timeout(600)]


def reader(bootstrap, partition, last_offset, fetch_bytes=MANY_BATCHES):
    words = bootstrap, partition.topic_name, 0, "read_uncommitted", fetch_bytes, last_offset
    return [str(word) for word in (go_program("kafkagoread"), *words)]


def offsets_in(output):
    return [int(line.split("\t")[0]) for line in output.splitlines()]


def read_offsets(*arguments):
    result = subprocess.run(reader(*arguments), capture_output=True, text=True, timeout=DEADLINE_S)
    assert result.returncode == 0, result.stderr
    return offsets_in(result.stdout)


def put(key, value=b"v"):
    return Record(value, key.encode())


def test_reads_past_removed_records_of_two_leader_epochs(start_cluster):
    cluster = start_cluster(1)
    config = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0, "segment.bytes": 1 << 20}
    with WireClient(cluster.bootstrap) as client:
        (partition,) = create_topic(client, config=config).partitions
        for key in "abxxxxx":
            partition.append(put(key))
    cluster.brokers[0].stop()
    cluster.brokers[0].start()
    cluster.wait_ready()
    with WireClient(cluster.bootstrap) as client:
        (partition,) = wait_for_topic(client, partition.topic_name).partitions
        for key in "xxxxxcd":
            partition.append(put(key))
        partition.append(put("large", bytes(1_048_000)))
        wait_until(lambda: len(partition.records()) == 6, "compaction")

    assert read_offsets(cluster.bootstrap, partition, 14) == [0, 1, 11, 12, 13, 14]


@pytest.mark.parametrize("fetch_bytes", [MANY_BATCHES, 1])
def test_reads_past_the_removed_batches_of_a_live_producer(bootstrap, client, fetch_bytes):
    log, producer = CompactedLog(client), Producer.register(client)
    log.partition.append(put("a"))
    for sequence in range(5):
        producer.send(log.partition, sequence, put("x"))
    log.compact_to([(0, b"a", b"v"), (5, b"x", b"v")])

    assert read_offsets(bootstrap, log.partition, 6, fetch_bytes) == [0, 5, 6]


@pytest.mark.safer
def test_reads_past_a_compressed_batch_that_has_lost_its_tail(bootstrap, client):
    log = CompactedLog(client)
    log.partition.append(put("a"), put("x"), codec=Codec.GZIP)
    log.partition.append(put("x"))
    log.compact_to([(0, b"a", b"v"), (2, b"x", b"v")])

    assert read_offsets(bootstrap, log.partition, 3, 1) == [0, 2, 3]


@pytest.mark.safer
def test_reads_nothing_twice_while_the_log_ends_in_a_gap(bootstrap, client):
    partition = log_that_ends_in_a_gap(client)
    command = reader(bootstrap, partition, 5)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            output = "".join(process.stdout.readline() for _ in range(3))
            # A long poll at the log's end leaves the reader time for its next fetches.
            partition.connection.request(fetch_request(partition.at(5), max_wait_ms=500))
            partition.append(put("d"))
            output += process.stdout.read()
        finally:
            process.kill()

    assert offsets_in(output) == [0, 1, 2, 5]


@pytest.mark.safer
def test_group_that_starts_before_its_topic_gets_the_first_record(bootstrap, client, group_id):
    name, sent = fresh_name(), messages("none", 1)
    with ThreadPoolExecutor() as threads:
        member = threads.submit(Program(KAFKA_GO, bootstrap).consume, [name], group_id, 1)
        append(wait_for_topic(client, name).partitions[0], sent)
        assert member.result() == sent
