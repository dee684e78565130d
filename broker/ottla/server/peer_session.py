"""Ottla's own protocol on one connection from another broker."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec

from ottla.host.network import Connection
from ottla.metadata.requests import ControllerRequest, HandOver
from ottla.peers.wire import ONE_WAY, Hello, UnknownMessage, decode_frame, encode_frame
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.frames import MalformedFrame
from ottla.raft.founding import Probe, Standing
from ottla.raft.messages import Append, InstallSnapshot, RaftMessage, Replica
from ottla.replication.backlog import MeasureBacklogs
from ottla.replication.disk_faults import DiskFaultReport
from ottla.replication.disk_monitor import TimeDisk
from ottla.replication.feed import Feed
from ottla.replication.messages import Positions
from ottla.server.member import Member
from ottla.transactions.messages import TransactionRequest

logger = logging.getLogger(__name__)

T = TypeVar("T")

_MESSAGES = msgspec.msgpack.Decoder(
    Probe
    | Hello
    | RaftMessage
    | Positions
    | ControllerRequest
    | HandOver
    | DiskFaultReport
    | TimeDisk
    | TransactionRequest
    | MeasureBacklogs
)


class PeerSession:
    busy = False

    def __init__(
        self, connection: Connection, standing: Callable[[], Standing], member: Member | None
    ) -> None:
        self._connection = connection
        self._standing = standing
        self._member = member  # None while this broker has no cluster.
        self._hello: Hello | None = None  # The last one, if it was welcome.
        self._feed: Feed | None = None

    def on_frame(self, data: memoryview) -> bool:
        frame = decode_frame(data)
        member, hello = self._member, self._hello
        try:
            message = frame.decode(_MESSAGES)
        except UnknownMessage as error:
            if hello is None:
                raise
            self._decline(hello, error, frame.call_id)
            return True
        if isinstance(message, Probe):
            self._connection.send(encode_frame(self._standing(), frame.call_id))
        elif isinstance(message, Hello):
            self._greet(message, frame.call_id)
        elif member is None or hello is None:
            raise MalformedFrame("a peer must say hello first")
        elif isinstance(message, Positions):
            self._on_positions(member, hello.sender.node_id, message)
        elif not _shares_history(member, hello):
            self._connection.close()  # It learns why when it greets again.
        elif isinstance(message, RaftMessage):
            # What the old quorum may yet commit is no part of the recovered one's log.
            leads = isinstance(message, Append | InstallSnapshot)
            if not (leads and member.peers.is_outdated(hello)):
                sender = Replica(hello.sender.node_id, hello.sender.disk_id)
                member.quorum.on_message(sender, message)
        elif isinstance(message, DiskFaultReport):
            member.disk_faults.note(hello.sender.node_id, message.fault)
        elif isinstance(message, TimeDisk):
            member.tasks.spawn(self._answer(member.disk_monitor.time_disk, message, frame.call_id))
        elif isinstance(message, HandOver):
            member.hand_overs.on_request(message)
        elif isinstance(message, MeasureBacklogs):
            member.tasks.spawn(self._answer(member.backlogs.measure, message, frame.call_id))
        elif isinstance(message, TransactionRequest):
            member.tasks.spawn(self._answer(member.transactions.handle, message, frame.call_id))
        else:
            member.tasks.spawn(self._answer(member.controller.handle, message, frame.call_id))
        return True

    def on_drained(self) -> None:
        if self._feed is not None:
            self._feed.on_drained()

    def on_closed(self) -> None:
        if self._feed is not None:
            self._feed.close()

    def _greet(self, hello: Hello, call_id: int) -> None:
        try:
            if self._member is None:
                raise ApiError(ErrorCode.BROKER_NOT_AVAILABLE, "it has no cluster yet")
            welcome = self._member.peers.greet(hello)
        except ApiError as error:
            self._hello = None
            self._refuse(error, call_id)
        else:
            self._hello = hello
            self._connection.send(encode_frame(welcome, call_id))

    def _decline(self, hello: Hello, error: UnknownMessage, call_id: int) -> None:
        if call_id == ONE_WAY:
            logger.debug("Passing over what broker %d sent: %s", hello.sender.node_id, error)
        else:
            self._refuse(ApiError(ErrorCode.UNSUPPORTED_VERSION, str(error)), call_id)

    def _on_positions(self, member: Member, follower_id: int, message: Positions) -> None:
        if self._feed is None:
            epoch = message.broker_epoch
            self._feed = member.replicas.open_feed(follower_id, epoch, self._connection)
        if self._feed is None:
            self._connection.close()
        else:
            self._feed.on_positions(message)

    async def _answer(
        self, handle: Callable[[T], Awaitable[object]], request: T, call_id: int
    ) -> None:
        try:
            reply = await handle(request)
        except ApiError as error:
            self._refuse(error, call_id)
        else:
            self._connection.send(encode_frame(reply, call_id))

    def _refuse(self, error: ApiError, call_id: int) -> None:
        self._connection.send(encode_frame(error.message, call_id, error_code=error.code))


def _shares_history(member: Member, hello: Hello) -> bool:
    try:
        member.peers.check_lineage(hello)
    except ApiError:
        return False
    return True
