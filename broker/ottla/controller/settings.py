"""Changes to the settings of topics, brokers and groups."""

from collections.abc import Mapping

from ottla.config import BrokerConfig, ConfigError, TopicConfig, check_topic_overrides
from ottla.config.broker import BROKER_KEYS, check_dynamic, without_ignorable
from ottla.config.group_settings import GROUP_KEYS, checked_group_overrides
from ottla.config.kinds import ValueType
from ottla.config.table import Dynamic, Setting, as_stored, table_of
from ottla.metadata.changes import Edit, EditSettings
from ottla.metadata.image import ClusterImage, asks_to_drain
from ottla.metadata.records import SettingsChanged, Subject
from ottla.metadata.topic_rules import INTERNAL_TOPICS, check_topic_name
from ottla.protocol.errors import ApiError, ErrorCode


def edited(config: BrokerConfig, image: ClusterImage, change: EditSettings) -> SettingsChanged:
    subject, name = change.subject, change.name
    _check_name(image, subject, name)
    old = image.settings_of(subject, name)
    values = {} if change.from_scratch else dict(old)
    try:
        for key, (edit, text) in change.edits.items():
            if edit == Edit.DELETE:
                values.pop(key, None)
            elif edit == Edit.SET:
                values[key] = text
            else:
                values[key] = _edited_list(config, subject, key, values.get(key), edit, text)
        if subject == Subject.TOPIC:
            values = checked_topic_settings(name, values)
        elif subject == Subject.GROUP:
            values = checked_group_overrides(config, values)
        else:
            values = without_ignorable(values)
            check_dynamic(values, Dynamic.BROKER if name else Dynamic.CLUSTER)
            values = as_stored(BROKER_KEYS, values)
    except ConfigError as error:
        # The codes are Kafka's, whose broker checks its own settings and whose controller the rest.
        own = subject == Subject.BROKER and not (name and "min.insync.replicas" in values)
        code = ErrorCode.INVALID_REQUEST if own else ErrorCode.INVALID_CONFIG
        raise ApiError(code, str(error)) from error
    if subject == Subject.BROKER and asks_to_drain(values) and not asks_to_drain(old):
        check_room_without(image, int(name))
    return SettingsChanged(subject, name, values)


def checked_topic_settings(name: str, values: dict[str, str]) -> dict[str, str]:
    """Raises ConfigError."""
    check_topic_overrides(values)
    values = as_stored(table_of(TopicConfig), values)
    # Whoever asks: retention would remove offsets and transactions that still count.
    return values | {"cleanup.policy": "compact"} if name in INTERNAL_TOPICS else values


def _check_name(image: ClusterImage, subject: Subject, name: str) -> None:
    if subject == Subject.TOPIC:
        check_topic_name(name)
        if name not in image.topics:
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"There is no topic '{name}'.")
    elif subject == Subject.BROKER and name and name not in map(str, image.members):
        raise ApiError(ErrorCode.INVALID_REQUEST, "No broker of this cluster has that id.")


def _edited_list(
    config: BrokerConfig, subject: Subject, key: str, current: str | None, edit: Edit, text: str
) -> str:
    rows: Mapping[str, Setting] = {
        Subject.TOPIC: table_of(TopicConfig),
        Subject.BROKER: BROKER_KEYS,
        Subject.GROUP: GROUP_KEYS,
    }[subject]
    row = rows.get(key)
    if row is None or row.kind.type != ValueType.LIST:
        raise ApiError(ErrorCode.INVALID_CONFIG, f"Only a list can be added to, and not {key}.")
    if current is None:
        inherited = getattr(config.topic_defaults, row.attribute, row.default)
        current = "" if inherited is None else row.kind.format(inherited)
    had, named = ([item.strip() for item in each.split(",")] for each in (current, text))
    unwanted = {"", *(named if edit == Edit.SUBTRACT else ())}
    return ",".join(item for item in dict.fromkeys(had + named) if item not in unwanted)


def check_room_without(image: ClusterImage, node_id: int) -> None:
    left = len(image.staying) - 1
    if not left:
        raise ApiError(ErrorCode.INVALID_REQUEST, f"Broker {node_id} is the last that stays.")
    for topic in image.topics.values():
        # A move may yet be cancelled.
        needed = max(max(len(state.origin), len(state.target)) for state in topic.partitions)
        if needed > left and topic.name not in INTERNAL_TOPICS:
            message = f"Topic '{topic.name}' has {needed} replicas, and {left} brokers would stay."
            raise ApiError(ErrorCode.INVALID_REPLICATION_FACTOR, message)
