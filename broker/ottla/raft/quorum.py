"""Drives a `RaftNode`: saves before it sends, and hands committed entries to the state machine."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Collection
from typing import NamedTuple, Protocol

from msgspec import ValidationError

from ottla.host.ticker import Ticker
from ottla.peers.directory import Peers
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.raft.messages import RaftMessage, Replica, Voter
from ottla.raft.node import RaftNode
from ottla.raft.roles import Leader
from ottla.raft.storage import MetadataLogError, RaftStorage

logger = logging.getLogger(__name__)

MAX_HELD_MESSAGES = 256


class StateMachine(Protocol):
    applied_index: int

    def apply(self, index: int, data: bytes) -> None: ...

    def restore(self, index: int, snapshot: bytes) -> None: ...

    def snapshot(self) -> bytes: ...


class Waiter(NamedTuple):
    log_index: int
    probe_round: int
    future: asyncio.Future[None]


class Quorum:
    def __init__(
        self,
        node: RaftNode,
        storage: RaftStorage,
        machine: StateMachine,
        peers: Peers,
        ticker: Ticker,
        snapshot_entries: int,
    ) -> None:
        self.node = node
        # Told when the leader changes, or this node comes to be in charge or ceases to be.
        self.on_leadership: list[Callable[[], None]] = []
        self._storage = storage
        self._machine = machine
        self._peers = peers
        self._ticker = ticker
        self._snapshot_entries = snapshot_entries
        self._saved_election = node.election
        self._unsaved = asyncio.Event()
        self._held: deque[tuple[int, RaftMessage]] = deque(maxlen=MAX_HELD_MESSAGES)
        self._waiters: deque[Waiter] = deque()
        self._leadership: tuple[int, int | None, bool] = (0, None, False)
        self._voters: tuple[Voter, ...] = ()
        self._step_due = False
        ticker.on_tick(lambda: self._step(node.on_tick))
        peers.on_up.append(lambda peer: self._step(lambda now: node.on_reachable(peer, now)))
        peers.on_death.append(self._on_death)

    async def run(self) -> None:
        """Save whatever changes. Many entries share a sync."""
        node = self.node
        self._step(node.on_tick)
        while True:
            await self._unsaved.wait()
            election = node.election
            await self._storage.save(election, node.log.take_unsaved())
            self._saved_election = election
            self._unsaved.clear()
            node.on_saved()
            self._perform()

    def on_message(self, sender: Replica, message: RaftMessage) -> None:
        self.node.on_message(sender, message, self._ticker.awake_ms)
        self._perform()

    def propose(self, data: bytes) -> None:
        self._require_charge()
        self.node.propose(data)
        self._perform_soon()

    def confirm_leadership(self) -> None:
        """Have `committed` also wait until a majority shows that no other node has taken over."""
        self._require_charge()
        self.node.confirm_leadership()
        self._perform_soon()

    def committed(self) -> asyncio.Future[None]:
        """Done once all that was proposed so far is applied, and all that was asked confirmed."""
        self._require_charge()
        role, future = self.node.role, asyncio.get_running_loop().create_future()
        assert isinstance(role, Leader)
        self._waiters.append(Waiter(self.node.log.last_index, role.wanted_round, future))
        self._release_waiters()
        return future

    def change_voters(self, voters: tuple[Voter, ...]) -> None:
        self.node.change_voters(voters)
        self._perform_soon()

    def hand_over(self, but_not_to: Collection[int] = ()) -> bool:
        possible = self.node.hand_over(self._ticker.awake_ms, but_not_to)
        self._perform()
        return possible

    def _on_death(self, node_id: int) -> None:
        self.node.on_death(node_id, self._ticker.awake_ms)
        self._step(self.node.on_tick)

    def _require_charge(self) -> None:
        if not self.node.in_charge:
            raise ApiError(ErrorCode.NOT_CONTROLLER)

    def _step(self, advance: Callable[[int], None]) -> None:
        advance(self._ticker.awake_ms)
        self._perform()

    def _perform_soon(self) -> None:
        if not self._step_due:
            self._step_due = True
            asyncio.get_running_loop().call_soon(self._perform)

    def _perform(self) -> None:
        node = self.node
        self._step_due = False
        self._apply_committed()
        self._notice_voters()
        self._notice_leadership()
        node.replicate(self._ticker.awake_ms)
        self._release_waiters()
        self._held.extend(node.outbox)
        node.outbox.clear()
        # A vote sent before it is durable could be cast again after a crash.
        election_saved = node.election == self._saved_election
        while election_saved and self._held:
            node_id, message = self._held.popleft()
            self._peers.link(node_id).send(message)
        if not election_saved or node.log.has_unsaved:
            self._unsaved.set()

    def _apply_committed(self) -> None:
        log, machine = self.node.log, self._machine
        try:
            if machine.applied_index < log.snapshot.index:
                machine.restore(log.snapshot.index, log.snapshot.data)
            while (index := machine.applied_index + 1) <= self.node.commit_index:
                machine.apply(index, log.entry(index).data)
        except ValidationError as error:
            # Passing over a record would leave this broker with another image than the rest.
            message = f"a later release has written metadata that this one cannot read: {error}"
            raise MetadataLogError(message) from error
        if machine.applied_index - log.snapshot.index >= self._snapshot_entries:
            log.compact(machine.applied_index, machine.snapshot())

    def _release_waiters(self) -> None:
        role, waiters = self.node.role, self._waiters
        while (
            waiters
            and isinstance(role, Leader)
            and waiters[0].log_index <= self._machine.applied_index
            and waiters[0].probe_round <= role.confirmed_round
        ):
            if not (future := waiters.popleft().future).done():
                future.set_result(None)

    def _notice_voters(self) -> None:
        if self._voters != (voters := self.node.referred + self.node.log.voters):
            self._voters = voters
            for voter in self._voters:
                self._peers.suggest_address(voter.replica.node_id, voter.address)

    def _notice_leadership(self) -> None:
        node = self.node
        leadership = (node.epoch, node.leader_id, node.in_charge)
        if leadership == self._leadership:
            return
        if node.leader_id is not None and leadership[:2] != self._leadership[:2]:
            logger.info("Broker %d is the controller, in epoch %d", node.leader_id, node.epoch)
        elif node.leader_id is None and self._leadership[1] is not None:
            logger.info("Broker %d is no longer the controller", self._leadership[1])
        self._leadership = leadership
        # Another leader may commit other entries at the indexes that these wait for.
        while self._waiters:
            if not (future := self._waiters.popleft().future).done():
                future.set_exception(ApiError(ErrorCode.NOT_CONTROLLER))
        for listener in self.on_leadership:
            listener()
