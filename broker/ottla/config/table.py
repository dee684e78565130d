"""What a row of the table holds, and reading text into typed values by it."""

import dataclasses
import enum
import functools
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from ottla.config.kinds import SHORT_MAX, Kind, ValueType, integer
from ottla.config.misspellings import nearest_key

T = TypeVar("T")

SECOND_MS = 1000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
MIB = 1024 * 1024
MAX_VALUE_BYTES = SHORT_MAX  # DescribeConfigs could not carry a longer one.

_UNITS_MS = {"minutes": MINUTE_MS, "hours": HOUR_MS}
_SHORTENER = reprlib.Repr()
_SHORTENER.maxstring = 120


class ConfigError(Exception):
    """A setting cannot be used. The message is one line, and names the key."""


class Dynamic(enum.Flag):
    """For whom a broker's setting can be changed while it runs."""

    NEVER = 0
    CLUSTER = enum.auto()
    BROKER = enum.auto()
    EITHER = CLUSTER | BROKER


class Spelling(NamedTuple):
    """A key of server.properties. One whose name ends in a larger unit of time counts in that."""

    key: str
    kind: Kind[Any]
    scale: int

    def read(self, text: str) -> Any:
        value = parse(self.key, self.kind, text)
        # "No limit" is -1 in every unit.
        return value if self.scale == 1 else max(-1, value * self.scale)

    def write(self, value: Any) -> str:
        return self.kind.format(value if self.scale == 1 else value // self.scale)


@dataclass(frozen=True)
class Setting:
    attribute: str
    key: str
    kind: Kind[Any]
    default: Any
    doc: str
    spellings: tuple[Spelling, ...]  # The first that is present wins.
    inert: str | None  # Why the value changes nothing, if so.
    dynamic: Dynamic  # Under its first spelling only, as in Kafka.

    def kind_under(self, key: str) -> Kind[Any]:
        """For its own key, or any of its spellings."""
        return next((each.kind for each in self.spellings if each.key == key), self.kind)

    def read_from(self, properties: Mapping[str, str]) -> Any:
        """The value that server.properties gives it. Every spelling present has to be valid."""
        values = [
            each.read(properties[each.key]) for each in self.spellings if each.key in properties
        ]
        if not values:
            return self.default
        winner = next(each for each in self.spellings if each.key in properties)
        if winner.scale == 1:
            return values[0]
        # Back through its own kind, since another unit has another range.
        return parse(winner.key, self.kind, self.kind.format(values[0]))


def setting(
    kind: Kind[T],
    default: T,
    doc: str,
    *,
    own: bool = False,
    broker_keys: str | None = None,
    broker_kind: Kind[T] | None = None,
    inert: str | None = None,
    dynamic: Dynamic = Dynamic.NEVER,
) -> T:
    """A dataclass field that is a row of the table. Its key is its name with dots.

    `own` puts `ottla.` before the key. `broker_keys` lists, strongest first, the keys of
    server.properties that set it; left out, that is its own key. `broker_kind` is for those keys,
    where they take more values.
    """
    row = {"kind": kind, "doc": doc, "own": own, "broker_keys": broker_keys, "inert": inert}
    shown = kind.type is not ValueType.PASSWORD
    row |= {"broker_kind": broker_kind or kind, "dynamic": dynamic}
    return dataclasses.field(default=default, repr=shown, metadata=row)


@functools.cache
def table_of(config_type: type[Any]) -> dict[str, Setting]:
    rows = (_row(field) for field in dataclasses.fields(config_type) if field.metadata)
    return {row.key: row for row in rows}


def _row(field: dataclasses.Field[Any]) -> Setting:
    row = field.metadata
    key = ("ottla." if row["own"] else "") + field.name.replace("_", ".")
    broker_keys = key if row["broker_keys"] is None else row["broker_keys"]
    spellings = tuple(_spelling(each, key, row["broker_kind"]) for each in broker_keys.split())
    facts = (field.default, row["doc"], spellings, row["inert"], row["dynamic"])
    return Setting(field.name, key, row["kind"], *facts)


def _spelling(key: str, own_key: str, kind: Kind[Any]) -> Spelling:
    scale = 1 if key == own_key else _UNITS_MS.get(key.rpartition(".")[2], 1)
    return Spelling(key, kind if scale == 1 else integer(), scale)


def parse(key: str, kind: Kind[T], text: str) -> T:
    is_secret = kind.type is ValueType.PASSWORD
    if not is_secret and len(text.encode(errors="replace")) > MAX_VALUE_BYTES:
        raise ConfigError(f"{key} cannot be longer than {MAX_VALUE_BYTES} bytes")
    try:
        return kind.parse(text.strip())
    except ValueError:
        shown = "what was given" if is_secret else quoted(text)
        raise ConfigError(f"{key} cannot be {shown}: expected {kind.expected}") from None


def as_stored(rows: Mapping[str, Setting], values: Mapping[str, str]) -> dict[str, str]:
    """With each valid number in its plainest form, which a broker of any release can read."""
    numbers = (ValueType.SHORT, ValueType.INT, ValueType.LONG, ValueType.DOUBLE)
    return {
        key: kind.format(parse(key, kind, text))
        if (kind := rows[key].kind_under(key)).type in numbers
        else text
        for key, text in values.items()
    }


def unknown_key(what: str, key: str, valid_keys: Iterable[str]) -> ConfigError:
    """The value is left out of the message: under a misspelt key it may be a password."""
    nearest = nearest_key(key, valid_keys)
    advice = f"; did you mean {nearest}?" if nearest else ""
    return ConfigError(f"unknown {what} {quoted(key)}{advice}")


def no_effect(key: str, text: str, reason: str) -> str:
    return f"{key}={text.strip()} has no effect: {reason}"


def quoted(text: str) -> str:
    """Someone's text, made short and harmless enough for a one-line message."""
    return _SHORTENER.repr(text)
