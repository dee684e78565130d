"""Which brokers share one history, after a person has recovered a lost quorum.

A recovery forks the metadata log. A disk that was given up for lost knows only the old branch, and
may hold records that the new one has since written over. So it must never be listened to again.
"""

from uuid import UUID

from msgspec import Struct


class Lineage(Struct, array_like=True, frozen=True):
    """Stored with each metadata snapshot. A broker that has no metadata yet has no lineage."""

    recoveries: tuple[UUID, ...] = ()  # The oldest first.
    survivors: tuple[UUID, ...] = ()  # The disks that the last recovery took along.

    def succeeds(self, other: "Lineage") -> bool:
        shared = len(other.recoveries)
        return len(self.recoveries) > shared and self.recoveries[:shared] == other.recoveries

    def disowns(self, other: "Lineage", disk_id: UUID) -> bool:
        return self.succeeds(other) and disk_id not in self.survivors

    def rivals(self, other: "Lineage") -> bool:
        """Each was recovered without the other, and only a person can say which is to go on."""
        shared = min(len(self.recoveries), len(other.recoveries))
        return self.recoveries[:shared] != other.recoveries[:shared]
