"""The members of a classic group, and the assignment protocol that they can agree on."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Struct

from ottla.groups.identity import check_identity


class Member(Struct, gc=False):
    id: str
    instance_id: str | None  # Set for a static member (KIP-345).
    client_id: str
    client_host: str
    session_timeout_ms: int
    rebalance_timeout_ms: int
    # Metadata by protocol name, in order of preference. Like the assignment, it is opaque.
    protocols: dict[str, bytes]
    assignment: bytes = b""
    is_new: bool = False  # Has not been part of a generation yet.

    def offers_the_same_as(self, other: "Member") -> bool:
        return list(self.protocols.items()) == list(other.protocols.items())


class Members:
    """Indexed, so that one member's request costs the same in a group of any size."""

    def __init__(self) -> None:
        self._by_id: dict[str, Member] = {}
        self._id_by_instance: dict[str, str] = {}
        self._supporters: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._by_id)

    def __iter__(self) -> Iterator[Member]:
        return iter(self._by_id.values())

    def __contains__(self, member_id: str) -> bool:
        return member_id in self._by_id

    def __getitem__(self, member_id: str) -> Member:
        return self._by_id[member_id]

    def of_instance(self, instance_id: str | None) -> Member | None:
        if instance_id is None or instance_id not in self._id_by_instance:
            return None
        return self._by_id[self._id_by_instance[instance_id]]

    def identify(self, member_id: str, instance_id: str | None) -> Member:
        """The member that a request claims to come from."""
        check_identity(member_id, instance_id, self._by_id, self._id_by_instance)
        return self._by_id[member_id]

    def add(self, member: Member) -> None:
        self._by_id[member.id] = member
        for name in member.protocols:
            self._supporters[name] = self._supporters.get(name, 0) + 1
        if member.instance_id is not None:
            self._id_by_instance[member.instance_id] = member.id

    def remove(self, member: Member) -> None:
        del self._by_id[member.id]
        for name in member.protocols:
            self._supporters[name] -= 1
            if not self._supporters[name]:
                del self._supporters[name]
        if member.instance_id is not None:
            del self._id_by_instance[member.instance_id]

    def first_shared(self, protocols: Iterable[str], ignored: Member | None = None) -> str | None:
        """The first of these protocols that every member supports, except perhaps `ignored`."""
        for name in protocols:
            excused = ignored is not None and name not in ignored.protocols
            if self._supporters.get(name, 0) + excused == len(self):
                return name
        return None

    def elect_protocol(self, current: str | None = None) -> str | None:
        """Each member votes for its favourite among the protocols that all support.

        The current protocol wins a tie, since a restart reorders the members.
        """
        votes = Counter(self.first_shared(member.protocols) for member in self)
        return max(votes, key=lambda name: (votes[name], name == current), default=None)

    def rebalance_timeout_ms(self) -> int:
        return max((member.rebalance_timeout_ms for member in self), default=0)
