"""The records of `__consumer_offsets`, in Kafka's formats, so that its tools can read them."""

from ottla.groups.group import Group, GroupState
from ottla.groups.members import Member
from ottla.groups.offsets import CommittedOffset, TopicPartition
from ottla.protocol.messages.offsets_topic import (
    GroupMetadataKey,
    GroupMetadataValue,
    MemberMetadata,
    OffsetCommitKey,
    OffsetCommitValue,
)
from ottla.runtime import framing
from ottla.runtime.shards import KeyValue

OFFSET_VALUE_VERSION = 4  # The first with a topic id.
EXPIRING_OFFSET_VALUE_VERSION = 1  # The only one with a time of expiry.
GROUP_VALUE_VERSION = 3


def offset_record(group_id: str, partition: TopicPartition, committed: CommittedOffset) -> KeyValue:
    value = OffsetCommitValue(
        offset=committed.offset,
        leader_epoch=committed.leader_epoch,
        metadata=committed.metadata,
        commit_timestamp=committed.committed_at_ms,
        topic_id=committed.topic_id,
    )
    version = OFFSET_VALUE_VERSION
    if committed.expires_at_ms is not None:
        version, value.expire_timestamp = EXPIRING_OFFSET_VALUE_VERSION, committed.expires_at_ms
    return _offset_key(group_id, partition), framing.encode_value(value, version)


def offset_tombstone(group_id: str, partition: TopicPartition) -> KeyValue:
    return _offset_key(group_id, partition), None


def group_record(group: Group, wall_ms: int) -> KeyValue:
    """A generation with its assignment, or an empty group. Rebalances are never stored."""
    value = GroupMetadataValue(
        protocol_type=group.protocol_type,
        generation=group.generation,
        protocol=group.protocol_name,
        leader=group.leader_id or None,
        current_state_timestamp=wall_ms,
        members=[
            MemberMetadata(
                member_id=member.id,
                group_instance_id=member.instance_id,
                client_id=member.client_id,
                client_host=member.client_host,
                rebalance_timeout=member.rebalance_timeout_ms,
                session_timeout=member.session_timeout_ms,
                subscription=group.metadata_of(member),
                assignment=member.assignment,
            )
            for member in group.members
        ],
    )
    return _group_key(group.id), framing.encode_value(value, GROUP_VALUE_VERSION)


def group_tombstone(group_id: str) -> KeyValue:
    return _group_key(group_id), None


def decode_key(key: bytes | None) -> OffsetCommitKey | GroupMetadataKey | None:
    """None for any other type of record, which KIP-915 has a coordinator skip."""
    if key is None:
        return None
    key_type = framing.type_of_key(key)
    if key_type == OffsetCommitKey.RECORD_TYPE:
        return framing.decode_key(OffsetCommitKey, key)
    if key_type == GroupMetadataKey.RECORD_TYPE:
        return framing.decode_key(GroupMetadataKey, key)
    return None


def decode_offset(value: bytes) -> CommittedOffset:
    stored = framing.decode_value(OffsetCommitValue, value)
    return CommittedOffset(
        stored.topic_id,
        stored.offset,
        stored.leader_epoch,
        stored.metadata,
        stored.commit_timestamp,
        None if stored.expire_timestamp == -1 else stored.expire_timestamp,
    )


def decode_group(group_id: str, value: bytes) -> Group:
    stored = framing.decode_value(GroupMetadataValue, value)
    group = Group(
        id=group_id,
        state=GroupState.STABLE if stored.members else GroupState.EMPTY,
        generation=stored.generation,
        protocol_type=stored.protocol_type,
        protocol_name=stored.protocol,
        leader_id=stored.leader or "",
        emptied_at_ms=stored.current_state_timestamp,
    )
    for member in stored.members:
        group.members.add(
            Member(
                id=member.member_id,
                instance_id=member.group_instance_id,
                client_id=member.client_id,
                client_host=member.client_host,
                session_timeout_ms=member.session_timeout,
                rebalance_timeout_ms=member.rebalance_timeout,
                protocols={stored.protocol or "": member.subscription},
                assignment=member.assignment,
            )
        )
    return group


def _offset_key(group_id: str, partition: TopicPartition) -> bytes:
    key = OffsetCommitKey(group=group_id, topic=partition.topic, partition=partition.partition)
    return framing.encode_key(key)


def _group_key(group_id: str) -> bytes:
    return framing.encode_key(GroupMetadataKey(group=group_id))
