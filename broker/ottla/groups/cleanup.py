"""Deleting offsets and groups: on request, when they expire, and when their topic is deleted.

What nobody waits for is done in steps, each over one page of one group's offsets.
"""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from uuid import UUID

from ottla.groups import records, retention
from ottla.groups.consumer.catalog import Catalog
from ottla.groups.consumer.protocol import ConsumerGroup
from ottla.groups.deadlines import Awaited, Now, Wait
from ottla.groups.offsets import OFFSETS_PER_STEP, OffsetStore, StoredTopic, TopicPartition
from ottla.groups.rebalance import Context
from ottla.groups.registry import AnyGroup, Registry, VacantClassicGroup
from ottla.protocol import NO_UUID
from ottla.protocol.errors import ApiError

# A group with any number of offsets can be deleted, a batch of this size at a time.
TOMBSTONE_BATCH_BYTES = 256 << 10
LOOKAHEAD_GROUPS = 100

_NEXT_STEP = Wait("", Awaited.CLEANUP)


class CheckQueue:
    """Groups that all wait for the same interval, and so come due in the order of arrival."""

    def __init__(self, interval_ms: int) -> None:
        self._interval_ms = interval_ms
        self._due_ms: dict[str, int] = {}
        # The first entries, reversed. Finding a dict's first entry passes all that were deleted.
        self._front: list[tuple[str, int]] = []

    def keep_if(self, is_needed: bool, group_id: str, now: Now) -> None:
        """A group that is in the queue already keeps its time."""
        if not is_needed:
            self._due_ms.pop(group_id, None)
        elif group_id not in self._due_ms:
            self._due_ms[group_id] = now.ms + self._interval_ms

    def next_due_ms(self) -> int | None:
        while self._due_ms:
            if not self._front:
                self._front = list(islice(self._due_ms.items(), LOOKAHEAD_GROUPS))[::-1]
            group_id, due_ms = self._front[-1]
            if self._due_ms.get(group_id) == due_ms:
                return due_ms
            self._front.pop()
        return None

    def pop_due(self, now: Now) -> str | None:
        if (due_ms := self.next_due_ms()) is None or due_ms > now.ms:
            return None
        group_id, _ = self._front.pop()
        del self._due_ms[group_id]
        return group_id


class Cleanup:
    def __init__(
        self, context: Context, catalog: Catalog, groups: Registry, offsets: OffsetStore
    ) -> None:
        self._append = context.append
        self._deadlines = context.deadlines
        self._retention_ms = context.config.offsets_retention_minutes * 60_000
        self._catalog = catalog
        self._groups = groups
        self._offsets = offsets
        self._unused = CheckQueue(context.config.offsets_retention_check_interval_ms)
        self._with_offsets = CheckQueue(context.config.offsets_retention_check_interval_ms)
        self._jobs: deque[Iterator[None]] = deque()
        self._now = Now(0, 0)  # Of the current step.

    def review(self, group_id: str, now: Now) -> None:
        """A group with neither members nor offsets is shown as empty for a while, then deleted."""
        vacant, has_offsets = self._groups.close(group_id), group_id in self._offsets
        is_unused = vacant is not None and not has_offsets
        if is_unused and isinstance(vacant, VacantClassicGroup) and vacant.epoch == 0:
            self._groups.remove(group_id)  # It never had a member, so nothing of it is stored.
            is_unused = False
        self._unused.keep_if(is_unused, group_id, now)
        self._with_offsets.keep_if(has_offsets, group_id, now)
        self._plan_next_step(now)

    def delete_offsets(self, group_id: str, partitions: Iterable[TopicPartition]) -> None:
        doomed = list(partitions)
        record_bytes = len(group_id.encode()) + 300  # With the longest name of a topic.
        step = TOMBSTONE_BATCH_BYTES // record_bytes
        for batch in (doomed[start : start + step] for start in range(0, len(doomed), step)):
            self._append([records.offset_tombstone(group_id, each) for each in batch])
            for partition in batch:
                self._offsets.delete(group_id, partition)

    def delete_group(self, group: AnyGroup) -> bool:
        """With its offsets, committed or not. False if they take another step."""
        committed = chain.from_iterable(self._offsets.pages(group.id))
        stored = chain(self._offsets.pending(group.id), committed)
        self.delete_offsets(group.id, islice(stored, OFFSETS_PER_STEP))
        if group.id in self._offsets:
            return False
        if isinstance(group, ConsumerGroup):
            group.steps.dissolve()
        else:
            self._append([records.group_tombstone(group.id)])
            group.rebalancer.dissolve()
        self._groups.remove(group.id)
        return True

    def on_topics_deleted(self, topic_ids: Collection[UUID], now: Now) -> None:
        """What this misses is never shown, for its topic id, and expires like any other offset."""
        for topic_id in (*topic_ids, NO_UUID):
            if topics := self._offsets.topics_with_id(topic_id):
                self._jobs.append(self._purge(topics))
        self._plan_next_step(now)

    def step(self, now: Now) -> None:
        self._now = now
        for queue in (self._unused, self._with_offsets):
            if not self._jobs and (group_id := queue.pop_due(now)) is not None:
                self._jobs.append(self._expire(group_id))
        if self._jobs:
            try:
                next(self._jobs[0])
            except StopIteration:
                self._jobs.popleft()
        self._plan_next_step(now)

    def stop(self) -> None:
        self._jobs.clear()  # They refer to this object, which would keep all offsets in memory.

    def _expire(self, group_id: str) -> Iterator[None]:
        offsets, retention_ms = self._offsets, self._retention_ms
        with suppress(ApiError):  # What stays is checked again.
            if offsets.may_expire(group_id, self._now.wall_ms - retention_ms):
                for page in offsets.pages(group_id):
                    if (group := self._groups.get(group_id)) is not None:
                        old = retention.expired_offsets(
                            group, page, retention_ms, self._now.wall_ms
                        )
                        self._delete_settled(group_id, old)
                    yield
            group = None if group_id in offsets else self._groups.get(group_id)
            if group is not None and group.is_vacant:
                self.delete_group(group)
        self.review(group_id, self._now)

    def _purge(self, topics: Iterable[StoredTopic]) -> Iterator[None]:
        for topic in topics:
            for group_id in list(topic.group_ids) if self._is_deleted(topic) else ():
                for page in self._offsets.pages(group_id, topic):
                    with suppress(ApiError):
                        self._delete_settled(group_id, page if self._is_deleted(topic) else ())
                    self.review(group_id, self._now)
                    yield
            yield

    def _is_deleted(self, topic: StoredTopic) -> bool:
        """Offsets without a topic id belong to whichever topic has the name."""
        return topic.id != NO_UUID or topic.name not in self._catalog.image.topics

    def _delete_settled(self, group_id: str, partitions: Iterable[TopicPartition]) -> None:
        """A tombstone would also delete what an open transaction has written."""
        pending = self._offsets.pending(group_id)
        self.delete_offsets(group_id, (each for each in partitions if each not in pending))

    def _plan_next_step(self, now: Now) -> None:
        times_ms = [self._unused.next_due_ms(), self._with_offsets.next_due_ms()]
        due_ms = min((each for each in times_ms if each is not None), default=None)
        if self._jobs:
            self._deadlines.set(_NEXT_STEP, now.ms)
        elif due_ms is not None:
            self._deadlines.set(_NEXT_STEP, due_ms)
        else:
            self._deadlines.cancel(_NEXT_STEP)
