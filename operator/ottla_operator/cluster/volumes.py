"""What the claims need, and what they tell about the cluster. Pure. No claim is ever deleted."""

from ottla_operator.cluster.children import amount
from ottla_operator.cluster.names import CLUSTER_LABEL, Names
from ottla_operator.cluster.observed import Observed, Quorum
from ottla_operator.resources.cluster import Quantity
from ottla_operator.resources.conditions import Refused, Waiting


def marks_to_change(observed: Observed) -> dict[int, str | None]:
    """For each claim whose mark is wrong, the cluster's id, or None if its broker has left."""
    if not isinstance(quorum := observed.quorum, Quorum):
        return {}
    # A member that is not Ready may have been given a new, empty volume.
    ready = {pod.node_id for pod in observed.pods if pod.ready}
    changes: dict[int, str | None] = {}
    for node_id, claim in observed.claims.items():
        if node_id not in quorum.members:
            if claim.member_of == quorum.cluster_id:
                changes[node_id] = None
        elif node_id in ready and claim.member_of != quorum.cluster_id:
            changes[node_id] = quorum.cluster_id
    return changes


def claims_to_grow(size: Quantity, brokers: int, observed: Observed) -> list[int]:
    """Kubernetes lets only a bound claim grow."""
    return [
        node_id
        for node_id, claim in sorted(observed.claims.items())
        if node_id < brokers
        and claim.capacity is not None
        and amount(claim.storage.size) < amount(size)
    ]


def still_growing(size: Quantity, brokers: int, observed: Observed) -> int:
    return sum(
        node_id < brokers and amount(claim.capacity or 0) < amount(size)
        for node_id, claim in observed.claims.items()
    )


def loss(
    names: Names, cluster_id: str | None, brokers: int, observed: Observed
) -> Refused | Waiting | None:
    """The brokers know the id, so on empty volumes they wait for a cluster that is gone."""
    if cluster_id is None or not (empty := _empty_volumes(observed)):
        return None
    if not empty.issuperset(range(brokers)):
        if not all(pod.started for pod in observed.pods):
            return None  # They may only be new, and waiting for that one.
        pods = ", ".join(names.pod(node_id).name for node_id in sorted(empty))
        return Waiting(
            "NoQuorum",
            f"no controller answers, and the volumes of {pods} are empty; "
            "if those held most of the votes, restore them, or see `ottla recover --help`",
        )
    return Refused(
        "VolumesLost",
        f"none of the volumes of cluster {cluster_id} is left, and it will not start again empty. "
        "Restore the claims; or to start anew, delete this resource and the claims with the label "
        f"{CLUSTER_LABEL}={names.cluster}, and apply it again",
    )


def _empty_volumes(observed: Observed) -> set[int]:
    """A new one may have copied metadata from the last controller, but never got to join."""
    if isinstance(observed.quorum, Quorum):
        return set()
    unmarked = {node_id for node_id, claim in observed.claims.items() if claim.member_of is None}
    return {
        node_id
        for node_id, disk in observed.quorum.disks.items()
        if not disk.has_metadata or (node_id in unmarked and not disk.votes)
    }
