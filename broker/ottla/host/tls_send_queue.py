"""What a connection under TLS has yet to send, encrypted a record at a time."""

import os
import socket
import ssl

from ottla.host.disk import FileRange
from ottla.host.send_queue import IN_MEMORY, MORE_FOLLOWS, SendQueue

RECORD_BYTES = 16 << 10
SLICE_BYTES = 8 * RECORD_BYTES  # All that a slow reader holds of a file's bytes.
MAX_SEALED_BYTES_PER_TURN = 2 << 20


class TlsSendQueue(SendQueue):
    """Reads file ranges a slice at a time, when the socket has room, and joins small parts."""

    def __init__(self, tls: ssl.SSLObject, output: ssl.MemoryBIO) -> None:
        super().__init__()
        self._tls = tls
        self._output = output
        self._slice = memoryview(b"")
        self._sealed = b""

    def send_to(self, sock: socket.socket) -> None:
        self.send_sealed(sock)
        stop_at_bytes = self.total_bytes - MAX_SEALED_BYTES_PER_TURN
        while self.total_bytes:
            if self.total_bytes < stop_at_bytes:
                raise BlockingIOError
            if not self._slice:
                self._slice = self._next_slice()
            taken = self._tls.write(self._slice[:RECORD_BYTES])
            self._slice = self._slice[taken:] or memoryview(b"")
            self.total_bytes -= taken
            self.memory_bytes -= taken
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
        self._slice, self._sealed = memoryview(b""), b""

    def _next_slice(self) -> memoryview:
        pieces: list[bytes | memoryview] = []
        size = 0
        while self._parts and size < RECORD_BYTES:
            part = self._parts[0]
            if isinstance(part, IN_MEMORY):
                # Beside other pieces, only as much is copied as fills the record.
                pieces.append(self._take(memoryview(part), RECORD_BYTES - size if size else None))
            else:
                pieces.append(self._read(part, RECORD_BYTES - size if size else SLICE_BYTES))
            size += len(pieces[-1])
        return memoryview(pieces[0] if len(pieces) == 1 else b"".join(pieces))

    def _take(self, part: memoryview, limit: int | None) -> memoryview:
        if limit is None or len(part) <= limit:
            self._parts.popleft()
        else:
            self._parts[0] = part[limit:]
        return part[:limit]

    def _read(self, part: FileRange, limit: int) -> bytes:
        done = self._sent_of_range
        wanted = min(limit, len(part) - done)
        # Other records may stand where a truncated range was.
        data = os.pread(part.fileno(), wanted, part.position + done) if part.valid else b""
        if len(data) < wanted:
            raise ConnectionAbortedError("a queued file range was truncated")
        self.memory_bytes += wanted
        self._sent_of_range += wanted
        if self._sent_of_range == len(part):
            self._sent_of_range = 0
            self._parts.popleft()
            part.release()
        return data
