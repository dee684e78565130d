"""Stands before a client's session on a SASL listener, and lets nothing by without a login."""

import asyncio
import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ottla.config.security import SaslSettings
from ottla.config.security_settings import PLAIN
from ottla.host.clock import Clock
from ottla.host.derivation import Deriver
from ottla.host.network import Part
from ottla.host.tasks import Tasks
from ottla.protocol.errors import ErrorCode
from ottla.protocol.frames import (
    MalformedFrame,
    RequestHeader,
    decode_request,
    decode_request_header,
    encode_response,
)
from ottla.protocol.messages.api_versions import ApiVersionsRequest
from ottla.protocol.messages.sasl_authenticate import (
    SaslAuthenticateRequest,
    SaslAuthenticateResponse,
)
from ottla.protocol.messages.sasl_handshake import SaslHandshakeRequest, SaslHandshakeResponse
from ottla.security.accounts import Account, Accounts
from ottla.security.exchanges import Exchange, start_exchange
from ottla.server.client_session import ClientSession

MAX_VERSION_REQUESTS = 4  # A client steps down from a version that is too new.

_HANDSHAKE_START = SaslHandshakeRequest.API_KEY.to_bytes(2)


@dataclass(frozen=True)
class SaslService:
    """What the logins on one listener share."""

    mechanisms: dict[str, SaslSettings]
    max_request_bytes: int
    accounts: Accounts
    deriver: Deriver
    clock: Clock
    tasks: Tasks
    failure_delay_ms: int
    on_failure: Callable[[str, str], None]  # Given the client's host and the reason.


class _State(enum.Enum):
    HANDSHAKE = enum.auto()
    TOKEN = enum.auto()
    BARE_TOKEN = enum.auto()  # After version 0 of the handshake, tokens have no header.
    LOGGED_IN = enum.auto()
    FAILED = enum.auto()


