"""Committed offsets: each group's position in each partition."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import NamedTuple, TypeVar
from uuid import UUID

from msgspec import Struct

from ottla.groups.packed_offsets import PackedOffsets

# A row's key is its topic's number, followed by this many bits for the partition.
_INDEX_BITS = 32
_INDEX_BIAS = 1 << 31  # A partition's index is signed, and keys must not reach another topic's.
_END_KEY = 1 << 63
PAGE_OFFSETS = 500
# A request that commits or deletes more does so in parts, and the loop serves others in between.
OFFSETS_PER_STEP = 4000

K = TypeVar("K")


class TopicPartition(NamedTuple):
    topic: str
    partition: int


class CommittedOffset(NamedTuple):
    topic_id: UUID  # Tells the topic from an earlier or later one of the same name.
    offset: int
    leader_epoch: int
    metadata: str
    committed_at_ms: int = 0
    expires_at_ms: int | None = None  # OffsetCommit 2 to 4 can choose the retention.


Offsets = dict[TopicPartition, CommittedOffset]

# What open transactions wrote for one partition, by producer id, in the order of the log. None
# stands for an offset that a later record has overtaken.
Pending = dict[int, CommittedOffset | None]


class StoredTopic(Struct, gc=False, eq=False):
    """A topic in which groups have committed offsets. Once deleted, it may have a namesake."""

    name: str
    id: UUID
    number: int
    group_ids: dict[str, None]

    def key(self, index: int) -> int:
        return (self.number << _INDEX_BITS) + _INDEX_BIAS + index

    @property
    def key_range(self) -> tuple[int, int]:
        return self.number << _INDEX_BITS, (self.number + 1) << _INDEX_BITS


class OffsetStore:
    """Of two records for one partition the later in the log counts, whichever commits first.

    Compaction knows no other order, so any other rule would let it change a group's position.
    """

    def __init__(self) -> None:
        self._committed: dict[str, PackedOffsets] = {}
        self._numbers = count()
        self._topics: dict[int, StoredTopic] = {}  # By number.
        self._topics_by_name: dict[str, tuple[StoredTopic, ...]] = {}
        # Many share the id 0, since a record with a time of expiry has no room for an id.
        self._topics_by_id: dict[int, tuple[StoredTopic, ...]] = {}
        self._pending: dict[str, dict[TopicPartition, Pending]] = {}
        self._written_by: dict[int, dict[tuple[str, TopicPartition], None]] = {}

    def __contains__(self, group_id: str) -> bool:
        return group_id in self._committed or group_id in self._pending

    def group_ids(self) -> list[str]:
        """A group may be named twice."""
        return [*self._committed, *self._pending]

    def has(self, group_id: str, partition: TopicPartition) -> bool:
        """Whether there is an offset, committed or not."""
        return partition in self.pending(group_id) or self.get(group_id, partition) is not None

    def topics_with_id(self, topic_id: UUID) -> tuple[StoredTopic, ...]:
        return self._topics_by_id.get(topic_id.int, ())

    def pages(self, group_id: str, topic: StoredTopic | None = None) -> Iterator[Offsets]:
        """The group's committed offsets, topic by topic. The store may change between two pages."""
        start_key, end_key = (0, _END_KEY) if topic is None else topic.key_range
        while packed := self._committed.get(group_id):
            page: Offsets = {}
            for key, row in packed.between(start_key, end_key, PAGE_OFFSETS):
                topic = self._topics[key >> _INDEX_BITS]
                partition = TopicPartition(topic.name, key - topic.key(0))
                page[partition] = CommittedOffset(topic.id, *row)
                start_key = key + 1
            is_last = len(page) < PAGE_OFFSETS
            yield page
            if is_last:
                return

    def committed(self, group_id: str) -> Offsets:
        return {key: each for page in self.pages(group_id) for key, each in page.items()}

    def get(self, group_id: str, partition: TopicPartition) -> CommittedOffset | None:
        if packed := self._committed.get(group_id):
            for topic in self._topics_by_name.get(partition.topic, ()):
                key = topic.key(partition.partition)
                for _, row in packed.between(key, key + 1, 1):
                    return CommittedOffset(topic.id, *row)
        return None

    def may_expire(self, group_id: str, committed_by_ms: int) -> bool:
        """False if every offset was committed later, and none has a retention of its own."""
        packed = self._committed.get(group_id)
        return packed is not None and (
            packed.may_expire_early or packed.oldest_commit_ms() <= committed_by_ms
        )

    def pending(self, group_id: str) -> Mapping[TopicPartition, Pending]:
        return self._pending.get(group_id, {})

    def set(self, group_id: str, partition: TopicPartition, committed: CommittedOffset) -> None:
        self._store(group_id, partition, committed)
        if group_id in self._pending and (pending := self._pending[group_id].get(partition)):
            pending.update(dict.fromkeys(pending))

    def delete(self, group_id: str, partition: TopicPartition) -> None:
        if packed := self._committed.get(group_id):
            for topic in self._topics_by_name.get(partition.topic, ()):
                self._remove(packed, topic, partition.partition)
            if not packed:
                del self._committed[group_id]
        if partition in self.pending(group_id):
            self._drop_pending(group_id, partition)

    def propose(
        self, producer_id: int, group_id: str, partition: TopicPartition, offset: CommittedOffset
    ) -> None:
        pending = self._pending.setdefault(group_id, {}).setdefault(partition, {})
        pending.pop(producer_id, None)
        pending[producer_id] = offset
        self._written_by.setdefault(producer_id, {})[group_id, partition] = None

    def end_transaction(self, producer_id: int, committed: bool) -> list[str]:
        """Returns the groups that the transaction wrote to."""
        written = self._written_by.pop(producer_id, {})
        for group_id, partition in written:
            pending = self.pending(group_id).get(partition, {})
            if producer_id not in pending:
                continue  # The offset was deleted meanwhile.
            if committed and (offset := pending[producer_id]):
                self._store(group_id, partition, offset)
                writers = list(pending)
                pending.update(dict.fromkeys(writers[: writers.index(producer_id)]))
            del pending[producer_id]
            if not pending:
                self._drop_pending(group_id, partition)
        return list(dict.fromkeys(group_id for group_id, _ in written))

    def _store(self, group_id: str, partition: TopicPartition, committed: CommittedOffset) -> None:
        if (packed := self._committed.get(group_id)) is None:
            packed = self._committed[group_id] = PackedOffsets(group_id)
        name, index = partition
        topic = None
        for namesake in self._topics_by_name.get(name, ()):
            if namesake.id.int == committed.topic_id.int:
                topic = namesake
            else:
                self._remove(packed, namesake, index)
        if topic is None:
            topic = StoredTopic(name, committed.topic_id, next(self._numbers), {})
            self._topics[topic.number] = topic
            self._topics_by_name[name] = (*self._topics_by_name.get(name, ()), topic)
            self._topics_by_id[topic.id.int] = (*self.topics_with_id(topic.id), topic)
        topic.group_ids[packed.group_id] = None  # Not `group_id`, which is another copy of it.
        packed.set(topic.key(index), committed[1:])

    def _remove(self, packed: PackedOffsets, topic: StoredTopic, index: int) -> None:
        if packed.group_id not in topic.group_ids:
            return
        packed.delete(topic.key(index))
        start_key, end_key = topic.key_range
        if (key := packed.first_key_from(start_key)) is None or key >= end_key:
            del topic.group_ids[packed.group_id]
        if not topic.group_ids:
            del self._topics[topic.number]
            _unlist(self._topics_by_name, topic.name, topic)
            _unlist(self._topics_by_id, topic.id.int, topic)

    def _drop_pending(self, group_id: str, partition: TopicPartition) -> None:
        del self._pending[group_id][partition]
        if not self._pending[group_id]:
            del self._pending[group_id]


def _unlist(index: dict[K, tuple[StoredTopic, ...]], key: K, topic: StoredTopic) -> None:
    if others := tuple(each for each in index[key] if each is not topic):
        index[key] = others
    else:
        del index[key]
