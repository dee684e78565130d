"""How far groups are behind, by the same rules as the brokers' metrics."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ottla.cli.lookups import partitions_of
from ottla.client.admin import EARLIEST, LATEST, Admin, GroupInfo, Partition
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
    # Lag matters most in an outage, so nothing waits for a leader.
    led = {
        each for some in scopes.values() for each, info in some.items() if info.leader is not None
    }
    # After the commits, or a group that keeps up could seem to be ahead of the end.
    ends = _known(await admin.list_offsets(led, LATEST))
    starts = _known(await admin.list_offsets(ends, EARLIEST))

    def by_offsets(partition: Partition, committed: int | None) -> Lag:
        if partition not in starts:
            return Lag(committed)
        start, end = starts[partition], ends[partition]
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


def _known(outcomes: Mapping[Partition, object]) -> dict[Partition, int]:
    return {partition: each for partition, each in outcomes.items() if isinstance(each, int)}
