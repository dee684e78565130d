"""How the internal topics frame their records, as in Kafka.

A key starts with its type, and a value with its version. A null value deletes its key.
"""

from typing import Any

from ottla.protocol.codec import M, decode_struct, encode_struct
from ottla.protocol.schema import Message


def encode_key(key: Any) -> bytes:
    record_type: int = key.RECORD_TYPE
    return record_type.to_bytes(2) + encode_struct(key, 0)


def type_of_key(key: bytes) -> int:
    return int.from_bytes(key[:2])


def decode_key(key_type: type[M], key: bytes) -> M:
    return decode_struct(key_type, 0, key, 2)


def encode_value(value: Message, version: int) -> bytes:
    return version.to_bytes(2) + encode_struct(value, version)


def decode_value(value_type: type[M], value: bytes) -> M:
    # A request's limit on elements does not apply: whatever was stored has to load again.
    return decode_struct(value_type, int.from_bytes(value[:2]), value, 2, max_elements=len(value))
