"""A consumer group as ListGroups and ConsumerGroupDescribe show it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ottla.groups.consumer.holding import by_topic
from ottla.groups.consumer.roster import Roster
from ottla.groups.embedded import PROTOCOL_TYPE
from ottla.metadata.image import ClusterImage
from ottla.metadata.records import PartitionKey
from ottla.protocol.messages import consumer_group_describe as described
from ottla.protocol.messages.list_groups import ListedGroup


def listing(roster: Roster) -> ListedGroup:
    return ListedGroup(
        group_id=roster.id,
        protocol_type=PROTOCOL_TYPE,
        group_state=roster.state(),
        group_type="consumer",
    )


class Description(NamedTuple):
    group: described.DescribedGroup  # Still without members.
    # The members as they were at the same moment. The caller may pause between two of them.
    members: Iterator[described.Member]


def description(roster: Roster, assignors: tuple[str, ...], image: ClusterImage) -> Description:
    def assignment(partitions: Iterable[PartitionKey]) -> described.Assignment:
        return described.Assignment(
            topic_partitions=[
                described.TopicPartitions(topic_id=topic.id, topic_name=topic.name, partitions=own)
                for topic_id, own in by_topic(partitions)
                if (topic := image.topics_by_id.get(topic_id))
            ]
        )

    group = described.DescribedGroup(
        group_id=roster.id,
        group_state=roster.state(),
        group_epoch=roster.epochs.group,
        assignment_epoch=roster.epochs.assignment,
        assignor_name=roster.preferred_assignor(assignors),
    )
    members = (
        described.Member(
            member_id=member.id,
            instance_id=member.profile.instance_id,
            rack_id=member.profile.rack_id,
            member_epoch=member.holding.epoch,
            client_id=member.profile.client_id,
            client_host=member.profile.client_host,
            subscribed_topic_names=sorted(member.profile.topics),
            subscribed_topic_regex=member.profile.regex,
            assignment=assignment(member.holding.partitions()),
            target_assignment=assignment(member.target),
            member_type=int(member.profile.classic is None),
        )
        for member in list(roster.members.values())
    )
    return Description(group, members)
