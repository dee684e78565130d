"""One replica on this broker."""

from dataclasses import dataclass

from ottla.log.epochs import NO_EPOCH
from ottla.log.log import Log
from ottla.metadata.records import PartitionKey, PartitionState
from ottla.metadata.requests import ReplicaReport
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.replication.leader import Leader
from ottla.replication.messages import Position


@dataclass(slots=True)
class Traffic:
    """What clients did with one topic on this broker."""

    bytes_in: int = 0
    bytes_out: int = 0
    records_in: int = 0
    writes: int = 0
    failed_writes: int = 0
    reads: int = 0
    failed_reads: int = 0


@dataclass(slots=True, eq=False)
class Partition:
    key: PartitionKey
    topic: str
    state: PartitionState
    log: Log
    traffic: Traffic
    leader: Leader | None = None
    # The broker that it follows now.
    following: int | None = None
    # While its log is being cut, it neither leads nor follows.
    cutting: bool = False
    damaged_in_epoch: int | None = None
    serves_consumers: bool = False  # As a follower.
    may_be_stale: bool = False  # Unseen, it may have been moved away and back.

    def __str__(self) -> str:
        return f"{self.topic}-{self.key[1]}"

    def must_start_over(self, node_id: int) -> bool:
        """Tombstones did not wait for it while it was no replica: deleted keys could return."""
        state, log = self.state, self.log
        self.may_be_stale = (
            self.may_be_stale
            and log.end_offset > 0
            and node_id in state.adding
            and not state.counts_on(node_id)
            and ("compact" in log.config.cleanup_policy or log.contents.cleaned.offset > 0)
        )
        return self.may_be_stale

    def position(self) -> Position:
        log = self.log
        return Position(
            self.key,
            self.state.leader_epoch,
            log.end_offset,
            log.last_epoch,
            log.contents.cleaned.offset,
            log.start_offset,
            self.serves_consumers,
        )

    def report(self) -> ReplicaReport:
        if self.damaged_in_epoch is not None:
            return ReplicaReport(self.key, self.damaged_in_epoch, None)
        # It may be elected for the length of its log, and must then still have it after a crash.
        offset = self.log.durable_offset
        tip = (self.log.epoch_at(offset - 1), offset)
        return ReplicaReport(self.key, self.state.leader_epoch, tip)

    def check_epoch(self, leader_epoch: int) -> None:
        if leader_epoch != NO_EPOCH and leader_epoch != self.state.leader_epoch:
            older = leader_epoch < self.state.leader_epoch
            raise ApiError(
                ErrorCode.FENCED_LEADER_EPOCH if older else ErrorCode.UNKNOWN_LEADER_EPOCH
            )

    def require_leader(self, leader_epoch: int = NO_EPOCH) -> Leader:
        self.check_epoch(leader_epoch)
        if self.leader is None:
            raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        return self.leader
