"""The flags of `ottla reassign`, and the partitions that they choose."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Parameter

from ottla.cli.actions import Factor, Flags, Index, Name, whole
from ottla.cli.lookups import narrowed, partitions_of
from ottla.cli.output import MISUSED, CommandError
from ottla.client.admin import Admin, Partition, PartitionInfo
from ottla.config.kinds import LONG_MAX


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ReassignFlags(Flags):
    list_: bool = False
    """Show the moves under way, the controller's own included. This is the default."""
    wait: bool = False
    """Follow the moves under way until they end."""
    export: bool = False
    """Print where replicas are, as a file for --execute: to edit, or to go back with."""
    execute: bool = False
    """Move replicas as the file says."""
    verify: bool = False
    """Succeed only if every replica is where the file says."""
    cancel: bool = False
    """Stop moves, and leave those partitions as they were."""
    replicas: str | None = None
    """Move one partition to these brokers, as in 2,0,1. The first is to lead."""
    replication_factor: Factor = None
    """Give the topic this many replicas, on brokers that the controller chooses."""
    drain: Index = None
    """Move everything off this broker."""
    undrain: Index = None
    """Let this broker hold replicas again."""
    remove: Index = None
    """Forget this broker, once it is drained and stopped."""
    elect_leaders: bool = False
    """Hand each partition to its first replica."""
    election_type: Literal["preferred", "unclean", "PREFERRED", "UNCLEAN"] | None = None
    """Unclean gives a partition that has no leader to any replica, and can lose records."""
    reassignment_json_file: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """Partitions and their replicas, in Kafka's format."""
    topic: Name = None
    """The topic's exact name."""
    partition: Index = None
    """One partition of that topic."""
    all_: Annotated[bool, Parameter(name=("--all", "--all-topic-partitions"))] = False
    """Every topic."""
    throttle: Annotated[int | None, whole(1, LONG_MAX)] = None
    """Bytes a second that each broker may copy. By itself, it applies to the moves under way."""
    preserve_throttles: bool = False
    """Keep the throttle when the moves have ended."""
    no_wait: bool = False
    """Return once the moves have started."""
    # Kafka's tool wants this to start a move beside another.
    additional: Annotated[bool, Parameter(show=False)] = False


async def chosen_partitions(admin: Admin, flags: ReassignFlags) -> dict[Partition, PartitionInfo]:
    if flags.topic is not None:
        topics = [await admin.describe_topic(flags.topic)]
    elif flags.partition is None:
        topics = list((await admin.describe_topics()).values())
    else:
        raise CommandError("--partition needs --topic", MISUSED)
    return narrowed(partitions_of(topics), flags.topic, flags.partition)
