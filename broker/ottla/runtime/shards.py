"""A coordinator's state, split over the partitions of an internal topic."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Generic, Protocol, TypeVar

from ottla.host import Host
from ottla.host.disk import FileRange, Uncached
from ottla.host.tasks import Tasks
from ottla.metadata.view import MetadataView
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.hashing import partition_for
from ottla.protocol.records import BatchHeader, Compression, read_records, split_batches
from ottla.protocol.records.markers import read_marker
from ottla.replication.leader import Leader
from ottla.replication.replicas import Replicas
from ottla.runtime.background import Background
from ottla.runtime.batches import encode_batch

logger = logging.getLogger(__name__)

LOAD_SLICE_BYTES = 64 << 10
LOAD_RETRY_MS = 500

KeyValue = tuple[bytes | None, bytes | None]


class ShardJournal(Protocol):
    """A replicated log, for as long as this broker leads it."""

    @property
    def epoch(self) -> int:
        """Rises with each change of coordinator."""

    def append(self, records: Sequence[KeyValue]) -> None:
        """Append all of the records, to commit together, or none and raise ApiError."""

    def committed(self) -> Awaitable[None]:
        """Wait until all that is appended by now is committed; ApiError if that stays unknown."""

    def append_in_transaction(
        self, records: Sequence[KeyValue], producer_id: int, producer_epoch: int
    ) -> None:
        """Like `append`, and raises INVALID_PRODUCER_EPOCH for a producer that is fenced."""


class Shard(Protocol):
    def begin_batch(self, leader_epoch: int) -> None:
        """The records that are replayed next were stored in this epoch."""

    def replay(self, key: bytes | None, value: bytes | None, producer_id: int) -> None:
        """Take a stored record, while loading. Outside a transaction the producer id is -1."""

    def end_transaction(self, producer_id: int, committed: bool) -> None:
        """Take a marker, stored or just appended."""

    def finish_replay(self) -> Iterator[None]:
        """Prepare to serve, in short steps. Markers may still arrive between them."""

    def start(self, journal: ShardJournal) -> None:
        """All is loaded: begin to serve."""

    def stop(self) -> None:
        """Leadership is gone, and this object with it."""


S = TypeVar("S", bound=Shard)


class PartitionJournal:
    def __init__(self, host: Host, leader: Leader, timeout_ms: int, codec: Compression) -> None:
        self._host = host
        self._leader = leader
        self._timeout_ms = timeout_ms
        self._codec = codec

    @property
    def epoch(self) -> int:
        return self._leader.state.leader_epoch

    def append(self, records: Sequence[KeyValue]) -> None:
        self._append(encode_batch(records, self._host.clock.wall_ms(), codec=self._codec))

    def append_in_transaction(
        self, records: Sequence[KeyValue], producer_id: int, producer_epoch: int
    ) -> None:
        now_ms = self._host.clock.wall_ms()
        self._append(encode_batch(records, now_ms, producer_id, producer_epoch, self._codec))

    def _append(self, batch: bytearray) -> None:
        if self._leader.resigned:
            raise ApiError(ErrorCode.NOT_COORDINATOR)
        try:
            self._leader.append_own(batch)
        except ApiError as error:
            raise _for_coordinator(error.code) from error

    def committed(self) -> Awaitable[None]:
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        def finish(code: ErrorCode) -> None:
            timer.cancel()
            if waiter.done():
                return
            if code:
                waiter.set_exception(_for_coordinator(code))
            else:
                waiter.set_result(None)

        time_out = partial(finish, ErrorCode.REQUEST_TIMED_OUT)
        timer = self._host.clock.call_later(self._timeout_ms, time_out)
        self._leader.when_committed(self._leader.log.end_offset, finish)
        return waiter


def _for_coordinator(code: ErrorCode) -> ApiError:
    if code == ErrorCode.INVALID_PRODUCER_EPOCH:
        return ApiError(code)
    if code in (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.KAFKA_STORAGE_ERROR):
        return ApiError(ErrorCode.NOT_COORDINATOR)
    return ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE)


class Shards(Generic[S]):
    def __init__(
        self,
        host: Host,
        tasks: Tasks,
        view: MetadataView,
        replicas: Replicas,
        topic: str,
        new_shard: Callable[[], S],
        commit_timeout_ms: int,
        codec: Compression = Compression.NONE,
    ) -> None:
        self._host = host
        self._tasks = tasks
        self._view = view
        self._topic = topic
        self._new_shard = new_shard
        self._commit_timeout_ms = commit_timeout_ms
        self._codec = codec
        self.background = Background(host.clock)
        self._loading: dict[int, asyncio.Task[object]] = {}
        self._loaded: dict[int, S] = {}
        replicas.on_leadership[topic] = self._on_leadership

    @property
    def loading(self) -> bool:
        return bool(self._loading)

    def loaded(self) -> list[S]:
        return list(self._loaded.values())

    def shard_for(self, key: str) -> S:
        topic = self._view.image.topics.get(self._topic)
        return self.shard_at(-1 if topic is None else partition_for(key, len(topic.partitions)))

    def shard_at(self, index: int) -> S:
        if index in self._loading:
            raise ApiError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
        if index not in self._loaded:
            raise ApiError(ErrorCode.NOT_COORDINATOR)
        return self._loaded[index]

    def _on_leadership(self, index: int, leader: Leader | None) -> None:
        if index in self._loading:
            self._loading.pop(index).cancel()
        if index in self._loaded:
            self._loaded.pop(index).stop()
        if leader is not None:
            self._loading[index] = self._tasks.spawn(self._load(index, leader))

    async def _load(self, index: int, leader: Leader) -> None:
        # To the log's end, not the high watermark: a leader never truncates, and replies wait.
        shard, log = self._new_shard(), leader.log
        offset = 0
        log.readers += 1  # Or a tombstone could go between reading a value and reaching it.
        try:
            while (offset := max(offset, log.start_offset)) < log.end_offset:
                try:
                    wanted = offset, log.end_offset, LOAD_SLICE_BYTES, True
                    data = self._host.disk.promptly(log.read, *wanted)
                    batches = list(split_batches(_in_memory(data)))
                    await self.background.run(_replay(shard, batches))
                    offset = batches[-1][0].end_offset
                except Uncached as missed:
                    await missed.load()
                except (ApiError, OSError) as error:
                    logger.warning("Cannot load %s-%d yet: %s", self._topic, index, error)
                    await self._host.clock.sleep(LOAD_RETRY_MS)
            leader.on_marker = shard.end_transaction
            await self.background.run(self._start(index, shard, leader))
        except asyncio.CancelledError:
            shard.stop()
            raise
        finally:
            log.readers -= 1

    def _start(self, index: int, shard: S, leader: Leader) -> Iterator[None]:
        yield from shard.finish_replay()
        del self._loading[index]
        self._loaded[index] = shard
        shard.start(PartitionJournal(self._host, leader, self._commit_timeout_ms, self._codec))


def _in_memory(data: bytes | FileRange) -> bytes:
    if isinstance(data, bytes):
        return data
    try:
        return data.read()
    finally:
        data.release()


def _replay(shard: Shard, batches: list[tuple[BatchHeader, memoryview]]) -> Iterator[None]:
    for header, batch in batches:
        if header.is_control:
            shard.end_transaction(header.producer_id, read_marker(header, batch).committed)
            continue
        shard.begin_batch(header.leader_epoch)
        producer_id = header.producer_id if header.is_transactional else -1
        for record in read_records(batch):
            shard.replay(record.key, record.value, producer_id)
            yield
