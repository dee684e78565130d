"""What a socket has yet to send: bytes and file ranges, in order."""

import os
import socket
from collections import deque
from collections.abc import Sequence

from ottla.host.disk import FileRange
from ottla.host.network import Part

MAX_PARTS_PER_CALL = 512  # Below IOV_MAX.
MAX_BYTES_PER_TURN = 4 << 20  # A fast reader never lets the socket fill.
MORE_FOLLOWS = getattr(socket, "MSG_MORE", 0)
IN_MEMORY = (bytes, bytearray, memoryview)


class SendQueue:
    def __init__(self) -> None:
        self.total_bytes = 0
        self.memory_bytes = 0  # A part counts in full until all of it is sent.
        self._parts: deque[Part] = deque()
        self._sent_of_first = 0

    def extend(self, parts: Sequence[Part]) -> None:
        for part in parts:
            self._parts.append(part)
            self.total_bytes += len(part)
            if isinstance(part, IN_MEMORY):
                self.memory_bytes += len(part)

    def send_to(self, sock: socket.socket) -> None:
        """Send everything, or raise BlockingIOError when the socket is full or the turn is over."""
        stop_at_bytes = self.total_bytes - MAX_BYTES_PER_TURN
        while self._parts:
            first = self._parts[0]
            if isinstance(first, IN_MEMORY):
                self._send_bytes(sock)
            else:
                self._send_range(sock, first)
            if self._sent_of_first or 0 < self.total_bytes < stop_at_bytes:
                raise BlockingIOError

    def clear(self) -> None:
        for part in self._parts:
            if not isinstance(part, IN_MEMORY):
                part.release()
        self._parts.clear()
        self.total_bytes = self.memory_bytes = self._sent_of_first = 0

    def _advance(self, sent: int) -> None:
        self.total_bytes -= sent
        parts, sent = self._parts, self._sent_of_first + sent
        while parts and (size := len(parts[0])) <= sent:
            sent -= size
            if isinstance(part := parts.popleft(), IN_MEMORY):
                self.memory_bytes -= size
            else:
                part.release()
        self._sent_of_first = sent

    def _send_bytes(self, sock: socket.socket) -> None:
        run: list[bytes | bytearray | memoryview] = []
        for part in self._parts:
            if not isinstance(part, IN_MEMORY) or len(run) == MAX_PARTS_PER_CALL:
                break
            run.append(part)
        if self._sent_of_first:
            run[0] = memoryview(run[0])[self._sent_of_first :]
        self._advance(sock.sendmsg(run, (), MORE_FOLLOWS if len(run) < len(self._parts) else 0))

    def _send_range(self, sock: socket.socket, part: FileRange) -> None:
        done = self._sent_of_first
        # Other records may stand where a truncated range was.
        sent = part.valid and os.sendfile(
            sock.fileno(), part.fileno(), part.position + done, len(part) - done
        )
        if not sent:
            raise ConnectionAbortedError("a queued file range was truncated")
        self._advance(sent)
