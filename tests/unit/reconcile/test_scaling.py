"""How many brokers run, and which are drained or removed."""

from dataclasses import replace
from itertools import product

import pytest

from ottla_operator.cluster.scale import Scaling, plan_scaling
from tests.unit.reconcile.samples import (
    NOTHING,
    SILENT,
    STATEFUL_SET,
    claim,
    pod,
    quorum,
    running,
)

DRAINING = {"draining": True}
DRAINED = {"draining": True, "drained": True, "replicas": 0}
DEAD = {"live": False}


def test_a_broker_leaves_in_three_steps():
    def plan(member, pods):
        observed = running(pods, quorum=quorum({}, {}, {}, member))
        return replace(plan_scaling(3, observed), waiting=None)

    assert plan({}, pods=4) == Scaling(4, drain=(3,))
    assert plan(DRAINING, pods=4) == Scaling(4)
    assert plan(DRAINED, pods=4) == plan(DRAINED | DEAD, pods=4) == Scaling(3)
    assert plan(DRAINED, pods=3) == Scaling(3)
    assert plan(DRAINED | DEAD, pods=3) == Scaling(3, unregister=(3,))
    assert plan_scaling(3, running()) == Scaling(3)


def test_no_broker_that_holds_anything_loses_its_pod():
    states = [stage | life for stage in ({}, DRAINING, DRAINED) for life in ({}, DEAD)]
    for members, replicas, pods in product(product(states, repeat=3), (1, 2, 3), (1, 2, 3)):
        plan = plan_scaling(replicas, running(pods, quorum=quorum(*members)))
        holders = [node_id for node_id, each in enumerate(members) if not each.get("drained")]
        assert plan.brokers == max(replicas, max(holders, default=0) + 1)
        assert all(node_id >= max(plan.brokers, pods) for node_id in plan.unregister)
        assert set(plan.undrain) == {i for i in range(replicas) if members[i].get("draining")}
        assert (plan.waiting is None) == (replicas == 3)


def test_growth_that_never_joined_is_simply_taken_back():
    assert plan_scaling(3, running(30, quorum=quorum())) == Scaling(3)


@pytest.mark.parametrize(
    ("observed", "brokers"),
    [
        (running(5, quorum=SILENT), 5),
        (running(5, quorum=SILENT, claims={}), 5),
        (replace(NOTHING, claims=running(5).claims), 5),
        (replace(NOTHING, claims={0: claim(), 1: claim(), 2: claim(member_of=None)}), 2),
        (running(quorum=SILENT, stateful_set=replace(STATEFUL_SET, replicas=0), pods=()), 3),
        # It was never founded, since there is room for only one.
        (replace(NOTHING, stateful_set=STATEFUL_SET, pods=(pod(0), pod(1, started=False))), 1),
    ],
)
def test_with_no_controller_every_broker_that_may_hold_data_runs(observed, brokers):
    assert plan_scaling(1, observed) == Scaling(brokers)
