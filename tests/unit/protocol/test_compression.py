"""Framings that other clients write, framings that they cannot read, and bombs."""

import gzip
import subprocess
import sys
import zlib

import cramjam
import lz4.frame
import pytest
import zstandard

from ottla.protocol.errors import ErrorCode
from ottla.protocol.records import HEADER_BYTES, MAX_DECOMPRESSED_BYTES, Compression, read_records
from tests.unit.protocol.batches import altered, record, refusal, their_batch, validate

MIB = 1024 * 1024
RECORDS = [record(value=b"several blocks " * 20_000)]
PLAIN = their_batch(RECORDS)
BODY = bytes(PLAIN[HEADER_BYTES:])
XERIAL_HEADER = b"\x82SNAPPY\0\0\0\0\1\0\0\0\1"


def snappy_block(data):
    return bytes(cramjam.snappy.compress_raw(data))


def xerial_block(data):
    return len(block := snappy_block(data)).to_bytes(4) + block


def lz4_frame(data, **options):
    return lz4.frame.compress(data, **{"block_linked": False, "store_size": False} | options)


READABLE = {
    "bare snappy": (Compression.SNAPPY, snappy_block(BODY)),
    "xerial": (Compression.SNAPPY, XERIAL_HEADER + xerial_block(BODY[:9]) + xerial_block(BODY[9:])),
    "lz4": (Compression.LZ4, lz4_frame(BODY)),
    "lz4 with everything": (
        Compression.LZ4,
        lz4_frame(BODY, store_size=True, block_checksum=True, content_checksum=True),
    ),
    "zstd with a size": (Compression.ZSTD, zstandard.compress(BODY)),
    "zstd streamed": (
        Compression.ZSTD,
        zstandard.ZstdCompressor(write_content_size=False, write_checksum=True).compress(BODY),
    ),
    "gzip": (Compression.GZIP, gzip.compress(BODY)),
}
UNREADABLE = {
    "linked lz4 blocks": (Compression.LZ4, lz4_frame(BODY, block_linked=True)),
    "zlib for gzip": (Compression.GZIP, zlib.compress(BODY)),
    "endless snappy blocks": (
        Compression.SNAPPY,
        XERIAL_HEADER + xerial_block(b"") * 100_000 + xerial_block(BODY),
    ),
    "endless lz4 blocks": (
        Compression.LZ4,
        lz4_frame(BODY)[:7] + b"\0\0\0\x80" * 100_000 + lz4_frame(BODY)[7:],
    ),
}


@pytest.mark.parametrize("name", READABLE)
def test_each_framing_is_read(name):
    codec, body = READABLE[name]
    assert list(read_records(validate(altered(PLAIN, body, attributes=codec))[1])) == RECORDS


@pytest.mark.parametrize("name", READABLE)
def test_a_stream_must_end_where_its_batch_does(name):
    codec, body = READABLE[name]
    for damaged in (b"", body[:-1], body[:-4], body[:-8], body + b"\0", body + bytes(8)):
        assert (
            refusal(altered(PLAIN, damaged, attributes=codec)).code
            == ErrorCode.UNKNOWN_SERVER_ERROR
        )


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_framing_that_would_stop_consumers_or_the_broker_is_refused(name):
    codec, body = UNREADABLE[name]
    assert refusal(altered(PLAIN, body, attributes=codec)).code == ErrorCode.UNKNOWN_SERVER_ERROR


def test_the_limit_is_exact():
    def batch_of(size_bytes):
        value = bytes(size_bytes - 13)  # The rest of the record takes 13 bytes.
        return their_batch([record(key=None, value=value)], Compression.ZSTD)

    assert validate(batch_of(MAX_DECOMPRESSED_BYTES))[0].record_count == 1
    assert refusal(batch_of(MAX_DECOMPRESSED_BYTES + 1)).code == ErrorCode.MESSAGE_TOO_LARGE


@pytest.mark.full
@pytest.mark.parametrize("codec", list(Compression)[1:], ids=lambda codec: codec.name)
def test_what_a_raised_limit_admits_is_read_without_it(codec):
    records = [record(value=bytes(MAX_DECOMPRESSED_BYTES + MIB))]
    plain, raised = their_batch(records), 2 * MAX_DECOMPRESSED_BYTES
    _, stored = validate(plain, compression=codec, max_message_bytes=raised)

    assert refusal(stored, max_message_bytes=raised).code == ErrorCode.MESSAGE_TOO_LARGE
    validate(stored, max_message_bytes=raised, max_decompressed_batch_bytes=raised)
    assert list(read_records(stored)) == records


def gibibyte_of_zeros(codec):
    """Made by repeating one compressed mebibyte."""
    zeros = bytes(MIB)
    match codec:
        case "gzip":
            deflater = zlib.compressobj(wbits=31)
            start, more = (
                deflater.compress(zeros) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in "12"
            )
            return Compression.GZIP, start + more * 1023
        case "xerial":
            return Compression.SNAPPY, XERIAL_HEADER + xerial_block(zeros) * 1024
        case "snappy":
            return Compression.SNAPPY, b"\x80\x80\x80\x80\4" + snappy_block(zeros)[3:] * 1024
        case "lz4":
            frame = lz4_frame(zeros)
            return Compression.LZ4, frame[:7] + frame[7:-4] * 1024 + frame[-4:]
        case "zstd":
            return Compression.ZSTD, zstandard.compress(zeros) * 1024


# In a process of its own, since the libraries allocate where tracemalloc cannot see.
MEASURE = """
import re, sys
from pathlib import Path
from ottla.protocol.errors import ApiError
from ottla.protocol.records import BatchRules, validate_batch

def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

batch = Path(sys.argv[1]).read_bytes()
before = peak_bytes()
try:
    validate_batch(batch, BatchRules(max_message_bytes=len(batch)), 0)
except ApiError as error:
    print(error.code.name, peak_bytes() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", ["gzip", "xerial", "snappy", "lz4", "zstd"])
def test_a_bomb_is_refused_in_bounded_memory(name, tmp_path):
    codec, body = gibibyte_of_zeros(name)
    bomb = tmp_path / "bomb"
    bomb.write_bytes(altered(PLAIN, body, attributes=codec))

    code, grown_bytes = subprocess.check_output([sys.executable, "-c", MEASURE, bomb]).split()

    bomb.unlink()
    assert code == b"MESSAGE_TOO_LARGE"
    assert int(grown_bytes) < 2.5 * MAX_DECOMPRESSED_BYTES
