"""One epoch in charge. Its image runs ahead of the committed one, and ends with the epoch."""

import logging
from collections.abc import Collection, Sequence
from typing import assert_never

from msgspec.structs import replace

from ottla.config import BrokerConfig
from ottla.controller import narration, standing
from ottla.controller.administration import Administration
from ottla.controller.balancer import Balancer
from ottla.controller.brokers import Brokers
from ottla.controller.leader_changes import AskLeader, LeaderChanges
from ottla.controller.quorum_report import describe_quorum
from ottla.controller.topics import Topics
from ottla.controller.voters import next_voters
from ottla.host import Host
from ottla.host.ticker import Ticker
from ottla.metadata import requests
from ottla.metadata.changes import AddPartitions
from ottla.metadata.image import ClusterImage
from ottla.metadata.records import (
    BrokerRemoved,
    MetadataRecord,
    PartitionChanged,
    PartitionKey,
    ProducerIdsAllocated,
    Refusals,
    RequestServed,
    SettingsChanged,
    Subject,
    encode,
)
from ottla.metadata.requests import ControllerReply, ControllerRequest, NewTopic, TopicOutcome
from ottla.peers.directory import Peers
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.raft.quorum import Quorum
from ottla.replication.disk_faults import DiskFaults

logger = logging.getLogger(__name__)

PRODUCER_ID_BLOCK = 1000
# A cluster that was restored from a backup cannot know which ids running producers got since. So
# each controller but the founder first skips a random number of blocks, up to this many.
MAX_SKIPPED_BLOCKS = 10**8
# Longer than a leader holds writes for one attempt, so that producers get a turn in between.
HAND_OVER_RETRY_MS = 3000


