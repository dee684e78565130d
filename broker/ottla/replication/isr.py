"""Watches the followers that are behind, and takes ISR proposals to the controller."""

import asyncio
from contextlib import suppress

from ottla.host.histogram import Histogram
from ottla.host.ticker import Ticker
from ottla.metadata.channel import ControllerChannel
from ottla.metadata.requests import ChangeIsrs
from ottla.metadata.view import MetadataView
from ottla.protocol.errors import ApiError
from ottla.replication.disk_faults import DiskFaults
from ottla.replication.leader import Leader

PROPOSAL_TIMEOUT_MS = 5000
LAG_CHECKS_PER_LIMIT = 10


class IsrKeeper:
    def __init__(
        self,
        node_id: int,
        view: MetadataView,
        channel: ControllerChannel,
        ticker: Ticker,
        disk_faults: DiskFaults,
        max_lag_ms: int,
    ) -> None:
        self.node_id = node_id
        self.stopping = False
        self.commit_durations = Histogram()
        self.stopwatch_ms = ticker.clock.stopwatch_ms
        self._view = view
        self._channel = channel
        self._ticker = ticker
        self._disk_faults = disk_faults
        self._max_lag_ms = max_lag_ms
        self._watched: dict[Leader, None] = {}
        self._proposing: dict[Leader, None] = {}
        self._has_proposals = asyncio.Event()
        self._checked_at_ms = 0
        ticker.on_tick(self._check_lag)

    def now_ms(self) -> int:
        return self._ticker.awake_ms

    def is_live(self, node_id: int, broker_epoch: int) -> bool:
        image = self._view.image
        return image.is_live(node_id) and image.brokers[node_id].epoch == broker_epoch

    def has_healthy_disk(self, node_id: int) -> bool:
        return self._disk_faults.of(node_id) is None

    def watch_lag(self, leader: Leader) -> None:
        self._watched[leader] = None

    def propose(self, leader: Leader) -> None:
        self._proposing[leader] = None
        self._has_proposals.set()

    def forget(self, leader: Leader) -> None:
        self._watched.pop(leader, None)

    async def run(self) -> None:
        """Repeat each proposal until the metadata shows its outcome, which clears it."""
        while True:
            await self._has_proposals.wait()
            self._proposing = {leader: None for leader in self._proposing if leader.proposal}
            if not self._proposing:
                self._has_proposals.clear()
                continue
            proposals = [leader.proposal for leader in self._proposing if leader.proposal]
            with suppress(ApiError):
                await self._channel.call(ChangeIsrs(self.node_id, proposals), PROPOSAL_TIMEOUT_MS)

    def _check_lag(self) -> None:
        if self.now_ms() - self._checked_at_ms >= self._max_lag_ms // LAG_CHECKS_PER_LIMIT:
            self._checked_at_ms = self.now_ms()
            for leader in list(self._watched):
                if not leader.shrink_isr(self._max_lag_ms):
                    del self._watched[leader]
