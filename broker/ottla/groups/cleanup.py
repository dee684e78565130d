"""Deleting offsets and groups: on request, when they expire, and when their topic is deleted.

What nobody waits for is done in steps, each over about one page of offsets. A step stores
its tombstones together: a batch for each group would cost every replica several times as much.
"""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import NamedTuple
from uuid import UUID

from ottla.groups import records, retention
from ottla.groups.consumer.catalog import Catalog
from ottla.groups.consumer.protocol import ConsumerGroup
from ottla.groups.deadlines import Awaited, Now, Wait
from ottla.groups.offsets import (
    OFFSETS_PER_STEP,
    PAGE_OFFSETS,
    Offsets,
    OffsetStore,
    StoredTopic,
    TopicPartition,
)
from ottla.groups.rebalance import Context
from ottla.groups.registry import AnyGroup, Registry, VacantClassicGroup
from ottla.protocol import NO_UUID
from ottla.protocol.errors import ApiError
from ottla.runtime.shards import KeyValue

# A group with any number of offsets can be deleted, a batch of this size at a time.
TOMBSTONE_BATCH_BYTES = 256 << 10
LOOKAHEAD_GROUPS = 100
OFFSETS_PER_GROUP = 5  # Looking at a group costs as much as looking at this many offsets.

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


class Page(NamedTuple):
    group_id: str
    offsets: Offsets
    is_of_deleted_topic: bool = False  # Or else the group's check for expiry is due.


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
        self._scans: deque[Iterator[Page]] = deque()

    def review(self, group_id: str, now: Now) -> None:
        """A group with neither members nor offsets is shown as empty for a while, then deleted."""
        vacant, has_offsets = self._groups.close(group_id), group_id in self._offsets
        is_unused = vacant is not None and not has_offsets
        if is_unused and isinstance(vacant, VacantClassicGroup) and vacant.epoch == 0:
            self._groups.remove(group_id)  # It never had a member, so nothing of it is stored.
            is_unused = False
        self._unused.keep_if(is_unused, group_id, now)
        self._with_offsets.keep_if(has_offsets, group_id, now)
        # With offsets the group stays queued, and comes due no earlier than a step that is planned.
        if not has_offsets or _NEXT_STEP not in self._deadlines:
            self._plan_next_step(now)

    def delete_offsets(self, group_id: str, partitions: Iterable[TopicPartition]) -> None:
        self._delete_offsets([(group_id, each) for each in partitions])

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
        deleted = [
            each for topic_id in topic_ids for each in self._offsets.topics_with_id(topic_id)
        ]
        existing = self._catalog.image.topics
        deleted += (it for it in self._offsets.topics_with_id(NO_UUID) if it.name not in existing)
        if deleted:
            self._scans.append(_pages_of_topics(self._offsets, deleted))
            self._plan_next_step(now)

    def step(self, now: Now) -> None:
        pages, work = [], 0
        while work < PAGE_OFFSETS and (page := self._next_page(now)) is not None:
            pages.append(page)
            work += OFFSETS_PER_GROUP + len(page.offsets)
        with suppress(ApiError):  # What stays is checked again.
            self._delete_offsets(
                [(page.group_id, each) for page in pages for each in self._doomed(page, now)]
            )
            self._delete_unused(page.group_id for page in pages if not page.is_of_deleted_topic)
        for page in pages:
            self.review(page.group_id, now)
        self._plan_next_step(now)

    def _next_page(self, now: Now) -> Page | None:
        while self._scans:
            if (page := next(self._scans[0], None)) is not None:
                return page
            self._scans.popleft()
        if (group_id := self._unused.pop_due(now)) is None and (
            group_id := self._with_offsets.pop_due(now)
        ) is None:
            return None
        if self._offsets.may_expire(group_id, now.wall_ms - self._retention_ms):
            self._scans.append(map(partial(Page, group_id), self._offsets.pages(group_id)))
        return Page(group_id, {})

    def _doomed(self, page: Page, now: Now) -> list[TopicPartition]:
        doomed = list(page.offsets)
        if doomed and not page.is_of_deleted_topic:
            group = self._groups.get(page.group_id)
            assert group is not None
            doomed = retention.expired_offsets(group, page.offsets, self._retention_ms, now.wall_ms)
        # A tombstone would also delete what an open transaction has written.
        pending = self._offsets.pending(page.group_id)
        return [each for each in doomed if each not in pending]

    def _delete_offsets(self, doomed: list[tuple[str, TopicPartition]]) -> None:
        batch: list[KeyValue] = []
        batch_bytes = 0
        for end, each in enumerate(doomed, 1):
            batch.append(tombstone := records.offset_tombstone(*each))
            batch_bytes += len(tombstone[0] or b"")
            if batch_bytes >= TOMBSTONE_BATCH_BYTES or end == len(doomed):
                self._append(batch)
                for group_id, partition in doomed[end - len(batch) : end]:
                    self._offsets.delete(group_id, partition)
                batch, batch_bytes = [], 0

    def _delete_unused(self, group_ids: Iterable[str]) -> None:
        """Those of the groups that have neither members nor offsets."""
        vacant = self._groups.vacant
        unused = {it: vacant[it] for it in group_ids if it in vacant and it not in self._offsets}
        if unused:
            self._append([each for it, group in unused.items() for each in group.tombstones(it)])
        for group_id in unused:
            self._groups.remove(group_id)

    def _plan_next_step(self, now: Now) -> None:
        times_ms = [self._unused.next_due_ms(), self._with_offsets.next_due_ms()]
        due_ms = min((each for each in times_ms if each is not None), default=None)
        if self._scans:
            self._deadlines.set(_NEXT_STEP, now.ms)
        elif due_ms is not None:
            # Never in the past, or a backlog would hold up the timeouts of groups that are at work.
            self._deadlines.set(_NEXT_STEP, max(due_ms, now.ms))
        else:
            self._deadlines.cancel(_NEXT_STEP)


def _pages_of_topics(offsets: OffsetStore, topics: list[StoredTopic]) -> Iterator[Page]:
    for topic in topics:
        for group_id in list(topic.group_ids):
            for page in offsets.pages(group_id, topic):
                yield Page(group_id, page, is_of_deleted_topic=True)
