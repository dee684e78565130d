"""The history that a seed gives to one topic of one partition. Nothing here talks to a broker.

Compaction and retention are switched on only at set points, so that no result depends on when a
broker's background tasks happen to run.
"""

import random
from dataclasses import dataclass, field

from tests.harness.batches import Codec, Record
from tests.harness.transactions import PROTOCOLS, Protocol

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
NO_LIMIT = 2**63 - 1
NO_TIMESTAMP = -1
IDEMPOTENT = ("idempotent-1", "idempotent-2")
TRANSACTIONAL = ("transactional-1", "transactional-2")
NO_RETENTION = {"retention.ms": -1, "retention.bytes": -1}

# The settings that change during a history. A value is listed as often as it should be drawn.
_CHANGING = {
    "cleanup.policy": ["delete", "delete", "compact", "compact,delete", "delete, compact", ""],
    "compression.type": ["producer"] * 9 + ["uncompressed", "gzip", "snappy", "lz4", "zstd"],
    "message.timestamp.type": ["CreateTime"] * 4 + ["LogAppendTime"],
    "message.timestamp.before.max.ms": [NO_LIMIT] * 6 + [8 * DAY_MS],
    "message.timestamp.after.max.ms": [HOUR_MS, HOUR_MS, NO_LIMIT],
    "max.message.bytes": [1_048_588, 1_048_588, " 100000 ", 1400],
    "max.decompressed.message.bytes": [100_000_000, 100_000_000, 2000],
    "segment.ms": [1, DAY_MS, 2 * DAY_MS, 7 * DAY_MS],
    "index.interval.bytes": [0, 200, 4096],
}
_LIMITS_LIFTED = {
    "message.timestamp.before.max.ms": NO_LIMIT,
    "message.timestamp.after.max.ms": NO_LIMIT,
    "max.message.bytes": 100_000_000,
    "max.decompressed.message.bytes": 100_000_000,
}
_DIRTY_RATIO = "min.cleanable.dirty.ratio"
_HUGE_BYTES = 80_000_000


@dataclass(frozen=True)
class Write:
    records: tuple[Record, ...] = field(repr=False)
    codec: Codec = Codec.NONE
    producer: str | None = None
    version: int | None = None
    label: str | None = None  # By which `AwaitRemoval` names the first record.


@dataclass(frozen=True)
class Resend:
    """An idempotent producer sends a stored batch again. Its last one is 1 back."""

    producer: str
    back: int


@dataclass(frozen=True)
class SkipSequence:
    producer: str
    record: Record = field(repr=False)


@dataclass(frozen=True)
class EndTransaction:
    producer: str
    committed: bool


@dataclass(frozen=True)
class Fence:
    """A successor takes over the transactional id, and the old producer tries to write."""

    producer: str
    record: Record = field(repr=False)


@dataclass(frozen=True)
class DeleteRecords:
    share: float  # Of the offsets that the log has. Above 1 is past its end.


@dataclass(frozen=True)
class Configure:
    settings: dict


@dataclass(frozen=True)
class AwaitRemoval:
    """Compaction goes through a log in order, so all before the labelled record is done too."""

    label: str


@dataclass(frozen=True)
class Round:
    steps: list
    retention: dict  # The limits that then apply until retention has settled.


@dataclass(frozen=True)
class History:
    settings: dict
    protocols: dict[str, Protocol]
    rounds: list[Round]


def history_of(seed, rounds, origin_ms):
    """Timestamps are relative to `origin_ms`, the start of the run."""
    return _Generator(seed, origin_ms).history(rounds)


