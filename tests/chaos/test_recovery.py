"""`ottla recover` on real brokers, step by step as the manual has it."""

import json
import os
import shutil
import signal
from contextlib import closing

import confluent_kafka
import pytest

from ottla.testing import LocalCluster
from tests.chaos.cluster import contents
from tests.chaos.workload import Workload
from tests.cli.commands import ottla_here
from tests.clients.stock import ConfluentKafka, Message
from tests.clients.test_transactions import confluent_producer
from tests.harness.clusters import QUICK
from tests.harness.producers import Producer
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.harness.wire import WireClient

CLIENT = ConfluentKafka()
BEFORE = [Message("none", f"key {number}", "before") for number in range(50)]
AFTER = [Message("none", f"key {number}", "after") for number in range(50)]


def run(cluster, *arguments):
    result = ottla_here(*arguments, "--bootstrap-server", cluster.bootstrap)
    assert result.returncode == 0, result.stderr
    return result.stdout


def recover(directory, *flags, status=0):
    result = ottla_here("recover", directory, *flags)
    assert result.returncode == status, result.stderr
    return (result.stderr if status else result.stdout).decode()


def read(cluster, topic, group, count):
    return sorted(CLIENT.consume(cluster.bootstrap, [topic], group, count))


def committed(cluster, group):
    settings = {"bootstrap.servers": cluster.bootstrap, "group.id": group}
    partitions = [confluent_kafka.TopicPartition("orders", index) for index in range(3)]
    with closing(confluent_kafka.Consumer(settings)) as consumer:
        return sum(each.offset for each in consumer.committed(partitions, timeout=60))


def voters(cluster):
    brokers = json.loads(run(cluster, "status", "--json"))["brokers"]
    return [each["broker_id"] for each in brokers if each["voter"]]


def has_no_controller(broker):
    news = [line for line in broker.log_path.read_text().splitlines() if " the controller" in line]
    return "is no longer" in news[-1]


@pytest.mark.system
def test_two_disks_of_three_are_lost_and_then_turn_up_again(start_local, tmp_path):
    cluster = start_local(3)
    *lost, survivor = cluster.brokers
    run(cluster, "topics", "--create", "--topic", "orders", "--partitions", "3")
    run(cluster, "topics", "--create", "--topic", "lonely", "--replica-assignment", "0")
    CLIENT.produce(cluster.bootstrap, "orders", BEFORE)
    assert read(cluster, "orders", "billing", len(BEFORE)) == sorted(BEFORE)
    for broker in lost:
        broker.kill()
    for broker in lost:
        broker.data_dir.rename(tmp_path / f"old-{broker.node_id}")
        broker.start()
    wait_until(lambda: has_no_controller(survivor), "the survivor to miss the others")

    order = (survivor.data_dir, "--lost", "0,1", "--accept-data-loss")
    assert "is in use" in recover(*order, status=1)
    assert "empty after an unclean election: 1 partition\n  lonely-0" in recover(
        *order, "--while-running"
    )
    survivor.kill()
    survivor.start()
    cluster.wait_ready()

    assert committed(cluster, "billing") == len(BEFORE)
    CLIENT.produce(cluster.bootstrap, "orders", AFTER)
    run(cluster, "reassign", "--elect-leaders", "--topic", "lonely", "--election-type", "unclean")
    CLIENT.produce(cluster.bootstrap, "lonely", AFTER)
    wait_until(lambda: voters(cluster) == [0, 1, 2], "all three to vote")

    for broker in lost:
        broker.stop()
    for broker in lost:
        broker.data_dir.rename(tmp_path / f"new-{broker.node_id}")
        (tmp_path / f"old-{broker.node_id}").rename(broker.data_dir)
        broker.start()
    for broker in lost:
        assert "the quorum was recovered without" in wait_until(lambda b=broker: b.death, "a stop")
        assert any(b"before" in each.read_bytes() for each in broker.data_dir.glob("*/0*.log"))
        shutil.rmtree(broker.data_dir)
        (tmp_path / f"new-{broker.node_id}").rename(broker.data_dir)
    for broker in lost:
        broker.start()
    cluster.wait_ready()
    survivor.kill()
    assert read(cluster, "orders", "audit", 100) == sorted(BEFORE + AFTER)


@pytest.mark.system
def test_clients_carry_on_through_a_recovery(start_local):
    cluster = start_local(3)
    *lost, survivor = cluster.brokers
    with Workload(cluster) as workload:
        workload.wait_for_progress()
        for broker in lost:
            os.kill(broker.pid, signal.SIGSTOP)  # So that neither outlives the other.
        for broker in lost:
            broker.kill()
            shutil.rmtree(broker.data_dir)
            broker.start()
        survivor.kill()

        recover(survivor.data_dir, "--lost", "0,1", "--accept-data-loss")
        survivor.start()
        cluster.wait_ready()

        workload.verify()


@pytest.fixture(scope="module")
def stopped_pair(tmp_path_factory):
    data = tmp_path_factory.mktemp("pair")
    with LocalCluster(2, QUICK, data) as cluster:
        CLIENT.produce(cluster.bootstrap, "orders", BEFORE)
    return data


@pytest.fixture
def data(stopped_pair, tmp_path):
    return shutil.copytree(
        stopped_pair, tmp_path / "pair", ignore=shutil.ignore_patterns("reserve")
    )


