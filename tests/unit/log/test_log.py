"""Appending, reading, cutting and retention, on a disk that behaves."""

from random import Random

import pytest

from ottla.log.log import Appended
from ottla.protocol.errors import ApiError, ErrorCode
from tests.unit.log.world import SMALL_SEGMENTS, World

HOUR_MS = 3_600_000
PRODUCER = {"producer_id": 5, "producer_epoch": 0}


def started(**options):
    world = World(**options)
    world.start()
    return world


def test_record_is_durable_only_after_the_sync():
    world = started()
    seen = []
    world.log.on_change = lambda: seen.append(world.log.durable_offset)

    world.append(b"a", b"b")
    assert (world.log.end_offset, world.log.durable_offset) == (2, 0)

    world.wait(10)
    assert seen == [2]


def test_appends_during_a_sync_share_the_next_one():
    world = started()
    for _ in range(50):
        world.append(b"v")
    world.wait(10)
    assert (world.log.durable_offset, world.store.syncer.durations.count) == (50, 2)


@pytest.mark.parametrize("restart", [False, True])
def test_every_offset_is_found_in_its_batch(restart):
    world, random, first_of = started(), Random(1), []
    for _ in range(80):
        count = random.randint(1, 4)
        first_of += [world.commit(*[bytes(random.randrange(90))] * count).base_offset] * count
    if restart:
        world.stop()
        world.start()

    offsets = random.sample(range(len(first_of)), len(first_of))
    assert len(world.files(".log")) > 5
    assert [world.records(at, max_bytes=0)[0].offset for at in offsets] == [
        first_of[at] for at in offsets
    ]


def test_read_gives_whole_batches_within_both_limits():
    world = started()
    world.fill(5)
    size = len(world.read(4))

    assert len(world.read(0, max_bytes=3 * size - 1)) == 2 * size
    assert len(world.read(0, max_bytes=size - 1)) == size
    assert world.read(0, max_bytes=size - 1, at_least_one=False) == b""
    assert len(world.call(world.log.read, 1, 3, 1 << 20, True)) == 2 * size
    assert world.call(world.log.bytes_between, 1, 4) == 3 * size


def test_batch_larger_than_the_reading_window_survives_a_crash():
    world = started(topic={"max.message.bytes": "9000000"})
    values = [b"a", bytes(3 << 20), b"b"]
    for value in values:
        world.commit(value)
    world.crash()
    world.start()
    assert [record.value for record in world.records(0, max_bytes=4 << 20)] == values


@pytest.mark.parametrize("restart", [False, True])
def test_time_finds_the_first_record_at_or_after_it(restart):
    world, random = started(topic=SMALL_SEGMENTS | {"retention.ms": "-1"}), Random(2)
    times_ms = [number * 3 + random.randrange(60) for number in range(150)]
    for time_ms in times_ms:
        world.commit(b"v", timestamp_ms=time_ms)
    if restart:
        world.stop()
        world.start()

    for wanted_ms in range(max(times_ms) + 2):
        expected = next(((at, ms, 0) for at, ms in enumerate(times_ms) if ms >= wanted_ms), None)
        assert world.call(world.log.find_timestamp, wanted_ms) == expected
    assert world.call(world.log.find_max_timestamp).offset == times_ms.index(max(times_ms))


def test_follower_ends_up_with_the_same_files():
    leader, follower = started(), started()
    for epoch in (0, 2, 3):
        leader.fill(20, epoch=epoch)
    while (offset := follower.log.end_offset) < leader.log.end_offset:
        follower.call(follower.log.append_as_follower, memoryview(leader.read(offset, 700)), 3)
        follower.run(follower.log.sync())

    assert follower.files(".log") == leader.files(".log")
    ends = [follower.log.end_of_epoch(epoch) for epoch in range(5)]
    assert ends == [(0, 20), (0, 20), (2, 40), (3, 60), (3, 60)]


@pytest.mark.parametrize("position", [7, 11, 12, 16, 18, 70, -1])
def test_follower_stores_nothing_of_a_bad_answer(position):
    leader, follower = started(), started()
    leader.fill(2)
    batches = bytearray(leader.read(0))
    batches[position] ^= 0x40

    with pytest.raises(ApiError) as refusal:
        follower.call(follower.log.append_as_follower, memoryview(batches), 0)

    assert (refusal.value.code, follower.log.end_offset) == (ErrorCode.CORRUPT_MESSAGE, 0)


