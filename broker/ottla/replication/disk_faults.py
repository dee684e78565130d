"""Which brokers have a faulty disk. Each judges its own, and keeps telling the others."""

import enum

from ottla.host.ticker import Ticker
from ottla.peers.wire import Message


class DiskFault(enum.Enum):
    """The value completes the sentence "The disk is ..."."""

    HUNG = "hung"
    SLOW = "slow"
    FULL = "full"


class DiskFaultReport(Message, frozen=True):
    """Repeated for as long as the sender's disk has the fault. It is not answered."""

    fault: DiskFault


class DiskFaults:
    def __init__(self, ticker: Ticker, valid_ms: int) -> None:
        self._ticker = ticker
        self._valid_ms = valid_ms
        self._reports: dict[int, tuple[DiskFault, int]] = {}  # With when each lapses.

    def note(self, node_id: int, fault: DiskFault) -> None:
        self._reports[node_id] = fault, self._ticker.awake_ms + self._valid_ms

    def of(self, node_id: int) -> DiskFault | None:
        fault, until_ms = self._reports.get(node_id, (None, 0))
        return fault if self._ticker.awake_ms < until_ms else None

    def faulty_ids(self) -> list[int]:
        return [node_id for node_id in self._reports if self.of(node_id)]
