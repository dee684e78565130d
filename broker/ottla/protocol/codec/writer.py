"""Writes the function that encodes one version of one message.

That function appends to the bytearray `out`. Large records, and those that are not in memory, end
it and join `parts` uncopied; a new `out` follows them, and the last one joins `parts` too.
`budget` is the number of elements still allowed, apart from numbers and those encoded beforehand.
"""

from collections.abc import Callable, Iterable
from functools import cache
from struct import Struct, pack
from typing import Any

from ottla.protocol.codec.source import FIXED_FORMATS, MAX_STRING_BYTES, FunctionSource, runs_of
from ottla.protocol.schema import Array, Field, Kind, fields_of

# Below this, copying records costs less than sending one more part.
_COPY_BELOW_BYTES = 16 * 1024


Write = Callable[[Any, bytearray, list[Any], int], Any]


class Encoded(list[Any]):
    """Stands in for an array of structs that was encoded beforehand, in the message's version.

    Its bytes are sent as they are, and shared if they are large. As a list it holds only the
    structs that report errors, which is all that metrics look for.
    """

    __slots__ = ("data", "length")

    def __init__(self, length: int, data: bytes, with_errors: Iterable[Any] = ()) -> None:
        super().__init__(with_errors)
        self.length = length
        self.data = data


@cache
def writer_for(
    message_type: type[Any],
    version: int,
    stepwise: bool = False,
    element_type: type[Any] | None = None,
) -> Write:
    """A function of (message, out, parts, the most elements to allow).

    With an `element_type`, it takes a list of those structs of the message instead, and writes
    what `Encoded` holds.
    """
    if version not in message_type.VERSIONS:
        raise ValueError(f"{message_type.__name__} has no version {version}")
    function: Write = _Writer(message_type, version, stepwise, element_type).function
    return function


def write_varint(out: bytearray, value: int) -> None:
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)


def _clip(encoded: bytes) -> bytes:
    """The whole characters that fit in a string field."""
    return encoded[:MAX_STRING_BYTES].decode(errors="ignore").encode()


