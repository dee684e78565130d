"""Getting requests to the right broker, and asking again for the items that may yet succeed."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Self, TypeAlias, TypeVar

from ottla.client.admin.outcomes import check
from ottla.client.bootstrap import (
    ATTEMPT_TIMEOUT_MS,
    FIRST_PAUSE_MS,
    LONGEST_PAUSE_MS,
    AnyBroker,
    may_pass,
)
from ottla.client.connection import KafkaConnection
from ottla.client.security import OPEN, ClientSecurity
from ottla.host.clock import Clock
from ottla.host.network import Address, Network
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.metadata import MetadataRequest

K = TypeVar("K")
V = TypeVar("V")

# One request about some items, and what it answered for each.
Ask: TypeAlias = Callable[[KafkaConnection, list[K]], Awaitable[Mapping[K, V | ApiError]]]

DEFAULT_TIMEOUT_MS = 30_000
BROKER_TIMEOUT_MS = 10_000  # Below the limit of one attempt, so that the broker can say why.
ITEMS_PER_REQUEST = 500

_LEFT_OUT = "the broker's answer leaves it out"


class Router:
    def __init__(
        self,
        network: Network,
        clock: Clock,
        bootstrap: Sequence[Address],
        timeout_ms: int = DEFAULT_TIMEOUT_MS,
        security: ClientSecurity = OPEN,
    ) -> None:
        self.login = security.login
        self._clock = clock
        self._timeout_ms = timeout_ms
        self._reach = partial(AnyBroker, network, clock, security=security)
        self._any = self._reach(bootstrap)
        self._particular: dict[Address, AnyBroker] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    async def connect(self) -> None:
        """For callers that would sooner fail at once than wait for a cluster to come up."""
        broker = await self._any.connect()
        try:
            # A listener that wants a login answers the greeting, and hangs up at the next request.
            async with self._clock.timeout(ATTEMPT_TIMEOUT_MS):
                await broker.request(MetadataRequest(topics=[]))
        except ConnectionResetError:
            raise ConnectionResetError(f"{broker.address} hung up after its greeting") from None
        except TimeoutError:
            raise TimeoutError(f"no answer from {broker.address}") from None

    def close(self) -> None:
        for broker in (self._any, *self._particular.values()):
            broker.close()

    async def _ask(self, attempt: Callable[[KafkaConnection], Awaitable[V]]) -> V:
        return await self._any.call(attempt, self._timeout_ms)

    async def _ask_about(self, items: Iterable[K], ask: Ask[K, V]) -> dict[K, V | ApiError]:
        """Put the items to any broker."""

        async def one_round(pending: list[K], timeout_ms: int) -> Mapping[K, V | ApiError]:
            answers = await self._any.call(lambda broker: ask(broker, pending), timeout_ms)
            if any(map(may_pass, answers.values())):
                self._any.close()  # This broker may be the one that is cut off.
            return answers

        return await self._settle(items, one_round)

    async def _ask_owners(
        self, items: Iterable[K], locate: Ask[K, Address], ask: Ask[K, V]
    ) -> dict[K, V | ApiError]:
        """Put each item to the broker that `locate` names: its leader, or its coordinator."""

        async def one_round(pending: list[K], timeout_ms: int) -> Mapping[K, V | ApiError]:
            owners = await self._any.call(lambda broker: locate(broker, pending), timeout_ms)
            answers: dict[K, V | ApiError] = {}
            shares: dict[Address, list[K]] = {}
            for item, owner in owners.items():
                if isinstance(owner, ApiError):
                    answers[item] = owner
                else:
                    shares.setdefault(owner, []).append(item)
            asking = (self._ask_at(*share, ask, timeout_ms) for share in shares.items())
            for some in await asyncio.gather(*asking):
                answers.update(some)
            return answers

        return await self._settle(items, one_round)

    async def _ask_brokers(
        self, broker_ids: Iterable[int] | None, ask: Callable[[KafkaConnection], Awaitable[V]]
    ) -> dict[int, V | ApiError]:
        """Put one question to each of these brokers, or to each live one."""

        async def locate(broker: KafkaConnection, ids: list[int]) -> dict[int, Address | ApiError]:
            live = await _live_brokers(broker)
            return {
                each: live.get(each)
                or ApiError(ErrorCode.BROKER_NOT_AVAILABLE, f"broker {each} is not live")
                for each in ids
            }

        async def ask_one(broker: KafkaConnection, ids: list[int]) -> dict[int, V]:
            return dict.fromkeys(ids, await ask(broker))

        if broker_ids is None:
            broker_ids = sorted(await self._ask(_live_brokers))
        return await self._ask_owners(broker_ids, locate, ask_one)

    async def _ask_at(
        self, address: Address, items: list[K], ask: Ask[K, V], timeout_ms: int
    ) -> Mapping[K, V | ApiError]:
        if address not in self._particular:
            self._particular[address] = self._reach([address])
        broker = self._particular[address]
        try:
            async with self._clock.timeout(min(timeout_ms, ATTEMPT_TIMEOUT_MS)):
                return await ask(await broker.connect(), items)
        except ApiError as error:
            return dict.fromkeys(items, error)
        except PermissionError:
            raise  # A refused certificate will be refused again.
        except OSError as error:
            broker.close()
            reason = str(error) or f"no answer from {address}"
            return dict.fromkeys(items, ApiError(ErrorCode.NETWORK_EXCEPTION, reason))

    async def _settle(
        self,
        items: Iterable[K],
        one_round: Callable[[list[K], int], Awaitable[Mapping[K, V | ApiError]]],
    ) -> dict[K, V | ApiError]:
        """Every request's worth of items has the whole time limit, so that many can finish."""
        distinct = list(dict.fromkeys(items))
        outcomes: dict[K, V | ApiError] = {}
        for start in range(0, len(distinct), ITEMS_PER_REQUEST):
            pending = distinct[start : start + ITEMS_PER_REQUEST]
            deadline_ms = self._clock.now_ms() + self._timeout_ms
            pause_ms = FIRST_PAUSE_MS
            while True:
                answers = await one_round(pending, deadline_ms - self._clock.now_ms())
                for item in pending:
                    outcomes[item] = answers.get(
                        item, ApiError(ErrorCode.UNKNOWN_SERVER_ERROR, _LEFT_OUT)
                    )
                pending = [item for item in pending if may_pass(outcomes[item])]
                # A last round with no time to run would hide the reason behind "no answer".
                if not pending or self._clock.now_ms() + 2 * pause_ms >= deadline_ms:
                    break
                await self._clock.sleep(pause_ms)
                pause_ms = min(2 * pause_ms, LONGEST_PAUSE_MS)
        return outcomes


async def _live_brokers(broker: KafkaConnection) -> dict[int, Address]:
    response = await broker.request(MetadataRequest(topics=[]))
    check(response.error_code)
    return {each.node_id: Address(each.host, each.port) for each in response.brokers}
