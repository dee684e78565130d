"""Files are damaged while their broker is down, or under its feet."""

import os

import pytest

from ottla.protocol.errors import ErrorCode
from tests.chaos.cluster import (
    files_of,
    partitions_seen_by,
    stored_bytes,
    wait_until_identical,
    wait_until_in_sync,
)
from tests.harness.batches import Record, batch, now_ms, read_values
from tests.harness.topics import create_topic, wait_for_topic
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

SMALL_SEGMENTS = {"internal.segment.bytes": 4000, "index.interval.bytes": 500}
VALUES = [b"record %02d " % number + bytes(200) for number in range(40)]
FIRST_TIME_MS = now_ms()


def fill(client, name, **shape):
    """A partition of three segments."""
    (partition,) = create_topic(client, name, config=SMALL_SEGMENTS, **shape).partitions
    for number, value in enumerate(VALUES):
        partition.append(Record(value, timestamp_ms=FIRST_TIME_MS + number))
    return partition


def restart(cluster, broker, client):
    client.close()
    broker.start()
    cluster.wait_ready()


def flip(path, position):
    with path.open("r+b") as file:
        file.seek(position)
        (byte,) = file.read(1)
        file.seek(position)
        file.write(bytes([byte ^ 0x40]))


def flip_record(broker, partition_name, number):
    """Change one bit of that record's value, and return the file's path."""
    for path in files_of(broker, partition_name):
        if (position := path.read_bytes().find(VALUES[number])) >= 0:
            flip(path, position + 50)
            return path
    raise LookupError(number)


TORN_TAILS = {
    "part-of-a-header": lambda whole: whole[:7],
    "part-of-a-batch": lambda whole: whole[:-20],
    "unwritten-end": lambda whole: whole[:-20] + bytes(20),
    "zeros": lambda whole: bytes(4096),
}


def test_torn_tail_is_cut(start_local):
    cluster = start_local()
    (broker,) = cluster.brokers
    with WireClient(cluster.bootstrap) as client:
        for name in TORN_TAILS:
            fill(client, name)
        broker.kill()
        intact = {name: stored_bytes(broker, f"{name}-0") for name in TORN_TAILS}
        for name, tear in TORN_TAILS.items():
            with files_of(broker, f"{name}-0")[-1].open("ab") as file:
                file.write(tear(batch(b"x" * 99, base_offset=len(VALUES), leader_epoch=0)))

        restart(cluster, broker, client)

        for name in TORN_TAILS:
            (partition,) = wait_for_topic(client, name).partitions
            assert stored_bytes(broker, f"{name}-0") == intact[name], name
            assert partition.append(b"next") == len(VALUES), name
            assert partition.values() == [*VALUES, b"next"], name


INDEX_DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut-short": lambda path: path.write_bytes(path.read_bytes()[:-3]),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "garbage": lambda path: path.write_bytes(b"\x7f\xa5\x33" * 40),
    "bit-in-first-entry": lambda path: flip(path, 7),
    "bit-in-last-entry": lambda path: flip(path, path.stat().st_size - 1),
}


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_indexes_are_rebuilt(start_local, ending):
    cluster = start_local()
    (broker,) = cluster.brokers
    with WireClient(cluster.bootstrap) as client:
        for name in INDEX_DAMAGE:
            fill(client, name)
        broker.stop()  # This writes the indexes.
        if ending == "kill":
            restart(cluster, broker, client)
            for name in INDEX_DAMAGE:
                wait_for_topic(client, name).partitions[0].append(b"in no index yet")
            broker.kill()
        for name, damage in INDEX_DAMAGE.items():
            paths = [path for path in files_of(broker, f"{name}-0", "index") if path.stat().st_size]
            assert len(paths) >= 4
            for path in paths:
                damage(path)

        restart(cluster, broker, client)

        for name in INDEX_DAMAGE:
            (partition,) = wait_for_topic(client, name).partitions
            for offset, value in enumerate(VALUES):
                assert read_values(partition.fetch(offset, max_bytes=1).records) == [value], name
                assert partition.list_offset(FIRST_TIME_MS + offset).offset == offset, name
            assert all(
                path.with_suffix(".index").exists() for path in files_of(broker, f"{name}-0")
            )


def read_until_refused(partition):
    """The values that a consumer gets from the start. Each batch's checksum has to be right."""
    values = []
    while not (answer := partition.fetch(len(values), max_bytes=1)).error_code and answer.records:
        values += read_values(answer.records)
    return values, answer.error_code


