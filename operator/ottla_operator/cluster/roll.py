"""The next safe step towards every broker being Ready on the current revision. Pure."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ottla.protocol.describe_brokers import DescribedBroker
from ottla_operator.cluster.names import Names
from ottla_operator.cluster.observed import Pod, Quorum, StatefulSet, Unreachable
from ottla_operator.resources.conditions import Ready, Waiting

_RISK_POLL_S = 2.0


@dataclass(frozen=True)
class Restart:
    pod: Pod
    exposed_topics: Sequence[str] = ()
    """They have no replica to spare, and pause until the broker is back."""


def next_step(
    names: Names,
    stateful_set: StatefulSet,
    pods: Sequence[Pod],
    quorum: Quorum | Unreachable,
    misplaced: Collection[int] = (),
) -> Restart | Waiting | Ready:
    """The `misplaced` brokers run with another rack or address than they should."""
    if stateful_set.revision is None:
        # A pod deleted now could come back from the old template.
        return Waiting("Applying", f"waiting for Kubernetes to act on {names.stateful_set.name}")

    by_id = {pod.node_id: pod for pod in pods if pod.owner_uid == stateful_set.uid}
    for pod in pods:
        if pod.terminating or pod.node_id >= stateful_set.replicas:
            return Waiting("BrokerNotReady", f"waiting for pod {pod.name} to stop")
    for node_id in range(stateful_set.replicas):
        if node_id not in by_id:
            return Waiting(
                "BrokerNotReady",
                f"waiting for pod {names.pod(node_id).name} to be created; if that lasts, see "
                f"`kubectl describe statefulset {names.stateful_set.name}`",
            )
    brokers = [by_id[node_id] for node_id in range(stateful_set.replicas)]
    stale = [p for p in brokers if p.revision != stateful_set.revision or p.node_id in misplaced]
    members = quorum.members if isinstance(quorum, Quorum) else {}

    for pod in brokers:
        # A revision that cannot start goes no further than one pod.
        if not (pod.started or pod in stale):
            return _waiting_for(pod)
    for pod in stale:
        # Unready pods go first, and wait for no other to be Ready: without a quorum none can be,
        # and the new revision may be the repair.
        member = members.get(pod.node_id)
        if not pod.ready and (member is None or not member.live or member.may_stop):
            return Restart(pod)
    faults = {
        pod.node_id: Waiting("DiskFault", f"the disk of pod {pod.name} is {member.disk_fault}")
        for pod in brokers
        if (member := members.get(pod.node_id)) is not None and member.disk_fault
    }
    for pod in brokers:
        if not pod.ready:
            return faults.get(pod.node_id) or _waiting_for(pod)

    if isinstance(quorum, Unreachable):
        return Waiting("NoQuorum", f"no controller answers: {quorum.why}")
    for pod in brokers:
        # A pod stays Ready while it is cut off from the others; the controller knows better.
        if pod.node_id not in members or not members[pod.node_id].live:
            return Waiting("BrokerNotReady", f"waiting for {pod.name} to join the cluster")
    if stale:
        return _restart_among(stale, quorum)
    return next(
        iter(faults.values()), Ready(f"{len(brokers)} of {len(brokers)} brokers are serving")
    )


def _restart_among(stale: Sequence[Pod], quorum: Quorum) -> Restart | Waiting:
    # The controller goes last, so that a roll costs one election.
    next_up = [pod for pod in stale if pod.node_id != quorum.controller_id] or stale
    for pod in next_up:
        if (member := quorum.members[pod.node_id]).may_stop:
            return Restart(pod, member.exposed_topics)
    risk = _risk(quorum.members[next_up[0].node_id])
    return Waiting("UnderReplicated", f"not restarting {next_up[0].name} yet: {risk}", _RISK_POLL_S)


def _risk(member: DescribedBroker) -> str:
    if not member.objections:
        return "another voter is behind, so no controller could be elected"
    first = member.objections[0]
    others = sum(len(each.partitions) for each in member.objections) - 1
    more = f" and {others} more" if others else ""
    return f"{first.topic}-{first.partitions[0]}{more} would fall below min.insync.replicas"


def _waiting_for(pod: Pod) -> Waiting:
    trouble = f": {pod.trouble}" if pod.trouble else ""
    return Waiting("BrokerNotReady", f"waiting for pod {pod.name} to be Ready{trouble}")
