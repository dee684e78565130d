"""How a classic group gets from one generation to the next.

First every member joins. Then the leader's SyncGroup brings an assignment, which is stored and
handed to each member that syncs. Replies are held back here until their phase ends.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ottla.config import BrokerConfig
from ottla.groups.deadlines import Awaited, Deadlines, Now, Wait
from ottla.groups.group import Group, GroupState
from ottla.groups.members import Member
from ottla.groups.records import group_record
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.join_group import JoinGroupResponse
from ottla.protocol.messages.sync_group import SyncGroupResponse
from ottla.runtime.shards import KeyValue

logger = logging.getLogger(__name__)

JoinReply = Callable[[JoinGroupResponse], None]
SyncReply = Callable[[SyncGroupResponse], None]

# A new member's client may have given up and joined again under another id.
NEW_MEMBER_JOIN_TIMEOUT_MS = 5 * 60_000
# Keeps a rebalance timeout of zero from spinning while no member comes back.
MIN_JOIN_RETRY_MS = 1000


@dataclass(frozen=True)
class Context:
    """What the groups of one coordinator share."""

    config: BrokerConfig
    deadlines: Deadlines
    # Appends all of the records, or none and raises ApiError.
    append: Callable[[Sequence[KeyValue]], None]


@dataclass
class Gathering:
    """An empty group's first rebalance, which is put off for as long as newcomers arrive."""

    until_ms: int
    has_newcomers: bool = False


