"""How far groups are behind, by the same rules as the brokers' metrics."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ottla.cli.lookups import log_ranges, partitions_of
from ottla.client.admin import Admin, GroupInfo, Partition
from ottla.protocol.describe_backlogs import count_backlog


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
        lag, deleted = count_backlog(committed or 0, start, end)
        return Lag(committed, start, end, lag, None if committed is None else deleted)

    lags = {
        name: {each: by_offsets(each, commits[name].get(each)) for each in sorted(scope)}
        for name, scope in scopes.items()
    }
    finished = await admin.positions_without_records(
        (each, it.committed or 0) for some in lags.values() for each, it in some.items() if it.lag
    )
    for some in lags.values():
        for partition, found in some.items():
            if (partition, found.committed or 0) in finished:
                some[partition] = found._replace(lag=0)
    return lags