@pytest.mark.parametrize("checkpointed", [False, True])
def test_truncation_takes_back_records_epochs_and_sequences(checkpointed):
    world = started()
    for sequence in range(60):
        world.commit(bytes(100), epoch=sequence // 20, base_sequence=sequence, **PRODUCER)
    if checkpointed:
        world.wait(65_000)

    world.run(world.log.truncate(25))
    world.lose_power()
    log = world.start()

    assert (log.damage, log.end_offset, log.high_watermark, log.last_epoch) == (None, 25, 25, 1)
    assert world.append(bytes(100), epoch=3, base_sequence=24, **PRODUCER) == Appended(
        24, 25, -1, 0
    )
    assert world.append(b"new", epoch=3, base_sequence=25, **PRODUCER) == Appended(25, 26, -1, 1)


def test_truncation_spoils_a_range_that_waits_to_be_sent():
    world = started(topic={})
    world.commit(bytes(20_000))
    queued = world.call(world.log.read, 0, 1, 1 << 20, True)
    world.run(world.log.truncate(0))
    world.commit(b"x" * 20_000)
    assert not queued.valid


def test_reset_goes_on_from_the_leaders_start_with_its_producers():
    leader = started(topic=SMALL_SEGMENTS | {"retention.ms": str(HOUR_MS)})
    leader.commit(b"old", base_sequence=0, **PRODUCER)
    leader.wait(HOUR_MS + 5000)
    follower = started()
    follower.fill(30)

    follower.run(follower.log.reset(leader.log.start_offset, leader.log.producer_snapshot()))
    follower.lose_power()
    log = follower.start()

    assert (log.start_offset, log.end_offset) == (1, 1)
    assert follower.append(b"old", base_sequence=0, **PRODUCER) == Appended(0, 1, -1, 0)


def test_retention_spares_what_is_not_committed():
    world = started(topic=SMALL_SEGMENTS | {"retention.bytes": "0"})
    world.fill(15)
    for _ in range(30):
        world.append(bytes(120))
    world.wait(5000)
    assert world.log.start_offset <= world.log.high_watermark == 15

    world.log.set_high_watermark(45)
    world.wait(5000)
    assert (world.log.start_offset, world.files(".log")) == (45, {})


def test_tail_that_cannot_commit_does_not_hold_up_retention():
    world = started()
    world.fill(25)
    world.append(b"never committed")
    world.log.deleted_before = 25
    world.wait(5000)
    assert world.log.start_offset == 20

    world.lose_power()
    assert (world.start().high_watermark, world.log.end_offset) == (25, 26)


@pytest.mark.parametrize("policy", ["compact", ""])
def test_deleted_records_and_no_others_leave_the_disk_after_the_policy_changed(policy):
    world = started()
    values = world.fill(35)
    world.log.deleted_before = 25
    settings = SMALL_SEGMENTS | {"cleanup.policy": policy, "retention.ms": "1"}
    world.run(world.store.configure(world.log, world.config.topic_config(settings)))
    world.wait(5000)

    assert (world.log.start_offset, len(world.files(".log"))) == (20, 2)
    assert world.values() == values[20:]


def test_silent_producer_is_forgotten_by_time_that_passed_and_not_by_the_clock():
    world = started(topic={"retention.ms": "-1"}, settings={"producer.id.expiration.ms": "60000"})
    world.commit(b"a", base_sequence=0, **PRODUCER)

    world.clock.wall_error_ms = 100 * HOUR_MS
    world.wait(5000)
    assert world.append(b"a", base_sequence=0, **PRODUCER).record_count == 0

    world.wait(65_000)
    assert world.append(b"b", base_sequence=9, **PRODUCER).base_offset == 1


def test_relaxed_log_acknowledges_at_once_and_syncs_by_count_or_time():
    world = started(topic={"flush.messages": "10", "flush.ms": "500"})
    world.commit(b"first")

    world.append(b"v")
    world.wait(400)
    assert (world.log.durable_offset, world.log.synced_offset) == (2, 1)
    world.wait(200)
    assert world.log.synced_offset == 2
    world.append(*[b"v"] * 10)
    world.wait(10)
    assert world.log.synced_offset == 12
