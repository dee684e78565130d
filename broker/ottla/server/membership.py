"""This broker's standing with the controller: registering, heartbeats, and leaving."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from ottla.config import BrokerConfig
from ottla.host.clock import Clock
from ottla.metadata.channel import ControllerChannel
from ottla.metadata.records import BrokerProfile, MetadataRecord, Registration
from ottla.metadata.requests import Heartbeat, Register
from ottla.metadata.view import MetadataView
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.replication.hand_over import HandOvers
from ottla.replication.replicas import Replicas

logger = logging.getLogger(__name__)

REGISTER_TIMEOUT_MS = 15_000
REGISTER_RETRY_MS = 100


class Replaced(Exception):
    """This process has lost its place: by a removal, to another process, or in a recovery."""


class Membership:
    def __init__(
        self,
        config: BrokerConfig,
        clock: Clock,
        profile: BrokerProfile,
        view: MetadataView,
        channel: ControllerChannel,
        replicas: Replicas,
        hand_overs: HandOvers,
    ) -> None:
        self.serving = False
        self._config = config
        self._clock = clock
        self._profile = profile
        self._view = view
        self._channel = channel
        self._replicas = replicas
        self._hand_overs = hand_overs
        self._epoch = 0
        self._stopping = False
        self._beat_now = asyncio.Event()
        replicas.on_report = self.beat_now

    @property
    def live(self) -> bool:
        return self.serving and self._view.image.is_live(self._profile.node_id)

    def beat_now(self) -> None:
        self._beat_now.set()

    async def register(self, lossy: bool) -> int:
        """Returns the broker epoch, once the image shows this process. It starts out fenced."""
        complaint, node_id = None, self._profile.node_id
        # Not by the whole profile: an older controller keeps only the fields that it knows.
        incarnation = self._profile.incarnation
        while (known := self._registration()) is None or known.profile.incarnation != incarnation:
            request = Register(self._profile, self._view.image.last_epochs.get(node_id, 0), lossy)
            try:
                await self._channel.call(request, REGISTER_TIMEOUT_MS)
            except ApiError as error:
                if error.code != ErrorCode.STALE_BROKER_EPOCH and error.message != complaint:
                    complaint = error.message
                    logger.warning("Waiting to join the cluster: %s", complaint)
                await self._until_outdated(request)
        self._epoch = known.epoch
        self._view.subscribers.append(self._on_metadata)
        return known.epoch

    async def _until_outdated(self, request: Register) -> None:
        """The first request of a restart is made before the image is loaded, and is refused."""
        view, node_id = self._view, self._profile.node_id
        with suppress(TimeoutError):
            async with self._clock.timeout(REGISTER_RETRY_MS):
                await view.until(
                    lambda: view.image.last_epochs.get(node_id, 0) != request.previous_epoch
                )

    async def send_heartbeats(self) -> None:
        self.serving = True
        config, node_id = self._config, self._profile.node_id
        while True:
            self._beat_now.clear()
            fenced = not self._view.image.is_live(node_id)
            reports = self._replicas.reports()
            laggards = self._hand_overs.laggards() if self._stopping else ()
            heartbeat = Heartbeat(
                node_id,
                self._epoch,
                fenced,
                self._stopping,
                reports,
                laggards,
                self._view.applied_index,
            )
            timer = self._clock.call_later(config.broker_heartbeat_interval_ms, self.beat_now)
            # Waiting for the outcome would let a slow commit look like silence.
            with suppress(ApiError):
                await self._channel.call(heartbeat, config.broker_heartbeat_interval_ms)
            await self._beat_now.wait()
            timer.cancel()

    async def leave(self) -> None:
        """Return once other brokers lead what this one did."""
        self._stopping = True
        self.beat_now()
        await self._view.until(lambda: not self.live)

    def on_disowned(self) -> None:
        self._replicas.stop()
        raise Replaced(
            f"the quorum was recovered without {self._config.log_dir}, which may hold records that "
            "the cluster has lost. Keep a copy if you want them, and then empty it, so that this "
            "broker rebuilds itself."
        )

    def _registration(self) -> Registration | None:
        return self._view.image.brokers.get(self._profile.node_id)

    def _on_metadata(self, records: Sequence[MetadataRecord] | None) -> None:
        registration = self._registration()
        if registration is None or registration.epoch != self._epoch:
            # The partitions that the metadata gives to this id are no longer ours to serve.
            self._replicas.stop()
            what = "was removed" if registration is None else "has registered in another process"
            raise Replaced(f"broker {self._profile.node_id} {what}")
