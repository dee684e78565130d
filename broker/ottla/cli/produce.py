"""`ottla produce`."""

import os
import select
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from cyclopts import Parameter

from ottla.cli.actions import NAME, whole
from ottla.cli.line_format import LineFormat, Properties, Separator
from ottla.cli.output import CommandError, count, warn
from ottla.cli.stock_client import (
    POLL_INTERVAL_S,
    client_settings,
    own_settings,
    reporting_client_errors,
)
from ottla.cli.tables import report
from ottla.cli.target import DEFAULT_TARGET, Target
from ottla.client.admin import Admin, ConfigResource
from ottla.config.kinds import INT_MAX, TEXT, Kind, one_of
from ottla.protocol.errors import ApiError

MAX_LINE_BYTES = 100 * 1024 * 1024

_BATCH_BYTES = 256 * 1024
_QUEUE_KIB = 2 * MAX_LINE_BYTES // 1024
_READ_BYTES = 64 * 1024
_TOPIC_CREATION_MS = 10_000
_SETTINGS: dict[str, Kind[Any]] = {
    "acks": one_of("all", "-1"),
    "compression.type": one_of("none", "gzip", "snappy", "lz4", "zstd"),
    "client.id": TEXT,
}


def produce(
    *,
    topic: Annotated[str, NAME],
    key_separator: Separator = None,
    properties: Properties = (),
    producer_properties: Annotated[
        tuple[str, ...], Parameter(name=("--producer-property", "--command-property"))
    ] = (),
    timeout_ms: Annotated[int, Parameter(show_default=True), whole(100, INT_MAX)] = 60_000,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Write each line of standard input as a record.

    Succeeds only if every record was acknowledged by all in-sync replicas.

    Args:
        topic: Where to write. It is created if the broker allows that.
        key_separator: Take each line as a key, this text, and a value.
        properties: parse.key=true, or key.separator=TEXT. May be repeated.
        producer_properties: compression.type=CODEC, client.id=NAME or acks=all. May be repeated.
        timeout_ms: How long to keep trying each record.
        as_json: Print how many records were written, as JSON.
    """
    line = LineFormat.for_reading(key_separator, properties)
    own = own_settings("--producer-property", producer_properties, _SETTINGS)
    cluster = target.resolve()
    batch_bytes = cluster.run(lambda admin: _batch_bytes(admin, topic))
    settings = client_settings(cluster) | {
        "enable.idempotence": True,
        "delivery.timeout.ms": timeout_ms,
        "topic.metadata.propagation.max.ms": _TOPIC_CREATION_MS,
        "partitioner": "murmur2_random",  # A key goes where the Java client would put it.
        "message.max.bytes": MAX_LINE_BYTES,  # The topic's limit is the one that counts.
        "batch.size": batch_bytes or _BATCH_BYTES,
        "queue.buffering.max.kbytes": _QUEUE_KIB,
        **own,
    }
    if sys.stdin.isatty():
        warn("each line becomes a record; Ctrl-D ends")
    with reporting_client_errors():
        sender = _Sender(Producer(settings), topic)
        try:
            _send_input(sender, line.separator if "key" in line.parts else None)
        finally:
            sender.finish()
    if batch_bytes is None and sender.acknowledged:
        warn(f"there was no topic {topic!r}, so it was created")
    report(as_json, {"topic": topic, "records": sender.acknowledged})


async def _batch_bytes(admin: Admin, topic: str) -> int | None:
    """None if there is no such topic. A batch above its limit would fail records that fit."""
    if not await admin.describe_topics([topic]):
        return None
    with suppress(ApiError):  # A producer needs no permission to see the settings.
        config = await admin.describe_config(ConfigResource.topic(topic))
        # Half, since compression can make a batch larger.
        return min(int(config["max.message.bytes"].value or 0) // 2 + 1, _BATCH_BYTES)
    return _BATCH_BYTES


class _Sender:
    def __init__(self, producer: Producer, topic: str) -> None:
        self.failure: tuple[int, str] | None = None  # The first line that failed, and why.
        self._producer = producer
        self._topic = topic
        self._offered = 0
        self.acknowledged = 0

    def send(self, line_number: int, key: bytes | None, value: bytes) -> None:
        self._offered += 1
        while True:
            try:
                return self._producer.produce(
                    self._topic, value, key, on_delivery=partial(self._on_delivery, line_number)
                )
            except BufferError:
                self._producer.poll(POLL_INTERVAL_S)
            except KafkaException as error:
                return self._fail(line_number, error.args[0])

    def take_reports(self) -> None:
        self._producer.poll(0)

    def finish(self) -> None:
        while self._producer.flush(POLL_INTERVAL_S):
            pass
        if self.failure is not None:
            (line_number, reason), missing = self.failure, self._offered - self.acknowledged
            raise CommandError(
                f"{missing} of {count(self._offered, 'record')} read got no acknowledgement: "
                f"{reason} (first at line {line_number})"
            )

    def _on_delivery(self, line_number: int, error: KafkaError | None, _: Message) -> None:
        if error is None:
            self.acknowledged += 1
        else:
            self._fail(line_number, error)

    def _fail(self, line_number: int, error: KafkaError) -> None:
        if self.failure is None or line_number < self.failure[0]:
            self.failure = line_number, error.str()


def _send_input(sender: _Sender, separator: bytes | None) -> None:
    number = 0
    for lines in _lines_as_they_come():
        for line in lines:
            number += 1
            if separator is None:
                sender.send(number, None, line)
                continue
            key, found, value = line.partition(separator)
            if found:
                sender.send(number, key, value)
            elif line:
                raise CommandError(
                    f"line {number} has no key separator; those before it were written"
                )
        sender.take_reports()
        if sender.failure:
            return


def _lines_as_they_come() -> Iterator[list[bytes]]:
    """Lines without LF or CRLF. While input is quiet, empty lists let failures be noticed."""
    descriptor = sys.stdin.fileno()
    pending = bytearray()
    while True:
        if not select.select([descriptor], [], [], POLL_INTERVAL_S)[0]:
            yield []
        elif chunk := os.read(descriptor, _READ_BYTES):
            pending += chunk
            if b"\n" in chunk:
                *lines, pending = pending.split(b"\n")
                yield [bytes(line.removesuffix(b"\r")) for line in lines]
            elif len(pending) > MAX_LINE_BYTES:
                raise CommandError(f"a line is longer than {MAX_LINE_BYTES} bytes")
        else:
            yield [bytes(pending)] if pending else []
            return
