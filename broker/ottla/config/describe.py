"""Settings as DescribeConfigs reports them: each value, and where it came from."""

import enum
from collections.abc import Mapping
from typing import NamedTuple

from ottla.config.broker_settings import BrokerSettings
from ottla.config.group_settings import GROUP_KEYS, given_value
from ottla.config.kinds import ValueType
from ottla.config.security import split_prefixed
from ottla.config.table import Setting, Spelling, table_of
from ottla.config.topic_settings import TopicConfig


class Source(enum.IntEnum):
    TOPIC = 1
    DYNAMIC_BROKER = 2
    DYNAMIC_CLUSTER = 3
    STATIC_BROKER = 4
    DEFAULT = 5
    GROUP = 8


# What has been set for a broker, strongest source first.
Layers = Mapping[Source, Mapping[str, str]]


class Synonym(NamedTuple):
    name: str
    value: str | None
    source: Source


class Described(NamedTuple):
    name: str
    value: str | None
    source: Source
    type: ValueType
    read_only: bool
    sensitive: bool
    documentation: str
    synonyms: list[Synonym]  # Strongest first.


def describe_broker(settings: BrokerSettings, layers: Layers) -> list[Described]:
    entries = []
    for row in table_of(BrokerSettings).values():
        value = getattr(settings, row.attribute)
        text = None if value is None else row.kind.format(value)
        entries += [_broker_entry(row, each, text, layers) for each in row.spellings]
    for row in table_of(TopicConfig).values():
        for each in row.spellings:
            given = [layer[each.key] for layer in layers.values() if each.key in layer]
            text = each.write(each.read(given[0])) if given else _default_under(row, each)
            entries.append(_broker_entry(row, each, text, layers))
    for key, text in layers[Source.STATIC_BROKER].items():
        if prefixed := split_prefixed(key):
            row, synonyms = prefixed[1], [Synonym(key, text.strip(), Source.STATIC_BROKER)]
            entries.append(_entry(row, key, row.kind.type, text.strip(), synonyms, read_only=True))
    return entries


def describe_topic(
    config: TopicConfig, overrides: Mapping[str, str], layers: Layers
) -> list[Described]:
    entries = []
    for row in table_of(TopicConfig).values():
        value = getattr(config, row.attribute)
        if value is None:
            continue
        text = row.kind.format(value)
        synonyms = _synonyms(row, row.spellings[0], layers) if row.spellings else []
        if row.key in overrides:
            synonyms.insert(0, Synonym(row.key, text, Source.TOPIC))
        entries.append(_entry(row, row.key, row.kind.type, text, synonyms, read_only=False))
    return entries


def describe_group(
    settings: BrokerSettings, overrides: Mapping[str, str], layers: Layers
) -> list[Described]:
    entries = []
    for key, row in GROUP_KEYS.items():
        text = str(given_value(settings, overrides, key))
        synonyms = _synonyms(row, row.spellings[0], layers)
        if key in overrides:
            synonyms.insert(0, Synonym(key, text, Source.GROUP))
        entries.append(_entry(row, key, row.kind.type, text, synonyms, read_only=False))
    return entries


def documentation(row: Setting) -> str:
    return row.doc if row.inert is None else f"{row.doc} No effect: {row.inert}."


def _broker_entry(row: Setting, spelling: Spelling, text: str | None, layers: Layers) -> Described:
    synonyms = _synonyms(row, spelling, layers)
    read_only = not row.dynamic or spelling is not row.spellings[0]
    return _entry(row, spelling.key, spelling.kind.type, text, synonyms, read_only)


def _entry(
    row: Setting,
    name: str,
    value_type: ValueType,
    text: str | None,
    synonyms: list[Synonym],
    read_only: bool,
) -> Described:
    source = synonyms[0].source if synonyms else Source.DEFAULT
    if sensitive := value_type is ValueType.PASSWORD:
        text, synonyms = None, [each._replace(value=None) for each in synonyms]
    doc = documentation(row)
    return Described(name, text, source, value_type, read_only, sensitive, doc, synonyms)


def _synonyms(row: Setting, start: Spelling, layers: Layers) -> list[Synonym]:
    """The chain of values from the first one under `start`; as in Kafka, empty if it has none."""
    chain = [
        Synonym(each.key, layer[each.key].strip(), source)
        for source, layer in layers.items()
        for each in row.spellings
        if each.key in layer
    ]
    for each in row.spellings:
        if (default := _default_under(row, each)) is not None:
            chain.append(Synonym(each.key, default, Source.DEFAULT))
    while chain and chain[0].name != start.key:
        del chain[0]
    return chain


def _default_under(row: Setting, spelling: Spelling) -> str | None:
    """Only the weakest spelling has a default, or the others could never be reached."""
    if spelling is row.spellings[-1] and row.default is not None:
        return spelling.write(row.default)
    return None
