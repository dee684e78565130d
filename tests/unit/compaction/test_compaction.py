"""What compaction keeps and removes, whatever interrupts it."""

import pytest

from ottla.compaction import survivors
from ottla.compaction.cleaner import Cleaner
from ottla.log.log import Appended
from ottla.protocol.records import Compression, checksum_matches, read_records, split_batches
from tests.harness.batches import Codec, Record, batch
from tests.unit.compaction.world import CompactedWorld, table

PADDING = bytes(100)


def test_last_record_of_each_key_stays_at_its_offset():
    world = CompactedWorld()
    for number in range(60):
        world.put((b"k%d" % (number % 4), b"%d" % number + PADDING))
    before = world.consume()

    world.compact()

    assert world.consume() == before[-4:]
    assert (world.log.start_offset, world.log.end_offset) == (0, 60)
    assert len(world.files(".log")) < 3


def test_log_is_compacted_in_the_first_round_although_it_needs_a_checkpoint():
    world = CompactedWorld(topic={"max.compaction.lag.ms": "100"})
    world.put((b"k", b"old"))
    world.put((b"k", b"new"))

    world.run(Cleaner(world.store, world.clock, world.worker).run(lambda: 15_000), for_ms=19_000)

    assert world.consume() == [(1, b"k", b"new")]


def test_gaps_keep_every_leader_epoch():
    world = CompactedWorld()
    for world.epoch in (0, 0, 2, 2, 5, 5):
        world.put((b"k", b"v"))
    world.compact()
    outline = [(each.leader_epoch, each.end_offset, each.record_count) for each in world.headers()]
    assert outline == [(0, 2, 0), (2, 4, 0), (5, 5, 0), (5, 6, 1)]


@pytest.mark.parametrize("codec", Codec, ids=lambda codec: codec.name)
def test_thinned_batch_keeps_its_codec_and_the_times_of_its_records(codec):
    world = CompactedWorld()
    now_ms = world.clock.wall_ms()
    records = [
        Record(value, key=key, timestamp_ms=now_ms + delta_ms)
        for key, value, delta_ms in [(b"a", b"1", 9), (b"b", b"2", 1), (b"a", b"3", 2)]
    ]
    world.store_batch(bytearray(batch(*records, codec=codec)))

    world.compact()

    ((header, _),) = split_batches(world.read(0))
    assert [(r.offset, r.timestamp_ms - now_ms) for r in world.records(0)] == [(1, 1), (2, 2)]
    assert header.max_timestamp_ms == now_ms + 2
    assert Compression(header.compression).name in codec.name


def test_large_batch_is_decompressed_and_compressed_off_the_loop():
    world = CompactedWorld(topic={"internal.segment.bytes": "100000"})
    values = [(key, bytes([number]) * 200_000) for number, key in enumerate((b"a", b"b", b"a"))]
    records = [Record(value, key=key, timestamp_ms=world.clock.wall_ms()) for key, value in values]
    world.store_batch(bytearray(batch(*records, codec=Codec.GZIP)))

    world.compact()

    assert [(key, value) for _, key, value in world.consume()] == values[1:]
    assert world.worker.jobs == 3  # Each of the two passes decompresses it.


def test_long_keys_are_told_apart():
    world = CompactedWorld()
    keys = [bytes(500) + ending for ending in (b"a", b"b", b"a")]
    for key in keys:
        world.put((key, b"v"))
    world.compact()
    assert [key for _, key, _ in world.consume()] == keys[1:]


def test_tombstone_waits_for_its_time_and_for_every_replica():
    world = CompactedWorld()
    world.put((b"k", b"v"), (b"k", None))
    world.compact()
    world.compact()
    assert world.consume() == [(1, b"k", None)]

    world.log.all_cleaned_offset = 0
    world.wait(11_000)
    world.compact(all_cleaned=False)
    assert world.consume() == [(1, b"k", None)]

    world.compact()
    assert world.consume() == []


def test_aborted_and_undecided_records_supersede_nothing():
    world = CompactedWorld()
    world.put((b"a", b"plain"), (b"b", b"plain"), (b"c", b"plain"))
    for producer_id, key, committed in [(1, b"a", True), (2, b"b", False)]:
        world.put((key, b"new"), producer_id=producer_id, transactional=True)
        world.end(producer_id, committed)
    world.log.roll()
    world.put((b"c", b"new"), producer_id=3, transactional=True)

    world.compact()

    assert world.consume() == [(1, b"b", b"plain"), (2, b"c", b"plain"), (3, b"a", b"new")]


def test_producer_whose_abort_marker_is_gone_is_not_taken_for_aborted():
    world = CompactedWorld()
    for value, committed in [(b"aborted", False), (b"committed", True)]:
        world.put((value, value), producer_id=1, transactional=True)
        world.end(1, committed)
    for _ in range(2):
        world.compact()
        world.wait(11_000)
    world.put((b"later", b"later"), producer_id=1, transactional=True)
    world.end(1, True)

    assert [each.base_offset for each in world.headers() if each.is_control] == [3, 5]
    assert table(world.consume()) == {b"committed": b"committed", b"later": b"later"}


def test_replica_copied_from_a_compacted_log_knows_a_retry():
    leader, follower = CompactedWorld(), CompactedWorld()
    leader.put((b"k", b"v"), producer_id=1)
    leader.put((b"k", b"other"))
    leader.compact()
    follower.copy_from(leader)
    retry = follower.call(
        follower.log.append_as_leader,
        bytearray(batch(Record(b"v", key=b"k"), producer_id=1, producer_epoch=0, base_sequence=0)),
        0,
    )
    assert retry == Appended(0, 1, -1, 0)


