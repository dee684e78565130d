"""Batches that only a broker writes: the end of a transaction, and a gap left by compaction."""

from struct import Struct
from typing import NamedTuple

from ottla.protocol.codec import Buffer
from ottla.protocol.records.contents import build_batch, read_records
from ottla.protocol.records.header import (
    CONTROL,
    HEADER_BYTES,
    LOG_APPEND_TIME,
    MAGIC,
    NO_TIMESTAMP,
    TRANSACTIONAL,
    BatchHeader,
    write_header,
)

_KEY = Struct(">hh")  # Version, and 1 for a commit.
_VALUE = Struct(">hi")  # Version, and the coordinator's epoch.


class Marker(NamedTuple):
    producer_id: int
    producer_epoch: int
    committed: bool
    coordinator_epoch: int


def build_marker(marker: Marker, timestamp_ms: int, log_append_time: bool = False) -> bytearray:
    record = _KEY.pack(0, marker.committed), _VALUE.pack(0, marker.coordinator_epoch)
    producer = marker.producer_id, marker.producer_epoch
    attributes = TRANSACTIONAL | CONTROL | (LOG_APPEND_TIME if log_append_time else 0)
    return build_batch([record], timestamp_ms, *producer, attributes=attributes)


def read_marker(header: BatchHeader, batch: Buffer) -> Marker:
    (record,) = read_records(batch)
    assert record.key is not None
    assert record.value is not None
    committed, coordinator_epoch = _KEY.unpack(record.key)[1], _VALUE.unpack(record.value)[1]
    return Marker(header.producer_id, header.producer_epoch, bool(committed), coordinator_epoch)


def build_gap(base_offset: int, end_offset: int, leader_epoch: int) -> bytearray:
    """A batch without records. With these, a log's offsets never skip, so a skip means damage."""
    batch = bytearray(HEADER_BYTES)
    header = BatchHeader(
        base_offset=base_offset,
        length=0,
        leader_epoch=leader_epoch,
        magic=MAGIC,
        crc=0,
        attributes=0,
        last_offset_delta=end_offset - base_offset - 1,
        base_timestamp_ms=NO_TIMESTAMP,
        max_timestamp_ms=NO_TIMESTAMP,
        producer_id=-1,
        producer_epoch=-1,
        base_sequence=-1,
        record_count=0,
    )
    write_header(batch, header)
    return batch
