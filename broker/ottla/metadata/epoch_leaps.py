"""How a leader epoch tells that a log may have lost committed records.

An ordinary election adds one to the epoch, and an election that may lose records adds a leap. So
the distance between a record's epoch and its leader's says whether what followed the record can be
missing, on any replica and however much later.
"""

# Epochs have 31 bits: room for 200,000 unclean elections of one partition, or 2,000 recoveries.
UNCLEAN_LEAP = 10_000
RECOVERY_LEAP = 100 * UNCLEAN_LEAP


def may_have_lost_records(since_epoch: int, leader_epoch: int) -> bool:
    """Whether an unclean election or a recovery of the quorum lies between the two epochs."""
    return _leaps(since_epoch, leader_epoch) > 0


def was_elected_uncleanly(since_epoch: int, leader_epoch: int) -> bool:
    """Whether a replica that was known not to be in sync was elected between the two epochs."""
    return _leaps(since_epoch, leader_epoch) % (RECOVERY_LEAP // UNCLEAN_LEAP) > 0


def _leaps(since_epoch: int, leader_epoch: int) -> int:
    # Rounded, since a recovery leaps from metadata that may be a few epochs behind the log.
    return max(round((leader_epoch - since_epoch) / UNCLEAN_LEAP), 0)
