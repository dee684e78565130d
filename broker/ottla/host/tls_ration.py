"""Limits the TLS records that a client may send before it has been admitted.

Key updates and the like cost CPU and carry no bytes of a frame, so no other limit sees them.
"""

import socket
from contextlib import suppress

MAX_RECORDS = 256  # A handshake and a login take a few dozen.

_HEADER_BYTES = 5
_LENGTH_AT = 3


class Ration:
    def __init__(self) -> None:
        self._records_left = MAX_RECORDS
        self._header = b""
        self._body_bytes_left = 0

    def receive(self, sock: socket.socket, most_bytes: int) -> bytes:
        """Never past the end of a record, since that one may admit the client. Empty at the end."""
        if self._body_bytes_left:
            return self._receive_body(sock, most_bytes)
        data = sock.recv(_HEADER_BYTES - len(self._header))
        self._header += data
        if len(self._header) == _HEADER_BYTES:
            self._body_bytes_left, self._header = int.from_bytes(self._header[_LENGTH_AT:]), b""
            self._records_left -= 1
            with suppress(BlockingIOError):
                data += self._receive_body(sock, most_bytes - len(data))
        return data if self._records_left >= 0 else b""

    def _receive_body(self, sock: socket.socket, most_bytes: int) -> bytes:
        data = sock.recv(min(self._body_bytes_left, most_bytes))
        self._body_bytes_left -= len(data)
        return data
