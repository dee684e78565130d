"""A connection that a listener has accepted: who it is, and which session serves it."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from ottla import config as settings
from ottla.config.principal_rules import name_for
from ottla.host.network import Connection
from ottla.host.scheduler import UNSCHEDULED, Share
from ottla.peers.wire import PEER_API_KEY
from ottla.protocol.frames import MalformedFrame
from ottla.server.client_session import ClientSession
from ottla.server.peer_session import PeerSession
from ottla.server.sasl_session import SaslSession
from ottla.server.transport import not_a_peer

if TYPE_CHECKING:
    from ottla.server.listeners import Listeners

logger = logging.getLogger(__name__)

MAX_IDLE_CHECK_INTERVAL_MS = 60_000

_PEER_FRAME_START = PEER_API_KEY.to_bytes(2)


class Accepted:
    """One connection. Its first frame tells which protocol it speaks."""

    def __init__(
        self, owner: "Listeners", listener: settings.Listener, connection: Connection, share: Share
    ) -> None:
        self.connection = connection
        self.share = share
        self.host = connection.peer_host
        self.on_admitted: Callable[[], None] = lambda: None
        self._owner = owner
        self._listener = listener
        self._internal = listener == owner.config.internal_listener
        self._may_be_peer = self._internal and listener.security.tls is None
        self._subject: str | None = None
        self._principal: str | None = None
        self._session: ClientSession | SaslSession | PeerSession | None = None
        self._idle_ms = 0.0
        connection.schedule(share)
        connection.on_bad_size = self._on_malformed

    @property
    def has_spoken(self) -> bool:
        return self.share.turns > 0 or self.share.waiting

    @property
    def stalled_ms(self) -> float:
        checking = isinstance(self._session, SaslSession) and self._session.checking
        return 0 if checking else self.share.idle_ms

    @property
    def delayed_ms(self) -> float:
        checked_ms = self._session.checked_ms if isinstance(self._session, SaslSession) else 0
        return self.share.delayed_ms + checked_ms

    def leave_login_queue(self) -> None:
        self.share.leave_queue()
        self.connection.schedule(self.share)

    def on_secured(self, subject: str | None) -> None:
        security, self._subject = self._listener.security, subject
        if security.sasl:
            return  # Who it is comes from its login, as in Kafka.
        self._may_be_peer = self._internal and self._owner.transport.is_peer(subject)
        if subject is not None:
            name = name_for(subject, security.principal_rules)
            if name is None and not self._may_be_peer:
                self._refuse(f"none of ssl.principal.mapping.rules matches {subject!r}")
                return
            self._principal = f"User:{subject if name is None else name}"
        self._admit()
        if self._internal and not self._may_be_peer:
            self._owner.add_guest(self, subject)

    def on_frame(self, frame: memoryview) -> bool:
        self._idle_ms = 0
        if self._session is None:
            self._session = self._open_session(frame)
        if self._session is None:
            self.connection.close()
            return True
        try:
            return self._session.on_frame(frame)
        except MalformedFrame as error:
            self._on_malformed(str(error))
            return True

    def on_drained(self) -> None:
        self._idle_ms = 0
        if self._session is not None:
            self._session.on_drained()

    def on_closed(self) -> None:
        self._owner.forget(self, self._listener.name)
        if self._session is not None:
            self._session.on_closed()
            self._session = None  # It refers back to this, and the cycle would keep TLS's memory.

    def dismiss(self) -> None:
        self.connection.schedule(UNSCHEDULED)  # Or a flood's remains would pile up behind logins.
        self.connection.close()
        self._owner.forget(self, self._listener.name)

    def close_if_idle(self, elapsed_ms: float, limit_ms: int) -> None:
        if isinstance(self._session, PeerSession):
            limit_ms = max(limit_ms, MAX_IDLE_CHECK_INTERVAL_MS)  # A live link speaks more often.
        if self._idle_ms >= limit_ms:
            self.share.run(self.connection.close)  # Thousands may have fallen idle together.
        elif self._session is None or not self._session.busy:
            self._idle_ms += elapsed_ms

    def _on_malformed(self, problem: str) -> None:
        if self in self._owner.pending_logins[self._listener.name]:
            self._refuse(problem)
        else:
            logger.info("Closing %s: %s", self.host, problem)
            self.connection.close()

    def _admit(self) -> None:
        self._owner.pending_logins[self._listener.name].leave(self)
        self.on_admitted()
        if not self._may_be_peer:
            self.leave_login_queue()
            self.connection.max_frame_bytes = self._owner.config.socket_request_max_bytes

    def _refuse(self, reason: str) -> None:
        self._owner.note_failed_login(self._listener.name, self.host, reason)
        self.connection.close()

    def _open_session(self, frame: memoryview) -> ClientSession | SaslSession | PeerSession | None:
        owner, member, name = self._owner, self._owner.member, self._listener.name
        if self._internal and frame[:2] == _PEER_FRAME_START:
            if self._may_be_peer:
                self.connection.schedule(UNSCHEDULED)
                return PeerSession(self.connection, owner.standing, member)
            self._refuse(f"it speaks as a broker, but {not_a_peer(self._subject)}")
            return None
        if member is None or not member.membership.serving:
            return None
        if self._may_be_peer:
            self.leave_login_queue()
        session = ClientSession(self.connection, self.share, name, member)
        if self._principal is not None:
            session.principal = self._principal
        if service := owner.logins.get(name):
            return SaslSession(service, session, self._admit)
        return session
