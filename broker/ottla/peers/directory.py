"""Who the other brokers are, where they listen, and the links to them."""

import logging
from collections.abc import Callable, Mapping
from uuid import UUID

from ottla.host import Host
from ottla.host.network import Address
from ottla.host.tasks import Tasks
from ottla.peers.lineage import Lineage
from ottla.peers.link import Link
from ottla.peers.versions import PEER_VERSIONS, agree
from ottla.peers.wire import Hello, Identity, Welcome
from ottla.protocol.errors import ApiError, ErrorCode

logger = logging.getLogger(__name__)

DISOWNED = ErrorCode.INCONSISTENT_VOTER_SET


class Peers:
    def __init__(
        self,
        host: Host,
        tasks: Tasks,
        identity: Identity,
        seeds: Mapping[int, Address],
        lineage: Callable[[], Lineage | None],
    ) -> None:
        self.identity = identity
        self.seeds = seeds
        self.on_up: list[Callable[[int], None]] = []
        self.on_death: list[Callable[[int], None]] = []
        self.on_disowned: Callable[[], None] = lambda: None
        self._host = host
        self._lineage = lineage
        self._refused: dict[int, str | None] = {}  # So that a peer's retries share a log line.
        self._tasks = tasks
        self._learnt: dict[int, Address] = {}
        self._incarnations: dict[int, UUID] = {}
        self._control_links: dict[int, Link] = {}
        self._all_links: dict[int, list[Link]] = {}

    def address_of(self, node_id: int) -> Address | None:
        # The configuration comes first: it is how a person tells a cluster that it has moved.
        return self.seeds.get(node_id) or self._learnt.get(node_id)

    def suggest_address(self, node_id: int, address: Address | None) -> None:
        """Take a stored address, unless the peer itself has named one."""
        if address is not None and node_id not in self._incarnations:
            self._learnt[node_id] = address
        for link in self._all_links.get(node_id, ()):
            link.resume()

    def forget(self, node_id: int) -> None:
        """Stop calling a broker that was removed, until it greets or is suggested again."""
        self._incarnations.pop(node_id, None)
        for link in self._all_links.get(node_id, ()):
            link.pause()

    def link(self, node_id: int) -> Link:
        """The link for Raft and the controller, which records never hold up."""
        if (link := self._control_links.get(node_id)) is None:
            link = self._control_links[node_id] = self.new_link(node_id)
            link.on_up = lambda: _tell(self.on_up, node_id)
            link.on_death = lambda: _tell(self.on_death, node_id)
        return link

    def new_link(self, node_id: int) -> Link:
        link = Link(
            self._host,
            lambda: Hello(self.identity, node_id, PEER_VERSIONS, self._lineage()),
            lambda: self.address_of(node_id),
        )
        link.on_refusal = self._on_refusal
        self._all_links.setdefault(node_id, []).append(link)
        self._tasks.spawn(link.run())
        return link

    def is_older_than(self, node_id: int, version: int) -> bool:
        """Whether the broker is known not to speak this version of the peer protocol."""
        return node_id != self.identity.node_id and 0 < self.link(node_id).version < version

    def is_dead(self, node_id: int) -> bool:
        return node_id in self._control_links and self._control_links[node_id].dead

    def greet(self, hello: Hello) -> Welcome:
        """Admit a peer that connected to us, or raise ApiError."""
        me, sender = self.identity, hello.sender
        if sender.cluster_id != me.cluster_id:
            message = f"its address answers for cluster {me.cluster_id}, not {sender.cluster_id}"
            raise ApiError(ErrorCode.INCONSISTENT_CLUSTER_ID, message)
        if hello.recipient_id != me.node_id or sender.node_id == me.node_id:
            raise ApiError(ErrorCode.INVALID_REQUEST, f"its address answers as broker {me.node_id}")
        try:
            version = agree(PEER_VERSIONS, hello.versions)
            self.check_lineage(hello)
        except ApiError as error:
            if self._refused.get(sender.node_id) != error.message:
                logger.warning("Refusing broker %d: %s", sender.node_id, error.message)
            self._refused[sender.node_id] = error.message
            raise
        self._refused.pop(sender.node_id, None)
        self._learn(sender)
        return Welcome(version)

    def check_lineage(self, hello: Hello) -> None:
        """Raises ApiError. Ours can change while a connection lasts."""
        ours, theirs = self._lineage(), hello.lineage
        if ours is None or theirs is None or ours == theirs:
            return
        if ours.disowns(theirs, hello.sender.disk_id):
            message = f"the quorum was recovered without the disk of broker {hello.sender.node_id}"
            raise ApiError(DISOWNED, message)
        if theirs.disowns(ours, self.identity.disk_id):
            self.on_disowned()
        if ours.rivals(theirs):
            message = "the two were recovered separately: empty the disks of one side"
            raise ApiError(ErrorCode.INCONSISTENT_CLUSTER_ID, message)

    def is_outdated(self, hello: Hello) -> bool:
        """A survivor that had yet to hear of the recovery, when it last greeted."""
        ours, theirs = self._lineage(), hello.lineage
        return ours is not None and theirs is not None and ours.succeeds(theirs)

    def _on_refusal(self, error: ApiError) -> None:
        if error.code == DISOWNED:
            self.on_disowned()

    def _learn(self, sender: Identity) -> None:
        known = self._incarnations.get(sender.node_id)
        if known == sender.incarnation:
            return
        self._incarnations[sender.node_id] = sender.incarnation
        if sender.address is not None:
            self._learnt[sender.node_id] = sender.address
        for link in self._all_links.get(sender.node_id, ()):
            if known is not None or not link.up:
                link.peer_restarted()
            link.resume()  # It may have come back before we heard of its removal.


def _tell(listeners: list[Callable[[int], None]], node_id: int) -> None:
    for listener in listeners:
        listener(node_id)
