"""The groups of one coordinator, by id.

Most groups of a large cluster have no members and only keep offsets for days. Such a vacant group
is held as a few numbers, which the garbage collector never visits, and is built again when needed.
"""

from collections.abc import Mapping

from msgspec import Struct

from ottla.groups.classic import ClassicGroup
from ottla.groups.consumer import describe
from ottla.groups.consumer.catalog import Catalog
from ottla.groups.consumer.protocol import ConsumerGroup
from ottla.groups.consumer.records import epoch_tombstones
from ottla.groups.consumer.roster import Epochs, Member, Roster
from ottla.groups.consumer.steps import Steps
from ottla.groups.embedded import PROTOCOL_TYPE
from ottla.groups.group import Group, GroupState
from ottla.groups.rebalance import Context
from ottla.groups.records import group_tombstone
from ottla.protocol.messages.list_groups import ListedGroup
from ottla.runtime.shards import KeyValue

AnyGroup = ClassicGroup | ConsumerGroup


class VacantClassicGroup(Struct, frozen=True, gc=False):
    protocol_type: str = ""
    epoch: int = 0  # Its generation.
    emptied_at_ms: int = 0

    def listing(self, group_id: str) -> ListedGroup:
        return _vacant_listing(group_id, self.protocol_type, "classic")

    def tombstones(self, group_id: str) -> list[KeyValue]:
        return [group_tombstone(group_id)]


class VacantConsumerGroup(Struct, frozen=True, gc=False):
    """The fields of `Epochs`."""

    group_epoch: int
    topics_hash: int
    epoch: int
    assigned_at_ms: int

    def listing(self, group_id: str) -> ListedGroup:
        return _vacant_listing(group_id, PROTOCOL_TYPE, "consumer")

    def tombstones(self, group_id: str) -> list[KeyValue]:
        return epoch_tombstones(group_id)


VacantGroup = VacantClassicGroup | VacantConsumerGroup
NEVER_JOINED = VacantClassicGroup()


class Registry:
    """Follow `open` and each `add` with `close`. Until then a group may be both open and vacant."""

    def __init__(self, context: Context, catalog: Catalog) -> None:
        self.open_groups: dict[str, AnyGroup] = {}
        self.vacant: dict[str, VacantGroup] = {}
        self.vacant_version = 0  # Rises with each change to `vacant`.
        self._context = context
        self._catalog = catalog

    def __contains__(self, group_id: str) -> bool:
        return group_id in self.open_groups or group_id in self.vacant

    def __len__(self) -> int:
        return len(self.open_groups) + len(self.vacant)

    def ids(self) -> list[str]:
        return [*self.open_groups, *self.vacant]

    def get(self, group_id: str) -> AnyGroup | None:
        """For reading. A vacant group is built for the caller alone."""
        if (group := self.open_groups.get(group_id)) is not None:
            return group
        match self.vacant.get(group_id):
            case VacantClassicGroup(protocol_type, generation, emptied_at_ms):
                empty = Group(group_id, GroupState.EMPTY, generation, protocol_type)
                empty.emptied_at_ms = emptied_at_ms
                return ClassicGroup(empty, self._context)
            case VacantConsumerGroup(group_epoch, topics_hash, epoch, assigned_at_ms):
                epochs = Epochs(group_epoch, topics_hash, epoch, assigned_at_ms)
                return self._consumer_group(group_id, epochs)
        return None

    def is_classic(self, group_id: str) -> bool:
        group = self.open_groups.get(group_id) or self.vacant.get(group_id)
        return isinstance(group, ClassicGroup | VacantClassicGroup)

    def listing(self, group_id: str) -> ListedGroup | None:
        match self.open_groups.get(group_id) or self.vacant.get(group_id):
            case ClassicGroup(group=group):
                return group.listing()
            case ConsumerGroup(roster=roster):
                return describe.listing(roster)
            case None:
                return None
            case vacant:
                return vacant.listing(group_id)

    def open(self, group_id: str) -> AnyGroup | None:
        """For changing."""
        if (group := self.get(group_id)) is not None:
            self.open_groups[group_id] = group
        return group

    def add_classic(self, group: Group) -> ClassicGroup:
        self.open_groups[group.id] = classic = ClassicGroup(group, self._context)
        return classic

    def add_consumers(
        self, group_id: str, epochs: Epochs, members: Mapping[str, Member]
    ) -> ConsumerGroup:
        self.open_groups[group_id] = group = self._consumer_group(group_id, epochs)
        group.roster.apply(members)
        return group

    def ensure(self, group_id: str) -> None:
        """Offsets that come from no member make a group of their own."""
        if group_id not in self:
            self._set_vacant(group_id, NEVER_JOINED)

    def close(self, group_id: str) -> VacantGroup | None:
        """Returns what is kept of the group, if it is vacant. With members it stays open."""
        group = self.open_groups.get(group_id)
        if group is not None and group.is_vacant:
            del self.open_groups[group_id]
            self._set_vacant(group_id, _remainder_of(group))
        elif group is not None:
            self._set_vacant(group_id, None)
        return self.vacant.get(group_id)

    def remove(self, group_id: str) -> None:
        self.open_groups.pop(group_id, None)
        self._set_vacant(group_id, None)

    def _set_vacant(self, group_id: str, vacant: VacantGroup | None) -> None:
        if self.vacant.get(group_id) == vacant:
            return
        self.vacant_version += 1
        if vacant is None:
            del self.vacant[group_id]
        else:
            self.vacant[group_id] = vacant

    def _consumer_group(self, group_id: str, epochs: Epochs) -> ConsumerGroup:
        roster = Roster(group_id, epochs, self._catalog)
        return ConsumerGroup(Steps(roster, self._context, self._catalog))


def _remainder_of(vacant: AnyGroup) -> VacantGroup:
    if isinstance(vacant, ConsumerGroup):
        return VacantConsumerGroup(*vacant.roster.epochs)
    group = vacant.group
    # The constant, where it fits, spares each group a copy of the text.
    protocol_type = PROTOCOL_TYPE if group.protocol_type == PROTOCOL_TYPE else group.protocol_type
    return VacantClassicGroup(protocol_type, group.generation, group.emptied_at_ms)


def _vacant_listing(group_id: str, protocol_type: str, group_type: str) -> ListedGroup:
    return ListedGroup(
        group_id=group_id, protocol_type=protocol_type, group_state="Empty", group_type=group_type
    )
