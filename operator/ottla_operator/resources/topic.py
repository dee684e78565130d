"""The KafkaTopic resource, with Strimzi's field names."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from ottla_operator.resources.conditions import Status
from ottla_operator.resources.dependent import ClusterRefField, named_cluster
from ottla_operator.resources.objects import KAFKA_CLUSTER, Metadata, Model, Ref, rules

# Once a resource has recorded a topic, no edit of its spec points it at another.
RULES = rules(
    (
        "!has(self.status) || !has(self.status.topicName) || self.status.topicName == "
        "(has(self.spec) && has(self.spec.topicName) ? self.spec.topicName : self.metadata.name)",
        "spec.topicName: a topic cannot be renamed; apply another KafkaTopic instead",
    ),
    (
        "!has(self.status) || !has(self.status.clusterName) || !has(self.spec) || "
        "!has(self.spec.clusterRef) || self.spec.clusterRef.name == self.status.clusterName",
        "spec.clusterRef.name: a topic cannot move; apply another KafkaTopic instead",
    ),
)


class TopicSpec(Model, frozen=True, kw_only=True):
    cluster_ref: ClusterRefField = None
    topic_name: Annotated[
        Annotated[str, Meta(pattern="^[a-zA-Z0-9._-]{1,249}$")] | None,
        Meta(description="The name in Kafka, which cannot be changed. Left out: this resource's."),
    ] = None
    partitions: Annotated[
        Annotated[int, Meta(ge=1, le=2**31 - 1)] | None,
        Meta(description="It can only rise. Left out: what the topic has, or the default."),
    ] = None
    replicas: Annotated[
        Annotated[int, Meta(ge=1, le=2**15 - 1)] | None,
        Meta(description="Copies of each partition. Left out: what the topic has, or the default."),
    ] = None
    config: Annotated[
        dict[str, Any],
        Meta(
            description="Topic settings, by Kafka's keys, as strings, numbers, booleans or lists. "
            "Other keys are left as they are."
        ),
    ] = field(default_factory=dict)
    deletion_policy: Annotated[
        Literal["Retain", "Delete"],
        Meta(description="Whether deleting this resource deletes the topic and its records."),
    ] = "Retain"


class TopicStatus(Status, frozen=True, kw_only=True):
    cluster_name: Annotated[str | None, Meta(description="The cluster that has the topic.")] = None
    cluster_namespace: Annotated[str | None, Meta(description="That cluster's namespace.")] = None
    topic_name: Annotated[str | None, Meta(description="The topic's name in Kafka.")] = None
    topic_id: Annotated[
        str | None, Meta(description="The only topic that deletionPolicy: Delete can delete.")
    ] = None
    config_keys: Annotated[
        tuple[str, ...],
        Meta(description="The keys that this resource has set, and unsets when they leave it."),
    ] = ()


class KafkaTopic(Model, frozen=True, kw_only=True):
    """A topic in a KafkaCluster. It is created, or adopted if it exists."""

    metadata: Metadata
    spec: Annotated[TopicSpec, Meta(description="The topic that is wanted.")] = TopicSpec()
    status: Annotated[TopicStatus, Meta(description="The topic as it is.")] = TopicStatus()

    @property
    def wanted_cluster(self) -> Ref:
        return named_cluster(self.metadata, self.spec.cluster_ref)

    @property
    def wanted_name(self) -> str:
        return self.spec.topic_name or self.metadata.name

    @property
    def cluster(self) -> Ref:
        if self.status.cluster_name is None or self.status.cluster_namespace is None:
            return self.wanted_cluster
        return Ref(KAFKA_CLUSTER, self.status.cluster_namespace, self.status.cluster_name)

    @property
    def topic_name(self) -> str:
        return self.status.topic_name or self.wanted_name
