"""How a broker with an empty disk comes to belong to a cluster.

Only the lowest seed founds one, and only when every seed confirms that it holds none. A broker that
was given a cluster id never founds: if every disk is lost, the cluster must not come back empty.
"""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from uuid import UUID

from msgspec import Struct

from ottla.host import Host
from ottla.host.network import Address
from ottla.peers.connection import PeerConnection
from ottla.peers.wire import Message
from ottla.protocol.errors import ApiError
from ottla.raft.messages import Replica

logger = logging.getLogger(__name__)

PROBE_TIMEOUT_MS = 1000
PROBE_INTERVAL_MS = 100
COMPLAIN_EVERY_MS = 15_000


class Probe(Message, frozen=True):
    """Asks a broker which cluster it belongs to. Like a Hello, it is the same in every release."""


class Standing(Struct, array_like=True, frozen=True):
    node_id: int
    disk_id: UUID
    cluster_id: str | None  # Held on its disk, or given in its configuration.
    # For a broker that is about to recover a lost quorum.
    tip: tuple[int, int] | None = None  # Of its metadata log, once it has read that.
    controller_id: int | None = None
    recovering: bool = False


@dataclass(frozen=True)
class Join:
    cluster_id: str


@dataclass(frozen=True)
class Found:
    founders: list[Replica]


def decide(me: Standing, others: Mapping[int, Standing | None]) -> Join | Found | str:
    """What to do, given the other seeds' answers; or the reason to wait."""
    if me.cluster_id is not None:
        return Join(me.cluster_id)
    answers = [standing for standing in others.values() if standing is not None]
    clusters = sorted({seed.cluster_id for seed in answers if seed.cluster_id is not None})
    if len(clusters) > 1:
        return f"the seeds belong to different clusters: {', '.join(clusters)}"
    if clusters:
        return Join(clusters[0])
    if silent := [str(node_id) for node_id, standing in others.items() if standing is None]:
        return f"no answer from seed {', '.join(silent)}"
    if (lowest := min([me.node_id, *others])) != me.node_id:
        return f"seed {lowest} has not founded the cluster yet"
    return Found(sorted(Replica(seed.node_id, seed.disk_id) for seed in [me, *answers]))


async def find_cluster(host: Host, me: Standing, seeds: Mapping[int, Address]) -> Join | Found:
    others = {node_id: seeds[node_id] for node_id in sorted(seeds) if node_id != me.node_id}
    is_seed = not seeds or me.node_id in seeds
    verdict = decide(me, dict.fromkeys(others))
    complained_at_ms = host.clock.now_ms()
    while isinstance(verdict, str):
        verdict = decide(me, await probe_all(host, others))
        if isinstance(verdict, Found) and not is_seed:
            verdict = "no seed holds a cluster, and this broker is not a seed"
        if isinstance(verdict, str):
            if host.clock.now_ms() - complained_at_ms >= COMPLAIN_EVERY_MS:
                complained_at_ms = host.clock.now_ms()
                logger.warning("Waiting for a cluster: %s", verdict)
            await host.clock.sleep(PROBE_INTERVAL_MS)
    return verdict


async def probe_all(host: Host, addresses: Mapping[int, Address]) -> dict[int, Standing | None]:
    answers = await asyncio.gather(*(_probe(host, *each) for each in addresses.items()))
    return dict(zip(addresses, answers, strict=True))


async def _probe(host: Host, node_id: int, address: Address) -> Standing | None:
    try:
        async with host.clock.timeout(PROBE_TIMEOUT_MS):
            connection = await PeerConnection.open(host.network, address)
            try:
                standing: Standing = await connection.call(Probe(), Standing)
            finally:
                connection.close()
    except (OSError, ApiError):
        return None
    return standing if standing.node_id == node_id else None
