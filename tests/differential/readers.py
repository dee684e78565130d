"""The Java client, librdkafka and kafka-go, each reading many topics in one go.

The programs take the bootstrap address, the isolation level, the fetch size, and then a
`TOPIC:OFFSET:TIME` for each topic. Each line that they print starts with a topic, followed by:

    offsets START END BY_TIME                       BY_TIME is -1 if no record is that late
    record OFFSET TIME TIME_TYPE KEY VALUE HEADERS  bytes as `null` or as SIZE:CRC32
    failed REASON
"""

import subprocess
import zlib
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

import confluent_kafka

from tests.applications.builds import go_program
from tests.harness.topics import EARLIEST, LATEST
from tests.harness.waiting import DEADLINE_S

KAFKA_GO = "kafka-go"


class Query(NamedTuple):
    topic_name: str
    offset: int  # To read from.
    time_ms: int  # To look up.

    def __str__(self):
        return ":".join(map(str, self))


class Consumed(NamedTuple):
    offset: int
    time: int | str
    content: str


@dataclass
class Reading:
    start_offset: int | None = None
    end_offset: int | None = None
    offset_by_time: int | None = None
    records: list[Consumed] = field(default_factory=list)
    failure: str | None = None


def readers(launcher):
    """By name, functions that take the programs' arguments and return their lines."""
    return {
        "Java": lambda *arguments: launcher.run("ReadTopics", *arguments),
        "librdkafka": _read_with_librdkafka,
        KAFKA_GO: _read_with_kafka_go,
    }


def read(reader, bootstrap, isolation, fetch_bytes, queries):
    """A `Reading` for each query."""
    readings = {query.topic_name: Reading() for query in queries}
    for line in reader(bootstrap, isolation, fetch_bytes, *queries):
        topic_name, kind, rest = line.split(" ", 2)
        reading = readings[topic_name]
        if kind == "offsets":
            offsets = map(int, rest.split())
            reading.start_offset, reading.end_offset, reading.offset_by_time = offsets
        elif kind == "record":
            offset, time_ms, content = rest.split(" ", 2)
            reading.records.append(Consumed(int(offset), int(time_ms), content))
        else:
            reading.failure = rest
    return list(readings.values())


def _read_with_kafka_go(*arguments):
    command = [go_program("kafkagotopics"), *map(str, arguments)]
    return subprocess.check_output(command, text=True).splitlines()


def _read_with_librdkafka(bootstrap, isolation, fetch_bytes, *queries):
    settings = {
        "bootstrap.servers": bootstrap,
        "group.id": "unused",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "error",
        "check.crcs": True,
        "isolation.level": isolation,
        "max.partition.fetch.bytes": fetch_bytes,
        "fetch.wait.max.ms": 10,
    }
    with closing(confluent_kafka.Consumer(settings)) as consumer:

        def positions(position_of):
            return [
                confluent_kafka.TopicPartition(query.topic_name, 0, position_of(query))
                for query in queries
            ]

        def look_up(time_of):
            return [each.offset for each in consumer.offsets_for_times(positions(time_of))]

        found = look_up(lambda _: EARLIEST), look_up(lambda _: LATEST), look_up(lambda q: q.time_ms)
        unfinished = set()
        for query, start, end, by_time in zip(queries, *found, strict=True):
            yield f"{query.topic_name} offsets {start} {end} {by_time}"
            if query.offset < end:
                unfinished.add(query.topic_name)
        consumer.assign([p for p in positions(lambda q: q.offset) if p.topic in unfinished])
        while unfinished and (message := consumer.poll(DEADLINE_S)) is not None:
            if (error := message.error()) is None:
                yield _record_line(message)
                continue
            unfinished.discard(message.topic())
            if error.name() != "_PARTITION_EOF":
                yield f"{message.topic()} failed {error.name()}"
        yield from (f"{topic_name} failed to reach the end" for topic_name in unfinished)


def _record_line(message):
    time_type, time_ms = message.timestamp()
    headers = [
        f"{_digest(key.encode())}={_digest(value)}" for key, value in message.headers() or ()
    ]
    content = f"{time_type} {_digest(message.key())} {_digest(message.value())} {headers}"
    return f"{message.topic()} record {message.offset()} {time_ms} {content}"


def _digest(data):
    return "null" if data is None else f"{len(data)}:{zlib.crc32(data):x}"
