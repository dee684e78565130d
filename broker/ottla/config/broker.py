"""A broker's whole configuration: its settings, checked together, and what follows from them."""

import itertools
import re
import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ottla.config import describe, foreign
from ottla.config.broker_settings import DEFAULT_ADDRESS, BrokerSettings
from ottla.config.describe import Described, Layers, Source
from ottla.config.kinds import ValueType
from ottla.config.listeners import Listener, is_loopback
from ottla.config.network import listeners_of, seeds_of, with_implied_listener
from ottla.config.old_addresses import OLD_KEYS, as_listeners
from ottla.config.security import prefixed_keys, split_prefixed, unused_keys
from ottla.config.table import (
    ConfigError,
    Dynamic,
    Setting,
    no_effect,
    parse,
    table_of,
    unknown_key,
)
from ottla.config.templated import in_kafkas_spelling
from ottla.config.topic_settings import TopicConfig
from ottla.host.network import Address

# Every key of server.properties, with the row that it spells.
BROKER_KEYS = {
    spelling.key: row
    for scope in (BrokerSettings, TopicConfig)
    for row in table_of(scope).values()
    for spelling in row.spellings
}

# In each pair, the first cannot be above the second.
_ORDERED_PAIRS = (
    ("group.min.session.timeout.ms", "group.max.session.timeout.ms"),
    ("group.consumer.heartbeat.interval.ms", "group.consumer.session.timeout.ms"),
    ("broker.heartbeat.interval.ms", "broker.session.timeout.ms"),
    ("replica.fetch.wait.max.ms", "replica.lag.time.max.ms"),
    ("socket.request.max.bytes", "queued.max.request.bytes"),
)


