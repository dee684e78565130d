"""Reading a cluster's state from Kubernetes, and putting it beside what the brokers say."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus

from ottla.client.security import ClientSecurity
from ottla_operator.api import Kubernetes, KubernetesError
from ottla_operator.cluster.ask import ask_quorum
from ottla_operator.cluster.children import is_made_for
from ottla_operator.cluster.names import Names
from ottla_operator.cluster.observed import (
    Claim,
    Configured,
    Node,
    Observed,
    Pod,
    Quorum,
    StatefulSet,
    Unreachable,
)
from ottla_operator.resources.cluster import MAX_REPLICAS, KafkaCluster
from ottla_operator.resources.objects import CLAIM, NODE, SERVICE, Manifest, Ref


async def observe(
    api: Kubernetes,
    cluster: KafkaCluster,
    claims: dict[int, Claim],
    pods: Sequence[Pod],
    security: ClientSecurity | None,
) -> Observed:
    """`claims` were read first and `pods` next, so that all the rest is at least as new.

    The other way round, a pod's readiness could be credited to the empty claim of its successor.
    """
    names = Names.of(cluster)
    existing = await _existing(api, names)
    ours = {ref: found for ref, found in existing.items() if is_made_for(names, found)}
    config_map, stateful_set = ours.get(names.config_map), None
    quorum: Quorum | Unreachable = Unreachable("no broker is Ready")
    if names.stateful_set in ours:
        stateful_set = StatefulSet.read(ours[names.stateful_set])
        if security is not None:
            # Pods of a deleted StatefulSet may still run, and be of another cluster.
            own_pods = [pod for pod in pods if pod.owner_uid == stateful_set.uid]
            quorum = await ask_quorum(names, cluster.spec.replicas, own_pods, security)
    return Observed(
        children=ours,
        foreign=frozenset(existing.keys() - ours.keys()),
        stateful_set=stateful_set,
        configured=Configured.read(config_map) if config_map else Configured(),
        claims=claims,
        pods=tuple(pods),
        nodes=await _nodes(api, pods),
        quorum=quorum,
    )


async def _existing(api: Kubernetes, names: Names) -> Mapping[Ref, Manifest]:
    existing = {
        Ref.of(SERVICE, service): service
        for service in await api.list(SERVICE, names.namespace)
        if names.could_be_own_service(service["metadata"]["name"])
    }
    for ref in (
        names.network_policy,
        names.disruption_budget,
        names.config_map,
        names.stateful_set,
    ):
        if found := await api.get(ref):
            existing[ref] = found
    return existing


async def read_claims(api: Kubernetes, names: Names) -> dict[int, Claim]:
    # By name, as a StatefulSet finds them: a claim restored from a backup may have no labels.
    node_ids = {names.claim(node_id).name: node_id for node_id in range(MAX_REPLICAS)}
    return {
        node_ids[claim["metadata"]["name"]]: Claim.read(claim)
        for claim in await api.list(CLAIM, names.namespace)
        if claim["metadata"]["name"] in node_ids and "deletionTimestamp" not in claim["metadata"]
    }


async def _nodes(api: Kubernetes, pods: Sequence[Pod]) -> dict[str, Node]:
    nodes = {}
    for name in {pod.node for pod in pods if pod.node}:
        try:
            if node := await api.get(Ref(NODE, "", name)):
                nodes[name] = Node.read(node)
        except KubernetesError as error:
            # An operator with rights in some namespaces only does without racks.
            if error.status != HTTPStatus.FORBIDDEN:
                raise
    return nodes
