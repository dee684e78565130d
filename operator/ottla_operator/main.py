"""`ottla-operator`: the process that the Helm chart runs."""

import asyncio
import logging
import signal
import socket
from contextlib import suppress
from typing import Annotated

import kopf
from cyclopts import App, Parameter, validators
from kubernetes.aio.client import ApiClient
from kubernetes.aio.config import ConfigException

from ottla import __version__
from ottla_operator import handlers, health, login, logs, metrics
from ottla_operator.api import Kubernetes
from ottla_operator.cluster.manifests import Installation
from ottla_operator.lease import Lease, LeaseLost
from ottla_operator.queue import RESYNC_S
from ottla_operator.resources.objects import LEASE, Ref
from ottla_operator.work import Work

logger = logging.getLogger(__name__)

LEASE_NAME = "ottla-operator"
_STOP_TIMEOUT_S = 2

main = App(name="ottla-operator", version=__version__)


@main.default
def run(
    *,
    image: str,
    namespace: str,
    watch_namespace: Annotated[tuple[str, ...], Parameter(negative="")] = (),
    http_host: str = "127.0.0.1",
    http_port: int = 8080,
    resync_seconds: Annotated[float, Parameter(validator=validators.Number(gte=1))] = RESYNC_S,
    log_format: logs.Format = "text",
    log_level: logs.Level = "info",
) -> None:
    """Reconcile Ottla's resources. Runs in a pod, with its service account.

    Parameters
    ----------
    image
        The image of a cluster that names none.
    namespace
        The namespace that this pod is in.
    watch_namespace
        A namespace to serve. Repeat it for several. Left out: all.
    http_host
        The address on which to serve /healthz and /metrics.
    http_port
        Their port.
    resync_seconds
        How often every resource is compared with the brokers.
    log_format
        Lines of text, or of JSON.
    log_level
        The least that is logged.
    """
    logs.configure(log_format, log_level)
    try:
        configuration = login.from_pod()
    except ConfigException as error:
        raise SystemExit(f"ottla-operator runs only in a Kubernetes pod: {error}") from None

    async def operate() -> None:
        _stop_on_signal()
        async with ApiClient(configuration) as client:
            api = Kubernetes(client)
            work = Work(api, Installation(image, namespace), watch_namespace, resync_seconds)
            lease = Lease(api, Ref(LEASE, namespace, LEASE_NAME), socket.gethostname())
            async with health.serve(http_host, http_port, work.is_stuck), lease.held():
                await _lead(work, client, watch_namespace)

    try:
        with suppress(asyncio.CancelledError):
            asyncio.run(operate())
    except LeaseLost as error:
        logger.error("stopping, since another replica may take over: %s", error)
        raise SystemExit(1) from None


async def _lead(work: Work, client: ApiClient, namespaces: tuple[str, ...]) -> None:
    logger.info("holding the Lease, and serving %s", ", ".join(namespaces) or "all namespaces")
    metrics.LEADER.set(1)
    # kopf looks for the CRDs once, as it starts.
    await work.load()
    # kopf.operator() would wait at its end for every task that began after it, ours included.
    watches = await kopf.spawn_tasks(
        registry=handlers.registry(work, client),
        settings=handlers.settings(),
        standalone=True,
        clusterwide=not namespaces,
        namespaces=namespaces,
    )
    working = asyncio.create_task(work.run())
    try:
        # One of kopf's tasks ends on SIGTERM.
        ended, _ = await asyncio.wait((working, *watches), return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in (working, *watches):
            task.cancel()
        await asyncio.wait((working, *watches), timeout=_STOP_TIMEOUT_S)
    for task in ended:
        task.result()


def _stop_on_signal() -> None:
    """For a replica that waits for the Lease. Once it leads, kopf takes the signals over."""
    task = asyncio.current_task()
    assert task is not None
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
