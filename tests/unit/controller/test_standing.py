"""May this broker stop now, and if not, who objects?"""

import pytest

from ottla.controller.standing import describe_brokers
from ottla.metadata.changes import ANY_BROKER
from tests.unit.controller.desk import Desk


def objections(desk, node_id):
    return {each.topic: each.partitions for each in desk.standing(node_id).objections}


def test_the_partitions_object_that_would_fall_below_their_minimum():
    desk = Desk(4)
    desk.create("orders", on=[[0, 1, 2], [0, 1, 3], [1, 2, 3]])
    desk.create("logs", on=[[1, 2, 3]], config={"min.insync.replicas": "1"})
    assert all(desk.standing(node_id).may_stop for node_id in (1, 2, 3))

    desk.stop(2)
    desk.start(2)
    assert objections(desk, 1) == {"orders": [0, 2]}
    assert objections(desk, 3) == {"orders": [2]}
    assert [desk.standing(node_id).may_stop for node_id in (1, 2, 3)] == [False, True, False]
    assert desk.standing(2).out_of_sync == 3

    desk.catch_up()
    assert desk.standing(1).may_stop


@pytest.mark.parametrize("replicas", [[1], [1, 2]])
def test_a_topic_with_no_replica_to_spare_is_named_but_cannot_object_for_ever(replicas):
    desk = Desk(3)
    desk.create("orders", on=[replicas] * 2)
    assert (desk.standing(1).may_stop, desk.standing(1).exposed_topics) == (True, ["orders"])


@pytest.mark.parametrize("wanted", [[2], [1, ANY_BROKER, ANY_BROKER]])
def test_it_objects_while_a_move_is_about_to_make_the_stop_harmless(wanted):
    desk = Desk(3)
    desk.create("orders", on=[[1]])
    desk.reassign("orders", wanted)
    assert objections(desk, 1) == {"orders": [0]}
    desk.catch_up()
    assert (desk.standing(1).may_stop, desk.standing(1).exposed_topics) == (True, [])


@pytest.mark.parametrize(
    ("size", "voters", "behind", "stopped", "needed"),
    [
        pytest.param(3, 3, [], [], [], id="all are well"),
        pytest.param(3, 3, [2], [2], [0, 1], id="one is down"),
        pytest.param(3, 3, [2], [], [0, 1], id="one is behind"),
        pytest.param(3, 3, [], [2], [0, 1], id="one has only just stopped"),
        pytest.param(5, 5, [4], [4], [], id="one of five is down"),
        pytest.param(5, 5, [3, 4], [3, 4], [0, 1, 2], id="two of five are down"),
        pytest.param(4, 3, [], [3], [], id="a broker without a vote is down"),
        pytest.param(2, 1, [], [], [], id="there will never be a second"),
        pytest.param(3, 1, [], [], [0], id="two more are coming"),
        pytest.param(3, 2, [], [], [0, 1], id="a third is coming"),
    ],
)
def test_the_quorum_objects_when_waiting_would_save_it(size, voters, behind, stopped, needed):
    desk = Desk(size)
    for node_id in stopped:
        desk.stop(node_id)
    caught_up = {node_id: node_id not in behind for node_id in range(voters)}
    brokers = describe_brokers(desk.image, 0, caught_up, 5, desk.disk_faults).brokers
    assert [broker.broker_id for broker in brokers if broker.quorum_objects] == needed
    assert [broker.broker_id for broker in brokers if not broker.may_stop] == needed
