"""One broker of three on a real block device that stops taking writes."""

import sys
from subprocess import check_output

import pytest

from tests.chaos.cluster import partitions_seen_by
from tests.chaos.network import require_root
from tests.chaos.workload import TOPIC, Workload
from tests.harness.volumes import Volume, volume
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.system

OTTLA = [sys.executable, "-m", "ottla"]


@pytest.fixture
def disk(tmp_path):
    require_root("mounting a file system")
    with volume(tmp_path / "0" / "data") as mounted:
        yield mounted


@pytest.mark.parametrize(
    "fault", [Volume.hung, pytest.param(Volume.frozen, marks=pytest.mark.full)]
)
def test_every_partition_takes_writes_while_one_disk_hangs(disk, start_local, tmp_path, fault):
    cluster = start_local(3, {}, tmp_path)
    sick, healthy, _ = cluster.brokers
    with Workload(cluster) as workload:
        workload.wait_for_progress()

        with fault(disk):
            wait_until(
                lambda: not any(0 in each.isr_nodes for each in partitions_seen_by(healthy, TOPIC)),
                "the broker to leave every ISR",
            )
            workload.wait_for_writes()
            wait_until(lambda: " is hung" in sick.log_path.read_text(), "the broker to say why")
            if fault is Volume.hung:
                status = check_output(
                    [*OTTLA, "status", "--bootstrap-server", str(healthy.address)], text=True
                )
                assert "The disk of broker 0 is hung" in status

        workload.verify()
