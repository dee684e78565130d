"""Topics that come to be because a client looked for them."""

import logging
from collections.abc import Iterable
from contextlib import suppress

from ottla.api.forwarding import charge_mutations
from ottla.api.route import Call
from ottla.config import BrokerConfig
from ottla.host import Host
from ottla.host.tasks import Tasks
from ottla.metadata.channel import ControllerChannel
from ottla.metadata.image import Topic
from ottla.metadata.requests import CreateTopics, NewTopic
from ottla.metadata.topic_rules import OFFSETS_TOPIC, TRANSACTIONS_TOPIC, default_replication_factor
from ottla.metadata.view import MetadataView
from ottla.protocol.errors import ApiError, ErrorCode

logger = logging.getLogger(__name__)

TIMEOUT_MS = 10_000
WAIT_MS = 2000
MAX_IN_FLIGHT = 1000


class AutoCreator:
    def __init__(
        self,
        config: BrokerConfig,
        host: Host,
        tasks: Tasks,
        view: MetadataView,
        channel: ControllerChannel,
    ) -> None:
        self._config = config
        self._host = host
        self._tasks = tasks
        self._view = view
        self._channel = channel
        self._in_flight: set[str] = set()
        self._last_failure: str | None = None

    def create_soon(self, name: str) -> None:
        """The client is told to ask again, as in Kafka."""
        if name not in self._in_flight and len(self._in_flight) < MAX_IN_FLIGHT:
            self._in_flight.add(name)
            self._tasks.spawn(self._create(self._describe(name)))

    def create_for(self, call: Call, name: str) -> None:
        if name not in self._in_flight:
            with suppress(ApiError):
                charge_mutations(call, self._config.num_partitions, strict=True)
                self.create_soon(name)

    async def wait_for(self, names: Iterable[str]) -> None:
        """Wait a short while for each of these topics that is being created."""
        await self._wait_until_known([name for name in names if name in self._in_flight])

    async def internal_topic(self, name: str) -> Topic:
        """Waits for it to be created, if it is missing."""
        if name not in self._view.image.topics:
            self.create_soon(name)
            await self._wait_until_known([name])
        if (topic := self._view.image.topics.get(name)) is None:
            raise ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE)
        return topic

    async def _wait_until_known(self, names: list[str]) -> None:
        with suppress(TimeoutError):
            async with self._host.clock.timeout(WAIT_MS):
                await self._view.until(lambda: all(it in self._view.image.topics for it in names))

    def _describe(self, name: str) -> NewTopic:
        config, settings = self._config, {"cleanup.policy": "compact"}
        if name == OFFSETS_TOPIC:
            count = config.offsets_topic_num_partitions
            factor = config.offsets_topic_replication_factor
            settings["compression.type"] = "producer"
            settings["segment.bytes"] = str(config.offsets_topic_segment_bytes)
        elif name == TRANSACTIONS_TOPIC:
            count = config.transaction_state_log_num_partitions
            factor = config.transaction_state_log_replication_factor
            settings["compression.type"] = "uncompressed"
            settings["segment.bytes"] = str(config.transaction_state_log_segment_bytes)
            settings["min.insync.replicas"] = str(config.transaction_state_log_min_isr)
            settings["unclean.leader.election.enable"] = "false"
        else:
            return NewTopic(name, {})
        size = len(self._view.image.staying)
        return NewTopic(name, settings, count, factor or default_replication_factor(size))

    async def _create(self, topic: NewTopic) -> None:
        try:
            reply = await self._channel.call(
                CreateTopics(self._host.new_uuid(), [topic]), TIMEOUT_MS
            )
            if reply.topics[0].error_code not in (ErrorCode.NONE, ErrorCode.TOPIC_ALREADY_EXISTS):
                raise ApiError(ErrorCode(reply.topics[0].error_code), reply.topics[0].error_message)
        except ApiError as error:
            if error.message != self._last_failure:
                logger.warning("Cannot create topic %s: %s", topic.name, error)
            self._last_failure = error.message
        finally:
            self._in_flight.remove(topic.name)
