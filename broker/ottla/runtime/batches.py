"""The batches that a coordinator writes. Each holds one change whole, however large the group.

`max.message.bytes` limits producers only: followers, recovery and compaction take any size.
"""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.records import HEADER_BYTES, Compression, build_batch, read_header
from ottla.protocol.records.compression import compress
from ottla.protocol.records.header import TRANSACTIONAL, write_header

logger = logging.getLogger(__name__)

MAX_RECORDS_BYTES = 100 << 20  # The keys and values of one change.
# A classic group is stored whole whenever a static member restarts, and its members mostly repeat
# one subscription. Smaller batches stay plain, for readers of the topic that lack zstd.
COMPRESS_FROM_BYTES = 1 << 20
COMPRESS_UP_TO_BYTES = 64 << 20  # Release 0.1.0 decompresses no more.


def check_size(records_bytes: int) -> None:
    if records_bytes > MAX_RECORDS_BYTES:
        # Kafka's answer tells the client nothing, so the log has to.
        message = f"A change takes {records_bytes} bytes to store; the limit is {MAX_RECORDS_BYTES}"
        logger.warning("Refusing a request to a coordinator: %s", message)
        raise ApiError(ErrorCode.UNKNOWN_SERVER_ERROR, message)


def encode_batch(
    records: Sequence[tuple[bytes | None, bytes | None]],
    timestamp_ms: int,
    producer_id: int = -1,
    producer_epoch: int = -1,
    codec: Compression = Compression.NONE,
) -> bytearray:
    """With a producer, the batch is part of that producer's transaction."""
    check_size(sum(len(key or b"") + len(value or b"") for key, value in records))
    attributes = TRANSACTIONAL if producer_id >= 0 else 0
    batch = build_batch(records, timestamp_ms, producer_id, producer_epoch, attributes=attributes)
    if not codec and len(batch) > COMPRESS_FROM_BYTES:
        codec = Compression.ZSTD
    if not codec or len(batch) > COMPRESS_UP_TO_BYTES:
        return batch
    compressed = bytearray(HEADER_BYTES)
    compressed += compress(codec, memoryview(batch)[HEADER_BYTES:])
    write_header(compressed, replace(read_header(batch), attributes=attributes | codec))
    return compressed
