"""The operator's three queues, and which change wakes which. Nothing here knows of kopf."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from http import HTTPStatus
from itertools import product

from ottla_operator import metrics
from ottla_operator.api import Kubernetes, KubernetesError
from ottla_operator.catalog import Catalog
from ottla_operator.cluster.brokers import admin_for, client_access
from ottla_operator.cluster.manifests import Installation
from ottla_operator.cluster.reconcile import reconcile_cluster
from ottla_operator.queue import WorkQueue
from ottla_operator.resources.conditions import Verdict
from ottla_operator.resources.objects import (
    KAFKA_CLUSTER,
    KAFKA_TOPIC,
    KAFKA_USER,
    Kind,
    Manifest,
    Ref,
)
from ottla_operator.resources.topic import KafkaTopic
from ottla_operator.resources.user import KafkaUser
from ottla_operator.topics.reconcile import reconcile_topics
from ottla_operator.users.reconcile import reconcile_users

logger = logging.getLogger(__name__)

_WORKERS_PER_KIND = 8
_LOAD_RETRY_S = 2.0
# Resources that are applied together arrive one by one, so a batch waits a moment for the others.
_GATHERING_S = 0.05


class Work:
    """Every queue holds clusters: to reconcile one, or a batch of its topics, or of its users."""

    def __init__(
        self,
        api: Kubernetes,
        installation: Installation,
        namespaces: Sequence[str],
        resync_s: float,
    ) -> None:
        self._api = api
        self._installation = installation
        self._namespaces = namespaces or [""]
        self._resync_s = resync_s
        self._outlines: dict[Ref, object] = {}
        self.clusters = WorkQueue(KAFKA_CLUSTER, self._reconcile_cluster, resync_s)
        self._topic_queue = WorkQueue(KAFKA_TOPIC, self._reconcile_topics, resync_s)
        self._user_queue = WorkQueue(KAFKA_USER, self._reconcile_users, resync_s)
        self._queues = (self.clusters, self._topic_queue, self._user_queue)
        self.topics = Catalog(KAFKA_TOPIC, KafkaTopic, self._topic_queue.add)
        self.users = Catalog(KAFKA_USER, KafkaUser, self._user_queue.add)

    def is_stuck(self) -> bool:
        return any(queue.is_stuck() for queue in self._queues)

    def note_cluster(self, ref: Ref, manifest: Manifest | None) -> None:
        """A cluster has changed, or has gone (None)."""
        self.clusters.add(ref)
        outline = manifest and _outline(manifest)
        changed = self._outlines.pop(ref, None) != outline
        if outline:
            self._outlines[ref] = outline
        for catalog, queue in ((self.topics, self._topic_queue), (self.users, self._user_queue)):
            if changed:
                catalog.look_at_all(ref)
            elif not catalog.is_settled(ref):
                queue.add(ref)

    async def load(self) -> None:
        """The first resource to be reconciled must already know of every rival for its name."""
        while not (await self._relist()):
            await asyncio.sleep(_LOAD_RETRY_S)

    async def run(self) -> None:
        """Until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for queue in self._queues:
                for _ in range(_WORKERS_PER_KIND):
                    tasks.create_task(queue.work())
            while True:
                await asyncio.sleep(self._resync_s)
                await self._relist()

    async def _relist(self) -> bool:
        """Whether every list could be had. A watch can miss events, or end for good."""
        lists: dict[Kind, Callable[[str], Awaitable[None]]] = {
            KAFKA_CLUSTER: self._relist_clusters,
            KAFKA_TOPIC: partial(self.topics.relist, self._api),
            KAFKA_USER: partial(self.users.relist, self._api),
        }
        complete = True
        for (kind, relist), namespace in product(lists.items(), self._namespaces):
            try:
                await relist(namespace)
            except KubernetesError as error:
                metrics.ERRORS.labels(kind.name).inc()
                logger.warning("%s cannot be listed: %s", kind.plural, error)
                # A deleted namespace takes our Role with it, and must not hold up the others.
                complete &= bool(namespace) and error.status == HTTPStatus.FORBIDDEN
        return complete

    async def _relist_clusters(self, namespace: str) -> None:
        async for manifest in self._api.each(KAFKA_CLUSTER, namespace):
            ref = Ref.of(KAFKA_CLUSTER, manifest)
            if ref not in self._outlines:
                self.note_cluster(ref, manifest)

    async def _reconcile_cluster(self, ref: Ref) -> Verdict | None:
        verdict = await reconcile_cluster(self._api, self._installation, ref)
        if verdict is None:
            metrics.forget(ref)
            self._outlines.pop(ref, None)
        else:
            metrics.note_verdict(ref, ref, verdict)
        return verdict

    async def _reconcile_topics(self, cluster: Ref) -> Verdict | None:
        await asyncio.sleep(_GATHERING_S)
        connect = partial(admin_for, self._api)
        return await reconcile_topics(self._api, connect, self.topics, cluster)

    async def _reconcile_users(self, cluster: Ref) -> Verdict | None:
        await asyncio.sleep(_GATHERING_S)
        connect, access = partial(admin_for, self._api), partial(client_access, self._api)
        return await reconcile_users(self._api, connect, access, self.users, cluster)


def _outline(cluster: Manifest) -> object:
    """All of a cluster that can change what a Ready topic or user needs."""
    metadata, status = cluster["metadata"], cluster.get("status", {})
    addresses = [(each["name"], each["bootstrapServers"]) for each in status.get("listeners", ())]
    return metadata["uid"], metadata["generation"], addresses, status.get("certificates")
