"""How a record looks as a line, in the words of Kafka's console tools or as JSON."""

import base64
import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple, cast

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Message
from cyclopts import Parameter

from ottla.cli.assignments import parse_assignments
from ottla.cli.output import MISUSED, CommandError, as_text, warn
from ottla.config.kinds import BOOLEAN
from ottla.config.table import parse, unknown_key

Separator = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
Properties = Annotated[
    tuple[str, ...], Parameter(name=("--property", "--reader-property", "--formatter-property"))
]

_SEPARATOR_KEY = "key.separator"
_AS_TEXT = "org.apache.kafka.common.serialization.StringDeserializer"
_PARTS = ("timestamp", "partition", "offset", "headers", "key", "value")  # In Kafka's order.


class LineFormat(NamedTuple):
    parts: Sequence[str]
    separator: bytes

    @classmethod
    def for_reading(cls, key_separator: str | None, properties: Iterable[str]) -> "LineFormat":
        return cls._of({"parse.key": "key"}, key_separator, properties)

    @classmethod
    def for_printing(cls, key_separator: str | None, properties: Iterable[str]) -> "LineFormat":
        return cls._of({f"print.{each}": each for each in _PARTS}, key_separator, properties)

    @classmethod
    def _of(
        cls, switches: dict[str, str], key_separator: str | None, properties: Iterable[str]
    ) -> "LineFormat":
        given = parse_assignments("--property", properties)
        has_separator = _SEPARATOR_KEY in given
        separator = given.pop(_SEPARATOR_KEY, "\t" if key_separator is None else key_separator)
        if key_separator not in (None, separator):
            raise CommandError(f"--property {_SEPARATOR_KEY} contradicts a flag", MISUSED)
        if not separator:
            raise CommandError("the key separator is empty", MISUSED)
        wanted = {"key": key_separator is not None, "value": True}
        for key, text in given.items():
            if key.endswith(".deserializer"):
                if text.strip() != _AS_TEXT:
                    raise CommandError(f"{key} needs Java: records are printed as bytes", MISUSED)
                continue
            if key not in switches:
                raise unknown_key("property", key, [*switches, _SEPARATOR_KEY])
            wanted[switches[key]] = parse(key, BOOLEAN, text)
        parts = [each for each in _PARTS if wanted.get(each)]
        if has_separator and parts == ["value"]:
            switch = next(key for key, part in switches.items() if part == "key")
            warn(f"{_SEPARATOR_KEY} has no effect without --property {switch}=true")
        return cls(parts, os.fsencode(separator))

    def line(self, message: Message) -> bytes:
        return self.separator.join(_part(message, each) for each in self.parts)


def json_line(message: Message) -> bytes:
    record = {
        "topic": message.topic(),
        "partition": message.partition(),
        "offset": message.offset(),
        "timestamp": message.timestamp()[1],
        "headers": [[name, _in_json(value)] for name, value in _headers(message)],
        "key": _in_json(message.key()),
        "value": _in_json(message.value()),
    }
    return json.dumps(record).encode()


def _part(message: Message, part: str) -> bytes:
    match part:
        case "value":
            return _shown(message.value())
        case "key":
            return _shown(message.key())
        case "headers":
            pairs = (_shown(key.encode()) + b":" + _shown(data) for key, data in _headers(message))
            return b",".join(pairs) or b"NO_HEADERS"
        case "offset":
            return f"Offset:{message.offset()}".encode()
        case "partition":
            return f"Partition:{message.partition()}".encode()
        case _:
            kind, time_ms = message.timestamp()
            name = "LogAppendTime" if kind == TIMESTAMP_LOG_APPEND_TIME else "CreateTime"
            return f"{name}:{time_ms}".encode()


def _headers(message: Message) -> list[tuple[str, bytes | None]]:
    try:
        return cast(list[tuple[str, bytes | None]], message.headers() or [])
    except (SystemError, UnicodeDecodeError):  # The library wraps the second in the first.
        raise CommandError(
            f"the record at offset {message.offset()} of partition {message.partition()} has a "
            "header whose name is not UTF-8: read it without --json and print.headers"
        ) from None


def _shown(data: bytes | None) -> bytes:
    """A pipe or a file gets the very bytes; a terminal gets nothing that it would act on."""
    if data is None:
        return b"null"
    if sys.stdout.isatty():
        return as_text(data.decode(errors="backslashreplace")).encode()
    return data


def _in_json(data: bytes | None) -> str | dict[str, str] | None:
    if data is None:
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}
