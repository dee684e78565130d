"""Gives an empty data directory its cluster, by joining one or founding one."""

import logging

from ottla.config import BrokerConfig
from ottla.controller.voters import voter_ids
from ottla.host import Host
from ottla.log.folder import uuid_to_text
from ottla.log.store import LogStore
from ottla.metadata.image import ClusterImage
from ottla.raft.founding import Found, Join, Standing, find_cluster
from ottla.raft.log import NO_SNAPSHOT, RaftLog
from ottla.raft.messages import Election, Replica, Snapshot, Voter
from ottla.raft.storage import RaftStorage

logger = logging.getLogger(__name__)


async def enter_cluster(
    config: BrokerConfig, host: Host, store: LogStore, storage: RaftStorage, me: Standing
) -> None:
    match await find_cluster(host, me, config.seeds):
        case Join(cluster_id):
            snapshot = NO_SNAPSHOT
        case Found(founders):
            cluster_id, snapshot = _new_cluster_id(host), _first_snapshot(config, founders)
            logger.info("Founding cluster %s with %d brokers", cluster_id, len(founders))
    # In this order: a directory that names a cluster but has no metadata log has lost it.
    await storage.create(Election(), RaftLog(snapshot, []))
    await store.join_cluster(cluster_id)


def _new_cluster_id(host: Host) -> str:
    """In Kafka's form, which avoids a leading dash so that an id cannot look like a flag."""
    while (text := uuid_to_text(host.new_uuid())).startswith("-"):
        pass
    return text


def _first_snapshot(config: BrokerConfig, founders: list[Replica]) -> Snapshot:
    image = ClusterImage(founder.node_id for founder in founders)
    voting = voter_ids(image.members, config.quorum_voters)
    voters = tuple(
        Voter(founder, config.seeds.get(founder.node_id))
        for founder in founders
        if founder.node_id in voting
    )
    return Snapshot(index=1, epoch=0, voters=voters, data=image.to_bytes())
