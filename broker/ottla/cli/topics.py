"""`ottla topics`."""

import base64
from dataclasses import dataclass
from typing import Any

from cyclopts import Parameter

from ottla.cli.actions import Action, Factor, Flags, Name, Names, Positive, perform
from ottla.cli.assignments import parse_assignments
from ottla.cli.inputs import parse_numbers
from ottla.cli.output import MISUSED, CommandError, count, say, warn
from ottla.cli.settings import check_deletable, warn_of_unmet
from ottla.cli.tables import print_json, print_table, report
from ottla.cli.target import DEFAULT_TARGET, Target
from ottla.client.admin import Admin, ConfigResource, PartitionInfo, TopicInfo, unwrap
from ottla.client.admin.configs import Config
from ottla.protocol.errors import ApiError, ErrorCode


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class TopicFlags(Flags):
    list_: bool = False
    """Print the topics' names. This is the default."""
    describe: bool = False
    """Show partitions, replicas, and the settings that a topic has of its own."""
    create: bool = False
    """Create the topic."""
    alter: bool = False
    """Give the topic more partitions, or other settings."""
    delete: bool = False
    """Delete the topic and its records."""
    topic: Name = None
    """The topic's exact name."""
    partitions: Positive = None
    """How many the topic is to have. Left out: the broker's default."""
    replication_factor: Factor = None
    """How many replicas of each. Left out: the broker's default."""
    replica_assignment: str | None = None
    """The brokers of every partition, as in 0:1,1:2,2:0."""
    config: Names = ()
    """KEY=VALUE, a setting of the topic. May be repeated."""
    delete_config: Names = ()
    """With --alter, a setting that goes back to its default. May be repeated."""
    if_not_exists: bool = False
    """With --create, succeed if the topic is there already."""
    if_exists: bool = False
    """Succeed if there is no such topic."""
    force: bool = False
    """Let --delete take one of the broker's own topics."""
    exclude_internal: bool = False
    """Leave out the broker's own topics."""
    topics_with_overrides: bool = False
    """Describe only topics that have settings of their own."""
    unavailable_partitions: bool = False
    """Describe only partitions without a leader."""
    under_replicated_partitions: bool = False
    """Describe only partitions with a replica that is out of sync."""
    under_min_isr_partitions: bool = False
    """Describe only partitions with too few replicas in sync to take writes."""
    at_min_isr_partitions: bool = False
    """Describe only partitions with no replica in sync to spare."""


_NO_FLAGS = TopicFlags()


def topics(flags: TopicFlags = _NO_FLAGS, *, target: Target = DEFAULT_TARGET) -> None:
    """List, describe, create, alter or delete topics."""
    if flags.alter and flags.replication_factor:
        raise CommandError("that moves data: use ottla reassign --replication-factor", MISUSED)
    perform(_ACTIONS, flags, target)


async def _create(admin: Admin, flags: TopicFlags) -> None:
    assert flags.topic is not None
    settings, assignment = parse_assignments("--config", flags.config), _assignment(flags)
    if assignment and (flags.partitions or flags.replication_factor):
        raise CommandError(
            "--replica-assignment takes the place of --partitions and --replication-factor", MISUSED
        )
    try:
        await admin.create_topic(
            flags.topic, flags.partitions, flags.replication_factor, settings, assignment
        )
    except ApiError as error:
        if not (flags.if_not_exists and error.code is ErrorCode.TOPIC_ALREADY_EXISTS):
            raise
        _report(flags, "created", False)
        return
    _report(flags, "created", True)
    warn_of_unmet(settings)


async def _alter(admin: Admin, flags: TopicFlags) -> None:
    settings, assignment = parse_assignments("--config", flags.config), _assignment(flags)
    changes = {**dict.fromkeys(flags.delete_config), **settings}
    total = flags.partitions or len(assignment)
    if not (changes or total):
        raise CommandError("--alter needs --partitions, --config or --delete-config", MISUSED)
    if both := settings.keys() & flags.delete_config:
        raise CommandError(f"{min(both)} cannot be both set and deleted", MISUSED)
    check_deletable("topic", flags.delete_config)
    if not (found := await _find(admin, flags)):
        _report(flags, "altered", False)
        return
    name, resource = found[0].name, ConfigResource.topic(found[0].name)
    for partition, replicas in zip(found[0].partitions, assignment, strict=False):
        if list(partition.replicas) != replicas:
            warn(f"partition {partition.partition} stays where it is: ottla reassign moves it")
    placed = {name: assignment[len(found[0].partitions) :]}
    # Partitions cannot be taken back, so they come last, and a bad number is found out first.
    if total and changes:
        unwrap((await admin.create_partitions({name: total}, placed, validate_only=True))[name])
    if changes:
        await admin.alter_config(resource, changes)
    if total:
        unwrap((await admin.create_partitions({name: total}, placed))[name])
    _report(flags, "altered", True)
    warn_of_unmet(settings)


