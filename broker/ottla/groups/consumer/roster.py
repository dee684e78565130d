"""What is known about a consumer group, indexed so that a heartbeat costs the same at any size."""

from collections import Counter
from collections.abc import Callable, Mapping, Set
from typing import NamedTuple

from ottla.groups.consumer.catalog import Catalog
from ottla.groups.consumer.holding import Holding
from ottla.groups.identity import check_identity
from ottla.metadata.records import PartitionKey


class Classic(NamedTuple):
    """How a member that speaks the classic protocol joined."""

    session_timeout_ms: int
    protocols: tuple[tuple[str, bytes], ...]  # Names and metadata, in order of preference.


class Profile(NamedTuple):
    """What a member says of itself."""

    instance_id: str | None = None
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    rebalance_timeout_ms: int = -1
    topics: frozenset[str] = frozenset()
    regex: str = ""
    assignor: str | None = None
    classic: Classic | None = None

    def wants_the_same_as(self, other: "Profile") -> bool:
        wish = (self.topics, self.regex, self.assignor)
        return wish == (other.topics, other.regex, other.assignor)


class Member(NamedTuple):
    id: str
    profile: Profile = Profile()
    holding: Holding = Holding()
    target: frozenset[PartitionKey] = frozenset()


class Epochs(NamedTuple):
    group: int = 1
    topics_hash: int = 0  # Of the topics from which the targets were computed.
    assignment: int = 1  # The group epoch for which they were computed.
    assigned_at_ms: int = 0  # Wall time. In an empty group, when the last member left.


class Roster:
    def __init__(self, group_id: str, epochs: Epochs, catalog: Catalog) -> None:
        self.id = group_id
        self.epochs = epochs
        self.members: dict[str, Member] = {}
        self.classic_members = 0
        self._catalog = catalog
        self._id_by_instance: dict[str, str] = {}
        self._held: set[PartitionKey] = set()
        # Each list of topics with its number of members, who all share this one copy of it.
        self._subscriptions: dict[frozenset[str], tuple[frozenset[str], int]] = {}
        self._regexes: Counter[str] = Counter()
        # For each pattern, which topics the member that last used it may see. It is not stored.
        self._may_describe: dict[str, Callable[[str], bool]] = {}

    @property
    def is_assigning(self) -> bool:
        return self.epochs.group > self.epochs.assignment

    def state(self) -> str:
        if not self.members:
            return "Empty"
        if self.is_assigning:
            return "Assigning"
        epoch = self.epochs.assignment
        stable = all(member.holding.has_reached(epoch) for member in self.members.values())
        return "Stable" if stable else "Reconciling"

    def is_free(self, partition: PartitionKey) -> bool:
        return partition not in self._held

    def of_instance(self, instance_id: str | None) -> Member | None:
        if instance_id is None or instance_id not in self._id_by_instance:
            return None
        return self.members[self._id_by_instance[instance_id]]

    def identify(self, member_id: str, instance_id: str | None) -> Member:
        """The member that a request claims to come from."""
        check_identity(member_id, instance_id, self.members, self._id_by_instance)
        return self.members[member_id]

    def note_permissions(self, member_id: str, may_describe: Callable[[str], bool]) -> None:
        if regex := self.members[member_id].profile.regex:
            self._may_describe[regex] = may_describe

    def matches(self, regex: str) -> Set[str] | None:
        """None until every topic has been checked, and it is known which of them may be seen."""
        found = self._catalog.matches(regex)
        if found is None or not self._catalog.hides_topics:
            return found
        may_describe = self._may_describe.get(regex)
        return None if may_describe is None else set(filter(may_describe, found))

    def subscribed_topics(self) -> set[str] | None:
        """None while a pattern is being matched."""
        names: set[str] = set().union(*self._subscriptions)
        for regex in self._regexes:
            if (matches := self.matches(regex)) is None:
                return None
            names |= matches
        return names

    def preferred_assignor(self, offered: tuple[str, ...]) -> str:
        votes = Counter(member.profile.assignor for member in self.members.values())
        return max(offered, key=votes.__getitem__)

    def apply(self, changes: Mapping[str, Member | None]) -> None:
        """All that goes is taken out first, since one member may inherit from another."""
        pairs = [(self.members.get(member_id), new) for member_id, new in changes.items()]
        for _, new in pairs:  # Before any is unwatched, so that its matches are kept.
            if new is not None and new.profile.regex:
                self._catalog.watch(new.profile.regex)
        for old, new in pairs:
            if old is None:
                continue
            if old.profile.regex:
                self._catalog.unwatch(old.profile.regex)
            if new is None or new.profile is not old.profile:
                self._unindex(old.profile)
            if new is None or new.holding is not old.holding:
                self._held.difference_update(old.holding.partitions())
            if new is None:
                del self.members[old.id]
        for old, new in pairs:
            if new is None:
                continue
            if old is None or new.profile is not old.profile:
                new = new._replace(profile=self._index(new.id, new.profile))
            if old is None or new.holding is not old.holding:
                self._held.update(new.holding.partitions())
            self.members[new.id] = new

    def _index(self, member_id: str, profile: Profile) -> Profile:
        self.classic_members += profile.classic is not None
        topics, members = self._subscriptions.get(profile.topics, (profile.topics, 0))
        self._subscriptions[topics] = topics, members + 1
        if profile.regex:
            self._regexes[profile.regex] += 1
        if profile.instance_id is not None:
            self._id_by_instance[profile.instance_id] = member_id
        return profile._replace(topics=topics)

    def _unindex(self, profile: Profile) -> None:
        self.classic_members -= profile.classic is not None
        topics, members = self._subscriptions.pop(profile.topics)
        if members > 1:
            self._subscriptions[topics] = topics, members - 1
        if profile.regex:
            self._regexes[profile.regex] -= 1
            if not self._regexes[profile.regex]:
                del self._regexes[profile.regex]
                self._may_describe.pop(profile.regex, None)
        if profile.instance_id is not None:
            del self._id_by_instance[profile.instance_id]
