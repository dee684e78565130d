"""Fetch, for consumers: committed records only, with long polls."""

import asyncio
from collections import deque
from functools import partial

from ottla.api.fetch_sessions import (
    CLOSE_EPOCH,
    NO_SESSION,
    OPEN_EPOCH,
    Cursor,
    FetchSession,
    FetchSessions,
)
from ottla.api.lookup import Lookup, TopicRef, endpoints
from ottla.api.pacing import SHORT_ELEMENTS
from ottla.api.reading import check_follower, check_leader, nearer_replica
from ottla.api.refusals import before_storage_errors
from ottla.api.route import Call, Continuation, DirectRoute
from ottla.config import BrokerConfig
from ottla.host import Host
from ottla.host.clock import Clock
from ottla.host.disk import Disk, FileRange, Uncached
from ottla.log.log import Log
from ottla.protocol.codec import Steps
from ottla.protocol.errors import ApiError
from ottla.protocol.messages.fetch import (
    AbortedTransaction,
    EpochEndOffset,
    FetchableTopicResponse,
    FetchRequest,
    FetchResponse,
    LeaderIdAndEpoch,
    NodeEndpoint,
    PartitionData,
)
from ottla.replication.partition import Partition
from ottla.security.acls import Op
from ottla.security.quotas import Quota

FIRST_VERSION_WITH_STORAGE_ERROR = 6
FIRST_VERSION_FROM_FOLLOWERS = 11
FIRST_VERSION_WITH_TOPIC_IDS = 13
READ_COMMITTED = 1
MAX_WAIT_MS = 600_000  # Or a client that has gone could hold its connection for weeks.
# With more partitions that may have news, a fetch is answered without checking whether any has.
MAX_CHECKED_PARTITIONS = 10_000
MAX_MUTE_MS = 500
# Small reads are copied, and stay in memory until the client has read them. So that slow consumers
# cannot use that memory up, one response gets this share of what is left.
COPIED_SHARE = 16


class Fetch:
    def __init__(self, config: BrokerConfig, host: Host, lookup: Lookup) -> None:
        self._config = config
        self._host = host
        self._lookup = lookup
        slots = config.max_incremental_fetch_session_cache_slots
        self._sessions = FetchSessions(slots, host.memory.fetches_bytes, host.random)

    def route(self) -> DirectRoute:
        return DirectRoute(FetchRequest, range(4, 19), self._handle, notes_errors=True)

    def _handle(self, call: Call, request: FetchRequest) -> Continuation | None:
        steps = self._start(call, request)
        if (partitions := sum([len(it.partitions) for it in request.topics])) > SHORT_ELEMENTS:
            return partial(_take_steps, call, partitions, steps)
        for _ in steps:
            pass
        return None

    def _start(self, call: Call, request: FetchRequest) -> Steps[None]:
        config, host = self._config, self._host
        by_topic_id = call.version >= FIRST_VERSION_WITH_TOPIC_IDS
        if (meter := call.meter(Quota.FETCH)) is not None:
            call.throttle(Quota.FETCH, meter.delay_ms)
            request.max_bytes = int(min(request.max_bytes, meter.burst))
        throttled = meter is not None and meter.delay_ms > 0
        if throttled and request.session_epoch == OPEN_EPOCH:
            request.session_epoch = CLOSE_EPOCH  # A client takes no session from an empty answer.
        try:
            session = yield from self._sessions.for_request(
                request, by_topic_id, call.access.principal, host.clock.now_ms()
            )
        except ApiError as error:
            call.note_errors(refusal := FetchResponse(error_code=error.code))
            call.reply(refusal)
            return
        if throttled:
            if session.id == NO_SESSION:
                session.close()
            call.reply(FetchResponse(session_id=session.id))
            return
        request.max_bytes = min(request.max_bytes, config.fetch_max_bytes)
        request.max_wait_ms = min(request.max_wait_ms, MAX_WAIT_MS)
        if config.replica_selector_class is None:
            request.rack_id = ""
        Poll(call, request, session, self._sessions, self._lookup, host.disk).start(host.clock)


async def _take_steps(call: Call, partitions: int, steps: Steps[None], _: FetchRequest) -> None:
    await call.pace.expect(partitions)
    await call.pace.run(steps)


