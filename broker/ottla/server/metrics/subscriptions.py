"""The topics that each group's members subscribe to."""

from collections.abc import Collection, Set
from contextlib import suppress

from ottla.groups.embedded import PROTOCOL_TYPE, read_subscription
from ottla.groups.shard import GroupShard
from ottla.host.pacer import Pacer
from ottla.protocol.errors import MalformedFrame


class Subscriptions:
    """Keeps what it decoded, since a classic group can have megabytes that seldom change."""

    def __init__(self) -> None:
        self._decoded: dict[str, tuple[list[bytes], set[str]]] = {}

    async def topics(self, shard: GroupShard, group_id: str, pacer: Pacer) -> Set[str]:
        group = shard.group(group_id)
        if group is None or not group.members or group.protocol_type != PROTOCOL_TYPE:
            self._decoded.pop(group_id, None)
            return shard.consumer_group_topics(group_id)
        encoded = group.subscriptions()
        known, topics = self._decoded.get(group_id, ([], set()))
        if known != encoded:
            topics = set()
            for metadata in encoded:
                with suppress(MalformedFrame):
                    topics.update(read_subscription(metadata).topics)
                await pacer.pause_if_due()
        self._decoded[group_id] = encoded, topics
        return topics

    def keep_only(self, group_ids: Collection[str]) -> None:
        self._decoded = {key: each for key, each in self._decoded.items() if key in group_ids}
