"""A broker's life: open the disk, find the cluster, serve, hand over, close."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import astuple, replace

from ottla.config import BrokerConfig
from ottla.host import Host
from ottla.host.memory import MIB
from ottla.host.tasks import Tasks
from ottla.log.identity import METADATA_DIRECTORY
from ottla.log.store import LogStore
from ottla.raft.founding import Standing
from ottla.raft.messages import Replica
from ottla.raft.node import RaftNode
from ottla.raft.storage import RaftStorage
from ottla.server.first_start import enter_cluster
from ottla.server.listeners import Listeners
from ottla.server.member import Member
from ottla.server.recovery import Recovery
from ottla.server.strays import Strays

logger = logging.getLogger(__name__)

HAND_OVER_POLL_MS = 20
LAST_REPLIES_MS = 50


class Broker:
    store: LogStore

    def __init__(self, config: BrokerConfig, host: Host) -> None:
        self.config = config
        self.member: Member | None = None
        self.listeners = Listeners(config, host, self._standing)
        self.host = replace(host, network=self.listeners.peer_network)
        self._stop = asyncio.Event()
        self._rejoined = False
        self._tip_to_recover: tuple[int, int] | None = None

    @property
    def ready(self) -> bool:
        """It has rejoined. That stays true when others fail, or one failure would unready all."""
        if not self._rejoined and self.member is not None and self.member.membership.live:
            self._rejoined = self.member.replicas.have_rejoined()
        stepped_back = self.member is not None and self.member.disk_failover.has_stepped_back
        return self._rejoined and not stepped_back and not self._stop.is_set()

    def stop(self) -> None:
        self._stop.set()

    async def run(self) -> None:
        """Serve until `stop`. A failure leaves the disk as a crash would: recovery checks it."""
        self.store = store = await LogStore.open(self.host, self.config)
        try:
            await self._serve()
            await store.close()
        finally:
            store.abandon()

    async def _serve(self) -> None:
        directory = self.config.log_dir / METADATA_DIRECTORY
        storage = RaftStorage(self.host, directory, self.store.reserve.spend)
        tasks = Tasks()
        try:
            tasks.spawn(self._start(storage))
            tasks.spawn(self.listeners.close_idle_connections())
            await self._stop.wait()
            logger.info("Broker %d is stopping, as it was told to", self.config.node_id)
            if self.member is not None and self.config.controlled_shutdown_enable:
                await self._hand_over(self.member)
        finally:
            self.listeners.close()
            await tasks.close()
            if self.member is not None:
                await self.member.close()
        storage.close()

    async def _start(self, storage: RaftStorage) -> None:
        config, store = self.config, self.store
        # First, since seeds answer each other's probes before any of them has a cluster.
        if config.internal_listener is not None:
            await self.listeners.listen(config.internal_listener)
        if store.cluster_id is None:
            await enter_cluster(config, self.host, store, storage, self._standing())
        node = await self._open_node(storage)
        member = Member(config, self.host, store, node, storage)
        self.member = self.listeners.member = member
        member.tasks.spawn(member.quorum.run())
        broker_epoch = await member.membership.register(store.lossy)
        store.forget_loss()
        await Strays(self.host.disk, config, store, member).set_aside()
        await member.replicas.start(broker_epoch)
        member.tasks.spawn(member.disk_monitor.run())
        member.tasks.spawn(member.disk_failover.run())
        member.tasks.spawn(
            member.cleaner.run(lambda: member.settings.current.log_cleaner_backoff_ms)
        )
        logger.info(
            "In MiB, buffers may take %d, decompression %d, fetches %d and connections %d",
            *(size // MIB for size in astuple(self.host.memory)),
        )
        for listener in config.client_listeners:
            await self.listeners.listen(listener)
        addresses = ", ".join(str(listener.advertised) for listener in config.client_listeners)
        logger.info(
            "Broker %d of cluster %s serves %s", config.node_id, store.cluster_id, addresses
        )
        await member.membership.send_heartbeats()

    async def _open_node(self, storage: RaftStorage) -> RaftNode:
        config, cluster_id = self.config, self.store.cluster_id
        assert cluster_id is not None
        me = Replica(config.node_id, self.store.disk_id)
        election, log = await storage.open()
        self._tip_to_recover = log.tip  # Without an order, nobody gets a turn to see this.
        recovery = Recovery(config, self.host, me, cluster_id)
        election, log = await recovery.follow_orders(storage, election, log)
        timeout_ms = config.controller_quorum_election_timeout_ms
        return RaftNode(me, config.seeds, election, log, timeout_ms, self.host.random)

    def _standing(self) -> Standing:
        cluster_id = self.store.cluster_id or self.config.cluster_id
        who = self.config.node_id, self.store.disk_id, cluster_id
        if self.member is None:
            tip = self._tip_to_recover
            return Standing(*who, tip, recovering=tip is not None)
        node = self.member.quorum.node
        return Standing(*who, node.log.tip, node.leader_id)

    async def _hand_over(self, member: Member) -> None:
        clock, node = self.host.clock, member.quorum.node
        await member.hand_overs.prepare_to_stop()
        # By then the controller would have fenced this broker anyway, if there is one.
        with suppress(TimeoutError):
            async with clock.timeout(self.config.broker_session_timeout_ms):
                await member.membership.leave()
                # By the epoch, since a successor that is stopping too may hand the role back.
                epoch = node.epoch
                if member.quorum.hand_over():
                    while node.leader_id is None or node.epoch == epoch:
                        await clock.sleep(HAND_OVER_POLL_MS)
                # So that clients learn the new leaders from replies, and not from a closed socket.
                await clock.sleep(LAST_REPLIES_MS)
