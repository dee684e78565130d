"""Frames between brokers: a MessagePack body, then any record bytes, which are never copied.

Both directions use one header. It starts like a Kafka request with an API key that Kafka does not
use, so the internal listener can serve both protocols.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple, TypeVar
from uuid import UUID

import msgspec

from ottla.host.network import Address, Part
from ottla.peers.lineage import Lineage
from ottla.peers.versions import PEER_VERSIONS, Versions
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.frames import MalformedFrame

T = TypeVar("T")

PEER_API_KEY = 30_000
FRAMING = 0  # Never changes: releases agree on all else in a Hello, which is itself a frame.
ONE_WAY = 0  # The call id of a message that is neither a call nor a reply.
MAX_PEER_FRAME_BYTES = 2**31 - 1

_HEADER = struct.Struct(">hhihi")  # API key, framing, call id, error code, size of the body.
_SIZE_AND_HEADER = struct.Struct(">ihhihi")
_encode = msgspec.msgpack.Encoder(uuid_format="bytes").encode


class Message(msgspec.Struct, tag=True, array_like=True, frozen=True):
    """Base of all peer messages. Fields go by position: add new ones last, with a default."""


class Identity(msgspec.Struct, array_like=True, frozen=True):
    cluster_id: str
    node_id: int
    disk_id: UUID
    incarnation: UUID  # New with every start of the process.
    address: Address | None


class Hello(Message, frozen=True):
    """Opens every connection, and is repeated to check that it still works."""

    sender: Identity
    # A name may still point to an address that another broker has since been given.
    recipient_id: int
    versions: Versions = PEER_VERSIONS
    lineage: Lineage | None = None


class Welcome(msgspec.Struct, array_like=True, frozen=True):
    """The answer to a Hello."""

    version: int


class UnknownMessage(MalformedFrame):
    """Well formed, and of a kind or shape that only a later release would know."""


class PeerFrame(NamedTuple):
    call_id: int
    error_code: int
    body: memoryview
    records: memoryview

    def decode(self, decoder: msgspec.msgpack.Decoder[T]) -> T:
        try:
            return decoder.decode(self.body)
        except msgspec.ValidationError as error:
            raise UnknownMessage(f"unknown peer message: {error}") from error
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise MalformedFrame(f"bad peer message: {error}") from error

    def error(self) -> ApiError:
        try:
            code = ErrorCode(self.error_code)
        except ValueError:  # Of a later release.
            code = ErrorCode.UNKNOWN_SERVER_ERROR
        return ApiError(code, self.decode(_TEXT))


_TEXT = msgspec.msgpack.Decoder(str | None)


def encode_frame(
    body: object, call_id: int = ONE_WAY, records: Sequence[Part] = (), error_code: int = 0
) -> list[Part]:
    encoded = _encode(body)
    size = _HEADER.size + len(encoded) + sum(map(len, records))
    head = _SIZE_AND_HEADER.pack(size, PEER_API_KEY, FRAMING, call_id, error_code, len(encoded))
    return [head + encoded, *records]


def decode_frame(frame: memoryview) -> PeerFrame:
    try:
        api_key, framing, call_id, error_code, body_bytes = _HEADER.unpack_from(frame)
    except struct.error as error:
        raise MalformedFrame("peer frame is too short") from error
    if (api_key, framing) != (PEER_API_KEY, FRAMING):
        raise MalformedFrame("not a frame of Ottla's peer protocol")
    body_end = _HEADER.size + body_bytes
    return PeerFrame(call_id, error_code, frame[_HEADER.size : body_end], frame[body_end:])
