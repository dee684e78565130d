"""Whether what the other brokers say bears out what the person has said of them."""

from collections.abc import Mapping

from ottla.controller.recovery.plan import Plan, RecoveryRefused
from ottla.raft.founding import Standing
from ottla.raft.messages import Replica

# Brokers that are started together do not all listen at once.
SILENCE_MS = 10_000


def reason_to_wait(
    plan: Plan, answers: Mapping[int, Standing | None], waited_ms: int
) -> str | None:
    """None if the recovery may go ahead. Raises RecoveryRefused if it never may."""
    for standing in answers.values():
        if standing is not None and standing.tip is not None:
            _check(plan, standing, standing.tip)
    for node_id, standing in answers.items():
        if standing is None:
            if node_id in plan.survivors:
                return f"broker {node_id} does not answer: start it, or name it as lost too"
            if waited_ms < SILENCE_MS:
                return f"listening for broker {node_id}, in case it is not lost"
        elif standing.tip is None:
            return f"broker {node_id} has yet to read its metadata"
        elif standing.recovering:
            # It may have asked before our order was there, and be about to go ahead.
            return f"broker {node_id} has an order to recover too"
    return None


def _check(plan: Plan, other: Standing, tip: tuple[int, int]) -> None:
    node_id, known_disk = other.node_id, plan.known_disk(other.node_id)
    if other.controller_id is not None:
        raise RecoveryRefused(f"the quorum is alive: broker {other.controller_id} leads it")
    if node_id in plan.lost and plan.relies_on(Replica(node_id, other.disk_id)):
        raise RecoveryRefused(f"broker {node_id} is not lost: it is running on its old disk")
    if tip > plan.log.tip:
        raise RecoveryRefused(f"broker {node_id} has newer metadata: recover from that one")
    if other.recovering and tip == plan.log.tip and node_id < plan.me.node_id:
        raise RecoveryRefused(f"broker {node_id} has the same order, and carries it out")
    if node_id in plan.survivors and known_disk not in (None, other.disk_id):
        raise RecoveryRefused(f"broker {node_id} has a new disk: name it as lost too")
