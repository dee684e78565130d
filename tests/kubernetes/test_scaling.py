"""Adding and removing brokers under load, with things going wrong meanwhile."""

import pytest

from tests.kubernetes.clients import under_load
from tests.kubernetes.commands import ottla, replicas_on, standing
from tests.kubernetes.installation import kill_operator
from tests.kubernetes.pods import broker_pods, pod_uids, wait_for_controller
from tests.kubernetes.resources import CLUSTER, MARKS, SECURED, change, events, topic
from tests.kubernetes.starting import start_cluster
from tests.kubernetes.waiting import eventually, wait_for, wait_until_taken_up

pytestmark = [*MARKS, pytest.mark.full]

NODE_PORTS = [SECURED, {"name": "out", "port": 9094, "type": "nodeport"}]


def fill_bulk(namespace, *options):
    """A topic that a throttled drain of broker 3 takes minutes over."""
    ottla(namespace, "topics", "--create", "--topic=bulk", "--partitions=4", *options)
    lines = "".join(f"{key}:{'x' * 1000}\n" for key in range(12_000))
    ottla(namespace, "produce", "--topic=bulk", "--key-separator=:", stdin=lines)
    assert 3 in replicas_on(namespace, "bulk")


def test_from_one_to_five_and_back_with_the_controller_killed_at_each_step(namespace):
    """It ends by growing again over the old volumes."""
    start_cluster(namespace, replicas=1, config={})
    with under_load(namespace, smallest_isr=0):
        for replicas in (3, 5, 3, 4):
            controller = wait_for_controller(namespace, list(broker_pods(namespace)))
            change(namespace, replicas=replicas)
            wait_until_taken_up(namespace)
            namespace.kill_pod(controller)
            wait_for(namespace, CLUSTER, "Ready")
            if replicas == 3:
                namespace.apply(topic("orders", partitions=6, replicas=3))
                wait_for(namespace, "kafkatopic/orders", "Ready")
            everyone = set(range(replicas))
            eventually(lambda: replicas_on(namespace) == everyone, "data to spread")  # noqa: B023
            wait_for(namespace, CLUSTER, "Ready")
            assert len(broker_pods(namespace)) == replicas
    assert len(namespace.list("pvc")) == 5


def test_a_slow_drain_removes_nothing_early_outlives_kills_and_can_be_reverted(namespace):
    start_cluster(namespace, replicas=4, listeners=NODE_PORTS)
    fill_bulk(namespace)

    def is_whole():
        service, pod = namespace.get("service/demo-kafka-out-3"), namespace.get("pod/demo-kafka-3")
        return service and pod and "deletionTimestamp" not in pod["metadata"]

    with under_load(namespace, smallest_isr=1):
        change(namespace, config={"ottla.balance.bytes.per.second": 10_000})
        wait_for(namespace, CLUSTER, "Ready")
        change(namespace, replicas=3)
        wait_for(namespace, CLUSTER, "Reconciling", saying="off broker 3")
        change(namespace, replicas=4)
        wait_for(namespace, CLUSTER, "Ready")
        assert events(namespace, "DrainCancelled") == ["broker 3 stays"]
        assert not standing(namespace, 3)["draining"]

        change(namespace, replicas=3)
        wait_for(namespace, CLUSTER, "Reconciling", saying="off broker 3")
        namespace.kill_pod("demo-kafka-3")
        kill_operator(namespace.kubernetes)
        # Only the next operator can answer a new generation, and only once the pod is back.
        change(namespace, config={"ottla.balance.bytes.per.second": 9_000})
        wait_for(namespace, CLUSTER, "Reconciling", saying="off broker 3")
        assert is_whole()
        assert standing(namespace, 3)["replicas"] > 0

        change(namespace, config={"ottla.balance.bytes.per.second": None})
        wait_for(namespace, CLUSTER, "Ready")
    assert replicas_on(namespace, "bulk") == replicas_on(namespace) == {0, 1, 2}
    assert namespace.get("service/demo-kafka-out-3") is namespace.get("pod/demo-kafka-3") is None
    reading = ("--topic=bulk", "--from-beginning", "--max-messages=12000")
    assert len(ottla(namespace, "consume", *reading).splitlines()) == 12_000


def test_a_partition_at_risk_holds_up_a_roll_and_is_named(namespace):
    """Until the drain has copied it, broker 3 has one of the two replicas that it needs."""
    start_cluster(namespace, replicas=4)
    fill_bulk(namespace, "--replication-factor=2", "--config=min.insync.replicas=2")
    with under_load(namespace):
        change(namespace, config={"ottla.balance.bytes.per.second": 10_000})
        wait_for(namespace, CLUSTER, "Ready")
        change(namespace, replicas=3)
        wait_for(namespace, CLUSTER, "Reconciling", saying="off broker 3")
        before = pod_uids(namespace)

        change(namespace, config={"num.partitions": 5})
        held = wait_for(namespace, CLUSTER, "Reconciling", saying="demo-kafka-3 yet: bulk-")
        assert held["status"]["conditions"][0]["reason"] == "UnderReplicated"
        assert pod_uids(namespace)["demo-kafka-3"] == before["demo-kafka-3"]

        change(namespace, config={"ottla.balance.bytes.per.second": None})
        wait_for(namespace, CLUSTER, "Ready")
    assert not before.items() & pod_uids(namespace).items()
