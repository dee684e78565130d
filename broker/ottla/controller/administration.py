"""Decides on what administrators ask for, one change at a time."""

from collections.abc import Callable, Collection, Sized
from functools import cached_property
from typing import assert_never

from ottla.config import BrokerConfig
from ottla.controller import settings
from ottla.controller.brokers import Brokers
from ottla.controller.leader_changes import LeaderChanges
from ottla.controller.loads import Loads
from ottla.controller.partitions import with_move
from ottla.controller.topics import Topics
from ottla.metadata import changes
from ottla.metadata.image import ClusterImage, asks_to_drain
from ottla.metadata.records import (
    NO_LEADER,
    AclChanged,
    BrokerRemoved,
    CredentialChanged,
    MetadataRecord,
    Move,
    PartitionChanged,
    PartitionKey,
    PartitionState,
    QuotaChanged,
    Subject,
)
from ottla.protocol.errors import ApiError, ErrorCode

# Of ACLs, of credentials, of quotas, and of groups with settings. Every broker holds them all.
MAX_ENTRIES = 100_000


class Administration:
    """For one request."""

    def __init__(
        self,
        config: Callable[[], BrokerConfig],
        image: ClusterImage,
        topics: Topics,
        brokers: Brokers,
        leader_changes: LeaderChanges,
        voter_ids: Collection[int],
    ) -> None:
        self._config = config
        self._image = image
        self._topics = topics
        self._brokers = brokers
        self._leader_changes = leader_changes
        self._voter_ids = voter_ids

    def decide(self, change: changes.Change) -> list[MetadataRecord]:
        """Raises ApiError."""
        image = self._image
        match change:
            case changes.AddPartitions():
                return [self._topics.add_partitions(change)]
            case changes.EditSettings():
                return self._edit_settings(change)
            case changes.Reassign():
                return self._reassign(change)
            case changes.Elect():
                return self._elect(change)
            case changes.Unregister(node_id):
                return self._unregister(node_id)
            case changes.EditAcl(acl, present):
                _check_room(image.acls, present and acl not in image.acls, "ACLs")
                return [] if present == (acl in image.acls) else [AclChanged(acl, present)]
            case changes.EditCredential(user, mechanism, credential):
                known = image.credentials.get((user, mechanism))
                if credential is None and not known:
                    raise ApiError(ErrorCode.RESOURCE_NOT_FOUND, "There is no such credential.")
                _check_room(image.credentials, not known, "credentials")
                return (
                    [] if credential == known else [CredentialChanged(user, mechanism, credential)]
                )
            case changes.EditQuotas(entity, edits):
                old = image.quotas.get(entity, {})
                new = {key: value for key, value in {**old, **edits}.items() if value is not None}
                _check_room(image.quotas, bool(new) and not old, "quotas")
                return [] if new == old else [QuotaChanged(entity, new)]
            case _:
                assert_never(change)

    @cached_property
    def _loads(self) -> Loads:
        return Loads(self._image)

    def _edit_settings(self, change: changes.EditSettings) -> list[MetadataRecord]:
        image = self._image
        record = settings.edited(self._config(), image, change)
        old = image.settings_of(change.subject, change.name)
        if record.values == old:
            return []
        _check_room(image.settings, change.subject == Subject.GROUP and not old, "groups' settings")
        records: list[MetadataRecord] = [record]
        if change.subject == Subject.BROKER and asks_to_drain(old) > asks_to_drain(record.values):
            records += (
                PartitionChanged(*key, with_move(state, Move(state.origin, state.origin)))
                for key, state in image.partitions()
                if _only_drains(state, int(change.name))
            )
        return records

    def _reassign(self, change: changes.Reassign) -> list[MetadataRecord]:
        key, state = self._partition(change.topic, change.index)
        if change.replicas is None:
            if state.move is None:
                raise ApiError(ErrorCode.NO_REASSIGNMENT_IN_PROGRESS)
            move = Move(state.origin, state.origin)
        else:
            if not change.may_change_factor and len(change.replicas) != len(state.target):
                message = f"The replication factor would change from {len(state.target)}."
                raise ApiError(ErrorCode.INVALID_REPLICATION_FACTOR, message)
            move = self._move_to(key, state, change.replicas)
        if state.move is None and move.target == state.replicas and state.pinned >= move.pins:
            return []
        moved = with_move(state, move)
        repeated = (moved.move, moved.replicas) == (state.move, state.replicas)
        return [] if repeated else [PartitionChanged(*key, moved)]

    def _move_to(self, key: PartitionKey, state: PartitionState, replicas: list[int]) -> Move:
        named = [node for node in replicas if node != changes.ANY_BROKER]
        if problem := self._topics.fault_in(named, kept=state.replicas) if replicas else "is empty":
            raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, f"The assignment {problem}.")
        # Even if it names a broker that is being drained, whose place nobody could then take.
        if len(replicas) > len(self._image.staying):
            message = f"There are only {len(self._image.staying)} brokers for the replicas."
            raise ApiError(ErrorCode.INVALID_REPLICATION_FACTOR, message)
        if named == replicas:
            return Move(state.origin, tuple(replicas), pins=True)
        seats = [None if node == changes.ANY_BROKER else node for node in replicas]
        target = self._loads.fill(key[0], state, seats)
        assert target is not None
        self._loads.shift(key[0], state.target, target)
        return Move(state.origin, target, paced=True)

    def _elect(self, change: changes.Elect) -> list[MetadataRecord]:
        key, state = self._partition(change.topic, change.index)
        if state.leader == state.replicas[0] or (change.unclean and state.leader != NO_LEADER):
            raise ApiError(ErrorCode.ELECTION_NOT_NEEDED)
        if change.unclean:
            state = self._brokers.settle(key, state, unclean=True)
            if state.leader == NO_LEADER:
                raise ApiError(ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE)
            return [PartitionChanged(*key, state)]
        if state.replicas[0] not in state.isr:
            raise ApiError(ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE)
        self._leader_changes.want(key, state.replicas[0])
        return []

    def _unregister(self, node_id: int) -> list[MetadataRecord]:
        image = self._image
        if node_id not in image.members:
            raise ApiError(ErrorCode.BROKER_ID_NOT_REGISTERED, f"There is no broker {node_id}.")
        if count := sum(node_id in state.replicas for _, state in image.partitions()):
            problem = f"holds {count} replicas: drain it first"
        elif node_id in self._voter_ids:
            problem = "is a voter: drain it first"
        elif image.is_live(node_id):
            problem = "is running: stop it first"
        else:
            if node_id not in image.draining:  # It may be what a drain was to move replicas to.
                settings.check_room_without(image, node_id)
            return [BrokerRemoved(node_id)]
        raise ApiError(ErrorCode.INVALID_REQUEST, f"Broker {node_id} {problem}.")

    def _partition(self, name: str, index: int) -> tuple[PartitionKey, PartitionState]:
        topic = self._image.topics.get(name)
        if topic is None or not 0 <= index < len(topic.partitions):
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "There is no such partition.")
        return (topic.id, index), topic.partitions[index]


def _only_drains(state: PartitionState, node_id: int) -> bool:
    """A move that also does what a person asked for has to go on."""
    return (
        state.move is not None
        and state.move.paced
        and not state.move.pins
        and len(state.target) == len(state.origin)
        and node_id in state.origin
        and node_id not in state.target
    )


def _check_room(table: Sized, grows: bool, what: str) -> None:
    if grows and len(table) >= MAX_ENTRIES:
        raise ApiError(ErrorCode.POLICY_VIOLATION, f"A cluster holds at most {MAX_ENTRIES} {what}.")
