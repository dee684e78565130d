"""The Raft log in memory: a snapshot, the entries after it, and how much of that is on disk."""

from typing import NamedTuple

from ottla.peers.lineage import Lineage
from ottla.raft.messages import Entry, Snapshot, Voter

# Where a node starts that did not found the cluster. The founder's snapshot has index 1.
NO_SNAPSHOT = Snapshot(index=0, epoch=0, voters=(), data=b"")


class LogChange(NamedTuple):
    """Entries that replace all from `first_index` on. With a snapshot, they replace everything."""

    snapshot: Snapshot | None
    first_index: int
    entries: list[Entry]


class RaftLog:
    def __init__(self, snapshot: Snapshot, entries: list[Entry]) -> None:
        self.snapshot = snapshot
        self._entries = entries
        self.durable_index = self._taken_index = self.last_index
        self._snapshot_taken = True
        self._find_voters()

    @property
    def last_index(self) -> int:
        return self.snapshot.index + len(self._entries)

    @property
    def tip(self) -> tuple[int, int]:
        return (self._entries[-1] if self._entries else self.snapshot).epoch, self.last_index

    @property
    def lineage(self) -> Lineage | None:
        return self.snapshot.lineage if self.snapshot.index else None

    def entry(self, index: int) -> Entry:
        assert index > self.snapshot.index
        return self._entries[index - self.snapshot.index - 1]

    def entries_after(self, index: int, limit: int | None = None) -> list[Entry]:
        start = index - self.snapshot.index
        assert start >= 0
        return self._entries[start : None if limit is None else start + limit]

    def epoch_at(self, index: int) -> int | None:
        if index == self.snapshot.index:
            return self.snapshot.epoch
        return self.entry(index).epoch if self.snapshot.index < index <= self.last_index else None

    def voters_at(self, index: int) -> tuple[int, tuple[Voter, ...]]:
        """The voters in force at an index, and the index from which they are."""
        for earlier in range(index, self.snapshot.index, -1):
            if (voters := self.entry(earlier).voters) is not None:
                return earlier, voters
        return self.snapshot.index, self.snapshot.voters

    def append(self, entry: Entry) -> None:
        self._entries.append(entry)
        if entry.voters is not None:
            self._find_voters()

    def truncate_after(self, index: int) -> None:
        del self._entries[index - self.snapshot.index :]
        self._forget_saved_after(index)
        self._find_voters()

    def compact(self, index: int, data: bytes) -> None:
        epoch, voters = self.entry(index).epoch, self.voters_at(index)[1]
        snapshot = Snapshot(index, epoch, voters, data, self.snapshot.lineage)
        self.snapshot, self._entries = snapshot, self.entries_after(index)
        self._snapshot_taken = False

    def replace(self, snapshot: Snapshot, commit_index: int) -> None:
        """Start over from the leader's snapshot. Of what is on disk, only commits still count."""
        self.snapshot, self._entries = snapshot, []
        self._snapshot_taken = False
        self._forget_saved_after(commit_index)
        self._find_voters()

    @property
    def has_unsaved(self) -> bool:
        return not self._snapshot_taken or self._taken_index < self.last_index

    def take_unsaved(self) -> LogChange:
        """What to write next. Call `on_saved` when it is durable, before taking more."""
        snapshot = None if self._snapshot_taken else self.snapshot
        after = self._taken_index if snapshot is None else snapshot.index
        self._snapshot_taken, self._taken_index = True, self.last_index
        return LogChange(snapshot, after + 1, self.entries_after(after))

    def on_saved(self) -> None:
        # A truncation during the write lowered the taken index: replaced entries do not count.
        self.durable_index = self._taken_index

    def _forget_saved_after(self, index: int) -> None:
        self.durable_index = min(self.durable_index, index)
        self._taken_index = min(self._taken_index, index)

    def _find_voters(self) -> None:
        self.voters_index, self.voters = self.voters_at(self.last_index)
        self.voting = tuple(voter.replica for voter in self.voters)
