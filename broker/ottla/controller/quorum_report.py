"""The metadata quorum as its leader sees it, in the terms of Kafka's DescribeQuorum."""

from ottla.protocol.messages.describe_quorum import ReplicaState, ResponsePartitionData
from ottla.raft.node import RaftNode
from ottla.raft.roles import Leader


def describe_quorum(node: RaftNode, now_ms: int, wall_ms: int) -> ResponsePartitionData:
    """Kafka counts entries from 0 and tells where a log ends, which comes to our last index."""
    assert isinstance(node.role, Leader)

    def state_of(node_id: int, end_offset: int, heard_at_ms: int) -> ReplicaState:
        heard_ms = wall_ms - (now_ms - heard_at_ms)
        return ReplicaState(
            replica_id=node_id,
            log_end_offset=end_offset,
            last_fetch_timestamp=heard_ms,
            last_caught_up_timestamp=heard_ms if end_offset >= node.commit_index else -1,
        )

    known = {node.me: state_of(node.me.node_id, node.log.last_index, now_ms)} | {
        progress.replica: state_of(node_id, progress.durable_index, progress.heard_at_ms)
        for node_id, progress in sorted(node.role.progress.items())
        if progress.replica is not None
    }
    for voter in node.log.voting:
        known.setdefault(voter, ReplicaState(replica_id=voter.node_id, log_end_offset=-1))
    quorum = ResponsePartitionData(
        leader_id=node.me.node_id, leader_epoch=node.epoch, high_watermark=node.commit_index
    )
    for replica, state in sorted(known.items()):
        state.replica_directory_id = replica.disk_id
        (quorum.current_voters if replica in node.log.voting else quorum.observers).append(state)
    return quorum
