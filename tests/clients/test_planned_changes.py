"""A planned change of leader under stock producers that ask for acks=1 and never retry."""

import itertools
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import confluent_kafka
import pytest

from ottla.protocol.describe_brokers import DescribeBrokersRequest
from ottla.protocol.errors import ErrorCode
from tests.harness import moves
from tests.harness.clusters import mended
from tests.harness.topics import create_topic, delete_topic, wait_for_topic
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.harness.wire import WireClient

# Kafka changes the leader without waiting for the successor.
pytestmark = pytest.mark.safer

PRODUCERS = 4
FREEZE_S = 0.3


class Producers:
    """Each sends one record at a time, on a thread of its own."""

    def __init__(self, bootstrap, topic_name):
        self.acknowledged = []
        self._bootstrap = bootstrap
        self._topic_name = topic_name
        self._stopping = threading.Event()

    def __enter__(self):
        self._threads = ThreadPoolExecutor(PRODUCERS)
        self._sending = self._threads.map(self._send, range(PRODUCERS))
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        self._threads.shutdown()
        list(self._sending)

    def wait_for_more(self):
        target = len(self.acknowledged) + 10 * PRODUCERS
        wait_until(lambda: len(self.acknowledged) >= target, "acknowledgements", interval_s=0.01)

    def _send(self, name):
        settings = {"acks": 1, "linger.ms": 0, "retries": 0, "on_delivery": self._note}
        producer = confluent_kafka.Producer({"bootstrap.servers": self._bootstrap} | settings)
        for number in itertools.takewhile(lambda _: not self._stopping.is_set(), itertools.count()):
            producer.produce(self._topic_name, b"%d-%d" % (name, number))
            assert producer.flush(DEADLINE_S) == 0

    def _note(self, error, message):
        if error is None:
            self.acknowledged.append(message.value())


def stop(client, name, old, new):
    old.stop()


def elect(client, name, old, new):
    assert moves.reassign(client, name, {0: [new.node_id, old.node_id]}) == {0: ErrorCode.NONE}
    wait_until(
        lambda: moves.elect(client, moves.PREFERRED, {name: [0]}) == {(name, 0): ErrorCode.NONE},
        "the election",
    )


def move(client, name, old, new):
    assert moves.reassign(client, name, {0: [new.node_id]}) == {0: ErrorCode.NONE}


@pytest.mark.parametrize("change", [stop, elect, move])
def test_no_acknowledged_record_is_lost_to_a_successor_that_is_behind(spare_cluster, change):
    with mended(spare_cluster) as cluster, ExitStack() as stack:
        with WireClient(cluster.bootstrap) as anyone:
            controller = cluster.brokers[anyone.request(DescribeBrokersRequest(), 0).controller_id]
        old, new = (each for each in cluster.brokers if each is not controller)
        client = stack.enter_context(WireClient(str(controller.address)))
        assignment, config = [[old.node_id, new.node_id]], {"min.insync.replicas": "1"}
        name = create_topic(client, assignments=assignment, config=config).name

        with Producers(cluster.bootstrap, name) as producers, ThreadPoolExecutor(1) as thread:
            producers.wait_for_more()
            os.kill(new.pid, signal.SIGSTOP)
            try:
                producers.wait_for_more()
                changing = thread.submit(change, client, name, old, new)
                time.sleep(FREEZE_S)  # Long enough for a change that does not wait.
            finally:
                os.kill(new.pid, signal.SIGCONT)
            changing.result()
            moves.wait_for_leader(client, name, new.node_id)
            producers.wait_for_more()

        (partition,) = wait_for_topic(client, name).partitions
        last = producers.acknowledged[-1]
        wait_until(lambda: last in partition.values(), "the last record to be committed")
        assert set(producers.acknowledged) - set(partition.values()) == set()
        delete_topic(client, name)
