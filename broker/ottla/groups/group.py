"""What is known about a classic group. `classic` holds the rules by which it changes."""

from dataclasses import dataclass, field
from enum import StrEnum

from ottla.groups.members import Member, Members
from ottla.protocol.messages.describe_groups import DescribedGroup, DescribedGroupMember
from ottla.protocol.messages.join_group import JoinGroupResponse, JoinGroupResponseMember
from ottla.protocol.messages.list_groups import ListedGroup
from ottla.protocol.messages.sync_group import SyncGroupResponse


class GroupState(StrEnum):
    EMPTY = "Empty"
    PREPARING_REBALANCE = "PreparingRebalance"  # Waiting for the members to join.
    COMPLETING_REBALANCE = "CompletingRebalance"  # Waiting for the leader's assignment.
    STABLE = "Stable"


@dataclass
class Group:
    id: str
    state: GroupState = GroupState.EMPTY
    generation: int = 0
    protocol_type: str = ""
    protocol_name: str | None = None
    leader_id: str = ""
    members: Members = field(default_factory=Members)
    emptied_at_ms: int = 0  # Wall time. The retention of its offsets runs from then.

    def metadata_of(self, member: Member) -> bytes:
        """Every member supports the elected protocol, except while a rebalance is prepared."""
        assert self.protocol_name is not None
        return member.protocols[self.protocol_name]

    def subscriptions(self) -> list[bytes]:
        """Each member's metadata: for the elected protocol, or else for the member's favourite."""
        return [
            member.protocols.get(self.protocol_name or "", next(iter(member.protocols.values())))
            for member in self.members
        ]

    def join_response(self, member_id: str) -> JoinGroupResponse:
        """Only the leader is told about the members, since it assigns their work."""
        return JoinGroupResponse(
            generation_id=self.generation,
            protocol_type=self.protocol_type,
            protocol_name=self.protocol_name,
            leader=self.leader_id,
            member_id=member_id,
            members=[
                JoinGroupResponseMember(
                    member_id=member.id,
                    group_instance_id=member.instance_id,
                    metadata=self.metadata_of(member),
                )
                for member in (self.members if member_id == self.leader_id else ())
            ],
        )

    def sync_response(self, member_id: str) -> SyncGroupResponse:
        return SyncGroupResponse(
            protocol_type=self.protocol_type,
            protocol_name=self.protocol_name,
            assignment=self.members[member_id].assignment,
        )

    def listing(self) -> ListedGroup:
        return ListedGroup(
            group_id=self.id,
            protocol_type=self.protocol_type,
            group_state=self.state.value,
            group_type="classic",
        )

    def description(self) -> DescribedGroup:
        stable = self.state is GroupState.STABLE
        return DescribedGroup(
            group_id=self.id,
            group_state=self.state.value,
            protocol_type=self.protocol_type,
            protocol_data=(self.protocol_name or "") if stable else "",
            members=[
                DescribedGroupMember(
                    member_id=member.id,
                    group_instance_id=member.instance_id,
                    client_id=member.client_id,
                    client_host=member.client_host,
                    member_metadata=self.metadata_of(member) if stable else b"",
                    member_assignment=member.assignment,
                )
                for member in self.members
            ],
        )
