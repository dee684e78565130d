"""The wire client's connection, under TLS and with a login."""

import secrets
from unittest import mock

from ottla.protocol import scram
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from ottla.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from ottla.protocol.messages.sasl_handshake import SaslHandshakeRequest
from tests.harness.wire import Connection

PLAIN, SHA_256, SHA_512 = MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
NO_TOPICS = MetadataRequest(topics=[])


class SecureConnection(Connection):
    def __init__(self, address, context=None, client_id="wire"):
        super().__init__(address, client_id)
        if context is not None:
            self._socket = context.wrap_socket(self._socket, server_hostname=address.host)

    @property
    def tls_version(self):
        return self._socket.version()

    def is_closed_by_broker(self):
        try:
            return self._socket.recv(1) == b""
        except ConnectionResetError:
            return True

    def send_together(self, *requests):
        """In one write, which succeeds even if the broker hangs up on the first."""
        frames = []
        with mock.patch.object(self, "send_bytes", frames.append):
            for request in requests:
                self.send(request)
        self.send_bytes(b"".join(frames))

    def is_served(self):
        try:
            return bool(self.request(NO_TOPICS).brokers)
        except ConnectionError:
            return False

    def may_see(self, topic_name):
        request = MetadataRequest(
            topics=[MetadataRequestTopic(name=topic_name)], allow_auto_topic_creation=False
        )
        (topic,) = self.request(request).topics
        return topic.error_code != ErrorCode.TOPIC_AUTHORIZATION_FAILED

    def choose(self, mechanism, version=None):
        return self.request(SaslHandshakeRequest(mechanism=mechanism), version)

    def send_token(self, token, version=None):
        return self.request(SaslAuthenticateRequest(auth_bytes=token), version)

    def try_login(self, mechanism, user, password, version=None):
        """The broker's last answer."""
        assert self.choose(mechanism).error_code == ErrorCode.NONE
        answers = []

        def exchange(token):
            answers.append(self.send_token(token, version))
            return None if answers[-1].error_code else bytes(answers[-1].auth_bytes)

        trade_tokens(exchange, mechanism, user, password)
        return answers[-1]

    def log_in(self, mechanism, user, password):
        answer = self.try_login(mechanism, user, password)
        assert answer.error_code == ErrorCode.NONE, answer
        return self


def trade_tokens(exchange, mechanism, user, password):
    """`exchange` sends a token, and returns the broker's, or None once it has refused."""
    if mechanism == PLAIN:
        exchange(f"\0{user}\0{password}".encode())
        return
    mine = scram_exchange(mechanism, user, password)
    if (challenge := exchange(mine.first())) and (signature := exchange(mine.final(challenge))):
        mine.verify(signature)


def scram_exchange(mechanism, user, password):
    nonce = secrets.token_hex(16).encode()
    return scram.ClientExchange(scram.MECHANISMS[mechanism], user, password, nonce)
