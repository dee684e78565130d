"""A replica as it lies on a simulated disk, read without the broker's help."""

from contextlib import suppress
from functools import cache

import msgspec

from ottla.log import marks
from ottla.log.contents import CHECKPOINT, Checkpoint
from ottla.log.folder import IDENTITY, uuid_to_text
from ottla.protocol.errors import ApiError
from ottla.protocol.records import checksum_matches, read_records, split_batches
from ottla.protocol.records.markers import read_marker
from tests.harness.simulation.machine import DATA

SUFFIX = ".log"


@cache
def _directory(topic, index):
    return DATA / f"{topic}-{index}"


def directory_of(partition):
    return _directory(partition.topic, partition.index)


def segments(disk, partition):
    """The path of each segment, oldest first."""
    directory = directory_of(partition)
    return [directory / name for name in sorted(disk.entries(directory)) if name.endswith(SUFFIX)]


def start_offset(disk, partition):
    if found := segments(disk, partition):
        return int(found[0].stem)
    if CHECKPOINT not in disk.entries(directory_of(partition)):
        return 0
    # It has started over at the leader's start, and has been sent no record yet.
    stored = disk.read(directory_of(partition) / CHECKPOINT)
    return msgspec.msgpack.decode(stored[4:], type=Checkpoint).segments[0].base_offset


def holds_safely(disk, partition, offset, value):
    """The record is there now, and would be after a power loss."""
    directory, last_name = directory_of(partition), f"{offset:020}{SUFFIX}"
    entries = disk.entries(directory, durable=True)
    name = max(
        (name for name in entries if name.endswith(SUFFIX) and name <= last_name), default=""
    )
    content = entries.get(name)
    return content is not None and _has(content.stored, value) and _has(content.cached, value)


def _has(segment, value):
    if value in segment:
        return True
    with suppress(ApiError):
        compressed = (
            batch for header, batch in split_batches(bytes(segment)) if header.compression
        )
        return any(record.value == value for batch in compressed for record in read_records(batch))
    return False


def belongs_to(disk, partition):
    """The directory is this partition's, and not that of an earlier topic with its name."""
    identity = disk.entries(directory_of(partition)).get(IDENTITY)
    return identity is not None and uuid_to_text(partition.topic_id).encode() in identity.cached


def good_batches(disk, path):
    """The headers and bytes of a segment's batches, up to the first that is not intact."""
    offset = int(path.stem)
    with suppress(ApiError):
        for header, batch in split_batches(disk.read(path)):
            if header.base_offset != offset or not checksum_matches(batch):
                return
            yield header, batch
            offset = header.end_offset


def batches(disk, partition):
    """Each batch's bytes, by its offset."""
    found = {}
    for path in segments(disk, partition):
        good = {header.base_offset: bytes(batch) for header, batch in good_batches(disk, path)}
        assert sum(map(len, good.values())) == len(disk.read(path)), f"{path} is corrupt"
        found |= good
    return found


def committed_records(disk, partition):
    """What this replica would show to `read_committed`, and the producers with something open."""
    records, pending, offset = [], {}, start_offset(disk, partition)
    for path in segments(disk, partition):
        # Segments that compaction has just replaced may still be there.
        for header, batch in good_batches(disk, path) if int(path.stem) == offset else ():
            offset = header.end_offset
            if header.is_control:
                ended = pending.pop(header.producer_id, [])
                records += ended if read_marker(header, batch).committed else []
            elif header.is_transactional:
                pending.setdefault(header.producer_id, []).extend(read_records(batch))
            else:
                records += read_records(batch)
    return sorted(records, key=lambda record: record.offset), list(pending)


def is_intact(disk, partition, log):
    """The files hold all that the broker believes them to."""
    offset = log.start_offset
    for path in segments(disk, partition):
        for header, _ in good_batches(disk, path):
            if (header.base_offset, header.leader_epoch) == (offset, log.epoch_at(offset)):
                offset = header.end_offset
    return offset == log.end_offset


def durable_mark(disk, partition):
    """What the journal says at least, whether power is lost or not."""
    content = disk.entries(DATA, durable=True).get(marks.MARKS)
    if content is None:
        return marks.NO_MARK
    key = marks.mark_key(*partition.key)
    stored, cached = (_last_mark(data, key) for data in (content.stored, content.cached))
    synced_offset = min(stored.synced_offset, cached.synced_offset)
    return cached._replace(synced_offset=synced_offset)


def _last_mark(data, key):
    at = len(data)
    while (at := data.rfind(key, 0, at)) >= 0:
        entry = bytes(data[at : at + marks._ENTRY_BYTES]).ljust(marks._ENTRY_BYTES)
        mark = marks.Mark(*marks._MARK.unpack_from(entry, len(key)))
        if entry == marks._entry(key, mark):
            return mark
    return marks.NO_MARK


def is_expired(disk, partition, offset):
    """Retention has removed the record, or has stored a start beyond it.

    Segments are removed after that start is synced, and a power loss can bring back any of them.
    """
    content = disk.entries(DATA, durable=True).get(marks.MARKS)
    mark = _last_mark(content.stored, marks.mark_key(*partition.key)) if content else marks.NO_MARK
    return offset < max(start_offset(disk, partition), mark.start_offset)
