"""Listing, describing and deleting groups, under either protocol."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from ottla.client.admin.outcomes import Partition, check, error_of, unwrap
from ottla.client.admin.routing import Router
from ottla.client.connection import KafkaConnection
from ottla.host.network import Address
from ottla.protocol.codec import decode_struct
from ottla.protocol.errors import ApiError, ErrorCode, MalformedFrame
from ottla.protocol.messages import consumer_group_describe, describe_groups
from ottla.protocol.messages.consumer_protocol import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)
from ottla.protocol.messages.delete_groups import DeleteGroupsRequest
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest
from ottla.protocol.messages.list_groups import ListGroupsRequest

E = TypeVar("E", ConsumerProtocolAssignment, ConsumerProtocolSubscription)


class GroupListing(NamedTuple):
    type: str  # classic or consumer
    state: str
    protocol_type: str


class MemberInfo(NamedTuple):
    member_id: str
    instance_id: str | None
    client_id: str
    host: str
    partitions: tuple[Partition, ...]


class GroupInfo(NamedTuple):
    name: str
    type: str
    state: str
    assignor: str
    members: tuple[MemberInfo, ...]
    topics: tuple[str, ...]  # What the members subscribe to, or are assigned.


class GroupCalls(Router):
    async def list_groups(self) -> dict[str, GroupListing]:
        """Fails if a live broker does not answer, since its groups would be missing."""

        async def ask(broker: KafkaConnection) -> dict[str, GroupListing]:
            response = await broker.request(ListGroupsRequest())
            check(response.error_code)
            return {
                each.group_id: GroupListing(
                    each.group_type.lower() or "classic", each.group_state, each.protocol_type
                )
                for each in response.groups
            }

        shares = await self._ask_brokers(None, ask)
        return dict(sorted(each for share in shares.values() for each in unwrap(share).items()))

    async def describe_groups(self, names: Iterable[str]) -> dict[str, GroupInfo | ApiError]:
        async def ask(broker: KafkaConnection, some: list[str]) -> dict[str, GroupInfo | ApiError]:
            request = consumer_group_describe.ConsumerGroupDescribeRequest(group_ids=some)
            found = {
                each.group_id: _modern(each) for each in (await broker.request(request)).groups
            }
            if others := [name for name, each in found.items() if _is_unknown(each)]:
                response = await broker.request(
                    describe_groups.DescribeGroupsRequest(groups=others)
                )
                found |= {each.group_id: _classic(each) for each in response.groups}
            return found

        return await self._ask_owners(names, find_coordinators, ask)

    async def delete_groups(self, names: Iterable[str]) -> dict[str, ApiError | None]:
        async def ask(broker: KafkaConnection, some: list[str]) -> dict[str, ApiError | None]:
            response = await broker.request(DeleteGroupsRequest(groups_names=some))
            return {
                each.group_id: error_of(each.error_code, each.error_message)
                for each in response.results
            }

        return await self._ask_owners(names, find_coordinators, ask)


async def find_coordinators(
    broker: KafkaConnection, groups: list[str]
) -> dict[str, Address | ApiError]:
    response = await broker.request(FindCoordinatorRequest(coordinator_keys=groups))
    return {
        each.key: error_of(each.error_code, each.error_message) or Address(each.host, each.port)
        for each in response.coordinators
    }


def _is_unknown(outcome: GroupInfo | ApiError) -> bool:
    """As a consumer group. A broker that has that protocol turned off knows none."""
    codes = ErrorCode.GROUP_ID_NOT_FOUND, ErrorCode.UNSUPPORTED_VERSION
    return isinstance(outcome, ApiError) and outcome.code in codes


def _modern(group: consumer_group_describe.DescribedGroup) -> GroupInfo | ApiError:
    members = tuple(
        MemberInfo(
            each.member_id,
            each.instance_id,
            each.client_id,
            each.client_host,
            _sorted(
                (held.topic_name, held.partitions) for held in each.assignment.topic_partitions
            ),
        )
        for each in group.members
    )
    subscribed = {name for each in group.members for name in each.subscribed_topic_names}
    # Only the assignments show what a pattern matches.
    subscribed.update(
        held.topic_name
        for each in group.members
        for held in each.target_assignment.topic_partitions
    )
    topics = _topics(members, subscribed)
    return error_of(group.error_code, group.error_message) or GroupInfo(
        group.group_id, "consumer", group.group_state, group.assignor_name, members, topics
    )


def _classic(group: describe_groups.DescribedGroup) -> GroupInfo | ApiError:
    if group.error_code == ErrorCode.GROUP_ID_NOT_FOUND or group.group_state == "Dead":
        return ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"there is no group {group.group_id!r}")

    def embedded(struct_type: type[E], data: bytes) -> E:
        """A client wrote these bytes. Every version starts as the first does."""
        if group.protocol_type == "consumer" and len(data) >= 2:
            with suppress(MalformedFrame):
                return decode_struct(struct_type, 0, data, 2)
        return struct_type()

    def assigned(data: bytes) -> tuple[Partition, ...]:
        topics = embedded(ConsumerProtocolAssignment, data).assigned_partitions
        return _sorted((each.topic, each.partitions) for each in topics)

    members = tuple(
        MemberInfo(
            each.member_id,
            each.group_instance_id,
            each.client_id,
            each.client_host,
            assigned(each.member_assignment),
        )
        for each in group.members
    )
    subscribed = {
        name
        for each in group.members
        for name in embedded(ConsumerProtocolSubscription, each.member_metadata).topics
    }
    topics = _topics(members, subscribed)
    return error_of(group.error_code, group.error_message) or GroupInfo(
        group.group_id, "classic", group.group_state, group.protocol_data, members, topics
    )


def _topics(members: Iterable[MemberInfo], subscribed: set[str]) -> tuple[str, ...]:
    return tuple(sorted(subscribed.union(it.topic for each in members for it in each.partitions)))


def _sorted(topics: Iterable[tuple[str, list[int]]]) -> tuple[Partition, ...]:
    return tuple(sorted(Partition(name, index) for name, indexes in topics for index in indexes))
