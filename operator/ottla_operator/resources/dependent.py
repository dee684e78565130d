"""What KafkaTopic and KafkaUser share: each depends on a KafkaCluster, which it names."""

from typing import Annotated

from msgspec import Meta

from ottla_operator.resources.objects import KAFKA_CLUSTER, Metadata, Model, Ref

STRIMZI_CLUSTER_LABEL = "strimzi.io/cluster"


class ClusterRef(Model, frozen=True, kw_only=True):
    name: Annotated[
        str, Meta(pattern="^[a-z][-a-z0-9]*$", max_length=63, description="A KafkaCluster.")
    ]
    namespace: Annotated[
        Annotated[str, Meta(pattern="^[a-z0-9][-a-z0-9]*$", max_length=63)] | None,
        Meta(description="Left out: this resource's. A cluster elsewhere must list it in tenants."),
    ] = None


ClusterRefField = Annotated[
    ClusterRef | None,
    Meta(description=f"The cluster. Left out: the one in the label {STRIMZI_CLUSTER_LABEL}."),
]


def named_cluster(metadata: Metadata, cluster_ref: ClusterRef | None) -> Ref:
    """Its name is empty if the resource names none."""
    if cluster_ref is None:
        name = metadata.labels.get(STRIMZI_CLUSTER_LABEL, "")
        return Ref(KAFKA_CLUSTER, metadata.namespace, name)
    return Ref(KAFKA_CLUSTER, cluster_ref.namespace or metadata.namespace, cluster_ref.name)
