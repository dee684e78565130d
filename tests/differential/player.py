"""Plays the steps of one history on one broker, and returns replies in a comparable form."""

import itertools
import time
from typing import NamedTuple

from ottla.protocol.errors import ErrorCode
from tests.differential import history
from tests.harness import configs
from tests.harness.batches import CONTROL, LOG_APPEND_TIME, batch, now_ms, read_records
from tests.harness.delete_records import delete
from tests.harness.moves import stored_sizes
from tests.harness.producers import Producer
from tests.harness.topics import create_topic, wait_for_topic
from tests.harness.transactions import ORIGINAL, Transactor
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

MAX_TIMESTAMP = -3
MARKER_TIME = "a marker's time"


class Produced(NamedTuple):
    error: str
    base_offset: int
    log_append_time: int | str
    log_start_offset: int
    refused_records: list[int]


class Stored(NamedTuple):
    """A record or marker, as a fetch brings it."""

    is_marker: bool
    key: bytes | None
    value: bytes | None
    headers: tuple
    time: int | str
    has_log_append_time: bool
    codec: str


class Player:
    def __init__(self, bootstrap, topic_name, played, origin_ms):
        self.client = WireClient(bootstrap)
        (self.partition,) = create_topic(self.client, topic_name, config=played.settings).partitions
        self.append_times_ms = {}  # By base offset, where the broker gave the time.
        self.compacted_to = 0
        self._protocols = played.protocols
        self._origin_ms = origin_ms
        self._idempotent = {}
        self._transactors = {}
        self._labelled = {}
        self._changes = itertools.count(60_001)

    def reconnect(self):
        """After a restart of the broker."""
        self.client.close()
        wait_for_topic(self.client, self.partition.topic_name)
        for transactor in self._transactors.values():
            transactor.find_coordinator()
        for producer in self._idempotent.values():
            producer.on_restart(self.is_empty())

    def is_empty(self):
        return self.partition.start_offset() == self.partition.end_offset()

    def play(self, step):
        time.sleep(0.003)  # By the broker's clock, batches are then more than segment.ms=1 apart.
        match step:
            case history.Write():
                return self._write(step)
            case history.Resend(name, back):
                sent = self._idempotent_producer(name).sent
                return self._produce(sent[-back]) if back <= len(sent) else None
            case history.SkipSequence(name, record):
                producer = self._idempotent_producer(name)
                return self._produce(producer.batch(record, skip=1)) if producer.sent else None
            case history.EndTransaction(name, committed):
                return self._end_transaction(self._transactor(name), committed)
            case history.Fence(name, record):
                fenced = self._transactor(name)
                self._transactors[name] = fenced.successor()
                return ErrorCode(fenced.send(self.partition, record).error_code).name
            case history.DeleteRecords(share):
                start, end = self.partition.start_offset(), self.partition.end_offset()
                return self.delete_records(start + int(share * (end - start)))
            case history.Configure(settings):
                return self._configure(settings)
            case history.AwaitRemoval(label):
                return self._await_removal(self._labelled[label])

    def delete_records(self, offset):
        code, start_offset = delete(self.partition, offset)
        return ErrorCode(code).name, start_offset

    def stored(self):
        """What the log holds from its start on, by offset."""
        start_offset = self.partition.start_offset()
        return {
            record.offset: Stored(
                bool(each.attributes & CONTROL),
                record.key,
                # A marker's value is the coordinator's epoch, which each broker counts its own way.
                None if each.attributes & CONTROL else record.value,
                record.headers,
                self.comparable_time(record.timestamp_ms),
                bool(each.attributes & LOG_APPEND_TIME),
                each.codec.name,
            )
            for each in self.partition.batches()
            for record in each.records
            if record.offset >= start_offset
        }

    def size_bytes(self):
        return stored_sizes(self.client).get((self.partition.topic_name, 0), 0)

    def search_records(self, time_ms):
        """The offset that a lookup should find, worked out from the fetched records."""
        start_offset = self.partition.start_offset()
        records = [each for each in self.partition.records() if each.offset >= start_offset]
        if time_ms == MAX_TIMESTAMP:
            time_ms = max((each.timestamp_ms for each in records), default=0)
        return next((each.offset for each in records if each.timestamp_ms >= time_ms), -1)

    def comparable_time(self, time_ms):
        """A producer's timestamp as it is. A time of the broker's clock by what happened then."""
        if not self._origin_ms <= time_ms <= now_ms():
            return time_ms
        for offset, appended_ms in self.append_times_ms.items():
            if appended_ms == time_ms:
                return f"when offset {offset} was appended"
        return MARKER_TIME

    def _write(self, step):
        if step.producer in history.TRANSACTIONAL:
            transactor = self._transactor(step.producer)
            if transactor.protocol is ORIGINAL:
                assert transactor.add(self.partition) == [ErrorCode.NONE]
            return self._produced(transactor.send(self.partition, *step.records, codec=step.codec))
        if step.producer in history.IDEMPOTENT:
            producer = self._idempotent_producer(step.producer)
            data = producer.batch(*step.records, codec=step.codec)
            reply = self._produce(data, step.version)
            if reply.error == "NONE":
                producer.on_stored(data, step.records)
            return reply
        reply = self._produce(batch(*step.records, codec=step.codec), step.version)
        self._labelled[step.label] = reply.base_offset
        return reply

    def _produce(self, data, version=None):
        return self._produced(self.partition.produce(data, version))

    def _produced(self, reply):
        if reply.log_append_time_ms >= self._origin_ms:
            self.append_times_ms.setdefault(reply.base_offset, reply.log_append_time_ms)
        return Produced(
            ErrorCode(reply.error_code).name,
            reply.base_offset,
            self.comparable_time(reply.log_append_time_ms),
            reply.log_start_offset,
            [each.batch_index for each in reply.record_errors],
        )

    def _end_transaction(self, transactor, committed):
        if (code := transactor.end(committed)) == ErrorCode.NONE:
            transactor.wait_for_state("CompleteCommit" if committed else "CompleteAbort")
        return ErrorCode(code).name

    def _configure(self, settings):
        name = self.partition.topic_name
        operations = [(key, configs.SET, value) for key, value in settings.items()]
        code = configs.alter(self.client, configs.TOPIC, name, *operations)
        # Kafka shows a change before the log obeys it, but only after it has applied the last one.
        harmless = {"file.delete.delay.ms": next(self._changes)}
        configs.configure(self.client, configs.TOPIC, name, harmless)
        return ErrorCode(code).name

    def _await_removal(self, offset):
        def removed():
            records = read_records(self.partition.fetch(offset, max_bytes=1).records)
            return all(record.offset != offset for record in records)

        wait_until(removed, f"compaction to remove offset {offset}", interval_s=0.1)
        self.compacted_to = max(self.compacted_to, offset)

    def _idempotent_producer(self, name):
        if name not in self._idempotent:
            self._idempotent[name] = _IdempotentProducer(Producer.register(self.client))
        return self._idempotent[name]

    def _transactor(self, name):
        if name not in self._transactors:
            transactor = Transactor(self.client, self._protocols[name], timeout_ms=history.DAY_MS)
            self._transactors[name] = transactor.start()
        return self._transactors[name]


class _IdempotentProducer:
    def __init__(self, producer):
        self.sent = []  # Stored batches. While there is none, a broker may not know the producer.
        self._producer = producer
        self._sequence = 0
        self._last_timestamp_ms = history.NO_TIMESTAMP

    def batch(self, *records, skip=0, **fields):
        return self._producer.batch(self._sequence + skip, *records, **fields)

    def on_stored(self, data, records):
        self.sent.append(data)
        self._sequence += len(records)
        self._last_timestamp_ms = max(record.timestamp_ms for record in records)

    def on_restart(self, log_is_empty):
        # Kafka has now forgotten the producer, and would store a resent batch twice.
        if log_is_empty or self._last_timestamp_ms <= 0:
            self.sent.clear()
