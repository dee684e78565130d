"""Creating, growing and deleting topics, and deleting their oldest records."""

from collections.abc import Callable, Collection, Iterable, Mapping
from uuid import UUID

from msgspec.structs import replace

from ottla.config import BrokerConfig, ConfigError
from ottla.controller.partitions import after_move, with_min_isr
from ottla.controller.placement import Site, place
from ottla.controller.settings import checked_topic_settings
from ottla.metadata.changes import AddPartitions
from ottla.metadata.image import ClusterImage, Topic
from ottla.metadata.records import (
    MetadataRecord,
    PartitionChanged,
    PartitionKey,
    PartitionsAdded,
    PartitionState,
    TopicCreated,
    TopicDeleted,
)
from ottla.metadata.requests import NewStart, NewTopic
from ottla.metadata.topic_rules import (
    INTERNAL_TOPICS,
    KAFKA_METADATA_TOPIC,
    check_partitions_at_once,
    check_topic_name,
    collision_key,
    default_replication_factor,
)
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.replication.disk_faults import DiskFaults


class Topics:
    def __init__(
        self, config: Callable[[], BrokerConfig], image: ClusterImage, disk_faults: DiskFaults
    ) -> None:
        self._config = config
        self._image = image
        self._disk_faults = disk_faults
        self._names = {collision_key(name): name for name in image.topics}

    def apply(self, record: MetadataRecord) -> None:
        """Called before the image takes the record."""
        if isinstance(record, TopicCreated):
            self._names[collision_key(record.name)] = record.name
        elif isinstance(record, TopicDeleted):
            del self._names[collision_key(self._image.topics_by_id[record.topic_id].name)]

    def check_request_size(self, topics: list[NewTopic]) -> None:
        check_partitions_at_once(sum(max(self._partition_count(topic), 0) for topic in topics))

    def check_growth(self, changes: Iterable[AddPartitions]) -> None:
        topics = self._image.topics
        check_partitions_at_once(
            sum(
                max(change.count - len(topics[change.topic].partitions), 0)
                for change in changes
                if change.topic in topics
            )
        )

    def create(self, topic: NewTopic, topic_id: UUID, request_id: UUID) -> TopicCreated:
        self._check_name(topic.name)
        try:
            values = checked_topic_settings(topic.name, topic.config)
        except ConfigError as error:
            raise ApiError(ErrorCode.INVALID_CONFIG, str(error)) from error
        factor = len(topic.assignment[0]) if topic.assignment else topic.replication_factor
        if factor is None:
            size = len(self._image.staying)
            factor = self._config().default_replication_factor or default_replication_factor(size)
        states = self._new_partitions(
            self._partition_count(topic), factor, topic.assignment, values
        )
        had_namesake = topic.name in self._image.deleted_names
        return TopicCreated(topic_id, topic.name, values, states, request_id, had_namesake)

    def add_partitions(self, change: AddPartitions) -> PartitionsAdded:
        if (topic := self._image.topics.get(change.topic)) is None:
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "There is no such topic.")
        if topic.name in INTERNAL_TOPICS:
            message = "More partitions would part every group or transaction from its state."
            raise ApiError(ErrorCode.INVALID_TOPIC_EXCEPTION, message)
        if (count := change.count - len(topic.partitions)) <= 0:
            message = f"Topic '{topic.name}' already has {len(topic.partitions)} partitions."
            raise ApiError(ErrorCode.INVALID_PARTITIONS, message)
        if change.assignment is not None and len(change.assignment) != count:
            message = f"The assignment must have the {count} new partitions."
            raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
        factor = len(topic.partitions[0].target)
        states = self._new_partitions(count, factor, change.assignment, topic.config)
        return PartitionsAdded(topic.id, states)

    def delete(self, topic_ids: list[UUID]) -> list[MetadataRecord]:
        known = self._image.topics_by_id
        return [
            TopicDeleted(topic_id) for topic_id in dict.fromkeys(topic_ids) if topic_id in known
        ]

    def raise_start(self, start: NewStart) -> list[MetadataRecord]:
        state = self._image.partition(start.key)
        if (
            not state
            or state.leader_epoch != start.leader_epoch
            or state.start_offset >= start.offset
        ):
            return []
        state = replace(state, start_offset=start.offset, partition_epoch=state.partition_epoch + 1)
        return [PartitionChanged(*start.key, state)]

    def follow_min_isr(self, topics: Iterable[Topic]) -> list[MetadataRecord]:
        records: list[MetadataRecord] = []
        for topic in topics:
            configured = self._min_isr(topic.config)
            records += (
                PartitionChanged(topic.id, index, with_min_isr(state, wanted))
                for index, state in enumerate(topic.partitions)
                if state.min_isr != (wanted := min(configured, len(state.origin)))
            )
        return records

    def end_moves(
        self, keys: Iterable[PartitionKey]
    ) -> tuple[list[MetadataRecord], dict[PartitionKey, int]]:
        """Also returns the successor of each leader that must hand over before its move ends."""
        records: list[MetadataRecord] = []
        successors: dict[PartitionKey, int] = {}
        for key in keys:
            if (state := self._image.partition(key)) is not None and state.move is not None:
                min_isr = self._min_isr(self._image.topics_by_id[key[0]].config)
                if (ended := after_move(state, min_isr)).leader != state.leader:
                    successors[key] = ended.leader
                elif ended is not state:
                    records.append(PartitionChanged(*key, ended))
        return records, successors

    def fault_in(self, replicas: list[int], kept: Collection[int] = ()) -> str | None:
        """What is wrong with the brokers that a person chose for one partition."""
        for node_id in replicas:
            if node_id not in self._image.members:
                return f"names broker {node_id}, which is not in the cluster"
            if node_id in self._image.draining and node_id not in kept:
                return f"names broker {node_id}, which is being drained"
        return "names a broker twice" if len(set(replicas)) != len(replicas) else None

    def _check_name(self, name: str) -> None:
        check_topic_name(name)
        if name == KAFKA_METADATA_TOPIC:
            raise ApiError(ErrorCode.INVALID_REQUEST, "Kafka reserves this name.")
        if name in self._image.topics:
            raise ApiError(ErrorCode.TOPIC_ALREADY_EXISTS, f"Topic '{name}' already exists.")
        if (other := self._names.get(collision_key(name))) is not None:
            message = f"Topic '{name}' collides with existing topic '{other}'."
            raise ApiError(ErrorCode.INVALID_TOPIC_EXCEPTION, message)

    def _partition_count(self, topic: NewTopic) -> int:
        if topic.assignment:
            return len(topic.assignment)
        return self._config().num_partitions if topic.partitions is None else topic.partitions

    def _min_isr(self, overrides: Mapping[str, str]) -> int:
        return self._config().topic_config(overrides).min_insync_replicas

    def _new_partitions(
        self,
        count: int,
        factor: int,
        assignment: list[list[int]] | None,
        overrides: Mapping[str, str],
    ) -> list[PartitionState]:
        limit = self._config().max_partitions
        if self._image.partition_count + count > limit:
            message = f"The cluster may hold at most {limit} partitions (ottla.max.partitions)."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)
        placed = self._checked(assignment, factor) if assignment else self._place(count, factor)
        min_isr = min(self._min_isr(overrides), factor)
        return [self._first_state(replicas, min_isr, bool(assignment)) for replicas in placed]

    def _place(self, count: int, factor: int) -> list[tuple[int, ...]]:
        image = self._image
        sites = [Site(node, image.rack_of(node), image.is_live(node)) for node in image.staying]
        if not 0 < factor <= len(sites):
            message = (
                f"The replication factor must be from 1 to {len(sites)}, the number of brokers."
            )
            raise ApiError(ErrorCode.INVALID_REPLICATION_FACTOR, message)
        if count <= 0:
            raise ApiError(ErrorCode.INVALID_PARTITIONS, "A topic needs at least one partition.")
        if not any(site.live for site in sites):
            raise ApiError(ErrorCode.INVALID_REPLICATION_FACTOR, "Every broker is fenced.")
        return place(sites, count, factor, turn=image.partition_count)

    def _checked(self, assignment: list[list[int]], factor: int) -> list[tuple[int, ...]]:
        for index, replicas in enumerate(assignment):
            if problem := self.fault_in(replicas):
                pass
            elif not any(map(self._image.is_live, replicas)):
                problem = "names no live broker"
            elif len(replicas) != factor:
                problem = "has another number of replicas than the topic's first partition"
            else:
                continue
            message = f"Entry {index} of the assignment {problem}."
            raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
        return [tuple(replicas) for replicas in assignment]

    def _first_state(self, replicas: tuple[int, ...], min_isr: int, pinned: bool) -> PartitionState:
        live = tuple(filter(self._image.is_live, replicas))
        # A leader whose disk hangs might never open the log, and so never hand it over.
        isr = tuple(node for node in live if not self._disk_faults.of(node)) or live
        # Nothing commits below the minimum, so even an absent replica holds all that has.
        eligible = tuple(node for node in replicas if node not in isr and len(isr) < min_isr)
        return PartitionState(replicas, isr[0], isr, min_isr, eligible, pinned=pinned)