class Controller:
    def __init__(
        self,
        from_file: BrokerConfig,
        host: Host,
        quorum: Quorum,
        image: ClusterImage,
        peers: Peers,
        ticker: Ticker,
        disk_faults: DiskFaults,
        ask_leader: AskLeader,
    ) -> None:
        self._host = host
        self._from_file = from_file
        self._config = config = image.config_for(from_file)
        self._quorum = quorum
        self._image = image
        self._peers = peers
        self._ticker = ticker
        self._unproposed: list[MetadataRecord] = []
        self._news = narration.PartitionNews(disk_faults)
        self._disk_faults = disk_faults
        now_ms, node = ticker.awake_ms, quorum.node
        self._has_to_skip_ids = node.epoch > 1
        self._brokers = Brokers(lambda: self._config, image, now_ms, node.log.last_index)
        self._topics = Topics(lambda: self._config, image, disk_faults)
        self._balancer = Balancer(lambda: self._config, image, now_ms)
        self._leader_changes = LeaderChanges(image, ask_leader)
        # Moves that wait only for their leader to hand over, with when it was last asked to.
        self._ending_moves: dict[PartitionKey, int] = {}
        self._end_moves([key for key, state in image.partitions() if state.move is not None])
        # The default may differ from that of the last controller.
        self._write(self._topics.follow_min_isr(image.topics.values()))
        self._propose()
        for node_id in image.members:
            node.add_observer(node_id, now_ms)
        if node.last_leader_id is not None:
            # The last controller has been silent for a whole election already.
            grace_ms = 2 * config.broker_heartbeat_interval_ms - config.broker_session_timeout_ms
            heard_at_ms = max(node.leader_heard_at_ms, now_ms + min(grace_ms, 0))
            self._brokers.backdate_session(node.last_leader_id, heard_at_ms)

    @property
    def unclean_elections(self) -> int:
        return self._brokers.unclean_elections

    def handle(self, request: ControllerRequest) -> ControllerReply:
        try:
            reply = self._decide(request) or ControllerReply(0)
        finally:
            self._propose()
        return replace(reply, index=self._quorum.node.log.last_index)

    def fence_the_absent(self) -> None:
        now_ms = self._ticker.awake_ms
        for node_id in self._image.members:
            if not self._image.is_live(node_id):
                continue
            if self._peers.is_dead(node_id):
                logger.warning("Fencing broker %d: its connection closed, and it is gone", node_id)
            elif self._brokers.is_silent(node_id, now_ms) and self._can_hear(now_ms):
                logger.warning("Fencing broker %d: its heartbeats have stopped", node_id)
            else:
                continue
            self._write(self._brokers.fence(node_id))
        self._propose()

    def balance(self) -> None:
        now_ms = self._ticker.awake_ms
        self._write(self._balancer.move_replicas(now_ms))
        long_ago_ms = now_ms - HAND_OVER_RETRY_MS
        self._end_moves([key for key, at_ms in self._ending_moves.items() if at_ms <= long_ago_ms])
        if restored := self._balancer.leaders_to_restore(now_ms, self._disk_faults.faulty_ids()):
            logger.info("Giving %d partitions back to their preferred leaders", len(restored))
        for key, preferred in restored.items():
            self._leader_changes.want(key, preferred)
        self._propose()

    def keep_voters(self) -> None:
        node, now_ms = self._quorum.node, self._ticker.awake_ms
        if not node.may_change_voters:
            return
        voters = next_voters(
            node.log.voters,
            self._image,
            self._config.quorum_voters,
            lambda replica: node.is_caught_up(replica, now_ms),
        )
        if all(voter.replica != node.me for voter in voters or node.log.voters):
            self._quorum.hand_over()
        elif voters is not None:
            logger.info("The voters are now %s", sorted(voter.replica.node_id for voter in voters))
            self._quorum.change_voters(voters)

    def _decide(self, request: ControllerRequest) -> ControllerReply | None:
        write, node, now_ms = self._write, self._quorum.node, self._ticker.awake_ms
        next_index = node.log.last_index + 1
        match request:
            case requests.Register():
                self._register(request)
            case requests.Heartbeat():
                reachable = not self._peers.is_dead(request.node_id)
                write(self._brokers.heartbeat(request, now_ms, reachable, next_index))
                write(self._brokers.settle_reports(request.reports))
            case requests.ChangeIsrs():
                write(self._brokers.change_isrs(request, next_index))
            case requests.CreateTopics():
                self._topics.check_request_size(request.topics)
                outcomes = tuple(self._create(topic, request) for topic in request.topics)
                return ControllerReply(0, topics=outcomes)
            case requests.DeleteTopics():
                write(self._topics.delete(request.topic_ids))
            case requests.RaiseStarts():
                for start in request.starts:
                    write(self._topics.raise_start(start))
            case requests.AllocateProducerIds():
                return ControllerReply(0, producer_ids=self._allocate_producer_ids())
            case requests.MakeChanges():
                return ControllerReply(0, refusals=self._make_changes(request))
            case requests.CatchUp():
                self._quorum.confirm_leadership()
            case requests.DescribeBrokers():
                voters = {each.node_id: node.is_caught_up(each, now_ms) for each in node.log.voting}
                brokers = standing.describe_brokers(
                    self._image,
                    node.me.node_id,
                    voters,
                    self._config.quorum_voters,
                    self._disk_faults,
                )
                self._quorum.confirm_leadership()
                return ControllerReply(0, brokers=brokers)
            case requests.DescribeQuorum():
                quorum = describe_quorum(node, now_ms, self._host.clock.wall_ms())
                return ControllerReply(0, quorum=quorum)
            case _:
                assert_never(request)
        return None

    def _register(self, request: requests.Register) -> None:
        before = self._image.metadata_version
        self._write(self._brokers.register(request))
        if (version := self._image.metadata_version) != before:
            logger.info("The newest metadata that every broker reads is of version %d", version)

    def _allocate_producer_ids(self) -> tuple[int, int]:
        first_id = self._image.next_producer_id
        if self._has_to_skip_ids:
            self._has_to_skip_ids = False
            first_id += self._host.random.randrange(MAX_SKIPPED_BLOCKS) * PRODUCER_ID_BLOCK
        self._write([ProducerIdsAllocated(first_id + PRODUCER_ID_BLOCK)])
        return first_id, first_id + PRODUCER_ID_BLOCK

    def _can_hear(self, now_ms: int) -> bool:
        """If not, the fault is ours. Our successor would commit our fencing of healthy brokers."""
        since_ms = now_ms - self._config.broker_session_timeout_ms // 2
        return self._quorum.node.has_heard_majority(since_ms)

    def _create(self, topic: NewTopic, request: requests.CreateTopics) -> TopicOutcome:
        existing = self._image.topics.get(topic.name)
        if existing is not None and existing.request_id == request.request_id:
            topic_id, states = existing.id, existing.partitions
        else:
            try:
                record = self._topics.create(topic, self._host.new_uuid(), request.request_id)
            except ApiError as error:
                return TopicOutcome(error.code, error.message)
            self._write([] if request.validate_only else [record])
            topic_id, states = record.topic_id, record.partitions
        return TopicOutcome(ErrorCode.NONE, None, topic_id, len(states), len(states[0].target))

    def _make_changes(self, request: requests.MakeChanges) -> Refusals:
        if request.request_id in self._image.served:
            return self._image.served[request.request_id]
        self._topics.check_growth(c for c in request.changes if isinstance(c, AddPartitions))
        voter_ids = [voter.node_id for voter in self._quorum.node.log.voting]
        administration = Administration(
            lambda: self._config,
            self._image,
            self._topics,
            self._brokers,
            self._leader_changes,
            voter_ids,
        )
        refusals: Refusals = {}
        for position, change in enumerate(request.changes):
            try:
                records = administration.decide(change)
            except ApiError as error:
                refusals[position] = (error.code, error.message)
            else:
                self._write([] if request.validate_only else records)
        self._write(self._leader_changes.ask_leaders())
        if self._unproposed:
            self._write([RequestServed(request.request_id, refusals)])
        else:
            self._quorum.confirm_leadership()
        return refusals

    def _write(self, records: Sequence[MetadataRecord]) -> None:
        """Apply at once, so that the next decision builds on it; and then whatever follows."""
        for record in records:
            self._apply(record)
        image = self._image
        moving: dict[PartitionKey, None] = {}
        for record in records:
            match record:
                case PartitionChanged(topic_id, index, state) if state.move is not None:
                    moving[topic_id, index] = None
                case SettingsChanged(Subject.TOPIC, name):
                    self._write(self._topics.follow_min_isr([image.topics[name]]))
                case SettingsChanged(Subject.BROKER, ""):
                    self._write(self._topics.follow_min_isr(image.topics.values()))
        if moving:
            self._end_moves(moving)

    def _end_moves(self, keys: Collection[PartitionKey]) -> None:
        ended, successors = self._topics.end_moves(keys)
        for key in keys:
            self._ending_moves.pop(key, None)
        for key, successor in successors.items():
            self._ending_moves[key] = self._ticker.awake_ms
            self._leader_changes.want(key, successor)
        self._write(ended)

    def _apply(self, record: MetadataRecord) -> None:
        narration.tell(self._image, record)
        self._news.note(self._image, record)
        self._unproposed.append(record)
        self._topics.apply(record)
        self._image.apply(record)
        match record:
            case SettingsChanged(Subject.BROKER):
                self._config = self._image.config_for(self._from_file)
            case BrokerRemoved(node_id):
                self._quorum.node.remove_observer(node_id)
        self._balancer.note(record, self._ticker.awake_ms)

    def _propose(self) -> None:
        """As one entry, so that all that was decided together commits together."""
        self._write(self._leader_changes.ask_leaders())
        if self._unproposed:
            self._news.tell()
            records, self._unproposed = self._unproposed, []
            self._quorum.propose(encode(records))
