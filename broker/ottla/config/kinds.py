"""The kinds of value that a setting can have, and how each is read and written."""

import enum
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Generic, TypeVar

from ottla.host.network import Address

T = TypeVar("T")

SHORT_MAX = 2**15 - 1
INT_MAX = 2**31 - 1
LONG_MAX = 2**63 - 1

_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,30}")
_DECIMAL = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_ADDRESS = re.compile(r"(?:\[([0-9A-Za-z:.%]+)\]|([0-9A-Za-z._-]*)):([0-9]{1,5})")


class ValueType(enum.IntEnum):
    """Kafka's types, numbered as in DescribeConfigs."""

    BOOLEAN = 1
    STRING = 2
    INT = 3
    SHORT = 4
    LONG = 5
    DOUBLE = 6
    LIST = 7
    PASSWORD = 9  # Never shown: not in an error, a description or a repr.


@dataclass(frozen=True)
class Kind(Generic[T]):
    type: ValueType
    expected: str  # Completes "expected ...", in errors and in the reference.
    parse: Callable[[str], T]  # Takes stripped text; raises ValueError.
    format: Callable[[T], str] = str


def require(condition: object) -> None:
    if not condition:
        raise ValueError


def _whole_number(value_type: ValueType, largest: int, low: int | None, high: int) -> Kind[int]:
    def parse(text: str) -> int:
        require(_WHOLE_NUMBER.fullmatch(text))
        require((-largest - 1 if low is None else low) <= int(text) <= high)
        return int(text)

    if low is None:
        return Kind(value_type, "a whole number", parse)
    upper_end = "" if high == LONG_MAX else f" to {high}"
    return Kind(value_type, f"a whole number from {low}{upper_end}", parse)


def short(low: int) -> Kind[int]:
    return _whole_number(ValueType.SHORT, SHORT_MAX, low, SHORT_MAX)


def integer(low: int | None = None, high: int = INT_MAX) -> Kind[int]:
    return _whole_number(ValueType.INT, INT_MAX, low, high)


def long(low: int | None = None) -> Kind[int]:
    return _whole_number(ValueType.LONG, LONG_MAX, low, LONG_MAX)


def limit(also_lifted_by: Callable[[int], bool] = lambda _: False) -> Kind[int]:
    """A limit that -1 lifts. It is then read as the largest number, so no caller has to know."""
    whole, positive = long(), long(1)

    def parse(text: str) -> int:
        value = whole.parse(text)
        return LONG_MAX if value == -1 or also_lifted_by(value) else positive.parse(text)

    expected = f"{positive.expected}, or -1 for no limit"
    return Kind(ValueType.LONG, expected, parse, lambda n: "-1" if n == LONG_MAX else str(n))


def raised_to(least: int, kind: Kind[int]) -> Kind[int]:
    """For a wait that Kafka lets be shorter, where Ottla's loop would do nothing else."""
    expected = f"{kind.expected}; less than {least} counts as {least}"
    return replace(kind, expected=expected, parse=lambda text: max(kind.parse(text), least))


def only(kind: Kind[T], accepts: Callable[[T], bool], expected: str) -> Kind[T]:
    def parse(text: str) -> T:
        value = kind.parse(text)
        require(accepts(value))
        return value

    return replace(kind, expected=expected, parse=parse)


def optional(kind: Kind[T]) -> Kind[T | None]:
    """An empty value leaves the setting unset."""
    return Kind(
        kind.type,
        kind.expected,
        lambda text: kind.parse(text) if text else None,
        lambda value: "" if value is None else kind.format(value),
    )


def one_of(*choices: str) -> Kind[str]:
    return only(TEXT, choices.__contains__, f"one of {', '.join(choices)}")


def any_case(*choices: str) -> Kind[str]:
    """One of the choices, which is read in upper or lower case and kept as it is spelt here."""
    kind, spellings = one_of(*choices), {each.lower(): each for each in choices}
    return replace(kind, parse=lambda text: kind.parse(spellings.get(text.lower(), text)))


def list_of(kind: Kind[T], expected: str) -> Kind[tuple[T, ...]]:
    def parse(text: str) -> tuple[T, ...]:
        items = text.split(",") if text else []
        return tuple(dict.fromkeys(kind.parse(item.strip()) for item in items))

    return Kind(ValueType.LIST, expected, parse, lambda items: ",".join(map(kind.format, items)))


def parse_address(text: str) -> Address:
    """Read `host:port` or `[IPv6]:port`. The host may be empty."""
    match = _ADDRESS.fullmatch(text)
    if match is None or not 0 < int(match[3]) < 2**16:
        raise ValueError(f"{text!r} is not host:port")
    return Address(match[1] or match[2], int(match[3]))


def _parse_boolean(text: str) -> bool:
    require(text.lower() in ("true", "false"))
    return text.lower() == "true"


def _parse_ratio(text: str) -> float:
    number = text[:-1] if text.endswith(tuple("dDfF")) else text  # Java reads 0.5d.
    require(_DECIMAL.fullmatch(number) and 0 <= float(number) <= 1)
    return float(number)


def _format_ratio(ratio: float) -> str:
    """As Java prints it, since Terraform compares the text with what it set."""
    if not 0 < ratio < 0.001:
        return str(ratio)
    digits, exponent = f"{Decimal(str(ratio)):E}".split("E")
    return f"{digits}{'' if '.' in digits else '.0'}E{exponent}"


def _parse_text(text: str) -> str:
    require(text and text.isprintable())
    return text


def _split_at_semicolons(text: str) -> tuple[str, ...]:
    return tuple(filter(None, (each.strip() for each in text.split(";"))))


def _parse_subjects(text: str) -> tuple[str, ...]:
    subjects = tuple(each.removeprefix("User:") for each in _split_at_semicolons(text))
    require(all("=" in each and each.isprintable() for each in subjects))
    return subjects


def _parse_principals(text: str) -> tuple[str, ...]:
    principals = _split_at_semicolons(text)
    require(all(each.startswith("User:") and each.isprintable() for each in principals))
    require(not re.search(r"[,\s]User:", ";".join(principals)))  # It would be part of one name.
    return principals


def _parse_directory(text: str) -> Path:
    # Each of these would be taken as part of a name, and put the data on some other disk.
    require("," not in text and " # " not in text and not text.startswith(('"', "'", "~", "$")))
    require(not re.match("[A-Za-z]:", text))
    return Path(_parse_text(text))


BOOLEAN = Kind(ValueType.BOOLEAN, "true or false", _parse_boolean, lambda on: str(on).lower())
RATIO = Kind(ValueType.DOUBLE, "a number from 0 to 1", _parse_ratio, _format_ratio)
TEXT = Kind(ValueType.STRING, "printable text", _parse_text)
ADDRESS = Kind(ValueType.STRING, "host:port", parse_address)
PRINCIPALS = Kind(
    ValueType.STRING, "User:name, with ; between several", _parse_principals, ";".join
)
SUBJECTS = Kind(
    ValueType.STRING, "CN=name,O=org, with ; between several", _parse_subjects, ";".join
)
DIRECTORY = Kind(
    ValueType.LIST, "one directory, without quotes, ~, $, a drive or a comment", _parse_directory
)
