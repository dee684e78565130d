"""The last batches of each idempotent producer, so that a retry is stored only once."""

from collections.abc import Container

from msgspec import Struct
from msgspec.structs import replace

from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.records import BatchHeader
from ottla.protocol.records.markers import Marker

BATCHES_REMEMBERED = 5  # As many as a producer may have in flight.
MAX_PRODUCERS = 100_000


class StoredBatch(Struct, array_like=True, frozen=True, gc=False):
    first_sequence: int
    last_sequence: int
    base_offset: int
    end_offset: int
    max_timestamp_ms: int


class Producer(Struct, array_like=True, gc=False):
    epoch: int
    batches: tuple[StoredBatch, ...]  # The garbage collector would go on visiting a list.
    # Counted up, not read off the clock: a jump of that must not make a retry look new.
    silent_ms: int = 0
    last_timestamp_ms: int = -1
    # Of its last marker. The decision is known only to the leader that wrote it.
    marker_offset: int = -1
    coordinator_epoch: int = -1
    decision: int = -1


class Producers(Struct, array_like=True):
    by_id: dict[int, Producer] = {}  # The most recently heard last.
    has_forgotten: bool = False

    def check(self, header: BatchHeader, starts_at_zero: bool) -> StoredBatch | None:
        """The first copy, if this batch is a retry. Raises ApiError if it is out of turn."""
        producer = self.by_id.get(header.producer_id)
        if producer is None and self.has_forgotten and not starts_at_zero:
            return None
        # A new producer starts at 0, or its second batch could overtake a first that was refused.
        expected = 0
        if producer is not None and header.producer_epoch < producer.epoch:
            raise _fenced(header.producer_id, producer)
        if producer is not None and header.producer_epoch == producer.epoch and producer.batches:
            expected = (producer.batches[-1].last_sequence + 1) & 0x7FFFFFFF
            if header.base_sequence != expected:
                sequences = header.base_sequence, header.last_sequence
                for batch in producer.batches:
                    if (batch.first_sequence, batch.last_sequence) == sequences:
                        return batch
        if header.base_sequence != expected:
            raise ApiError(
                ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER,
                f"Producer {header.producer_id} sent sequence {header.base_sequence}, "
                f"and {expected} comes next.",
            )
        return None

    def check_epoch(self, producer_id: int, epoch: int) -> None:
        if (producer := self.by_id.get(producer_id)) is not None and epoch < producer.epoch:
            raise _fenced(producer_id, producer)

    def needs_marker(self, marker: Marker, decision: int | None) -> bool:
        """False if the log has it already. Raises ApiError if its sender is out of date."""
        if (producer := self.by_id.get(marker.producer_id)) is None:
            return True
        self.check_epoch(marker.producer_id, marker.producer_epoch)
        if marker.coordinator_epoch < producer.coordinator_epoch:
            raise ApiError(ErrorCode.TRANSACTION_COORDINATOR_FENCED)
        latest = producer.coordinator_epoch, producer.decision
        return decision is None or (marker.coordinator_epoch, decision) > latest

    def remembers(self, header: BatchHeader) -> bool:
        producer = self.by_id.get(header.producer_id)
        return producer is not None and (
            producer.marker_offset == header.base_offset
            or any(batch.base_offset == header.base_offset for batch in producer.batches)
        )

    def note(self, header: BatchHeader, marker: Marker | None = None) -> None:
        producer = self.by_id.pop(header.producer_id, None)
        if producer is None:
            producer = Producer(header.producer_epoch, ())
            if len(self.by_id) >= MAX_PRODUCERS:
                self._forget(next(iter(self.by_id)))
        elif producer.epoch != header.producer_epoch:
            producer.epoch, producer.batches = header.producer_epoch, ()
        self.by_id[header.producer_id] = producer
        producer.silent_ms, producer.last_timestamp_ms = 0, header.max_timestamp_ms
        if marker is not None:
            producer.marker_offset, producer.decision = header.base_offset, -1
            producer.coordinator_epoch = marker.coordinator_epoch
        elif header.base_sequence >= 0:  # A coordinator's own batches have none.
            batch = StoredBatch(
                header.base_sequence,
                header.last_sequence,
                header.base_offset,
                header.end_offset,
                header.max_timestamp_ms,
            )
            producer.batches = (*producer.batches[1 - BATCHES_REMEMBERED :], batch)

    def age(self, elapsed_ms: int, limit_ms: int, in_transaction: Container[int]) -> None:
        for producer_id, producer in self.by_id.copy().items():
            if producer.silent_ms >= limit_ms and producer_id not in in_transaction:
                self._forget(producer_id)
            producer.silent_ms += elapsed_ms

    def before(self, offset: int) -> "Producers":
        """What a replica needs to know that will copy the log from this offset on."""
        by_id = {}
        for producer_id, producer in self.by_id.items():
            batches = tuple(batch for batch in producer.batches if batch.end_offset <= offset)
            if not batches and producer.batches and (first := producer.batches[0].first_sequence):
                # Those that it copies may be cut off again. This matches no retry, and tells
                # which sequence then comes next.
                batches = (StoredBatch(-1, first - 1, -1, offset, -1),)
            if batches or 0 <= producer.marker_offset < offset:
                by_id[producer_id] = replace(producer, batches=batches, decision=-1)
        return Producers(by_id, self.has_forgotten)

    def _forget(self, producer_id: int) -> None:
        del self.by_id[producer_id]
        self.has_forgotten = True


def _fenced(producer_id: int, producer: Producer) -> ApiError:
    message = f"Producer {producer_id} has moved on to epoch {producer.epoch}."
    return ApiError(ErrorCode.INVALID_PRODUCER_EPOCH, message)