@dataclass(frozen=True, kw_only=True)
class BrokerConfig(BrokerSettings):
    client_listeners: tuple[Listener, ...]
    internal_listener: Listener | None
    seeds: dict[int, Address]
    topic_defaults: TopicConfig
    layers: Layers = field(repr=False)  # As they were given, less the ignored ones.
    ignored_keys: tuple[str, ...]  # Kafka's keys that were given and have no effect here.
    cautions: tuple[str, ...]

    @classmethod
    def from_properties(
        cls, properties: Mapping[str, str], host_name: Callable[[], str] = socket.getfqdn
    ) -> Self:
        """Raises ConfigError. `host_name` is called only for a listener that names no host."""
        as_written = in_kafkas_spelling(properties)
        properties, unusable = _without_kafkas_defaults(as_written)
        properties = with_implied_listener(as_listeners(properties, DEFAULT_ADDRESS))
        ignored_keys = _ignored_keys(properties)
        values = _read(BrokerSettings, properties)
        if "queued.max.request.bytes" not in properties:  # Kafka's default is no limit.
            sizes = values["queued_max_request_bytes"], values["socket_request_max_bytes"]
            values["queued_max_request_bytes"] = max(sizes)
        settings = BrokerSettings(**values)
        if "ottla.drain" in properties:
            raise ConfigError("ottla.drain is set on a running cluster, with `ottla reassign`")
        _check_order(settings)
        seeds = seeds_of(settings, host_name)
        _check_identity(settings, properties, seeds)
        listeners = listeners_of(settings, properties, seeds, host_name)
        securities = {name: each.security for name, each in listeners.items()}
        unused = unused_keys({**properties, **unusable}, securities)
        _read(BrokerSettings, {key: text for key, text in unusable.items() if key not in unused})
        internal_listener = listeners.pop(settings.controller_listener_names or "", None)
        if not listeners:
            raise ConfigError("listeners has none for clients: add PLAINTEXT://host:port")
        known = {key: text for key, text in properties.items() if key not in ignored_keys}
        return cls(
            **values,
            client_listeners=tuple(listeners.values()),
            internal_listener=internal_listener,
            seeds=seeds,
            topic_defaults=TopicConfig(**_read(TopicConfig, properties)),
            layers={Source.STATIC_BROKER: known},
            ignored_keys=(*ignored_keys, *unused),
            cautions=() if "listeners" in as_written else _cautions(*listeners.values()),
        )

    @property
    def authenticates(self) -> bool:
        listeners = (*self.client_listeners, self.internal_listener)
        return any(each.security.authenticates for each in listeners if each is not None)

    @property
    def enforces_acls(self) -> bool:
        return self.authenticates or self.authorizer_class_name is not None

    @property
    def properties(self) -> Mapping[str, str]:
        return self.layers[Source.STATIC_BROKER]

    def with_dynamic(self, of_cluster: Mapping[str, str], of_broker: Mapping[str, str]) -> Self:
        """The file's settings under those that were changed while the cluster runs."""
        dynamic = {**of_cluster, **of_broker}

        def changes(scope: type) -> dict[str, Any]:
            return {
                row.attribute: row.read_from(dynamic)
                for row in table_of(scope).values()
                if row.spellings and row.spellings[0].key in dynamic
            }

        layers = {Source.DYNAMIC_BROKER: of_broker, Source.DYNAMIC_CLUSTER: of_cluster}
        return replace(
            self,
            **changes(BrokerSettings),
            topic_defaults=replace(self.topic_defaults, **changes(TopicConfig)),
            layers={**layers, Source.STATIC_BROKER: self.properties},
        )

    def topic_config(self, overrides: Mapping[str, str]) -> TopicConfig:
        config = self.topic_defaults.overridden(overrides)
        if config.internal_segment_bytes is None:
            return config
        return replace(config, segment_bytes=config.internal_segment_bytes)

    def warnings(self) -> list[str]:
        """A line for whatever was asked for, is let through, and will not happen."""
        lines = list(self.cautions)
        if not self.log_cleaner_enable:
            lines.append("log.cleaner.enable is false: compacted topics grow without bound")
        if self.ignored_keys:
            lines.append(f"these settings have no effect: {', '.join(self.ignored_keys)}")
        for topic_key, reason in self.topic_defaults.unmet().items():
            spellings = table_of(TopicConfig)[topic_key].spellings
            key = next(each.key for each in spellings if each.key in self.properties)
            lines.append(no_effect(key, self.properties[key], reason))
        return lines

    def describe(self) -> list[Described]:
        return describe.describe_broker(self, self.layers)

    def describe_topic(self, overrides: Mapping[str, str]) -> list[Described]:
        config = self.topic_defaults.overridden(overrides)
        return describe.describe_topic(config, overrides, self.layers)

    def describe_group(self, overrides: Mapping[str, str]) -> list[Described]:
        return describe.describe_group(self, overrides, self.layers)


def dynamic_form(key: str, text: str) -> tuple[str, str] | None:
    """A line of server.properties as a setting of the running cluster, if it can be one."""
    row = BROKER_KEYS.get(key)
    if row is None or Dynamic.CLUSTER not in row.dynamic:
        return None
    return row.spellings[0].key, row.kind.format(row.read_from({key: text}))


def without_ignorable(values: Mapping[str, str]) -> dict[str, str]:
    """Less Kafka's keys that have no effect. A script may set them, but they are not kept."""
    return {
        key: text
        for key, text in values.items()
        if key in BROKER_KEYS or split_prefixed(key) or not foreign.is_ignorable(key, text)
    }


def check_dynamic(values: Mapping[str, str], scope: Dynamic) -> None:
    """Raise ConfigError unless these can be set for the running cluster, or one broker of it."""
    for key, text in values.items():
        row = dynamic_row(key)
        if scope not in row.dynamic:
            whom = "one broker" if scope is Dynamic.CLUSTER else "the whole cluster"
            raise ConfigError(f"{key} can be set only for {whom}")
        parse(key, row.kind_under(key), text)


def dynamic_row(key: str) -> Setting:
    """Raises ConfigError unless the key can change while a broker runs."""
    if (row := BROKER_KEYS.get(key)) is None:
        raise unknown_key("setting", key, BROKER_KEYS)
    if not row.dynamic:
        raise ConfigError(f"{key} cannot change while a broker runs: set it in the file")
    if key != (first := row.spellings[0].key):
        raise ConfigError(f"{key} cannot change while a broker runs, but {first} can")
    return row


