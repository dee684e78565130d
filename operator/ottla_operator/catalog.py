"""The KafkaTopic or KafkaUser resources in memory, by cluster, and which of them are due a look."""

import logging
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Generic, TypeVar

import msgspec

from ottla_operator import metrics
from ottla_operator.api import Kubernetes
from ottla_operator.resources.dependent import named_cluster
from ottla_operator.resources.objects import Kind, Manifest, Ref
from ottla_operator.resources.topic import KafkaTopic
from ottla_operator.resources.user import KafkaUser

logger = logging.getLogger(__name__)

Dependent = TypeVar("Dependent", KafkaTopic, KafkaUser)


class Catalog(Generic[Dependent]):
    """It can lag behind the API server: `confirm` a resource before doing harm on its word.

    `wake` is called with each cluster that has work to be done.
    """

    def __init__(self, kind: Kind, model: type[Dependent], wake: Callable[[Ref], None]) -> None:
        self.kind = kind
        self._model: type[Dependent] = model
        self._wake = wake
        self._resources: dict[Ref, Dependent] = {}
        self._by_cluster: dict[Ref, dict[Ref, Dependent]] = {}
        # Dictionaries, as sets that keep their order.
        self._due: dict[Ref, dict[Ref, None]] = {}
        self._unsettled: dict[Ref, dict[Ref, None]] = {}
        # An answer that was on its way must not bring a deleted resource back.
        self._gone_uids: set[str] = set()

    def get(self, ref: Ref) -> Dependent | None:
        return self._resources.get(ref)

    def of(self, cluster: Ref) -> Mapping[Ref, Dependent]:
        return self._by_cluster.get(cluster, {})

    def note(self, manifest: Manifest) -> None:
        """Take in a resource from a watch, a list or a write, unless a later version is known."""
        ref = Ref.of(self.kind, manifest)
        try:
            new = msgspec.convert(manifest, self._model)
        except msgspec.ValidationError as error:
            logger.warning("%s does not fit this operator's CRD, and is skipped: %s", ref, error)
            return
        old = self._resources.get(ref)
        if new.metadata.uid in self._gone_uids or (old and _version(old) >= _version(new)):
            return
        if old is not None and old.cluster != new.cluster:
            self._drop(ref)
        self._resources[ref] = new
        self._by_cluster.setdefault(new.cluster, {})[ref] = new
        # Our own writes come back as events, and call for no second look.
        if old is None or _wishes(old) != _wishes(new):
            self.look_at(ref)

    def note_gone(self, ref: Ref, uid: str) -> None:
        self._gone_uids.add(uid)
        if ref in self._resources and self._resources[ref].metadata.uid == uid:
            self._drop(ref)

    async def confirm(self, api: Kubernetes, ref: Ref, seen: Dependent) -> bool:
        """Whether the live resource still asks for what was `seen`."""
        manifest = await api.get(ref)
        if manifest is None:
            self.note_gone(ref, seen.metadata.uid)
            return False
        self.note(manifest)
        return _wishes(msgspec.convert(manifest, self._model)) == _wishes(seen)

    async def relist(self, api: Kubernetes, namespace: str) -> None:
        """Of one namespace, or all. A watch says nothing of what went during a gap in it."""
        unseen = {
            ref: resource.metadata.uid
            for ref, resource in self._resources.items()
            if namespace in ("", ref.namespace)
        }
        long_gone = set(self._gone_uids)
        seen = []
        async for manifest in api.each(self.kind, namespace):
            self.note(manifest)
            seen.append(Ref.of(self.kind, manifest))
            unseen.pop(seen[-1], None)
        self._gone_uids -= long_gone
        for ref, uid in unseen.items():
            self.note_gone(ref, uid)
        for ref in seen:
            self.look_at(ref)

    def look_at(self, ref: Ref) -> None:
        if resource := self._resources.get(ref):
            self._due.setdefault(resource.cluster, {})[ref] = None
            self._wake(resource.cluster)

    def look_at_all(self, cluster: Ref) -> None:
        if resources := self.of(cluster):
            self._due.setdefault(cluster, {}).update(dict.fromkeys(resources))
        self._wake(cluster)

    def take_batch(self, cluster: Ref, limit: int) -> dict[Ref, Dependent]:
        """Those that are due, or else those that are unsettled. Each is so until it is settled."""
        resources = self.of(cluster)
        due = self._due.pop(cluster, None) or self._unsettled.pop(cluster, {})
        refs = list(islice(due, limit))
        if rest := dict.fromkeys(islice(due, limit, None)):
            self._due[cluster] = rest
        batch = {ref: resources[ref] for ref in refs if ref in resources}
        if batch:
            self._unsettled.setdefault(cluster, {}).update(dict.fromkeys(batch))
        return batch

    def settle(self, cluster: Ref, ref: Ref) -> None:
        unsettled = self._unsettled.get(cluster, {})
        unsettled.pop(ref, None)
        if not unsettled:
            self._unsettled.pop(cluster, None)

    def has_due(self, cluster: Ref) -> bool:
        return cluster in self._due

    def is_settled(self, cluster: Ref) -> bool:
        return cluster not in self._unsettled

    def _drop(self, ref: Ref) -> None:
        cluster = self._resources.pop(ref).cluster
        del self._by_cluster[cluster][ref]
        if not self._by_cluster[cluster]:
            del self._by_cluster[cluster]
        self.settle(cluster, ref)
        metrics.forget(ref)
        self._wake(cluster)


def _version(resource: Dependent) -> int:
    # The versions of one kind's objects are whole numbers that rise (KEP-5504).
    return int(resource.metadata.resource_version)


def _wishes(resource: Dependent) -> tuple[object, ...]:
    metadata = resource.metadata
    named = named_cluster(metadata, resource.spec.cluster_ref)
    return metadata.uid, metadata.generation, metadata.deleting, named
