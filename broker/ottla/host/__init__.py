"""The world as a broker sees it: clock, disk, network and randomness.

Apart from its HTTP port, a broker touches a socket, its data, a thread or the time of day only
through this package. That is what lets the simulator run the real broker.
"""

from dataclasses import dataclass, field
from random import Random
from uuid import UUID

from ottla.host.clock import Clock
from ottla.host.disk import Disk
from ottla.host.memory import MemoryBudgets
from ottla.host.network import Network
from ottla.host.worker import Worker


@dataclass(frozen=True)
class Host:
    clock: Clock
    disk: Disk
    network: Network
    random: Random
    memory: MemoryBudgets = field(default_factory=MemoryBudgets)
    worker: Worker = field(default_factory=Worker)

    def new_uuid(self) -> UUID:
        return UUID(int=self.random.getrandbits(128), version=4)
