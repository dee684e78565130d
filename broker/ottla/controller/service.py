"""Runs the controller for as long as this broker is in charge of the metadata quorum."""

from contextlib import suppress

from msgspec.structs import replace

from ottla.config import BrokerConfig
from ottla.controller.epoch import Controller
from ottla.controller.leader_changes import AskLeader
from ottla.host import Host
from ottla.host.ticker import Ticker
from ottla.metadata.changes import Elect
from ottla.metadata.image import ClusterImage
from ottla.metadata.requests import ControllerReply, ControllerRequest, MakeChanges
from ottla.metadata.view import MetadataView
from ottla.peers.directory import Peers
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.raft.quorum import Quorum
from ottla.replication.disk_faults import DiskFaults

ELECTION_WAIT_MS = 3000
NOT_CAUGHT_UP = (
    ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE,
    "The preferred leader did not catch up in time.",
)


class ControllerService:
    def __init__(
        self,
        config: BrokerConfig,
        host: Host,
        quorum: Quorum,
        view: MetadataView,
        peers: Peers,
        ticker: Ticker,
        disk_faults: DiskFaults,
        ask_leader: AskLeader,
    ) -> None:
        self._host = host
        self._config = config
        self._quorum = quorum
        self._view = view
        self._peers = peers
        self._ticker = ticker
        self._disk_faults = disk_faults
        self._ask_leader = ask_leader
        self._controller: Controller | None = None
        self._earlier_unclean_elections = 0
        quorum.on_leadership.append(self._on_leadership)
        peers.on_death.append(lambda _: self._on_tick())
        ticker.on_tick(self._on_tick)

    @property
    def active(self) -> bool:
        return self._controller is not None

    @property
    def unclean_elections(self) -> int:
        current = 0 if self._controller is None else self._controller.unclean_elections
        return self._earlier_unclean_elections + current

    async def handle(self, request: ControllerRequest) -> ControllerReply:
        if self._controller is None:
            raise ApiError(ErrorCode.NOT_CONTROLLER)
        reply = self._controller.handle(request)
        await self._quorum.committed()
        if isinstance(request, MakeChanges):
            return await self._await_elections(request, reply)
        return reply

    async def _await_elections(
        self, request: MakeChanges, reply: ControllerReply
    ) -> ControllerReply:
        """A preferred leader is elected only when the old one hands over, after the decision."""
        pending = {
            position: change
            for position, change in enumerate(request.changes)
            if isinstance(change, Elect) and not change.unclean and position not in reply.refusals
        }

        def are_done() -> bool:
            for position, change in list(pending.items()):
                topic = self._view.image.topics.get(change.topic)
                state = topic and self._view.image.partition((topic.id, change.index))
                if state and state.leader == state.replicas[0]:
                    del pending[position]
            return not pending

        if not pending:
            return reply
        with suppress(TimeoutError):
            async with self._host.clock.timeout(ELECTION_WAIT_MS):
                await self._view.until(are_done)
        refusals = reply.refusals | dict.fromkeys(pending, NOT_CAUGHT_UP)
        return replace(reply, index=self._view.applied_index, refusals=refusals)

    def _on_leadership(self) -> None:
        self._earlier_unclean_elections = self.unclean_elections
        self._controller = None
        if self._quorum.node.in_charge:
            image = ClusterImage.from_bytes(self._view.snapshot())
            self._controller = Controller(
                self._config,
                self._host,
                self._quorum,
                image,
                self._peers,
                self._ticker,
                self._disk_faults,
                self._ask_leader,
            )
            self._controller.fence_the_absent()

    def _on_tick(self) -> None:
        if (controller := self._controller) is not None:
            controller.fence_the_absent()
            controller.balance()
            controller.keep_voters()  # Last, since it may give up the charge.
