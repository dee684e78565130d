"""Planned changes of leader. The leader makes each one, once its successor has caught up."""

from collections import defaultdict
from collections.abc import Callable

from ottla.controller.partitions import with_leader
from ottla.metadata.image import ClusterImage
from ottla.metadata.records import MetadataRecord, PartitionChanged, PartitionKey
from ottla.metadata.requests import HandOver, Succession

# Sends the request to a broker. False if that broker's release knows no hand-over.
AskLeader = Callable[[int, HandOver], bool]


class LeaderChanges:
    def __init__(self, image: ClusterImage, ask_leader: AskLeader) -> None:
        self._image = image
        self._ask_leader = ask_leader
        self._wanted: dict[PartitionKey, int] = {}

    def want(self, key: PartitionKey, successor: int) -> None:
        self._wanted[key] = successor

    def ask_leaders(self) -> list[MetadataRecord]:
        """Ask once for all that is wanted. Returns the changes that no leader can be asked for."""
        by_leader: dict[int, list[Succession]] = defaultdict(list)
        wanted, self._wanted = self._wanted, {}
        for key, successor in wanted.items():
            state = self._image.partition(key)
            if state is not None and successor in state.isr and successor != state.leader:
                by_leader[state.leader].append(Succession(key, state.leader_epoch, successor))
        return [
            PartitionChanged(*each.key, with_leader(state, each.successor))
            for leader_id, successions in by_leader.items()
            if not self._ask_leader(leader_id, HandOver(successions))
            for each in successions
            if (state := self._image.partition(each.key))
        ]
