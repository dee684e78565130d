"""Produce. Batches are appended as the request is read; only the reply waits.

A request is continued in a task if it has many partitions, if a batch is costly to compress or
decompress, or if a transaction must be verified. The connection's next request waits meanwhile.
"""

from functools import partial
from typing import NoReturn

from msgspec.structs import replace

from ottla.api.admission import Admission
from ottla.api.lookup import Lookup, TopicRef, endpoints
from ottla.api.refusals import RecentRefusals, before_storage_errors
from ottla.api.route import Call, Continuation, DirectRoute
from ottla.host.clock import Clock
from ottla.host.tasks import Tasks
from ottla.host.ticker import Ticker
from ottla.metadata.channel import ControllerChannel
from ottla.metadata.requests import CatchUp
from ottla.metadata.topic_rules import INTERNAL_TOPICS
from ottla.protocol.codec import Buffer
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.produce import (
    BatchIndexAndErrorMessage,
    LeaderIdAndEpoch,
    NodeEndpoint,
    PartitionProduceData,
    PartitionProduceResponse,
    ProduceRequest,
    ProduceResponse,
    TopicProduceData,
    TopicProduceResponse,
)
from ottla.protocol.records import (
    HEADER_BYTES,
    BatchRules,
    Compression,
    InvalidRecords,
    read_header,
)
from ottla.protocol.records.compression import Costly
from ottla.protocol.records.validation import (
    Validate,
    Validated,
    validate_quickly,
    with_append_time,
)
from ottla.replication.leader import Leader
from ottla.security.acls import Op
from ottla.security.quotas import Quota
from ottla.transactions.gate import Gate

ACKS_ALL = -1
FIRST_VERSION_WITH_STORAGE_ERROR = 4
FIRST_VERSION_WITH_ZSTD = 7
FIRST_VERSION_WITH_TOPIC_IDS = 13
WRITES_PER_SLICE = 500
SLICE_MS = 10
# A small request can hold hours of decompression. Its own timeout ends that, within these bounds.
LEAST_WORK_MS, MOST_WORK_MS = 250, 30_000
CONFIRM_MS = 2000
# Kafka tells the log's start offset with every other refusal of a batch.
REFUSALS_WITHOUT_START_OFFSET = frozenset(
    {ErrorCode.CORRUPT_MESSAGE, ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.RECORD_LIST_TOO_LARGE}
)


# A topic without partitions has one, with None, so that the reply names that topic too.
Write = tuple[TopicProduceData, PartitionProduceData | None]


class PendingProduce:
    __slots__ = (
        "acks",
        "call",
        "done",
        "failed",
        "gaps",
        "leader_ids",
        "outstanding",
        "response",
        "timed_out",
    )

    def __init__(self, call: Call, acks: int) -> None:
        self.call = call
        self.acks = acks
        self.response = ProduceResponse()
        self.done = 0  # The writes that were appended or refused.
        self.failed = self.timed_out = False
        self.gaps: list[tuple[Leader, PartitionProduceResponse]] = []
        self.leader_ids: list[int] = []  # Of the brokers that refusals point to.
        self.outstanding: dict[int, tuple[TopicRef, PartitionProduceResponse]] = {}


