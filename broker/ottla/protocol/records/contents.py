"""The records inside a batch, for the few places that read or write them one by one."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ottla.protocol.codec import Buffer
from ottla.protocol.codec.writer import write_varint
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.records.compression import Costly, decompress, decompress_quickly
from ottla.protocol.records.header import (
    HEADER_BYTES,
    MAGIC,
    BatchHeader,
    read_header,
    write_header,
)
from ottla.protocol.records.scan import find_time, read_varint

_INT64_MIN, _INT64_MAX = -(2**63), 2**63 - 1
_NULL_LENGTH = 1  # -1, zigzag encoded.


class Record(NamedTuple):
    offset: int
    timestamp_ms: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


def read_records(batch: Buffer) -> Iterator[Record]:
    """The records of one batch. Raises ApiError if it is damaged, but ignores its checksum."""
    if len(batch) < HEADER_BYTES:
        raise ApiError(ErrorCode.CORRUPT_MESSAGE, "The batch is shorter than its header")
    header = read_header(batch)
    data = decompress(header.compression, memoryview(batch)[HEADER_BYTES : header.size_bytes])
    at = 0
    for _ in range(header.record_count):
        try:
            record, at = _read_record(header, data, at)
        except (IndexError, ValueError):
            message = f"The batch at offset {header.base_offset} holds a malformed record"
            raise ApiError(ErrorCode.CORRUPT_MESSAGE, message) from None
        yield record


Search = Callable[[Buffer, int, int], tuple[int, int] | None]


def first_record_since(
    batch: Buffer, timestamp_ms: int, offset: int, quickly: bool = False
) -> tuple[int, int] | None:
    """The offset and time of a stored batch's first record that is before neither.

    With `quickly`, it raises Costly rather than decompress for long.
    """
    header = read_header(batch)
    payload = memoryview(batch)[HEADER_BYTES : header.size_bytes]
    data = (decompress_quickly if quickly else decompress)(header.compression, payload)
    if data is None:
        raise Costly(partial(first_record_since, bytes(batch), timestamp_ms, offset))
    stamped = header.has_log_append_time
    least_ms = _INT64_MIN if stamped else timestamp_ms - header.base_timestamp_ms
    if least_ms > _INT64_MAX or header.max_timestamp_ms < timestamp_ms:
        return None
    found = find_time(data, header.record_count, least_ms, offset - header.base_offset)
    if found is None:
        return None
    time_ms = header.max_timestamp_ms if stamped else header.base_timestamp_ms + found[1]
    return header.base_offset + found[0], time_ms


def _read_record(header: BatchHeader, data: bytes, at: int) -> tuple[Record, int]:
    size, start = read_varint(data, at)
    delta_ms, at = read_varint(data, start + 1)
    offset_delta, at = read_varint(data, at)
    key, at = _read_bytes(data, at)
    value, at = _read_bytes(data, at)
    header_count, at = read_varint(data, at)
    headers = []
    for _ in range(header_count):
        name, at = _read_bytes(data, at)
        content, at = _read_bytes(data, at)
        headers.append(((name or b"").decode(errors="replace"), content))
    if at - start != size:
        raise ValueError("a record is not of the size that it states")
    if header.has_log_append_time:
        timestamp_ms = header.max_timestamp_ms
    else:
        timestamp_ms = header.base_timestamp_ms + int(delta_ms)
    return Record(header.base_offset + int(offset_delta), timestamp_ms, key, value, headers), at


def _read_bytes(data: bytes, at: int) -> tuple[bytes | None, int]:
    size, at = read_varint(data, at)
    if size < 0:
        return None, at
    if size > len(data) - at:
        raise ValueError("a field runs past the end")
    return data[at : at + size], at + size


def build_batch(
    records: Sequence[tuple[bytes | None, bytes | None]],
    timestamp_ms: int,
    producer_id: int = -1,
    producer_epoch: int = -1,
    base_sequence: int = -1,
    attributes: int = 0,
) -> bytearray:
    """An uncompressed batch of (key, value) pairs, as a producer would send it."""
    batch = bytearray(HEADER_BYTES)
    for index, (key, value) in enumerate(records):
        body = bytearray(2)  # No attributes, and the batch's own timestamp.
        write_varint(body, index << 1)  # Zigzag encoding doubles what is not negative.
        _write_bytes(body, key)
        _write_bytes(body, value)
        body.append(0)  # Headers.
        _write_bytes(batch, body)
    header = BatchHeader(
        base_offset=0,
        length=0,
        leader_epoch=-1,
        magic=MAGIC,
        crc=0,
        attributes=attributes,
        last_offset_delta=len(records) - 1,
        base_timestamp_ms=timestamp_ms,
        max_timestamp_ms=timestamp_ms,
        producer_id=producer_id,
        producer_epoch=producer_epoch,
        base_sequence=base_sequence,
        record_count=len(records),
    )
    write_header(batch, header)
    return batch


def _write_bytes(out: bytearray, content: bytes | bytearray | None) -> None:
    if content is None:
        out.append(_NULL_LENGTH)
    else:
        write_varint(out, len(content) << 1)
        out += content
