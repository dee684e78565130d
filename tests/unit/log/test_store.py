"""The data directory: whose it is, deleting from it, and running out of space."""

import errno
import os
from uuid import UUID

import pytest

from ottla.log.folder import LogId
from ottla.log.identity import DataDirectoryError
from ottla.protocol.errors import ApiError, ErrorCode
from tests.harness.simulation.disk import DiskView
from tests.unit.log.world import DATA, FOLDER, ORDERS, SMALL_SEGMENTS, World

META = DATA / "meta.properties"
NEW_ORDERS = ORDERS._replace(topic_id=UUID(int=8))


@pytest.fixture
def world():
    world = World()
    world.start()
    world.fill(20)
    return world


def refusal_at_start(world):
    before = world.files()
    with pytest.raises(DataDirectoryError) as refusal:
        world.start()
    assert world.files() == before
    return str(refusal.value)


def test_second_process_is_refused(world):
    assert "in use by another process" in refusal_at_start(world)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"node.id": "4"}, "to broker 0"), ({"ottla.cluster.id": "other"}, "to cluster cluster")],
)
def test_disk_of_another_is_refused(world, settings, reason):
    world.stop()
    world.settings |= settings
    assert reason in refusal_at_start(world)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"ottla.format.version=2\n", "format version 2"),
        (b"version=1\nnode.id=0\ncluster.id=x\n", "written by Kafka"),
        (b"", "is damaged"),
        (b"\xff\\u12", "is damaged"),
        (None, "holds orders-0 but no meta.properties"),
    ],
)
def test_directory_that_is_not_understood_is_refused(world, content, reason):
    world.stop()
    world.disk.delete(META)
    if content is not None:
        world.disk.attach().write_file(META, content)
    assert reason in refusal_at_start(world)


def test_lost_and_found_is_not_data():
    world = World()
    world.disk.attach().make_directory(DATA / "lost+found")
    assert world.start().end_offset == 0


def test_topic_of_the_same_name_starts_empty(world):
    world.call(world.store.delete_log, ORDERS)
    world.log = world.open(NEW_ORDERS)
    world.commit(b"new")
    world.lose_power()
    world.start(NEW_ORDERS)
    world.wait(100)
    assert (world.values(), len(world.files(".log"))) == ([b"new"], 1)


@pytest.mark.parametrize("code", [errno.EBUSY, errno.ENOTEMPTY])
def test_deleted_topic_goes_once_nfs_lets_go_of_its_open_files(world, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as nfs:
        nfs.setattr(DiskView, "remove", refuse)
        world.call(world.store.delete_log, ORDERS)
        world.wait(3000)
    world.wait(2000)
    assert [name for name in world.disk.entries(DATA) if "orders" in name] == []


def test_topic_deleted_while_the_broker_was_away_goes(world):
    world.stop()
    other = LogId(UUID(int=9), "other", 0)
    world.start(other)
    world.call(world.store.delete_all_but, {other.topic_id}, {"other"})
    world.wait(100)
    assert world.files(".log") == {}


def test_damaged_topic_id_does_not_pass_for_a_deleted_topic(world):
    world.stop()
    world.disk.corrupt(FOLDER / "partition.metadata", 25, 0x02)
    world.start(LogId(UUID(int=9), "other", 0))
    world.call(world.store.delete_all_but, {ORDERS.topic_id}, {"orders"})
    world.wait(100)
    assert world.open(ORDERS).end_offset == 20


def fill_the_disk(world):
    with pytest.raises(ApiError) as refusal:
        world.fill(1000)
    assert refusal.value.code == ErrorCode.KAFKA_STORAGE_ERROR


def test_full_disk_refuses_producers_serves_reads_and_resumes_after_retention():
    world = World(topic=SMALL_SEGMENTS | {"retention.ms": "60000"})
    world.disk.capacity_bytes = 100_000
    world.start()
    offsets = world.open(LogId(UUID(int=9), "offsets", 0), essential=True)
    fill_the_disk(world)
    world.wait(3000)

    fill_the_disk(world)
    assert len(world.values()) == world.log.end_offset > 300
    assert world.append(b"commit", log=offsets).base_offset == 0

    world.wait(65_000)
    assert world.commit(b"again").base_offset == world.log.start_offset > 300


def test_full_disk_can_be_restarted_on_and_deleted_from():
    world = World()
    world.disk.capacity_bytes = 100_000
    world.start()
    fill_the_disk(world)
    count = world.log.end_offset
    world.lose_power()

    assert world.start().end_offset == count
    world.call(world.store.delete_log, ORDERS)
    world.log = world.open(NEW_ORDERS)
    world.wait(2000)
    assert world.commit(b"again").base_offset == 0


def test_failing_disk_stops_the_broker(world):
    world.disk.fail_writes = True
    with pytest.raises(OSError, match="Input/output error"):
        world.append(b"v")