class Produce:
    def __init__(
        self,
        lookup: Lookup,
        clock: Clock,
        ticker: Ticker,
        tasks: Tasks,
        gate: Gate,
        channel: ControllerChannel,
    ) -> None:
        self._tasks = tasks
        self._gate = gate
        self._channel = channel
        self._lookup = lookup
        self._clock = clock
        self._ticker = ticker
        self._deadlines_ms: dict[PendingProduce, int] = {}
        self._refusals = RecentRefusals()
        ticker.on_tick(self._expire)

    def route(self) -> DirectRoute:
        return DirectRoute(
            ProduceRequest, range(3, 14), self._handle, pipelined=True, notes_errors=True
        )

    def _handle(self, call: Call, request: ProduceRequest) -> Continuation | None:
        writes = _writes_of(request)
        if (meter := call.meter(Quota.PRODUCE)) is not None:
            meter.used += sum(len(data.records or b"") for _, data in writes if data is not None)
            call.throttle(Quota.PRODUCE, meter.delay_ms)
        pending = PendingProduce(call, request.acks)
        if len(writes) <= WRITES_PER_SLICE:
            admission = self._admission(call, request)
            if admission is None or admission.is_settled():
                self._append_slice(pending, writes, admission)
        if pending.done < len(writes):
            return partial(self._append_rest, pending)
        self._finish(pending, request.timeout_ms)
        return None

    async def _append_rest(self, pending: PendingProduce, request: ProduceRequest) -> None:
        call, writes = pending.call, _writes_of(request)
        work_ms = min(max(request.timeout_ms, LEAST_WORK_MS), MOST_WORK_MS)
        give_up_at_ms = self._clock.now_ms() + work_ms
        validated: Validate | None = None
        while some := writes[pending.done : pending.done + WRITES_PER_SLICE]:
            # A verdict holds only until the next wait, so each slice is verified anew.
            admission = self._admission(call, request, some)
            if admission is not None and not admission.is_settled():
                await admission.ask(self._gate)
            costly = self._append_slice(pending, some, admission, validated)
            validated = None
            if costly is not None:
                validated = await _validate_off_the_loop(call, costly)
            elif pending.done < len(writes):
                await call.pace.expect(len(writes))
                await call.pace.pause()
            pending.timed_out = self._clock.now_ms() > give_up_at_ms
        self._finish(pending, request.timeout_ms)

    def _admission(
        self, call: Call, request: ProduceRequest, only: list[Write] | None = None
    ) -> Admission | None:
        if request.transactional_id is None:
            return None
        if only is not None:
            topics = [replace(it, partition_data=[data]) for it, data in only if data is not None]
            request = replace(request, topic_data=topics)
        return Admission(self._lookup, call.access, call.version, request)

    def _append_slice(
        self,
        pending: PendingProduce,
        writes: list[Write],
        admission: Admission | None,
        validated: Validate | None = None,
    ) -> Costly | None:
        """It stops when time is up, or before a costly batch. `validated` is the first's."""
        responses, stop_at_ms = pending.response.responses, self._clock.now_ms() + SLICE_MS
        by_id = pending.call.version >= FIRST_VERSION_WITH_TOPIC_IDS
        for topic, data in writes:
            results = []
            if data is not None:
                ref = topic.topic_id if by_id else topic.name
                results.append(result := PartitionProduceResponse(index=data.index))
                try:
                    if pending.timed_out and validated is None:
                        raise ApiError(ErrorCode.REQUEST_TIMED_OUT, "The request took too long.")
                    self._append(
                        pending, ref, data, result, admission, validated or validate_quickly
                    )
                except ApiError as error:
                    self._refuse_write(pending, ref, data, result, error.with_traceback(None))
                except Costly as costly:
                    return costly.with_traceback(None)
            if data is None or data is topic.partition_data[0]:
                responses.append(
                    TopicProduceResponse(
                        name=topic.name, topic_id=topic.topic_id, partition_responses=results
                    )
                )
            else:
                responses[-1].partition_responses += results
            pending.done += 1
            validated = None
            if self._clock.now_ms() > stop_at_ms:
                break
        return None

    def _refuse_write(
        self,
        pending: PendingProduce,
        ref: TopicRef,
        data: PartitionProduceData,
        result: PartitionProduceResponse,
        error: ApiError,
    ) -> None:
        self._lookup.traffic(ref).writes += 1
        error = self._refusals.explain(ref, data.index, data.records, error)
        self._refuse(pending, ref, result, error)
        if error.code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER and pending.acks:
            leader = self._lookup.partition(ref, data.index).require_leader()
            if leader.followers:
                pending.outstanding[id(result)] = ref, result
                pending.gaps.append((leader, result))

    def _finish(self, pending: PendingProduce, timeout_ms: int) -> None:
        if pending.gaps:
            self._tasks.spawn(self._confirm_gaps(pending))
        if pending.outstanding:
            self._deadlines_ms[pending] = self._ticker.awake_ms + timeout_ms
        else:
            self._reply(pending)

    def _append(
        self,
        pending: PendingProduce,
        ref: TopicRef,
        data: PartitionProduceData,
        result: PartitionProduceResponse,
        admission: Admission | None,
        validate: Validate,
    ) -> None:
        acks = pending.acks
        if not ACKS_ALL <= acks <= 1:
            raise ApiError(ErrorCode.INVALID_REQUIRED_ACKS)
        if admission is not None:
            admission.require_permission(data.records)
        partition = self._lookup.permitted(pending.call.access, Op.WRITE, ref, data.index)
        batch = data.records
        if partition.topic in INTERNAL_TOPICS:
            raise ApiError(ErrorCode.INVALID_TOPIC_EXCEPTION, "Clients cannot write to this topic.")
        if not batch:
            raise ApiError(ErrorCode.INVALID_RECORD, "There must be one record batch.")
        if pending.call.version < FIRST_VERSION_WITH_ZSTD and _is_zstd(batch):
            raise ApiError(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE)
        leader = partition.require_leader()
        result.log_start_offset = leader.log.visible_start_offset
        if acks and leader.holds_writes:
            pending.outstanding[id(result)] = ref, result
            leader.refuse_after_hold(partial(self._on_done, pending, result))
            return
        version = 0 if admission is None else admission.require(partition, batch)
        appended = leader.append(batch, acks == ACKS_ALL, version, validate)
        result.base_offset = appended.base_offset
        result.log_append_time_ms = appended.log_append_time_ms
        traffic = partition.traffic
        traffic.writes += 1
        if appended.record_count:
            traffic.bytes_in += len(batch)
            traffic.records_in += appended.record_count
        if acks == 1:
            leader.acks_1_end_offset = leader.log.end_offset
        if acks:
            # A duplicate waits too: its first copy may not be safe yet.
            pending.outstanding[id(result)] = ref, result
            wait = leader.when_committed if acks == ACKS_ALL else leader.when_synced
            wait(appended.end_offset, partial(self._on_done, pending, result))

    async def _confirm_gaps(self, pending: PendingProduce) -> None:
        """A deposed leader sees a gap where its successor took records. Clients find that fatal."""
        try:
            await self._channel.call(CatchUp(), CONFIRM_MS)
            confirmed = True
        except ApiError:
            confirmed = False
        for leader, result in pending.gaps:
            stands = confirmed and not leader.resigned
            self._on_done(
                pending, result, ErrorCode.NONE if stands else ErrorCode.NOT_LEADER_OR_FOLLOWER
            )

    def _on_done(
        self, pending: PendingProduce, result: PartitionProduceResponse, code: ErrorCode
    ) -> None:
        if (entry := pending.outstanding.pop(id(result), None)) is None:
            return
        if code:
            self._refuse(pending, entry[0], result, ApiError(code))
        if not pending.outstanding and self._deadlines_ms.pop(pending, None) is not None:
            pending.call.schedule(partial(self._reply, pending))

    def _expire(self) -> None:
        now_ms = self._ticker.awake_ms
        for pending in [late for late, due_ms in self._deadlines_ms.items() if due_ms < now_ms]:
            for _, result in list(pending.outstanding.values()):
                self._on_done(pending, result, ErrorCode.REQUEST_TIMED_OUT)

    def _refuse(
        self,
        pending: PendingProduce,
        ref: TopicRef,
        result: PartitionProduceResponse,
        error: ApiError,
    ) -> None:
        pending.failed = True
        if not result.error_code:  # A gap may be refused a second time, for a better reason.
            self._lookup.traffic(ref).failed_writes += 1
        result.error_code, result.error_message = error.code, error.message
        result.base_offset = result.log_append_time_ms = -1
        if error.code in REFUSALS_WITHOUT_START_OFFSET:
            result.log_start_offset = -1
        if isinstance(error, InvalidRecords):
            result.record_errors = [
                BatchIndexAndErrorMessage(batch_index=index, batch_index_error_message=message)
                for index, message in error.record_errors
            ]
        if pending.call.version < FIRST_VERSION_WITH_STORAGE_ERROR:
            result.error_code = before_storage_errors(result.error_code)
        if state := self._lookup.redirect(ref, result.index, result.error_code):
            result.current_leader = LeaderIdAndEpoch(
                leader_id=state.leader, leader_epoch=state.leader_epoch
            )
            pending.leader_ids.append(state.leader)

    def _reply(self, pending: PendingProduce) -> None:
        call, response = pending.call, pending.response
        if pending.failed:
            call.note_errors(response)
            found = endpoints(self._lookup.view.image, call.listener_name, set(pending.leader_ids))
            response.node_endpoints = [NodeEndpoint(**endpoint._asdict()) for endpoint in found]
        if pending.acks:
            call.reply(response)
        elif pending.failed:
            call.hang_up()  # With no reply to read, this is what makes the client look again.
        else:
            call.reply(None)


def _writes_of(request: ProduceRequest) -> list[Write]:
    return [(it, data) for it in request.topic_data for data in it.partition_data or (None,)]


async def _validate_off_the_loop(call: Call, costly: Costly) -> Validate:
    """The outcome, in the form of a function that takes the place of validating that batch."""
    try:
        validated: Validated = await call.offload(costly.job)
    except ApiError as error:
        # The traceback holds the decompressed records.
        error.__context__ = None
        return partial(_raise, error.with_traceback(None))
    return lambda _batch, _rules, now_ms: with_append_time(validated, now_ms)


def _raise(error: ApiError, _batch: Buffer, _rules: BatchRules, _now_ms: int) -> NoReturn:
    raise error


def _is_zstd(batch: memoryview) -> bool:
    return len(batch) >= HEADER_BYTES and read_header(batch).compression == Compression.ZSTD