class Rebalancer:
    def __init__(self, group: Group, context: Context) -> None:
        self._group = group
        self._context = context
        self._deadlines = context.deadlines
        # Ids that were handed out with MEMBER_ID_REQUIRED, and have not been used to join yet.
        self.pending_ids: set[str] = set()
        self.joining: dict[str, JoinReply] = {}
        self._syncing: dict[str, SyncReply] = {}
        self._unsynced_ids: set[str] = set()
        self._gathering: Gathering | None = None

    def expect(self, member_id: str, within_ms: int, now: Now) -> None:
        self.pending_ids.add(member_id)
        self._deadlines.set(self._heartbeat(member_id), now.ms + within_ms)

    def keep_alive(self, member: Member, now: Now) -> None:
        self._deadlines.set(self._heartbeat(member.id), now.ms + member.session_timeout_ms)

    def add(self, member: Member, now: Now) -> None:
        member.is_new = True
        self.pending_ids.discard(member.id)
        self._group.members.add(member)
        self._group.leader_id = self._group.leader_id or member.id
        self._deadlines.set(self._heartbeat(member.id), now.ms + NEW_MEMBER_JOIN_TIMEOUT_MS)
        if self._gathering is not None:
            self._gathering.has_newcomers = True

    def remove(self, member_id: str) -> None:
        """Take out a member or a pending id. The caller goes on to `rebalance`."""
        group = self._group
        self.dismiss(member_id, ErrorCode.UNKNOWN_MEMBER_ID)
        if member_id in group.members:
            group.members.remove(group.members[member_id])
        if member_id == group.leader_id:
            group.leader_id = next((member.id for member in group.members), "")

    def dismiss(self, member_id: str, error: ErrorCode) -> None:
        """Wait for nothing more from this id, and refuse whatever it is waiting for."""
        self.pending_ids.discard(member_id)
        self._deadlines.cancel(self._heartbeat(member_id))
        self.note_synced(member_id)
        self._refuse_held_requests(member_id, error)

    def dissolve(self) -> None:
        """The group is deleted or becomes a consumer group. Whoever waits is told to join again."""
        for member_id in [*sorted(self.pending_ids), *(each.id for each in self._group.members)]:
            self.dismiss(member_id, ErrorCode.REBALANCE_IN_PROGRESS)
        self._deadlines.cancel(Wait(self._group.id, Awaited.JOINS))

    def hold_join(self, member_id: str, reply: JoinReply, now: Now) -> None:
        self._refuse_held_requests(member_id, ErrorCode.REBALANCE_IN_PROGRESS)
        self.joining[member_id] = reply
        self.rebalance(now)

    def hold_sync(self, member_id: str, reply: SyncReply) -> None:
        self._refuse_held_requests(member_id, ErrorCode.REBALANCE_IN_PROGRESS)
        self._syncing[member_id] = reply

    def note_synced(self, member_id: str) -> None:
        self._unsynced_ids.discard(member_id)
        if not self._unsynced_ids:
            self._deadlines.cancel(Wait(self._group.id, Awaited.SYNCS))

    def rebalance(self, now: Now) -> None:
        """Start a rebalance, or carry on with the one that is being prepared."""
        if self._group.state is not GroupState.PREPARING_REBALANCE:
            self._prepare(now)
        self.complete_join_if_ready(now)

    def complete_join_if_ready(self, now: Now) -> None:
        if (
            self._group.state is GroupState.PREPARING_REBALANCE
            and self._gathering is None
            and len(self.joining) == len(self._group.members)
            and not self.pending_ids
        ):
            self._complete_join(now)

    def assign(self, assignments: Mapping[str, bytes], now: Now) -> None:
        group = self._group
        for member in group.members:
            member.assignment = assignments.get(member.id, b"")
        try:
            self.store(now)
        except ApiError as error:
            self._abandon_assignment(error.code, now)
            self.rebalance(now)
        else:
            group.state = GroupState.STABLE
            self._release_syncs(group.sync_response, now)

    def store(self, now: Now) -> None:
        self._context.append([group_record(self._group, now.wall_ms)])

    def on_heartbeat_timeout(self, member_id: str, now: Now) -> None:
        if member_id in self.pending_ids:
            self.remove(member_id)
            self.complete_join_if_ready(now)
            return
        # A member cannot send heartbeats while its request is held. Its session resumes with the
        # reply.
        is_held = member_id in self.joining or member_id in self._syncing
        if self._group.members[member_id].is_new or not is_held:
            self._expel(member_id, "its session timed out")
            self.rebalance(now)

    def on_join_timeout(self, now: Now) -> None:
        gathering = self._gathering
        if gathering is not None and gathering.has_newcomers and now.ms < gathering.until_ms:
            gathering.has_newcomers = False
            delay_ms = self._context.config.group_initial_rebalance_delay_ms
            self._await_joins(min(now.ms + delay_ms, gathering.until_ms))
        else:
            self._complete_join(now)

    def on_sync_timeout(self, now: Now) -> None:
        for member_id in sorted(self._unsynced_ids):
            self._expel(member_id, "it did not ask for its assignment in time")
        self.rebalance(now)

    def _expel(self, member_id: str, reason: str) -> None:
        logger.info("Removing %r from group %r: %s", member_id, self._group.id, reason)
        self.remove(member_id)

    def _prepare(self, now: Now) -> None:
        group = self._group
        if group.state is GroupState.COMPLETING_REBALANCE:
            self._abandon_assignment(ErrorCode.REBALANCE_IN_PROGRESS, now)
        self._unsynced_ids.clear()
        self._deadlines.cancel(Wait(group.id, Awaited.SYNCS))
        until_ms = now.ms + group.members.rebalance_timeout_ms()
        if group.state is GroupState.EMPTY:
            self._gathering = Gathering(until_ms)
            self._await_joins(now.ms + self._context.config.group_initial_rebalance_delay_ms)
        else:
            self._await_joins(until_ms)
        group.state = GroupState.PREPARING_REBALANCE

    def _complete_join(self, now: Now) -> None:
        group = self._group
        self._gathering = None
        self._deadlines.cancel(Wait(group.id, Awaited.JOINS))
        for member in list(group.members):
            # A static member keeps its place until its session ends.
            if member.id not in self.joining and member.instance_id is None:
                self._expel(member.id, "it did not join the rebalance in time")
        if self.joining:
            self._start_generation(now)
        elif group.members:
            self._await_joins(now.ms + max(group.members.rebalance_timeout_ms(), MIN_JOIN_RETRY_MS))
        else:
            self._become_empty(now)

    def _start_generation(self, now: Now) -> None:
        group = self._group
        group.generation += 1
        group.state = GroupState.COMPLETING_REBALANCE
        group.protocol_name = group.members.elect_protocol(group.protocol_name)
        if group.leader_id not in self.joining:
            group.leader_id = next(iter(self.joining))
        for member in group.members:
            member.is_new = False
            self.keep_alive(member, now)
            self._unsynced_ids.add(member.id)
            if reply := self.joining.pop(member.id, None):
                reply(group.join_response(member.id))
        due_ms = now.ms + group.members.rebalance_timeout_ms()
        self._deadlines.set(Wait(group.id, Awaited.SYNCS), due_ms)

    def _become_empty(self, now: Now) -> None:
        self._group.generation += 1
        self._group.state = GroupState.EMPTY
        self._group.protocol_name = None
        self._group.emptied_at_ms = now.wall_ms
        # Without this record the next coordinator loads the former members, and expires them.
        with suppress(ApiError):
            self.store(now)

    def _abandon_assignment(self, error: ErrorCode, now: Now) -> None:
        for member in self._group.members:
            member.assignment = b""
        self._release_syncs(lambda _: SyncGroupResponse(error_code=error), now)

    def _release_syncs(self, response_to: Callable[[str], SyncGroupResponse], now: Now) -> None:
        syncing, self._syncing = self._syncing, {}
        for member_id, reply in syncing.items():
            self.keep_alive(self._group.members[member_id], now)
            reply(response_to(member_id))

    def _refuse_held_requests(self, member_id: str, error: ErrorCode) -> None:
        # Left unanswered, a request would block every later one on its connection.
        if join_reply := self.joining.pop(member_id, None):
            known_id = "" if error == ErrorCode.UNKNOWN_MEMBER_ID else member_id
            join_reply(JoinGroupResponse(error_code=error, member_id=known_id))
        if sync_reply := self._syncing.pop(member_id, None):
            sync_reply(SyncGroupResponse(error_code=error))

    def _await_joins(self, due_ms: int) -> None:
        self._deadlines.set(Wait(self._group.id, Awaited.JOINS), due_ms)

    def _heartbeat(self, member_id: str) -> Wait:
        return Wait(self._group.id, Awaited.HEARTBEAT, member_id)
