"""A plaintext connection on our own socket, since sendfile cannot share one with a transport."""

import asyncio
import logging
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from struct import Struct
from threading import Semaphore
from typing import NamedTuple

from ottla.host.buffer_budget import BufferBudget, Claim
from ottla.host.buffers import READ_BYTES, Buffer, Buffers
from ottla.host.client_poller import Poller
from ottla.host.network import Part, Receiver
from ottla.host.scheduler import UNSCHEDULED, Queue, Scheduler, Share, Unscheduled
from ottla.host.send_queue import SendQueue

logger = logging.getLogger(__name__)

SIZE = Struct(">i")
LARGEST_UNEARNED_BYTES = 32 << 10
# So that the first read of an ordinary 1 MiB request earns all of its buffer, and nothing is moved.
EARNED_PER_BYTE = 32
# Between these, the kernel is asked to gather the rest of a frame before it wakes the loop.
LEAST_GATHERED_BYTES = 2 << 10
MOST_GATHERED_BYTES = 64 << 10
# A request of this size needs no reservation, so heartbeats and fetches never wait for memory.
SMALL_FRAME_BYTES = 4 << 10
# While others need its memory, a client is closed after this many checks in which it moved less.
LEAST_PROGRESS_BYTES = 4 << 10
CHECKS_FOR_A_SENDER = 5
CHECKS_FOR_A_READER = 15  # TCP tells of a slow reader's progress only in large steps.


class Shared(NamedTuple):
    """What the connections of one process have in common."""

    buffers: Buffers
    budget: BufferBudget
    bulk_tls_slots: Semaphore
    # One for each queue of logins, so that a broker that connects is not one among all clients.
    poller_for: Callable[[Scheduler, Queue | None], Poller]


