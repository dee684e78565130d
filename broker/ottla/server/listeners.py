"""Accepts connections, and holds them to their limits."""

import logging
from collections import Counter
from collections.abc import Callable
from functools import partial

from ottla import config as settings
from ottla.host import Host
from ottla.host.derivation import Deriver
from ottla.host.memory import CONNECTION_BYTES, HANDSHAKE_BYTES, TLS_BYTES
from ottla.host.network import Connection, Listener, SecureConnection
from ottla.host.scheduler import Queue, RankedQueue, Scheduler, Share
from ottla.raft.founding import Standing
from ottla.security.accounts import Accounts
from ottla.server.accepted import MAX_IDLE_CHECK_INTERVAL_MS, Accepted
from ottla.server.member import Member
from ottla.server.pending_logins import PendingLogins
from ottla.server.sasl_session import SaslService
from ottla.server.transport import Transport

logger = logging.getLogger(__name__)

IDLE_CHECKS_PER_LIMIT = 4
# So that brokers never depend on what is set for clients: a metadata snapshot is one frame.
MIN_INTERNAL_FRAME_BYTES = 256 << 20
MIN_INTERNAL_CONNECTIONS = 1000
MAX_INTERNAL_PENDING_LOGINS = 512
# Once the kernel's backlog is full, clients wait seconds to try again, and then give up.
ACCEPT_WEIGHT = 4
MAX_GUESTS = 256  # Clients on the internal listener, known by a certificate that is no broker's.
CLIENT_SOCKETS_PER_SPARE = 16


