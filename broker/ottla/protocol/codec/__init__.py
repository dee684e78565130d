"""Messages to bytes and back.

Walking a schema for every request costs ten times what straight-line code does, so `reader` and
`writer` write a Python function for each message and version the first time that it is used.
For a long message they write a generator instead, so that its caller can pause between steps.
"""

from collections.abc import Generator, Sequence
from struct import error as StructError  # noqa: N812
from typing import Any, TypeAlias, TypeVar

from ottla.protocol.codec.reader import reader_for
from ottla.protocol.codec.source import ELEMENTS_PER_STEP, TooManyElements
from ottla.protocol.codec.writer import Encoded, writer_for
from ottla.protocol.errors import MalformedFrame
from ottla.protocol.schema import Message

__all__ = [
    "ELEMENTS_PER_STEP",
    "MAX_ELEMENTS",
    "NO_LIMIT",
    "Buffer",
    "Encoded",
    "M",
    "Steps",
    "TooManyElements",
    "decode_struct",
    "decode_struct_stepwise",
    "encode_elements_stepwise",
    "encode_struct",
]

# Array elements and tagged fields in one message from a client, at any depth. An element can take
# one byte on the wire and a hundred in memory, so the size of the frame is not bound enough.
MAX_ELEMENTS = 250_000
NO_LIMIT = 2**30 - 1

Buffer = bytes | bytearray | memoryview
M = TypeVar("M", bound=Message)
T = TypeVar("T")
Steps: TypeAlias = Generator[None, None, T]  # Each step is ELEMENTS_PER_STEP elements at most.


def encode_struct(value: Message, version: int) -> bytes:
    """Fields that `version` does not have are left out."""
    parts: list[Any] = []
    writer_for(type(value), version)(value, bytearray(), parts, NO_LIMIT)
    return b"".join(parts)


def encode_elements_stepwise(
    message_type: type[Message], version: int, elements: Sequence[Any]
) -> Steps[bytes]:
    """The `Encoded.data` of an array of structs, at any depth in that type of message."""
    parts: list[Any] = []
    if elements:
        element_type: type = type(elements[0])
        write = writer_for(message_type, version, True, element_type)
        yield from write(elements, bytearray(), parts, NO_LIMIT)
    return b"".join(parts)


def decode_struct(
    struct_type: type[M],
    version: int,
    buffer: Buffer,
    position: int = 0,
    max_elements: int = MAX_ELEMENTS,
) -> M:
    """Raises MalformedFrame. Like Kafka, ignores whatever follows the struct."""
    if version not in struct_type.VERSIONS:
        raise MalformedFrame(f"{struct_type.__name__} has no version {version}")
    read = reader_for(struct_type, version)
    try:
        value: M = read(memoryview(buffer), position, max_elements)
    except (IndexError, StructError):
        raise _cut_short(struct_type, version) from None
    return value


def decode_struct_stepwise(
    struct_type: type[M], version: int, buffer: Buffer, position: int
) -> Steps[M]:
    """As `decode_struct`, for a version that the struct has."""
    read = reader_for(struct_type, version, True)
    try:
        value: M = yield from read(memoryview(buffer), position, MAX_ELEMENTS)
    except (IndexError, StructError):
        raise _cut_short(struct_type, version) from None
    return value


def _cut_short(struct_type: type[Any], version: int) -> MalformedFrame:
    return MalformedFrame(f"{struct_type.__name__} v{version} is cut short")
