"""Data directories in places that allow less than a local disk does to root."""

import fcntl
import os
from contextlib import closing, contextmanager

import pytest

from ottla.host.files import RealDisk
from ottla.log.directory import is_in_use
from ottla.testing import LocalCluster
from tests.chaos.test_wrong_directory import refusal
from tests.cli.commands import complaint, ottla
from tests.harness.tools import require
from tests.harness.topics import create_topic
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient


def as_a_plain_user():
    """A launcher under which the modes of files count, also for root."""
    if os.geteuid():
        return []
    dropped = "-dac_override,-dac_read_search"
    return [require("setpriv"), f"--bounding-set={dropped}", f"--inh-caps={dropped}"]


@contextmanager
def locked(path, flags):
    descriptor = os.open(path, flags)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with LocalCluster(data=tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def broker(cluster):
    """Stopped, with its own data."""
    (broker,) = cluster.brokers
    broker.stop()
    (broker.data_dir / ".lock").touch()  # Another test may have removed it.
    return broker


# The owner gets what others get from 0711, and from 0733.
@pytest.mark.parametrize("mode", [0o111, pytest.param(0o311, marks=pytest.mark.full)], ids=oct)
def test_first_start_under_a_parent_that_cannot_be_listed(tmp_path, start_local, mode):
    cluster = start_local()
    (broker,) = cluster.brokers
    broker.stop()
    data_dir = tmp_path / "closed/data"
    (data_dir / "lost+found").mkdir(0, parents=True)
    (tmp_path / "closed").chmod(mode)
    with broker.config_path.open("a") as file:
        file.write(f"log.dirs={data_dir}\nottla.cluster.id=\n")
    broker.launcher = as_a_plain_user()
    try:
        broker.start()
        wait_until(lambda: broker.death or (data_dir / "metadata/quorum.log").exists(), "a start")
        assert broker.death is None
        with WireClient(cluster.bootstrap) as client:
            topic = wait_until(lambda: create_topic(client), "a topic", ignoring=(OSError,))
            assert topic.partitions[0].append(b"kept") == 0
    finally:
        (tmp_path / "closed").chmod(0o700)


def test_broker_holds_both_locks(cluster, broker):
    (broker.data_dir / ".lock").unlink()  # As 0.1.0 left the directory.
    broker.start()
    cluster.wait_ready()

    for path, flags in ((broker.data_dir, os.O_RDONLY), (broker.data_dir / ".lock", os.O_RDWR)):
        with pytest.raises(BlockingIOError), locked(path, flags):
            pass


def test_broker_on_another_machine_is_known_by_its_lock_file(broker):
    with locked(broker.data_dir / ".lock", os.O_RDWR):
        assert "another process" in refusal(broker, broker.data_dir)


def test_recovery_is_not_ordered_under_a_broker_on_another_machine(broker):
    with closing(RealDisk()) as disk:
        with locked(broker.data_dir / ".lock", os.O_RDWR):
            assert is_in_use(disk, broker.data_dir)
        assert not is_in_use(disk, broker.data_dir)


def test_first_release_is_known_by_its_lock_on_the_directory(broker):
    (broker.data_dir / ".lock").unlink()
    with locked(broker.data_dir, os.O_RDONLY):
        assert "another process" in refusal(broker, broker.data_dir)


def test_link_to_a_missing_volume_is_refused(broker, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "volume")

    result = ottla("broker", broker.config_path, f"--override=log.dirs={tmp_path}/link/data")

    assert "a link to one that is missing" in complaint(result)
    assert not (tmp_path / "volume").exists()
