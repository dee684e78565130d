"""Which records a log no longer has to keep."""

from collections.abc import Sequence

from ottla.config import TopicConfig
from ottla.log.segment import Summary


def retained_from(
    segments: Sequence[Summary],
    config: TopicConfig,
    deleted_before: int,
    stable_offset: int,
    now_ms: int,
) -> int:
    """The offset at which the log may start. Only whole segments go, of stable records."""
    start_offset = segments[0].base_offset
    # What DeleteRecords has hidden goes whatever the policy has become since.
    expires = "delete" in config.cleanup_policy
    size = sum(segment.size for segment in segments)
    for segment in segments:
        size -= segment.size
        age_ms = now_ms - segment.newest_ms
        beyond_limits = 0 <= config.retention_ms < age_ms or 0 <= config.retention_bytes <= size
        expired = expires and beyond_limits
        if segment.end_offset > (stable_offset if expired else min(deleted_before, stable_offset)):
            break
        start_offset = segment.end_offset
    return start_offset
