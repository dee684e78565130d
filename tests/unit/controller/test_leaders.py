"""Preferred leaders get their partitions back, unasked or on request."""

import pytest

from ottla.metadata.changes import Elect
from ottla.metadata.requests import Heartbeat
from ottla.protocol.errors import ErrorCode
from tests.unit.controller.desk import Desk


def after_a_restart_of_the_leader(settings=None):
    desk = Desk(4, settings=settings)
    desk.create("orders", on=[[0, 1, 2]])
    desk.stop(0)
    desk.start(0)
    return desk


def test_it_leads_again_once_it_is_in_sync():
    desk = after_a_restart_of_the_leader()
    desk.wait()
    assert desk.state("orders").leader == 1
    desk.catch_up()
    desk.wait()
    assert desk.state("orders").leader == 0


def test_a_new_controller_knows_what_is_left_to_give_back():
    desk = after_a_restart_of_the_leader()
    desk.catch_up()
    desk.fail_over()
    desk.wait()
    assert desk.state("orders").leader == 0


def test_a_broker_that_keeps_failing_is_given_nothing():
    desk = after_a_restart_of_the_leader()
    for _ in range(5):
        desk.catch_up()
        desk.wait(900)
        assert desk.state("orders").leader == 1
        desk.stop(0)
        desk.start(0)


def test_a_broker_that_is_being_drained_is_given_nothing():
    desk = after_a_restart_of_the_leader()
    desk.catch_up()
    desk.stop(3)  # So that the drain has to wait.
    desk.drain(0)
    desk.wait()
    assert desk.state("orders").leader == 1


def test_when_turned_off_it_takes_a_request():
    desk = after_a_restart_of_the_leader({"auto.leader.rebalance.enable": False})
    assert desk.ask(Elect("orders", 0)) == ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE
    desk.settle()
    assert desk.state("orders").leader == 1
    assert desk.ask(Elect("orders", 0)) == ErrorCode.NONE
    assert desk.state("orders").leader == 0
    assert desk.ask(Elect("orders", 0)) == ErrorCode.ELECTION_NOT_NEEDED


@pytest.mark.parametrize("unclean", [False, True])
def test_only_an_unclean_election_takes_a_replica_that_is_behind(unclean):
    desk = Desk(2)
    desk.create("orders", on=[[1, 0]], config={"min.insync.replicas": "1"})
    desk.stop(1)
    desk.stop(0)
    desk.start(1)
    desk.settle()
    desk.ask(Elect("orders", 0, unclean))
    assert desk.state("orders").isr == ((1,) if unclean else ())


@pytest.mark.parametrize("ended_by", ["a person", "the last report"])
def test_an_empty_log_does_not_elect_itself_while_a_fuller_one_may_come(ended_by):
    desk = Desk(3)
    config = {"min.insync.replicas": "1", "unclean.leader.election.enable": "true"}
    desk.create("orders", on=[[1, 2]], config=config)
    desk.stop(2)
    desk.stop(1)
    desk.start(1, disk=1)
    desk.settle()
    assert desk.state("orders").isr == ()

    if ended_by == "a person":
        desk.ask(Elect("orders", 0, True))
    else:
        desk.start(2)
        desk.settle()
    assert 1 in desk.state("orders").isr


def test_a_new_controller_takes_no_laggards_that_were_named_before_its_time():
    """The broker may since have been handed a partition, whose laggards only it can now name."""
    desk = Desk(3)
    desk.fail_over()
    epoch = desk.image.brokers[1].epoch
    for applied_index, stays in ((0, True), (1, False)):
        desk.deliver(Heartbeat(1, epoch, False, True, [], (), applied_index))
        assert desk.image.is_live(1) == stays
