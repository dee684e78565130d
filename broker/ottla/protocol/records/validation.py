"""What a leader checks and corrects in a producer's batch before storing it."""

from collections.abc import Callable
from functools import partial

import msgspec

from ottla.protocol.codec import Buffer
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.records.compression import (
    MAX_DECOMPRESSED_BYTES,
    Compression,
    Costly,
    compress,
    compresses_quickly,
    decompress,
    decompress_quickly,
)
from ottla.protocol.records.header import (
    COMPRESSION_MASK,
    CONTROL,
    HEADER_BYTES,
    LOG_APPEND_TIME,
    MAGIC,
    MAGIC_AT,
    UNCOUNTED_BYTES,
    BatchHeader,
    checksum_of,
    read_header,
    write_header,
)
from ottla.protocol.records.scan import read_varint, scan_records

_INT64_MAX = 2**63 - 1
_INT64_MIN = -(2**63)
_SHORTEST_LENGTH = 14  # Of a message in the oldest format.


class BatchRules(msgspec.Struct, frozen=True, kw_only=True):
    """What a topic's configuration asks of a batch."""

    max_message_bytes: int = 1024 * 1024 + UNCOUNTED_BYTES
    compacted: bool = False
    log_append_time: bool = False
    timestamp_before_max_ms: int = _INT64_MAX
    timestamp_after_max_ms: int = _INT64_MAX
    compression: Compression | None = None  # None keeps the producer's.
    compression_level: int | None = None
    max_decompressed_record_bytes: int = _INT64_MAX
    max_decompressed_batch_bytes: int = MAX_DECOMPRESSED_BYTES


class InvalidRecords(ApiError):
    """The batch is refused for particular records, given as (index, message) (KIP-467)."""

    def __init__(self, code: ErrorCode, record_errors: list[tuple[int, str]]) -> None:
        index, reason = record_errors[0]
        super().__init__(code, f"The batch was refused, first for record {index}: {reason}")
        self.record_errors = record_errors


Validated = tuple[BatchHeader, bytearray | memoryview]
Validate = Callable[[Buffer, BatchRules, int], Validated]


def validate_quickly(batch: Buffer, rules: BatchRules, now_ms: int) -> Validated:
    """As `validate_batch`, but raises Costly rather than compress or decompress for long."""
    return validate_batch(batch, rules, now_ms, True)


def with_append_time(validated: Validated, now_ms: int) -> Validated:
    """For a batch that has waited since it was validated, while others were appended."""
    header, stored = validated
    if header.has_log_append_time:
        header = write_header(stored, msgspec.structs.replace(header, max_timestamp_ms=now_ms))
    return header, stored


def validate_batch(
    batch: Buffer, rules: BatchRules, now_ms: int, quickly: bool = False
) -> Validated:
    """The batch to store, ready for `stamp`, with its header. Raises ApiError.

    A writable batch is corrected in place and returned, unless it has to be recompressed.
    """
    view = memoryview(batch)
    header = _checked_header(view, rules)
    codec = header.attributes & COMPRESSION_MASK
    records: bytes | None
    if not codec:
        # Even uncompressed records are copied: compiled code indexes only `bytes` directly.
        records = view[HEADER_BYTES:].tobytes()
    elif quickly:
        records = decompress_quickly(codec, view[HEADER_BYTES:], rules.max_decompressed_batch_bytes)
    else:
        records = _decompressed(header, view, rules)
    target = None if rules.compression == codec else rules.compression
    if records is None or (
        quickly
        and target is not None
        and not compresses_quickly(target, rules.compression_level, len(records))
    ):
        raise Costly(partial(validate_batch, batch, rules, now_ms))
    # Some clients leave the header's own maximum at -1, or get it wrong.
    max_timestamp_ms = _check_records(header, records, rules, now_ms)

    attributes = header.attributes & ~LOG_APPEND_TIME
    if rules.log_append_time:
        attributes |= LOG_APPEND_TIME
        max_timestamp_ms = now_ms
    stored: bytearray | memoryview
    if target is not None:
        attributes = attributes & ~COMPRESSION_MASK | target
        records = compress(target, records, rules.compression_level)
        _check_size(HEADER_BYTES + len(records), rules)
        stored = bytearray(HEADER_BYTES) + records
    else:
        stored = bytearray(view) if view.readonly else view
    if attributes != header.attributes or max_timestamp_ms != header.max_timestamp_ms:
        header = msgspec.structs.replace(
            header, attributes=attributes, max_timestamp_ms=max_timestamp_ms
        )
        header = write_header(stored, header)
    return header, stored


