"""Kafka's four codecs, with a bound on what they may expand to.

A batch is stored as it came, so whatever is accepted here every consumer must be able to read.
That is why the framing is checked more strictly than the libraries would.
"""

import threading
import zlib
from collections.abc import Callable
from enum import IntEnum
from io import BytesIO
from struct import Struct
from struct import error as StructError  # noqa: N812
from typing import Any

import cramjam

from ottla.protocol.codec import Buffer
from ottla.protocol.errors import ApiError, ErrorCode

# Of the records in one produced batch, unless the topic's settings ask for more.
MAX_DECOMPRESSED_BYTES = 64 * 1024 * 1024
# Of the records in any batch. A stored batch stays readable after its topic's limit is lowered.
LARGEST_BATCH_BYTES = 2**31 - 1
# Each block costs a turn of a Python loop. No client fills less of any block but the last.
_MIN_BLOCK_BYTES = 1024

_SCRATCH_BYTES = 1 << 20
_GZIP_STEP_BYTES = 1 << 20

_UNREADABLE = ErrorCode.UNKNOWN_SERVER_ERROR  # Kafka's code. Only the message says what is wrong.
_GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS

# Java wraps snappy blocks in the framing of the xerial library; other clients send one bare block.
_XERIAL_MAGIC = b"\x82SNAPPY\0"
_XERIAL_HEADER = _XERIAL_MAGIC + b"\0\0\0\1\0\0\0\1"  # Its version, and the oldest to read it.
_XERIAL_BLOCK_SIZE = Struct(">I")
_XERIAL_BLOCK_BYTES = 32 * 1024

_LZ4_MAGIC = b"\x04\x22\x4d\x18"
_LZ4_INDEPENDENT_BLOCKS = 0x20
_LZ4_BLOCK_CHECKSUMS = 0x10
_LZ4_CONTENT_SIZE = 0x08
_LZ4_CONTENT_CHECKSUM = 0x04
_LZ4_DICTIONARY = 0x01
_LZ4_BLOCK_SIZE = Struct("<I")

_LZ4_HEADER = _LZ4_MAGIC + b"\x60\x40\x82"  # Independent blocks of 64 KiB; the header's checksum.
_LZ4_BLOCK_BYTES = 64 * 1024
_LZ4_UNCOMPRESSED = 0x80000000  # In a block's size.

_LZ4_FAST_LEVEL = 9  # Kafka takes its fast compressor for this one, and else the thorough one.


class Compression(IntEnum):
    NONE = 0
    GZIP = 1
    SNAPPY = 2
    LZ4 = 3
    ZSTD = 4


class Costly(Exception):
    """The work would hold the event loop for too long. `job` does all of it, on any thread."""

    def __init__(self, job: Callable[[], Any]) -> None:
        self.job = job


class _Scratch(threading.local):
    """Clearing a new buffer for each batch would cost as much as decompressing into it."""

    def __init__(self) -> None:
        self.buffer = bytearray(_SCRATCH_BYTES)


_scratch = _Scratch()


def compresses_quickly(codec: Compression, level: int | None, size_bytes: int) -> bool:
    """Whether it takes about a millisecond at most."""
    match codec:
        case Compression.GZIP:
            return size_bytes <= 16 << 10
        case Compression.ZSTD:
            return size_bytes <= (128 << 10 if (level or 3) <= 3 else 4 << 10)
        case Compression.LZ4 if level not in (None, _LZ4_FAST_LEVEL):
            return size_bytes <= 4 << 10
    return size_bytes <= 1 << 20


def decompress_quickly(
    codec: int, data: memoryview, max_bytes: int = LARGEST_BATCH_BYTES
) -> bytes | None:
    """None if it takes more than about a millisecond, or fails. `decompress` then tells which."""
    quick_bytes = 256 << 10 if codec == Compression.GZIP else _SCRATCH_BYTES
    if codec and len(data) > quick_bytes:
        return None
    try:
        return decompress(codec, data, min(quick_bytes, max_bytes))
    except ApiError:
        return None


def compress(codec: Compression, data: Buffer, level: int | None = None) -> bytes:
    match codec:
        case Compression.NONE:
            return bytes(data)
        case Compression.GZIP:
            return zlib.compress(data, level or -1, _GZIP_WINDOW_BITS)
        case Compression.SNAPPY:
            return _compress_snappy(memoryview(data))
        case Compression.LZ4:
            return _compress_lz4(memoryview(data), level)
        case Compression.ZSTD:
            return bytes(cramjam.zstd.compress(data, level=level or 3))


def decompress(codec: int, data: memoryview, max_bytes: int = LARGEST_BATCH_BYTES) -> bytes:
    """Raises ApiError for an unknown codec, for damage, and beyond `max_bytes`."""
    try:
        match codec:
            case Compression.NONE:
                return data.tobytes()
            case Compression.GZIP:
                return _decompress_gzip(data, max_bytes)
            case Compression.SNAPPY:
                return _decompress_snappy(data, max_bytes)
            case Compression.LZ4:
                _check_lz4_frame(data, max_bytes)
                return _decompress_growing(cramjam.lz4.decompress_into, data, max_bytes)
            case Compression.ZSTD:
                return _decompress_growing(cramjam.zstd.decompress_into, data, max_bytes)
    except (cramjam.DecompressionError, zlib.error, StructError, IndexError, ValueError) as error:
        name = Compression(codec).name.lower()
        raise ApiError(_UNREADABLE, f"Records are not valid {name}: {error}") from None
    raise ApiError(_UNREADABLE, f"No compression has the id {codec}")


def _check_size(size_bytes: int, max_bytes: int) -> None:
    if size_bytes > max_bytes:
        raise ApiError(
            ErrorCode.MESSAGE_TOO_LARGE,
            f"A compressed batch may hold at most {max_bytes} bytes of records; "
            "the topic's max.decompressed.message.bytes can raise that",
        )


