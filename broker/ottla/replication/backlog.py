"""How much of a partition lies beyond a consumer's offset. Only its leader knows."""

from msgspec import Struct

from ottla.host import Host
from ottla.host.pacer import Pacer
from ottla.metadata.records import PartitionKey
from ottla.peers.wire import Message
from ottla.protocol.describe_backlogs import count_backlog
from ottla.protocol.errors import ApiError
from ottla.replication.replicas import Replicas

Position = tuple[PartitionKey, int]  # A partition, and a consumer's offset in it.


class MeasureBacklogs(Message, frozen=True):
    """Answered with a `Backlog` for each offset, or None if the broker does not lead."""

    offsets: list[Position]


class Backlog(Struct, array_like=True, frozen=True, gc=False):
    records: int  # Offsets that are still in the log, or 0 if none of them is a record to read.
    age_ms: int | None  # Of the first unread batch. None if its producer gave it no time.
    deleted: int | None = None  # None from release 0.1.0, which counts these among `records`.


class Backlogs:
    def __init__(self, host: Host, replicas: Replicas) -> None:
        self._clock = host.clock
        self._disk = host.disk
        self._replicas = replicas

    async def measure(self, request: MeasureBacklogs) -> list[Backlog | None]:
        pacer, backlogs = Pacer(self._clock), []
        for key, offset in request.offsets:
            backlogs.append(await self._disk.when_cached(self._beyond, key, offset))
            await pacer.pause_if_due()
        return backlogs

    def _beyond(self, key: PartitionKey, offset: int) -> Backlog | None:
        partition = self._replicas.partitions.get(key)
        if partition is None or partition.leader is None:
            return None
        log = partition.log
        records, deleted = count_backlog(offset, log.visible_start_offset, log.high_watermark)
        try:
            written_at_ms = log.time_of_next_records(offset) if records else None
        except ApiError:
            return None
        if written_at_ms is None:
            return Backlog(0, 0, deleted)
        if written_at_ms < 0:
            return Backlog(records, None, deleted)
        return Backlog(records, max(self._clock.wall_ms() - written_at_ms, 0), deleted)
