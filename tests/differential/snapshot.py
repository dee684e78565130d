"""A pair's two logs while nothing changes them, and the comparison of what clients find there."""

import random
from functools import partial
from typing import NamedTuple

from ottla.protocol.errors import ErrorCode
from tests.differential import allowed
from tests.differential.allowed import NOT_FOUND, Allowed
from tests.differential.player import MAX_TIMESTAMP, Player
from tests.differential.readers import KAFKA_GO, Query
from tests.harness.transactions import stable_offset

ISOLATION_LEVELS = ("read_uncommitted", "read_committed")  # In the order of their numbers.
LOOKUPS_BY_TIME = 8


class Bounds(NamedTuple):
    start: int
    stable: int
    end: int

    def visible_end(self, isolation):
        return self.stable if isolation == "read_committed" else self.end


class Snapshot:
    """Making one compares what the wire client fetches and looks up. It may raise `Difference`."""

    def __init__(self, pair, round_number):
        self._pair = pair
        self._random = random.Random(f"{pair.seed}/{round_number}")
        self._bounds = self._compare_bounds()
        self._stored, self._excused = self._compare_logs()
        for offset in (self._bounds.start - 1, self._bounds.end, self._bounds.end + 1):
            self._compare_fetches(offset)
        for isolation in ISOLATION_LEVELS:
            self._compare_lookups([MAX_TIMESTAMP] * 2, isolation)
            for _ in range(LOOKUPS_BY_TIME):
                self._compare_lookups(self._draw_times(), isolation)

    def draw_queries(self, isolation, from_start):
        """What a stock reader is to ask of each broker."""
        start, end = self._bounds.start, self._bounds.visible_end(isolation)
        offset = start if from_start else self._random.randint(start, end)
        return [Query(self._pair.topic_name, offset, time_ms) for time_ms in self._draw_times()]

    def compare_readings(self, reader, isolation, fetch_bytes, query, readings):
        pair, (ottla, kafka) = self._pair, readings
        what = f"{reader}, {isolation} by {fetch_bytes} bytes from offset {query.offset}"
        pair.compare(
            f"the start and end offsets in {what}",
            (ottla.start_offset, ottla.end_offset),
            # `_compare_bounds` has allowed a last stable offset below the start.
            (kafka.start_offset, max(kafka.start_offset, kafka.end_offset)),
        )
        found = [each.offset_by_time for each in readings]
        explain = partial(self._explain_lookup, query.time_ms, isolation, *found)
        pair.compare(f"the offset of time {query.time_ms} in {what}", *found, explain)

        records = list(map(partial(self._comparable_records, reader), pair.players, readings))
        for both in zip(*records, strict=False):
            pair.compare(f"a record in {what}", *both, partial(self._explain_record, reader, *both))
        shared = min(map(len, records))
        pair.counts[f"records read by {reader}"] += shared
        rests = [each[shared:] for each in records]
        reads_on = reader == KAFKA_GO and kafka.failure and not ottla.failure and not rests[1]
        pair.compare(
            f"the failure and the last records in {what}",
            (ottla.failure, rests[0]),
            (kafka.failure, rests[1]),
            lambda: Allowed.KAFKA_GO_READS_ON if reads_on else None,
        )

    def _compare_bounds(self):
        def bounds_of(player):
            partition = player.partition
            return Bounds(
                partition.start_offset(), stable_offset(partition), partition.end_offset()
            )

        ottla, kafka = self._pair.both(bounds_of)
        is_raised = ottla == kafka._replace(stable=max(kafka.start, kafka.stable))
        reason = Allowed.STABLE_FROM_START if is_raised else None
        self._pair.compare("the log's offsets", ottla, kafka, lambda: reason)
        return ottla

    def _compare_logs(self):
        """Returns Ottla's records by offset, and why only one log has each of the others."""
        pair, excused = self._pair, {}
        ottla, kafka = pair.both(Player.stored)
        pair.lines.append(f"{self._bounds}; Ottla holds {list(ottla)}; Kafka {list(kafka)}")
        for offset in sorted(ottla | kafka):
            both = ottla.get(offset), kafka.get(offset)
            if offset < pair.ottla.compacted_to and (
                reason := allowed.in_compacted_log(*both, pair.settings)
            ):
                excused[offset] = reason
            pair.compare(f"what offset {offset} holds", *both, partial(excused.get, offset))
        return ottla, excused

    def _compare_fetches(self, offset):
        def fetch(player):
            reply = player.partition.fetch(offset)
            return ErrorCode(reply.error_code).name, reply.log_start_offset, reply.high_watermark

        self._pair.compare(f"the reply to a fetch of offset {offset}", *self._pair.both(fetch))

    def _compare_lookups(self, times_ms, isolation):
        def look_up(player, time_ms):
            level = ISOLATION_LEVELS.index(isolation)
            reply = player.partition.list_offset(time_ms, isolation_level=level)
            return reply.offset, player.comparable_time(reply.timestamp), reply.error_code

        ottla, kafka = map(look_up, self._pair.players, times_ms)
        self._pair.counts["offsets looked up by time"] += 1
        what = f"the offset of time {times_ms[0]}, {isolation}"
        self._pair.compare(f"the error for {what}", ottla[2], kafka[2])
        explain = partial(self._explain_lookup, times_ms[0], isolation, ottla[0], kafka[0])
        self._pair.compare(what, ottla, kafka, explain)

    def _explain_lookup(self, time_ms, isolation, ottla, kafka):
        if ottla == kafka:
            return None
        right = self._pair.ottla.search_records(time_ms)
        if right >= self._bounds.visible_end(isolation):
            right = NOT_FOUND
        if ottla == right and (reason := self._excused.get(ottla) or self._excused.get(kafka)):
            return reason
        start, segments_alike = self._bounds.start, self._pair.segments.are_alike
        return allowed.in_lookup(time_ms, ottla, kafka, right, start, segments_alike)

    def _explain_record(self, reader, ottla, kafka):
        # The record that supersedes the probe is the last that compaction has rewritten.
        if reader == KAFKA_GO and ottla.offset <= self._pair.ottla.compacted_to + 1:
            return allowed.in_kafka_go_record(ottla, kafka, self._stored[ottla.offset])
        return None

    def _draw_times(self):
        """A time at or just after that of some record, as each broker's clock gave it."""
        draw, pair = self._random, self._pair
        later_ms = draw.choice([0, 0, 1])
        if pair.ottla.append_times_ms and draw.random() < 0.5:
            offset = draw.choice(list(pair.ottla.append_times_ms))
            return pair.both(lambda player: player.append_times_ms[offset] + later_ms)
        given = [each.time for each in self._stored.values() if isinstance(each.time, int)]
        return [max(draw.choice([0, pair.origin_ms, *given]) + later_ms, 0)] * 2

    def _comparable_records(self, reader, player, reading):
        records = []
        for record in reading.records:
            stored = self._stored.get(record.offset)
            if reader == KAFKA_GO and stored and stored.is_marker:
                record = record._replace(content="a marker")  # kafka-go hands these out too.
            if record.offset not in self._excused:
                records.append(record._replace(time=player.comparable_time(record.time)))
        return records
