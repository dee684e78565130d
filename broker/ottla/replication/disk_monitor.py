"""Judges this broker's disk: full, or hung or slow while the disks of its peers are not.

It measures nothing until a sync is seen to take long, so an idle broker does no I/O for it.
"""

import asyncio
import logging

from ottla.config import BrokerConfig
from ottla.host import Host
from ottla.host.tasks import Tasks
from ottla.host.ticker import Ticker
from ottla.log.reserve import Reserve
from ottla.metadata.view import MetadataView
from ottla.peers.directory import Peers
from ottla.peers.wire import Message
from ottla.protocol.errors import ApiError
from ottla.replication.disk_faults import DiskFault

logger = logging.getLogger(__name__)

PROBE_FILE = "sync.probe"
SLOW_SYNC_MS = 200
SLOWER_THAN_PEERS = 10
# A disk that takes this much is busy, and its load would only follow the leaders elsewhere.
BUSY_BYTES_PER_MS = 16_000
# A disk counts as faulty for this many sessions after it last was. Each relapse doubles that.
FIRST_QUARANTINE = 3
MAX_QUARANTINE = 200


class TimeDisk(Message, frozen=True):
    """Answered with the milliseconds that a sync takes on the recipient's disk, at least."""


class DiskMonitor:
    def __init__(
        self,
        config: BrokerConfig,
        host: Host,
        tasks: Tasks,
        ticker: Ticker,
        reserve: Reserve,
        view: MetadataView,
        peers: Peers,
    ) -> None:
        self.fault: DiskFault | None = None
        self._config = config
        self._host = host
        self._tasks = tasks
        self._ticker = ticker
        self._reserve = reserve
        self._view = view
        self._peers = peers
        self._suspect = False
        self._probe: asyncio.Task[object] | None = None
        self._probe_ms = 0.0
        self._slow_since: tuple[int, int] | None = None  # The time, and the bytes written by then.
        self._faulty_at_ms = 0
        self._quarantine = 0
        ticker.on_tick(self._look)

    async def time_disk(self, _: TimeDisk | None = None) -> float:
        if self._probe is None or self._probe.done():
            self._probe = self._tasks.spawn(self._run_probe())
        # Longer than the slowest sync that counts as fast.
        await asyncio.wait([self._probe], timeout=1.25 * SLOW_SYNC_MS / 1000)
        return max(self._probe_ms, self._host.disk.waiting_ms())

    async def run(self) -> None:
        while True:
            await self._host.clock.sleep(self._config.broker_heartbeat_interval_ms)
            self._judge(await self._find_fault())

    async def _find_fault(self) -> DiskFault | None:
        if self._host.disk.has_blocked:
            self._host.disk.has_blocked = False
            return DiskFault.HUNG
        return DiskFault.FULL if self._reserve.spent else await self._compare_with_peers()

    def _judge(self, found: DiskFault | None) -> None:
        now_ms, session_ms = self._ticker.awake_ms, self._config.broker_session_timeout_ms
        quiet_sessions = (now_ms - self._faulty_at_ms) / session_ms
        if found is not None:
            if self.fault is None:
                relapsed = quiet_sessions < 2 * MAX_QUARANTINE
                doubled = min(2 * self._quarantine, MAX_QUARANTINE) if relapsed else 0
                self._quarantine = max(doubled, FIRST_QUARANTINE)
            if found != self.fault:
                logger.error(
                    "The disk of %s is %s: leaving to other brokers whatever they can take over",
                    self._config.log_dir,
                    found.value,
                )
            self.fault, self._faulty_at_ms = found, now_ms
        elif self.fault is not None and quiet_sessions >= self._quarantine:
            logger.info("The disk of %s is healthy again", self._config.log_dir)
            self.fault = None

    def _look(self) -> None:
        self._suspect = self._suspect or self._host.disk.waiting_ms() >= SLOW_SYNC_MS / 2

    async def _run_probe(self) -> None:
        self._probe_ms = await self._host.disk.probe(self._config.log_dir / PROBE_FILE)

    async def _compare_with_peers(self) -> DiskFault | None:
        # A disk that has lost its work is probed too, or it would seem to have recovered.
        if not (self._suspect or self._slow_since or self.fault):
            return None
        self._suspect, began_at_ms = False, self._ticker.awake_ms
        written_bytes, own_ms = self._host.disk.written_bytes, await self.time_disk()
        fast_ms = min(SLOW_SYNC_MS, own_ms / SLOWER_THAN_PEERS)
        if own_ms < SLOW_SYNC_MS or not await self._are_peers_within(fast_ms):
            self._slow_since = None
            return None
        self._slow_since = since_ms, bytes_before = self._slow_since or (began_at_ms, written_bytes)
        slow_for_ms = self._ticker.awake_ms - since_ms
        if slow_for_ms < self._config.broker_session_timeout_ms:
            return self.fault
        if self._host.disk.written_bytes - bytes_before > BUSY_BYTES_PER_MS * slow_for_ms:
            self._slow_since = None
            return self.fault
        hung = own_ms >= self._config.broker_session_timeout_ms
        return DiskFault.HUNG if hung else DiskFault.SLOW

    async def _are_peers_within(self, limit_ms: float) -> bool:
        """Whether at least half of the other live brokers sync that fast."""
        image, me = self._view.image, self._config.node_id
        others = [node_id for node_id in image.members if node_id != me and image.is_live(node_id)]
        answers = [self._tasks.spawn(self._is_within(node_id, limit_ms)) for node_id in others]
        fast = sum([await answer is True for answer in answers])
        return fast > 0 and 2 * fast >= len(others)

    async def _is_within(self, node_id: int, limit_ms: float) -> bool:
        try:
            async with self._host.clock.timeout(self._config.broker_session_timeout_ms / 3):
                sync_ms: float = await self._peers.link(node_id).call(TimeDisk(), float)
        except (OSError, ApiError):
            return False
        return sync_ms <= limit_ms
