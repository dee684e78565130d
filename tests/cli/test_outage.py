"""The commands while broker 0 of three is down."""

import pytest

from ottla.cli import target
from ottla.testing import LocalCluster
from tests.cli.commands import complaint, ottla_here, output, parsed
from tests.harness.clusters import QUICK
from tests.harness.groups import Group
from tests.harness.topics import create_topic
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def cluster():
    """Partition 0 of `split`, and some of the groups' partitions, are on broker 0 alone."""
    settings = QUICK | {"offsets.topic.replication.factor": 1, "offsets.topic.num.partitions": 6}
    with LocalCluster(3, settings) as cluster:
        with WireClient(cluster.bootstrap) as client:
            topic = create_topic(client, "split", assignments=[[0], [1]])
            for partition in topic.partitions:
                partition.append(b"%d" % partition.index)
            groups = (Group(client, f"group-{number}") for number in range(100))
            kept = next(each for each in groups if each.address != cluster.brokers[0].address)
            kept.commit(topic, {1: 0})

        def is_settled():
            status = ottla_here("status", "--json", "--bootstrap-server", cluster.bootstrap)
            return status.returncode == 0 and parsed(status)

        wait_until(lambda: len(is_settled()["quorum"]["voters"]) == 3, "three voters")
        cluster.brokers[0].stop()
        wait_until(lambda: is_settled()["leaderless_partitions"], "the loss")
        yield cluster


def test_command_without_flags_finds_another_broker_of_its_cluster(cluster, monkeypatch):
    first, second, third = (each.address for each in cluster.brokers)
    monkeypatch.delenv(target.BOOTSTRAP_VARIABLE, raising=False)

    monkeypatch.setattr(target, "LOCAL_BROKERS", [first, second, third])
    assert "split" in output(ottla_here("topics"))

    # As if these were the brokers of another cluster, which starts at the next port.
    monkeypatch.setattr(target, "LOCAL_BROKERS", [first, third, second])
    assert f"cannot reach {first}" in complaint(ottla_here("topics"))


def test_consumer_that_could_not_read_a_partition_fails(run):
    result = run("consume", "--topic", "split", "--from-beginning", "--timeout-ms", 100)

    assert (result.returncode, result.stdout) == (1, b"1\n")
    assert b"records may be missing: the leader of split-0 sent nothing" in result.stderr


def test_list_that_lacks_a_coordinators_groups_fails(call):
    result = call("groups", "--describe", "--all-groups")

    assert "groups may be missing" in complaint(result)
    assert b"lag unknown in 1 partition, lag 1 in the rest" in result.stdout
    assert "groups may be missing" in complaint(call("groups", "--list"))


def test_settings_of_all_brokers_name_the_one_that_is_missing(call):
    result = call("configs", "--entity-type", "brokers")

    assert "leaving out broker 0" in complaint(result, status=0)
