"""Which offsets a group still needs."""

from collections.abc import Set

from ottla.groups.classic import ClassicGroup
from ottla.groups.consumer.protocol import ConsumerGroup
from ottla.groups.group import GroupState
from ottla.groups.offsets import Offsets, TopicPartition


def topics_in_use(group: ClassicGroup | ConsumerGroup) -> Set[str] | None:
    """What the members subscribe to, or None if that may be anything."""
    if isinstance(group, ConsumerGroup):
        return group.roster.subscribed_topics()
    return group.subscribed_topics()


def expired_offsets(
    group: ClassicGroup | ConsumerGroup, offsets: Offsets, retention_ms: int, wall_ms: int
) -> list[TopicPartition]:
    """Counted from the commit, or from when the last member left if that is later (KIP-211).

    Otherwise a restart of the consumers could lose their place in a quiet partition.
    """
    if isinstance(group, ConsumerGroup):
        emptied_at_ms = group.roster.epochs.assigned_at_ms if group.is_vacant else 0
    elif group.is_vacant:
        emptied_at_ms = group.group.emptied_at_ms
    elif group.group.state is GroupState.STABLE:
        emptied_at_ms = 0
    else:
        return []
    old = [
        partition
        for partition, committed in offsets.items()
        if (
            max(committed.committed_at_ms, emptied_at_ms) + retention_ms <= wall_ms
            if committed.expires_at_ms is None
            else committed.expires_at_ms <= wall_ms
        )
    ]
    if not old or (in_use := topics_in_use(group)) is None:
        return []
    return [partition for partition in old if partition.topic not in in_use]
