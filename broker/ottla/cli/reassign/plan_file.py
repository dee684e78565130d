"""The JSON file of Kafka's kafka-reassign-partitions."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

import msgspec

from ottla.cli.inputs import read_text
from ottla.cli.output import CommandError
from ottla.client.admin import Partition

Plan: TypeAlias = Mapping[Partition, Sequence[int]]


class _Entry(msgspec.Struct):
    topic: str
    partition: int
    replicas: list[int]
    log_dirs: list[str] = []


class _File(msgspec.Struct):
    partitions: list[_Entry]
    version: Literal[1] = 1


def read_plan(path: str) -> Plan:
    try:
        entries = msgspec.convert(
            json.loads(read_text(path), object_pairs_hook=_object), _File
        ).partitions
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise CommandError(f"{path} is not a reassignment in JSON: {error}") from None
    plan: dict[Partition, list[int]] = {}
    for entry in entries:
        partition = Partition(entry.topic, entry.partition)
        if plan.setdefault(partition, entry.replicas) != entry.replicas:
            raise CommandError(f"{path} has {partition} twice, with different replicas")
        if set(entry.log_dirs) - {"any"}:
            raise CommandError(f'{path}: a broker has one directory, so log_dirs can only be "any"')
    if not plan:
        raise CommandError(f"{path} lists no partitions")
    return plan


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """JSON would keep the last of two values, so of two lists of partitions only one would move."""
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise ValueError(f"one object has the key {key!r} twice")
    return dict(pairs)


def print_plan(plan: Plan) -> None:
    """A partition to a line, for editing."""
    lines = (json.dumps({**each._asdict(), "replicas": plan[each]}) for each in plan)
    print('{"version": 1, "partitions": [\n  ' + ",\n  ".join(lines) + "\n]}")
