"""The flags of `ottla groups`, and the groups and partitions that they choose."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from ottla.cli.actions import Flags, Names, whole
from ottla.cli.inputs import parse_numbers
from ottla.cli.lookups import partitions_of
from ottla.cli.output import CommandError, count
from ottla.client.admin import Admin, Partition
from ottla.metadata.topic_rules import OFFSETS_TOPIC
from ottla.protocol.errors import ApiError


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class GroupFlags(Flags):
    list_: bool = False
    """Print the groups' names. This is the default."""
    describe: bool = False
    """Show each partition's committed offset, lag and reader."""
    reset_offsets: bool = False
    """Show where a group without members would go on from. With --execute, move it there."""
    delete_offsets: bool = False
    """Forget a group's offsets for --topic."""
    delete: bool = False
    """Delete a group without members, and its offsets."""
    group: Names = ()
    """A group's exact name. May be repeated."""
    all_groups: bool = False
    """Every group."""
    topic: Names = ()
    """NAME, or NAME:0,1 for some partitions. May be repeated."""
    all_topics: bool = False
    """Every topic in which the group has an offset."""
    members: bool = False
    """Describe the members instead of the offsets."""
    state: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None
    """Show each group's protocol and state instead. With --list, stable,empty keeps only those."""
    # Kafka's tool has these two, for what is shown anyway.
    offsets: Annotated[bool, Parameter(show=False)] = False
    verbose: Annotated[bool, Parameter(show=False)] = False
    to_earliest: bool = False
    """Reset to the oldest record."""
    to_latest: bool = False
    """Reset to the end."""
    to_current: bool = False
    """Keep the offsets. With --export, this saves them."""
    to_offset: Annotated[int | None, whole()] = None
    """Reset to this offset."""
    shift_by: Annotated[int | None, whole()] = None
    """Move by this many offsets; back, if negative."""
    to_datetime: str | None = None
    """Reset to a time such as 2026-05-01T08:00:00+02:00. Without a zone it is UTC."""
    by_duration: str | None = None
    """Reset to this long ago, as in PT15M or P1DT12H."""
    from_file: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """Reset to the offsets in a file that --export wrote."""
    execute: bool = False
    """Commit the reset."""
    dry_run: bool = False
    """Only show the reset. This is the default."""
    export: bool = False
    """Print the new offsets as CSV."""


async def chosen_groups(admin: Admin, flags: GroupFlags) -> list[str]:
    return list(await admin.list_groups() if flags.all_groups else dict.fromkeys(flags.group))


async def require_every_coordinator(admin: Admin) -> None:
    """Brokers list only the groups that they coordinate, so none lists those that have none."""
    with suppress(ApiError):  # Listing groups needs no permission to describe this topic.
        partitions = partitions_of((await admin.describe_topics([OFFSETS_TOPIC])).values())
        if offline := sum(each.leader is None for each in partitions.values()):
            raise CommandError(
                f"groups may be missing: {OFFSETS_TOPIC} has {count(offline, 'partition')} "
                "without a leader"
            )


async def chosen_partitions(admin: Admin, flags: GroupFlags) -> list[Partition]:
    chosen = []
    for text in flags.topic:
        name, colon, listed = text.partition(":")
        existing = range(len((await admin.describe_topic(name)).partitions))
        for index in parse_numbers(f"--topic {name}:", listed) if colon else existing:
            if index not in existing:
                raise CommandError(f"topic {name!r} has no partition {index}")
            chosen.append(Partition(name, index))
    return sorted(set(chosen))
