"""Talking to whichever broker of a cluster answers."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from ottla.client.connection import KafkaConnection
from ottla.client.security import OPEN, ClientSecurity
from ottla.host.clock import Clock
from ottla.host.network import Address, Network
from ottla.protocol.errors import ApiError, ErrorCode

T = TypeVar("T")

CONNECT_TIMEOUT_MS = 5_000
ATTEMPT_TIMEOUT_MS = 15_000
FIRST_PAUSE_MS = 50
LONGEST_PAUSE_MS = 1_000

# Retriable for a producer or a consumer. To an administrator they are the answer.
_FINAL = {
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.ELECTION_NOT_NEEDED,
    ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE,
    ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE,
}


class AnyBroker:
    """Stays with one broker, so that a read sees the write before it, until that one fails."""

    def __init__(
        self,
        network: Network,
        clock: Clock,
        addresses: Sequence[Address],
        security: ClientSecurity = OPEN,
    ) -> None:
        if not addresses:
            raise ValueError("there is no bootstrap address")
        self._network = network
        self._clock = clock
        self._security = security
        self._addresses = list(addresses)
        self._connection: KafkaConnection | None = None
        self._connecting = asyncio.Lock()

    async def connect(self) -> KafkaConnection:
        """Try each address once, unless connected. The OSError says how each one failed."""
        async with self._connecting:
            if self._connection is None or self._connection.closed:
                self._connection = await self._open_next()
            return self._connection

    async def call(self, attempt: Callable[[KafkaConnection], Awaitable[T]], timeout_ms: int) -> T:
        """Repeat `attempt` until it succeeds or fails for good. Out of time, raise its error."""
        failure: ApiError | OSError = TimeoutError(f"no answer within {timeout_ms / 1000:g} s")
        deadline = self._clock.timeout(timeout_ms)
        pause_ms = FIRST_PAUSE_MS
        try:
            async with deadline:
                while True:
                    try:
                        return await self._try(attempt)
                    except ApiError as error:
                        if not may_pass(error):
                            raise
                        failure = error
                    except PermissionError:
                        raise
                    except OSError as error:
                        failure = error
                    await self._clock.sleep(pause_ms)
                    pause_ms = min(2 * pause_ms, LONGEST_PAUSE_MS)
        except TimeoutError:
            raise failure from None

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    async def _try(self, attempt: Callable[[KafkaConnection], Awaitable[T]]) -> T:
        connection = await self.connect()
        try:
            async with self._clock.timeout(ATTEMPT_TIMEOUT_MS):
                return await attempt(connection)
        except OSError as error:
            connection.close()
            raise ConnectionError(f"{connection.address}: {_reason(error)}") from error
        except ApiError as error:
            if may_pass(error):
                connection.close()  # This broker may be the one that is cut off.
            raise
        except asyncio.CancelledError:
            connection.close()  # Or the next call would queue behind the same silence.
            raise

    async def _open_next(self) -> KafkaConnection:
        failures, all_refused = [], True
        for _ in range(len(self._addresses)):
            address = self._addresses.pop(0)
            self._addresses.append(address)
            try:
                async with self._clock.timeout(CONNECT_TIMEOUT_MS):
                    return await KafkaConnection.open(
                        self._network, address, security=self._security
                    )
            except OSError as error:
                failures.append(f"{address} ({_reason(error)})")
                all_refused &= isinstance(error, PermissionError)
        failure = PermissionError if all_refused else ConnectionError
        raise failure(f"cannot reach {', '.join(failures)}")


def may_pass(outcome: object) -> bool:
    """Whether it is an error that asking again may cure."""
    return isinstance(outcome, ApiError) and outcome.code.retriable and outcome.code not in _FINAL


def _reason(error: OSError) -> str:
    # asyncio words its own errors as "Connect call failed", which hides the cause.
    if error.errno is not None and error.errno > 0:
        return os.strerror(error.errno)
    return error.strerror or str(error) or "no answer"
