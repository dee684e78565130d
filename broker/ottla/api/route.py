"""What a request handler is. `table.py` lists them all."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from ottla.api.pacing import Pace
from ottla.security.access import Access
from ottla.security.quotas import Meter, Quota

T = TypeVar("T")
# The rest of a handler's work, as a task. It gets the request anew, with records that stay valid.
Continuation = Callable[[Any], Coroutine[Any, Any, None]]


class Call(Protocol):
    """One request in progress on a connection."""

    version: int
    client_id: str
    access: Access
    # Set by a handler that waits, to be told if the connection closes first.
    on_abandoned: Callable[[], None] | None

    @property
    def client_host(self) -> str: ...

    @property
    def listener_name(self) -> str: ...

    @property
    def pace(self) -> Pace:
        """Every loop whose length a client or the cluster's size decides goes through this."""

    @property
    def reply_room_bytes(self) -> int:
        """What the replies to all clients may yet take of memory. File ranges take none."""

    def meter(self, quota: Quota) -> Meter | None:
        """None unless this client has such a quota."""

    def throttle(self, quota: Quota, delay_ms: int) -> None:
        """Tell the client to pause, and take nothing from it meanwhile."""

    def mute(self, delay_ms: int) -> None:
        """Take nothing from the client for that long."""

    def spawn(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run it as a task, each step in this client's turn."""

    def reply(self, response: Any) -> None:
        """Finish the call. None sends nothing."""

    def note_errors(self, response: Any) -> None:
        """Count the errors in a response, for a route with `notes_errors`."""

    async def offload(self, job: Callable[[], T]) -> T:
        """Run it on the host's worker thread. Its time counts against the client's quota."""

    def schedule(self, work: Callable[[], None]) -> None:
        """Run work in this client's turn. A `DirectRoute` that has waited goes on through this."""

    def hang_up(self) -> None:
        """Close the connection."""


@dataclass(frozen=True)
class Route:
    """A handler that runs as a task and returns its response."""

    request_type: type[Any]
    versions: range
    handle: Callable[[Call, Any], Coroutine[Any, Any, Any]]
    advertised: bool = True  # Kafka's tools would not know what to make of Ottla's own.


@dataclass(frozen=True)
class DirectRoute:
    """A handler for the hot path: no task, and it calls `Call.reply` now or later.

    Record bytes in the request are valid only until it returns. If it returns a continuation, no
    later request on the connection starts until that has ended.
    """

    request_type: type[Any]
    versions: range
    handle: Callable[[Call, Any], Continuation | None]
    # May start while earlier calls of the same kind on the connection still wait for their replies.
    pipelined: bool = False
    # Calls `Call.note_errors` when there are any, which spares searching each reply for them.
    notes_errors: bool = False
