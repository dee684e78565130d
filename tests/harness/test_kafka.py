"""The harness bears with a Kafka node that fails to register, and with no other failure."""

import pytest

from tests.harness.kafka import KafkaCluster
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.full


def fail_one_start(node, setting):
    usual = node.config_path.read_text()
    node.kill()
    node.config_path.write_text(f"{usual}{setting}\n")
    node.start()
    wait_until(lambda: node.death, "the node to exit")
    node.config_path.write_text(usual)


def test_node_is_started_again_only_if_it_gave_up_registering():
    with KafkaCluster(3) as cluster:
        node = cluster.brokers[2]

        fail_one_start(node, "initial.broker.registration.timeout.ms=1")
        with pytest.warns(UserWarning, match="unable to register"):
            cluster.wait_ready()
        assert not node.death

        fail_one_start(node, "num.partitions=many")
        with pytest.raises(RuntimeError, match="Invalid value many"):
            cluster.wait_ready()
