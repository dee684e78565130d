"""What a topic's settings ask of each batch."""

from ottla.config import TopicConfig
from ottla.config.table import MIB
from ottla.protocol.records import MAX_DECOMPRESSED_BYTES, BatchRules, Compression
from ottla.protocol.records.compression import LARGEST_BATCH_BYTES

# max.message.bytes is often set to the largest number just to be rid of it. That is no reason to
# let a small request expand to 2 GiB.
_MAX_IMPLIED_BYTES = 256 * MIB
_ROOM_BESIDE_A_RECORD_BYTES = MIB


def batch_rules(config: TopicConfig) -> BatchRules:
    compression, level = {
        "producer": (None, None),
        "uncompressed": (Compression.NONE, None),
        "gzip": (Compression.GZIP, config.compression_gzip_level),
        "snappy": (Compression.SNAPPY, None),
        "lz4": (Compression.LZ4, config.compression_lz4_level),
        "zstd": (Compression.ZSTD, config.compression_zstd_level),
    }[config.compression_type]
    return BatchRules(
        max_message_bytes=config.max_message_bytes,
        max_decompressed_record_bytes=config.max_decompressed_message_bytes,
        max_decompressed_batch_bytes=_max_decompressed_batch_bytes(config),
        compacted="compact" in config.cleanup_policy,
        log_append_time=config.message_timestamp_type == "LogAppendTime",
        timestamp_before_max_ms=config.message_timestamp_before_max_ms,
        timestamp_after_max_ms=config.message_timestamp_after_max_ms,
        compression=compression,
        compression_level=level,
    )


def _max_decompressed_batch_bytes(config: TopicConfig) -> int:
    """Kafka has no such limit, as it streams. Ottla holds all of a batch's records in memory."""
    limit = max(MAX_DECOMPRESSED_BYTES, min(config.max_message_bytes, _MAX_IMPLIED_BYTES))
    if config.max_decompressed_message_bytes < TopicConfig.max_decompressed_message_bytes:
        limit = max(limit, config.max_decompressed_message_bytes + _ROOM_BESIDE_A_RECORD_BYTES)
    return min(limit, LARGEST_BATCH_BYTES)
