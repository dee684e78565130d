"""A network that behaves like TCP at its worst: late, cut one way, reset, or silent for good."""

import errno
from collections import deque
from enum import Enum
from zlib import crc32

from ottla.host.network import Address
from ottla.host.scheduler import UNSCHEDULED

SIZE_BYTES = 4
POISON = b"\xdb"
_BUFFERS = (bytes, bytearray, memoryview)


class Cut(Enum):
    HOLD = "packets vanish, and are sent again once the link is back"
    CALLS = "as HOLD, but only on connections that the source opens, as a firewall would have it"
    RESET = "connections are reset and refused"


class Death(Enum):
    """What peers see of a process that ends."""

    EXIT = "its connections close, and its address refuses new ones"
    POD_KILLED = "its connections close, and its address goes silent"
    POWER_LOST = "nothing"


class Network:
    """The links between hosts, which are known by name."""

    def __init__(self, scheduler, random):
        self.delay_ms = (0.1, 2.0)
        self.window_bytes = 256 * 1024  # What a connection takes before its peer has read any.
        self.lag_ms = {}  # Host name: the most that is added to its delays.
        # What a broker spends on each frame from or to a client: by the client's name, or as usual.
        self.work_ms = {}
        self.usual_work_ms = 0
        self.digest = 0  # Of every frame delivered.
        self.frames = 0
        self.on_send = None  # Called with (socket, frame), as the network takes the frame.
        self.scheduler = scheduler
        self.random = random
        self.cuts = {}
        self.hosts = {}
        self.held = {}  # What to try again when a link comes back: callback -> its loop.

    def attach(self, name, loop):
        """The network as a new process on that host sees it."""
        previous = self.hosts.get(name)
        self.hosts[name] = interface = Interface(self, name, loop)
        if previous is not None and self.random.random() < 0.5:
            # The host kept its address, so it answers what was meant for its last life.
            for socket in list(previous.sockets):
                socket.answer_with_reset()
        return interface

    def cut(self, source, target, how=Cut.HOLD):
        """Stop traffic in one direction."""
        self.cuts[source, target] = how
        if how is Cut.RESET and source in self.hosts:
            for socket in list(self.hosts[source].sockets):
                if socket.peer_host == target:
                    socket.reset()

    def separate(self, these, those, how=Cut.HOLD):
        for this in these:
            for that in those:
                self.cut(this, that, how)
                self.cut(that, this, how)

    def mend(self, links=None):
        """Bring back the given (source, target) links, or all."""
        for link in list(self.cuts) if links is None else links:
            self.cuts.pop(link, None)
        held, self.held = self.held, {}
        for callback, loop in held.items():
            loop.call_at_ms(self.scheduler.now_ms + self.random.uniform(0, 200), callback)

    def arrival_ms(self, source, target):
        least, most = self.delay_ms
        if self.lag_ms:
            most += self.lag_ms.get(source, 0) + self.lag_ms.get(target, 0)
        return self.scheduler.now_ms + least + (most - least) * self.random.random() ** 3


class Interface:
    """`ottla.host.network.Network` for one process."""

    def __init__(self, network, name, loop):
        self.name = name
        self.loop = loop
        self.network = network
        self.sockets = {}
        self.listeners = {}
        self.death = None

    async def listen(self, address, accept, max_frame_bytes):
        self.listeners[address.port] = _Listener(self, address.port, accept, max_frame_bytes)
        return self.listeners[address.port]

    async def connect(self, address, receiver, max_frame_bytes):
        network, host = self.network, address.host
        while True:
            await self._sleep_until(network.arrival_ms(self.name, host))
            cuts = (network.cuts.get((self.name, host)), network.cuts.get((host, self.name)))
            remote = network.hosts.get(host)
            if remote is None:
                raise OSError(errno.EHOSTUNREACH, f"{host} does not resolve")
            if (
                Cut.HOLD not in cuts
                and cuts[0] is not Cut.CALLS
                and remote.death in (None, Death.EXIT)
            ):
                break
            await self._sleep_until(network.scheduler.now_ms + 1000)  # TCP tries again.
        if Cut.RESET in cuts or address.port not in remote.listeners:
            raise ConnectionRefusedError(errno.ECONNREFUSED, f"{address} refused the connection")
        listener = remote.listeners[address.port]
        near = Socket(self, host, max_frame_bytes, address)
        far = Socket(remote, self.name, listener.max_frame_bytes, address)
        near.peer, far.peer = far, near
        near.receiver = receiver
        # The kernel completes the handshake, even for a process that is frozen.
        remote.loop.call_soon(listener.share.run, lambda: far.be_accepted(listener.accept))
        return near

    def detach(self, death):
        self.death = death
        self.listeners.clear()
        for socket in list(self.sockets):
            if death is Death.POWER_LOST:
                socket.vanish()
            else:
                socket.close()

    def _sleep_until(self, when_ms):
        future = self.loop.create_future()
        self.loop.call_at_ms(when_ms, lambda: future.done() or future.set_result(None))
        return future


class _Listener:
    def __init__(self, interface, port, accept, max_frame_bytes):
        self.accept = accept
        self.max_frame_bytes = max_frame_bytes
        self.share = UNSCHEDULED
        self._listeners, self._port = interface.listeners, port

    def close(self):
        self._listeners.pop(self._port, None)


