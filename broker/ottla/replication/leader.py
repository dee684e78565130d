"""One epoch of leading one partition: the high watermark, the ISR, and who waits for them."""

from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Protocol

from ottla.host.histogram import Histogram
from ottla.log.epochs import NO_EPOCH
from ottla.log.log import Appended, Log
from ottla.metadata.records import NO_LEADER, PartitionKey, PartitionState
from ottla.metadata.requests import IsrProposal
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.records.validation import Validate

UNKNOWN_OFFSET = -1
# Those that have timed out stay in line, and retry for as long as nothing commits.
MAX_AWAITING_COMMIT = 50_000

Done = Callable[[ErrorCode], None]


class Subscriber(Protocol):
    """The connection of a follower."""

    def on_records(self, leader: "Leader") -> None: ...

    def on_high_watermark(self, leader: "Leader") -> None: ...


class Surroundings(Protocol):
    """What the leaders on one broker share."""

    node_id: int
    stopping: bool
    commit_durations: Histogram
    stopwatch_ms: Callable[[], float]

    def now_ms(self) -> int: ...

    def is_live(self, node_id: int, broker_epoch: int) -> bool: ...

    def has_healthy_disk(self, node_id: int) -> bool: ...

    def watch_lag(self, leader: "Leader") -> None: ...

    def propose(self, leader: "Leader") -> None: ...


@dataclass(slots=True)
class Follower:
    # Valid while it is behind. One that holds everything is caught up, however long ago it spoke.
    caught_up_at_ms: int
    durable_offset: int = UNKNOWN_OFFSET
    broker_epoch: int = 0
    subscriber: Subscriber | None = None
    # Under steady load it is never quite at the end: reaching an earlier end counts, as of then.
    target_offset: int = 0
    target_set_at_ms: int = 0
    cleaned_offset: int = 0
    start_offset: int = 0
    serves_consumers: bool = False


