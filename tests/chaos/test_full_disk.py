"""Brokers on small file systems that really fill up."""

import contextlib
import errno
import subprocess
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from ottla.protocol.errors import ErrorCode
from tests.chaos.cluster import partitions_seen_by, wait_until_identical
from tests.chaos.network import require_root
from tests.chaos.workload import TOPIC, Workload
from tests.harness.batches import batch
from tests.harness.tools import require, unavailable
from tests.harness.topics import MIB, create_topic, delete_topic, wait_for_topic
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

pytestmark = pytest.mark.system

DISK_BYTES = 24 * MIB
RESERVE = {"ottla.disk.reserve.bytes": 4 * MIB}
LARGE = bytes(range(256)) * 1000


@pytest.fixture
def small_disks(tmp_path):
    """The directory of a cluster whose three brokers each have a file system of their own."""
    require_root("mounting a file system")
    with contextlib.ExitStack() as mounts:
        for node_id in range(3):
            path = tmp_path / str(node_id) / "data"
            path.mkdir(parents=True)
            mount = [require("mount"), "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "tmpfs", path]
            if subprocess.run(mount).returncode:
                unavailable("file systems cannot be mounted here")
            mounts.callback(subprocess.run, ["umount", "--lazy", path], check=True)
        yield tmp_path


@pytest.fixture
def start(small_disks, start_local):
    return lambda brokers: start_local(brokers, RESERVE, small_disks)


def take_all_space(broker):
    """As another program on the same disk would. Returns the file that holds it."""
    path = broker.data_dir / "ballast"
    with path.open("ab", buffering=0) as file, pytest.raises(OSError) as caught:  # noqa: PT011, PT012
        for _ in range(DISK_BYTES // 4096 + 1):
            file.write(bytes(4096))
    assert caught.value.errno == errno.ENOSPC
    return path


def produce_until_refused(partition):
    """The number of records that were acknowledged, and the error after them."""
    for count in range(DISK_BYTES // len(LARGE) + 1):
        if code := partition.produce(batch(LARGE), timeout_ms=5000).error_code:
            return count, ErrorCode(code)
    raise AssertionError("more was acknowledged than the disk holds")


def wait_until_accepted(client, name):
    def accepted():
        (partition,) = wait_for_topic(client, name).partitions
        return partition.produce(batch(LARGE), timeout_ms=2000).error_code == ErrorCode.NONE

    wait_until(accepted, f"{name} to take records again")


def test_writes_are_refused_while_reads_go_on_and_resume_unaided(start):
    cluster = start(1)
    with WireClient(cluster.bootstrap) as client:
        (partition,) = create_topic(client, "orders").partitions
        partition.append(b"before")
        ballast = take_all_space(cluster.brokers[0])

        count, code = produce_until_refused(partition)

        assert (code, code.retriable) == (ErrorCode.KAFKA_STORAGE_ERROR, True)
        too_old_to_know_it = partition.produce(batch(LARGE), version=3)
        assert too_old_to_know_it.error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
        assert partition.values() == [b"before"] + [LARGE] * count
        assert "is full" in cluster.brokers[0].log_path.read_text()
        ballast.unlink()
        wait_until_accepted(client, "orders")
        assert partition.values() == [b"before"] + [LARGE] * (count + 1)


def test_retention_frees_a_full_disk(start):
    cluster = start(1)
    with WireClient(cluster.bootstrap) as client:
        (kept,) = create_topic(client, "kept").partitions
        # The records must outlast the filling, which takes longer on a busy machine.
        for lifetime_ms in (2000, 10_000, 40_000):
            (expiring,) = create_topic(client, config={"retention.ms": lifetime_ms}).partitions
            for _ in range(8):
                expiring.append(LARGE * 4)
            ballast = take_all_space(cluster.brokers[0])
            produce_until_refused(kept)
            if expiring.start_offset() == 0:
                break
            ballast.unlink()
            wait_until_accepted(client, "kept")
        assert ballast.exists()

        wait_until(lambda: expiring.start_offset() == 8, "retention to remove the records")
        wait_until_accepted(client, "kept")


@pytest.mark.parametrize("restarted", [False, True], ids=["running", "after a crash"])
@pytest.mark.parametrize("filler", ["producers", "another program"])
def test_with_every_disk_full_a_topic_can_be_deleted(start, filler, restarted):
    cluster = start(3)
    with WireClient(cluster.bootstrap) as client:
        create_topic(client, "kept").partitions[0].append(b"kept")
        counts = []
        for partition in create_topic(client, "hog", assignments=[[0], [1], [2]]).partitions:
            if filler == "producers":
                count, code = produce_until_refused(partition)
                assert code == ErrorCode.KAFKA_STORAGE_ERROR
            else:
                count = 1 + max(partition.append(LARGE) for _ in range(20))
                take_all_space(cluster.brokers[partition.index])
            counts.append(count)
        if restarted:
            client.close()
            for broker in cluster.brokers:
                broker.kill()
            for broker in cluster.brokers:
                broker.start()
            cluster.wait_ready()
        hogs = wait_for_topic(client, "hog").partitions
        assert [each.values() for each in hogs] == [[LARGE] * count for count in counts]

        delete_topic(client, "hog")

        wait_until_accepted(client, "kept")
        assert wait_for_topic(client, "kept").partitions[0].values()[0] == b"kept"
        wait_until_identical(cluster, "kept-0")


def test_stock_clients_write_to_every_partition_while_one_disk_is_full(start):
    cluster = start(3)
    full, healthy, _ = cluster.brokers
    with Workload(cluster) as workload:
        workload.wait_for_progress()

        ballast = take_all_space(full)
        wait_until(
            lambda: not any(0 in each.isr_nodes for each in partitions_seen_by(healthy, TOPIC)),
            "the broker to leave every ISR",
        )
        workload.wait_for_progress()
        with pytest.raises(HTTPError, match="503") as unready:
            urlopen(f"http://{full.http_address}/readyz")
        assert unready.value.read() == b"the disk is full\n"
        ballast.unlink()

        workload.verify()
