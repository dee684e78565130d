"""How far groups are behind, by the same rules as the brokers' metrics."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ottla.cli.lookups import log_ranges, partitions_of
from ottla.client.admin import Admin, GroupInfo, Partition


class Lag(NamedTuple):
    """A group in one partition. All but `committed` is None if no leader answered."""

    committed: int | None
    start: int | None = None
    end: int | None = None
    lag: int | None = None
    deleted_unread: int | None = None  # None too without a commit.


async def measure_lags(
    admin: Admin, groups: Sequence[GroupInfo], commits: Mapping[str, Mapping[Partition, int]]
) -> dict[str, dict[Partition, Lag]]:
    """In every partition of the topics that a group has committed in or subscribes to."""
    topics = await admin.describe_topics()
    scopes = {}
    for group in groups:
        names = {each.topic for each in commits[group.name]}.union(group.topics)
        scopes[group.name] = partitions_of(topics[name] for name in sorted(names & topics.keys()))
    wanted = {each: info for scope in scopes.values() for each, info in scope.items()}
    # After the commits, or a group that keeps up could seem to be ahead of the end.
    ranges = await log_ranges(admin, wanted)

    def by_offsets(partition: Partition, committed: int | None) -> Lag:
        if partition not in ranges:
            return Lag(committed)
        _, start, end = ranges[partition]
        if committed is None:
            return Lag(None, start, end, max(end - start, 0))
        lag, deleted = max(end - max(committed, start), 0), max(start - committed, 0)
        return Lag(committed, start, end, lag, deleted)

    lags = {
        name: {each: by_offsets(each, commits[name].get(each)) for each in sorted(scope)}
        for name, scope in scopes.items()
    }
    backlogs = await admin.backlogs(
        (each, it.committed or 0) for some in lags.values() for each, it in some.items() if it.lag
    )
    for some in lags.values():
        for partition, found in some.items():
            records = backlogs.get((partition, found.committed or 0))
            # More means that records have arrived since the end that is shown was read.
            if found.lag and records is not None and records < found.lag:
                some[partition] = found._replace(lag=records)
    return lags