def _decompress_gzip(data: memoryview, max_bytes: int) -> bytes:
    # Not cramjam, which inflates all of a gzip stream before it looks at the size of the output.
    inflater = zlib.decompressobj(_GZIP_WINDOW_BITS)
    records = BytesIO()  # Unlike zlib's own buffer, it becomes bytes without a second copy.
    for start in range(0, len(data), _GZIP_STEP_BYTES):
        rest: Buffer = data[start : start + _GZIP_STEP_BYTES]
        while piece := inflater.decompress(rest, min(max_bytes + 1, _GZIP_STEP_BYTES)):
            _check_size(records.tell() + records.write(piece), max_bytes)
            if inflater.eof:
                break
            rest = inflater.unconsumed_tail
        if inflater.unused_data:
            break
    if not inflater.eof or inflater.unused_data:
        raise ValueError("the stream does not end where the batch does")
    return records.getvalue()


def _compress_snappy(data: memoryview) -> bytes:
    framed = bytearray(_XERIAL_HEADER)
    for start in range(0, len(data), _XERIAL_BLOCK_BYTES):
        block = bytes(cramjam.snappy.compress_raw(data[start : start + _XERIAL_BLOCK_BYTES]))
        framed += _XERIAL_BLOCK_SIZE.pack(len(block)) + block
    return bytes(framed)


def _decompress_snappy(data: memoryview, max_bytes: int) -> bytes:
    if data[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        _check_size(size := cramjam.snappy.decompress_raw_len(data), max_bytes)
        return _decompress_into(cramjam.snappy.decompress_raw_into, data, size)
    records = BytesIO()
    position = len(_XERIAL_HEADER)
    for _ in range(max_bytes // _MIN_BLOCK_BYTES + 1):
        if position == len(data):
            return records.getvalue()
        start = position + _XERIAL_BLOCK_SIZE.size
        position = start + _XERIAL_BLOCK_SIZE.unpack_from(data, position)[0]
        if position > len(data):
            raise ValueError("a block runs past the end")
        block = data[start:position]
        _check_size(records.tell() + cramjam.snappy.decompress_raw_len(block), max_bytes)
        records.write(memoryview(cramjam.snappy.decompress_raw(block)))
    raise ValueError("too many blocks")


def _compress_lz4(data: memoryview, level: int | None) -> bytes:
    """Block by block, since the library's frame compressor keeps the GIL."""
    fast = level in (None, _LZ4_FAST_LEVEL)
    options: dict[str, Any] = (
        {} if fast else {"mode": "high_compression", "compression": max(level or 0, 3)}
    )
    framed = bytearray(_LZ4_HEADER)
    for start in range(0, len(data), _LZ4_BLOCK_BYTES):
        plain = data[start : start + _LZ4_BLOCK_BYTES]
        block = bytes(cramjam.lz4.compress_block(plain, store_size=False, **options))
        if len(block) < len(plain):
            framed += _LZ4_BLOCK_SIZE.pack(len(block)) + block
        else:
            framed += _LZ4_BLOCK_SIZE.pack(len(plain) | _LZ4_UNCOMPRESSED) + plain
    return bytes(framed + _LZ4_BLOCK_SIZE.pack(0))


def _check_lz4_frame(data: memoryview, max_bytes: int) -> None:
    """The library overlooks a missing end mark, and whatever follows one."""
    if data[: len(_LZ4_MAGIC)] != _LZ4_MAGIC:
        raise ValueError("no frame header")
    flags = data[len(_LZ4_MAGIC)]
    if flags & _LZ4_DICTIONARY or not flags & _LZ4_INDEPENDENT_BLOCKS:
        raise ValueError("Java reads only blocks that are independent")
    position = 15 if flags & _LZ4_CONTENT_SIZE else 7
    overhead = _LZ4_BLOCK_SIZE.size + (4 if flags & _LZ4_BLOCK_CHECKSUMS else 0)
    for _ in range(max_bytes // _MIN_BLOCK_BYTES + 1):
        (size,) = _LZ4_BLOCK_SIZE.unpack_from(data, position)
        if size == 0:
            break
        position += overhead + (size & ~_LZ4_UNCOMPRESSED)
    else:
        raise ValueError("too many blocks")
    if position + (8 if flags & _LZ4_CONTENT_CHECKSUM else 4) != len(data):
        raise ValueError("the frame does not end where the batch does")


def _decompress_growing(
    decompress_into: Callable[[memoryview, memoryview], int], data: memoryview, max_bytes: int
) -> bytes:
    """Only a fixed buffer bounds these codecs, and their frames need not state a size."""
    capacity = max(min(8 * len(data), MAX_DECOMPRESSED_BYTES), len(data), _SCRATCH_BYTES)
    while True:
        capacity = min(capacity, max_bytes)
        try:
            return _decompress_into(decompress_into, data, capacity)
        except cramjam.DecompressionError as error:
            if "failed to write whole buffer" not in str(error):
                raise
        _check_size(capacity + 1, max_bytes)
        capacity = max(min(8 * capacity, MAX_DECOMPRESSED_BYTES), 2 * capacity)


def _decompress_into(
    decompress_into: Callable[[memoryview, memoryview], int], data: memoryview, capacity: int
) -> bytes:
    if capacity <= _SCRATCH_BYTES:
        room = memoryview(_scratch.buffer)[:capacity]
        return room[: decompress_into(data, room)].tobytes()
    records = BytesIO(bytes(capacity))  # It becomes bytes without a second copy.
    with records.getbuffer() as room:
        size = decompress_into(data, room)
    records.truncate(size)
    return records.getvalue()
