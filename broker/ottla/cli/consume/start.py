"""Where `ottla consume` starts in each partition."""

import re
from dataclasses import dataclass

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END

from ottla.cli.lookups import LogRange, log_ranges, narrowed, partitions_of
from ottla.cli.output import MISUSED, CommandError, warn
from ottla.client.admin import LATEST, Admin, Partition, TopicInfo, unwrap
from ottla.host.network import Address

ENDS = {"earliest": OFFSET_BEGINNING, "latest": OFFSET_END}


@dataclass(frozen=True)
class Request:
    topic: str
    partition: int | None
    group: str | None
    start: str | None  # A number, or a key of ENDS. None if the user left it open.
    read_committed: bool


@dataclass(frozen=True)
class Start:
    topic: TopicInfo
    brokers: list[Address]  # A reader may outlive the broker that it was given.
    offsets: dict[int, int]  # By partition, for a reader that has no usable commit there.
    unusable_commits: dict[int, int]  # By partition: the group's offsets outside the log.


async def find_start(admin: Admin, request: Request) -> Start:
    topic = await admin.describe_topic(request.topic)
    brokers = [each.address for each in (await admin.describe_cluster()).brokers.values()]
    partitions = narrowed(partitions_of([topic]), topic.name, request.partition)
    ranges = await log_ranges(admin, partitions)
    for partition in partitions:
        if partition not in ranges:
            warn(f"{partition} has no leader: waiting for one")
    if request.start is not None and request.start not in ENDS:
        (partition,), offset = partitions, _parse_offset(request.start)
        if partition in ranges and not ranges[partition].holds(offset):
            raise CommandError(ranges[partition].lacks(offset))
        return Start(topic, brokers, {partition.partition: offset}, {})
    offsets = {each.partition: ENDS[request.start or "latest"] for each in partitions}
    if request.start != "earliest":
        # The end as of now, or what is written while the consumer connects would be skipped.
        ends = await admin.list_offsets(ranges, LATEST, request.read_committed)
        offsets |= {each.partition: end for each, end in ends.items() if isinstance(end, int)}
    commits = await _commits(admin, request)
    if commits and request.start is None:
        # A partition without a commit may have been added since the group's last run.
        offsets |= {each.partition: OFFSET_BEGINNING for each in partitions if each not in commits}
    return Start(topic, brokers, offsets, _unusable_commits(request, commits, ranges))


def _parse_offset(text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text):
        raise CommandError(f"--offset takes a number, earliest or latest, not {text!r}", MISUSED)
    return int(text)


async def _commits(admin: Admin, request: Request) -> dict[Partition, int]:
    """The group's offsets in the topic. Warns if it has none."""
    group = request.group
    if group is None:
        return {}
    every = unwrap((await admin.committed_offsets([group]))[group])
    commits = {each: offset for each, offset in every.items() if each.topic == request.topic}
    if not commits:
        warn(f"group {group!r} is new to topic {request.topic!r}: starting at {_where(request)}")
    return commits


def _where(request: Request) -> str:
    return "the oldest record" if request.start == "earliest" else "the end"


def _unusable_commits(
    request: Request, commits: dict[Partition, int], ranges: dict[Partition, LogRange]
) -> dict[int, int]:
    unusable = {}
    for partition, log in ranges.items():
        if partition in commits and not log.holds(commits[partition]):
            problem = f"group {request.group!r} cannot go on: {log.lacks(commits[partition])}"
            if request.start is None:
                raise CommandError(f"{problem}; add --from-beginning, or reset its offsets")
            warn(f"{problem}; starting at {_where(request)}")
            unusable[partition.partition] = commits[partition]
    return unusable