class _Generator:
    def __init__(self, seed, origin_ms):
        self._random = draw = random.Random(seed)
        self._origin_ms = origin_ms
        self._day = -12
        self._times = draw.choice(
            ["rising", "rising", "rising", "shuffled", "mixed", "none", "none"]
        )
        self._keys = [b"", b"k" * 130, *(b"key-%d" % n for n in range(draw.choice([1, 5, 30])))]
        self._producers = draw.choice(
            [[None], [None, *IDEMPOTENT], [*TRANSACTIONAL], [None, *IDEMPOTENT, *TRANSACTIONAL]]
        )
        self._in_transaction = {}
        self._settings = {key: draw.choice(values) for key, values in _CHANGING.items()} | {
            "internal.segment.bytes": draw.choice([1600, 1600, 5000, 5000, 40_000]),
            "delete.retention.ms": draw.choice([0, DAY_MS]),
            _DIRTY_RATIO: 1,
            **NO_RETENTION,
        }

    def history(self, rounds):
        settings = dict(self._settings)
        protocols = {name: self._random.choice(PROTOCOLS) for name in TRANSACTIONAL}
        return History(settings, protocols, [self._round() for _ in range(rounds)])

    def _round(self):
        draw = self._random
        steps = [self._restore_limits(), *self._some_steps(draw.randrange(25))]
        if "compact" in self._settings["cleanup.policy"] and draw.random() < 0.7:
            steps += self._compaction()
            steps += self._some_steps(draw.randrange(5))
        # Kafka cannot look up a time in a record that is above max.decompressed.message.bytes.
        steps.append(Configure(_LIMITS_LIFTED))
        by_time = {"retention.ms": draw.randint(1, -min(self._day, -1) + 2) * DAY_MS}
        by_size = {"retention.bytes": draw.choice([0, *range(500, 6000, 250)])}
        return Round(steps, draw.choice([{}, {}, by_time, by_time, by_size, by_time | by_size]))

    def _some_steps(self, count):
        kinds = {
            self._write: 60,
            self._end_transaction: 16,
            self._misbehave: 10,
            self._change_setting: 6,
            self._delete_records: 3,
            self._write_huge_record: 0.05,
        }
        chosen = self._random.choices(list(kinds), list(kinds.values()), k=count)
        return [step for kind in chosen for step in kind()]

    def _write(self):
        draw = self._random
        if draw.random() < 0.06:
            # Recompressed sizes vary with the library, so no batch comes close to a limit.
            size = draw.choice([3000, 18_000])
            value = draw.choice([draw.randbytes(size), bytes(size)])
            records = (Record(value, b"large", timestamp_ms=self._timestamp()),)
        else:
            records = tuple(self._record() for _ in range(draw.choice([1, 1, 2, 3, 5])))
        producer = draw.choice(self._producers)
        if producer in TRANSACTIONAL:
            self._in_transaction[producer] = None
        version = None if producer in TRANSACTIONAL else draw.choice([3, 7, 8, 9, 12, 13, 13])
        return [Write(records, draw.choice([Codec.NONE, *Codec]), producer, version)]

    def _write_huge_record(self):
        """DeleteRecords then hides the record, which would take most of the readers' time."""
        settings = self._settings
        if (settings["cleanup.policy"], settings["compression.type"]) != ("delete", "producer"):
            return []
        record = Record(bytes(_HUGE_BYTES), b"huge", timestamp_ms=self._timestamp())
        write = Write((record,), Codec.ZSTD)
        return [Configure(_LIMITS_LIFTED), write, self._restore_limits(), DeleteRecords(1)]

    def _end_transaction(self):
        if not self._in_transaction:
            return []
        producer = self._random.choice(list(self._in_transaction))
        del self._in_transaction[producer]
        return [EndTransaction(producer, committed=self._random.random() < 0.6)]

    def _misbehave(self):
        draw = self._random
        producer = draw.choice(self._producers)
        if producer in IDEMPOTENT:
            resend = Resend(producer, draw.choice([1, 1, 2, 5, 6]))
            return [draw.choice([resend, resend, SkipSequence(producer, self._record())])]
        if producer in TRANSACTIONAL and draw.random() < 0.3:
            self._in_transaction.pop(producer, None)
            return [Fence(producer, self._record())]
        return []

    def _change_setting(self):
        key = self._random.choice([*_CHANGING, "cleanup.policy", "cleanup.policy"])
        self._settings[key] = self._random.choice(_CHANGING[key])
        return [Configure({key: self._settings[key]})]

    def _delete_records(self):
        return [DeleteRecords(self._random.choice([0, 0.1, 0.2, 0.3, 0.5, 0.8, 1, 1.5]))]

    def _compaction(self):
        steps = []
        while self._in_transaction:
            steps += self._end_transaction()
        steps.append(Configure(_LIMITS_LIFTED))
        start = Configure({_DIRTY_RATIO: 0})
        if self._settings["delete.retention.ms"] == 0:
            # Kafka dates a tombstone in one pass, and removes it in the next.
            tombstone = Record(None, b"probe-tombstone", timestamp_ms=self._timestamp())
            steps += [Write((tombstone,), label="tombstone"), *self._probe_and_roll(), start]
            steps += [AwaitRemoval("probe"), *self._probe_and_roll(), AwaitRemoval("tombstone")]
        elif TRANSACTIONAL[0] in self._producers and self._random.random() < 0.5:
            # An open transaction must keep compaction from the writes that follow its first.
            self._in_transaction[TRANSACTIONAL[0]] = None
            steps += self._probe_and_roll(TRANSACTIONAL[0])
            steps += [*(step for _ in range(8) for step in self._write()), start]
        else:
            steps += [*self._probe_and_roll(), start]
        return [*steps, AwaitRemoval("probe"), self._restore_limits({_DIRTY_RATIO: 1})]

    def _probe_and_roll(self, producer=None):
        """A record that the next supersedes, and then a batch too large to share their segment."""

        def record(key, size):
            return Record(self._random.randbytes(size), key, timestamp_ms=self._timestamp())

        probe = Write((record(b"probe", 0), record(b"probe", 250)), label="probe")
        filler = record(b"filler", self._settings["internal.segment.bytes"] - 200)
        return [probe, Write((filler,), producer=producer)]

    def _restore_limits(self, more=None):
        return Configure({key: self._settings[key] for key in _LIMITS_LIFTED} | (more or {}))

    def _record(self):
        draw = self._random
        keyless_share = 0.02 if "compact" in self._settings["cleanup.policy"] else 0.15
        key = None if draw.random() < keyless_share else draw.choice(self._keys)
        value = draw.choice([None, b"", b"v" * 40, *(draw.randbytes(n) for n in (1, 10, 40))])
        headers = [(b"h", b"1"), (b"h", None), (b"", b""), ("größe".encode(), b"\xff\0")]
        chosen = draw.sample(headers, draw.choice([0, 0, 1, 3]))
        return Record(value, key, tuple(chosen), self._timestamp())

    def _timestamp(self):
        """Limits are whole days, and this is 8 hours off one, so the brokers' clocks tip none."""
        draw = self._random
        if self._times == "none" or (self._times == "mixed" and draw.random() < 0.3):
            return NO_TIMESTAMP
        if self._times == "mixed" and draw.random() < 0.03:
            return 0
        if draw.random() < 0.08:
            self._day = min(self._day + 1, -1)
        day = self._day if self._times == "rising" else self._day + draw.randint(-3, 1)
        return self._origin_ms + day * DAY_MS + 8 * HOUR_MS + draw.randrange(20)
