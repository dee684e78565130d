"""Changes to a topic that librdkafka does not report: new partitions, and its deletion."""

import asyncio
import threading
import time
from contextlib import suppress

from ottla.cli.output import CommandError
from ottla.cli.target import Cluster
from ottla.client.admin import Admin, TopicInfo
from ottla.protocol.errors import ApiError

METADATA_INTERVAL_S = 2


class TopicWatch:
    """Asks on a thread, so that a silent broker holds up no record."""

    def __init__(self, cluster: Cluster, topic: TopicInfo) -> None:
        self._original = topic
        self._latest: TopicInfo | None = topic
        threading.Thread(target=self._run, args=(cluster,), daemon=True).start()

    def partition_count(self) -> int:
        """Fails once the topic is gone: in a new topic of its name, the offsets mean nothing."""
        latest = self._latest
        if latest is None or latest.topic_id != self._original.topic_id:
            raise CommandError(f"topic {self._original.name!r} was deleted while reading")
        return len(latest.partitions)

    def _run(self, cluster: Cluster) -> None:
        while True:
            time.sleep(METADATA_INTERVAL_S)
            with suppress(CommandError, ApiError, OSError):  # No broker answers just now.
                cluster.run(self._follow)

    async def _follow(self, admin: Admin) -> None:
        name = self._original.name
        while True:
            self._latest = (await admin.describe_topics([name])).get(name)
            await asyncio.sleep(METADATA_INTERVAL_S)
