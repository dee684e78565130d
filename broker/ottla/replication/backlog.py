"""How much of a partition lies beyond a consumer's offset. Only its leader knows."""

from contextlib import suppress

from msgspec import Struct

from ottla.host import Host
from ottla.host.pacer import Pacer
from ottla.log.unread import count_records
from ottla.metadata.records import PartitionKey
from ottla.peers.wire import Message
from ottla.protocol.errors import ApiError
from ottla.replication.partition import Partition
from ottla.replication.replicas import Replicas

Position = tuple[PartitionKey, int]  # A partition, and a consumer's offset in it.

# For how long one request passes over aborted batches. The next request goes on from there.
SEARCH_MS = 500


class MeasureBacklogs(Message, frozen=True):
    """Answered with a `Backlog` for each offset, or None if the broker does not lead."""

    offsets: list[Position]


class Backlog(Struct, array_like=True, frozen=True, gc=False):
    records: int  # From the first that is left to read, and at most.
    age_ms: int | None  # Of the first unread batch. None if it has no time, or is not found yet.
    deleted: int | None = None  # None from release 0.1.0, which counts these among `records`.


class BacklogMeter:
    """Measures the backlogs of one request."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._pacer = Pacer(host.clock)
        self._search_until_ms = host.clock.now_ms() + SEARCH_MS

    async def measure(self, partition: Partition, offset: int) -> Backlog:
        """Raises ApiError unless this broker leads the partition."""
        while True:
            await self._pacer.pause_if_due()
            backlog, is_final = await self._host.disk.when_cached(self._beyond, partition, offset)
            if is_final or self._host.clock.now_ms() >= self._search_until_ms:
                return backlog

    def _beyond(self, partition: Partition, offset: int) -> tuple[Backlog, bool]:
        log = partition.require_leader().log
        first_offset, time_ms = log.next_records(offset)
        records = count_records(log.contents, first_offset, log.high_watermark)
        deleted = max(log.visible_start_offset - offset, 0)
        if not records:
            return Backlog(0, 0, deleted), True
        if time_ms is None or time_ms < 0:
            return Backlog(records, None, deleted), time_ms is not None
        return Backlog(records, max(self._host.clock.wall_ms() - time_ms, 0), deleted), True


class Backlogs:
    def __init__(self, host: Host, replicas: Replicas) -> None:
        self._host = host
        self._replicas = replicas

    async def measure(self, request: MeasureBacklogs) -> list[Backlog | None]:
        meter, backlogs = BacklogMeter(self._host), []
        for key, offset in request.offsets:
            backlog = None
            if (partition := self._replicas.partitions.get(key)) is not None:
                with suppress(ApiError):
                    backlog = await meter.measure(partition, offset)
            backlogs.append(backlog)
        return backlogs
