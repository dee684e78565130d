"""What a Raft node knows in each role."""

from dataclasses import dataclass, field

from ottla.raft.messages import Replica


@dataclass
class Follower:
    """Voter or observer."""

    deadline_ms: int
    leader_id: int | None = None
    matched_index: int = 0  # Up to here the log is known to agree with the leader's.


@dataclass
class Candidate:
    deadline_ms: int
    pre_vote: bool
    votes: set[Replica]


@dataclass
class Progress:
    """The leader's view of one other node."""

    next_index: int
    heard_at_ms: int
    replica: Replica | None = None  # Unknown until it answers.
    durable_index: int = 0
    # Counts the rewinds, so that rejections of what was sent before the last one are ignored.
    attempt: int = 0
    sent_at_ms: int = 0
    sent_commit_index: int = 0
    confirmed_round: int = 0  # The last round of probes that it answered.


@dataclass
class Leader:
    first_index: int  # Of this epoch.
    elected_at_ms: int
    progress: dict[int, Progress] = field(default_factory=dict)
    hand_over_until_ms: int | None = None
    # Rounds of probes show that no other node leads yet. They count from 1, one out at a time.
    wanted_round: int = 0
    sent_round: int = 0
    confirmed_round: int = 0


Role = Follower | Candidate | Leader