def spellings_of(key: str) -> list[str]:
    """The keys of server.properties that set the same thing as `key`, itself included."""
    row = BROKER_KEYS.get(key)
    return [key] if row is None else [each.key for each in row.spellings]


def _read(scope: type, properties: Mapping[str, str]) -> dict[str, Any]:
    return {row.attribute: row.read_from(properties) for row in table_of(scope).values()}


def _without_kafkas_defaults(
    properties: Mapping[str, str],
) -> tuple[Mapping[str, str], dict[str, str]]:
    """Also returns those defaults that are an error if a listener has a use for them."""
    kept = dict(properties)
    if "node.id" in kept and kept.get("broker.id", "").strip() == "-1":
        del kept["broker.id"]
    return kept, {
        key: kept.pop(key)
        for key, default in foreign.UNUSABLE_DEFAULTS.items()
        if kept.get(key, "").strip().lower() == default
    }


def _ignored_keys(properties: Mapping[str, str]) -> tuple[str, ...]:
    ignored = []
    for key, text in properties.items():
        prefixed = split_prefixed(key)
        if row := prefixed[1] if prefixed else BROKER_KEYS.get(key):
            if row.kind.type is ValueType.PASSWORD:
                # Here, or the lines of a key that lack their backslash would be quoted as unknown.
                parse(key, row.kind, text)
            continue
        if (row := table_of(TopicConfig).get(key)) and row.spellings:
            raise ConfigError(f"{key} is a topic's key; for a broker, write {row.spellings[0].key}")
        if key not in OLD_KEYS and not foreign.is_ignorable(key, text):
            raise unknown_key("setting", key, _keys_like(key))
        ignored.append(key)
    return tuple(ignored)


def _keys_like(key: str) -> list[str]:
    if of_listener := re.match(r"listeners?\.name\.([A-Za-z0-9_-]+)\.", key):
        return prefixed_keys(of_listener[1])
    return [*BROKER_KEYS, *OLD_KEYS, *foreign.IGNORED_KEYS]


def _cautions(listener: Listener) -> tuple[str, ...]:
    """About the one listener of a file that has no `listeners`."""
    if listener.security.authenticates:
        return ()
    if not is_loopback(listener.bind.host):
        return (f"host.name opens {listener.bind} to anyone who can reach it",)
    if not is_loopback(listener.advertised.host):
        return (
            f"{listener.advertised} is advertised, but only loopback is listened on: "
            f"add listeners=PLAINTEXT://:{listener.bind.port} to let anyone connect",
        )
    return ()


def _check_order(settings: BrokerSettings) -> None:
    for low_key, high_key in _ORDERED_PAIRS:
        low, high = (getattr(settings, BROKER_KEYS[key].attribute) for key in (low_key, high_key))
        if low > high:
            raise ConfigError(f"{low_key} ({low}) cannot be above {high_key} ({high})")


def _check_identity(
    settings: BrokerSettings, properties: Mapping[str, str], seeds: dict[int, Address]
) -> None:
    keys = [key for key in spellings_of("node.id") if key in properties]
    if any(int(properties[key].strip()) != settings.node_id for key in keys):
        raise ConfigError("node.id and broker.id differ: keep one of them")
    if len(seeds) > 1 and not keys:
        raise ConfigError("node.id is missing: it says which of controller.quorum.voters this is")
    if "zookeeper.connect" in properties and not seeds:
        # Each broker of the old cluster would otherwise found a cluster of its own.
        taken = {each.address.port for each in settings.listeners}
        port = next(port for port in itertools.count(9093) if port not in taken)
        raise ConfigError(
            "zookeeper.connect cannot be honoured, as brokers find each other without ZooKeeper: "
            f"add controller.quorum.voters={settings.node_id}@localhost:{port} if this broker is "
            "alone, or else list every broker there as ID@HOST:PORT"
        )
