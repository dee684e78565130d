"""A connection under TLS.

We read the socket, and OpenSSL works in memory. Left to itself it makes two system calls for each
record, of which librdkafka sends dozens for a batch. And under a stream of key updates it would
never return.
"""

import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from ottla.host.network import Receiver
from ottla.host.socket_connection import Shared, SocketConnection
from ottla.host.tls import Tls, explain
from ottla.host.tls_ration import Ration
from ottla.host.tls_send_queue import RECORD_BYTES, SMALL_RECORD_BYTES, TlsSendQueue

# OpenSSL's buffers keep the size of the most that they were given at once. So a client gets small
# chunks and records until it needs large ones, and for good if the memory for those is taken.
CHUNK_BYTES = 2 * RECORD_BYTES
MAX_DISCARDED_BYTES = 64 << 10


class TlsConnection(SocketConnection):
    _outgoing: TlsSendQueue

    def __init__(
        self,
        sock: socket.socket,
        peer_host: str,
        shared: Shared,
        max_frame_bytes: int,
        tls: Tls,
    ) -> None:
        """Raises OSError, having closed the socket."""
        self._input, self._output = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._context = tls.context
        if not tls.serving:
            try:
                self._tls = self._wrap(peer_host.removesuffix("."))
            except ValueError as error:
                sock.close()
                raise socket.gaierror(f"{peer_host!r} is not a host name") from error
        super().__init__(sock, peer_host, shared, max_frame_bytes)
        self.peer_subject: str | None = None
        self.on_secured: Callable[[], None] = lambda: None
        self.on_refused: Callable[[str], None] = lambda reason: None
        self._outgoing = TlsSendQueue(self._output)
        self._ration = Ration() if tls.serving else None
        self._serving = tls.serving
        self._chunk_bytes = SMALL_RECORD_BYTES
        self._has_bulk_slot = False
        self._secured = self._ended = self._rest_due = self._amid_record = False
        self._discarded_bytes: int | None = None  # A number once the handshake has failed.

    @cached_property
    def _tls(self) -> ssl.SSLObject:
        """Not made before the client speaks, so that a silent connection costs little."""
        return self._wrap(None)

    def _wrap(self, host_name: str | None) -> ssl.SSLObject:
        return self._context.wrap_bio(self._input, self._output, host_name is None, host_name)

    def start(self, receiver: Receiver) -> None:
        super().start(receiver)
        if not self._serving:
            self._loop.call_soon(self._shake_hands)

    def admit(self) -> None:
        self._ration = None

    def _tell_closed(self) -> None:
        super()._tell_closed()
        del self.on_secured, self.on_refused
        # Work that is still queued may keep this object for long.
        self.__dict__.pop("_tls", None)
        self._outgoing.tls = None
        if self._has_bulk_slot:
            self._bulk_tls_slots.release()

    def _enlarge_buffers(self) -> None:
        if self._claim is not None:
            self._has_bulk_slot = not self._ration and self._bulk_tls_slots.acquire(blocking=False)
        if self._has_bulk_slot or self._claim is None:
            self._chunk_bytes, self._outgoing.record_bytes = CHUNK_BYTES, RECORD_BYTES

    def _finish(self) -> None:
        if self._secured:
            super()._finish()
            with suppress(ssl.SSLWantReadError):  # The other side's farewell is not waited for.
                self._tls.unwrap()
            self._outgoing.send_sealed(self._socket)

    def _shake_hands(self) -> None:
        if self._closed or self._secured or self._discarded_bytes is not None:
            return
        try:
            self._tls.do_handshake()
            if certificate := self._tls.getpeercert(binary_form=True):
                from ottla.host.certificates import subject_of

                self.peer_subject = subject_of(certificate)
        except ssl.SSLWantReadError:
            self._send_handshake()
        except ssl.SSLError as error:
            self._fail_handshake(error)
        except ValueError as error:
            self.on_refused(f"its certificate is refused: {error}")
            self.close()
        else:
            self._send_handshake()
            # Before the queue, so that whoever closes the connection here has sent it nothing.
            if not self._closed:
                self.on_secured()
            if not self._closed:
                self._secured, self._outgoing.tls = True, self._tls
                self._flush()

    def _send_handshake(self) -> None:
        try:
            self._outgoing.send_sealed(self._socket)
        except BlockingIOError:
            self._watch_writes(True)
        except OSError:
            self.close()
        else:
            self._watch_writes(False)

    def _fail_handshake(self, error: ssl.SSLError) -> None:
        with suppress(OSError):
            self._outgoing.send_sealed(self._socket)
        refused = not isinstance(error, ssl.SSLZeroReturnError)
        if refused:
            self.on_refused(explain(error))
        if not (refused and self._serving):
            self.close()
        elif not self._closed:
            # Closing with bytes unread resets the connection, and the client would miss the alert
            # that says why. Whoever accepted it limits how long this takes.
            self._discarded_bytes = 0
            self._watch_writes(False)
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_WR)

    def _discard(self, discarded_bytes: int) -> None:
        try:
            count = self._socket.recv_into(self._buffers.shared)
        except BlockingIOError:
            return
        except OSError:
            count = 0
        self._discarded_bytes = discarded_bytes + count
        if not count or self._discarded_bytes > MAX_DISCARDED_BYTES:
            self.close()

    def _read(self) -> None:
        if self._secured:
            super()._read()
            self._read_rest_soon()
        elif self._discarded_bytes is not None:
            self._discard(self._discarded_bytes)
        elif self._receive():
            self._shake_hands()
            self._read_rest_soon()
        elif self._ended:
            self.close()  # It just went away, as a port scan or a health check does.

    def _offer_again(self) -> None:
        super()._offer_again()
        self._read_rest_soon()

    def _flush(self) -> None:
        if self._secured:
            if self._chunk_bytes < CHUNK_BYTES and self._outgoing.total_bytes > CHUNK_BYTES:
                self._enlarge_buffers()
            super()._flush()
        else:
            self._flush_due = False
            self._shake_hands()

    def _read_into(self, room: memoryview) -> int:
        filled, received_bytes = self._decrypt(room, 0), 0
        while filled < len(room) and not self._ended:
            if self._chunk_bytes < CHUNK_BYTES and filled > SMALL_RECORD_BYTES:
                self._enlarge_buffers()
            received = self._receive()
            received_bytes += received
            filled = self._decrypt(room, filled)
            # Records that carry little must not keep other connections from their turn.
            if received < self._chunk_bytes or received_bytes > RECORD_BYTES + 4 * filled:
                break
        if not (filled or self._ended):
            raise BlockingIOError
        return filled

    def _receive(self) -> int:
        """Hand OpenSSL some of what the socket has, and say how much."""
        try:
            data = (
                self._ration.receive(self._socket, self._chunk_bytes)
                if self._ration
                else self._socket.recv(self._chunk_bytes)
            )
        except BlockingIOError:
            return 0
        except OSError:
            data = b""
        self._ended = not data
        return self._input.write(data)

    def _decrypt(self, room: memoryview, filled: int) -> int:
        # Given a buffer, it returns a count, which its annotations do not say.
        read: Callable[..., Any] = self._tls.read
        size, unread = len(room), self._input
        if unread.pending:
            self._amid_record = False
        try:
            while filled < size and not self._ended and (unread.pending or self._tls.pending()):
                count = read(size - filled, room[filled:])
                filled += count
                self._ended = not count
        except ssl.SSLWantReadError:
            self._amid_record = True
        except ssl.SSLError as error:
            self._ended = True
            # In TLS 1.3 a client has finished its handshake when it hears that it is refused.
            if not self._serving and not isinstance(error, ssl.SSLZeroReturnError):
                self.on_refused(explain(error))
        # Each attempt to renegotiate is refused with an alert, which waits for the next reply.
        self._ended |= self._output.pending > RECORD_BYTES
        return filled

    def _bytes_due(self) -> int:
        if self._input.pending or self._tls.pending():
            return 0
        # A record is longer than what it carries, but OpenSSL may hold nearly all of one already.
        return super()._bytes_due() - (RECORD_BYTES if self._amid_record else 0)

    def _read_rest_soon(self) -> None:
        """The loop knows nothing of what has left the socket and has not been handed over."""
        paused = self._declined or self._awaits_memory
        if self._closed or paused or self._rest_due or not self._secured:
            return
        if self._ended or self._input.pending or self._tls.pending():
            self._rest_due = True
            self._loop.call_soon(self._read_rest)

    def _read_rest(self) -> None:
        self._rest_due = False
        if not (self._closed or self._read_due):
            self._on_readable()
