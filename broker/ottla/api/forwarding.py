"""Takes what administrators ask for to the controller, from whichever broker they asked."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from ottla.api.pacing import batches
from ottla.api.route import Call
from ottla.host import Host
from ottla.metadata.changes import Change
from ottla.metadata.channel import ControllerChannel
from ottla.metadata.requests import CatchUp, ControllerReply, ControllerRequest, MakeChanges
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.security.quotas import Quota

# Clients send a timeout of 0 for "do not wait", yet expect to learn whether the request was valid.
MIN_TIMEOUT_MS = 5000
DEFAULT_TIMEOUT_MS = 10_000
MAX_CHANGES = 100_000
# The controller decides on what it is sent without a pause, and every broker applies it so.
CHANGES_AT_ONCE = 1000
CHECK_WEIGHT = 4  # Of checking one item, in the elements that pace a request.

T = TypeVar("T")


class Result(Protocol):
    error_code: int
    error_message: str | None


R = TypeVar("R", bound=Result)


def refuse(result: R, error: ApiError) -> R:
    result.error_code, result.error_message = error.code, error.message
    return result


def charge_mutations(call: Call, partitions: int, strict: bool) -> None:
    """KIP-599: a client that knows the error is refused while in debt; an older one just pauses."""
    if (meter := call.meter(Quota.MUTATION)) is None:
        return
    if strict and meter.delay_ms:
        call.throttle(Quota.MUTATION, meter.delay_ms)
        raise ApiError(ErrorCode.THROTTLING_QUOTA_EXCEEDED, "The quota of changes is used up.")
    meter.used += max(partitions, 0)
    if not strict:
        call.throttle(Quota.MUTATION, meter.delay_ms)


class Forwarder:
    def __init__(self, host: Host, channel: ControllerChannel) -> None:
        self._host = host
        self._channel = channel

    async def ask(
        self, request: ControllerRequest, timeout_ms: int = DEFAULT_TIMEOUT_MS
    ) -> ControllerReply:
        return await self._channel.call(request, max(timeout_ms, MIN_TIMEOUT_MS))

    async def catch_up(self, timeout_ms: int = DEFAULT_TIMEOUT_MS) -> None:
        await self.ask(CatchUp(), timeout_ms)

    async def make(
        self,
        call: Call,
        results: Sequence[Result],
        items: Sequence[T],
        translate: Callable[[T], Change],
        timeout_ms: int = DEFAULT_TIMEOUT_MS,
        validate_only: bool = False,
        check_all: Callable[[], None] = lambda: None,
    ) -> None:
        """Fill in each item's result.

        `translate` raises ApiError to refuse an item, and `check_all` to refuse all the others.
        """
        accepted: list[Result] = []
        changes: list[Change] = []
        async for position in call.pace.over(range(len(items)), CHECK_WEIGHT):
            result = results[position]
            result.error_message = None
            try:
                changes.append(translate(items[position]))
                accepted.append(result)
            except ApiError as error:
                refuse(result, error)
        done = 0
        try:
            if len(changes) > MAX_CHANGES:
                message = f"One request may ask for at most {MAX_CHANGES} changes."
                raise ApiError(ErrorCode.POLICY_VIOLATION, message)
            check_all()
            for some in batches(changes, CHANGES_AT_ONCE):
                request = MakeChanges(self._host.new_uuid(), some, validate_only)
                refusals = (await self.ask(request, timeout_ms)).refusals
                for position, (code, reason) in refusals.items():
                    result = accepted[done + position]
                    result.error_code, result.error_message = code, reason
                done += len(some)
                await call.pace.spend(
                    len(some) * CHECK_WEIGHT
                )  # This broker may be the controller.
        except ApiError as error:
            async for result in call.pace.over(accepted[done:]):
                refuse(result, error)