def test_follower_goes_on_from_the_middle_of_a_gap():
    leader, follower = CompactedWorld(), CompactedWorld()
    for number in range(10):
        leader.put((b"k", b"%d" % number))
    follower.copy_from(leader, up_to=3)
    leader.compact()

    follower.copy_from(leader)

    assert [offset for offset, _, _ in follower.consume()] == [0, 1, 2, 9]


def test_last_record_carries_a_consumer_over_a_gap_that_ends_the_log():
    world = CompactedWorld()
    world.put((b"a", b"0"), (b"b", b"1"), producer_id=1, transactional=True)
    world.end(1, True)
    world.epoch += 1
    world.put((b"x", None))
    for _ in range(2):
        world.compact()
        world.wait(11_000)

    ((header, data),) = split_batches(world.call(world.log.read_replicated, 3, 1, True))
    assert (header.end_offset, header.leader_epoch, checksum_matches(data)) == (4, 1, True)
    assert [(record.offset, record.value) for record in read_records(data)] == [(1, b"1")]
    assert world.call(world.log.read_replicated, 3, len(data) - 1, False) == b""

    world.log.deleted_before = 2
    ((header, _),) = split_batches(world.call(world.log.read_replicated, 3, 1, True))
    assert (header.end_offset, header.record_count) == (4, 0)


def test_consumer_gets_past_more_empty_batches_than_one_read_takes():
    world = CompactedWorld(topic={"internal.segment.bytes": "100000"})
    for producer_id in range(600):
        world.put((b"k", b"v"), producer_id=producer_id)
    world.compact()

    ((header, _),) = split_batches(world.call(world.log.read_replicated, 0, 100, False))
    assert (header.base_offset, len(world.headers())) == (599, 600)


def test_young_records_and_a_mostly_clean_log_are_left_alone():
    world = CompactedWorld(
        topic={"min.compaction.lag.ms": "60000", "min.cleanable.dirty.ratio": "0.5"}
    )
    for key in [b"0", *(b"%d" % number for number in range(30))]:
        world.put((key, PADDING))
    world.compact()
    assert len(world.consume()) == 31

    world.wait(60_000)
    world.compact()
    world.put((b"1", PADDING))
    world.wait(60_000)
    world.compact()
    assert [key for _, key, _ in world.consume()].count(b"1") == 2
    assert len(world.consume()) == 31


def test_young_record_without_a_time_is_not_aged_by_its_neighbours():
    world = CompactedWorld(topic={"cleanup.policy": "compact,delete", "retention.ms": "100000"})
    for key, wait_ms in [(b"old", 90_000), (b"young", 0)]:
        world.store_batch(bytearray(batch(Record(b"v", key=key, timestamp_ms=-1))))
        world.log.roll()
        world.wait(wait_ms)
    world.compact()
    world.wait(20_000)
    assert b"young" in table(world.consume())


def test_range_that_waits_to_be_sent_outlives_a_swap():
    world = CompactedWorld(topic={"internal.segment.bytes": "100000"})
    for _ in range(2):
        world.put((b"k", bytes(20_000)))
    queued = world.call(world.log.read, 0, 2, 1 << 20, True)
    before = queued.read()
    world.compact()
    assert (queued.read(), len(world.consume())) == (before, 1)


def test_full_disk_puts_compaction_off_and_leaves_nothing_behind():
    world = CompactedWorld()
    for number in range(30):
        world.put((b"%d" % (number // 2), PADDING))
    sweep, before = world.prepare(), world.files()
    world.disk.capacity_bytes = world.disk.used_bytes + 500
    world.run(sweep)
    assert (world.files(), world.store.reserve.spent) == (before, False)


@pytest.mark.parametrize("seed", range(40))
def test_no_crash_or_truncation_changes_what_the_log_says(seed, monkeypatch):
    for name, value in [("PER_BUCKET", 16), ("IN_MEMORY", 20), ("PER_PAGE", 32)]:
        monkeypatch.setattr(survivors, f"RECORDS_{name}", value)
    world = CompactedWorld(seed)
    random, written, undecided = world.random, [], {}
    for _ in range(8):
        for _ in range(random.randrange(20)):
            producer_id, offset = random.choice([-1, -1, 1, 2, 3]), world.log.end_offset
            pairs = [
                (b"%d" % random.randrange(25), random.choice([None, random.randbytes(90)]))
                for _ in range(random.randint(1, 4))
            ]
            world.put(*pairs, producer_id=producer_id, transactional=producer_id > 1)
            target = undecided.setdefault(producer_id, []) if producer_id > 1 else written
            target += [(offset + at, *pair) for at, pair in enumerate(pairs)]
            if producer_id > 1 and random.random() < 0.6:
                world.end(producer_id, committed := random.random() < 0.6)
                written += undecided.pop(producer_id)[: None if committed else 0]
        world.wait(random.choice([0, 11_000]))
        sweep, end_offset = world.prepare(), world.log.end_offset
        uncommitted = bytearray(batch(Record(b"x", key=b"0")))
        world.call(world.log.append_as_leader, uncommitted, world.epoch)
        world.run(sweep, for_ms=random.uniform(0, 25))
        if random.random() < 0.3:
            world.run(world.log.truncate(end_offset))
        random.choice([world.crash, world.lose_power])()
        if random.random() < 0.2 and (checkpoints := world.files(".checkpoint")):
            world.disk.delete(*checkpoints)

        world.epoch += 1
        assert world.start().damage is None
        world.run(world.log.truncate(end_offset))
        world.settle()
        stable = sorted(each for each in written if each[0] < world.log.stable_offset)
        assert table(world.consume()) == table(stable)
        assert set(world.consume()) <= set(stable)
        assert world.files(".cleaned") == {}