class Listeners:
    def __init__(
        self, config: settings.BrokerConfig, host: Host, standing: Callable[[], Standing]
    ) -> None:
        self.member: Member | None = None
        self.config = config
        self.standing = standing
        self.accepted: dict[str, dict[Accepted, None]] = {}
        self.failed_logins: Counter[str] = Counter()  # Of TLS and SASL, by listener.
        self.most_sockets: int | None = None  # What the limit on open files leaves for clients.
        self.transport = Transport(config, host)
        self.peer_network = self.transport.peer_network
        self.pending_logins: dict[str, PendingLogins] = {}
        self.logins: dict[str, SaslService] = {}
        self._host = host
        self._scheduler = Scheduler(host.clock)
        self._accept_queues: dict[str, Queue] = {}
        self._login_queues: dict[str, Queue] = {}
        self._deriver = Deriver()
        self._listening: list[Listener] = []
        self._refusing: str | None = None  # The limit that the last connection met.
        self._guests: dict[Accepted, str | None] = {}  # With their subjects, the oldest first.

    async def listen(self, listener: settings.Listener) -> None:
        config, network, name = self.config, self._host.network, listener.name
        limit = config.socket_request_max_bytes
        self.accepted[name] = {}
        self.failed_logins[name] = 0
        self._accept_queues[name], self._login_queues[name] = Queue(), RankedQueue()
        capacity, internal = config.max_pending_logins, listener == config.internal_listener
        if internal:  # A broker must always get in.
            capacity = self._spare_sockets(min(capacity, MAX_INTERNAL_PENDING_LOGINS))
        self.pending_logins[name] = PendingLogins(
            self._host.clock, config.login_timeout_ms, capacity, refuses=not internal
        )
        if listener.security.sasl:
            self.logins[name] = self._sasl_service(listener)
            limit = listener.security.max_login_bytes
        elif internal:
            limit = max(limit, MIN_INTERNAL_FRAME_BYTES)
        try:
            if tls := self.transport.tls_by_listener.get(name):
                accept = partial(self._accept_tls, listener)
                listening = await network.listen_tls(listener.bind, accept, limit, tls)
            else:
                listening = await network.listen(
                    listener.bind, partial(self._accept, listener), limit
                )
        except OSError as error:
            problem = f"cannot listen on {listener.bind} ({listener.name}): {error.strerror}"
            raise OSError(error.errno, problem) from error
        listening.share = Share(self._scheduler, self._accept_queues[name])
        self._listening.append(listening)
        self.transport.watch_files()

    async def close_idle_connections(self) -> None:
        limit_ms = self.config.connections_max_idle_ms
        interval_ms = min(limit_ms / IDLE_CHECKS_PER_LIMIT, MAX_IDLE_CHECK_INTERVAL_MS)
        while True:
            await self._host.clock.sleep(interval_ms)
            for group in self.accepted.values():
                for accepted in group:
                    accepted.close_if_idle(interval_ms, limit_ms)

    def close(self) -> None:
        self.transport.close()
        for listening in self._listening:
            listening.close()
        for group in self.accepted.values():
            for accepted in group:
                accepted.connection.close()

    def note_failed_login(self, listener_name: str, peer_host: str, reason: str) -> None:
        self.failed_logins[listener_name] += 1
        logger.info("Refusing %s on %s: %s", peer_host, listener_name, reason)

    def add_guest(self, guest: Accepted, subject: str | None) -> None:
        """They must not crowd out the brokers. The subject that has the most gives way."""
        self._guests[guest] = subject
        if len(self._guests) > self._spare_sockets(MAX_GUESTS):
            ((busiest, _),) = Counter(self._guests.values()).most_common(1)
            next(each for each, its in self._guests.items() if its == busiest).dismiss()

    def forget(self, accepted: Accepted, listener_name: str) -> None:
        self.pending_logins[listener_name].leave(accepted)
        self.accepted[listener_name].pop(accepted, None)
        self._guests.pop(accepted, None)

    def _spare_sockets(self, wanted: int) -> int:
        """The internal listener lives on the few descriptors that logs and clients leave."""
        if self.most_sockets is None:
            return wanted
        return min(wanted, self.most_sockets // CLIENT_SOCKETS_PER_SPARE + 1)

    def _sasl_service(self, listener: settings.Listener) -> SaslService:
        member, cluster_id = self.member, self.standing().cluster_id
        assert member is not None
        assert cluster_id is not None
        mechanisms = dict(listener.security.sasl)
        return SaslService(
            mechanisms,
            listener.security.max_login_bytes,
            Accounts(member.view, cluster_id, mechanisms),
            self._deriver,
            self._host.clock,
            member.tasks,
            self.config.connection_failed_authentication_delay_ms,
            partial(self.note_failed_login, listener.name),
        )

    def _accept_tls(self, listener: settings.Listener, connection: SecureConnection) -> Accepted:
        accepted = self._accept(listener, connection)
        accepted.on_admitted = connection.admit
        connection.on_secured = lambda: accepted.on_secured(connection.peer_subject)
        connection.on_refused = lambda reason: self.note_failed_login(
            listener.name, connection.peer_host, f"TLS failed: {reason}"
        )
        return accepted

    def _accept(self, listener: settings.Listener, connection: Connection) -> Accepted:
        name, host = listener.name, connection.peer_host
        pending = self.pending_logins[name]
        share = Share(self._scheduler, self._login_queues[name], pending.rank_for(host))
        accepted = Accepted(self, listener, connection, share)
        reached = self._make_room(listener, host)
        if listener.security.tls or listener.security.sasl:
            if not (reached or pending.enter(accepted)):
                reached = "ottla.max.pending.logins"
        elif listener != self.config.internal_listener:
            accepted.leave_login_queue()
        if reached is None:
            self.accepted[name][accepted] = None
        else:
            if reached != self._refusing:
                logger.warning("Refusing connections on %s: %s is reached", name, reached)
            accepted.dismiss()
        self._refusing = reached
        return accepted

    def _make_room(self, listener: settings.Listener, host: str) -> str | None:
        """The limit that keeps a new connection out, if no pending login gives way to it."""
        config = self.member.settings.current if self.member else self.config
        limit = min(config.max_connections, self.most_sockets or config.max_connections)
        # Clients must not be able to crowd out the brokers, so the internal listener counts apart.
        internal = listener == config.internal_listener
        if internal:
            sharing, limit = [listener], max(limit, MIN_INTERNAL_CONNECTIONS)
        else:
            sharing = [each for each in config.client_listeners if each.name in self.accepted]
        accepts = self._accept_queues[listener.name]
        accepts.weight = ACCEPT_WEIGHT
        while True:
            excess = sum(len(self.accepted[each.name]) for each in sharing) - limit
            if excess >= 0:
                reached = "max.connections"
            elif not internal and self._memory_of(sharing) >= self._host.memory.admission_bytes:
                reached = "the memory for connections"
            else:
                return None
            accepts.weight = 1  # At a limit, accepting faster would only feed a flood.
            groups = (self.pending_logins[each.name] for each in sharing)
            if excess > 0 or not max(groups, key=lambda group: group.size).make_room_for(host):
                return reached

    def _memory_of(self, listeners: list[settings.Listener]) -> int:
        total_bytes = 0
        for listener in listeners:
            count, pending = len(self.accepted[listener.name]), self.pending_logins[listener.name]
            total_bytes += count * CONNECTION_BYTES + pending.size * HANDSHAKE_BYTES
            total_bytes += count * TLS_BYTES if listener.security.tls else 0
        return total_bytes
