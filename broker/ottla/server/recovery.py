"""Carries out a person's order to recover a lost quorum, before the broker joins any."""

import logging

from msgspec.structs import replace

from ottla.config import BrokerConfig
from ottla.controller.recovery.checks import reason_to_wait
from ottla.controller.recovery.order import Order, OrderFile
from ottla.controller.recovery.plan import Plan, RecoveryRefused
from ottla.host import Host
from ottla.host.network import Address
from ottla.raft.founding import COMPLAIN_EVERY_MS, PROBE_INTERVAL_MS, Standing, probe_all
from ottla.raft.log import RaftLog
from ottla.raft.messages import Election, Replica
from ottla.raft.storage import RaftStorage

logger = logging.getLogger(__name__)


class Recovery:
    def __init__(self, config: BrokerConfig, host: Host, me: Replica, cluster_id: str) -> None:
        self._config = config
        self._host = host
        self._me = me
        self._cluster_id = cluster_id
        self._file = OrderFile(host.disk, config.log_dir)

    async def follow_orders(
        self, storage: RaftStorage, election: Election, log: RaftLog
    ) -> tuple[Election, RaftLog]:
        """What to start on. A person may change or withdraw the order while this waits."""
        while (order := self._file.read()) is not None and order.refusal is None:
            if order.id in log.snapshot.lineage.recoveries:
                await self._file.remove()
                continue
            try:
                recovered = await self._decide(order, election, log)
            except RecoveryRefused as refusal:
                logger.error("Not recovering the quorum: %s", refusal)
                await self._file.write(replace(order, refusal=str(refusal)))
                continue
            if recovered is not None:
                election, log = Election(recovered.snapshot.epoch), recovered
                await storage.create(election, log)  # The one step that changes anything.
                logger.warning("Recovered the quorum without brokers %s", list(order.lost))
        return election, log

    async def _decide(self, order: Order, election: Election, log: RaftLog) -> RaftLog | None:
        if order.tip != log.tip:
            raise RecoveryRefused("the metadata has changed since the order was given")
        plan, clock = Plan(self._me, log, order.lost, order.elect_behind), self._host.clock
        began_at_ms = complain_at_ms = clock.now_ms()
        while True:
            answers = await self._ask_the_others(plan)
            if self._file.read() != order:
                return None
            if (reason := reason_to_wait(plan, answers, clock.now_ms() - began_at_ms)) is None:
                break
            if clock.now_ms() >= complain_at_ms:
                complain_at_ms = clock.now_ms() + COMPLAIN_EVERY_MS
                logger.warning("Waiting to recover the quorum: %s", reason)
            await clock.sleep(PROBE_INTERVAL_MS)
        # Emptied ones too: the last controller may have sent them its log.
        disks = [self._me.disk_id, *(each.disk_id for each in answers.values() if each)]
        internal = self._config.internal_listener
        address = internal.advertised if internal else None
        return RaftLog(plan.snapshot(order.id, election.epoch, address, disks), [])

    async def _ask_the_others(self, plan: Plan) -> dict[int, Standing | None]:
        """Seeds too: one may have joined after all that this broker knows."""
        addresses: dict[int, Address] = {
            node_id: broker.profile.peer_address
            for node_id, broker in plan.image.brokers.items()
            if broker.profile.peer_address is not None
        } | dict(self._config.seeds)
        addresses.pop(self._me.node_id, None)
        answers: dict[int, Standing | None] = dict.fromkeys(plan.image.members)
        del answers[self._me.node_id]
        for node_id, standing in (await probe_all(self._host, addresses)).items():
            is_ours = standing is not None and standing.cluster_id == self._cluster_id
            answers[node_id] = standing if is_ours else None
        return answers
