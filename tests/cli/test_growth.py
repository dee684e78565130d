"""A cluster that gains brokers, has racks, or loses its quorum."""

import shutil

from confluent_kafka import Consumer, TopicPartition

from ottla.config import load_config
from ottla.protocol.describe_brokers import DescribeBrokersRequest
from ottla.protocol.errors import ErrorCode
from ottla.testing import LocalCluster
from tests.harness.topics import create_topic
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

SETTINGS = {"offsets.topic.num.partitions": 4}


def consumer_of(cluster):
    return Consumer({"bootstrap.servers": cluster.bootstrap, "group.id": "billing"})


def test_offsets_of_a_grown_cluster_outlive_its_first_disk(tmp_path):
    with LocalCluster(1, SETTINGS, tmp_path) as cluster, WireClient(cluster.bootstrap) as client:
        name, consumer = create_topic(client, replicas=1).name, consumer_of(cluster)
        consumer.commit(offsets=[TopicPartition(name, 0, 7)], asynchronous=False)
        consumer.close()

    with LocalCluster(3, SETTINGS, tmp_path) as cluster:
        with WireClient(cluster.bootstrap) as client:

            def isr_sizes():
                return [len(p.isr_nodes) for p in client.describe("__consumer_offsets").partitions]

            wait_until(lambda: isr_sizes() == [3] * 4, "three replicas of the offsets")
        wait_until(
            lambda: "voters are now [0, 1, 2]" in cluster.brokers[0].log_path.read_text(), "voters"
        )
        cluster.brokers[0].stop()
        shutil.rmtree(cluster.brokers[0].data_dir)

        consumer = consumer_of(cluster)
        assert consumer.committed([TopicPartition(name, 0)], 60)[0].offset == 7
        consumer.close()


def test_replicas_are_kept_in_different_racks():
    with LocalCluster(
        2, {"broker.rack": "b"}, broker_settings={0: {"broker.rack": "a"}}
    ) as cluster:
        cluster.configure({"broker.rack": "a"}, cluster.brokers[1])
        cluster.brokers[1].stop()
        cluster.brokers[1].start()
        cluster.add_broker()
        with WireClient(cluster.bootstrap) as client:
            name = create_topic(client, partitions=9, replicas=2).name
            partitions = client.describe(name).partitions
            assert [2 in each.replica_nodes for each in partitions] == [True] * 9


def test_broker_without_a_quorum_does_not_tell_the_operator_that_all_is_well():
    with LocalCluster(3) as cluster:
        survivor, *others = cluster.brokers
        internal = load_config(survivor.config_path).internal_listener
        with WireClient(str(internal.advertised)) as client:
            connection = client.connect(internal.advertised)
            assert connection.request(DescribeBrokersRequest(), 0).error_code == ErrorCode.NONE
            for broker in others:
                broker.kill()
            assert (
                connection.request(DescribeBrokersRequest(), 0).error_code
                == ErrorCode.REQUEST_TIMED_OUT
            )
