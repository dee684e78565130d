"""Requests and responses with their headers.

Encoding gives a whole frame, with its four-byte size. Decoding takes what follows that size.
"""

from struct import Struct
from struct import error as StructError  # noqa: N812
from typing import Any

import msgspec

from ottla.protocol.codec import (
    MAX_ELEMENTS,
    NO_LIMIT,
    Buffer,
    M,
    Steps,
    decode_struct,
    decode_struct_stepwise,
    encode_struct,
)
from ottla.protocol.codec.reader import ALWAYS_ENCODABLE_BYTES, read_long_string, read_varint
from ottla.protocol.codec.writer import writer_for
from ottla.protocol.errors import MalformedFrame

__all__ = [
    "MalformedFrame",
    "RequestHeader",
    "decode_request",
    "decode_request_header",
    "decode_request_stepwise",
    "decode_response",
    "decode_struct",
    "encode_request",
    "encode_response",
    "encode_response_stepwise",
    "encode_struct",
]

# Metadata alone lists several brokers for each partition of the cluster.
MAX_RESPONSE_ELEMENTS = 40 * MAX_ELEMENTS
MAX_HEADER_TAGS = 1_000

_API_VERSIONS_KEY = 18
_INT32 = Struct(">i")
_REQUEST_HEADER = Struct(">hhih")  # API key, version, correlation id, length of the client id.
_RESPONSE_START = Struct(">ii")  # Size, correlation id.
_NO_TAGS = b"\0"


class RequestHeader(msgspec.Struct, frozen=True, gc=False):
    api_key: int
    version: int
    correlation_id: int
    client_id: str


def decode_request_header(frame: Buffer) -> tuple[RequestHeader, int]:
    """The part that every version shares, and the position after it. A null client id is ""."""
    start = _REQUEST_HEADER.size
    if len(frame) < start:
        raise MalformedFrame("the request header is cut short")
    api_key, version, correlation_id, length = _REQUEST_HEADER.unpack_from(frame)
    end = start + length if length > 0 else start
    if end > len(frame):
        raise MalformedFrame("the client id runs past the end")
    name = memoryview(frame)[start:end]
    short = length <= ALWAYS_ENCODABLE_BYTES
    client_id = str(name, "utf-8", "replace") if short else read_long_string(name)
    return RequestHeader(api_key, version, correlation_id, client_id), end


def decode_request(
    request_type: type[M],
    version: int,
    frame: Buffer,
    position: int,
    max_elements: int = MAX_ELEMENTS,
) -> M:
    if version in request_type.FLEXIBLE_VERSIONS:
        position = _skip_header_tags(frame, position)
    return decode_struct(request_type, version, frame, position, max_elements)


def decode_request_stepwise(
    request_type: type[M], version: int, frame: Buffer, position: int
) -> Steps[M]:
    if version in request_type.FLEXIBLE_VERSIONS:
        position = _skip_header_tags(frame, position)
    return decode_struct_stepwise(request_type, version, frame, position)


def encode_response(
    response: Any, version: int, correlation_id: int, max_elements: int = NO_LIMIT
) -> list[Any]:
    """Parts to send in order: bytearrays, and between them whatever was too large to copy.

    Raises TooManyElements.
    """
    response_type = response.__class__
    start = bytearray(_RESPONSE_START.size + _response_header_has_tags(response_type, version))
    parts: list[Any] = []
    writer_for(response_type, version)(response, start, parts, max_elements)
    _RESPONSE_START.pack_into(start, 0, sum(map(len, parts)) - _INT32.size, correlation_id)
    return parts


def encode_response_stepwise(response: Any, version: int, correlation_id: int) -> Steps[list[Any]]:
    response_type = response.__class__
    start = bytearray(_RESPONSE_START.size + _response_header_has_tags(response_type, version))
    parts: list[Any] = []
    yield from writer_for(response_type, version, True)(response, start, parts, NO_LIMIT)
    _RESPONSE_START.pack_into(start, 0, sum(map(len, parts)) - _INT32.size, correlation_id)
    return parts


def encode_request(request: Any, version: int, correlation_id: int, client_id: str) -> bytes:
    name = client_id.encode()
    header = _REQUEST_HEADER.pack(request.API_KEY, version, correlation_id, len(name)) + name
    if version in request.FLEXIBLE_VERSIONS:
        header += _NO_TAGS
    body = encode_struct(request, version)
    return _INT32.pack(len(header) + len(body)) + header + body


def decode_response(request_type: type[Any], version: int, frame: Buffer) -> tuple[int, Any]:
    """The correlation id, and the response to a request of that type."""
    try:
        (correlation_id,) = _INT32.unpack_from(frame)
    except StructError:
        raise MalformedFrame("the response header is cut short") from None
    response_type, position = request_type.RESPONSE, _INT32.size
    if _response_header_has_tags(response_type, version):
        position = _skip_header_tags(frame, position)
    response = decode_struct(response_type, version, frame, position, MAX_RESPONSE_ELEMENTS)
    return correlation_id, response


def _response_header_has_tags(response_type: type[Any], version: int) -> bool:
    # A client must be able to read ApiVersions before it knows what the broker speaks (KIP-511).
    return version in response_type.FLEXIBLE_VERSIONS and response_type.API_KEY != _API_VERSIONS_KEY


def _skip_header_tags(frame: Buffer, position: int) -> int:
    try:
        if not frame[position]:
            return position + 1
        data = memoryview(frame)
        count, position = read_varint(data, position)
        if count > MAX_HEADER_TAGS:
            raise MalformedFrame(f"the header has more than {MAX_HEADER_TAGS} tagged fields")
        for _ in range(count):
            _, position = read_varint(data, position)
            size, position = read_varint(data, position)
            position += size
    except IndexError:
        raise MalformedFrame("the header's tagged fields are cut short") from None
    return position