class SaslSession:
    _exchange: Exchange

    def __init__(
        self, service: SaslService, session: ClientSession, on_login: Callable[[], None]
    ) -> None:
        self._service = service
        self._session = session
        self._connection = session.connection
        self._on_login = on_login
        self._state = _State.HANDSHAKE
        self._mechanism = ""
        self._account: Account | None = None
        self._expires_at_ms: int | None = None
        self._version_requests = 0
        self._received_at_ms = self._checked_ms = 0
        self._checking: asyncio.Task[object] | None = None
        self._hanging_up: asyncio.TimerHandle | None = None

    @property
    def busy(self) -> bool:
        return self._session.busy

    @property
    def checking(self) -> bool:
        return self._checking is not None

    @property
    def checked_ms(self) -> int:
        """The time that checking its tokens has taken, the wait behind other logins included."""
        so_far_ms = self._service.clock.now_ms() - self._received_at_ms if self.checking else 0
        return self._checked_ms + so_far_ms

    def on_frame(self, frame: memoryview) -> bool:
        if self._state is _State.LOGGED_IN:
            if self._expires_at_ms is None:
                return self._session.on_frame(frame)
            if frame[:2] != _HANDSHAKE_START:
                if self._service.clock.now_ms() > self._expires_at_ms:
                    raise MalformedFrame("its login has expired (connections.max.reauth.ms)")
                return self._session.on_frame(frame)
        if self._state is _State.FAILED:
            return True
        # Replies keep their order, and a client that reads none gets no more of them.
        if self._checking is not None or self._session.busy or self._connection.queued_bytes:
            return False
        if len(frame) > self._service.max_request_bytes:  # A repeated login gets no more room.
            raise MalformedFrame("its login is larger than sasl.server.max.receive.size")
        self._received_at_ms = self._service.clock.now_ms()
        if self._state is _State.BARE_TOKEN:
            self._check_soon(bytes(frame), None)
            return True
        header, position = decode_request_header(frame)
        if self._state is _State.TOKEN:
            request = _expect(SaslAuthenticateRequest, header, frame, position)
            self._check_soon(bytes(request.auth_bytes), header)
        elif header.api_key == ApiVersionsRequest.API_KEY:
            if self._version_requests == MAX_VERSION_REQUESTS:
                raise MalformedFrame("it asks for versions again and again, and does not log in")
            taken = self._session.on_frame(frame)
            self._version_requests += taken
            return taken
        else:
            self._shake_hands(_expect(SaslHandshakeRequest, header, frame, position), header)
        return True

    def on_drained(self) -> None:
        self._session.on_drained()

    def on_closed(self) -> None:
        self._state = _State.FAILED
        for pending in (self._checking, self._hanging_up):
            if pending is not None:
                pending.cancel()
        self._forget_account()
        self._session.on_closed()

    def _shake_hands(self, request: SaslHandshakeRequest, header: RequestHeader) -> None:
        service = self._service
        # A repeated login keeps its mechanism.
        offered = [self._mechanism] if self._account else list(service.mechanisms)
        response = SaslHandshakeResponse(mechanisms=offered)
        if request.mechanism not in offered:
            response.error_code = ErrorCode.UNSUPPORTED_SASL_MECHANISM
            self._fail(f"it chose none of {', '.join(offered)}", _frame(response, header))
            return
        self._mechanism = request.mechanism
        deriver = service.deriver.with_rank(self._session.share.rank)
        self._exchange = start_exchange(request.mechanism, service.accounts, deriver)
        self._state = _State.TOKEN if header.version else _State.BARE_TOKEN
        self._connection.send(_frame(response, header))

    def _check_soon(self, token: bytes, header: RequestHeader | None) -> None:
        self._checking = self._service.tasks.spawn(self._check_in_turns(token, header))

    async def _check_in_turns(self, token: bytes, header: RequestHeader | None) -> None:
        await self._session.share.run_steps(self._check(token, header))

    async def _check(self, token: bytes, header: RequestHeader | None) -> None:
        try:
            answer = await self._exchange.answer(token)
            lifetime_ms = self._log_in() if self._exchange.proven else 0
        except ValueError:
            self._refuse(header)
        else:
            response = SaslAuthenticateResponse(auth_bytes=answer, session_lifetime_ms=lifetime_ms)
            bare = len(answer).to_bytes(4) + answer
            self._connection.send([bare] if header is None else _frame(response, header))
        self._checked_ms, self._checking = self.checked_ms, None
        self._connection.resume()

    def _log_in(self) -> int:
        service, account = self._service, self._exchange.account
        assert account is not None
        # It may have been deleted or changed since the exchange began.
        current = service.accounts.find(self._mechanism, account.user) == account
        same_user = self._account is None or self._account.user == account.user
        if not (account.exists and current and same_user):
            raise ValueError
        self._forget_account()
        self._account, self._state = account, _State.LOGGED_IN
        service.accounts.watch(account, self._hang_up)
        self._session.principal = f"User:{account.user}"
        lifetime_ms = service.mechanisms[self._mechanism].max_reauth_ms
        self._expires_at_ms = service.clock.now_ms() + lifetime_ms if lifetime_ms else None
        self._on_login()
        return lifetime_ms

    def _refuse(self, header: RequestHeader | None) -> None:
        """In Kafka's words, which are the same whatever was wrong."""
        if self._mechanism == PLAIN:
            message = "Authentication failed: Invalid username or password"
        else:
            message = (
                f"Authentication failed during {'re-' if self._account else ''}authentication "
                f"due to invalid credentials with SASL mechanism {self._mechanism}"
            )
        response = SaslAuthenticateResponse(
            error_code=ErrorCode.SASL_AUTHENTICATION_FAILED, error_message=message
        )
        # A name that is nobody's stays out of the log: it may be a password in the wrong field.
        claimed = self._exchange.account
        who = repr(claimed.user) if claimed and claimed.exists else "an unknown user"
        reply = None if header is None else _frame(response, header)
        self._fail(f"{self._mechanism} failed for {who}", reply)

    def _fail(self, reason: str, reply: list[Part] | None) -> None:
        def hang_up() -> None:
            if reply is not None:
                self._connection.send(reply)
            self._connection.close()

        service, self._state = self._service, _State.FAILED
        service.on_failure(self._connection.peer_host, reason)
        # Counted from the request, so that the time taken says nothing about the user.
        delay_ms = self._received_at_ms + service.failure_delay_ms - service.clock.now_ms()
        self._hanging_up = service.clock.call_later(max(0, delay_ms), hang_up)

    def _hang_up(self) -> None:
        self._state = _State.FAILED
        self._session.share.run(self._connection.close)  # The user may have thousands.

    def _forget_account(self) -> None:
        if self._account is not None:
            self._service.accounts.unwatch(self._account, self._hang_up)


def _expect(
    request_type: type[Any], header: RequestHeader, frame: memoryview, position: int
) -> Any:
    if header.api_key != request_type.API_KEY or header.version not in request_type.VERSIONS:
        raise MalformedFrame(f"it has not logged in: {request_type.__name__} was due")
    return decode_request(request_type, header.version, frame, position)


def _frame(response: object, header: RequestHeader) -> list[Part]:
    return encode_response(response, header.version, header.correlation_id)
