"""The network between brokers fails, in one direction or both, under stock clients."""

import itertools

import pytest

from ottla.protocol.errors import ErrorCode
from tests.chaos.cluster import ACTIVE_CONTROLLERS, controller, metric, others, wait_until_dropped
from tests.chaos.workload import TOPIC
from tests.harness.batches import batch
from tests.harness.topics import create_topic
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

pytestmark = pytest.mark.system


def separate(network, one, other):
    network.drop(one.node_id, other.node_id)
    network.drop(other.node_id, one.node_id)


def test_controller_is_cut_off_from_everyone(cluster, workload):
    victim = controller(cluster)
    for other in others(cluster, victim):
        separate(cluster.network, victim, other)
    cluster.network.drop_clients(victim.node_id)

    wait_until_dropped(victim, others(cluster, victim)[0], TOPIC)
    workload.wait_for_progress()
    cluster.network.heal()

    workload.verify()


def test_leader_that_only_clients_can_reach_acknowledges_nothing(cluster, workload):
    victim = controller(cluster)
    rest = others(cluster, victim)
    with WireClient(cluster.bootstrap) as client:
        replicas = [each.node_id for each in (victim, *rest)]
        (probe,) = create_topic(client, assignments=[replicas]).partitions
        probe.append(b"before")
        for other in rest:
            separate(cluster.network, victim, other)

        assert probe.produce(batch(b"alone"), timeout_ms=500).error_code != ErrorCode.NONE
        wait_until_dropped(victim, rest[0], TOPIC)
        workload.wait_for_writes()
        cluster.network.heal()

        workload.verify()
        probe.address = cluster.brokers[probe.describe().leader_id].address
        assert probe.values() == [b"before"]


@pytest.mark.parametrize("fault", ["deaf", "mute", "cannot call", "cannot be called"])
def test_controller_is_cut_off_in_one_direction(cluster, workload, fault):
    victim, network = controller(cluster), cluster.network
    for other in others(cluster, victim):
        inward = fault in ("deaf", "cannot be called")
        pair = (other.node_id, victim.node_id) if inward else (victim.node_id, other.node_id)
        (network.drop if fault in ("deaf", "mute") else network.drop_calls)(*pair)

    workload.wait_for_writes()
    network.heal()

    workload.verify()


def test_two_brokers_lose_each_other_while_the_controller_sees_both(cluster, workload):
    separate(cluster.network, *others(cluster, controller(cluster)))

    workload.wait_for_progress()
    cluster.network.heal()

    workload.verify()


def test_every_broker_is_alone(cluster, workload):
    deposed = controller(cluster)
    for pair in itertools.combinations(cluster.brokers, 2):
        separate(cluster.network, *pair)

    wait_until(lambda: metric(deposed, ACTIVE_CONTROLLERS) == 0, "the controller to step down")
    cluster.network.heal()

    workload.verify()
