"""Produce. Batches are appended as the request is read; only the reply waits."""

from functools import partial

from ottla.api.admission import Admission
from ottla.api.lookup import Lookup, TopicRef, endpoints
from ottla.api.refusals import RecentRefusals, before_storage_errors
from ottla.api.route import Call, DirectRoute
from ottla.host.clock import Clock
from ottla.host.tasks import Tasks
from ottla.host.ticker import Ticker
from ottla.metadata.channel import ControllerChannel
from ottla.metadata.requests import CatchUp
from ottla.metadata.topic_rules import INTERNAL_TOPICS
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.produce import (
    BatchIndexAndErrorMessage,
    LeaderIdAndEpoch,
    NodeEndpoint,
    PartitionProduceData,
    PartitionProduceResponse,
    ProduceRequest,
    ProduceResponse,
    TopicProduceResponse,
)
from ottla.protocol.records import HEADER_BYTES, Compression, InvalidRecords, read_header
from ottla.replication.leader import Leader
from ottla.security.acls import Op
from ottla.security.quotas import Quota
from ottla.transactions.gate import Gate

ACKS_ALL = -1
FIRST_VERSION_WITH_STORAGE_ERROR = 4
FIRST_VERSION_WITH_ZSTD = 7
FIRST_VERSION_WITH_TOPIC_IDS = 13
# Compressed batches can cost far more than their size. A request that has held the loop for this
# long has its remaining partitions refused with a retriable error, so that heartbeats get through.
MAX_REQUEST_WORK_MS = 250
CONFIRM_MS = 2000
# Kafka tells the log's start offset with every other refusal of a batch.
REFUSALS_WITHOUT_START_OFFSET = frozenset(
    {ErrorCode.CORRUPT_MESSAGE, ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.RECORD_LIST_TOO_LARGE}
)


