"""Turning a classic group into a consumer group and back, while its members go on working."""

from ottla.config import BrokerConfig
from ottla.groups import embedded, members
from ottla.groups.consumer.guests import profile_of
from ottla.groups.consumer.holding import Holding
from ottla.groups.consumer.roster import Epochs, Member, Roster
from ottla.groups.consumer.steps import group_is_full
from ottla.groups.group import Group, GroupState
from ottla.metadata.image import ClusterImage
from ottla.metadata.records import PartitionKey
from ottla.protocol.errors import ApiError, ErrorCode, MalformedFrame


def upgraded(
    group: Group, newcomer_instance_id: str | None, config: BrokerConfig, image: ClusterImage
) -> tuple[Epochs, dict[str, Member]]:
    """Each member keeps its partitions, and the generation becomes its epoch."""
    if not group.members:
        return Epochs(assigned_at_ms=group.emptied_at_ms), {}
    if config.group_consumer_migration_policy not in ("bidirectional", "upgrade"):
        raise _not_upgradable("group.consumer.migration.policy forbids it")
    if group.protocol_type != embedded.PROTOCOL_TYPE:
        raise _not_upgradable("its members are not consumers")
    newcomers = group.members.of_instance(newcomer_instance_id) is None
    if len(group.members) + newcomers > config.group_consumer_max_size:
        raise group_is_full(config.group_consumer_max_size)
    try:
        subscriptions = [
            embedded.read_subscription(next(iter(member.protocols.values())))
            for member in group.members
        ]
        assignments = [embedded.read_assignment(member.assignment) for member in group.members]
    except MalformedFrame as error:
        raise _not_upgradable("a subscription or an assignment is malformed") from error
    if any(assignment.user_data for assignment in assignments):
        raise _not_upgradable("the user data of its assignor would be lost")

    epoch = max(group.generation, 1)
    taken: set[PartitionKey] = set()

    def claim(partitions: set[PartitionKey]) -> dict[PartitionKey, int]:
        claimed = dict.fromkeys(sorted(partitions - taken), epoch)
        taken.update(claimed)
        return claimed

    # A cooperative member works on what it owned when it joined until it joins again without it,
    # even though the latest assignment, or a rebalance that was cut short, has taken that away.
    owned = [claim(embedded.partition_keys(each.owned_partitions, image)) for each in subscriptions]
    converted = {}
    for member, subscription, assignment, its_own in zip(
        group.members, subscriptions, assignments, owned, strict=True
    ):
        given = embedded.partition_keys(assignment.assigned_partitions, image)
        assigned = claim(given) | {key: epoch for key in its_own if key in given}
        revoking = {key: epoch for key in its_own if key not in given}
        holding = Holding(epoch, epoch, assigned, revoking)
        profile = profile_of(member, subscription)
        converted[member.id] = Member(member.id, profile, holding, frozenset(assigned))
    return Epochs(group=epoch, assignment=epoch), converted


def can_downgrade(roster: Roster, config: BrokerConfig) -> bool:
    is_allowed = config.group_consumer_migration_policy in ("bidirectional", "downgrade")
    return is_allowed and 0 < roster.classic_members == len(roster.members) <= config.group_max_size


def downgraded(roster: Roster, image: ClusterImage) -> Group:
    """Unless every partition is where it belongs the group has no leader, and so rebalances."""
    group = Group(roster.id, GroupState.STABLE, roster.epochs.assignment, embedded.PROTOCOL_TYPE)
    for member in roster.members.values():
        profile, classic = member.profile, member.profile.classic
        assert classic is not None
        subscription = classic.protocols[0][1]
        group.members.add(
            members.Member(
                id=member.id,
                instance_id=profile.instance_id,
                client_id=profile.client_id,
                client_host=profile.client_host,
                session_timeout_ms=classic.session_timeout_ms,
                rebalance_timeout_ms=profile.rebalance_timeout_ms,
                protocols=dict(classic.protocols),
                assignment=embedded.write_assignment(
                    member.holding.partitions(), image, subscription
                ),
            )
        )
    group.protocol_name = group.members.elect_protocol()
    if roster.state() == "Stable":
        group.leader_id = next(iter(roster.members))
    return group


def _not_upgradable(reason: str) -> ApiError:
    message = f"The group is a classic one, and cannot become a consumer group: {reason}."
    return ApiError(ErrorCode.GROUP_ID_NOT_FOUND, message)
