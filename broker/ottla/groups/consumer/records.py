"""A consumer group in `__consumer_offsets`, in Kafka's formats.

Two keys hold the epochs, and three more each member. Compaction leaves only the last value of each
key, so a group is put together from those alone, whatever their order.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ottla.groups.consumer.holding import Holding, by_topic
from ottla.groups.consumer.roster import Classic, Epochs, Member, Profile
from ottla.metadata.records import PartitionKey
from ottla.protocol.codec import M
from ottla.protocol.messages import consumer_group_records as stored
from ottla.protocol.schema import Message
from ottla.runtime import framing
from ottla.runtime.shards import KeyValue

_EPOCH = stored.ConsumerGroupMetadataKey
_ASSIGNMENT_EPOCH = stored.ConsumerGroupTargetAssignmentMetadataKey
_PROFILE = stored.ConsumerGroupMemberMetadataKey
_TARGET = stored.ConsumerGroupTargetAssignmentMemberKey
_HOLDING = stored.ConsumerGroupCurrentMemberAssignmentKey
_KEYS: dict[int, Any] = {
    key.RECORD_TYPE: key for key in (_EPOCH, _ASSIGNMENT_EPOCH, _PROFILE, _TARGET, _HOLDING)
}

_STABLE, _UNREVOKED, _UNRELEASED = range(3)


def epoch_records(group_id: str, old: Epochs | None, new: Epochs) -> Iterator[KeyValue]:
    if old is None or (old.group, old.topics_hash) != (new.group, new.topics_hash):
        epoch = stored.ConsumerGroupMetadataValue(epoch=new.group, metadata_hash=new.topics_hash)
        yield _record(_EPOCH(group_id=group_id), epoch)
    if old is None or (old.assignment, old.assigned_at_ms) != (new.assignment, new.assigned_at_ms):
        assignment = stored.ConsumerGroupTargetAssignmentMetadataValue(
            assignment_epoch=new.assignment, assignment_timestamp=new.assigned_at_ms
        )
        yield _record(_ASSIGNMENT_EPOCH(group_id=group_id), assignment)


def member_records(group_id: str, old: Member | None, new: Member) -> Iterator[KeyValue]:
    """Only the parts that differ."""
    if old is None or old.profile != new.profile:
        yield _record(_PROFILE(group_id=group_id, member_id=new.id), _stored_profile(new.profile))
    if old is None or old.target != new.target:
        target = stored.ConsumerGroupTargetAssignmentMemberValue(
            topic_partitions=[
                stored.TopicPartition(topic_id=topic_id, partitions=indexes)
                for topic_id, indexes in by_topic(new.target)
            ]
        )
        yield _record(_TARGET(group_id=group_id, member_id=new.id), target)
    if old is None or old.holding != new.holding:
        yield _record(_HOLDING(group_id=group_id, member_id=new.id), _stored_holding(new.holding))


def member_tombstones(group_id: str, member_id: str) -> list[KeyValue]:
    keys = (_HOLDING, _TARGET, _PROFILE)
    return [_record(key(group_id=group_id, member_id=member_id), None) for key in keys]


def epoch_tombstones(group_id: str) -> list[KeyValue]:
    return [_record(key(group_id=group_id), None) for key in (_ASSIGNMENT_EPOCH, _EPOCH)]


class Replay:
    """Keeps the last value of each key, and decodes only that."""

    def __init__(self) -> None:
        self._values: dict[bytes, bytes] = {}

    def take(self, key: bytes, value: bytes | None) -> None:
        if value is None:
            self._values.pop(key, None)
        elif framing.type_of_key(key) in _KEYS:
            self._values[key] = value

    def finish(self, restore: Callable[[str, Epochs, dict[str, Member]], None]) -> Iterator[None]:
        """Hand each group to `restore`, in short steps."""
        groups: dict[str, dict[tuple[int, str], bytes]] = {}
        while self._values:
            raw_key, value = self._values.popitem()
            kind = framing.type_of_key(raw_key)
            key = framing.decode_key(_KEYS[kind], raw_key)
            groups.setdefault(key.group_id, {})[kind, getattr(key, "member_id", "")] = value
            yield
        self._values = {}
        while groups:
            group_id, values = groups.popitem()
            epoch = _value(stored.ConsumerGroupMetadataValue, values.get((_EPOCH.RECORD_TYPE, "")))
            assignment = _value(
                stored.ConsumerGroupTargetAssignmentMetadataValue,
                values.get((_ASSIGNMENT_EPOCH.RECORD_TYPE, "")),
            )
            epochs = Epochs(
                epoch.epoch,
                epoch.metadata_hash,
                assignment.assignment_epoch,
                assignment.assignment_timestamp,
            )
            members = {}
            for member_id in sorted(each for kind, each in values if kind == _PROFILE.RECORD_TYPE):
                members[member_id] = _member(member_id, values)
                yield
            restore(group_id, epochs, members)
            yield


def _member(member_id: str, values: Mapping[tuple[int, str], bytes]) -> Member:
    said = _value(stored.ConsumerGroupMemberMetadataValue, values[_PROFILE.RECORD_TYPE, member_id])
    target = _value(
        stored.ConsumerGroupTargetAssignmentMemberValue,
        values.get((_TARGET.RECORD_TYPE, member_id)),
    )
    held = _value(
        stored.ConsumerGroupCurrentMemberAssignmentValue,
        values.get((_HOLDING.RECORD_TYPE, member_id)),
    )
    classic = None
    if joined := said.classic_member_metadata:
        protocols = tuple((each.name, each.metadata) for each in joined.supported_protocols)
        classic = Classic(joined.session_timeout_ms, protocols)
    return Member(
        member_id,
        Profile(
            said.instance_id,
            said.rack_id,
            said.client_id,
            said.client_host,
            said.rebalance_timeout_ms,
            frozenset(said.subscribed_topic_names),
            said.subscribed_topic_regex or "",
            said.server_assignor,
            classic,
        ),
        Holding(
            held.member_epoch,
            held.previous_member_epoch,
            _partitions(held.assigned_partitions, held.member_epoch),
            _partitions(held.partitions_pending_revocation, held.member_epoch),
            is_waiting=held.state == _UNRELEASED,
        ),
        frozenset(
            (topic.topic_id, index)
            for topic in target.topic_partitions
            for index in topic.partitions
        ),
    )


def _partitions(topics: list[stored.TopicPartitions], epoch: int) -> dict[PartitionKey, int]:
    return {
        (topic.topic_id, index): topic.assignment_epochs[at] if topic.assignment_epochs else epoch
        for topic in topics
        for at, index in enumerate(topic.partitions)
    }


def _stored_profile(profile: Profile) -> stored.ConsumerGroupMemberMetadataValue:
    classic = None
    if profile.classic is not None:
        classic = stored.ClassicMemberMetadata(
            session_timeout_ms=profile.classic.session_timeout_ms,
            supported_protocols=[
                stored.ClassicProtocol(name=name, metadata=metadata)
                for name, metadata in profile.classic.protocols
            ],
        )
    return stored.ConsumerGroupMemberMetadataValue(
        instance_id=profile.instance_id,
        rack_id=profile.rack_id,
        client_id=profile.client_id,
        client_host=profile.client_host,
        subscribed_topic_names=sorted(profile.topics),
        subscribed_topic_regex=profile.regex,
        rebalance_timeout_ms=profile.rebalance_timeout_ms,
        server_assignor=profile.assignor,
        classic_member_metadata=classic,
    )


def _stored_holding(holding: Holding) -> stored.ConsumerGroupCurrentMemberAssignmentValue:
    def listed(partitions: Mapping[PartitionKey, int]) -> list[stored.TopicPartitions]:
        return [
            stored.TopicPartitions(
                topic_id=topic_id,
                partitions=indexes,
                assignment_epochs=[partitions[topic_id, index] for index in indexes],
            )
            for topic_id, indexes in by_topic(partitions)
        ]

    return stored.ConsumerGroupCurrentMemberAssignmentValue(
        member_epoch=holding.epoch,
        previous_member_epoch=holding.previous_epoch,
        state=_UNREVOKED if holding.revoking else _UNRELEASED if holding.is_waiting else _STABLE,
        assigned_partitions=listed(holding.assigned),
        partitions_pending_revocation=listed(holding.revoking),
    )


def _record(key: Any, value: Message | None) -> KeyValue:
    return framing.encode_key(key), None if value is None else framing.encode_value(value, 0)


def _value(value_type: type[M], data: bytes | None) -> M:
    return value_type() if data is None else framing.decode_value(value_type, data)