class Poll:
    """One Fetch request, until it is answered."""

    def __init__(
        self,
        call: Call,
        request: FetchRequest,
        session: FetchSession,
        sessions: FetchSessions,
        lookup: Lookup,
        disk: Disk,
    ) -> None:
        self._call = call
        self._request = request
        self._session = session
        self._sessions = sessions
        self._waiting_partitions = 0  # Counted only without a session.
        self._could_not_wait = False
        self._lookup = lookup
        self._disk = disk
        self._response = FetchResponse(session_id=session.id)
        self._room = request.max_bytes
        self._copy_room = 0
        self._unread: deque[Cursor] = deque()
        self._served: list[Cursor] = []
        self._last_ref: TopicRef | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._check_due = False

    def start(self, clock: Clock) -> None:
        if self._request.max_wait_ms <= 0 or not self._session.size or self._is_worth_answering():
            self._answer()
            return
        if self._session.id == NO_SESSION:
            if not self._sessions.start_waiting(self._session.size):
                self._could_not_wait = True
                self._answer()
                return
            self._waiting_partitions = self._session.size
        self._timer = clock.call_later(self._request.max_wait_ms, self._expire_soon)
        self._session.on_change = self._check_soon
        self._call.on_abandoned = self._finish

    def _check_soon(self) -> None:
        # Later in this turn of the loop, so that partitions which commit together go together.
        if not self._check_due:
            self._check_due = True
            asyncio.get_running_loop().call_soon(self._call.schedule, self._check)

    def _expire_soon(self) -> None:
        self._call.schedule(self._expire)

    def _expire(self) -> None:
        if self._timer is not None:
            self._answer()

    def _check(self) -> None:
        self._check_due = False
        if self._timer is not None and self._is_worth_answering():
            self._answer()

    def _is_worth_answering(self) -> bool:
        if len(self._session.changed) > MAX_CHECKED_PARTITIONS:
            self._could_not_wait = self._session.id == NO_SESSION
            return True
        missing_bytes = min(self._request.min_bytes, self._request.max_bytes)
        for cursor in self._session.changed:
            try:
                partition, divergence, nearer = self._locate(cursor)
                if divergence is not None or nearer is not None:
                    return True
                offset, log = cursor.wanted.fetch_offset, partition.log
                if offset < (end_offset := visible_end_offset(log, self._request.isolation_level)):
                    if missing_bytes <= 1:
                        return True
                    available = self._disk.promptly(log.bytes_between, offset, end_offset)
                    missing_bytes -= min(available, max(cursor.wanted.partition_max_bytes, 1))
            except ApiError:
                return True
            except Uncached as missed:
                missed.load().add_done_callback(lambda _: self._check_soon())
                return False
            cursor.watch(log)
        return missing_bytes <= 0

    def _answer(self) -> None:
        self._stop_waiting()
        self._call.on_abandoned = None
        self._copy_room = self._call.reply_room_bytes // COPIED_SHARE
        self._unread.extend(self._session.changed)
        self._session.changed = {}
        self._gather()

    def _gather(self) -> None:
        """It breaks off where records are not in memory, and goes on there once they are."""
        session, response, unread, served = (
            self._session,
            self._response,
            self._unread,
            self._served,
        )
        stop_at = len(unread) - SHORT_ELEMENTS
        while unread:
            if len(unread) == stop_at:
                self._call.spawn(self._gather_after_pause)
                return
            room = self._room if self._copy_room >= 0 else 0
            try:
                data = self._disk.promptly(self._read, unread[0], room, not served)
            except Uncached as missed:
                missed.load().add_done_callback(lambda _: self._call.schedule(self._gather))
                return
            cursor = unread.popleft()
            if data is None:
                continue
            if size := len(data.records or b""):
                self._room -= size
                self._copy_room -= 0 if isinstance(data.records, FileRange) else size
                served.append(cursor)
            if cursor.topic is not self._last_ref and cursor.topic != self._last_ref:
                self._last_ref = cursor.topic
                response.responses.append(_topic_response(cursor.topic))
            response.responses[-1].partitions.append(data)
        # Those that were served go last, so that a busy partition cannot starve the others.
        for cursor in served:
            session.changed[cursor] = session.changed.pop(cursor, None)
        if served and (meter := self._call.meter(Quota.FETCH)) is not None:
            meter.used += self._request.max_bytes - self._room
        self._add_endpoints(response)
        self._finish()
        if self._could_not_wait and not served:
            # Or the consumer would ask again at once. Its next request waits instead of this one.
            self._call.mute(min(self._request.max_wait_ms, MAX_MUTE_MS))
        self._call.reply(response)

    async def _gather_after_pause(self) -> None:
        await self._call.pace.expect(len(self._unread))
        await self._call.pace.pause()
        self._gather()

    def _read(self, cursor: Cursor, room: int, at_least_one: bool) -> PartitionData | None:
        """None if the consumer knows it all. A cursor with more to tell stays among the changed."""
        wanted = cursor.wanted
        try:
            partition, divergence, nearer = self._locate(cursor)
            log, offset = partition.log, wanted.fetch_offset
            isolated = self._request.isolation_level == READ_COMMITTED
            data = PartitionData(
                partition_index=wanted.partition,
                high_watermark=log.high_watermark,
                last_stable_offset=visible_end_offset(log, READ_COMMITTED),
                log_start_offset=log.visible_start_offset,
                aborted_transactions=[] if isolated else None,
            )
            if divergence is not None or nearer is not None:
                data.diverging_epoch = divergence or data.diverging_epoch
                data.preferred_read_replica = -1 if nearer is None else nearer
                self._session.changed[cursor] = None
                return data
            size = 0
            if offset < (data.last_stable_offset if isolated else data.high_watermark):
                limit = max(min(room, wanted.partition_max_bytes), 0)
                if isolated:
                    records, aborted = log.read_stable(offset, limit, at_least_one)
                    data.aborted_transactions = [
                        AbortedTransaction(producer_id=producer_id, first_offset=first_offset)
                        for producer_id, first_offset, _, _ in aborted
                    ]
                else:
                    records = log.read_replicated(offset, limit, at_least_one)
                data.records, size = records, len(records)
                partition.traffic.bytes_out += size
                self._session.changed[cursor] = None
            else:
                cursor.watch(log)
        except ApiError as error:
            return self._refusal(cursor, error.code)
        partition.traffic.reads += 1
        told, cursor.told = cursor.told, (data.high_watermark, data.log_start_offset)
        return data if size or told != cursor.told else None

    def _refusal(self, cursor: Cursor, code: int) -> PartitionData:
        traffic = self._lookup.traffic(cursor.topic)
        traffic.reads += 1
        traffic.failed_reads += 1
        cursor.told = None
        if self._call.version < FIRST_VERSION_WITH_STORAGE_ERROR:
            code = before_storage_errors(code)
        self._session.changed[cursor] = None
        index = cursor.wanted.partition
        data = PartitionData(partition_index=index, error_code=code, high_watermark=-1)
        if state := self._lookup.redirect(cursor.topic, index, code):
            data.current_leader = LeaderIdAndEpoch(
                leader_id=state.leader, leader_epoch=state.leader_epoch
            )
        return data

    def _add_endpoints(self, response: FetchResponse) -> None:
        leader_ids = {
            data.current_leader.leader_id
            for topic in response.responses
            for data in topic.partitions
            if data.error_code
        }
        if leader_ids:
            self._call.note_errors(response)  # Each refusal names a leader, if only -1.
            found = endpoints(self._lookup.view.image, self._call.listener_name, leader_ids)
            response.node_endpoints = [NodeEndpoint(**endpoint._asdict()) for endpoint in found]

    def _locate(self, cursor: Cursor) -> tuple[Partition, EpochEndOffset | None, int | None]:
        """The replica, where it differs from what the consumer read, and who should serve."""
        lookup, wanted, rack = self._lookup, cursor.wanted, self._request.rack_id
        partition = lookup.permitted(self._call.access, Op.READ, cursor.topic, wanted.partition)
        if partition.leader is None and self._call.version >= FIRST_VERSION_FROM_FOLLOWERS:
            partition.check_epoch(wanted.current_leader_epoch)
            check_follower(lookup, partition, wanted)
            return partition, None, None
        leader = partition.require_leader(wanted.current_leader_epoch)
        if (divergence := check_leader(leader, wanted)) is not None or not rack:
            return partition, divergence, None
        listener_name = self._call.listener_name
        return (
            partition,
            None,
            nearer_replica(lookup, leader, rack, listener_name, wanted.fetch_offset),
        )

    def _stop_waiting(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if self._session.on_change == self._check_soon:
            self._session.on_change = None

    def _finish(self) -> None:
        self._stop_waiting()
        if self._session.id == NO_SESSION:
            self._session.close()
        if self._waiting_partitions:
            self._sessions.stop_waiting(self._waiting_partitions)
            self._waiting_partitions = 0


def visible_end_offset(log: Log, isolation_level: int) -> int:
    if isolation_level == READ_COMMITTED:
        return max(log.stable_offset, log.visible_start_offset)
    return log.high_watermark


def _topic_response(ref: TopicRef) -> FetchableTopicResponse:
    if isinstance(ref, str):
        return FetchableTopicResponse(topic=ref)
    return FetchableTopicResponse(topic_id=ref)
