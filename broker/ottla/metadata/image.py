"""The state of the cluster after some prefix of the metadata log."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, assert_never
from uuid import UUID

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from ottla.config import BrokerConfig
from ottla.config.broker import BROKER_KEYS
from ottla.metadata.records import (
    Acl,
    AclChanged,
    BrokerChanged,
    BrokerFilled,
    BrokerRemoved,
    CredentialChanged,
    MetadataRecord,
    PartitionChanged,
    PartitionKey,
    PartitionsAdded,
    PartitionState,
    ProducerIdsAllocated,
    QuotaChanged,
    QuotaEntity,
    Refusals,
    Registration,
    RequestServed,
    ScramCredential,
    SettingsChanged,
    Subject,
    TopicCreated,
    TopicDeleted,
    encode,
)

DELETED_NAMES_KEPT = 10_000
SERVED_REQUESTS_KEPT = 256


class Topic(Struct):
    id: UUID
    name: str
    config: dict[str, str]
    partitions: list[PartitionState]
    request_id: UUID  # Of the request that created it.
    # Producers of a deleted topic of this name may carry on here, in the middle of their sequences.
    had_namesake: bool = False


class Snapshot(Struct, array_like=True):
    members: list[int]
    deleted_names: list[str]
    records: list[MetadataRecord]  # The shortest list that gives the rest.
    filling: list[int] = []
    last_epochs: dict[int, int] = {}


class ClusterImage:
    def __init__(self, founders: Iterable[int] = ()) -> None:
        # The cluster's size is its membership, never the number that happen to be alive.
        self.members = sorted(founders)
        self.brokers: dict[int, Registration] = {}
        self.draining: set[int] = set()
        self.filling: set[int] = set()  # They have yet to get their share of the replicas.
        self.last_epochs: dict[int, int] = {}  # Of removed brokers too, which may come back.
        self.topics: dict[str, Topic] = {}
        self.topics_by_id: dict[UUID, Topic] = {}
        self.partition_count = 0
        self.next_producer_id = 0
        self.deleted_names: dict[str, None] = {}  # The latest last.
        self.settings: dict[tuple[Subject, str], dict[str, str]] = {}  # Of brokers and groups.
        self.acls: dict[Acl, None] = {}
        self.credentials: dict[tuple[str, int], ScramCredential] = {}
        self.quotas: dict[QuotaEntity, dict[str, float]] = {}
        self.served: dict[UUID, Refusals] = {}  # The latest last.

    @property
    def staying(self) -> list[int]:
        return [node_id for node_id in self.members if node_id not in self.draining]

    @property
    def metadata_version(self) -> int:
        """The newest that every member reads, those that are down included."""
        known = (self.brokers.get(node_id) for node_id in self.members)
        return min((each.profile.metadata_version if each else 1 for each in known), default=1)

    def is_live(self, node_id: int) -> bool:
        return node_id in self.brokers and not self.brokers[node_id].fenced

    def rack_of(self, node_id: int) -> str | None:
        return self.brokers[node_id].profile.rack if node_id in self.brokers else None

    def partition(self, key: PartitionKey) -> PartitionState | None:
        topic = self.topics_by_id.get(key[0])
        if topic is None or not 0 <= key[1] < len(topic.partitions):
            return None
        return topic.partitions[key[1]]

    def partitions(self) -> Iterator[tuple[PartitionKey, PartitionState]]:
        for topic in self.topics.values():
            for index, state in enumerate(topic.partitions):
                yield (topic.id, index), state

    def settings_of(self, subject: Subject, name: str) -> Mapping[str, str]:
        if subject == Subject.TOPIC:
            return self.topics[name].config
        return self.settings.get((subject, name), {})

    def config_for(self, from_file: BrokerConfig) -> BrokerConfig:
        names = ("", str(from_file.node_id))
        return from_file.with_dynamic(*(self.settings_of(Subject.BROKER, name) for name in names))

    def apply(self, record: MetadataRecord) -> None:
        match record:
            case PartitionChanged(topic_id, index, state):
                partitions = self.topics_by_id[topic_id].partitions
                assert state.partition_epoch > partitions[index].partition_epoch
                partitions[index] = state
            case BrokerChanged(registration):
                self._register(registration)
            case BrokerFilled(node_id):
                self.filling.discard(node_id)
            case BrokerRemoved(node_id):
                self._set(Subject.BROKER, str(node_id), {})
                self.filling.discard(node_id)
                self.brokers.pop(node_id, None)
                self.members.remove(node_id)
                # A Register that is still on its way must not bring back a process that has gone.
                self.last_epochs[node_id] = self.last_epochs.get(node_id, 0) + 1
            case TopicCreated(topic_id, name, config, partitions, request_id, had_namesake):
                assert name not in self.topics
                self.deleted_names.pop(name, None)
                topic = Topic(topic_id, name, config, list(partitions), request_id, had_namesake)
                self.topics[name] = self.topics_by_id[topic_id] = topic
                self.partition_count += len(partitions)
            case PartitionsAdded(topic_id, partitions):
                self.topics_by_id[topic_id].partitions += partitions
                self.partition_count += len(partitions)
            case TopicDeleted(topic_id):
                topic = self.topics_by_id.pop(topic_id)
                del self.topics[topic.name]
                self.partition_count -= len(topic.partitions)
                _remember(self.deleted_names, topic.name, None, DELETED_NAMES_KEPT)
            case SettingsChanged(subject, name, values):
                self._set(subject, name, values)
            case ProducerIdsAllocated(next_id):
                self.next_producer_id = next_id
            case AclChanged(acl, present):
                _put(self.acls, acl, None, present)
            case CredentialChanged(user, mechanism, credential):
                _put(self.credentials, (user, mechanism), credential, credential is not None)
            case QuotaChanged(entity, quotas):
                _put(self.quotas, entity, quotas, bool(quotas))
            case RequestServed(request_id, refusals):
                _remember(self.served, request_id, refusals, SERVED_REQUESTS_KEPT)
            case _:
                assert_never(record)

    def to_bytes(self) -> bytes:
        records: list[MetadataRecord] = [
            *map(BrokerChanged, self.brokers.values()),
            *(TopicCreated(*astuple(topic)) for topic in self.topics.values()),
            *(SettingsChanged(*key, values) for key, values in self.settings.items()),
            ProducerIdsAllocated(self.next_producer_id),
            *(AclChanged(acl, True) for acl in self.acls),
            *(CredentialChanged(*key, each) for key, each in self.credentials.items()),
            *(QuotaChanged(*each) for each in self.quotas.items()),
            *(RequestServed(*each) for each in self.served.items()),
        ]
        names, filling = list(self.deleted_names), sorted(self.filling)
        return encode(Snapshot(self.members, names, records, filling, self.last_epochs))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        snapshot = msgspec.msgpack.decode(data, type=Snapshot)
        image = cls(snapshot.members)
        image.deleted_names = dict.fromkeys(snapshot.deleted_names)
        image.filling, image.last_epochs = set(snapshot.filling), snapshot.last_epochs
        for record in snapshot.records:
            image.apply(record)
        return image

    def _register(self, registration: Registration) -> None:
        node_id = registration.profile.node_id
        self.brokers[node_id] = registration
        self.last_epochs[node_id] = registration.epoch
        if node_id not in self.members:
            self.members = sorted([*self.members, node_id])
            self.filling.add(node_id)

    def _set(self, subject: Subject, name: str, values: dict[str, str]) -> None:
        if subject == Subject.TOPIC:
            self.topics[name].config = values
            return
        _put(self.settings, (subject, name), values, bool(values))
        if subject != Subject.BROKER or not name:
            return
        if asks_to_drain(values):
            self.draining.add(int(name))
            self.filling.discard(int(name))
        elif int(name) in self.draining:
            self.draining.remove(int(name))
            self.filling.add(int(name))


def asks_to_drain(values: Mapping[str, str]) -> bool:
    return bool(BROKER_KEYS["ottla.drain"].read_from(values))


def _put(table: dict[Any, Any], key: object, value: object, present: bool) -> None:
    if present:
        table[key] = value
    else:
        table.pop(key, None)


def _remember(table: dict[Any, Any], key: object, value: object, at_most: int) -> None:
    table[key] = value
    if len(table) > at_most:
        del table[next(iter(table))]
