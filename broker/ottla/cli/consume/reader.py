"""Reading a topic with librdkafka, so that no record is passed over without an error."""

import math
import signal
import threading
import time
from collections.abc import Iterator

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from ottla.cli.consume.start import Request, Start
from ottla.cli.consume.topic_watch import TopicWatch
from ottla.cli.output import CommandError
from ottla.cli.stock_client import POLL_INTERVAL_S
from ottla.client.admin import DEFAULT_TIMEOUT_MS, Partition

# A shorter --timeout-ms must not pass off a slow connection or rebalance as an empty topic.
LEAST_WAIT_FOR_END_S = 10


class OutOfRange(Exception):
    """The log has moved away from under the reader."""

    def __init__(self, partition: Partition, offset: int) -> None:
        self.partition = partition
        self.offset = offset


class Reader:
    """Needs a consumer with `auto.offset.reset=error` and `enable.partition.eof`."""

    def __init__(
        self, consumer: Consumer, request: Request, start: Start, watch: TopicWatch
    ) -> None:
        self._consumer = consumer
        self._request = request
        self._start = start
        self._at_end: dict[int, bool] | None = None  # By partition. None until assigned.
        self._watch = watch
        if request.group is None:
            self._at_end = dict.fromkeys(start.offsets, False)
            consumer.assign(
                [TopicPartition(request.topic, *each) for each in start.offsets.items()]
            )
        else:
            consumer.subscribe([request.topic], self._on_assign, self._on_revoke)

    def messages(self, timeout_ms: int | None) -> Iterator[Message]:
        """Ends between two records at SIGINT or SIGTERM, so that what was printed is committed."""
        stopping = _on_stop_signal()
        timeout_s = math.inf if timeout_ms is None else timeout_ms / 1000
        quiet_since = time.monotonic()
        while not stopping.is_set():
            self._follow_new_partitions()
            if (message := self._poll()) is not None:
                yield message
                quiet_since = time.monotonic()
            elif (quiet_s := time.monotonic() - quiet_since) >= timeout_s:
                if (unfinished := self._unfinished()) is None:
                    return
                if quiet_s >= LEAST_WAIT_FOR_END_S:
                    raise CommandError(f"records may be missing: {unfinished} in {quiet_s:.0f} s")

    def commit(self) -> None:
        """Closing would commit too, but would keep a failure to itself."""
        try:
            committed = self._consumer.commit(asynchronous=False)
        except KafkaException as error:
            if error.args[0].code() != KafkaError._NO_OFFSET:
                raise
            return
        for partition in committed:
            if partition.error:
                raise KafkaException(partition.error)

    def _poll(self) -> Message | None:
        if (message := self._consumer.poll(POLL_INTERVAL_S)) is None:
            return None
        error, index = message.error(), message.partition()
        if error is None or error.code() == KafkaError._PARTITION_EOF:
            if self._at_end is not None and index is not None:
                self._at_end[index] = error is not None
            return None if error else message
        if error.code() == KafkaError._AUTO_OFFSET_RESET and index is not None:
            raise OutOfRange(Partition(self._request.topic, index), message.offset() or 0)
        if self._request.group is None and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return None  # librdkafka looks for the coordinator of the group that it never joins.
        raise CommandError(error.str())

    def _unfinished(self) -> str | None:
        if self._at_end is None:
            return f"group {self._request.group!r} assigned no partitions"
        for index, is_at_end in self._at_end.items():
            if not is_at_end:
                return f"the leader of {Partition(self._request.topic, index)} sent nothing"
        return None

    def _on_assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        positions = consumer.committed(assigned, DEFAULT_TIMEOUT_MS / 1000) if assigned else []
        fresh = []
        for each in positions:
            if each.error:
                raise KafkaException(each.error)
            if each.offset < 0 or each.offset == self._start.unusable_commits.get(each.partition):
                # A partition that was added since the start has only new records.
                offset = self._start.offsets.get(each.partition, OFFSET_BEGINNING)
                fresh.append(TopicPartition(each.topic, each.partition, offset))
        consumer.assign(list({each.partition: each for each in (*positions, *fresh)}.values()))
        # Or the group's next run would start at a later end, and skip what came in between.
        if known := [each for each in fresh if each.offset >= 0]:
            consumer.commit(offsets=known, asynchronous=False)
        self._at_end = {each.partition: False for each in positions}

    def _on_revoke(self, _: Consumer, __: list[TopicPartition]) -> None:
        self._at_end = None

    def _follow_new_partitions(self) -> None:
        total, request = self._watch.partition_count(), self._request
        # A group rebalances for them by itself.
        if request.group is None and request.partition is None and self._at_end is not None:
            for index in range(len(self._at_end), total):
                added = TopicPartition(request.topic, index, OFFSET_BEGINNING)
                self._consumer.incremental_assign([added])
                self._at_end[index] = False


def _on_stop_signal() -> threading.Event:
    stopping = threading.Event()

    def stop(number: int, _: object) -> None:
        stopping.set()
        signal.signal(number, signal.SIG_DFL)  # A second one does not wait.

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    return stopping
