"""Which pod the operator restarts, and when it holds back."""

from dataclasses import replace
from itertools import product

import pytest
from msgspec import structs

from ottla.protocol.describe_brokers import TopicPartitions
from ottla_operator.cluster.observed import Pod, StatefulSet
from ottla_operator.cluster.roll import Restart, next_step
from ottla_operator.resources.conditions import Ready, Waiting
from tests.unit.reconcile.samples import NAMES, SILENT, STATEFUL_SET, pod, quorum

OLD = {"revision": "old"}
CATCHING_UP = {"ready": False}
CANNOT_START = {"ready": False, "started": False, "trouble": "ImagePullBackOff"}
STOPPING = {"ready": False, "terminating": True}
NEEDED = {"may_stop": False, "objections": [TopicPartitions(topic="orders", partitions=[4, 5])]}
QUORUM = quorum()


def step(*states, quorum=QUORUM, stateful_set=STATEFUL_SET, misplaced=()):
    pods = [pod(node_id, **state) for node_id, state in enumerate(states)]
    return next_step(NAMES, stateful_set, pods, quorum, misplaced)


def restarted(result):
    assert isinstance(result, Restart), result
    return result.pod.node_id


def test_a_current_cluster_is_ready():
    assert step({}, {}, {}) == Ready("3 of 3 brokers are serving")


@pytest.mark.parametrize(("controller", "order"), [(0, [1, 2, 0]), (1, [0, 2, 1]), (2, [0, 1, 2])])
def test_the_controller_restarts_last(controller, order):
    states, led = [OLD, OLD, OLD], replace(QUORUM, controller_id=controller)
    for expected in order:
        assert restarted(step(*states, quorum=led)) == expected
        states[expected] = {}
    assert isinstance(step(*states, quorum=led), Ready)


def test_a_serving_broker_stops_only_while_every_other_serves():
    conditions = ({}, CATCHING_UP, CANNOT_START, STOPPING)
    states = [revision | condition for revision in ({}, OLD) for condition in conditions]
    restarts = 0
    for combination in product(states, repeat=3):
        result = step(*combination)
        assert isinstance(result, Ready) == (combination == ({}, {}, {}))
        if isinstance(result, Restart):
            restarts += 1
            assert result.pod.revision == "old"
            assert not any(state.get("terminating") for state in combination)
            assert not result.pod.ready or all(state.get("ready", True) for state in combination)
    assert restarts > 0


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (OLD | STOPPING, "waiting for pod demo-kafka-1 to stop"),
        (CATCHING_UP, "waiting for pod demo-kafka-1 to be Ready"),
        (CANNOT_START, "waiting for pod demo-kafka-1 to be Ready: ImagePullBackOff"),
    ],
)
def test_the_pod_that_holds_up_a_roll_is_named(state, message):
    assert step(OLD, state, OLD) == Waiting("BrokerNotReady", message)


def test_undoing_a_bad_change_replaces_the_pod_that_it_broke():
    assert restarted(step({}, OLD | CANNOT_START, {})) == 1


def test_a_repair_reaches_brokers_that_are_all_down():
    broken = OLD | CANNOT_START
    assert restarted(step(broken, broken, broken, quorum=SILENT)) == 0
    # The first cannot be Ready until it has a quorum.
    assert restarted(step(CATCHING_UP, broken, broken, quorum=SILENT)) == 1


def test_a_missing_pod_holds_up_a_roll():
    assert "demo-kafka-2 to be created" in step(OLD, OLD).message


def test_the_pods_of_a_deleted_cluster_of_the_same_name_do_not_count():
    left_over = {"owner_uid": "another"}
    assert "demo-kafka-0 to be created" in step(left_over, left_over, left_over).message


def test_nothing_restarts_until_kubernetes_has_seen_the_new_template():
    unsettled = replace(STATEFUL_SET, revision=None)
    assert step(OLD, OLD, OLD, stateful_set=unsettled).reason == "Applying"


