"""Kafka Streams with exactly_once_v2, while brokers and the application are killed."""

import collections
import contextlib
import random

import confluent_kafka
import pytest

from tests.applications.jvm import Jvm, programs
from tests.harness.batches import CONTROL
from tests.harness.clusters import mend
from tests.harness.topics import create_topic, wait_for_topic
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.harness.wire import WireClient

WORDS = [f"word-{number}" for number in range(40)]
PATIENCE_S = 150


class Text:
    """Feeds lines to the application, and follows the counts that it commits."""

    def __init__(self, bootstrap):
        self.sent = collections.Counter()
        self.counts = collections.defaultdict(list)
        self._random = random.Random(1)
        self._failures = []
        self._producer = confluent_kafka.Producer(
            {"bootstrap.servers": bootstrap, "enable.idempotence": True, "log_level": 0}
        )
        self._consumer = confluent_kafka.Consumer(
            {
                "bootstrap.servers": bootstrap,
                "group.id": "unused",
                "enable.auto.commit": False,
                "isolation.level": "read_committed",
                "log_level": 0,
            }
        )
        self._consumer.assign([confluent_kafka.TopicPartition("counts", n, 0) for n in range(3)])

    def close(self):
        self._consumer.close()

    def flow(self, application):
        """Keep feeding until a word that is sent from now on has been counted."""
        target = self.sent.total() + 100

        def counted():
            self._feed()
            return self._read(application) >= target

        wait_until(counted, "the counts to rise", timeout_s=PATIENCE_S)

    def drain(self, application):
        assert (self._producer.flush(DEADLINE_S), self._failures) == (0, [])
        total = self.sent.total()
        wait_until(lambda: self._read(application) >= total, "all counts", timeout_s=PATIENCE_S)

    def _feed(self):
        for _ in range(3):
            words = self._random.choices(WORDS, k=4)
            self.sent.update(words)
            self._producer.produce(
                "lines",
                " ".join(words),
                partition=self._random.randrange(3),
                on_delivery=lambda error, _: error and self._failures.append(error),
            )
        self._producer.poll(0)

    def _read(self, application):
        application.check_alive()
        for message in self._consumer.consume(10_000, timeout=0):
            if not message.error():
                self.counts[message.key().decode()].append(int(message.value()))
        return sum(map(len, self.counts.values()))


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "victims",
    [
        pytest.param([0, 1, 2], id="each broker", marks=pytest.mark.system),
        pytest.param([2, 0, 1, 1, 0, 2, 0, 1, 2], id="three times", marks=pytest.mark.full),
    ],
)
def test_counts_are_exact_while_brokers_and_the_application_are_killed(
    start_cluster, tmp_path, victims
):
    cluster = start_cluster()
    with WireClient(cluster.bootstrap) as client:
        for name in ("lines", "counts"):
            create_topic(client, name, partitions=3)

    with contextlib.ExitStack() as stack:
        text = stack.enter_context(contextlib.closing(Text(cluster.bootstrap)))

        def start(number):
            # With no state of its own, it must rebuild the store from the changelog.
            log, state = tmp_path / f"{number}.log", tmp_path / f"state-{number}"
            return stack.enter_context(Jvm(log, programs(), "CountWords", cluster.bootstrap, state))

        application = start(0)
        text.flow(application)
        for number, node_id in enumerate(victims, start=1):
            cluster.brokers[node_id].kill()
            if number % 3 == 2:
                application.kill()
                application = start(number)
            text.flow(application)
            mend(cluster)
            text.flow(application)
        text.drain(application)

        # A word that was counted twice, or never, would repeat or skip a number.
        assert text.counts == {word: list(range(1, n + 1)) for word, n in text.sent.items()}
        with WireClient(cluster.bootstrap) as client:
            changelog = wait_for_topic(client, "count-words-totals-changelog")
            repartition = wait_for_topic(client, "count-words-totals-repartition")
            wait_until(lambda: stored(changelog) < text.sent.total() / 2, "compaction")
            wait_until(
                lambda: all(each.start_offset() > 0 for each in repartition.partitions), "the purge"
            )


def stored(topic):
    batches = (each for partition in topic.partitions for each in partition.batches())
    return sum(len(each.records) for each in batches if not each.attributes & CONTROL)