def test_a_pair_that_has_lost_its_only_voter_starts_again(data, start_local):
    shutil.rmtree(data / "0/data")
    recover(data / "1/data", "--lost", "0", "--accept-data-loss")
    assert "waits to be carried out" in recover(data / "1/data")

    cluster = start_local(2, data=data)

    assert read(cluster, "orders", "billing", len(BEFORE)) == sorted(BEFORE)
    assert "An order" not in recover(data / "1/data")


@pytest.mark.system
def test_a_survivor_that_was_stopped_first_goes_on_from_its_log(start_local, tmp_path):
    with LocalCluster(3, QUICK, tmp_path) as cluster:
        *lost, survivor = cluster.brokers
        CLIENT.produce(cluster.bootstrap, "orders", BEFORE)
        survivor.stop()
    for broker in lost:
        shutil.rmtree(broker.data_dir)
    order = (survivor.data_dir, "--lost", "0,1")

    assert "unless you add --elect-behind: 1 partition\n  orders-0" in recover(*order)
    recover(*order, "--elect-behind", "--accept-data-loss")

    cluster = start_local(3, data=tmp_path)
    assert read(cluster, "orders", "billing", len(BEFORE)) == sorted(BEFORE)


def send_in_transaction(producer, value):
    producer.begin_transaction()
    producer.produce("payments", value)
    assert producer.flush(DEADLINE_S) == 0


def read_committed_up_to(cluster, last):
    settings = {"bootstrap.servers": cluster.bootstrap, "group.id": "unused"}
    with closing(confluent_kafka.Consumer(settings | {"enable.auto.commit": False})) as consumer:
        consumer.assign([confluent_kafka.TopicPartition("payments", 0, 0)])
        values = []
        while last not in values:
            values.append(consumer.poll(DEADLINE_S).value())
        return values


@pytest.mark.system
def test_no_commit_takes_up_a_transaction_that_the_survivors_forgot(start_local, tmp_path):
    with LocalCluster(4, QUICK, tmp_path) as cluster:
        *lost, behind, leader = cluster.brokers
        for topic, replicas in (("__transaction_state", "0:1:2"), ("payments", "3")):
            run(cluster, "topics", "--create", "--topic", topic, "--replica-assignment", replicas)
        producer = confluent_producer(cluster.bootstrap, "payments")
        send_in_transaction(producer, b"first")
        producer.commit_transaction(DEADLINE_S)
        behind.stop()  # It knows the producer, and nothing of what follows.
        send_in_transaction(producer, b"never committed")
        del producer
    for broker in lost:
        shutil.rmtree(broker.data_dir)
    recover(leader.data_dir, "--lost", "0,1", "--elect-behind", "--accept-data-loss")
    cluster = start_local(4, data=tmp_path)

    successor = confluent_producer(cluster.bootstrap, "payments")
    send_in_transaction(successor, b"paid")
    successor.commit_transaction(DEADLINE_S)

    assert read_committed_up_to(cluster, b"paid") == [b"first", b"paid"]


@pytest.mark.system
def test_producers_of_a_restored_backup_get_ids_of_their_own(data, tmp_path):
    ids = set()
    for copy in (shutil.copytree(data, tmp_path / "backup"), data):
        with LocalCluster(2, QUICK, copy) as cluster, WireClient(cluster.bootstrap) as client:
            ids.add(Producer.register(client).id)
    assert len(ids) == 2


def test_an_order_against_a_voter_that_is_there_is_refused(data, start_local):
    recover(data / "1/data", "--lost", "0", "--accept-data-loss")

    start_local(2, data=data)

    assert "An order to recover without 0 was refused" in recover(data / "1/data")


def test_nothing_changes_without_consent(data):
    before = contents(data)

    assert "Brokers: 0,1. Voters: 0." in recover(data / "1/data")
    assert "Nothing was changed" in recover(data / "1/data", "--lost", "0")

    assert contents(data) == before


@pytest.mark.parametrize("flag", ["--elect-behind", "--while-running"])
def test_a_flag_that_would_do_nothing_is_refused(data, flag):
    assert "needs --lost" in recover(data / "1/data", flag, status=2)


def test_an_order_can_be_withdrawn(data):
    recover(data / "1/data", "--lost", "0", "--accept-data-loss")
    recover(data / "1/data", "--cancel")

    assert "An order" not in recover(data / "1/data")
    assert "no order" in recover(data / "1/data", "--cancel", status=1)


@pytest.mark.parametrize(
    ("directory", "flags", "status", "complaint"),
    [
        ("0/data", "--lost 1", 1, "the quorum is not lost"),
        ("1/data", "--lost 0,1", 1, "must survive"),
        ("1/data", "--lost 0,7", 1, "broker 7 is not in the cluster"),
        ("1/data", "--lost zero", 2, "takes broker ids"),
        ("1/data", "", 2, "needs --lost"),
        ("1/data", "--lost 0 --cancel", 2, "no other flag"),
        ("1", "--lost 0", 1, "holds no data of a cluster"),
        ("9/data", "--lost 0", 1, "No such file"),
    ],
)
def test_a_mistaken_order_is_not_left(data, directory, flags, status, complaint):
    before = contents(data)

    said = recover(data / directory, *flags.split(), "--accept-data-loss", status=status)

    assert complaint in said
    assert contents(data) == before
