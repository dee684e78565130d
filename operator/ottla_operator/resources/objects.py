"""What all Kubernetes objects share: kinds, names and metadata."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

GROUP = "ottla.io"
VERSION = "v1"
MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"

Manifest = dict[str, Any]


class Kind(NamedTuple):
    api_version: str
    name: str
    plural: str


KAFKA_CLUSTER = Kind(f"{GROUP}/{VERSION}", "KafkaCluster", "kafkaclusters")
KAFKA_TOPIC = Kind(f"{GROUP}/{VERSION}", "KafkaTopic", "kafkatopics")
KAFKA_USER = Kind(f"{GROUP}/{VERSION}", "KafkaUser", "kafkausers")
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
DEFINITION = Kind(
    "apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions"
)
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
EVENT = Kind("v1", "Event", "events")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
NODE = Kind("v1", "Node", "nodes")
POD = Kind("v1", "Pod", "pods")
SECRET = Kind("v1", "Secret", "secrets")
SERVICE = Kind("v1", "Service", "services")
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets")


class Ref(NamedTuple):
    """Names one object. The namespace is empty for a kind that has none."""

    kind: Kind
    namespace: str
    name: str

    @classmethod
    def of(cls, kind: Kind, manifest: Mapping[str, Any]) -> "Ref":
        return cls(kind, manifest["metadata"]["namespace"], manifest["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.kind.name} {self.namespace}/{self.name}"


class Model(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """A part of an object's JSON. Fields that a model leaves out are ignored."""


class Metadata(Model, frozen=True, kw_only=True):
    name: str
    namespace: str
    uid: str
    resource_version: str
    creation_timestamp: str
    generation: int = 0
    deletion_timestamp: str | None = None
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    annotations: dict[str, str] = msgspec.field(default_factory=dict)
    finalizers: tuple[str, ...] = ()

    @property
    def deleting(self) -> bool:
        return self.deletion_timestamp is not None


def owner_reference(kind: Kind, owner: Metadata) -> Manifest:
    reference = {"apiVersion": kind.api_version, "kind": kind.name, "controller": True}
    return reference | {"name": owner.name, "uid": owner.uid}


def timestamp(utc: datetime) -> str:
    return f"{utc:%Y-%m-%dT%H:%M:%SZ}"


def keyed_by(key: str) -> Manifest:
    """For the `extra_json_schema` of a list in which no two items have the same `key`."""
    return {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]}


def rules(*checks: tuple[str, str]) -> Manifest:
    """For a field's `extra_json_schema`: CEL rules, each with the message for breaking it."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": text} for rule, text in checks]}