class Leader:
    def __init__(
        self, key: PartitionKey, state: PartitionState, log: Log, surroundings: Surroundings
    ) -> None:
        self.key = key
        self.state = state
        self.log = log
        self.epoch_start_offset = log.end_offset
        self.proposal: IsrProposal | None = None
        self.resigned = False
        # The end of the last write with acks=1. An earlier leader may have acknowledged any record.
        self.acks_1_end_offset = log.end_offset
        # Told the producer id of each marker that is appended, and whether it commits.
        self.on_marker: Callable[[int, bool], None] = lambda producer_id, committed: None
        now_ms = surroundings.now_ms()
        self.followers = {
            node_id: Follower(now_ms, target_offset=log.end_offset, target_set_at_ms=now_ms)
            for node_id in state.replicas
            if node_id != surroundings.node_id
        }
        self._surroundings = surroundings
        self._awaiting_commit: deque[tuple[int, Done]] = deque()
        self._awaiting_sync: deque[tuple[int, Done]] = deque()
        self._holds = 0  # Hand-overs in progress.
        self._held: list[Done] = []
        self._taken_offset = log.end_offset  # The end of the last write before any hold.
        self._timed: tuple[int, float] | None = None  # A batch's end, and when it was appended.
        surroundings.watch_lag(self)
        if log.high_watermark < state.start_offset <= log.end_offset:
            log.set_high_watermark(state.start_offset)  # Only committed records can be deleted.
        self.on_cleaned()
        self.advance()

    @property
    def below_min_isr(self) -> bool:
        return len(self.state.isr) < self.state.min_isr

    @property
    def holds_writes(self) -> bool:
        return self._holds > 0 or self._surroundings.stopping

    @property
    def has_proposed_successor(self) -> bool:
        return self.proposal is not None and self.proposal.successor != NO_LEADER

    @property
    def has_committed_writes(self) -> bool:
        return self.log.high_watermark >= self._taken_offset

    @property
    def has_uncommitted_acks(self) -> bool:
        return self.acks_1_end_offset > self.log.high_watermark

    def append(
        self,
        batch: memoryview | bytearray,
        needs_min_isr: bool,
        transaction_version: int,
        validate: Validate,
    ) -> Appended:
        if needs_min_isr:
            self._require_min_isr()
        old_end_offset = self.log.end_offset
        appended = self.log.append_as_leader(
            batch, self.state.leader_epoch, transaction_version, validate
        )
        if not self.holds_writes:  # With acks=0 nobody waits, so those writes are never held.
            self._taken_offset = self.log.end_offset
        self._offer_to_followers(old_end_offset)
        return appended

    def append_own(self, batch: bytearray) -> None:
        self._require_min_isr()
        old_end_offset = self.log.end_offset
        self.log.append_own(batch, self.state.leader_epoch)
        self._offer_to_followers(old_end_offset)

    def on_cleaned(self) -> None:
        """This replica or a follower has compacted further. All count, in sync or not."""
        log, followers = self.log, self.followers.values()
        offsets = [log.contents.cleaned.offset, *(each.cleaned_offset for each in followers)]
        log.leader_cleaned_offset, log.all_cleaned_offset = 0, min(offsets)
        for follower in followers:
            if follower.subscriber is not None:
                follower.subscriber.on_high_watermark(self)

    def end_of_epoch(self, epoch: int) -> tuple[int, int]:
        """As clients see it: the current epoch counts even before it has a record."""
        if epoch == self.state.leader_epoch:
            return epoch, self.log.end_offset
        if not 0 <= epoch < self.state.leader_epoch:
            return NO_EPOCH, UNKNOWN_OFFSET
        return self.log.end_of_epoch(epoch)

    def epoch_at(self, offset: int) -> int:
        if offset >= self.epoch_start_offset:
            return self.state.leader_epoch
        return self.log.epoch_at(offset)

    def when_committed(self, end_offset: int, done: Done) -> None:
        """Call back when every in-sync replica has synced up to the offset, or never will."""
        if self.resigned:
            done(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        elif end_offset <= self.log.high_watermark:
            done(ErrorCode.NONE)
        elif self.below_min_isr:
            done(ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND)
        else:
            self._awaiting_commit.append((end_offset, done))
            if len(self._awaiting_commit) > MAX_AWAITING_COMMIT:
                self._awaiting_commit.popleft()[1](ErrorCode.REQUEST_TIMED_OUT)

    def when_synced(self, end_offset: int, done: Done) -> None:
        if self.has_proposed_successor:
            # The controller may elect the successor at any moment, without this record.
            self.when_committed(end_offset, done)
        elif end_offset <= self.log.durable_offset:
            done(ErrorCode.NONE)
        else:
            self._awaiting_sync.append((end_offset, done))

    def hold_writes(self) -> None:
        self._holds += 1

    def release_writes(self) -> None:
        self._holds -= 1
        if not self.holds_writes:
            self._refuse_held()

    def refuse_after_hold(self, done: Done) -> None:
        """A write that came during a hand-over is refused at its end, when the leader is known."""
        self._held.append(done)

    def laggards(self) -> tuple[int, ...]:
        """The followers that are not known to hold every write that was taken from producers."""
        committed = self.has_committed_writes
        return tuple(
            node_id
            for node_id, follower in self.followers.items()
            if follower.durable_offset < self._taken_offset
            and not (committed and self.state.counts_on(node_id))
        )

    def successors(self) -> list[int]:
        """The followers that could lead now and lose nothing, the preferred first."""
        laggards = self.laggards()
        return [node for node in self.followers if node in self.state.isr and node not in laggards]

    def propose_successor(self, node_id: int) -> None:
        assert self.holds_writes
        assert self.proposal is None
        self._propose(self.state.isr, {}, node_id)

    def on_follower_offset(self, node_id: int, broker_epoch: int, durable_offset: int) -> None:
        """The follower's log is a prefix of ours, and durable up to here."""
        follower = self.followers[node_id]
        follower.durable_offset, follower.broker_epoch = durable_offset, broker_epoch
        if durable_offset >= follower.target_offset:
            follower.caught_up_at_ms = max(follower.caught_up_at_ms, follower.target_set_at_ms)
            follower.target_offset = self.log.end_offset
            follower.target_set_at_ms = self._surroundings.now_ms()
        self.advance()
        if node_id not in self.state.isr:
            self.grow_isr()

    def on_state(self, state: PartitionState) -> None:
        """The controller changed the ISR or the start, in the same leader epoch."""
        assert state.leader_epoch == self.state.leader_epoch
        # Whether it took our proposal or not, it now never will.
        self.state, self.proposal = state, None
        if self.below_min_isr:
            _fail(self._awaiting_commit, ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND)
        self._surroundings.watch_lag(self)
        self.advance()
        self.grow_isr()

    def advance(self) -> None:
        """Move the high watermark as far as is safe, and answer those who waited."""
        log = self.log
        _release(self._awaiting_sync, log.durable_offset)
        # KIP-966: replicas that left the ISR stay electable only because nothing commits now.
        if self.below_min_isr:
            return
        # KIP-497: the controller may already have taken our proposal, and could elect its members.
        joining = () if self.proposal is None else self.proposal.joining
        replicated = log.durable_offset
        for node_id, follower in self.followers.items():
            if node_id in self.state.isr or node_id in joining:
                replicated = min(replicated, follower.durable_offset)
        if replicated > log.high_watermark:
            log.set_high_watermark(replicated)
            if (timed := self._timed) is not None and timed[0] <= replicated:
                self._timed, shared = None, self._surroundings
                shared.commit_durations.observe(shared.stopwatch_ms() - timed[1])
            _release(self._awaiting_commit, replicated)
            log.wake_watchers()
            for follower in self.followers.values():
                if follower.subscriber is not None:
                    follower.subscriber.on_high_watermark(self)

    def grow_isr(self) -> None:
        if self.proposal is not None:
            return
        # Our high watermark may be stale: earlier leaders can have committed all that we inherited.
        needed_offset = max(self.log.high_watermark, self.epoch_start_offset)
        joining = {
            node_id: follower.broker_epoch
            for node_id, follower in self.followers.items()
            if node_id not in self.state.isr
            and follower.durable_offset >= needed_offset
            and follower.subscriber is not None
            and self._surroundings.is_live(node_id, follower.broker_epoch)
            and self._is_disk_good_enough(node_id)
        }
        for node_id in joining:
            self.followers[node_id].caught_up_at_ms = self._surroundings.now_ms()
        if joining:
            self._propose((*self.state.isr, *joining), joining)

    def shrink_isr(self, max_lag_ms: int) -> bool:
        """Propose to drop followers that lag. False once there is none behind to keep an eye on."""
        behind = {
            node_id: follower
            for node_id, follower in self.followers.items()
            if node_id in self.state.isr and follower.durable_offset < self.log.end_offset
        }
        oldest_ms = self._surroundings.now_ms() - max_lag_ms
        lagging = [
            node for node, follower in behind.items() if follower.caught_up_at_ms < oldest_ms
        ]
        if lagging and self.proposal is None:
            for node_id in lagging:
                # It must speak again before it may come back.
                self.followers[node_id].broker_epoch = 0
            self._propose(tuple(node for node in self.state.isr if node not in lagging), {})
        return bool(behind)

    def drop_followers(self, node_ids: Collection[int]) -> None:
        """Propose an ISR without as many of these as `min.insync.replicas` can spare."""
        isr = self.state.isr
        spare = max(len(isr) - self.state.min_isr, 0)
        dropped = [node for node in isr if node in node_ids][:spare]
        if dropped and self.proposal is None:
            self._propose(tuple(node for node in isr if node not in dropped), {})

    def resign(self) -> None:
        self.resigned = True
        self.proposal = None
        _fail(self._awaiting_commit, ErrorCode.NOT_LEADER_OR_FOLLOWER)
        _fail(self._awaiting_sync, ErrorCode.NOT_LEADER_OR_FOLLOWER)
        self._refuse_held()

    def _is_disk_good_enough(self, node_id: int) -> bool:
        """A faulty disk is kept out only where it would be the one that holds up writes."""
        shared = self._surroundings
        return (
            shared.has_healthy_disk(node_id)
            or self.below_min_isr
            or not shared.has_healthy_disk(shared.node_id)
        )

    def _refuse_held(self) -> None:
        held, self._held = self._held, []
        for done in held:
            done(ErrorCode.NOT_LEADER_OR_FOLLOWER)

    def _require_min_isr(self) -> None:
        if self.below_min_isr:
            have, need = len(self.state.isr), self.state.min_isr
            message = f"{have} replicas are in sync, and min.insync.replicas asks for {need}."
            raise ApiError(ErrorCode.NOT_ENOUGH_REPLICAS, message)

    def _offer_to_followers(self, old_end_offset: int) -> None:
        if self._timed is None and self.followers and self.log.end_offset > old_end_offset:
            self._timed = self.log.end_offset, self._surroundings.stopwatch_ms()
        for follower in self.followers.values():
            if follower.durable_offset == old_end_offset:
                follower.caught_up_at_ms = follower.target_set_at_ms = self._surroundings.now_ms()
                self._surroundings.watch_lag(self)
            if follower.subscriber is not None:
                follower.subscriber.on_records(self)

    def _propose(
        self, isr: tuple[int, ...], joining: dict[int, int], successor: int = NO_LEADER
    ) -> None:
        laggards = () if successor == NO_LEADER else self.laggards()
        epoch = self.state.partition_epoch
        self.proposal = IsrProposal(self.key, epoch, isr, joining, successor, laggards)
        self._surroundings.propose(self)


def _release(waiters: deque[tuple[int, Done]], offset: int) -> None:
    while waiters and waiters[0][0] <= offset:
        waiters.popleft()[1](ErrorCode.NONE)


def _fail(waiters: deque[tuple[int, Done]], code: ErrorCode) -> None:
    while waiters:
        waiters.popleft()[1](code)
