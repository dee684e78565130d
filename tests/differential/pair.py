"""One seed's topic on both brokers, which get the same steps and must give the same replies."""

from collections import Counter

from tests.differential import allowed, history
from tests.differential.allowed import Allowed
from tests.differential.player import Player
from tests.harness.batches import Record
from tests.harness.transactions import stable_offset

_SHOWN_CHARACTERS = 400


class Difference(Exception):
    def __init__(self, what, ottla, kafka):
        ottla, kafka = (str(each)[:_SHOWN_CHARACTERS] for each in (ottla, kafka))
        super().__init__(f"They differ in {what}\n    Ottla: {ottla}\n    Kafka: {kafka}")


class Pair:
    """Its methods raise `Difference`. Wherever there are two of a kind, Ottla's comes first."""

    def __init__(self, seed, rounds, origin_ms):
        self.seed = seed
        self.origin_ms = origin_ms
        self.topic_name = f"seed-{seed}"
        self.lines = []  # What has happened, for a replay.
        self.counts = Counter()
        self.players = []
        self.segments = allowed.Segments()
        self._history = history.history_of(seed, rounds, origin_ms)
        self.settings = dict(self._history.settings)
        self._has_restarted = False

    @property
    def ottla(self):
        return self.players[0]

    def create_topics(self, bootstraps):
        protocols = ", ".join(map(str, self._history.protocols.values()))
        self.lines.append(f"Created with {self.settings}; transaction protocols: {protocols}")
        for bootstrap in bootstraps:
            self.players.append(Player(bootstrap, self.topic_name, self._history, self.origin_ms))

    def close(self):
        self.both(lambda player: player.client.close())

    def reconnect(self, restart):
        self.lines.append(f"Restarted by {restart}")
        self._has_restarted = True
        self.both(Player.reconnect)
        if self.ottla.is_empty():
            # Kafka has forgotten this log's open transactions, so they end on both brokers.
            for name in history.TRANSACTIONAL:
                self._play(history.Fence(name, Record(b"", b"fenced")))

    def play_round(self, number):
        for step in self._history.rounds[number].steps:
            self._play(step)

    def start_retention(self, number):
        if limits := self._history.rounds[number].retention:
            self._before_retention = self.ottla.stored(), stable_offset(self.ottla.partition)
            self._play(history.Configure(limits))

    def finish_retention(self, number):
        """Call once retention has settled. Where the starts may differ, this evens them out."""
        if not (limits := self._history.rounds[number].retention):
            return
        self._play(history.Configure(history.NO_RETENTION))
        ottla, kafka = starts = self.both(lambda player: player.partition.start_offset())
        self.lines.append(f"Retention left the start offsets {starts}")
        stored, stable = self._before_retention
        removed = [each for offset, each in stored.items() if offset < ottla]
        self.counts["records removed by retention"] += len(removed)
        if ottla == kafka:
            return
        reason = None
        if allowed.is_within_limits(removed, self.ottla.size_bytes(), limits, self.origin_ms):
            if ottla <= stable < kafka:
                reason = Allowed.RETENTION_WAITS
            elif not self.segments.are_alike:
                reason = Allowed.OTHER_SEGMENTS
        self.compare(f"the start offset after retention with {limits}", *starts, lambda: reason)
        self.segments.are_alike = False
        replies = self.both(lambda player: player.delete_records(max(starts)))
        self.compare("the reply to DeleteRecords", *replies)

    def both(self, action):
        return [action(player) for player in self.players]

    def compare(self, what, ottla, kafka, explain=lambda: None):
        """If the two differ, `explain` must name one of the `Allowed` differences."""
        if ottla != kafka:
            if (reason := explain()) is None:
                raise Difference(what, ottla, kafka)
            self.counts[f"allowed: {reason.value}"] += 1

    def _play(self, step):
        self.lines.append(str(step))
        if isinstance(step, history.Write):
            self.lines += [f"    {_outline(record)}" for record in step.records]
        replies = self.both(lambda player: player.play(step))
        self.lines.append(f"  -> {replies[0]}")
        self.counts[f"steps: {type(step).__name__}"] += 1
        if isinstance(step, history.Configure):
            self.settings |= step.settings
        self.segments.note(step, self.settings)
        self.compare(
            f"the reply to {step}",
            *replies,
            lambda: allowed.in_reply(step, *replies, self.settings, self._has_restarted),
        )


def _outline(record):
    size = None if record.value is None else f"{len(record.value)} bytes"
    return f"key {record.key and record.key[:16]}, value {size}, time {record.timestamp_ms}"
