"""Writes the function that decodes one version of one message.

In that function `at` is the position in `data`, and `budget` the number of elements still allowed.
A read past the end raises IndexError or struct.error, which the caller translates.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from struct import Struct, unpack_from
from typing import Any
from uuid import UUID

from ottla.protocol.codec.source import FIXED_FORMATS, MAX_STRING_BYTES, FunctionSource, runs_of
from ottla.protocol.errors import MalformedFrame
from ottla.protocol.schema import Array, Field, Kind, fields_of

# Each byte that is not UTF-8 becomes a replacement character, as in Kafka, and that takes three.
ALWAYS_ENCODABLE_BYTES = MAX_STRING_BYTES // 3


@cache
def reader_for(
    message_type: type[Any], version: int, stepwise: bool = False
) -> Callable[[memoryview, int, int], Any]:
    """A function of (data, position, the most elements to allow)."""
    return _Reader(message_type, version, stepwise).function  # type: ignore[no-any-return]


def read_varint(data: memoryview, at: int) -> tuple[int, int]:
    """An unsigned value, and the position after it."""
    value = 0
    for shift in range(0, 35, 7):
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise MalformedFrame("a varint is longer than five bytes")


def read_long_string(encoded: memoryview) -> str:
    """Refuses what could not be encoded again, so that a reply may echo any string."""
    if len(encoded) <= MAX_STRING_BYTES:
        text = str(encoded, "utf-8", "replace")
        if len(text.encode()) <= MAX_STRING_BYTES:
            return text
    raise MalformedFrame(f"a string is longer than {MAX_STRING_BYTES} bytes")


@lru_cache(maxsize=8192)
def _uuid_from(raw: bytes) -> UUID:
    # Building a UUID takes as long as decoding a whole request, and topic ids repeat.
    return UUID(bytes=raw)


class _Reader:
    def __init__(self, message_type: type[Any], version: int, stepwise: bool) -> None:
        self._version = version
        self._flexible = version in message_type.FLEXIBLE_VERSIONS
        self._title = f"{message_type.__name__} v{version}"
        helpers = {
            "MalformedFrame": MalformedFrame,
            "read_long_string": read_long_string,
            "read_varint": read_varint,
            "unpack_from": unpack_from,
            "uuid_from": _uuid_from,
        }
        name = f"read_{message_type.__name__}_v{version}"
        self._code = FunctionSource(name, "data, at, budget", helpers, stepwise)
        self._code.line("end = len(data)")
        self._struct("message", message_type)
        self._code.line("return message")
        self.function = self._code.compile()

    def _struct(self, target: str, struct_type: type[Any]) -> None:
        fields = fields_of(struct_type, self._version)
        names = {field.name: self._code.variable(field.name) for field in fields}
        for fixed, run in runs_of(fields):
            if fixed:
                self._fixed({names[field.name]: field.kind for field in run})
            else:
                for field in run:
                    self._value(names[field.name], field.kind, field.nullable, field.name)
        if self._flexible:
            self._tagged({names[field.name]: field for field in fields if field.tag is not None})
        arguments = ", ".join(f"{name}={variable}" for name, variable in names.items())
        constructor = self._code.constant(struct_type.__name__, struct_type)
        self._code.line(f"{target} = {constructor}({arguments})")

    def _fixed(self, targets: dict[str, Kind]) -> None:
        layout = Struct(">" + "".join(FIXED_FORMATS[kind] for kind in targets.values()))
        unpack = self._code.constant("unpack", layout.unpack_from)
        self._code.line(f"{', '.join(targets)}, = {unpack}(data, at)")
        self._code.line(f"at += {layout.size}")
        for target, kind in targets.items():
            if kind == "uuid":
                self._code.line(f"{target} = uuid_from({target})")

    def _value(
        self, target: str, kind: Kind, nullable: bool, label: str, tagged: bool = False
    ) -> None:
        code = self._code
        if kind in FIXED_FORMATS:
            self._fixed({target: kind})
        elif isinstance(kind, type) and not nullable:
            self._struct(target, kind)
        elif isinstance(kind, type):
            self._fixed({"marker": "int8"})
            code.line(f"{target} = None")
            with code.block("if marker > 0" if tagged else "if marker >= 0"):
                self._struct(target, kind)
        else:
            self._length("int16" if kind == "string" else "int32")
            self._refuse_if("size > end - at", f"{label} runs past the end")
            if nullable:
                code.line(f"{target} = None")
                with code.block("if size >= 0"):
                    self._sized(target, kind, label)
            else:
                self._refuse_if("size < 0", f"{label} is null")
                self._sized(target, kind, label)

    def _length(self, classic: Kind) -> None:
        if self._flexible:
            self._varint("size")
            self._code.line("size -= 1")
        else:
            self._fixed({"size": classic})

    def _sized(self, target: str, kind: Kind, label: str) -> None:
        code = self._code
        if isinstance(kind, Array):
            self._array(target, kind.element, label)
            return
        view = "data[at:at + size]"
        if kind == "string":
            short = f"str({view}, 'utf-8', 'replace') if size <= {ALWAYS_ENCODABLE_BYTES}"
            code.line(f"{target} = {short} else read_long_string({view})")
        else:
            code.line(f"{target} = {view}" + (".tobytes()" if kind == "bytes" else ""))
        code.line("at += size")

    def _array(self, target: str, element: Kind, label: str) -> None:
        code = self._code
        code.spend("size", self._title)
        if element in FIXED_FORMATS and element != "uuid":
            letter = FIXED_FORMATS[element]
            code.line(f"{target} = list(unpack_from(f'>{{size}}{letter}', data, at))")
            code.line(f"at += size * {Struct('>' + letter).size}")
            return
        item = code.variable("item")
        code.line(f"{target} = []")
        with code.loop("for _ in range(size)"):
            self._value(item, element, False, f"an element of {label}")
            code.line(f"{target}.append({item})")

    def _tagged(self, targets: dict[str, Field]) -> None:
        code = self._code
        for target, field in targets.items():
            default = "[]" if field.default == [] else code.constant("default", field.default)
            code.line(f"{target} = {default}")
        with code.block("if not data[at]"):
            code.line("at += 1")
        with code.block("else"):
            self._varint("size")
            code.spend("size", self._title)
            tag, tag_end = code.variable("tag"), code.variable("tag_end")
            with code.loop("for _ in range(size)"):
                self._varint(tag)
                self._varint("size")
                code.line(f"{tag_end} = at + size")
                self._refuse_if(f"{tag_end} > end", "a tagged field runs past the end")
                for target, field in targets.items():
                    with code.block(f"if {tag} == {field.tag}"):
                        self._value(target, field.kind, field.nullable, field.name, tagged=True)
                        self._refuse_if(f"at != {tag_end}", f"{field.name} has the wrong size")
                code.line(f"at = {tag_end}")

    def _varint(self, target: str) -> None:
        code = self._code
        code.line(f"{target} = data[at]")
        with code.block(f"if {target} < 0x80"):
            code.line("at += 1")
        with code.block("else"):
            code.line(f"{target}, at = read_varint(data, at)")

    def _refuse_if(self, condition: str, reason: str) -> None:
        with self._code.block(f"if {condition}"):
            self._code.line(f"raise MalformedFrame({f'{self._title}: {reason}'!r})")
