"""Connections that carry Kafka's frames: a 32-bit size, then that many bytes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from ottla.host.disk import FileRange
from ottla.host.scheduler import Share, Unscheduled
from ottla.host.tls import Tls

Part = bytes | bytearray | FileRange


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Receiver(Protocol):
    """What a connection reports to. No method is called from inside a `Connection` method."""

    def on_frame(self, frame: memoryview) -> bool:
        """Take a frame, less its size. It is writable, and its memory is reused after the call.

        False means "not yet": the connection stops reading, and offers the same frame again after
        `Connection.resume`.
        """

    def on_drained(self) -> None:
        """`Connection.queued_bytes` has fallen to zero."""

    def on_closed(self) -> None:
        """Called once, whichever side closed."""


class Connection(Protocol):
    max_frame_bytes: int  # It may be changed: a client is allowed more once it has logged in.
    on_bad_size: Callable[[str], None]  # Told of a frame past that limit, before it is closed.
    # While this is true, a large frame is given no memory. `resume` makes it be asked again.
    would_decline: Callable[[], bool]

    @property
    def peer_host(self) -> str: ...

    @property
    def queued_bytes(self) -> int:
        """Bytes given to `send` that the network has not taken yet."""

    @property
    def reply_room_bytes(self) -> int:
        """What the replies to all clients may yet take of memory. File ranges take none."""

    def when_reply_room(self, callback: Callable[[], None]) -> None:
        """Call back once, when `reply_room_bytes` has risen from zero."""

    def send(self, parts: Sequence[Part]) -> None:
        """Queue one whole frame, size included. File ranges are released when sent or dropped.

        If a range is truncated before it is sent, the connection closes.
        """

    def schedule(self, share: Share | Unscheduled) -> None:
        """Read and write in the turns of this share, and within the memory that clients have.

        At first a connection is unscheduled, and waits for neither.
        """

    def resume(self) -> None:
        """Offer frames again, soon, after `Receiver.on_frame` declined one."""

    def close(self) -> None:
        """Close now. What the network will not take at once is dropped."""


class SecureConnection(Connection, Protocol):
    """Its handshake runs after it is handed over. What is sent before that waits."""

    peer_subject: str | None  # Of the other side's certificate, if it has shown a trusted one.
    # The handshake is done. If this closes the connection, nothing has been sent on it.
    on_secured: Callable[[], None]
    # One side would not accept the other, for this reason.
    on_refused: Callable[[str], None]

    def admit(self) -> None:
        """Until this is called, after the handshake, an accepted client may send few records."""


class Listener(Protocol):
    share: Share | Unscheduled  # Its accepts run through this. At first, unscheduled.

    def close(self) -> None:
        """Stop accepting. Open connections stay."""


class Network(Protocol):
    async def listen(
        self, address: Address, accept: Callable[[Connection], Receiver], max_frame_bytes: int
    ) -> Listener:
        """Accept connections. One that announces a frame past the limit is closed."""

    async def connect(
        self, address: Address, receiver: Receiver, max_frame_bytes: int
    ) -> Connection:
        """Resolve the name anew and connect, or raise OSError. The caller sets the time limit."""

    async def listen_tls(
        self,
        address: Address,
        accept: Callable[[SecureConnection], Receiver],
        max_frame_bytes: int,
        tls: Tls,
    ) -> Listener:
        """As `listen`. The caller limits the time that a handshake may take."""

    async def connect_tls(
        self, address: Address, receiver: Receiver, max_frame_bytes: int, tls: Tls
    ) -> SecureConnection: ...
