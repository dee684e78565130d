"""The differences that a comparison allows. docs/compatibility.md lists each.

A function here returns the one that explains what the brokers answered, or None if none does.
"""

import enum

from tests.differential import history
from tests.differential.player import MAX_TIMESTAMP

NOT_FOUND = -1


class Allowed(enum.Enum):
    RESEND_WITHOUT_TIME = "a resent batch gets no append time under CreateTime"
    OLDER_BATCH_KNOWN = "a producer's older batches are known after a restart"
    RETENTION_WAITS = "retention waits for an open transaction"
    OTHER_SEGMENTS = "segments end at other offsets"
    KEYLESS_KEPT = "compaction keeps a record without a key"
    MARKER_REMOVED = "compaction removes a marker at another time"
    TIME_KEPT = "compaction keeps the producer's time inside a record"
    LOOKUP_FINDS = "a lookup by time finds a record that Kafka misses"
    STABLE_FROM_START = "the last stable offset is never below the start"
    KAFKA_GO_READS_ON = "kafka-go reads on where Kafka's empty batches stop it"


def in_reply(step, ottla, kafka, settings, has_restarted):
    if not isinstance(step, history.Resend):
        return None
    is_stamped = settings["message.timestamp.type"] == "LogAppendTime"
    if not is_stamped and ottla == kafka._replace(log_append_time=-1):
        return Allowed.RESEND_WITHOUT_TIME
    errors = ottla.error, kafka.error
    if has_restarted and step.back > 1 and errors == ("NONE", "OUT_OF_ORDER_SEQUENCE_NUMBER"):
        return Allowed.OLDER_BATCH_KNOWN
    return None


class Segments:
    """Follows a history, to tell whether both brokers' segments must end at the same offsets."""

    def __init__(self):
        self.are_alike = True
        self._has_timestamp = set()  # Of each batch. The brokers roll a mixture differently.

    def note(self, step, settings):
        match step:
            case history.Write(records):
                is_stamped = settings["message.timestamp.type"] == "LogAppendTime"
                self._has_timestamp.add(is_stamped or any(r.timestamp_ms >= 0 for r in records))
                # Each broker's libraries compress to other sizes.
                self.are_alike &= settings["compression.type"] in ("producer", "uncompressed")
            case history.EndTransaction() | history.Fence():
                self._has_timestamp.add(True)
            # Compaction merges other segments, and only Ottla deletes the active segment.
            case history.AwaitRemoval() | history.DeleteRecords(share=1):
                self.are_alike = False
        self.are_alike &= len(self._has_timestamp) < 2


def is_within_limits(removed, kept_bytes, limits, origin_ms):
    """Whether retention was entitled to remove these `Stored` records, whatever the segments."""
    if kept_bytes >= limits.get("retention.bytes", history.NO_LIMIT):
        return True
    if "retention.ms" not in limits:
        return not removed
    # The size limit may have come first, and then only the last segment had to be old.
    expired = removed[-1:] if "retention.bytes" in limits else removed
    oldest_kept_ms = origin_ms - limits["retention.ms"]
    return all(isinstance(each.time, int) and each.time < oldest_kept_ms for each in expired)


def in_compacted_log(ottla, kafka, settings):
    """For the `Stored` at one offset, or None where a log has none."""
    if ottla and kafka:
        return None
    if (ottla or kafka).is_marker:
        return Allowed.MARKER_REMOVED if settings["delete.retention.ms"] == 0 else None
    return Allowed.KEYLESS_KEPT if ottla and ottla.key is None else None


def in_lookup(time_ms, ottla, kafka, right, start_offset, segments_alike):
    """For the offsets found by time. `right` is what Ottla's readable records call for."""
    # On both brokers a deleted record has the largest timestamp for as long as its segment stays.
    ottla_deleted, kafka_deleted = (
        time_ms == MAX_TIMESTAMP and 0 <= offset < start_offset for offset in (ottla, kafka)
    )
    if ottla != right and not ottla_deleted:
        return None
    if kafka == NOT_FOUND:
        return Allowed.LOOKUP_FINDS
    if (ottla_deleted or kafka_deleted) and not segments_alike:
        return Allowed.OTHER_SEGMENTS
    return None


def in_kafka_go_record(ottla, kafka, stored):
    """kafka-go ignores a batch's LogAppendTime, and shows the time that is inside the record."""
    if stored.has_log_append_time and kafka == ottla._replace(time=stored.time):
        return Allowed.TIME_KEPT
    return None
