"""The table of topic settings: the same set as Kafka's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from ottla.config import table
from ottla.config.kinds import (
    BOOLEAN,
    INT_MAX,
    LONG_MAX,
    RATIO,
    TEXT,
    integer,
    list_of,
    long,
    one_of,
    only,
    optional,
)
from ottla.config.table import (
    DAY_MS,
    HOUR_MS,
    MIB,
    ConfigError,
    Dynamic,
    parse,
    table_of,
    unknown_key,
)

_NO_REMOTE_STORAGE = "there is no remote storage"

_LARGEST_JAVA_ARRAY = INT_MAX - 8
_REPLICA = re.compile(r"[0-9]+:[0-9]+")
_REPLICAS = only(
    list_of(TEXT, "replicas"),
    lambda items: items == ("*",) or all(map(_REPLICA.fullmatch, items)),
    "a list of partition:broker, or *",
)

setting = partial(table.setting, dynamic=Dynamic.EITHER)


@dataclass(frozen=True, kw_only=True)
class TopicConfig:
    cleanup_policy: tuple[str, ...] = setting(
        list_of(one_of("compact", "delete"), "a list of compact and delete"),
        ("delete",),
        "With `delete`, retention removes old segments. `compact` demands keys, and keeps the "
        "last record of each.",
        broker_keys="log.cleanup.policy",
    )
    retention_ms: int = setting(
        long(-1),
        7 * DAY_MS,
        "A segment is removed once its newest record is this old. -1 keeps it for ever, as does "
        "any negative value of a broker's key.",
        broker_keys="log.retention.ms log.retention.minutes log.retention.hours",
        broker_kind=replace(long(), parse=lambda text: max(long().parse(text), -1)),
    )
    retention_bytes: int = setting(
        long(),
        -1,
        "Old segments are removed as long as a partition keeps this much. -1 sets no limit.",
        broker_keys="log.retention.bytes",
    )

    min_insync_replicas: int = setting(
        integer(1),
        2,
        "With fewer replicas in sync, `acks=all` writes are refused and consumers see nothing "
        "new. Capped at the number of replicas. Kafka's default is 1.",
        dynamic=Dynamic.CLUSTER,
    )
    unclean_leader_election_enable: bool = setting(
        BOOLEAN, False, "Let a replica that may lack acknowledged records lead when no other can."
    )
    flush_messages: int = setting(
        long(1),
        1,
        "At 1, a record is synced to disk before it is acknowledged. Above that it is "
        "acknowledged once written, and synced after this many. Kafka's default is never to sync.",
        broker_keys="log.flush.interval.messages",
    )
    flush_ms: int = setting(
        long(0),
        LONG_MAX,
        "The longest that a record stays unsynced when `flush.messages` is above 1.",
        broker_keys="log.flush.interval.ms log.flush.scheduler.interval.ms",
    )

    max_message_bytes: int = setting(
        integer(0),
        MIB + 12,
        "The largest record batch, as sent.",
        broker_keys="message.max.bytes",
    )
    max_decompressed_message_bytes: int = setting(
        integer(1, _LARGEST_JAVA_ARRAY),
        _LARGEST_JAVA_ARRAY,
        "The largest record of a compressed batch, once decompressed. At the default, a whole "
        "batch may expand to 64 MiB, or to `max.message.bytes` up to 256 MiB.",
    )
    message_timestamp_type: str = setting(
        one_of("CreateTime", "LogAppendTime"),
        "CreateTime",
        "Whether records carry the producer's time or the broker's.",
        broker_keys="log.message.timestamp.type",
    )
    message_timestamp_before_max_ms: int = setting(
        long(0),
        LONG_MAX,
        "How far a producer's timestamp may lie behind the broker's clock.",
        broker_keys="log.message.timestamp.before.max.ms",
    )
    message_timestamp_after_max_ms: int = setting(
        long(0),
        HOUR_MS,
        "How far a producer's timestamp may lie ahead of the broker's clock.",
        broker_keys="log.message.timestamp.after.max.ms",
    )
    compression_type: str = setting(
        one_of("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
        "producer",
        "The codec of stored batches. `producer` keeps each as it came.",
    )
    compression_gzip_level: int = setting(
        only(integer(-1, 9), lambda level: level != 0, "a whole number from 1 to 9, or -1"),
        -1,
        "The level for `compression.type=gzip`.",
    )
    compression_lz4_level: int = setting(integer(1, 17), 9, "The level for `compression.type=lz4`.")
    compression_zstd_level: int = setting(
        integer(-131072, 22), 3, "The level for `compression.type=zstd`."
    )

    segment_bytes: int = setting(
        integer(MIB),
        1024 * MIB,
        "A new segment starts before one would pass this size.",
        broker_keys="log.segment.bytes",
    )
    internal_segment_bytes: int | None = setting(
        optional(integer(1)),
        None,
        "For tests: stands in for `segment.bytes`, and may be smaller. Listed only if set.",
        broker_keys="",
    )
    segment_ms: int = setting(
        long(1),
        7 * DAY_MS,
        "A new segment starts once one spans this much time.",
        broker_keys="log.roll.ms log.roll.hours",
    )
    segment_jitter_ms: int = setting(
        long(0),
        0,
        "Up to this much is taken off `segment.ms` at random, so that partitions roll apart.",
        broker_keys="log.roll.jitter.ms log.roll.jitter.hours",
    )
    segment_index_bytes: int = setting(
        integer(4),
        10 * MIB,
        "A new segment starts once an index has this size.",
        broker_keys="log.index.size.max.bytes",
    )
    index_interval_bytes: int = setting(
        integer(0),
        4096,
        "Bytes of log from one index entry to the next.",
        broker_keys="log.index.interval.bytes",
    )
    file_delete_delay_ms: int = setting(
        long(0),
        60_000,
        "How long a segment that retention removed stays on disk, unless the disk is full.",
        broker_keys="log.segment.delete.delay.ms",
    )
    preallocate: bool = setting(
        BOOLEAN,
        False,
        "Take the disk space for a whole segment when it is begun.",
        broker_keys="log.preallocate",
    )

    delete_retention_ms: int = setting(
        long(0),
        DAY_MS,
        "The least time for which compaction keeps a tombstone or a transaction's marker.",
        broker_keys="log.cleaner.delete.retention.ms",
    )
    min_cleanable_dirty_ratio: float = setting(
        RATIO,
        0.5,
        "The share of a log that is uncompacted when compaction starts.",
        broker_keys="log.cleaner.min.cleanable.ratio",
    )
    min_compaction_lag_ms: int = setting(
        long(0),
        0,
        "Compaction leaves younger records alone.",
        broker_keys="log.cleaner.min.compaction.lag.ms",
    )
    max_compaction_lag_ms: int = setting(
        long(1),
        LONG_MAX,
        "Compaction starts once a record has waited this long.",
        broker_keys="log.cleaner.max.compaction.lag.ms",
    )

    leader_replication_throttled_replicas: tuple[str, ...] = setting(
        _REPLICAS, (), "Leaders that keep to `leader.replication.throttled.rate`.", broker_keys=""
    )
    follower_replication_throttled_replicas: tuple[str, ...] = setting(
        _REPLICAS,
        (),
        "Followers that keep to `follower.replication.throttled.rate`.",
        broker_keys="",
    )
    errors_deadletterqueue_group_enable: bool = setting(
        only(BOOLEAN, lambda on: not on, "false, as there are no share groups"),
        False,
        "Take the dead letters of share groups.",
        broker_keys="",
    )

    remote_storage_enable: bool = setting(
        only(BOOLEAN, lambda on: not on, f"false, as {_NO_REMOTE_STORAGE}"),
        False,
        "Copy segments to remote storage.",
        broker_keys="",
    )
    remote_log_copy_disable: bool = setting(
        BOOLEAN, False, "Stop copying segments.", broker_keys="", inert=_NO_REMOTE_STORAGE
    )
    remote_log_delete_on_disable: bool = setting(
        BOOLEAN,
        False,
        "Delete the copies when remote storage is turned off.",
        broker_keys="",
        inert=_NO_REMOTE_STORAGE,
    )
    remote_copy_lag_ms: int = setting(
        long(-1),
        0,
        "The age at which a segment is copied.",
        broker_keys="log.remote.copy.lag.ms",
        inert=_NO_REMOTE_STORAGE,
    )
    remote_copy_lag_bytes: int = setting(
        long(-1),
        -1,
        "The amount of newer data at which a segment is copied.",
        broker_keys="log.remote.copy.lag.bytes",
        inert=_NO_REMOTE_STORAGE,
    )
    local_retention_ms: int = setting(
        long(-2),
        -2,
        "How long a copied segment stays local.",
        broker_keys="log.local.retention.ms",
        inert=_NO_REMOTE_STORAGE,
    )
    local_retention_bytes: int = setting(
        long(-2),
        -2,
        "How much copied data stays local.",
        broker_keys="log.local.retention.bytes",
        inert=_NO_REMOTE_STORAGE,
    )

    def overridden(self, overrides: Mapping[str, str]) -> "TopicConfig":
        """These values, except where a topic has its own. Raises ConfigError."""
        if not overrides:
            return self
        rows = table_of(TopicConfig)
        values = {}
        for key, text in overrides.items():
            if key not in rows:
                raise _not_a_topic_key(key)
            values[rows[key].attribute] = parse(key, rows[key].kind, text)
        return replace(self, **values)

    def unmet(self) -> dict[str, str]:
        """By key, why each value that asks for more than the default does not get it."""
        return {
            row.key: row.inert
            for row in table_of(TopicConfig).values()
            if row.inert is not None and getattr(self, row.attribute) != row.default
        }


def _not_a_topic_key(key: str) -> ConfigError:
    rows = table_of(TopicConfig)
    for row in rows.values():
        if any(each.key == key for each in row.spellings):
            return ConfigError(f"{key} is a broker's key; did you mean {row.key}?")
    return unknown_key("topic setting", key, rows)


def check_topic_overrides(overrides: Mapping[str, str]) -> None:
    """Raise ConfigError unless every broker can use these settings, whatever its defaults."""
    config = TopicConfig().overridden(overrides)
    if config.min_compaction_lag_ms > config.max_compaction_lag_ms:
        raise ConfigError("min.compaction.lag.ms cannot be above max.compaction.lag.ms")
