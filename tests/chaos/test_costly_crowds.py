"""Crowds whose requests cost far more than their size, on a broker in a small container."""

import os
import random
import zlib
from contextlib import ExitStack

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.create_topics import CreateTopicsRequest
from ottla.protocol.messages.metadata import MetadataRequest
from ottla.testing import LocalCluster
from tests.harness.batches import Codec, Record, batch, encode_records
from tests.harness.memory_cap import memory_cap
from tests.harness.tools import unavailable
from tests.harness.topics import TIMEOUT_MS, creatable, create_topic, produce_request
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

pytestmark = pytest.mark.system


@pytest.fixture
def client():
    if os.geteuid() != 0:
        unavailable("making a cgroup needs root")
    with memory_cap(160) as launcher, LocalCluster(1) as cluster:
        (broker,) = cluster.brokers
        broker.kill()
        broker.launcher = launcher
        broker.start()
        cluster.wait_ready()
        with WireClient(cluster.bootstrap) as client:
            yield client
        assert broker.death is None


def send_together(held, client, request, clients):
    connections = [held.enter_context(client.connect()) for _ in range(clients)]
    for connection in connections:
        connection.send(request)
    return connections


def test_500_clients_get_the_same_list_of_all_topics(client):
    topics = [creatable(f"topic{number}", 100) for number in range(30)]
    client.request(CreateTopicsRequest(topics=topics, timeout_ms=TIMEOUT_MS))

    with ExitStack() as held:
        first, *others = send_together(held, client, MetadataRequest(topics=None), 500)

        assert sum(len(topic.partitions) for topic in first.receive().topics) == 3000
        assert len({bytes(each.receive_frame()) for each in others}) == 1


def test_batches_that_expand_to_60_mb_are_all_stored(client):
    (partition,) = create_topic(client).partitions
    record = Record(bytes(60_000_000))
    payload = zlib.compress(encode_records(record), 1, 31)
    request = produce_request((partition, batch(record, codec=Codec.GZIP, payload=payload)))

    with ExitStack() as held:
        replies = [each.receive() for each in send_together(held, client, request, 6)]

    assert {it.responses[0].partition_responses[0].error_code for it in replies} == {ErrorCode.NONE}
    assert partition.end_offset() == 6


def test_producers_to_a_gzip_topic_are_all_stored(client):
    (partition,) = create_topic(client, config={"compression.type": "gzip"}).partitions
    value = random.Random(0).randbytes(5000).hex().encode() * 99
    request = produce_request((partition, batch(value)))

    with ExitStack() as held:
        for connection in send_together(held, client, request, 150):
            connection.receive()

    assert partition.end_offset() == 150
    assert partition.batches()[-1].codec == Codec.GZIP


def test_producers_that_expect_no_reply_and_hang_up_lose_nothing(client):
    (partition,) = create_topic(client, config={"compression.type": "gzip"}).partitions
    request = produce_request((partition, batch(bytes(900_000))), acks=0)

    for _ in range(20):
        with client.connect() as connection:
            for _ in range(2):
                connection.send(request, expect_reply=False)

    wait_until(lambda: partition.end_offset() == 40, "every batch to be stored")