class _Writer:
    def __init__(
        self, message_type: type[Any], version: int, stepwise: bool, element_type: type[Any] | None
    ) -> None:
        self._version = version
        self._stepwise = stepwise
        self._title = f"{message_type.__name__} v{version}"
        self._flexible = version in message_type.FLEXIBLE_VERSIONS
        helpers = {
            "BUFFERS": (bytes, bytearray, memoryview),
            "Encoded": Encoded,
            "clip": _clip,
            "pack": pack,
            "write_varint": write_varint,
        }
        name = f"write_{(element_type or message_type).__name__}_v{version}"
        self._code = FunctionSource(name, "message, out, parts, budget", helpers, stepwise)
        if element_type is None:
            self._struct("message", message_type)
        else:
            self._elements("message", element_type, "message")
        self._code.line("parts.append(out)")
        self.function = self._code.compile()

    def _struct(self, source: str, struct_type: type[Any]) -> None:
        fields = fields_of(struct_type, self._version)
        for fixed, run in runs_of(fields):
            if fixed:
                self._fixed({f"{source}.{field.name}": field.kind for field in run})
            else:
                for field in run:
                    self._field(source, field)
        if self._flexible:
            self._tagged(source, [field for field in fields if field.tag is not None])

    def _fixed(self, sources: dict[str, Kind]) -> None:
        layout = Struct(">" + "".join(FIXED_FORMATS[kind] for kind in sources.values()))
        arguments = (
            f"{source}.int.to_bytes(16)" if kind == "uuid" else source
            for source, kind in sources.items()
        )
        packer = self._code.constant("pack", layout.pack)
        self._code.line(f"out += {packer}({', '.join(arguments)})")

    def _field(self, owner: str, field: Field) -> None:
        code = self._code
        source = code.variable(field.name)
        code.line(f"{source} = {owner}.{field.name}")
        if not field.nullable_in_any_version:
            self._value(source, field.kind, field.name)
            return
        with code.block(f"if {source} is None"):
            code.line(f"out += {self._absent(field)!r}")
        with code.block("else"):
            if isinstance(field.kind, type):
                code.line("out.append(1)")
            self._value(source, field.kind, field.name)

    def _absent(self, field: Field) -> bytes:
        """Null, or empty in versions without it: a reply may echo a null from the request."""
        if isinstance(field.kind, type):
            assert field.nullable
            return b"\xff" if field.tag is None else b"\0"
        length = -1 if field.nullable else 0
        if self._flexible:
            return bytes([length + 1])
        return pack(">h" if field.kind == "string" else ">i", length)

    def _value(self, source: str, kind: Kind, label: str) -> None:
        if kind in FIXED_FORMATS:
            self._fixed({source: kind})
        elif isinstance(kind, type):
            self._struct(source, kind)
        elif isinstance(kind, Array):
            self._array(source, kind.element, label)
        elif kind == "string":
            self._string(source, label)
        elif kind == "records":
            self._length(f"len({source})", "int32")
            self._copy_or_share(source)
        else:
            self._length(f"len({source})", "int32")
            self._code.line(f"out += {source}")

    def _string(self, source: str, label: str) -> None:
        code = self._code
        code.line(f"encoded = {source}.encode('utf-8', 'replace')")
        with code.block(f"if len(encoded) > {MAX_STRING_BYTES}"):
            if label.endswith("error_message"):  # These quote what clients sent.
                code.line("encoded = clip(encoded)")
            else:
                code.line(f"raise ValueError('{label} is longer than {MAX_STRING_BYTES} bytes')")
        self._length("len(encoded)", "int16")
        code.line("out += encoded")

    def _copy_or_share(self, source: str) -> None:
        code = self._code
        with code.block(f"if len({source}) < {_COPY_BELOW_BYTES} and type({source}) in BUFFERS"):
            code.line(f"out += {source}")
        with code.block("else"):
            code.line(f"parts += (out, {source})")
            code.line("out = bytearray()")

    def _array(self, source: str, element: Kind, label: str) -> None:
        code = self._code
        if element in FIXED_FORMATS and element != "uuid":
            self._length(f"len({source})", "int32")
            code.line(f"out += pack(f'>{{len({source})}}{FIXED_FORMATS[element]}', *{source})")
            return
        with code.block(f"if type({source}) is Encoded"):
            self._length(f"{source}.length", "int32")
            self._copy_or_share(f"{source}.data")
        with code.block("else"):
            if self._stepwise:  # The list's owner may change it between two steps.
                code.line(f"{source} = tuple({source})")
            self._length(f"len({source})", "int32")
            self._elements(source, element, label)

    def _elements(self, source: str, element: Kind, label: str) -> None:
        code = self._code
        code.spend(f"len({source})", self._title)
        item = code.variable("item")
        with code.loop(f"for {item} in {source}"):
            self._value(item, element, label)

    def _length(self, length: str, classic: Kind) -> None:
        code = self._code
        if not self._flexible:
            self._fixed({length: classic})
            return
        code.line(f"size = {length} + 1")
        with code.block("if size < 0x80"):
            code.line("out.append(size)")
        with code.block("else"):
            code.line("write_varint(out, size)")

    def _tagged(self, owner: str, fields: list[Field]) -> None:
        """Writes those that differ from their defaults, in the order of their tags."""
        code = self._code
        count_at = code.variable("count_at")
        if fields:
            code.line(f"{count_at} = len(out)")
        code.line("out.append(0)")
        for field in sorted(fields, key=lambda field: field.tag or 0):
            source, default = f"{owner}.{field.name}", code.constant("default", field.default)
            with code.block(f"if {source} is not {default} and {source} != {default}"):
                # The size comes first, so the value is written aside.
                outer = code.variable("outer")
                code.line(f"{outer}, out = out, bytearray()")
                self._field(owner, field)
                code.line(f"{outer}[{count_at}] += 1")
                code.line(f"write_varint({outer}, {field.tag})")
                code.line(f"write_varint({outer}, len(out))")
                code.line(f"{outer} += out")
                code.line(f"out = {outer}")