class SocketConnection:
    _receiver: Receiver

    def __init__(
        self, sock: socket.socket, peer_host: str, shared: Shared, max_frame_bytes: int
    ) -> None:
        self.peer_host = peer_host
        self._share: Share | Unscheduled = UNSCHEDULED
        self._loop = asyncio.get_running_loop()
        self._socket = sock
        self._buffers, self._budget, self._bulk_tls_slots, self._poller_for = shared
        self._claim: Claim | None = None  # Only a client has one.
        self._poller: Poller = self._loop
        self.max_frame_bytes = max_frame_bytes
        self.on_bad_size: Callable[[str], None] = lambda problem: logger.info(
            "Closing %s: %s", peer_host, problem
        )
        self.would_decline: Callable[[], bool] = lambda: False
        self._outgoing = SendQueue()
        # What was read but not yet taken: part of a frame, or frames that the receiver declined.
        self._kept: Buffer | None = None
        self._kept_start = self._kept_end = self._frame_end = 0
        self._declined = self._reading = self._writing = self._flush_due = self._closed = False
        self._accounted = self._read_due = self._awaits_memory = False
        self._moved_bytes = self._idle_checks = 0  # Since the last check that saw progress.
        self._wakes_at_bytes = 1

    @property
    def queued_bytes(self) -> int:
        return self._outgoing.total_bytes

    @property
    def reply_room_bytes(self) -> int:
        return self._budget.reply_room_bytes

    def when_reply_room(self, callback: Callable[[], None]) -> None:
        self._budget.when_reply_room(callback)

    def start(self, receiver: Receiver) -> None:
        self._receiver = receiver
        if not self._closed:
            self._watch_reads(True)

    def send(self, parts: Sequence[Part]) -> None:
        self._outgoing.extend(parts)
        if self._closed:
            self._outgoing.clear()
            return
        if self._outgoing.memory_bytes > READ_BYTES:  # Others may reply before this is flushed.
            self._account()
        if not self._flush_due and not self._writing:
            # Replies that become ready in one turn of the loop leave in one system call.
            self._flush_due = True
            self._share.run_soon(self._flush)

    def schedule(self, share: Share | Unscheduled) -> None:
        reading = self._reading
        self._watch_reads(False)
        self._share = share
        if isinstance(share, Unscheduled):
            self._poller = self._loop
            self._drop_claim()
        elif not self._closed:
            self._poller = self._poller_for(share.scheduler, share.queue)
            self._claim = self._claim or Claim(self)
        self._watch_reads(reading)

    def resume(self) -> None:
        if self._declined:
            self._share.run_soon(self._offer_again)
        elif self._awaits_memory:
            self._awaits_memory = False
            self._share.run_soon(self._read_in_turn)

    def check_progress(self) -> None:
        self._share.run(self._close_if_stalled)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._watch_reads(False)
        self._watch_writes(False)
        with suppress(OSError):
            self._finish()
        self._outgoing.clear()
        self._socket.close()
        self._kept = None
        self._drop_claim()
        self._share.run_soon(self._tell_closed)

    def _tell_closed(self) -> None:
        self._receiver.on_closed()
        # Without cycles its memory is freed now, and not at the next full collection.
        del self._receiver, self.on_bad_size, self.would_decline

    def _finish(self) -> None:
        self._outgoing.send_to(self._socket)

    def _read_into(self, room: memoryview) -> int:
        return self._socket.recv_into(room)

    def _on_readable(self) -> None:
        if self._declined or self._read_due:
            self._watch_reads(False)
        else:
            self._read_due = True
            self._share.run(self._read_in_turn)

    def _read_in_turn(self) -> None:
        self._read_due = False
        if self._closed or self._declined:
            return
        self._awaits_memory = self._kept is not None and not self._reserve()
        if self._reading == self._awaits_memory:
            self._watch_reads(not self._awaits_memory)
        if not self._awaits_memory:
            self._read()

    def _reserve(self) -> bool:
        """Whether the rest of the frame may be read. If not, `resume` is called when it may."""
        claim, size = self._claim, self._frame_end - self._kept_start
        if claim is None or claim.reserved_bytes or size <= SMALL_FRAME_BYTES:
            return True
        if not self.would_decline():
            self._awaits_memory = False  # A grant at once must not resume it as well.
            self._idle_checks = 0
            self._budget.reserve(claim, size)
        return claim.reserved_bytes > 0

    def _on_writable(self) -> None:
        if self._flush_due:
            self._watch_writes(False)
        else:
            self._flush_due = True
            self._share.run(self._flush)

    def _read(self) -> None:
        kept = self._kept
        room = self._buffers.shared if kept is None else kept.view[self._kept_end : self._frame_end]
        # What is read may have to be kept.
        if self._budget.exhausted and kept is None and self._claim is not None:
            room = room[:SMALL_FRAME_BYTES]
        if self.max_frame_bytes < READ_BYTES:
            room = room[: SIZE.size + self.max_frame_bytes]
        try:
            count = self._read_into(room)
        except BlockingIOError:
            self._expect_rest()
            return
        except OSError:
            count = 0
        if not count:
            self.close()
        elif kept is None:
            self._deliver(room, 0, count)
        else:
            self._kept_end += count
            self._moved_bytes += count
            kept.resident_bytes = max(kept.resident_bytes, self._kept_end)
            if count < len(room):  # The frame is not whole yet.
                self._expect_rest()
            else:
                self._deliver(kept.view, self._kept_start, self._kept_end)

    def _offer_again(self) -> None:
        if self._declined and self._kept is not None:
            self._declined = False
            self._watch_reads(True)
            self._deliver(self._kept.view, self._kept_start, self._kept_end)

    def _deliver(self, data: memoryview, start: int, end: int) -> None:
        self._flush_due = True
        first, frame_end = start, start + SIZE.size
        while frame_end <= end:
            (size,) = SIZE.unpack_from(data, start)
            if not 0 < size <= self.max_frame_bytes:
                self.on_bad_size(f"frame of {size} bytes, limit {self.max_frame_bytes}")
                self.close()
                return
            frame_end += size
            if frame_end > end:
                break
            if start > first and self._share.must_yield():  # One read can hold many requests.
                self._declined = True
                self.resume()
                break
            self._declined = not self._receiver.on_frame(data[start + SIZE.size : frame_end])
            if self._closed:
                return
            if self._declined:
                break
            start = frame_end
            frame_end += SIZE.size
        if start < end or self._kept is not None:
            if start > first and self._claim is not None:
                self._budget.release(self._claim)
            try:
                self._keep(data, start, end, frame_end)
            except (OSError, MemoryError):
                logger.warning("Closing %s: no memory for its frame", self.peer_host)
                self.close()
            self._expect_rest()
        self._flush()

    def _bytes_due(self) -> int:
        """What is certain to arrive yet, if the frame is ever to be whole."""
        return 0 if self._kept is None or self._declined else self._frame_end - self._kept_end

    def _expect_rest(self) -> None:
        """Waking costs more than reading does, and some clients write a frame in many pieces."""
        due = self._bytes_due()
        wanted = min(due, MOST_GATHERED_BYTES) if due >= LEAST_GATHERED_BYTES else 1
        if wanted != self._wakes_at_bytes and not self._closed:
            self._wakes_at_bytes = wanted
            with suppress(OSError):  # The next read tells that the other side has gone.
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, wanted)

    def _keep(self, data: memoryview, start: int, end: int, frame_end: int) -> None:
        old = self._kept
        if old is not None and start < end and min(frame_end, end + 1) <= len(old.view):
            self._kept_start, self._frame_end = start, frame_end
            return
        self._kept = None
        if start < end:
            self._kept_start, self._kept_end, self._frame_end = 0, end - start, frame_end - start
            # Memory follows what has arrived, so that announcing a large frame takes none.
            earned = max(LARGEST_UNEARNED_BYTES, EARNED_PER_BYTE * self._kept_end)
            kept = self._buffers.take(max(self._kept_end, min(self._frame_end, earned)))
            self._kept = kept
            kept.view[: self._kept_end] = data[start:end]
            kept.resident_bytes = max(kept.resident_bytes, self._kept_end)
        if old is not None:
            self._buffers.give_back(old)

    def _flush(self) -> None:
        self._flush_due = False
        if sending := self._outgoing.total_bytes:
            try:
                self._outgoing.send_to(self._socket)
            except BlockingIOError:
                pass
            except OSError:
                self.close()
            self._moved_bytes += sending - self._outgoing.total_bytes
            self._watch_writes(self._outgoing.total_bytes > 0)
        if self._accounted or self._writing or self._kept is not None:
            self._account()
        if sending and not self._writing and not self._closed:
            self._receiver.on_drained()

    def _account(self) -> None:
        if (claim := self._claim) is not None:
            request_bytes = self._kept.resident_bytes if self._kept else 0
            self._budget.update(claim, request_bytes, self._outgoing.memory_bytes)
            self._accounted = claim.request_bytes + claim.reply_bytes > 0

    def _drop_claim(self) -> None:
        if (claim := self._claim) is not None:
            self._claim = None
            self._budget.release(claim)
            self._budget.update(claim, 0, 0)

    def _close_if_stalled(self) -> None:
        # The kernel wakes the loop only for large steps, so small ones have to be looked for.
        if self._outgoing.total_bytes:
            self._flush()
        if self._claim is not None and self._claim.reserved_bytes and not self._read_due:
            self._read_in_turn()
        if (claim := self._claim) is None:
            return
        reading = self._outgoing.total_bytes > 0
        # A request that waits for memory or for its handler is not held up by its client.
        at_fault = reading or not (self._declined or self._awaits_memory)
        held_bytes = claim.request_bytes + claim.reply_bytes if at_fault else 0
        if self._moved_bytes >= LEAST_PROGRESS_BYTES or held_bytes <= SMALL_FRAME_BYTES:
            self._moved_bytes = self._idle_checks = 0
            return
        self._idle_checks += 1
        patience = CHECKS_FOR_A_READER if reading else CHECKS_FOR_A_SENDER
        if self._idle_checks >= patience and self._budget.exhausted:
            logger.warning(
                "Closing %s: stalled, and queued.max.request.bytes is used up", self.peer_host
            )
            self.close()

    def _watch_reads(self, wanted: bool) -> None:
        if wanted != self._reading:
            self._reading = wanted
            if wanted:
                self._poller.add_reader(self._socket.fileno(), self._on_readable)
            else:
                self._poller.remove_reader(self._socket.fileno())

    def _watch_writes(self, wanted: bool) -> None:
        if wanted != self._writing:
            self._writing = wanted
            if wanted:
                self._loop.add_writer(self._socket.fileno(), self._on_writable)
            else:
                self._loop.remove_writer(self._socket.fileno())
