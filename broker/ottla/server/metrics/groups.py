"""The groups that this broker coordinates, and their lag."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import islice
from operator import attrgetter

from msgspec import Struct

from ottla.groups.coordinator import Summary
from ottla.groups.shard import GroupShard
from ottla.host.clock import Clock
from ottla.host.pacer import Pacer
from ottla.metadata.image import Topic
from ottla.server.member import Member
from ottla.server.metrics.family import Family, Series, labelled, single
from ottla.server.metrics.lags import Progress, measure_backlogs

MAX_LABEL_CHARS = 255  # A group's id can have 32,767.


# Untracked, or thousands at each scrape would soon bring on a full collection, which stalls.
class Candidate(Struct, gc=False):
    shard: GroupShard
    id: str
    label: str
    summary: Summary


class Sums(Struct, gc=False):
    offset: int = 0
    lag: int | None = None
    deleted_unread: int | None = None


@dataclass
class Groups:
    places: dict[str, int] = field(default_factory=dict)  # Of those shown, by id.
    summaries: dict[str, Summary] = field(default_factory=dict)  # By label.
    progress: list[Progress] = field(default_factory=list)
    sums: dict[tuple[str, str], Sums] = field(default_factory=dict)  # By label and topic.
    omitted_groups: int = 0
    omitted_offsets: int = 0
    unknown_lags: int = 0


async def survey(member: Member, places: dict[str, int], clock: Clock, pacer: Pacer) -> Groups:
    found, limit = Groups(), member.settings.current.metrics_max_group_offsets
    chosen = await _choose(member, places, found, pacer)
    # Commits come first, so that a group which subscribes to everything displaces none of them.
    commits = [await _add_committed(found, each, limit, pacer) for each in chosen]
    for group, committed in zip(chosen, commits, strict=True):
        found.places[group.id] = len(found.places)
        found.summaries[group.label] = group.summary
        subscribed = group.shard.subscribed_topics(group.id)
        existing = member.view.image.topics
        topics = [existing[name] for name in committed.keys() | subscribed if name in existing]
        await _add_uncommitted(found, group, topics, committed, limit, pacer)
    backlogs = await measure_backlogs(member, found.progress, clock, pacer)
    for progress in found.progress:
        sums = found.sums.setdefault((progress.group, progress.topic), Sums())
        sums.offset += progress.offset or 0
        if (backlog := backlogs.get(progress.position())) is not None:
            progress.set_backlog(backlog)
        if progress.lag is None:
            found.unknown_lags += 1
        else:
            sums.lag = (sums.lag or 0) + progress.lag
        if progress.deleted_unread is not None:
            sums.deleted_unread = (sums.deleted_unread or 0) + progress.deleted_unread
        await pacer.pause_if_due()
    return found


async def _add_committed(
    found: Groups, group: Candidate, limit: int, pacer: Pacer
) -> dict[str, set[int]]:
    """Returns the partitions that were added, by topic."""
    added: dict[str, set[int]] = {}
    for page in group.shard.offset_pages(group.id):
        for (topic, index), committed in page.items():
            if len(found.progress) == limit:
                # `_add_uncommitted` finds no room either, and counts what these topics lack.
                added.setdefault(topic, set())
            elif committed.offset >= 0:
                progress = Progress(group.label, topic, committed.topic_id, index, committed.offset)
                found.progress.append(progress)
                added.setdefault(topic, set()).add(index)
        await pacer.pause_if_due()
    await pacer.pause_if_due()
    return added


async def _add_uncommitted(
    found: Groups,
    group: Candidate,
    topics: list[Topic],
    added: Mapping[str, set[int]],
    limit: int,
    pacer: Pacer,
) -> None:
    missing = sum(len(each.partitions) - len(added.get(each.name, ())) for each in topics)
    room = limit - len(found.progress)
    found.omitted_offsets += max(missing - room, 0)
    if missing and room:
        uncommitted = (
            Progress(group.label, topic.name, topic.id, index, None)
            for topic in sorted(topics, key=attrgetter("name"))
            for index in range(len(topic.partitions))
            if index not in added.get(topic.name, ())
        )
        for progress in islice(uncommitted, room):
            found.progress.append(progress)
            await pacer.pause_if_due()
    await pacer.pause_if_due()


def label_of(group_id: str) -> str:
    if len(group_id) <= MAX_LABEL_CHARS:
        return group_id
    return f"{group_id[:MAX_LABEL_CHARS]}...{sha256(group_id.encode()).hexdigest()[:16]}"


async def _choose(
    member: Member, places: dict[str, int], found: Groups, pacer: Pacer
) -> list[Candidate]:
    """Those with members first, and else in their earlier places: a flood displaces nobody."""
    limit = member.settings.current.metrics_max_groups
    ranks: tuple[list[Candidate], ...] = ([], [], [], [])
    for shard in member.groups.loaded():
        for group_id in shard.group_ids():
            if (summary := shard.summary(group_id)) is not None:
                found.omitted_groups += 1
                rank = ranks[2 * (not summary.members) + (group_id not in places)]
                if len(rank) < limit:
                    rank.append(Candidate(shard, group_id, label_of(group_id), summary))
            await pacer.pause_if_due()
    for rank in ranks:
        rank.sort(key=lambda each: places.get(each.id, 0))
    chosen = [each for rank in ranks for each in rank][:limit]
    found.omitted_groups -= len(chosen)
    return chosen


def _of_progress(name: str, attribute: str, documentation: str) -> Family[Groups]:
    get = attrgetter("group", "topic", "partition", attribute)
    labels = "consumergroup topic partition"
    return labelled(name, labels, documentation, lambda seen: map(get, seen.progress))


def _of_sums(value: Callable[[Sums], int | None]) -> Callable[[Groups], Iterator[Series]]:
    return lambda seen: ((*labels, value(sums)) for labels, sums in seen.sums.items())


GROUPS: list[Family[Groups]] = [
    labelled(
        "kafka_consumergroup_members",
        "consumergroup",
        "Members.",
        lambda seen: ((label, each.members) for label, each in seen.summaries.items()),
    ),
    labelled(
        "ottla_consumergroup_state",
        "consumergroup state",
        "1, with the state that ListGroups gives.",
        lambda seen: ((label, each.state, 1) for label, each in seen.summaries.items()),
    ),
    labelled(
        "ottla_consumergroup_rebalances_total",
        "consumergroup",
        "The group's generation or assignment epoch, which rises with each rebalance.",
        lambda seen: ((label, each.epoch) for label, each in seen.summaries.items()),
    ),
    _of_progress("kafka_consumergroup_current_offset", "offset", "The committed offset."),
    _of_progress(
        "kafka_consumergroup_lag",
        "lag",
        "Records that the group can still read, at most: from the first of them to the high "
        "watermark.",
    ),
    _of_progress(
        "ottla_consumergroup_lag_seconds",
        "lag_seconds",
        "The age of the first batch that the group has yet to read, or 0 if there is none. "
        "Markers and aborted batches do not count.",
    ),
    labelled(
        "kafka_consumergroup_current_offset_sum",
        "consumergroup topic",
        "The committed offsets of a topic, added up.",
        _of_sums(attrgetter("offset")),
    ),
    labelled(
        "kafka_consumergroup_lag_sum",
        "consumergroup topic",
        "The lags of a topic, added up.",
        _of_sums(attrgetter("lag")),
    ),
    labelled(
        "ottla_consumergroup_deleted_unread_records",
        "consumergroup topic",
        "Offsets between the group's commits and the starts of the logs, which retention or "
        "DeleteRecords removed unread.",
        _of_sums(attrgetter("deleted_unread")),
    ),
    single(
        "ottla_consumergroup_unknown_lags",
        "Partitions of groups that have no lag in this scrape, because no leader answered.",
        lambda seen: seen.unknown_lags,
    ),
]
