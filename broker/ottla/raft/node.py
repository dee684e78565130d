"""Raft, with pre-vote, check-quorum, snapshots, hand-over and one-at-a-time voter changes.

No I/O: messages and time come in, and messages collect in `outbox`. The driver must hold them back
until `election` is on disk.
"""

from collections.abc import Callable, Collection, Iterable
from random import Random
from typing import assert_never

from ottla.raft.log import RaftLog
from ottla.raft.messages import (
    Accepted,
    Append,
    Election,
    Entry,
    InstallSnapshot,
    RaftMessage,
    Referral,
    Rejected,
    Replica,
    RequestVote,
    SeekLeader,
    TakeOver,
    Vote,
    Voter,
    probe,
)
from ottla.raft.roles import Candidate, Follower, Leader, Progress, Role

ENTRIES_PER_MESSAGE = 256
MAX_ENTRIES_IN_FLIGHT = 1024
HEARTBEATS_PER_TIMEOUT = 6


class RaftNode:
    def __init__(
        self,
        me: Replica,
        seed_ids: Iterable[int],
        election: Election,
        log: RaftLog,
        timeout_ms: int,
        random: Random,
    ) -> None:
        self.me = me
        self.election = election
        self.log = log
        self.commit_index = log.snapshot.index
        self.role: Role = Follower(deadline_ms=0)
        self.outbox: list[tuple[int, RaftMessage]] = []
        self.last_leader_id: int | None = None
        self.leader_heard_at_ms = 0
        self.referred: tuple[Voter, ...] = ()  # Only whom to ask: never whom to count.
        self._seed_ids = tuple(seed_ids)
        self._timeout_ms = timeout_ms
        self._heartbeat_ms = timeout_ms // HEARTBEATS_PER_TIMEOUT
        self._random = random

    @property
    def epoch(self) -> int:
        return self.election.epoch

    @property
    def leader_id(self) -> int | None:
        match self.role:
            case Leader():
                return self.me.node_id
            case Follower(leader_id=leader_id):
                return leader_id
            case Candidate():
                return None

    @property
    def in_charge(self) -> bool:
        """Leading, knowing every earlier commit, and not handing over."""
        role = self.role
        return (
            isinstance(role, Leader)
            and self.commit_index >= role.first_index
            and role.hand_over_until_ms is None
        )

    # Inputs

    def on_tick(self, now_ms: int) -> None:
        role = self.role
        if not isinstance(role, Leader):
            if now_ms >= role.deadline_ms:
                self._look_for_leader(now_ms)
        elif self._must_resign(role, now_ms):
            self.role = Follower(self._deadline(now_ms, self._timeout_ms))
        else:
            for node_id, progress in role.progress.items():
                if now_ms - progress.sent_at_ms >= self._heartbeat_ms:
                    self._send_log(node_id, progress, now_ms)
            self._send_probes(role)  # Again, since a probe or its answer may have been dropped.

    def on_message(self, sender: Replica, message: RaftMessage, now_ms: int) -> None:
        if message.epoch > self.epoch:
            self._enter_epoch(message.epoch, now_ms)
        self.add_observer(sender.node_id, now_ms)
        if isinstance(message, SeekLeader | RequestVote):
            self._refer(sender, now_ms)
        match message:
            case RequestVote():
                self._on_request_vote(sender, message, now_ms)
            case Append() | InstallSnapshot() if message.epoch < self.epoch:
                self._send(sender.node_id, SeekLeader(self.epoch))  # Its epoch deposes the sender.
            case _ if message.epoch < self.epoch:
                pass
            case Vote():
                self._on_vote(sender, message, now_ms)
            case Append():
                self._on_append(self._follow(sender.node_id, now_ms), sender.node_id, message)
            case InstallSnapshot():
                self._on_snapshot(self._follow(sender.node_id, now_ms), message)
            case Accepted() | Rejected():
                self._on_answer(sender, message, now_ms)
            case TakeOver():
                self._campaign(now_ms, pre_vote=False)
            case Referral():
                self.referred = message.voters
            case SeekLeader():
                pass
            case _:
                assert_never(message)

    def on_saved(self) -> None:
        self.log.on_saved()
        if isinstance(self.role, Leader):
            self._advance_commit(self.role)
        elif isinstance(self.role, Follower):
            self._acknowledge(self.role)

    def on_reachable(self, node_id: int, now_ms: int) -> None:
        """Messages to this node may have been dropped: do not wait for a timer to repeat them."""
        match self.role:
            case Leader(progress=progress) if node_id in progress:
                self._send_log(node_id, progress[node_id], now_ms)
            case Follower() if node_id == self.role.leader_id:
                self._acknowledge(self.role)
            case Candidate(pre_vote=pre_vote):
                self._send(node_id, RequestVote(self.epoch, self.log.tip, pre_vote))

    def on_death(self, node_id: int, now_ms: int) -> None:
        if isinstance(self.role, Follower) and self.role.leader_id == node_id:
            # Survivors stand in the order of their ids, so that they do not split the vote.
            ahead = sum(node_id != other.node_id < self.me.node_id for other in self.log.voting)
            self.role = Follower(deadline_ms=now_ms + ahead * self._heartbeat_ms)

    # For the leader

    def propose(self, data: bytes) -> None:
        assert self.in_charge
        self.log.append(Entry(self.epoch, data))

    def confirm_leadership(self) -> None:
        """Ask for a round of probes that starts after this call (ReadIndex)."""
        assert isinstance(self.role, Leader)
        self.role.wanted_round = self.role.sent_round + 1

    def change_voters(self, voters: tuple[Voter, ...]) -> None:
        # Majorities of two voter sets overlap only if the sets differ by one.
        assert self.may_change_voters
        assert len({voter.replica for voter in voters} ^ set(self.log.voting)) == 1
        self.log.append(Entry(self.epoch, voters=voters))

    @property
    def may_change_voters(self) -> bool:
        return self.in_charge and self.commit_index >= self.log.voters_index

    def is_caught_up(self, replica: Replica, now_ms: int) -> bool:
        assert isinstance(self.role, Leader)
        progress = self.role.progress.get(replica.node_id)
        return replica == self.me or (
            progress is not None
            and progress.replica == replica
            and progress.durable_index >= self.commit_index
            and now_ms - progress.heard_at_ms < self._timeout_ms
        )

    def has_heard_majority(self, since_ms: int) -> bool:
        assert isinstance(self.role, Leader)
        peers = self.role.progress.values()
        heard = [self.me, *(peer.replica for peer in peers if peer.heard_at_ms > since_ms)]
        return self._is_majority(heard.__contains__)

    def add_observer(self, node_id: int, now_ms: int) -> None:
        role = self.role
        if isinstance(role, Leader) and node_id not in role.progress and node_id != self.me.node_id:
            role.progress[node_id] = Progress(role.first_index, now_ms)

    def remove_observer(self, node_id: int) -> None:
        if isinstance(self.role, Leader):
            self.role.progress.pop(node_id, None)

    def hand_over(self, now_ms: int, but_not_to: Collection[int] = ()) -> bool:
        """Stop proposing, and ask the voter that is furthest along to stand. False if none can."""
        role = self.role
        if not isinstance(role, Leader):
            return False
        successors = [
            (progress.durable_index, progress.heard_at_ms, node_id)
            for node_id, progress in role.progress.items()
            if progress.replica in self.log.voting
            and node_id not in but_not_to
            and now_ms - progress.heard_at_ms < self._timeout_ms
        ]
        if successors and role.hand_over_until_ms is None:
            role.hand_over_until_ms = now_ms + self._timeout_ms
            # The connection keeps order, so it has the whole log when it stands.
            self.replicate(now_ms)
            self._send(max(successors)[-1], TakeOver(self.epoch))
        return bool(successors)

    def replicate(self, now_ms: int) -> None:
        """Send new entries, commits and probes. The driver calls this once for many inputs."""
        if not isinstance(self.role, Leader):
            return
        for node_id, progress in self.role.progress.items():
            unsent = progress.next_index <= self.log.last_index and self._has_room(progress)
            if unsent or progress.sent_commit_index < self.commit_index:
                self._send_log(node_id, progress, now_ms)
        self._advance_rounds(self.role)

    # Elections

    def _enter_epoch(self, epoch: int, now_ms: int) -> None:
        self.election = Election(epoch)
        # The deadline stays, or a node that can never win could keep the others from standing.
        if isinstance(self.role, Leader):
            self.role = Follower(self._deadline(now_ms, self._timeout_ms))
        else:
            self.role = Follower(self.role.deadline_ms)

    def _look_for_leader(self, now_ms: int) -> None:
        # A voter whose removal is not committed may hold the only log that can win.
        voters = self.log.voters + self.log.voters_at(self.commit_index)[1]
        known = {voter.node_id for voter in self.log.voting}
        to_ask = {*self._seed_ids, *known, *(voter.replica.node_id for voter in self.referred)}
        if any(voter.replica == self.me for voter in voters):
            self._campaign(now_ms, pre_vote=True)
            to_ask -= known  # The rest too: it may have been removed while it was away.
        else:
            self.role = Follower(self._deadline(now_ms, self._heartbeat_ms))
        for node_id in sorted(to_ask) if self.leader_id is None else ():
            self._send(node_id, SeekLeader(self.epoch))

    def _refer(self, seeker: Replica, now_ms: int) -> None:
        following = isinstance(self.role, Follower) and self._has_live_leader(now_ms)
        if following and seeker not in self.log.voting:
            self._send(seeker.node_id, Referral(self.epoch, self.log.voters))

    def _campaign(self, now_ms: int, pre_vote: bool) -> None:
        if not pre_vote:
            self.election = Election(self.epoch + 1, self.me)
        patience_ms = self._heartbeat_ms if pre_vote else self._timeout_ms // 2
        self.role = Candidate(self._deadline(now_ms, patience_ms), pre_vote, votes=set())
        for voter in self.log.voting:
            self._send(voter.node_id, RequestVote(self.epoch, self.log.tip, pre_vote))
        self._on_vote(self.me, Vote(self.epoch, True, pre_vote), now_ms)

    def _on_request_vote(self, candidate: Replica, request: RequestVote, now_ms: int) -> None:
        granted = request.epoch == self.epoch and request.tip >= self.log.tip
        if request.pre_vote:
            granted = granted and not self._has_live_leader(now_ms)
            asking_too = isinstance(self.role, Candidate) and self.role.pre_vote
            if granted and asking_too and candidate < self.me:
                # Two that ask at once would both win the pre-vote, and then split the vote.
                self.role = Follower(self._deadline(now_ms, self._heartbeat_ms))
        elif granted := granted and self.election.voted_for in (None, candidate):
            self.election = Election(self.epoch, candidate)
            if self.leader_id is None:
                self.role = Follower(self._deadline(now_ms, self._timeout_ms))
        self._send(candidate.node_id, Vote(self.epoch, granted, request.pre_vote))

    def _has_live_leader(self, now_ms: int) -> bool:
        return isinstance(self.role, Leader) or (
            self.leader_id is not None and now_ms - self.leader_heard_at_ms < self._timeout_ms
        )

    def _on_vote(self, voter: Replica, vote: Vote, now_ms: int) -> None:
        role = self.role
        if not isinstance(role, Candidate) or not vote.granted or vote.pre_vote != role.pre_vote:
            return
        role.votes.add(voter)
        if not self._is_majority(role.votes.__contains__):
            return
        if role.pre_vote:
            self._campaign(now_ms, pre_vote=False)
            return
        self.role = Leader(first_index=self.log.last_index + 1, elected_at_ms=now_ms)
        # Entries of earlier epochs commit only beneath one of this epoch.
        self.log.append(Entry(self.epoch))
        for replica in self.log.voting:
            self.add_observer(replica.node_id, now_ms)

    def _must_resign(self, role: Leader, now_ms: int) -> bool:
        if role.hand_over_until_ms is not None and now_ms >= role.hand_over_until_ms:
            return True
        since_ms = now_ms - 2 * self._timeout_ms
        return role.elected_at_ms <= since_ms and not self.has_heard_majority(since_ms)

    # Following

    def _follow(self, leader_id: int, now_ms: int) -> Follower:
        assert not isinstance(self.role, Leader), "two leaders in one epoch"
        if not isinstance(self.role, Follower) or self.role.leader_id != leader_id:
            self.role, self.referred = Follower(0, leader_id), ()
        self.role.deadline_ms = self._deadline(now_ms, self._timeout_ms)
        self.last_leader_id, self.leader_heard_at_ms = leader_id, now_ms
        return self.role

    def _on_append(self, role: Follower, leader_id: int, append: Append) -> None:
        index = append.previous_index
        if index > self.commit_index and self.log.epoch_at(index) != append.previous_epoch:
            hint = self.log.last_index if index > self.log.last_index else self.commit_index
            self._send(leader_id, Rejected(self.epoch, hint, append.attempt))
            return
        for entry in append.entries:
            index += 1
            if index > self.commit_index and self.log.epoch_at(index) != entry.epoch:
                if index <= self.log.last_index:
                    self.log.truncate_after(index - 1)
                self.log.append(entry)
        role.matched_index = max(role.matched_index, index)
        self.commit_index = max(self.commit_index, min(append.commit_index, role.matched_index))
        self._acknowledge(role)

    def _on_snapshot(self, role: Follower, message: InstallSnapshot) -> None:
        snapshot = message.snapshot
        if snapshot.index > self.commit_index:
            if self.log.epoch_at(snapshot.index) != snapshot.epoch:
                self.log.replace(snapshot, self.commit_index)
            self.commit_index = snapshot.index
        role.matched_index = max(role.matched_index, snapshot.index)
        self._acknowledge(role)

    def _acknowledge(self, role: Follower) -> None:
        if role.leader_id is not None:
            durable_index = min(role.matched_index, self.log.durable_index)
            self._send(role.leader_id, Accepted(self.epoch, durable_index))

    # Leading

    def _on_answer(self, sender: Replica, answer: Accepted | Rejected, now_ms: int) -> None:
        if not isinstance(self.role, Leader):
            return
        progress = self.role.progress[sender.node_id]
        progress.heard_at_ms = now_ms
        if progress.replica != sender:
            progress.replica, progress.durable_index, progress.confirmed_round = sender, 0, 0
        if isinstance(answer, Accepted):
            if answer.durable_index > progress.durable_index:
                progress.durable_index = answer.durable_index
                progress.next_index = max(progress.next_index, answer.durable_index + 1)
                self._advance_commit(self.role)
        elif answer.attempt < 0:
            progress.confirmed_round = max(progress.confirmed_round, -answer.attempt)
        elif answer.attempt == progress.attempt:
            progress.attempt += 1
            progress.next_index = answer.retry_after_index + 1
            self._send_log(sender.node_id, progress, now_ms)

    def _advance_commit(self, role: Leader) -> None:
        durable = {peer.replica: peer.durable_index for peer in role.progress.values()}
        durable[self.me] = self.log.durable_index
        indexes = sorted((durable.get(voter, 0) for voter in self.log.voting), reverse=True)
        if (index := indexes[len(indexes) // 2]) >= role.first_index:
            self.commit_index = max(self.commit_index, index)

    def _advance_rounds(self, role: Leader) -> None:
        while role.confirmed_round < role.wanted_round:
            if role.confirmed_round == role.sent_round:
                role.sent_round += 1
                self._send_probes(role)
            if not self._is_majority(lambda voter: self._has_confirmed(role, voter)):
                return
            role.confirmed_round = role.sent_round

    def _has_confirmed(self, role: Leader, voter: Replica) -> bool:
        progress = role.progress.get(voter.node_id)
        return voter == self.me or (
            progress is not None
            and progress.replica == voter
            and progress.confirmed_round == role.sent_round
        )

    def _send_probes(self, role: Leader) -> None:
        for voter in self.log.voting if role.confirmed_round < role.sent_round else ():
            if not self._has_confirmed(role, voter):
                self._send(voter.node_id, probe(self.epoch, role.sent_round))

    def _has_room(self, progress: Progress) -> bool:
        # Until a node has accepted something, only its rejections say where it stands.
        in_flight = progress.next_index - progress.durable_index
        return progress.durable_index == 0 or in_flight <= MAX_ENTRIES_IN_FLIGHT

    def _send_log(self, node_id: int, progress: Progress, now_ms: int) -> None:
        if progress.next_index <= self.log.snapshot.index:
            self._send(node_id, InstallSnapshot(self.epoch, self.log.snapshot))
            progress.next_index = self.log.snapshot.index + 1
        previous = progress.next_index - 1
        previous_epoch = self.log.epoch_at(previous)
        assert previous_epoch is not None
        limit = ENTRIES_PER_MESSAGE if self._has_room(progress) else 0
        entries = self.log.entries_after(previous, limit)
        self._send(
            node_id,
            Append(
                self.epoch, previous, previous_epoch, entries, self.commit_index, progress.attempt
            ),
        )
        progress.next_index += len(entries)
        progress.sent_at_ms, progress.sent_commit_index = now_ms, self.commit_index

    def _is_majority(self, agrees: Callable[[Replica], bool]) -> bool:
        return 2 * sum(map(agrees, self.log.voting)) > len(self.log.voting)

    def _deadline(self, now_ms: int, at_least_ms: int) -> int:
        return now_ms + at_least_ms + int(self._random.random() * at_least_ms / 2)

    def _send(self, node_id: int, message: RaftMessage) -> None:
        if node_id != self.me.node_id:
            self.outbox.append((node_id, message))
