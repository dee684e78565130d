"""A planned change of leader: hold new writes, let the successor catch up, and then step down.

Without the wait, the successor could lack records that were acknowledged with `acks=1`.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator

from ottla.config import BrokerConfig
from ottla.host.clock import Clock
from ottla.host.tasks import Tasks
from ottla.metadata.requests import HandOver, Laggards
from ottla.replication.isr import IsrKeeper
from ottla.replication.leader import Leader
from ottla.replication.partition import Partition
from ottla.replication.replicas import Replicas

logger = logging.getLogger(__name__)

POLL_MS = 5
# Writes in flight get this long to commit, so that their producers need not send them again.
COMMIT_WAIT_MS = 300
# A hand-over that the controller asked for is then called off, and asked for again later.
MAX_HOLD_MS = 2000
MAX_HOLD_AT_STOP_MS = 10_000


class HandOvers:
    def __init__(
        self,
        config: BrokerConfig,
        clock: Clock,
        tasks: Tasks,
        replicas: Replicas,
        isr_keeper: IsrKeeper,
    ) -> None:
        self._max_lag_ms = config.replica_lag_time_max_ms
        self._clock = clock
        self._tasks = tasks
        self._replicas = replicas
        self._isr_keeper = isr_keeper

    def on_request(self, request: HandOver) -> None:
        wanted: dict[Leader, Collection[int]] = {}
        for succession in request.successions:
            partition = self._replicas.partitions.get(succession.key)
            leader = partition and partition.leader
            if leader and leader.state.leader_epoch == succession.leader_epoch:
                wanted[leader] = (succession.successor,)
        self.begin(wanted)

    def begin(self, wanted: dict[Leader, Collection[int]]) -> None:
        """Hand each partition to the first of these brokers that catches up on a healthy disk."""
        is_sound = self._isr_keeper.has_healthy_disk
        wanted = {
            leader: sound
            for leader, candidates in wanted.items()
            if not leader.holds_writes
            and not leader.has_proposed_successor
            and (sound := [node for node in candidates if is_sound(node)])
        }
        for leader in wanted:
            leader.hold_writes()
        if wanted:
            self._tasks.spawn(self._hand_over(wanted))

    async def prepare_to_stop(self) -> None:
        """Hold writes for good, and return once every partition has a successor, or time is up."""
        self._isr_keeper.stopping = True
        waiting: list[tuple[Partition, Leader]] = []

        def have_successors(patient: bool) -> bool:
            # At the end all are looked at again, since this broker may have been elected meanwhile.
            waiting[:] = _unready(waiting, patient) or _unready(self._led(), patient)
            return not waiting

        await self._poll(have_successors, min(MAX_HOLD_AT_STOP_MS, self._max_lag_ms))
        if waiting:
            logger.warning(
                "No follower has caught up with %d partitions, such as %s. They hold records that "
                "were acknowledged with acks=1, and stay offline until this broker is back",
                len(waiting),
                waiting[0][0],
            )

    def laggards(self) -> tuple[Laggards, ...]:
        """For the heartbeat of a broker that is stopping."""
        return tuple(
            Laggards(partition.key, node_ids)
            for partition, leader in self._led()
            if (node_ids := leader.laggards())
            # Writes that wait for a commit were promised nothing, and keep no partition offline.
            and (leader.successors() or leader.has_uncommitted_acks)
        )

    async def _hand_over(self, wanted: dict[Leader, Collection[int]]) -> None:
        def have_resigned(patient: bool) -> bool:
            for leader, candidates in list(wanted.items()):
                if leader.resigned:
                    del wanted[leader]
                elif (
                    leader.proposal is None
                    and (leader.has_committed_writes or not patient)
                    and (ready := [node for node in leader.successors() if node in candidates])
                ):
                    leader.propose_successor(ready[0])
            return not wanted

        await self._poll(have_resigned, MAX_HOLD_MS)
        for leader in wanted:
            leader.release_writes()

    async def _poll(self, is_done: Callable[[bool], bool], limit_ms: int) -> None:
        """`is_done` is told whether writes in flight are still worth waiting for."""
        began_at_ms = self._clock.now_ms()
        while True:
            waited_ms = self._clock.now_ms() - began_at_ms
            if is_done(waited_ms < min(COMMIT_WAIT_MS, limit_ms)) or waited_ms >= limit_ms:
                return
            await self._clock.sleep(max(POLL_MS, waited_ms / 10))

    def _led(self) -> Iterator[tuple[Partition, Leader]]:
        for partition in self._replicas.partitions.values():
            if partition.leader is not None:
                yield partition, partition.leader


def _unready(
    led: Iterable[tuple[Partition, Leader]], patient: bool
) -> list[tuple[Partition, Leader]]:
    return [(partition, leader) for partition, leader in led if not _may_stop(leader, patient)]


def _may_stop(leader: Leader, patient: bool) -> bool:
    if leader.resigned or leader.has_committed_writes or len(leader.state.isr) == 1:
        return True
    return not patient and (bool(leader.successors()) or not leader.has_uncommitted_acks)
