"""TLS 1.2's requests to shake hands again (RFC 5246, 7.4.1.2), which `ssl` has no call to send."""

import hmac
import itertools
import socket
import ssl

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests.harness.waiting import DEADLINE_S

_HANDSHAKE, _DATA = 22, 23
_CLIENT_HELLO = bytes([1, 0, 0, 0])  # It is refused unread, so it needs no body.
_SERVER_RANDOM = slice(11, 43)  # After the headers of the first record and message, and a version.


class Renegotiator:
    """Writes the records itself, from the end of the handshake on."""

    def __init__(self, address, context, key_log):
        context.keylog_filename = key_log
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers("ECDHE+AES128+AESGCM")
        self._socket = socket.create_connection(address, DEADLINE_S)
        server_random = self._shake_hands(context, address.host)[_SERVER_RANDOM]
        client_random, secret = map(bytes.fromhex, key_log.read_text().split()[-2:])
        keys = _expand(secret, b"key expansion" + server_random + client_random)
        self._cipher, self._salt = AESGCM(keys[:16]), keys[32:36]
        self._sequence = itertools.count(1)  # The first record under these keys said Finished.

    def close(self):
        self._socket.close()

    def send(self, attempts, data):
        records = [self._seal(_HANDSHAKE, _CLIENT_HELLO) for _ in range(attempts)]
        self._socket.sendall(b"".join(records) + self._seal(_DATA, data))

    def _shake_hands(self, context, host):
        """Returns all that the server sent."""
        incoming, outgoing, heard = ssl.MemoryBIO(), ssl.MemoryBIO(), b""
        tls = context.wrap_bio(incoming, outgoing, server_hostname=host)
        while True:
            try:
                tls.do_handshake()
                return heard
            except ssl.SSLWantReadError:
                self._socket.sendall(outgoing.read())
                data = self._socket.recv(1 << 16)
                assert data, "the server closed the connection"
                incoming.write(data)
                heard += data

    def _seal(self, kind, content):
        sequence, start = next(self._sequence).to_bytes(8), bytes([kind, 3, 3])
        covered = sequence + start + len(content).to_bytes(2)
        body = sequence + self._cipher.encrypt(self._salt + sequence, content, covered)
        return start + len(body).to_bytes(2) + body


def _expand(secret, seed):
    first = hmac.digest(secret, seed, "sha256")
    second = hmac.digest(secret, first, "sha256")
    return b"".join(hmac.digest(secret, each + seed, "sha256") for each in (first, second))
