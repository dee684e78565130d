"""What Raft nodes store and send. An epoch is the paper's term."""

from typing import NamedTuple
from uuid import UUID

from msgspec import Struct

from ottla.host.network import Address
from ottla.peers.lineage import Lineage
from ottla.peers.wire import Message


class Replica(NamedTuple):
    """A new disk is a new replica: it has forgotten what the old one promised (KIP-853)."""

    node_id: int
    disk_id: UUID


class Voter(Struct, array_like=True, frozen=True):
    replica: Replica
    address: Address | None


class Entry(Struct, array_like=True, frozen=True):
    epoch: int
    data: bytes = b""
    voters: tuple[Voter, ...] | None = None  # In force as soon as it is in a node's log.


class Snapshot(Struct, array_like=True, frozen=True):
    index: int
    epoch: int
    voters: tuple[Voter, ...]
    data: bytes
    lineage: Lineage = Lineage()


class Election(Struct, array_like=True, frozen=True):
    epoch: int = 0
    voted_for: Replica | None = None


class RequestVote(Message, frozen=True):
    epoch: int
    tip: tuple[int, int]  # The last entry's epoch and index.
    pre_vote: bool


class Vote(Message, frozen=True):
    epoch: int
    granted: bool
    pre_vote: bool


class Append(Message, frozen=True):
    epoch: int
    previous_index: int
    previous_epoch: int
    entries: list[Entry]
    commit_index: int
    attempt: int  # Negative in a probe.


class InstallSnapshot(Message, frozen=True):
    epoch: int
    snapshot: Snapshot


class Accepted(Message, frozen=True):
    epoch: int
    durable_index: int


class Rejected(Message, frozen=True):
    epoch: int
    retry_after_index: int
    attempt: int


class SeekLeader(Message, frozen=True):
    """An observer asks to be sent the log."""

    epoch: int


class Referral(Message, frozen=True):
    """A follower tells an outsider who the voters are: its seeds may not include the leader."""

    epoch: int
    voters: tuple[Voter, ...]


class TakeOver(Message, frozen=True):
    """The leader asks a voter to succeed it at once."""

    epoch: int


def probe(epoch: int, round_number: int) -> Append:
    """Asks a node whether it still follows this leader, and has it store nothing.

    No log matches this Append, so a follower of any release answers with a `Rejected` that repeats
    the round. An `Accepted` would not say which heartbeat it answers, and so could be an old one.
    """
    return Append(epoch, 2**62, -1, [], commit_index=0, attempt=-round_number)


RaftMessage = (
    RequestVote
    | Vote
    | Append
    | InstallSnapshot
    | Accepted
    | Rejected
    | SeekLeader
    | Referral
    | TakeOver
)
