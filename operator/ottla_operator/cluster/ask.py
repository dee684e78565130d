"""What a pass asks of the brokers themselves."""

import asyncio
from collections.abc import Sequence

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from ottla.client.admin import Admin, ConfigResource, Partition
from ottla.client.security import ClientSecurity
from ottla.host.network import Address
from ottla.protocol.errors import ApiError
from ottla_operator.cluster.brokers import TIMEOUT_MS, connect, connect_to_any
from ottla_operator.cluster.names import ADMIN_PORT, HTTP_PORT, Names
from ottla_operator.cluster.observed import Disk, Pod, Quorum, Unreachable

_PLACED_KEYS = ("advertised.listeners", "broker.rack")
_RAFT_METRICS = "kafka_server_raftmetrics_"


async def ask_quorum(
    names: Names, replicas: int, pods: Sequence[Pod], security: ClientSecurity
) -> Quorum | Unreachable:
    try:
        async with connect_to_any(names, pods, security, TIMEOUT_MS) as admin:
            return await describe_quorum(admin, replicas)
    except (OSError, ApiError) as error:
        waiting = [pod.node_id for pod in pods if pod.started and not pod.ready]
        disks = await asyncio.gather(*(ask_disk(names.pod_address(i, HTTP_PORT)) for i in waiting))
        told = {node_id: disk for node_id, disk in zip(waiting, disks, strict=True) if disk}
        return Unreachable(str(error), told)


async def ask_disk(address: Address) -> Disk | None:
    """Its metrics tell, for a broker that has found no controller answers nothing else."""
    url, timeout = f"http://{address}/metrics", aiohttp.ClientTimeout(total=TIMEOUT_MS / 1000)
    try:
        async with aiohttp.request("GET", url, timeout=timeout, allow_redirects=False) as response:
            page = await response.text()
        # The whole page can be long, and parsing is slow.
        lines = "\n".join(line for line in page.splitlines() if line.startswith(_RAFT_METRICS))
        samples = {
            family.name.removeprefix(_RAFT_METRICS): family.samples[0]
            for family in text_string_to_metric_families(lines)
        }
        return Disk(
            has_metadata=samples["log_end_offset"].value > 0,
            votes=samples["current_state"].labels["current_state"] != "observer",
        )
    except (aiohttp.ClientError, TimeoutError, KeyError, ValueError):
        return None


async def describe_quorum(admin: Admin, replicas: int) -> Quorum:
    standing = await admin.describe_brokers()
    cluster = await admin.describe_cluster()
    settings = await admin.describe_config(ConfigResource.cluster())
    will_drain = any(b.broker_id >= replicas and not b.draining for b in standing.brokers)
    return Quorum(
        cluster.cluster_id,
        standing.controller_id,
        {each.broker_id: each for each in standing.brokers},
        {key: setting.value for key, setting in settings.items()},
        await _widest_topic(admin) if will_drain else None,
    )


async def _widest_topic(admin: Admin) -> tuple[int, str] | None:
    topics, moves = await admin.describe_topics(), await admin.list_reassignments()
    widths = []
    for topic in topics.values():
        for partition in () if topic.internal else topic.partitions:
            # During a move, a partition lists its old replicas and its new ones together.
            move = moves.get(Partition(topic.name, partition.partition))
            widths.append((len(move.target if move else partition.replicas), topic.name))
    return max(widths, default=None)


async def running_settings(
    names: Names, pods: Sequence[Pod], security: ClientSecurity
) -> dict[int, dict[str, str | None]] | Unreachable:
    """The rack and the addresses that each broker started with.

    Endpoints and DNS follow Ready pods at their own pace, so this goes the way that a client would.
    """
    wanted = [ConfigResource.broker(pod.node_id) for pod in pods]
    try:
        async with connect([names.bootstrap_address(ADMIN_PORT)], security, TIMEOUT_MS) as admin:
            # One at a time, so that the first that cannot be reached ends the wait.
            configs = [await admin.describe_config(resource) for resource in wanted]
    except (OSError, ApiError) as error:
        return Unreachable(str(error))
    return {
        pod.node_id: {key: config[key].value for key in _PLACED_KEYS}
        for pod, config in zip(pods, configs, strict=True)
    }


async def is_routed(address: Address) -> bool:
    """A broker takes no notice of a connection on which nothing is sent."""
    try:
        async with asyncio.timeout(TIMEOUT_MS / 1000):
            _, writer = await asyncio.open_connection(address.host, address.port)
    except OSError:
        return False
    writer.close()
    return True
