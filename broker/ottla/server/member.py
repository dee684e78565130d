"""The parts of a broker that belongs to a cluster, wired together."""

from collections.abc import Sequence

from ottla.api.lookup import Lookup
from ottla.api.pacing import LongRequests
from ottla.api.table import route_table
from ottla.compaction.cleaner import Cleaner
from ottla.config import BrokerConfig
from ottla.controller.service import ControllerService
from ottla.groups.shard import GroupShard
from ottla.host import Host
from ottla.host.tasks import Tasks
from ottla.host.ticker import Ticker
from ottla.log.store import LogStore
from ottla.metadata.channel import ControllerChannel
from ottla.metadata.records import (
    METADATA_VERSION,
    BrokerChanged,
    BrokerProfile,
    BrokerRemoved,
    MetadataRecord,
)
from ottla.metadata.requests import HandOver
from ottla.metadata.settings import LiveSettings
from ottla.metadata.topic_rules import OFFSETS_TOPIC
from ottla.metadata.view import MetadataView
from ottla.peers.directory import Peers
from ottla.peers.versions import FIRST_VERSION_WITH_HAND_OVER
from ottla.peers.wire import Identity
from ottla.protocol.records import Compression
from ottla.raft.node import RaftNode
from ottla.raft.quorum import Quorum
from ottla.raft.storage import RaftStorage
from ottla.replication.backlog import Backlogs
from ottla.replication.disk_faults import DiskFaults
from ottla.replication.disk_monitor import DiskMonitor
from ottla.replication.hand_over import HandOvers
from ottla.replication.isr import IsrKeeper
from ottla.replication.replicas import Replicas
from ottla.runtime.shards import Shards
from ottla.security.access import Authorizer
from ottla.security.quotas import Quotas
from ottla.server.disk_failover import DiskFailover
from ottla.server.frame_copies import FrameCopies
from ottla.server.membership import Membership
from ottla.server.tally import Tally
from ottla.transactions.service import TransactionService


class Member:
    def __init__(
        self,
        config: BrokerConfig,
        host: Host,
        store: LogStore,
        node: RaftNode,
        storage: RaftStorage,
    ) -> None:
        assert store.cluster_id is not None
        profile = _profile(config, host, store)
        identity = Identity(
            store.cluster_id,
            config.node_id,
            store.disk_id,
            profile.incarnation,
            profile.peer_address,
        )
        self.tasks = tasks = Tasks()
        self.ticker = ticker = Ticker(host.clock)
        self.view = view = MetadataView()
        self.settings = settings = LiveSettings(config, view)
        self.authorizer = Authorizer(config, view)
        self.quotas = Quotas(config, host.clock, view)
        self.peers = peers = Peers(host, tasks, identity, config.seeds, lambda: node.log.lineage)
        self.quorum = Quorum(node, storage, view, peers, ticker, config.metadata_snapshot_entries)
        self.disk_faults = faults = DiskFaults(ticker, config.broker_session_timeout_ms)
        self.controller = ControllerService(
            config, host, self.quorum, view, peers, ticker, faults, self._ask_leader
        )
        self.channel = channel = ControllerChannel(host.clock, peers, view, self.controller.handle)
        self.isr_keeper = isr_keeper = IsrKeeper(
            config.node_id, view, channel, ticker, faults, config.replica_lag_time_max_ms
        )
        self.replicas = replicas = Replicas(settings, host, tasks, store, view, peers, isr_keeper)
        self.backlogs = Backlogs(host, replicas)
        self.hand_overs = HandOvers(config, host.clock, tasks, replicas, isr_keeper)
        self.membership = Membership(
            config, host.clock, profile, view, channel, replicas, self.hand_overs
        )
        self.disk_monitor = DiskMonitor(config, host, tasks, ticker, store.reserve, view, peers)
        self.disk_failover = DiskFailover(
            config,
            host.clock,
            view,
            peers,
            self.quorum,
            replicas,
            self.hand_overs,
            self.disk_monitor,
            faults,
        )
        peers.on_disowned = self.membership.on_disowned
        self.groups: Shards[GroupShard] = Shards(
            host,
            tasks,
            view,
            replicas,
            OFFSETS_TOPIC,
            lambda: GroupShard(host, config, view, self.groups.background),
            config.offsets_commit_timeout_ms,
            Compression(config.offsets_topic_compression_codec),
        )
        self.transactions = TransactionService(config, host, tasks, view, replicas, peers, channel)
        self.cleaner = Cleaner(store, host.clock, host.worker)
        lookup = Lookup(config.node_id, view, replicas)
        self.routes = route_table(
            settings,
            host,
            tasks,
            ticker,
            store.cluster_id,
            lookup,
            channel,
            self.groups,
            self.transactions,
        )
        self.worker = host.worker
        self.long_requests = LongRequests(host.clock)
        # Copies of frames wait for the worker, which needs the rest for the batch in hand.
        self.frame_copies = FrameCopies(host.memory.decompression_bytes // 2)
        self.tallies = {key: Tally(route) for key, route in self.routes.items()}
        self.quorum.on_leadership.append(self._on_new_controller)
        view.subscribers.append(self._learn_addresses)

    async def close(self) -> None:
        self.ticker.stop()
        self.replicas.stop()
        await self.tasks.close()

    def _ask_leader(self, node_id: int, request: HandOver) -> bool:
        if node_id == self.peers.identity.node_id:
            self.hand_overs.on_request(request)
        elif self.peers.is_older_than(node_id, FIRST_VERSION_WITH_HAND_OVER):
            return False
        else:
            self.peers.link(node_id).send(request)
        return True

    def _on_new_controller(self) -> None:
        self.channel.point_to(self.quorum.node.leader_id)
        self.membership.beat_now()

    def _learn_addresses(self, records: Sequence[MetadataRecord] | None) -> None:
        if records is None or any(isinstance(record, BrokerChanged) for record in records):
            for node_id, broker in self.view.image.brokers.items():
                self.peers.suggest_address(node_id, broker.profile.peer_address)
        for record in records or ():
            if isinstance(record, BrokerRemoved):
                self.peers.forget(record.node_id)


def _profile(config: BrokerConfig, host: Host, store: LogStore) -> BrokerProfile:
    internal = config.internal_listener
    listeners = [*config.client_listeners, *([internal] if internal else [])]
    return BrokerProfile(
        config.node_id,
        store.disk_id,
        incarnation=host.new_uuid(),
        rack=config.broker_rack,
        listeners={listener.name: listener.advertised for listener in listeners},
        peer_address=internal.advertised if internal else None,
        metadata_version=METADATA_VERSION,
    )
