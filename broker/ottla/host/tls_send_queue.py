"""What a connection under TLS has yet to send, encrypted a record at a time."""

import os
import socket
import ssl

from ottla.host.disk import FileRange
from ottla.host.send_queue import IN_MEMORY, MORE_FOLLOWS, SendQueue

RECORD_BYTES = 16 << 10
SMALL_RECORD_BYTES = 4 << 10
SLICE_BYTES = 8 * RECORD_BYTES  # Read from a file at once.
MAX_SEALED_BYTES_PER_TURN = 2 << 20


class TlsSendQueue(SendQueue):
    """Reads file ranges a slice at a time, and joins small parts.

    What the socket does not take of a slice is read again later: a slow reader holds one record.
    """

    def __init__(self, output: ssl.MemoryBIO) -> None:
        super().__init__()
        self.record_bytes = SMALL_RECORD_BYTES
        self.tls: ssl.SSLObject | None = None  # Set once the handshake is done.
        self._output = output
        self._sealed = b""

    def send_to(self, sock: socket.socket) -> None:
        assert self.tls is not None
        self.send_sealed(sock)
        stop_at_bytes, record_bytes = (
            self.total_bytes - MAX_SEALED_BYTES_PER_TURN,
            self.record_bytes,
        )
        while self.total_bytes:
            if self.total_bytes < stop_at_bytes:
                raise BlockingIOError
            unsent = self._next_slice()
            while unsent:
                taken = self.tls.write(unsent[:record_bytes])
                unsent = unsent[taken:]
                self._advance(taken)
                self.send_sealed(sock, MORE_FOLLOWS if self.total_bytes else 0)
        self.clear()  # Of empty parts.

    def send_sealed(self, sock: socket.socket, flags: int = 0) -> None:
        """Send only what OpenSSL has written, or raise BlockingIOError."""
        if written := self._output.pending:
            self._sealed += self._output.read()
            self.total_bytes += written
        if self._sealed:
            sent = sock.send(self._sealed, flags)
            self._sealed = self._sealed[sent:]
            self.total_bytes -= sent
            if self._sealed:
                raise BlockingIOError

    def clear(self) -> None:
        super().clear()
        self._sealed = b""

    def _next_slice(self) -> memoryview:
        pieces: list[bytes | memoryview] = []
        size, start = 0, self._sent_of_first
        for part in self._parts:
            # Beside other pieces, only as much is copied as fills the record.
            end = min(len(part), start + (RECORD_BYTES - size if size else SLICE_BYTES))
            if isinstance(part, IN_MEMORY):
                pieces.append(memoryview(part)[start:end])
            else:
                pieces.append(_read(part, start, end))
            size, start = size + end - start, 0
            if size >= RECORD_BYTES:
                break
        return memoryview(pieces[0] if len(pieces) == 1 else b"".join(pieces))


def _read(part: FileRange, start: int, end: int) -> bytes:
    # Other records may stand where a truncated range was.
    data = os.pread(part.fileno(), end - start, part.position + start) if part.valid else b""
    if len(data) < end - start:
        raise ConnectionAbortedError("a queued file range was truncated")
    return data
