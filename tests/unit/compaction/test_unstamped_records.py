"""The age of records without a timestamp: across restarts, on followers and after compaction."""

import msgspec
import pytest

from ottla.log.segment import Summary
from ottla.protocol.records import build_batch
from tests.unit.compaction.world import CompactedWorld

EXPIRING = {"cleanup.policy": "delete", "segment.ms": "10000", "retention.ms": "40000"}
FIELDS_IN_0_1_0 = 13


def put(world, key=b"k", timestamp_ms=-1):
    world.store_batch(build_batch([(key, bytes(150))], timestamp_ms))


def keys(world):
    return [key for _, key, _ in world.consume()]


def bases(world):
    return [segment.summary.base_offset for segment in world.log.contents.segments]


@pytest.mark.parametrize("lost", [None, ".timeindex"])
def test_restart_delays_neither_rolling_nor_retention(lost):
    world = CompactedWorld(topic=EXPIRING)
    put(world)
    world.wait(8000)
    world.stop()
    if lost:
        world.disk.delete(*world.files(lost))
    world.start()
    world.wait(3000)
    put(world)
    assert bases(world) == [0, 1]

    world.wait(27_000)
    assert world.log.start_offset == 0
    world.wait(6000)
    assert world.log.start_offset == 1


def test_follower_rolls_and_expires_them():
    leader, follower = CompactedWorld(topic=EXPIRING), CompactedWorld(topic=EXPIRING)
    for _ in range(5):
        put(leader)
        follower.copy_from(leader)
        for world in (leader, follower):
            world.wait(11_000)
    assert bases(leader) == bases(follower) == [2, 3, 4]


@pytest.mark.parametrize("policy", ["delete", "compact,delete"])
@pytest.mark.parametrize("order", [1, -1])
def test_old_timestamp_in_the_same_segment_does_not_age_them(policy, order):
    world = CompactedWorld(topic=EXPIRING | {"cleanup.policy": policy, "segment.ms": "100000"})
    for key, timestamp_ms in [(b"old", world.clock.wall_ms() - 35_000), (b"new", -1)][::order]:
        put(world, key, timestamp_ms)
    assert bases(world) == [0]
    world.compact()
    world.stop()
    world.start()

    world.wait(35_000)
    assert b"new" in keys(world)
    world.wait(10_000)
    assert keys(world) == []


def test_gap_does_not_keep_old_records_from_expiring():
    world = CompactedWorld(topic=EXPIRING | {"cleanup.policy": "compact,delete"})
    for _ in range(2):
        put(world, timestamp_ms=world.clock.wall_ms() - 30_000)
    world.compact()
    assert [header.record_count for header in world.headers()] == [0, 1]

    world.wait(15_000)
    assert keys(world) == []


def test_they_are_compacted_once_the_least_lag_has_passed():
    world = CompactedWorld(topic={"min.compaction.lag.ms": "60000"})
    for _ in range(2):
        put(world)
    world.compact()
    assert len(keys(world)) == 2

    world.wait(60_000)
    world.compact()
    assert len(keys(world)) == 1


def test_greatest_lag_has_an_idle_log_compacted():
    topic = {"max.compaction.lag.ms": "5000", "min.cleanable.dirty.ratio": "1"}
    world = CompactedWorld(topic=topic)
    for _ in range(2):
        put(world)
    world.compact()
    assert len(keys(world)) == 2

    world.wait(5000)
    world.compact()
    assert len(keys(world)) == 1


def test_greatest_lag_counts_in_every_segment_that_waits():
    topic = {"max.compaction.lag.ms": "60000", "min.cleanable.dirty.ratio": "1"}
    world = CompactedWorld(topic=topic)
    put(world)
    world.log.roll()
    put(world, timestamp_ms=world.clock.wall_ms() - 70_000)
    world.compact()
    assert len(keys(world)) == 1


def test_summary_that_0_1_0_stored_counts_from_its_last_write():
    stored = msgspec.to_builtins(Summary(0, 0))[:FIELDS_IN_0_1_0]
    fields = dict(zip(Summary.__struct_fields__, stored, strict=False))
    fields |= {"end_offset": 1, "record_count": 1, "written_at_ms": 7000}

    summary = msgspec.convert(list(fields.values()), Summary)

    assert (summary.first_timestamp_ms, summary.has_unstamped) == (7000, True)