@pytest.mark.parametrize(
    ("answer", "saying"),
    [
        (SILENT, "no controller answers"),
        (quorum({}, {}), "demo-kafka-2 to join"),
        (quorum({}, {}, {"live": False}), "demo-kafka-2 to join"),
    ],
)
@pytest.mark.parametrize("state", [{}, OLD])
def test_ready_pods_are_not_believed_over_the_brokers(state, answer, saying):
    result = step(state, state, state, quorum=answer)
    assert isinstance(result, Waiting)
    assert saying in result.message


def test_a_real_risk_holds_up_a_roll_and_is_named():
    assert step(OLD, {}, OLD, quorum=quorum({}, {}, NEEDED)).message == (
        "not restarting demo-kafka-2 yet: orders-4 and 1 more would fall below min.insync.replicas"
    )
    voter = {"may_stop": False, "quorum_objects": True}
    assert "another voter is behind" in step(OLD, {}, {}, quorum=quorum(voter, {}, {})).message


def test_a_topic_with_no_replica_to_spare_holds_up_nothing_and_is_named():
    exposed = quorum({}, {"exposed_topics": ["lonely"]}, {})
    assert step({}, OLD, {}, quorum=exposed) == Restart(pod(1, **OLD), ["lonely"])


def test_the_broker_that_is_behind_can_restart():
    assert restarted(step(OLD, OLD, OLD, quorum=quorum(NEEDED, NEEDED, {}))) == 2


def test_an_unready_broker_that_some_partitions_need_is_left_to_catch_up():
    assert isinstance(step(OLD, OLD | CATCHING_UP, OLD, quorum=quorum({}, NEEDED, {})), Waiting)


def test_a_broker_with_an_outdated_rack_or_address_restarts_as_carefully():
    assert restarted(step({}, {}, {}, misplaced=[0, 2])) == 2
    assert isinstance(step({}, {}, {}, misplaced=[2], quorum=quorum({}, {}, NEEDED)), Waiting)


def test_no_pod_restarts_while_a_removed_one_is_still_there():
    assert "demo-kafka-3 to stop" in step(OLD, OLD, OLD, {}).message


def test_the_last_words_of_a_broker_that_cannot_start_are_passed_on():
    ended = {"terminated": {"reason": "Error", "message": "starting\nthe disk is another's\n"}}
    broker = {"name": "kafka", "state": {"waiting": {"reason": "Backoff"}}, "lastState": ended}
    labels = {"apps.kubernetes.io/pod-index": "1", "controller-revision-hash": "new"}
    manifest = {"metadata": {"name": "a", "uid": "b", "labels": labels}, "spec": {}}
    manifest["status"] = {"containerStatuses": [broker]}
    assert Pod.read(manifest).trouble == "Backoff: the disk is another's"


def test_a_pod_that_is_being_deleted_is_not_ready_whatever_its_status_says():
    labels = {"apps.kubernetes.io/pod-index": "1", "controller-revision-hash": "new"}
    manifest = {
        "metadata": {
            "name": "demo-kafka-1",
            "uid": "pod-1",
            "labels": labels,
            "ownerReferences": [{"uid": "set", "controller": True}],
        },
        "spec": {},
        "status": {
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [{"name": "kafka", "started": True}],
        },
    }
    assert Pod.read(manifest) == pod(1)
    manifest["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert Pod.read(manifest) == pod(1, **STOPPING)


def test_the_revision_in_an_outdated_status_is_not_used():
    claim = {"spec": {"resources": {"requests": {"storage": "10Gi"}}}}
    manifest = {
        "metadata": {"uid": "set", "generation": 2},
        "spec": {"replicas": 3, "volumeClaimTemplates": [claim]},
        "status": {"observedGeneration": 2, "updateRevision": "new"},
    }
    assert StatefulSet.read(manifest) == STATEFUL_SET
    manifest["metadata"]["generation"] = 3
    assert StatefulSet.read(manifest).revision is None


@pytest.mark.parametrize("state", [{}, CATCHING_UP])
def test_a_faulty_disk_is_named(state):
    members = QUORUM.members | {1: structs.replace(QUORUM.members[1], disk_fault="hung")}
    result = step({}, state, {}, quorum=replace(QUORUM, members=members))
    assert result == Waiting("DiskFault", f"the disk of pod {NAMES.pod(1).name} is hung")
