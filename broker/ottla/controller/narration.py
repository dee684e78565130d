"""The controller's log: a line for each change that a person would want to know of."""

import logging

from ottla.metadata.image import ClusterImage
from ottla.metadata.records import (
    NO_LEADER,
    AclChanged,
    BrokerChanged,
    BrokerFilled,
    BrokerRemoved,
    CredentialChanged,
    MetadataRecord,
    PartitionChanged,
    PartitionsAdded,
    QuotaChanged,
    SettingsChanged,
    TopicCreated,
    TopicDeleted,
)
from ottla.replication.disk_faults import DiskFaults

logger = logging.getLogger(__name__)

PARTITIONS_NAMED = 5


class PartitionNews:
    """A broker that stops changes thousands of partitions: those that fare alike share a line."""

    def __init__(self, disk_faults: DiskFaults) -> None:
        self._disk_faults = disk_faults
        self._names: dict[tuple[int, str], list[str]] = {}  # By level and message.

    def note(self, image: ClusterImage, record: MetadataRecord) -> None:
        """Called before the image takes the record."""
        if not isinstance(record, PartitionChanged):
            return
        topic = image.topics_by_id[record.topic_id]
        old, new, lines = topic.partitions[record.index], record.state, []
        for node in old.isr:
            if node in new.isr or node not in new.replicas:
                continue
            if not image.is_live(node):
                level, reason = logging.INFO, "it is not live"
            elif new.leader_epoch != old.leader_epoch:
                level, reason = logging.WARNING, "its files are damaged"
            elif (fault := self._disk_faults.of(node)) is not None:
                level, reason = logging.WARNING, f"its disk is {fault.value}"
            else:
                level, reason = logging.WARNING, "it lags by more than replica.lag.time.max.ms"
            lines.append((level, f"Broker {node} leaves the ISR of %s: {reason}"))
        for node in new.isr:
            if node not in old.isr and node != new.leader:
                lines.append((logging.INFO, f"Broker {node} joins the ISR of %s: it has caught up"))
        if old.leader != new.leader == NO_LEADER:
            lines.append((logging.WARNING, "No broker leads %s: no replica is in sync"))
        elif old.leader != new.leader:
            lines.append((logging.INFO, f"Broker {new.leader} now leads %s"))
        for line in lines:
            self._names.setdefault(line, []).append(f"{topic.name}-{record.index}")

    def tell(self) -> None:
        for (level, message), names in self._names.items():
            more = len(names) - PARTITIONS_NAMED
            rest = f" and {more} more" if more > 0 else ""
            logger.log(level, message, ", ".join(names[:PARTITIONS_NAMED]) + rest)
        self._names.clear()


def tell(image: ClusterImage, record: MetadataRecord) -> None:
    """Called before the image takes the record. Names that clients chose are shown escaped."""
    topics = image.topics_by_id
    match record:
        case PartitionChanged(topic_id, index, state):
            old = topics[topic_id].partitions[index]
            if state.move is not None and set(state.target) != set(old.target):
                name, target = topics[topic_id].name, list(state.target)
                logger.info("Moving %s-%d from %s to %s", name, index, list(state.origin), target)
        case TopicCreated(name=name, partitions=partitions):
            logger.info("Creating topic %s with %d partitions", name, len(partitions))
        case PartitionsAdded(topic_id, partitions):
            logger.info("Adding %d partitions to topic %s", len(partitions), topics[topic_id].name)
        case TopicDeleted(topic_id):
            logger.info("Deleting topic %s", topics[topic_id].name)
        case SettingsChanged(subject, name, values):
            whom = f"{subject.name.lower()} {name!r}" if name else "the cluster"
            logger.info("The settings of %s are now %.1000r", whom, values)
        case BrokerChanged(registration) if not registration.fenced:
            logger.info("Broker %d is live", registration.profile.node_id)
        case BrokerChanged(new) if known := image.brokers.get(new.profile.node_id):
            if known.profile.disk_id != new.profile.disk_id:
                logger.warning("Broker %d is back on a new disk", new.profile.node_id)
            elif known.epoch != new.epoch:
                logger.info("Broker %d has restarted", new.profile.node_id)
        case BrokerFilled(node_id):
            logger.info("Broker %d has its share of the replicas", node_id)
        case BrokerRemoved(node_id):
            logger.info("Removing broker %d from the cluster", node_id)
        case AclChanged(acl, present):
            logger.info("%s %r", "Adding" if present else "Removing", acl)
        case CredentialChanged(user, _, credential):
            logger.info("%s a password of user %r", "Setting" if credential else "Removing", user)
        case QuotaChanged(entity, quotas):
            logger.info("The quotas of %r are now %r", dict(entity), quotas)
