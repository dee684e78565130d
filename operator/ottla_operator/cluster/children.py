"""Writing the objects that a cluster is made of. One that is as it should be costs no request."""

import base64
import hashlib
import json
from collections.abc import Mapping
from decimal import Decimal

from kubernetes.utils.quantity import parse_quantity

from ottla_operator.api import Kubernetes
from ottla_operator.cluster.names import CLUSTER_LABEL, Names
from ottla_operator.resources.cluster import KafkaCluster, Quantity
from ottla_operator.resources.objects import KAFKA_CLUSTER, Manifest, Ref, owner_reference

_DIGEST = "ottla.io/digest"
_AMOUNT_FIELDS = ("requests", "limits")


def child(cluster: KafkaCluster, ref: Ref, body: Manifest, *, owned: bool = True) -> Manifest:
    """The whole manifest. Kubernetes deletes one that is `owned` along with the resource."""
    given = body.get("metadata", {})
    metadata = {
        "name": ref.name,
        "namespace": ref.namespace,
        # The resource's own labels stay behind: a GitOps tool would prune children that had them.
        "labels": given.get("labels", {}) | Names.of(cluster).labels,
        "annotations": given.get("annotations", {}) | {_DIGEST: digest(body)},
    }
    if owned:
        metadata["ownerReferences"] = [owner_reference(KAFKA_CLUSTER, cluster.metadata)]
    return body | {"apiVersion": ref.kind.api_version, "kind": ref.kind.name, "metadata": metadata}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def is_made_for(names: Names, found: Manifest) -> bool:
    return bool(found["metadata"].get("labels", {}).get(CLUSTER_LABEL) == names.cluster)


def controller_uid(found: Manifest) -> str | None:
    owners = found["metadata"].get("ownerReferences", ())
    return next((owner["uid"] for owner in owners if owner.get("controller")), None)


def is_applied(manifest: Manifest, found: Manifest | None) -> bool:
    """The digest tells when a field is no longer wanted, and the rest when one has been edited."""
    if found is None:
        return False
    # The items of a list come without their kind.
    return _is_within(
        manifest, {"apiVersion": manifest["apiVersion"], "kind": manifest["kind"]} | found
    )


async def ensure(api: Kubernetes, ref: Ref, manifest: Manifest, found: Manifest | None) -> Manifest:
    if found is not None and is_applied(manifest, found):
        return found
    return await api.apply(ref, manifest)


def secret_body(data: Mapping[str, str]) -> Manifest:
    return {"data": {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}}


def secret_data(secret: Manifest | None) -> dict[str, str]:
    """What is not text comes out garbled, and so as no certificate."""
    data = (secret or {}).get("data", {})
    return {key: base64.b64decode(value).decode(errors="replace") for key, value in data.items()}


def amount(quantity: Quantity) -> Decimal:
    result: Decimal = parse_quantity(quantity)  # type: ignore[no-untyped-call]
    return result


def _is_within(wanted: object, found: object, field: str = "") -> bool:
    if found is None:
        return not wanted  # Kubernetes leaves out what is empty.
    if isinstance(wanted, dict) and isinstance(found, dict):
        if field in _AMOUNT_FIELDS:
            # Kubernetes stores 1024Mi as 1Gi, and the number 2 as text.
            return all(key in found and amount(wanted[key]) == amount(found[key]) for key in wanted)
        return all(_is_within(value, found.get(key), key) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(found, list):
        return len(wanted) == len(found) and all(map(_is_within, wanted, found))
    return wanted == found
