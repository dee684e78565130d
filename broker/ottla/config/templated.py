"""Numbers and lists as Helm, YAML and other templates write them, turned into Kafka's spelling.

This is for files, manifests and the command line. A request is read as strictly as by Kafka.
"""

import re
from collections.abc import Mapping
from decimal import Decimal

from ottla.config.broker_settings import BrokerSettings
from ottla.config.group_settings import GROUP_KEYS
from ottla.config.kinds import DIRECTORY, LONG_MAX, ValueType
from ottla.config.table import table_of
from ottla.config.topic_settings import TopicConfig

# Without an exponent, 1.000 may mean one or a thousand.
_WITH_EXPONENT = re.compile(r"[+-]?[0-9]{1,20}(\.[0-9]{1,20})?[eE]\+?[0-9]{1,2}")
_PAST_LONG_MAX = "9223372036854775808", "9223372036854776000"  # As a double, printed either way.
_BRACKETED = re.compile(r"\[(.*)\]")
_WHOLE_TYPES = (ValueType.SHORT, ValueType.INT, ValueType.LONG)

_ROWS = [*table_of(BrokerSettings).values(), *table_of(TopicConfig).values()]
_KINDS = {
    **{row.key: row.kind for row in _ROWS},
    **{each.key: each.kind for row in _ROWS for each in row.spellings},
    **{key: row.kind for key, row in GROUP_KEYS.items()},
}


def in_kafkas_spelling(values: Mapping[str, str]) -> dict[str, str]:
    """Any other key or text stays as it is, to be read or refused later."""
    return {key: _respelt(key, text) for key, text in values.items()}


def _respelt(key: str, text: str) -> str:
    kind = _KINDS.get(key)
    if kind is None or kind is DIRECTORY:
        return text
    if kind.type in _WHOLE_TYPES:
        return _whole_number(text.strip()) or text
    if kind.type is ValueType.LIST and (listed := _BRACKETED.fullmatch(text.strip())):
        # kafka-configs and Java write [a,b] and [a, b], Helm [a b], and Jinja ['a', 'b'].
        return ",".join(item.strip("'\"") for item in listed[1].replace(",", " ").split())
    return text


def _whole_number(text: str) -> str | None:
    """Helm writes 604800000 as 6.048e+08, and rounds Long.MAX_VALUE up."""
    if _WITH_EXPONENT.fullmatch(text) and (number := Decimal(text)) == int(number):
        text = str(int(number))
    elif text not in _PAST_LONG_MAX:
        return None
    return str(LONG_MAX) if text in _PAST_LONG_MAX else text
