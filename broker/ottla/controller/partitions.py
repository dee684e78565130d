"""Every change of a partition's replicas, leader or ISR, as pure functions.

The invariant: each member of `isr` and of `eligible` holds every committed record.
"""

from collections.abc import Callable, Collection, Mapping

from msgspec.structs import replace

from ottla.metadata.epoch_leaps import UNCLEAN_LEAP
from ottla.metadata.records import NO_LEADER, Move, PartitionState

Tip = tuple[int, int]  # A log's last epoch and end offset.


def with_isr(state: PartitionState, isr: tuple[int, ...]) -> PartitionState:
    eligible: tuple[int, ...] = ()
    doubtful: tuple[int, ...] = ()
    if len(isr) < state.min_isr:
        # The high watermark stands still now, so those who leave cannot fall behind it.
        eligible = tuple(node for node in state.eligible + state.isr if node not in isr)
        doubtful = tuple(node for node in state.doubtful if node not in isr)
    epoch = state.partition_epoch + 1
    return replace(state, isr=isr, eligible=eligible, doubtful=doubtful, partition_epoch=epoch)


def with_min_isr(state: PartitionState, min_isr: int) -> PartitionState:
    return with_isr(replace(state, min_isr=min_isr), state.isr)


def with_leader(state: PartitionState, node_id: int) -> PartitionState:
    assert node_id in state.isr
    return replace(_in_new_epoch(state), leader=node_id)


def with_move(state: PartitionState, move: Move) -> PartitionState:
    """Begin a move, in place of any other. No replica that is counted on goes before it ends."""
    leaving = tuple(
        node
        for node in state.replicas
        if node not in move.target and (node in move.origin or state.counts_on(node))
    )
    replicas = move.target + leaving
    # The leader learns of its followers when it begins an epoch.
    same_set = set(replicas) == set(state.replicas)
    state = _changed(state) if same_set else _in_new_epoch(state)
    return replace(state, replicas=replicas, move=move)


def after_move(state: PartitionState, configured_min_isr: int) -> PartitionState:
    """End the move, if that leaves no fewer copies in sync than there were, or are to be.

    Where the result has another leader, that leader has to be handed the partition first.
    """
    assert state.move is not None
    target, min_isr = state.target, min(configured_min_isr, len(state.target))
    ended = replace(state, replicas=target, move=None, pinned=state.pinned or state.move.pins)
    if not state.adding and not state.removing:
        return _changed(ended)
    isr = tuple(node for node in state.isr if node in target)
    had = sum(node in state.origin for node in state.isr)
    if len(isr) < max(min_isr, min(had, len(target))) or not set(state.adding) <= set(isr):
        return state
    ended = with_isr(replace(ended, min_isr=min_isr), isr)
    if not state.removing:
        return ended
    successor = next(node for node in target if node in isr)
    return with_leader(ended, state.leader if state.leader in isr else successor)


def after_departure(state: PartitionState, node_id: int) -> PartitionState:
    """The broker stopped or was fenced, with its log intact. The rest of the ISR is live."""
    if node_id not in state.isr:
        return state
    state = with_isr(state, _without(state.isr, node_id))
    if state.leader != node_id:
        return state
    successor = next((node for node in state.replicas if node in state.isr), NO_LEADER)
    return replace(state, leader=successor, leader_epoch=state.leader_epoch + 1)


def after_planned_stop(
    state: PartitionState, node_id: int, laggards: Collection[int]
) -> PartitionState:
    """The laggards lack records that the stopping broker may have acknowledged as the leader."""
    if state.leader != node_id or not laggards:
        return after_departure(state, node_id)
    if ready := [n for n in state.replicas if n in state.isr and n not in (node_id, *laggards)]:
        return after_departure(with_leader(state, ready[0]), node_id)
    # The laggards hold every committed record, so they lead if the broker returns without its log.
    state = replace(_in_new_epoch(with_isr(state, ())), leader=NO_LEADER)
    return replace(
        state,
        eligible=tuple(node for node in state.eligible if node not in laggards),
        doubtful=state.doubtful + tuple(node for node in state.eligible if node in laggards),
    )


def after_lossy_stop(state: PartitionState, node_id: int) -> PartitionState:
    state = after_departure(state, node_id)
    if node_id not in state.eligible:
        return state
    return replace(after_lost_log(state, node_id), doubtful=(*state.doubtful, node_id))


def after_lost_log(state: PartitionState, node_id: int) -> PartitionState:
    state = after_departure(state, node_id)
    if node_id not in state.eligible + state.doubtful:
        return state
    return replace(
        state,
        eligible=_without(state.eligible, node_id),
        doubtful=_without(state.doubtful, node_id),
        partition_epoch=state.partition_epoch + 1,
    )


def after_damage(state: PartitionState, node_id: int, noticed_in_epoch: int) -> PartitionState:
    changed = after_lossy_stop(state, node_id)
    # The last copy stays a candidate, since a person may restore its files.
    if changed.isr or changed.eligible:
        changed = after_lost_log(changed, node_id)
    if changed.leader_epoch > noticed_in_epoch:
        return changed
    # A new epoch makes the leader forget how far the replica was before it repairs itself.
    return _in_new_epoch(changed)


def elect(
    state: PartitionState,
    tips: Mapping[int, Tip | None],
    is_live: Callable[[int], bool],
    unclean: bool,
) -> PartitionState:
    """Choose a leader where the ISR is empty, from what the replicas say of their logs."""
    if any(is_live(node) and node not in tips for node in state.replicas):
        return state
    logs = {node: tip for node in state.replicas if (tip := tips.get(node)) is not None}
    candidates = [node for node in logs if node in state.eligible]
    # Which doubtful replica lost the least is known only when all of them have told.
    if not state.eligible and all(node in tips for node in state.doubtful):
        candidates = [node for node in logs if node in state.doubtful]
    if not candidates and unclean:
        candidates = list(logs)
        if candidates:
            epoch = state.leader_epoch + UNCLEAN_LEAP
            state = replace(state, eligible=(), doubtful=(), leader_epoch=epoch)
    if not candidates:
        return state
    # A longer log of the same epoch holds all that the best candidate holds.
    best_epoch = max(logs[node] for node in candidates)[0]
    leader = max(
        (node for node in logs if logs[node][0] == best_epoch),
        key=lambda node: (logs[node], node in candidates),
    )
    return replace(
        with_isr(state, (leader,)),
        leader=leader,
        leader_epoch=state.leader_epoch + 1,
        # After a loss of records, new ones must not be born deleted.
        start_offset=min(state.start_offset, logs[leader][1]),
    )


def awaits_last_copy(state: PartitionState, tips: Mapping[int, Tip | None]) -> bool:
    """After a loss of disks, only empty logs have told, and one that has not may hold records.

    An emptied broker has no logs to open, so it is live long before one that has kept its disk.
    """
    return (
        not state.eligible
        and any(node not in tips for node in state.replicas)
        and not any(tip[1] for tip in tips.values() if tip is not None)
    )


def _changed(state: PartitionState) -> PartitionState:
    return replace(state, partition_epoch=state.partition_epoch + 1)


def _in_new_epoch(state: PartitionState) -> PartitionState:
    return replace(_changed(state), leader_epoch=state.leader_epoch + 1)


def _without(nodes: tuple[int, ...], node_id: int) -> tuple[int, ...]:
    return tuple(node for node in nodes if node != node_id)
