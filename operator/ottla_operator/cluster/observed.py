"""What planning needs to know about a cluster, and how to read it from Kubernetes objects."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import javaproperties
import msgspec

from ottla.protocol.describe_brokers import DescribedBroker
from ottla_operator.cluster.children import controller_uid
from ottla_operator.cluster.names import CONTAINER, POD_INDEX_LABEL
from ottla_operator.cluster.properties import CLUSTER_ID_KEY, CONFIG_FILE
from ottla_operator.resources.cluster import Quantity, Storage
from ottla_operator.resources.objects import Manifest, Model, Ref

ZONE_LABEL = "topology.kubernetes.io/zone"
# On a claim whose broker is a member: the cluster's id. It outlives the resource and the pods.
MEMBER_ANNOTATION = "ottla.io/member-of"
# On a pod: a digest of the files that it mounts.
FILES_ANNOTATION = "ottla.io/files"
# On the StatefulSet: its `Rendered` pod template.
RENDERED_ANNOTATION = "ottla.io/rendered"
# On the ConfigMap: the dynamic settings that the operator may have set.
DYNAMIC_KEYS_ANNOTATION = "ottla.io/dynamic-keys"

_MAX_TROUBLE_LENGTH = 300
_ADDRESS_TYPES = ("ExternalDNS", "ExternalIP", "InternalIP")


@dataclass(frozen=True)
class Pod:
    name: str
    uid: str
    owner_uid: str | None
    node_id: int
    revision: str
    terminating: bool
    started: bool
    """The broker's process answers its health probe."""
    ready: bool
    trouble: str | None = None
    """Why it is not running, such as ImagePullBackOff."""
    node: str | None = None
    host_ip: str | None = None
    files: str | None = None
    ports: tuple[tuple[str, int], ...] = ()
    """The name and number of each that it listens on."""

    @classmethod
    def read(cls, pod: Manifest) -> Self:
        metadata, status = pod["metadata"], pod["status"]
        conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
        containers = {each["name"]: each for each in status.get("containerStatuses", ())}
        broker = containers.get(CONTAINER, {})
        terminating = "deletionTimestamp" in metadata
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            owner_uid=controller_uid(pod),
            node_id=int(metadata["labels"][POD_INDEX_LABEL]),
            revision=metadata["labels"]["controller-revision-hash"],
            terminating=terminating,
            started=broker.get("started", False),
            ready=not terminating and conditions.get("Ready", {}).get("status") == "True",
            trouble=_trouble(broker, conditions.get("PodScheduled", {})),
            node=pod["spec"].get("nodeName"),
            host_ip=status.get("hostIP"),
            files=_annotation(pod, FILES_ANNOTATION),
            ports=tuple(
                (port.get("name", ""), port["containerPort"])
                for container in pod["spec"].get("containers", ())
                if container["name"] == CONTAINER
                for port in container.get("ports", ())
            ),
        )


def _trouble(container: Manifest, scheduled: Manifest) -> str | None:
    state = container.get("state", {})
    if not state or "running" in state:
        reason, detail = scheduled.get("reason"), scheduled.get("message")
    else:
        ended = state.get("terminated") or container.get("lastState", {}).get("terminated", {})
        reason = state.get("waiting", ended).get("reason")
        # The end of the log, where a broker says why it cannot start.
        detail = ended.get("message", "").strip().rpartition("\n")[2] or ended.get("reason")
    return f"{reason}: {detail}"[:_MAX_TROUBLE_LENGTH] if detail else reason


class Rendered(Model, frozen=True, kw_only=True):
    """A pod template, and the parts of the spec that it was made from."""

    inputs: Manifest
    template: Manifest


@dataclass(frozen=True)
class StatefulSet:
    uid: str
    replicas: int
    storage: Storage
    revision: str | None
    """What a new pod would get. None until Kubernetes has seen the latest template."""
    rendered: Rendered | None = None

    @classmethod
    def read(cls, stateful_set: Manifest) -> Self:
        metadata, spec, status = (stateful_set[part] for part in ("metadata", "spec", "status"))
        settled = status.get("observedGeneration") == metadata["generation"]
        try:
            text = _annotation(stateful_set, RENDERED_ANNOTATION) or ""
            rendered = msgspec.json.decode(text, type=Rendered)
        except msgspec.DecodeError:
            rendered = None
        return cls(
            uid=metadata["uid"],
            replicas=spec["replicas"],
            storage=_storage_of(spec["volumeClaimTemplates"][0]),
            revision=status["updateRevision"] if settled else None,
            rendered=rendered,
        )