def cut_off_records(broker, partition_name):
    path = files_of(broker, partition_name)[-1]
    os.truncate(path, path.stat().st_size // 2)
    return path


def flip_length(broker, partition_name):
    path = files_of(broker, partition_name)[0]
    flip(path, 9)
    return path


def remove_segment(broker, partition_name):
    path = files_of(broker, partition_name)[1]
    path.unlink()
    return path.parent


LOG_DAMAGE = {
    "bit-in-old-segment": lambda broker, name: flip_record(broker, name, 5),
    "bit-in-last-segment": lambda broker, name: flip_record(broker, name, 35),
    "bit-in-last-record": lambda broker, name: flip_record(broker, name, 39),
    "bit-in-a-length": flip_length,
    "end-is-gone": cut_off_records,
    "segment-is-gone": remove_segment,
}


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_damaged_last_copy_goes_offline_by_name_and_others_carry_on(start_local, ending):
    cluster = start_local()
    (broker,) = cluster.brokers
    with WireClient(cluster.bootstrap) as client:
        partitions = {name: fill(client, name) for name in (*LOG_DAMAGE, "healthy")}
        getattr(broker, ending)()
        originals = {path: path.read_bytes() for path in broker.data_dir.glob("*/*.log")}
        paths = {name: damage(broker, f"{name}-0") for name, damage in LOG_DAMAGE.items()}
        as_found = {name: stored_bytes(broker, f"{name}-0") for name in LOG_DAMAGE}

        restart(cluster, broker, client)

        assert wait_for_topic(client, "healthy").partitions[0].values() == VALUES
        partitions["healthy"].append(b"more")
        for name in LOG_DAMAGE:
            values, error_code = read_until_refused(partitions[name])
            assert ErrorCode(error_code).retriable, name
            assert values == VALUES[: len(values)], name
            wait_until(lambda name=name: partitions[name].describe().leader_id == -1, name)
            assert partitions[name].produce(batch(b"more")).error_code != ErrorCode.NONE, name
            assert str(paths[name]) in broker.log_path.read_text(), name
            assert stored_bytes(broker, f"{name}-0") == as_found[name], name

        broker.stop()
        for path, content in originals.items():
            if path.parent.name.removesuffix("-0") in LOG_DAMAGE:
                path.write_bytes(content)
        restart(cluster, broker, client)
        for name in LOG_DAMAGE:
            assert wait_for_topic(client, name).partitions[0].values() == VALUES, name


def test_damaged_replica_repairs_itself_from_a_peer(start_local):
    cluster = start_local(brokers=3)
    victim = cluster.brokers[2]
    with WireClient(cluster.bootstrap) as client:
        for name in LOG_DAMAGE:
            fill(client, name, assignments=[[0, 1, 2]])
        victim.stop()
        for name, damage in LOG_DAMAGE.items():
            damage(victim, f"{name}-0")

        restart(cluster, victim, client)

        for name in LOG_DAMAGE:
            wait_until_identical(cluster, f"{name}-0")
            wait_until_in_sync(cluster, name)
            assert wait_for_topic(client, name).partitions[0].values() == VALUES, name


def test_leader_that_is_damaged_while_it_runs_steps_down_and_is_repaired(start_local):
    cluster = start_local(brokers=3)
    leader = cluster.brokers[0]
    with WireClient(cluster.bootstrap) as client:
        partition = fill(client, "orders", assignments=[[0, 1, 2]])
        path = flip_record(leader, "orders-0", 5)

        values, error_code = read_until_refused(partition)

        assert values == VALUES[: len(values)]
        assert ErrorCode(error_code).retriable
        wait_until(lambda: partitions_seen_by(leader, "orders")[0].leader_id > 0, "a new leader")
        assert str(path) in leader.log_path.read_text()
        wait_until_identical(cluster, "orders-0")
        wait_until_in_sync(cluster, "orders")
        assert wait_for_topic(client, "orders").partitions[0].values() == VALUES


@pytest.mark.parametrize(
    ("version", "code"), [(5, ErrorCode.NOT_LEADER_OR_FOLLOWER), (6, ErrorCode.KAFKA_STORAGE_ERROR)]
)
def test_damage_is_told_in_a_code_that_the_consumer_knows(start_local, version, code):
    cluster = start_local()
    with WireClient(cluster.bootstrap) as client:
        partition = fill(client, "orders")
        flip_record(cluster.brokers[0], "orders-0", 0)

        assert partition.fetch(0, version).error_code == code
