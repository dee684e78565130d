"""Carrying out what the planners decide: the claims, the membership, the settings and a restart."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus

from ottla.client.admin import Admin, ConfigResource
from ottla.client.security import ClientSecurity
from ottla_operator.api import Kubernetes, KubernetesError
from ottla_operator.cluster.brokers import TIMEOUT_MS, connect_to_any
from ottla_operator.cluster.names import LISTENER_LABEL, Names
from ottla_operator.cluster.observed import FILES_ANNOTATION, MEMBER_ANNOTATION, Observed, Pod
from ottla_operator.cluster.roll import Restart
from ottla_operator.cluster.scale import Scaling
from ottla_operator.cluster.volumes import claims_to_grow, marks_to_change
from ottla_operator.reporting import record_event
from ottla_operator.resources.cluster import KafkaCluster
from ottla_operator.resources.conditions import SOON_S, Waiting
from ottla_operator.resources.objects import KAFKA_CLUSTER, Manifest, Ref

_TOPICS_NAMED = 20


@dataclass(frozen=True)
class Actions:
    api: Kubernetes
    cluster: KafkaCluster

    @property
    def names(self) -> Names:
        return Names.of(self.cluster)

    async def announce(self, reason: str, message: str, *, warning: bool = False) -> None:
        ref = Ref(KAFKA_CLUSTER, self.names.namespace, self.names.cluster)
        await record_event(self.api, ref, self.cluster.metadata, reason, message, warning=warning)

    async def refresh_files(self, pods: Sequence[Pod], files: str) -> None:
        """A kubelet updates a pod's files every minute or so, and at once when the pod changes."""
        for pod in pods:
            if pod.files != files and pod.node is not None and not pod.terminating:
                changes = {"metadata": {"annotations": {FILES_ANNOTATION: files}}}
                await self.api.patch(self.names.pod(pod.node_id), changes)

    async def mark_claims(self, observed: Observed) -> None:
        for node_id, mark in marks_to_change(observed).items():
            # With the uid, the patch fails on a claim that has been replaced by an empty one.
            metadata = {
                "uid": observed.claims[node_id].uid,
                "annotations": {MEMBER_ANNOTATION: mark},
            }
            await self.api.patch(self.names.claim(node_id), {"metadata": metadata})

    async def grow_claims(self, brokers: int, observed: Observed) -> None:
        size = self.cluster.spec.storage.size
        for node_id in claims_to_grow(size, brokers, observed):
            ref = self.names.claim(node_id)
            await self.api.patch(ref, {"spec": {"resources": {"requests": {"storage": size}}}})
            await self.announce("ClaimGrown", f"asked for {size} for claim {ref.name}")

    async def remove_services(self, wanted: Mapping[Ref, Manifest], observed: Observed) -> None:
        """Those of a listener or a broker that has gone."""
        for ref, found in observed.children.items():
            metadata = found["metadata"]
            is_surplus = LISTENER_LABEL in metadata["labels"] and ref not in wanted
            if is_surplus and "deletionTimestamp" not in metadata:
                await self.api.delete(ref, metadata["uid"])

    async def change_members(
        self, scaling: Scaling, observed: Observed, security: ClientSecurity
    ) -> None:
        if not (scaling.drain or scaling.undrain or scaling.unregister):
            return
        async with self._admin(observed, security) as admin:
            for node_id in scaling.undrain:
                await admin.undrain_broker(node_id)
                await self.announce("DrainCancelled", f"broker {node_id} stays")
            for node_id in reversed(scaling.drain):
                await admin.drain_broker(node_id)
            for node_id in scaling.unregister:
                await admin.unregister_broker(node_id)
                claim = self.names.claim(node_id).name
                await self.announce("BrokerRemoved", f"broker {node_id} has left; {claim} is kept")

    async def change_settings(
        self, changes: Mapping[str, str | None], observed: Observed, security: ClientSecurity
    ) -> Waiting | None:
        if not changes:
            return None
        async with self._admin(observed, security) as admin:
            await admin.alter_config(ConfigResource.cluster(), changes)
        await self.announce("SettingsChanged", f"changed {', '.join(changes)} with no restart")
        return Waiting("Applying", "waiting for the brokers to take up their settings", SOON_S)

    async def restart(self, step: Restart) -> Waiting:
        pod, ref = step.pod, self.names.pod(step.pod.node_id)
        try:
            # An eviction counts against the budget, so a roll and a node's drain take turns.
            await (self.api.evict if pod.ready else self.api.delete)(ref, pod.uid)
        except KubernetesError as error:
            if error.status != HTTPStatus.TOO_MANY_REQUESTS:
                raise
            message = f"waiting for the disruption budget to let {pod.name} stop"
            return Waiting("BrokerNotReady", message, SOON_S)
        if step.exposed_topics:
            more = len(step.exposed_topics) - _TOPICS_NAMED
            topics = ", ".join(step.exposed_topics[:_TOPICS_NAMED])
            topics += f" and {more} more" if more > 0 else ""
            message = f"these have no replica to spare, and pause while {pod.name} restarts"
            await self.announce("TopicsExposed", f"{message}: {topics}", warning=True)
        return Waiting("Restarting", f"restarting pod {pod.name} to apply a change")

    @asynccontextmanager
    async def _admin(self, observed: Observed, security: ClientSecurity) -> AsyncIterator[Admin]:
        async with connect_to_any(self.names, observed.pods, security, TIMEOUT_MS) as admin:
            yield admin