class Socket:
    """One end of a connection: `ottla.host.network.Connection`."""

    def __init__(self, interface, peer_host, max_frame_bytes, server: Address):
        self.host = interface.name
        self.peer_host = peer_host
        self.server = server
        self.queued_bytes = 0
        self.reply_room_bytes = 1 << 30
        self.peer = None
        self.receiver = None
        self.share = UNSCHEDULED
        self._interface = interface
        self._network = interface.network
        self._loop = interface.loop
        self._max_frame_bytes = max_frame_bytes
        self._open = True
        self._backlog = deque()  # Parts of frames that the network has not taken.
        self._flush_due = False
        self._inbox = deque()  # Frames on their way here, and None for the end of the stream.
        self._arrived = 0
        self._unread_bytes = 0
        self._last_arrival_ms = 0
        self._declined = False
        self._delivery_due = False
        self._resets = False
        self._closed_unaccepted = False
        interface.sockets[self] = None

    def send(self, parts):
        self._work()
        has_range = False
        for part in parts:
            if not isinstance(part, _BUFFERS):
                has_range = True
        if not self._open:
            _release(parts)
        elif has_range or self._backlog or self.peer._unread_bytes > self._network.window_bytes:
            self._backlog.append(parts)
            self.queued_bytes += sum(map(len, parts))
            self._flush_later()
        else:
            self._transmit(bytearray().join(parts))

    def when_reply_room(self, callback):
        raise AssertionError("there is always room")

    def schedule(self, share):
        self.share = share

    def resume(self):
        if self._declined:
            self._declined = False
            self._loop.call_soon(self._deliver)

    def close(self):
        if self._open:
            self._shut()
            self._interface.sockets.pop(self)
            self.peer._expect(None)
            self._loop.call_soon(self._tell_closed)

    def reset(self):
        """Both ends lose the connection, with all that is under way."""
        self.close()
        self.peer.close()

    def vanish(self):
        self._shut()

    def answer_with_reset(self):
        self._resets = True
        if self._inbox:
            self.peer._expect(None)

    def be_accepted(self, accept):
        self.receiver = accept(self)
        if self._closed_unaccepted:
            self._loop.call_soon(self._tell_closed)
        elif self._arrived:
            self._loop.call_soon(self._deliver)

    def _tell_closed(self):
        if self.receiver is None:
            self._closed_unaccepted = True
        else:
            self.share.run(self.receiver.on_closed)

    def _work(self):
        if self.share is not UNSCHEDULED and self._open:
            network = self._network
            if work_ms := network.work_ms.get(self.peer_host, network.usual_work_ms):
                self._loop.work(work_ms)

    def _shut(self):
        self._open = False
        self.queued_bytes = 0
        while self._backlog:
            _release(self._backlog.popleft())

    def _flush_later(self):
        if not self._flush_due:
            self._flush_due = True
            self._loop.call_at_ms(self._network.arrival_ms(self.host, self.peer_host), self._flush)

    def _flush(self):
        self._flush_due = False
        while self._backlog and self.peer._unread_bytes <= self._network.window_bytes:
            if not all(isinstance(part, _BUFFERS) or part.valid for part in self._backlog[0]):
                self.close()
                return
            parts = self._backlog.popleft()
            frame = bytearray().join(p if isinstance(p, _BUFFERS) else p.read() for p in parts)
            _release(parts)
            self.queued_bytes -= len(frame)
            self._transmit(frame)
            if not self._backlog:
                self.receiver.on_drained()

    def _transmit(self, frame):
        assert int.from_bytes(frame[:SIZE_BYTES]) == len(frame) - SIZE_BYTES, "not one whole frame"
        if self._network.on_send is not None:
            self._network.on_send(self, frame)
        self.peer._unread_bytes += len(frame)
        self.peer._expect(frame)

    def _expect(self, frame):
        if self._resets and frame is not None:
            self.peer._expect(None)
        self._inbox.append(frame)
        arrival_ms = self._network.arrival_ms(self.peer_host, self.host)
        if arrival_ms > self._last_arrival_ms:
            self._last_arrival_ms = arrival_ms
        self._loop.call_at_ms(self._last_arrival_ms, self._arrive)

    def _arrive(self):
        self._arrived += 1
        self._deliver()

    def _deliver(self):
        if self.receiver is not None and not self._delivery_due:
            self._delivery_due = True
            self.share.run(self._deliver_in_turn)

    def _deliver_in_turn(self):
        self._delivery_due = False
        network = self._network
        cut = network.cuts and network.cuts.get((self.peer_host, self.host))
        if cut and (cut is not Cut.CALLS or self.server.host == self.host):
            network.held[self._deliver] = self._loop
            return
        while self._arrived and self._open and not self._declined:
            frame = self._inbox[0]
            if frame is None or len(frame) - SIZE_BYTES > self._max_frame_bytes:
                self.close()
                return
            if not self.receiver.on_frame(memoryview(frame)[SIZE_BYTES:]):
                self._declined = True
                return
            self._work()
            network.frames += 1
            network.digest = crc32(frame, network.digest)
            frame[:] = POISON * len(frame)  # Whoever kept a view of it now holds garbage.
            self._inbox.popleft()
            self._arrived -= 1
            self._unread_bytes -= len(frame)
            if self.peer._backlog:
                self.peer._flush_later()
            if self._arrived and self.share.must_yield():
                self._deliver()
                return


def _release(parts):
    for part in parts:
        if not isinstance(part, _BUFFERS):
            part.release()
