"""A group's lag in a partition, for which its coordinator asks the partition's leader."""

import asyncio
from contextlib import suppress
from uuid import UUID

from msgspec import Struct

from ottla.host.clock import Clock
from ottla.host.pacer import Pacer
from ottla.metadata.records import NO_LEADER
from ottla.protocol.errors import ApiError
from ottla.replication.backlog import Backlog, MeasureBacklogs, Position
from ottla.server.member import Member

OFFSETS_PER_CALL = 500
# A leader that is silent must not cost the whole scrape, which Prometheus gives ten seconds.
CALL_TIMEOUT_MS = 2000
ALL_CALLS_TIMEOUT_MS = 5000


class Progress(Struct, gc=False):
    """A group's place in one partition."""

    group: str
    topic: str
    topic_id: UUID
    partition: int
    offset: int | None  # None until the group commits in this partition.
    lag: int | None = None
    lag_seconds: float | None = None
    deleted_unread: int | None = None

    def position(self) -> Position:
        """Without a commit, all of the log is unread."""
        return (self.topic_id, self.partition), self.offset or 0

    def set_backlog(self, backlog: Backlog) -> None:
        if self.offset is not None:
            self.deleted_unread = backlog.deleted
        elif backlog.deleted is None:
            return  # A leader of release 0.1.0 has counted from offset 0, not from the log's start.
        self.lag = backlog.records
        self.lag_seconds = None if backlog.age_ms is None else backlog.age_ms / 1000


async def measure_backlogs(
    member: Member, wanted: list[Progress], clock: Clock, pacer: Pacer
) -> dict[Position, Backlog | None]:
    """Groups that stand at the same offset share one question to the leader."""
    backlogs: dict[Position, Backlog | None] = {}
    by_leader: dict[int, list[Position]] = {}
    for progress in wanted:
        if (position := progress.position()) not in backlogs:
            backlogs[position] = None
            state = member.view.image.partition(position[0])
            if state is not None and state.leader != NO_LEADER:
                by_leader.setdefault(state.leader, []).append(position)
        await pacer.pause_if_due()

    async def ask(leader_id: int, positions: list[Position]) -> None:
        with suppress(ApiError, OSError):
            for first in range(0, len(positions), OFFSETS_PER_CALL):
                some = positions[first : first + OFFSETS_PER_CALL]
                async with clock.timeout(CALL_TIMEOUT_MS):
                    answers = await _call(member, leader_id, MeasureBacklogs(some))
                backlogs.update(zip(some, answers, strict=True))

    with suppress(TimeoutError):
        async with clock.timeout(ALL_CALLS_TIMEOUT_MS):
            await asyncio.gather(*(ask(*each) for each in by_leader.items()))
    return backlogs


async def _call(member: Member, leader_id: int, request: MeasureBacklogs) -> list[Backlog | None]:
    if leader_id != member.peers.identity.node_id:
        link = member.peers.link(leader_id)
        answers: list[Backlog | None] = await link.call(request, list[Backlog | None])
        return answers
    await asyncio.sleep(0)
    return await member.backlogs.measure(request)