async def _delete(admin: Admin, flags: TopicFlags) -> None:
    if found := await _find(admin, flags):
        if found[0].internal and not flags.force:
            raise CommandError(
                f"{flags.topic} holds the state of every group or transaction: "
                "add --force to lose that"
            )
        await admin.delete_topic(found[0].topic_id)
    _report(flags, "deleted", bool(found))


async def _list(admin: Admin, flags: TopicFlags) -> None:
    names = [topic.name for topic in await _find(admin, flags)]
    report(flags.json, names, *names)


async def _describe(admin: Admin, flags: TopicFlags) -> None:
    found = await _find(admin, flags)
    configs = await admin.describe_configs(ConfigResource.topic(each.name) for each in found)
    needs_config = (
        flags.topics_with_overrides or flags.under_min_isr_partitions or flags.at_min_isr_partitions
    )
    described = []
    for topic, config in zip(found, configs.values(), strict=True):
        code = config.code if isinstance(config, ApiError) else None
        if code is ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
            continue  # It was deleted just now.
        is_hidden = code is ErrorCode.TOPIC_AUTHORIZATION_FAILED and not needs_config
        details = _details(topic, None if is_hidden else unwrap(config), flags)
        if details["partitions"] and (details["config"] or not flags.topics_with_overrides):
            described.append(details)
    if flags.json:
        print_json(described)
        return
    for details in described:
        _print_details(details)


async def _find(admin: Admin, flags: TopicFlags) -> list[TopicInfo]:
    found = await admin.describe_topics(None if flags.topic is None else [flags.topic])
    if flags.topic is not None and not found and not flags.if_exists:
        raise CommandError(f"there is no topic {flags.topic!r}")
    return [topic for topic in found.values() if not (flags.exclude_internal and topic.internal)]


def _assignment(flags: TopicFlags) -> list[list[int]]:
    parts = [] if flags.replica_assignment is None else flags.replica_assignment.split(",")
    return [parse_numbers("--replica-assignment", each, ":") for each in parts]


def _report(flags: TopicFlags, verb: str, changed: bool) -> None:
    lines = [f"{verb.capitalize()} topic {flags.topic}."] if changed else []
    report(flags.json, {"name": flags.topic, verb: changed}, *lines)


def _details(topic: TopicInfo, config: Config | None, flags: TopicFlags) -> dict[str, Any]:
    own = (
        None
        if config is None
        else {key: entry.value for key, entry in config.items() if entry.overridden}
    )
    min_isr = int(config["min.insync.replicas"].value or 1) if config else 1
    return {
        "name": topic.name,
        "id": base64.urlsafe_b64encode(topic.topic_id.bytes).decode().rstrip("="),  # As in Kafka.
        "internal": topic.internal,
        "partition_count": len(topic.partitions),
        "config": own,
        "partitions": [
            each._asdict() for each in topic.partitions if _is_wanted(each, min_isr, flags)
        ],
    }


def _is_wanted(partition: PartitionInfo, min_isr: int, flags: TopicFlags) -> bool:
    in_sync, replicas = len(partition.isr), len(partition.replicas)
    needed = min(min_isr, replicas)
    filters = [
        (flags.unavailable_partitions, partition.leader is None),
        (flags.under_replicated_partitions, in_sync < replicas),
        (flags.under_min_isr_partitions, in_sync < needed),
        (flags.at_min_isr_partitions, in_sync == needed),
    ]
    verdicts = [holds for given, holds in filters if given]
    return any(verdicts) or not verdicts


def _print_details(topic: dict[str, Any]) -> None:
    say(f"{topic['name']}: {count(topic['partition_count'], 'partition')}, id {topic['id']}")
    if topic["config"] is None:
        say("  (no permission to see its settings)")
    for key, value in (topic["config"] or {}).items():
        say(f"  {key}={value}")
    rows = map(dict.values, topic["partitions"])
    print_table(("Partition", "Leader", "Replicas", "In sync"), rows, indent="  ")
    say()


_ACTIONS = {
    "--create": Action(
        _create,
        needs="--topic",
        takes="--partitions --replication-factor --replica-assignment --config --if-not-exists",
    ),
    "--alter": Action(
        _alter,
        needs="--topic",
        takes="--partitions --replica-assignment --config --delete-config --if-exists",
    ),
    "--delete": Action(_delete, needs="--topic", takes="--if-exists --force"),
    "--describe": Action(
        _describe,
        takes="--topic --if-exists --exclude-internal --topics-with-overrides "
        "--unavailable-partitions --under-replicated-partitions --under-min-isr-partitions "
        "--at-min-isr-partitions",
    ),
    "--list": Action(_list, takes="--topic --if-exists --exclude-internal"),
}
