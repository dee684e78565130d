"""A compacted partition that a test can bring to the cleaner's attention at once."""

from tests.harness.batches import CONTROL, Codec, Record, now_ms
from tests.harness.topics import create_topic
from tests.harness.waiting import wait_until

SEAL = b"seal"
_SEGMENT_MS = 2000
_EAGER = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0, "segment.ms": _SEGMENT_MS}


class CompactedLog:
    """Every one is led by the same broker, so that one can tell when the cleaner has seen all."""

    def __init__(self, client, config=None):
        replicas = sorted(client.brokers())
        topic = create_topic(client, assignments=[replicas], config=_EAGER | (config or {}))
        (self.partition,) = topic.partitions
        self._sealed_ms = 0

    def seal(self):
        """Close the active segment, with one record that is too late for it."""
        self._sealed_ms = max(self._sealed_ms, now_ms()) + _SEGMENT_MS + 1
        self.partition.append(Record(b"", SEAL, timestamp_ms=self._sealed_ms))

    def contents(self):
        """The (offset, key, value) of each record, committed or not, but for seals and markers."""
        return [
            (record.offset, record.key, record.value)
            for each in self.partition.batches()
            if not each.attributes & CONTROL
            for record in each.records
            if record.key != SEAL
        ]

    def compact_to(self, expected):
        """Seal once, which takes one offset, and wait for these contents."""
        self.seal()
        self._wait_for(expected, meanwhile=lambda: None)

    def keep_compacting_to(self, expected):
        """For what takes several rounds: Kafka begins one only for a log that has new records."""
        self._wait_for(expected, meanwhile=self.seal)

    def wait_for_cleaner(self):
        """Wait until the cleaner has had a turn for each log that was due. This is the probe."""
        for _ in range(3):
            offset = self.partition.append(Record(b"old", b"probe"), Record(b"new", b"probe"))
            self.compact_to([(offset + 1, b"probe", b"new")])

    def _wait_for(self, expected, meanwhile):
        def compacted():
            meanwhile()
            assert self.contents() == expected
            return True

        wait_until(compacted, "compaction", ignoring=(AssertionError,))


def log_that_ends_in_a_gap(client):
    """A partition with offsets 0 to 2, and its end at 5. Kafka never removes the last record."""
    log = CompactedLog(client, {"max.compaction.lag.ms": 200, "delete.retention.ms": 0})
    log.partition.append(*(Record(b"v", key) for key in (b"a", b"b", b"c")), codec=Codec.GZIP)
    log.partition.append(Record(None, b"x"), Record(None, b"y"))
    wait_until(lambda: log.contents()[-1][0] == 2, "the tombstones to go")
    return log.partition
