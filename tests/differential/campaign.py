"""Play random histories on Ottla and on Kafka, and report where clients can tell them apart.

python -m tests.differential.campaign --seeds 200
python -m tests.differential.campaign --replay 1234
"""

import argparse
import contextlib
import itertools
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.applications.jvm import Launcher
from tests.differential.history import DAY_MS
from tests.differential.pair import Difference, Pair
from tests.differential.readers import read, readers
from tests.differential.snapshot import ISOLATION_LEVELS, Snapshot
from tests.harness.batches import Record, now_ms
from tests.harness.clusters import kafka_cluster, ottla_cluster, watched
from tests.harness.topics import create_topic
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient
from tests.simulation.campaign import fresh_seed, positive

# How Ottla is restarted in each round. All seeds share the brokers, so no seed may decide this.
RESTARTS = (None, "SIGTERM", "SIGKILL", None)
# For each isolation level: whether to read from the log's start, and the fetch size.
READS = ((True, 1_000_000), (False, 1_000_000), (False, 600))
SEEDS_PER_BROKER = 200
THREADS = 16

_SETTINGS = {"transaction.max.timeout.ms": DAY_MS, "producer.id.expiration.ms": 24 * DAY_MS}
_KAFKA_SETTINGS = {
    "producer.id.expiration.check.interval.ms": DAY_MS,
    "log.cleaner.dedupe.buffer.size": 2_000_000,  # Every pass clears the whole buffer.
}


class Run:
    """Seeds that share one broker of each kind, and go through their rounds together."""

    def __init__(self, seeds):
        origin_ms = now_ms()
        self.pairs = [Pair(seed, len(RESTARTS), origin_ms) for seed in seeds]
        self.failures = {}  # By seed. A seed stops at its first.
        self._snapshots = {}

    def run(self):
        with contextlib.ExitStack() as held:
            self._clusters = [
                held.enter_context(watched(ottla_cluster(1, _SETTINGS))),
                held.enter_context(watched(kafka_cluster(1, _SETTINGS | _KAFKA_SETTINGS))),
            ]
            self._bootstraps = [cluster.bootstrap for cluster in self._clusters]
            directory = Path(held.enter_context(tempfile.TemporaryDirectory()))
            self._readers = readers(held.enter_context(Launcher(directory / "java.log")))
            self._pool = held.enter_context(ThreadPoolExecutor(THREADS))
            for pair in self.pairs:
                held.callback(pair.close)
            self._each(Pair.create_topics, self._bootstraps)
            for number, restart in enumerate(RESTARTS):
                self._play_round(number, restart)
        return self

    def _play_round(self, number, restart):
        self._each(Pair.play_round, number)
        if restart:
            self._restart(restart)
            self._each(Pair.reconnect, restart)
        self._each(Pair.start_retention, number)
        self._wait_for_retention()
        self._each(Pair.finish_retention, number)
        self._wait_for_retention()  # For segments that DeleteRecords has just hidden.
        self._each(self._take_snapshot, number)
        for name, isolation, how in itertools.product(self._readers, ISOLATION_LEVELS, READS):
            self._read(name, isolation, *how)

    def _restart(self, restart):
        """Kafka always stops cleanly: a crash of Ottla may change no more than that does."""
        ottla, kafka = (cluster.brokers[0] for cluster in self._clusters)
        assert not ottla.death, ottla.death
        (ottla.kill if restart == "SIGKILL" else ottla.stop)()
        kafka.stop()
        for cluster in self._clusters:
            cluster.brokers[0].start()
        for cluster in self._clusters:
            cluster.wait_ready()

    def _wait_for_retention(self):
        # Kafka expires compacted topics on another thread than the rest.
        cases = itertools.product(self._bootstraps, ("delete", "compact,delete"))
        list(self._pool.map(lambda case: _wait_for_retention_pass(*case), cases))

    def _take_snapshot(self, pair, number):
        self._snapshots[pair] = Snapshot(pair, number)

    def _read(self, name, isolation, from_start, fetch_bytes):
        if not (pairs := self._unfailed()):
            return
        queries = [self._snapshots[pair].draw_queries(isolation, from_start) for pair in pairs]
        readings = [
            read(self._readers[name], bootstrap, isolation, fetch_bytes, asked)
            for bootstrap, asked in zip(self._bootstraps, zip(*queries, strict=True), strict=True)
        ]
        for pair, (query, _), *both in zip(pairs, queries, *readings, strict=True):
            with self._noting_failure(pair):
                self._snapshots[pair].compare_readings(name, isolation, fetch_bytes, query, both)

    def _each(self, action, *arguments):
        def attempt(pair):
            with self._noting_failure(pair):
                action(pair, *arguments)

        list(self._pool.map(attempt, self._unfailed()))

    @contextlib.contextmanager
    def _noting_failure(self, pair):
        try:
            yield
        except Difference as difference:
            self.failures[pair.seed] = str(difference)
        except Exception:
            self.failures[pair.seed] = traceback.format_exc()

    def _unfailed(self):
        return [pair for pair in self.pairs if pair.seed not in self.failures]


def _wait_for_retention_pass(bootstrap, policy):
    """Three records expire in turn. The pass that took the second began and ended meanwhile."""
    with WireClient(bootstrap) as client:
        (partition,) = create_topic(client, config={"cleanup.policy": policy}).partitions
        for _ in range(3):
            partition.append(Record(b"", b"expired", timestamp_ms=1))
            wait_until(lambda: partition.start_offset() == partition.end_offset(), "retention")


def campaign(seeds):
    """Returns the failures by seed, and counts of what happened."""
    print(f"Running seeds {seeds[0]} to {seeds[-1]}", flush=True)
    failures, counts = {}, Counter()
    for first in range(0, len(seeds), SEEDS_PER_BROKER):
        run = Run(seeds[first : first + SEEDS_PER_BROKER]).run()
        for seed, failure in sorted(run.failures.items()):
            print(f"Seed {seed}: {failure}", flush=True)
        failures |= run.failures
        counts += sum((each.counts for each in run.pairs), Counter())
    for event, count in sorted(counts.items()):
        print(f"{event:70}{count:10}")
    print(f"\nSeeds {seeds[0]} to {seeds[-1]}: {len(failures)} of {len(seeds)} failed.")
    if failures:
        print(f"To see one: python -m tests.differential.campaign --replay {min(failures)}")
    return failures, counts


def replay(seeds):
    run = Run(seeds).run()
    for each in run.pairs:
        verdict = run.failures.get(each.seed, "No difference.")
        print(*each.lines, f"Seed {each.seed}: {verdict}\n", sep="\n")
    return run.failures


def main(arguments=None):
    parser = argparse.ArgumentParser(
        prog="python -m tests.differential.campaign", description=__doc__.splitlines()[0]
    )
    parser.add_argument("--seeds", type=positive, default=100, help="how many (%(default)s)")
    parser.add_argument("--first", type=int, default=fresh_seed(), help="the default is a new one")
    parser.add_argument(
        "--replay", type=int, nargs="+", metavar="SEED", help="run these, and print every step"
    )
    options = parser.parse_args(arguments)
    if options.replay:
        return 1 if replay(list(dict.fromkeys(options.replay))) else 0
    failures, _ = campaign(range(options.first, options.first + options.seeds))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