def _checked_header(batch: memoryview, rules: BatchRules) -> BatchHeader:
    """Checks in Kafka's order, which decides the error code of a batch with several faults."""
    size = len(batch)
    if size < HEADER_BYTES:
        raise _framing_error(batch)
    header = read_header(batch)
    if header.length + UNCOUNTED_BYTES != size or header.magic != MAGIC:
        raise _framing_error(batch)
    if header.base_offset != 0:
        raise _invalid(f"A producer's batch must start at offset 0, not {header.base_offset}")
    _check_size(size, rules)
    if header.crc != checksum_of(batch):
        raise ApiError(ErrorCode.CORRUPT_MESSAGE, "The batch does not match its checksum")
    if header.record_count <= 0 or header.record_count != header.last_offset_delta + 1:
        raise _invalid(
            f"The batch states {header.record_count} records"
            f" for {header.last_offset_delta + 1} offsets"
        )
    if header.attributes & CONTROL:
        raise _invalid("Only a broker may write control records")
    if header.producer_id >= 0 and header.base_sequence < 0:
        raise _invalid(f"The batch has a producer id, but the sequence {header.base_sequence}")
    return header


def _framing_error(batch: memoryview) -> ApiError:
    """Why these bytes are not exactly one batch of the current format."""
    if len(batch) < UNCOUNTED_BYTES:
        return _invalid("Each partition needs one record batch")
    length = int.from_bytes(batch[UNCOUNTED_BYTES - 4 : UNCOUNTED_BYTES], signed=True)
    if length < _SHORTEST_LENGTH or (len(batch) > MAGIC_AT and batch[MAGIC_AT] > MAGIC):
        return ApiError(ErrorCode.CORRUPT_MESSAGE, "The records do not start with a batch")
    if length + UNCOUNTED_BYTES > len(batch):
        return _invalid("The batch is cut short")
    if batch[MAGIC_AT] != MAGIC:
        return _invalid(f"Only record format {MAGIC} is accepted, not {batch[MAGIC_AT]}")
    if length + UNCOUNTED_BYTES < HEADER_BYTES:
        return ApiError(ErrorCode.CORRUPT_MESSAGE, "The batch is shorter than its header")
    return _invalid("Each partition may have only one record batch")


def _check_size(size_bytes: int, rules: BatchRules) -> None:
    if size_bytes > rules.max_message_bytes:
        raise ApiError(
            ErrorCode.MESSAGE_TOO_LARGE,
            f"The batch has {size_bytes} bytes; max.message.bytes is {rules.max_message_bytes}",
        )


def _decompressed(header: BatchHeader, batch: memoryview, rules: BatchRules) -> bytes:
    batch_limit = rules.max_decompressed_batch_bytes
    record_limit = rules.max_decompressed_record_bytes
    try:
        return decompress(header.compression, batch[HEADER_BYTES:], batch_limit)
    except ApiError as error:
        # A producer splits a batch that is too large, which cannot help a single record.
        alone = header.record_count == 1 and record_limit < batch_limit
        if alone and error.code == ErrorCode.MESSAGE_TOO_LARGE:
            raise _oversized_record(f"over {batch_limit}", record_limit) from None
        raise


def _check_records(header: BatchHeader, records: bytes, rules: BatchRules, now_ms: int) -> int:
    """Returns the largest timestamp."""
    if not rules.log_append_time:
        earliest_ms = now_ms - rules.timestamp_before_max_ms
        latest_ms = min(now_ms + rules.timestamp_after_max_ms, _INT64_MAX)
    elif header.has_log_append_time:
        reason = "A producer may not set the timestamp type to LogAppendTime"
        raise InvalidRecords(ErrorCode.INVALID_TIMESTAMP, [(0, reason)])
    else:
        earliest_ms, latest_ms = _INT64_MIN, _INT64_MAX
    offenders: list[tuple[int, int | None]] = []
    try:
        max_timestamp_ms = scan_records(
            records,
            header.record_count,
            header.base_timestamp_ms,
            earliest_ms,
            latest_ms,
            rules.compacted,
            offenders,
        )
    except IndexError:
        raise _invalid("The records are malformed: they run past the end of the batch") from None
    except ValueError as error:
        raise _invalid(f"The records are malformed: {error}") from None
    if len(records) > rules.max_decompressed_record_bytes and header.compression:
        _check_record_sizes(records, rules.max_decompressed_record_bytes)
    if offenders:
        raise _refusal_of(offenders, earliest_ms, latest_ms)
    return max_timestamp_ms


def _check_record_sizes(records: bytes, limit: int) -> None:
    at = 0
    while len(records) - at > limit:
        size, at = read_varint(records, at)
        if size > limit:
            raise _oversized_record(str(size), limit)
        at += size


def _oversized_record(size: str, limit: int) -> ApiError:
    return _invalid(f"A record has {size} bytes; max.decompressed.message.bytes is {limit}")


def _refusal_of(
    offenders: list[tuple[int, int | None]], earliest_ms: int, latest_ms: int
) -> InvalidRecords:
    code = ErrorCode.INVALID_RECORD
    errors = []
    for index, timestamp_ms in offenders:
        if timestamp_ms is None:
            errors.append((index, "A compacted topic needs a key in every record"))
        else:
            code = ErrorCode.INVALID_TIMESTAMP
            allowed = f"[{earliest_ms}, {latest_ms}]"
            errors.append((index, f"Timestamp {timestamp_ms} is out of range {allowed}"))
    return InvalidRecords(code, errors)


def _invalid(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_RECORD, message)