@dataclass(frozen=True)
class Claim:
    uid: str
    storage: Storage
    capacity: Quantity | None
    """None until it is bound."""
    member_of: str | None

    @classmethod
    def read(cls, claim: Manifest) -> Self:
        return cls(
            uid=claim["metadata"]["uid"],
            storage=_storage_of(claim),
            capacity=claim["status"].get("capacity", {}).get("storage"),
            member_of=_annotation(claim, MEMBER_ANNOTATION),
        )


def _storage_of(claim: Manifest) -> Storage:
    spec = claim["spec"]
    return Storage(
        size=spec["resources"]["requests"]["storage"], class_name=spec.get("storageClassName")
    )


@dataclass(frozen=True)
class Node:
    zone: str | None
    address: str | None

    @classmethod
    def read(cls, node: Manifest) -> Self:
        addresses = node["status"].get("addresses", ())
        best = (a["address"] for kind in _ADDRESS_TYPES for a in addresses if a["type"] == kind)
        return cls(
            node["metadata"].get("labels", {}).get(ZONE_LABEL), next(filter(None, best), None)
        )


class Placement(Model, frozen=True, kw_only=True):
    """What `launch` adds to one broker's settings."""

    node: str | None = None
    node_address: str | None = None
    rack: str | None = None
    addresses: dict[str, str] = msgspec.field(default_factory=dict)


def placement_file(node_id: int | str) -> str:
    return f"broker-{node_id}.json"


@dataclass(frozen=True)
class Configured:
    """What the ConfigMap says."""

    cluster_id: str | None = None
    placements: dict[int, Placement] = field(default_factory=dict)
    dynamic_keys: frozenset[str] = frozenset()

    @classmethod
    def read(cls, config_map: Manifest) -> Self:
        data = config_map.get("data", {})
        placements = {}
        for node_id in range(len(data)):
            try:
                text = data.get(placement_file(node_id), "")
                placements[node_id] = msgspec.json.decode(text, type=Placement)
            except msgspec.DecodeError:
                continue
        return cls(
            javaproperties.loads(data.get(CONFIG_FILE, "")).get(CLUSTER_ID_KEY),
            placements,
            frozenset((_annotation(config_map, DYNAMIC_KEYS_ANNOTATION) or "").split()),
        )


@dataclass(frozen=True)
class Quorum:
    """The cluster as its controller describes it."""

    cluster_id: str
    controller_id: int
    members: dict[int, DescribedBroker]
    settings: dict[str, str | None] = field(default_factory=dict)
    """The dynamic ones that are set for all brokers."""
    widest_topic: tuple[int, str] | None = None
    """The most replicas that a topic has, and its name. Looked up only before a drain."""


@dataclass(frozen=True)
class Disk:
    """What a broker that has not joined says of its volume."""

    has_metadata: bool
    votes: bool
    """A vote belongs to a volume, and does not pass to the one that replaces it."""


@dataclass(frozen=True)
class Unreachable:
    why: str
    disks: dict[int, Disk] = field(default_factory=dict)


@dataclass(frozen=True)
class Observed:
    children: dict[Ref, Manifest]
    foreign: frozenset[Ref]
    """Objects that were not made for this cluster, and whose names a child could want."""
    stateful_set: StatefulSet | None
    configured: Configured
    claims: dict[int, Claim]
    """By node id. They outlive the resource."""
    pods: tuple[Pod, ...]
    nodes: dict[str, Node]
    quorum: Quorum | Unreachable

    def cluster_id(self, in_status: str | None) -> str | None:
        """The first id sticks. A resource applied over kept volumes learns it from their claims."""
        marks = Counter(claim.member_of for claim in self.claims.values() if claim.member_of)
        answered = self.quorum.cluster_id if isinstance(self.quorum, Quorum) else None
        known = in_status or self.configured.cluster_id
        return known or max(marks, key=marks.__getitem__, default=answered)


def _annotation(manifest: Manifest, key: str) -> str | None:
    text: str | None = manifest["metadata"].get("annotations", {}).get(key)
    return text
