"""What consumers are reading (KIP-227). A fetch looks only at the partitions that have changed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random

from ottla.api.lookup import TopicRef
from ottla.log.log import Log
from ottla.metadata.topic_rules import MAX_NAME_LENGTH
from ottla.protocol.codec import ELEMENTS_PER_STEP, Steps
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest

NO_SESSION = 0
OPEN_EPOCH = 0
CLOSE_EPOCH = -1
MAX_INT32 = 2**31 - 1
EVICTABLE_AFTER_MS = 120_000
MAX_CACHED_PARTITIONS = 500_000
CURSOR_BYTES = 256


@dataclass(slots=True, eq=False)
class Cursor:
    """One partition of a session. As the log's watcher it spares memory for a bound method."""

    session: "FetchSession"
    topic: TopicRef
    wanted: FetchPartition
    # The high watermark and start offset that the consumer was last told.
    told: tuple[int, int] | None = None
    watching: Log | None = None

    def watch(self, log: Log) -> None:
        self.watching = log
        log.watchers[self] = None

    def unwatch(self) -> None:
        if self.watching is not None:
            self.watching.watchers.pop(self, None)
            self.watching = None

    def __call__(self) -> None:
        self.watching = None
        self.session.changed[self] = None
        if self.session.on_change is not None:
            self.session.on_change()


class FetchSession:
    """A fetch outside any session has one too, for as long as it waits."""

    def __init__(self, by_topic_id: bool, owner: str) -> None:
        self.id = NO_SESSION
        self.owner = owner  # An id is no secret, so the session exists only for this principal.
        self.by_topic_id = by_topic_id
        self.next_epoch = 1
        self.used_at_ms = 0
        self.size = 0  # Its number of partitions.
        self._cursors: dict[TopicRef, dict[int, Cursor]] = {}
        # Those that may have something to tell, in the order that they are served.
        self.changed: dict[Cursor, None] = {}
        self.on_change: Callable[[], None] | None = None

    def update(self, request: FetchRequest) -> Iterator[None]:
        """Yields after each ELEMENTS_PER_STEP partitions."""
        count = 0
        for topic in request.topics:
            ref = topic.topic_id if self.by_topic_id else topic.topic
            cursors = self._cursors.setdefault(ref, {}) if topic.partitions else {}
            for wanted in topic.partitions:
                if (cursor := cursors.get(wanted.partition)) is None:
                    cursor = cursors[wanted.partition] = Cursor(self, ref, wanted)
                    self.size += 1
                cursor.wanted = wanted
                self.changed[cursor] = None
                if not (count := count + 1) % ELEMENTS_PER_STEP:
                    yield

    def forget(self, request: FetchRequest) -> None:
        for topic in request.forgotten_topics_data:
            ref = topic.topic_id if self.by_topic_id else topic.topic
            if (cursors := self._cursors.get(ref)) is None:
                continue
            for index in topic.partitions:
                if (cursor := cursors.pop(index, None)) is not None:
                    cursor.unwatch()
                    self.changed.pop(cursor, None)
                    self.size -= 1
            if not cursors:
                del self._cursors[ref]

    def close(self) -> None:
        for cursors in self._cursors.values():
            for cursor in cursors.values():
                if cursor.watching is not None:
                    cursor.unwatch()
        self._cursors.clear()
        self.changed.clear()
        self.size = 0


class FetchSessions:
    def __init__(self, slots: int, memory_bytes: int, random: Random) -> None:
        """Half of the memory is for sessions, and half for fetches that wait without one."""
        self._most_partitions = min(memory_bytes // 2 // CURSOR_BYTES, MAX_CACHED_PARTITIONS)
        self._waiting_room = self._most_partitions
        self._slots = slots
        self._random = random
        self._sessions: dict[int, FetchSession] = {}  # The least recently used first.
        self._partitions = 0

    def for_request(
        self, request: FetchRequest, by_topic_id: bool, principal: str, now_ms: int
    ) -> Steps[FetchSession]:
        """No other request finds the session between two steps."""
        if request.session_epoch in (OPEN_EPOCH, CLOSE_EPOCH):
            if self._own(request.session_id, principal) is not None:
                self._evict(request.session_id)
            session = FetchSession(by_topic_id, principal)
            yield from session.update(request)
            opens = request.session_epoch == OPEN_EPOCH and _fits_the_cache(request)
            if opens and self._make_room(session, now_ms):
                while session.id == NO_SESSION or session.id in self._sessions:
                    session.id = self._random.randint(1, MAX_INT32)
                self._store(session, now_ms)
            return session
        session = self._continued(request, by_topic_id, principal)
        self._take(session.id)
        session.next_epoch = session.next_epoch % MAX_INT32 + 1
        yield from session.update(request)
        session.forget(request)
        if not session.size:
            session.id = NO_SESSION
        elif (
            not _fits_the_cache(request) or self._partitions + session.size > self._most_partitions
        ):
            session.close()
            raise ApiError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
        else:
            self._store(session, now_ms)
        return session

    def start_waiting(self, partitions: int) -> bool:
        """Whether there is memory for a fetch without a session to wait."""
        if has_room := partitions <= self._waiting_room:
            self._waiting_room -= partitions
        return has_room

    def stop_waiting(self, partitions: int) -> None:
        self._waiting_room += partitions

    def _own(self, session_id: int, principal: str) -> FetchSession | None:
        session = self._sessions.get(session_id)
        return session if session is not None and session.owner == principal else None

    def _continued(self, request: FetchRequest, by_topic_id: bool, principal: str) -> FetchSession:
        if (session := self._own(request.session_id, principal)) is None:
            raise ApiError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
        if session.next_epoch != request.session_epoch:
            raise ApiError(ErrorCode.INVALID_FETCH_SESSION_EPOCH)
        if session.by_topic_id != by_topic_id:
            raise ApiError(ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR)
        return session

    def _make_room(self, session: FetchSession, now_ms: int) -> bool:
        while (
            len(self._sessions) >= self._slots
            or self._partitions + session.size > self._most_partitions
        ):
            oldest = next(iter(self._sessions.values()), None)
            if oldest is None or now_ms - oldest.used_at_ms < EVICTABLE_AFTER_MS:
                return False
            self._evict(oldest.id)
        return session.size > 0

    def _store(self, session: FetchSession, now_ms: int) -> None:
        session.used_at_ms = now_ms
        self._sessions[session.id] = session
        self._partitions += session.size

    def _take(self, session_id: int) -> FetchSession:
        session = self._sessions.pop(session_id)
        self._partitions -= session.size
        return session

    def _evict(self, session_id: int) -> None:
        if session_id in self._sessions:
            self._take(session_id).close()


def _fits_the_cache(request: FetchRequest) -> bool:
    """It counts partitions, so their names have to be short. No topic has a longer one."""
    return all(len(topic.topic) <= MAX_NAME_LENGTH for topic in request.topics)
