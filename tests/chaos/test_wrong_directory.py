"""A broker that is pointed at a directory which is not its own refuses, and touches nothing."""

import re
import shutil

import pytest

from ottla.testing import LocalCluster
from tests.chaos.cluster import contents
from tests.cli.commands import ottla
from tests.harness.topics import create_topic
from tests.harness.wire import WireClient


@pytest.fixture(scope="module")
def stopped_broker(tmp_path_factory):
    with (
        LocalCluster(data=tmp_path_factory.mktemp("cluster")) as cluster,
        WireClient(cluster.bootstrap) as client,
    ):
        create_topic(client).partitions[0].append(b"precious")
    return cluster.brokers[0]


@pytest.fixture
def directory(stopped_broker, tmp_path):
    return shutil.copytree(stopped_broker.data_dir, tmp_path / "data")


def refusal(broker, directory, *overrides):
    """What a broker says as it refuses to start on that directory."""
    before = contents(directory)
    settings = (f"log.dirs={directory}", "ottla.http.address=", *overrides)

    result = ottla("broker", broker.config_path, *(f"--override={each}" for each in settings))

    (message,) = result.stderr.decode().splitlines()
    assert result.returncode == 1
    assert str(directory) in message
    assert contents(directory) == before
    return message.replace(str(directory), "")  # Its path may hold any number.


def test_second_process_is_refused(start_local):
    cluster = start_local()
    (broker,) = cluster.brokers

    assert "another process" in refusal(broker, broker.data_dir)

    with WireClient(cluster.bootstrap) as client:
        assert create_topic(client).partitions[0].append(b"unharmed") == 0


def test_disk_of_another_cluster_is_refused(stopped_broker, directory):
    assert "theirs" in refusal(stopped_broker, directory, "ottla.cluster.id=theirs")


def test_disk_of_another_broker_is_refused(stopped_broker, directory):
    seed = f"controller.quorum.voters=7@{stopped_broker.internal_address}"

    assert re.search(r"\b7\b", refusal(stopped_broker, directory, "node.id=7", seed))


def test_newer_format_is_refused(stopped_broker, directory):
    path = directory / "meta.properties"
    path.write_text(re.sub(r"version=\d+", "version=999", path.read_text()))

    assert "999" in refusal(stopped_broker, directory)


def test_kafkas_directory_is_refused(stopped_broker, directory):
    (directory / "meta.properties").write_text("version=1\nnode.id=0\ncluster.id=abc\n")

    assert "Kafka" in refusal(stopped_broker, directory)


@pytest.mark.parametrize("fate", ["removed", "emptied"])
def test_data_without_its_identity_is_refused(stopped_broker, directory, fate):
    path = directory / "meta.properties"
    path.unlink() if fate == "removed" else path.write_text("")

    assert "meta.properties" in refusal(stopped_broker, directory)
