"""What one consumer group may set for itself, in place of a broker's setting."""

from collections.abc import Mapping

from ottla.config.broker_settings import BrokerSettings
from ottla.config.kinds import BOOLEAN
from ottla.config.table import ConfigError, Setting, parse, quoted, table_of, unknown_key

SESSION_TIMEOUT = "consumer.session.timeout.ms"
HEARTBEAT_INTERVAL = "consumer.heartbeat.interval.ms"
ASSIGNMENT_INTERVAL = "consumer.assignment.interval.ms"

# Each key, with the broker's setting that gives its default.
GROUP_KEYS: dict[str, Setting] = {
    key: table_of(BrokerSettings)[f"group.{key}"]
    for key in (SESSION_TIMEOUT, HEARTBEAT_INTERVAL, ASSIGNMENT_INTERVAL)
}
_WITHOUT_EFFECT = "consumer.assignor.offload.enable"  # It chooses among Kafka's threads.
_OF_OTHER_GROUPS = ("share.", "streams.", "errors.deadletterqueue.")


def given_value(settings: BrokerSettings, overrides: Mapping[str, str], key: str) -> int:
    row = GROUP_KEYS[key]
    value: int = (
        parse(key, row.kind, overrides[key])
        if key in overrides
        else getattr(settings, row.attribute)
    )
    return value


def group_value(settings: BrokerSettings, overrides: Mapping[str, str], key: str) -> int:
    """What is in force. The broker's bounds may have narrowed since the group got its value."""
    value, (low, high) = given_value(settings, overrides, key), _bounds(settings, key)
    return min(max(value, low), high) if key in overrides else value


def checked_group_overrides(
    settings: BrokerSettings, overrides: Mapping[str, str]
) -> dict[str, str]:
    """Those to keep. Raises ConfigError."""
    kept = dict(overrides)
    parse(_WITHOUT_EFFECT, BOOLEAN, kept.pop(_WITHOUT_EFFECT, "true"))
    for key in kept:
        if key.startswith(_OF_OTHER_GROUPS):
            raise ConfigError(f"{quoted(key)} cannot be honoured: there are no such groups")
        if key not in GROUP_KEYS:
            raise unknown_key("group setting", key, GROUP_KEYS)
        low, high = _bounds(settings, key)
        if not low <= given_value(settings, kept, key) <= high:
            raise ConfigError(f"{key} must be from {low} to {high}")
    session_ms, heartbeat_ms = (
        given_value(settings, kept, key) for key in (SESSION_TIMEOUT, HEARTBEAT_INTERVAL)
    )
    if session_ms <= heartbeat_ms:
        raise ConfigError(f"{SESSION_TIMEOUT} must be above {HEARTBEAT_INTERVAL}")
    return kept


def _bounds(settings: BrokerSettings, key: str) -> tuple[int, int]:
    return {
        SESSION_TIMEOUT: (
            settings.group_consumer_min_session_timeout_ms,
            settings.group_consumer_max_session_timeout_ms,
        ),
        HEARTBEAT_INTERVAL: (
            settings.group_consumer_min_heartbeat_interval_ms,
            settings.group_consumer_max_heartbeat_interval_ms,
        ),
        ASSIGNMENT_INTERVAL: (
            settings.group_consumer_min_assignment_interval_ms,
            settings.group_consumer_max_assignment_interval_ms,
        ),
    }[key]
