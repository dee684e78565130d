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
        self.memory_bytes = 0
        self._parts: deque[Part | memoryview] = deque()
        self._sent_of_range = 0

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
            if self.total_bytes < stop_at_bytes:
                raise BlockingIOError
            first = self._parts[0]
            if isinstance(first, IN_MEMORY):
                self._send_bytes(sock)
            else:
                self._send_range(sock, first)

    def clear(self) -> None:
        for part in self._parts:
            if not isinstance(part, IN_MEMORY):
                part.release()
        self._parts.clear()
        self.total_bytes = self.memory_bytes = 0

    def _send_bytes(self, sock: socket.socket) -> None:
        run: list[bytes | bytearray | memoryview] = []
        for part in self._parts:
            if not isinstance(part, IN_MEMORY) or len(run) == MAX_PARTS_PER_CALL:
                break
            run.append(part)
        sent = sock.sendmsg(run, (), MORE_FOLLOWS if len(run) < len(self._parts) else 0)
        self.total_bytes -= sent
        self.memory_bytes -= sent
        for part in run:
            if sent < len(part):
                self._parts[0] = memoryview(part)[sent:]
                raise BlockingIOError
            sent -= len(part)
            self._parts.popleft()

    def _send_range(self, sock: socket.socket, part: FileRange) -> None:
        done = self._sent_of_range
        # Other records may stand where a truncated range was.
        sent = part.valid and os.sendfile(
            sock.fileno(), part.fileno(), part.position + done, len(part) - done
        )
        if not sent:
            raise ConnectionAbortedError("a queued file range was truncated")
        self.total_bytes -= sent
        self._sent_of_range += sent
        if self._sent_of_range < len(part):
            raise BlockingIOError
        self._sent_of_range = 0
        self._parts.popleft()
        part.release()
