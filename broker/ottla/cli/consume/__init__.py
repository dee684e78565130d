"""`ottla consume`."""

import sys
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Annotated, Literal

from confluent_kafka import Consumer
from cyclopts import Parameter

from ottla.cli.actions import NAME, Index, Name, Positive
from ottla.cli.consume.reader import OutOfRange, Reader
from ottla.cli.consume.start import ENDS, Request, find_start
from ottla.cli.consume.topic_watch import METADATA_INTERVAL_S, TopicWatch
from ottla.cli.line_format import LineFormat, Properties, Separator, json_line
from ottla.cli.lookups import log_ranges, partitions_of
from ottla.cli.output import MISUSED, CommandError
from ottla.cli.stock_client import client_settings, own_settings, reporting_client_errors
from ottla.cli.target import DEFAULT_TARGET, Target
from ottla.client.admin import Admin
from ottla.config.kinds import INT_MAX, TEXT, one_of

_METADATA_LIFETIME_MS = 900_000  # librdkafka's default, which would shrink with the interval.
_SETTINGS = {
    "group.id": TEXT,
    "auto.offset.reset": one_of(*ENDS),
    "isolation.level": one_of("read_committed", "read_uncommitted"),
    "client.id": TEXT,
}


def consume(
    *,
    topic: Annotated[str, NAME],
    from_beginning: bool = False,
    partition: Index = None,
    offset: str | None = None,
    max_messages: Positive = None,
    timeout_ms: Positive = None,
    group: Name = None,
    isolation_level: Literal["read_committed", "read_uncommitted"] | None = None,
    key_separator: Separator = None,
    properties: Properties = (),
    consumer_properties: Annotated[
        tuple[str, ...], Parameter(name=("--consumer-property", "--command-property"))
    ] = (),
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Print a topic's records, one to a line, until Ctrl-C.

    Args:
        topic: What to read.
        from_beginning: Start at the oldest record, unless the group has an offset to go on from.
        partition: Read only this partition.
        offset: Where to start in that partition: a number, earliest or latest.
        max_messages: Stop after this many.
        timeout_ms: Stop at the end of the topic, when no record has come for this long.
        group: Read as a member of this consumer group, and commit what was printed.
        isolation_level: read_uncommitted also prints open and aborted transactions.
        key_separator: Print each record's key and this text before its value.
        properties: print.key=true, and the same for timestamp, partition, offset, headers and
            value; key.separator=TEXT. May be repeated.
        consumer_properties: KEY=VALUE for group.id, auto.offset.reset, isolation.level or
            client.id. May be repeated.
        as_json: Print each record as a JSON object.
    """
    own = own_settings("--consumer-property", consumer_properties, _SETTINGS)
    by_flag = {
        "group.id": group,
        "isolation.level": isolation_level,
        "auto.offset.reset": "earliest" if from_beginning else None,
    }
    for key, value in by_flag.items():
        if value is not None and own.setdefault(key, value) != value:
            raise CommandError(f"--consumer-property {key} contradicts a flag", MISUSED)
    group = own.get("group.id")
    if as_json and (properties or key_separator is not None):
        raise CommandError("--json goes with neither --property nor --key-separator", MISUSED)
    if group is not None and partition is not None:
        raise CommandError("--partition does not go with --group", MISUSED)
    if offset is not None and (partition is None or from_beginning):
        raise CommandError("--offset needs --partition, and no --from-beginning", MISUSED)
    line_of = json_line if as_json else LineFormat.for_printing(key_separator, properties).line
    start = own.get("auto.offset.reset") if offset is None else offset
    read_committed = own.setdefault("isolation.level", "read_committed") == "read_committed"
    request = Request(topic, partition, group, start, read_committed)
    cluster = target.resolve()
    found = cluster.run(lambda admin: find_start(admin, request))
    cluster = replace(cluster, addresses=list(dict.fromkeys(cluster.addresses + found.brokers)))
    settings = client_settings(cluster) | {
        "group.id": "ottla-consume",  # librdkafka wants one even when it joins none.
        "enable.auto.commit": group is not None,
        "enable.auto.offset.store": False,
        "enable.partition.eof": True,
        "topic.metadata.refresh.interval.ms": METADATA_INTERVAL_S * 1000,
        "metadata.max.age.ms": _METADATA_LIFETIME_MS,
        "check.crcs": True,
        "receive.message.max.bytes": INT_MAX,  # The topic's limit is the one that counts.
        **own,
        "auto.offset.reset": "error",
    }
    try:
        with reporting_client_errors(), closing(Consumer(settings)) as consumer:
            reader = Reader(consumer, request, found, TopicWatch(cluster, found.topic))
            # Buffered even under PYTHONUNBUFFERED, where a signal could cut a write short.
            with open(sys.stdout.fileno(), "wb", closefd=False) as output:
                for message in islice(reader.messages(timeout_ms), max_messages):
                    output.write(line_of(message) + b"\n")
                    output.flush()
                    if group is not None:
                        consumer.store_offsets(message)
            if group is not None:
                reader.commit()
    except OutOfRange as error:
        raise CommandError(cluster.run(partial(_explain, error))) from None


async def _explain(error: OutOfRange, admin: Admin) -> str:
    topic = await admin.describe_topic(error.partition.topic)
    log = (await log_ranges(admin, partitions_of([topic]))).get(error.partition)
    problem = log.lacks(error.offset) if log else f"{error.partition} has no offset {error.offset}"
    return f"records were removed while reading: {problem}"
