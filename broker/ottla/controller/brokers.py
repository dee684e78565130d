"""Brokers coming and going, and what that means for the partitions that they hold."""

import logging
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from ottla.config import BrokerConfig
from ottla.controller import partitions
from ottla.metadata.image import ClusterImage
from ottla.metadata.records import (
    NO_LEADER,
    BrokerChanged,
    MetadataRecord,
    PartitionChanged,
    PartitionKey,
    PartitionState,
    Registration,
)
from ottla.metadata.requests import ChangeIsrs, Heartbeat, Laggards, Register, ReplicaReport
from ottla.protocol.errors import ApiError, ErrorCode

logger = logging.getLogger(__name__)


class Brokers:
    def __init__(
        self, config: Callable[[], BrokerConfig], image: ClusterImage, now_ms: int, first_index: int
    ) -> None:
        """`first_index` is that of this controller's first metadata entry."""
        self.unclean_elections = 0
        self._first_index = first_index
        self._config = config
        self._image = image
        self._heard_at_ms = dict.fromkeys(image.brokers, now_ms)
        self._reports: dict[int, dict[PartitionKey, ReplicaReport]] = {}
        # Of each partition's last planned change of leader: its metadata index and its laggards.
        self._laggards: dict[PartitionKey, tuple[int, Laggards]] = {}

    def register(self, request: Register) -> list[MetadataRecord]:
        profile = request.profile
        old = self._image.brokers.get(profile.node_id)
        if old is not None and old.profile.incarnation == profile.incarnation:
            return []
        if request.previous_epoch != self._image.last_epochs.get(profile.node_id, 0):
            raise ApiError(ErrorCode.STALE_BROKER_EPOCH)
        transition = partitions.after_lossy_stop if request.lossy else partitions.after_departure
        # The lock on a data directory shows that the last process on the same disk is gone.
        if old is not None and old.profile.disk_id != profile.disk_id:
            if not old.fenced:
                message = f"a broker with id {profile.node_id} is running on another disk"
                raise ApiError(ErrorCode.DUPLICATE_BROKER_REGISTRATION, message)
            transition = partitions.after_lost_log
        fenced = Registration(profile, request.previous_epoch + 1, True)
        return self._remove(fenced, lambda _, state: transition(state, profile.node_id))

    def fence(self, node_id: int, laggards: Iterable[Laggards] = ()) -> list[MetadataRecord]:
        by_key = {each.key: each.node_ids for each in laggards}
        return self._remove(
            replace(self._image.brokers[node_id], fenced=True),
            lambda key, state: partitions.after_planned_stop(state, node_id, by_key.get(key, ())),
        )

    def heartbeat(
        self, request: Heartbeat, now_ms: int, reachable: bool, next_index: int
    ) -> list[MetadataRecord]:
        registration = self._image.brokers.get(request.node_id)
        if registration is None or registration.epoch != request.broker_epoch:
            raise ApiError(ErrorCode.STALE_BROKER_EPOCH)
        self._heard_at_ms[request.node_id] = now_ms
        self._reports[request.node_id] = {report.key: report for report in request.reports}
        if request.stopping:
            return [] if registration.fenced else self._stop(request, next_index)
        if registration.fenced and request.knows_it_is_fenced and reachable:
            return [BrokerChanged(replace(registration, fenced=False))]
        return []

    def backdate_session(self, node_id: int, heard_at_ms: int) -> None:
        self._heard_at_ms[node_id] = heard_at_ms

    def is_silent(self, node_id: int, now_ms: int) -> bool:
        return now_ms - self._heard_at_ms[node_id] > self._config().broker_session_timeout_ms

    def settle_reports(self, reports: list[ReplicaReport]) -> list[MetadataRecord]:
        """Drop damaged replicas, and elect leaders where enough replicas have reported."""
        records: list[MetadataRecord] = []
        for key in (report.key for report in reports):
            old = self._image.partition(key)
            if old is not None and (new := self.settle(key, old)) is not old:
                records.append(PartitionChanged(*key, new))
        return records

    def change_isrs(self, request: ChangeIsrs, next_index: int) -> list[MetadataRecord]:
        records: list[MetadataRecord] = []
        for proposal in request.proposals:
            state = self._image.partition(proposal.key)
            if state is None or state.partition_epoch != proposal.partition_epoch:
                continue
            assert state.leader == request.leader_id
            isr = tuple(
                node
                for node in proposal.isr
                if node in state.isr or self._may_join(node, proposal.joining[node])
            )
            # Written even if nobody may join, so that a late copy of the proposal cannot succeed.
            state = partitions.with_isr(state, isr)
            if proposal.successor in isr:
                state = partitions.with_leader(state, proposal.successor)
                self._note_laggards([Laggards(proposal.key, proposal.laggards)], next_index)
            records.append(PartitionChanged(*proposal.key, state))
        return records

    def settle(
        self, key: PartitionKey, state: PartitionState, unclean: bool = False
    ) -> PartitionState:
        reports = {
            node: report
            for node in state.replicas
            if (report := self._reports.get(node, {}).get(key)) is not None
        }
        for node, report in reports.items():
            # A report from before the replica was repaired may arrive late: that only costs time.
            if report.tip is None:
                state = partitions.after_damage(state, node, report.leader_epoch)
        if state.leader != NO_LEADER:
            return state
        tips = {
            node: report.tip
            for node, report in reports.items()
            if self._image.is_live(node)
            and (report.tip is None or report.leader_epoch == state.leader_epoch)
        }
        topic, is_live = self._image.topics_by_id[key[0]], self._image.is_live
        unclean = unclean or (
            self._config().topic_config(topic.config).unclean_leader_election_enable
            and not partitions.awaits_last_copy(state, tips)
        )
        if (elected := partitions.elect(state, tips, is_live, False)) is not state or not unclean:
            return elected
        if (elected := partitions.elect(state, tips, is_live, True)) is not state:
            self.unclean_elections += 1
            message = "Electing broker %d for %s-%d uncleanly: acknowledged records may be lost"
            logger.warning(message, elected.leader, topic.name, key[1])
        return elected

    def _stop(self, request: Heartbeat, next_index: int) -> list[MetadataRecord]:
        laggards = list(request.laggards)
        if (known_index := request.applied_index) is not None:
            if known_index + 1 < self._first_index:
                return []  # The last controller's laggards are lost, so the broker must ask again.
            # The broker cannot name the laggards of a partition that it does not yet know it leads.
            laggards += [each for index, each in self._laggards.values() if index > known_index]
        logger.info("Broker %d is stopping, and hands over", request.node_id)
        self._note_laggards(laggards, next_index)
        return self.fence(request.node_id, laggards)

    def _note_laggards(self, laggards: Iterable[Laggards], index: int) -> None:
        self._laggards |= {each.key: (index, each) for each in laggards if each.node_ids}

    def _may_join(self, node_id: int, broker_epoch: int) -> bool:
        return self._image.is_live(node_id) and self._image.brokers[node_id].epoch == broker_epoch

    def _remove(
        self,
        fenced: Registration,
        transition: Callable[[PartitionKey, PartitionState], PartitionState],
    ) -> list[MetadataRecord]:
        node_id = fenced.profile.node_id
        self._reports.pop(node_id, None)
        records: list[MetadataRecord] = [BrokerChanged(fenced)]
        for key, state in self._image.partitions():
            if (changed := transition(key, state)) is not state:
                records.append(PartitionChanged(*key, changed))
        return records
