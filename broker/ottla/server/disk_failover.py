"""Moves leaderships and ISR seats away from faulty disks, as far as other brokers can take them."""

from collections import deque
from collections.abc import Collection

from ottla.config import BrokerConfig
from ottla.host.clock import Clock
from ottla.metadata.view import MetadataView
from ottla.peers.directory import Peers
from ottla.peers.versions import FIRST_VERSION_WITH_HAND_OVER
from ottla.raft.quorum import Quorum
from ottla.replication.disk_faults import DiskFaultReport, DiskFaults
from ottla.replication.disk_monitor import DiskMonitor
from ottla.replication.hand_over import HandOvers
from ottla.replication.leader import Leader
from ottla.replication.replicas import Replicas

# Disks that fill up together are all reported by then, and nothing moves between them.
ROUNDS_BEFORE_ACTING = 2


class DiskFailover:
    def __init__(
        self,
        config: BrokerConfig,
        clock: Clock,
        view: MetadataView,
        peers: Peers,
        quorum: Quorum,
        replicas: Replicas,
        hand_overs: HandOvers,
        monitor: DiskMonitor,
        faults: DiskFaults,
    ) -> None:
        self._config = config
        self._clock = clock
        self._view = view
        self._peers = peers
        self._quorum = quorum
        self._replicas = replicas
        self._hand_overs = hand_overs
        self._monitor = monitor
        self._faults = faults

    @property
    def has_stepped_back(self) -> bool:
        """Not if every disk is faulty: clients then need a broker all the same, to make room."""
        faulty_ids = self._faults.faulty_ids()
        return self._config.node_id in faulty_ids and any(
            node_id not in faulty_ids for node_id in self._live_ids()
        )

    async def run(self) -> None:
        me = self._config.node_id
        rounds: deque[list[int]] = deque([[]], maxlen=ROUNDS_BEFORE_ACTING + 1)
        reviewed: object = None
        while True:
            await self._clock.sleep(self._config.broker_heartbeat_interval_ms)
            self._report_own_fault()
            rounds.append(faulty_ids := self._faults.faulty_ids())
            lasting_ids = [node_id for node_id in faulty_ids if node_id in rounds[0]]
            if me in lasting_ids and self.has_stepped_back:
                self._step_back(faulty_ids)
            # A fault can last for days, so the partitions are walked only after a change.
            partition_count = len(self._replicas.partitions)
            situation = faulty_ids, lasting_ids, self._view.applied_index, partition_count
            if any(rounds) and situation != reviewed:
                reviewed = situation
                self._review_isrs([] if me in faulty_ids else lasting_ids)

    def _report_own_fault(self) -> None:
        if (fault := self._monitor.fault) is None:
            return
        self._faults.note(me := self._config.node_id, fault)
        for node_id in self._live_ids():
            if node_id != me:
                self._peers.link(node_id).send(DiskFaultReport(fault))

    def _step_back(self, faulty_ids: Collection[int]) -> None:
        self._quorum.hand_over(but_not_to=faulty_ids)
        # An older controller would elect no successor, and writes would be held in vain.
        if (controller_id := self._quorum.node.leader_id) is not None and not (
            self._peers.is_older_than(controller_id, FIRST_VERSION_WITH_HAND_OVER)
        ):
            self._hand_overs.begin({leader: leader.state.isr for leader in self._leaders()})

    def _review_isrs(self, ids_to_drop: Collection[int]) -> None:
        for leader in self._leaders():
            leader.drop_followers(ids_to_drop)
            leader.grow_isr()  # A follower that was kept out does not ask again.

    def _leaders(self) -> list[Leader]:
        return [each.leader for each in self._replicas.partitions.values() if each.leader]

    def _live_ids(self) -> list[int]:
        image = self._view.image
        return [node_id for node_id in image.members if image.is_live(node_id)]
