"""kopf's part: watch events say what to reconcile, and nothing more.

Only event handlers are used. kopf's other kinds put finalizers and annotations on the objects.
"""

from collections.abc import Callable, Coroutine
from typing import Any

import kopf
from kubernetes.aio.client import ApiClient

from ottla_operator import login
from ottla_operator.api import FIELD_MANAGER, PAGE_SIZE
from ottla_operator.catalog import Catalog, Dependent
from ottla_operator.cluster.names import CHILD_KINDS, CLUSTER_LABEL
from ottla_operator.resources.objects import (
    CLAIM,
    KAFKA_CLUSTER,
    KAFKA_TOPIC,
    KAFKA_USER,
    MANAGED_BY_LABEL,
    POD,
    SECRET,
    Kind,
    Ref,
)
from ottla_operator.work import Work

_WATCHED_CHILDREN = tuple(dict.fromkeys((*CHILD_KINDS, CLAIM, POD, SECRET)))
_WATCH_TIMEOUT_S = 600
_SILENCE_MARGIN_S = 60


def settings() -> kopf.OperatorSettings:
    result = kopf.OperatorSettings()
    # Neither is needed, and each would need rights of its own.
    result.posting.enabled = False
    result.scanning.disabled = True
    result.watching.server_timeout = _WATCH_TIMEOUT_S
    # A connection that died in silence never brings the server's end of the watch.
    result.watching.client_timeout = _WATCH_TIMEOUT_S + _SILENCE_MARGIN_S
    # Or each new watch would begin by fetching every object in one reply.
    result.watching.chunk_size = PAGE_SIZE
    # kopf keeps a task for each object this long after its last event.
    result.queueing.idle_timeout = 0.1
    for kind in _WATCHED_CHILDREN:
        # A KafkaUser's Secret belongs to no cluster.
        label = f"{MANAGED_BY_LABEL}={FIELD_MANAGER}" if kind == SECRET else CLUSTER_LABEL
        result.watching.label_selectors[_selector(kind)] = label
    return result


def registry(work: Work, client: ApiClient) -> kopf.OperatorRegistry:
    result = kopf.OperatorRegistry()

    async def on_login(**given: Any) -> kopf.ConnectionInfo | None:
        return login.for_watches(client, **given)

    async def on_cluster(body: kopf.Body, type: str | None, **_: Any) -> None:
        work.note_cluster(Ref.of(KAFKA_CLUSTER, body), None if type == "DELETED" else dict(body))

    async def on_child(body: kopf.Body, **_: Any) -> None:
        metadata = body["metadata"]
        if cluster := metadata.get("labels", {}).get(CLUSTER_LABEL):
            work.clusters.add(Ref(KAFKA_CLUSTER, metadata["namespace"], cluster))
        elif body["kind"] == SECRET.name:
            work.users.look_at(Ref.of(KAFKA_USER, body))

    kopf.on.login(registry=result)(on_login)
    kopf.on.event(*_selector(KAFKA_CLUSTER), registry=result)(on_cluster)
    kopf.on.event(*_selector(KAFKA_TOPIC), id="topics", registry=result)(_feeding(work.topics))
    kopf.on.event(*_selector(KAFKA_USER), id="users", registry=result)(_feeding(work.users))
    for kind in _WATCHED_CHILDREN:
        kopf.on.event(*_selector(kind), id=kind.plural, registry=result)(on_child)
    return result


def _feeding(catalog: Catalog[Dependent]) -> Callable[..., Coroutine[None, None, None]]:
    async def on_event(body: kopf.Body, type: str | None, **_: Any) -> None:
        if type == "DELETED":
            catalog.note_gone(Ref.of(catalog.kind, body), body["metadata"]["uid"])
        else:
            catalog.note(dict(body))

    return on_event


def _selector(kind: Kind) -> tuple[str, str]:
    return kind.api_version, kind.plural