class PendingProduce:
    __slots__ = ("admission", "call", "outstanding", "response")

    def __init__(self, call: Call, admission: Admission | None) -> None:
        self.admission = admission
        self.call = call
        self.response = ProduceResponse()
        self.outstanding: dict[int, PartitionProduceResponse] = {}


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

    def _handle(self, call: Call, request: ProduceRequest) -> None:
        if (meter := call.meter(Quota.PRODUCE)) is not None:
            batches = (
                data.records for topic in request.topic_data for data in topic.partition_data
            )
            meter.used += sum(len(batch or b"") for batch in batches)
            call.throttle(Quota.PRODUCE, meter.delay_ms)
        if request.transactional_id is None:
            self._append_all(call, request, None)
        elif (
            admission := Admission(self._lookup, call.access, call.version, request)
        ).is_settled():
            self._append_all(call, request, admission)
        else:
            call.hold_back_others()
            for topic in request.topic_data:
                for data in topic.partition_data:
                    # The frame's memory is reused as soon as this returns.
                    data.records = memoryview(bytearray(data.records or b""))
            self._tasks.spawn(self._append_once_admitted(call, request, admission))

    async def _append_once_admitted(
        self, call: Call, request: ProduceRequest, admission: Admission
    ) -> None:
        await admission.ask(self._gate)
        self._append_all(call, request, admission)

    def _append_all(self, call: Call, request: ProduceRequest, admission: Admission | None) -> None:
        pending = PendingProduce(call, admission)
        stop_at_ms = self._clock.now_ms() + MAX_REQUEST_WORK_MS
        failed = False
        out_of_order: list[tuple[Leader, PartitionProduceResponse]] = []
        for topic in request.topic_data:
            ref = topic.topic_id if call.version >= FIRST_VERSION_WITH_TOPIC_IDS else topic.name
            results = []
            for data in topic.partition_data:
                result = PartitionProduceResponse(index=data.index)
                results.append(result)
                try:
                    if self._clock.now_ms() > stop_at_ms:
                        raise ApiError(ErrorCode.REQUEST_TIMED_OUT, "The request took too long.")
                    self._append(pending, request.acks, ref, data, result)
                except ApiError as error:
                    _refuse(result, self._refusals.explain(ref, data.index, data.records, error))
                    failed = True
                    self._lookup.traffic(ref).writes += 1
                    if result.error_code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER and request.acks:
                        leader = self._lookup.partition(ref, data.index).require_leader()
                        if leader.followers:
                            pending.outstanding[id(result)] = result
                            out_of_order.append((leader, result))
            pending.response.responses.append(
                TopicProduceResponse(
                    name=topic.name, topic_id=topic.topic_id, partition_responses=results
                )
            )
        if out_of_order:
            self._tasks.spawn(self._confirm_gaps(pending, out_of_order))
        if request.acks == 0:
            if failed:
                self._count_failures(pending)
            # With no reply to read, a closed connection is what makes the client look again.
            call.hang_up() if failed else call.reply(None)
        elif pending.outstanding:
            self._deadlines_ms[pending] = self._ticker.awake_ms + request.timeout_ms
        else:
            self._reply(pending)

    def _append(
        self,
        pending: PendingProduce,
        acks: int,
        ref: TopicRef,
        data: PartitionProduceData,
        result: PartitionProduceResponse,
    ) -> None:
        if not ACKS_ALL <= acks <= 1:
            raise ApiError(ErrorCode.INVALID_REQUIRED_ACKS)
        if pending.admission is not None:
            pending.admission.require_permission(data.records)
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
            pending.outstanding[id(result)] = result
            leader.refuse_after_hold(partial(self._on_done, pending, result))
            return
        version = 0 if pending.admission is None else pending.admission.require(partition, batch)
        appended = leader.append(batch, acks == ACKS_ALL, version)
        result.base_offset = appended.base_offset
        result.log_append_time_ms = appended.log_append_time_ms
        traffic = partition.traffic
        traffic.writes += 1
        if appended.record_count:
            traffic.bytes_in += len(batch)
            traffic.records_in += appended.record_count
        if acks == 1:
            partition.acks_1_end_offset = leader.log.end_offset
        if acks:
            # A duplicate waits too: its first copy may not be safe yet.
            pending.outstanding[id(result)] = result
            wait = leader.when_committed if acks == ACKS_ALL else leader.when_synced
            wait(appended.end_offset, partial(self._on_done, pending, result))

    async def _confirm_gaps(
        self, pending: PendingProduce, gaps: list[tuple[Leader, PartitionProduceResponse]]
    ) -> None:
        """A deposed leader sees a gap where its successor took records. Clients find that fatal."""
        try:
            await self._channel.call(CatchUp(), CONFIRM_MS)
            confirmed = True
        except ApiError:
            confirmed = False
        for leader, result in gaps:
            stands = confirmed and not leader.resigned
            self._on_done(
                pending, result, ErrorCode.NONE if stands else ErrorCode.NOT_LEADER_OR_FOLLOWER
            )

    def _on_done(
        self, pending: PendingProduce, result: PartitionProduceResponse, code: ErrorCode
    ) -> None:
        if pending.outstanding.pop(id(result), None) is None:
            return
        if code:
            _refuse(result, ApiError(code))
        if not pending.outstanding and self._deadlines_ms.pop(pending, None) is not None:
            self._reply(pending)

    def _expire(self) -> None:
        now_ms = self._ticker.awake_ms
        for pending in [late for late, due_ms in self._deadlines_ms.items() if due_ms < now_ms]:
            for result in list(pending.outstanding.values()):
                self._on_done(pending, result, ErrorCode.REQUEST_TIMED_OUT)

    def _reply(self, pending: PendingProduce) -> None:
        call, response = pending.call, pending.response
        leader_ids, failed = set(), False
        for topic in response.responses:
            for result in topic.partition_responses:
                if not result.error_code:
                    continue
                failed = True
                if call.version < FIRST_VERSION_WITH_STORAGE_ERROR:
                    result.error_code = before_storage_errors(result.error_code)
                ref = topic.topic_id if call.version >= FIRST_VERSION_WITH_TOPIC_IDS else topic.name
                if state := self._lookup.redirect(ref, result.index, result.error_code):
                    result.current_leader = LeaderIdAndEpoch(
                        leader_id=state.leader, leader_epoch=state.leader_epoch
                    )
                    leader_ids.add(state.leader)
        if leader_ids:
            found = endpoints(self._lookup.view.image, call.listener_name, leader_ids)
            response.node_endpoints = [NodeEndpoint(**endpoint._asdict()) for endpoint in found]
        if failed:
            self._count_failures(pending)
        call.reply(response)

    def _count_failures(self, pending: PendingProduce) -> None:
        pending.call.note_errors(pending.response)
        by_id = pending.call.version >= FIRST_VERSION_WITH_TOPIC_IDS
        for topic in pending.response.responses:
            traffic = self._lookup.traffic(topic.topic_id if by_id else topic.name)
            traffic.failed_writes += sum(bool(it.error_code) for it in topic.partition_responses)


def _is_zstd(batch: memoryview) -> bool:
    return len(batch) >= HEADER_BYTES and read_header(batch).compression == Compression.ZSTD


def _refuse(result: PartitionProduceResponse, error: ApiError) -> None:
    result.error_code, result.error_message = error.code, error.message
    result.base_offset = result.log_append_time_ms = -1
    if error.code in REFUSALS_WITHOUT_START_OFFSET:
        result.log_start_offset = -1
    if isinstance(error, InvalidRecords):
        result.record_errors = [
            BatchIndexAndErrorMessage(batch_index=index, batch_index_error_message=message)
            for index, message in error.record_errors
        ]
