"""What a recovery makes of one survivor's metadata."""

from collections.abc import Collection, Iterator
from pathlib import Path
from uuid import UUID

from msgspec import ValidationError
from msgspec.structs import replace

from ottla.host.disk import Disk
from ottla.host.network import Address
from ottla.log.folder import FOLDER_NAME, LogId, read_topic_id
from ottla.metadata.epoch_leaps import RECOVERY_LEAP, UNCLEAN_LEAP
from ottla.metadata.image import ClusterImage
from ottla.metadata.records import NO_LEADER, BrokerChanged, PartitionState
from ottla.metadata.view import MetadataView
from ottla.peers.lineage import Lineage
from ottla.raft.log import RaftLog
from ottla.raft.messages import Replica, Snapshot, Voter

# The lost voters may have gone on without this survivor. Logs and clients remember the epochs and
# producer ids that they gave out, so every counter leaps past what they could have reached.
PRODUCER_ID_LEAP = 10**12


class RecoveryRefused(Exception):
    pass


def latest_image(log: RaftLog) -> ClusterImage:
    """With every entry: any that is not known to be committed may have been, and acted on."""
    if not log.snapshot.index:
        raise RecoveryRefused("this broker has no metadata: use one that has kept its disk")
    view = MetadataView()
    try:
        view.restore(log.snapshot.index, log.snapshot.data)
        for entry in log.entries_after(log.snapshot.index):
            view.apply(view.applied_index + 1, entry.data)
    except ValidationError as error:
        raise RecoveryRefused(f"a later release has written this metadata: {error}") from error
    return view.image


def unknown_replicas(
    disk: Disk, directory: Path, node_id: int, image: ClusterImage
) -> Iterator[LogId]:
    for name in filter(FOLDER_NAME.fullmatch, disk.list_directory(directory)):
        topic, _, index = name.rpartition("-")
        if (topic_id := read_topic_id(disk, directory / name)) is not None:
            state = image.partition((topic_id, int(index)))
            if state is None or node_id not in state.replicas:
                yield LogId(topic_id, topic, int(index))


class Plan:
    def __init__(
        self, me: Replica, log: RaftLog, lost: Collection[int], elect_behind: bool
    ) -> None:
        """Raises RecoveryRefused."""
        self.me = me
        self.log = log
        self.elect_behind = elect_behind
        self.image = image = latest_image(log)
        self.lost = sorted(set(lost))
        self.survivors = [node for node in image.members if node not in lost]
        if strangers := [node for node in self.lost if node not in image.members]:
            raise RecoveryRefused(f"broker {strangers[0]} is not in the cluster")
        if me.node_id not in self.survivors:
            raise RecoveryRefused(f"broker {me.node_id} owns this directory, and must survive")
        left = [
            voter
            for voter in log.voting
            if voter.node_id in self.survivors
            and self.known_disk(voter.node_id) in (None, voter.disk_id)
        ]
        if 2 * len(left) > len(log.voting):
            raise RecoveryRefused(
                f"{len(left)} of the {len(log.voting)} voters survive, so the quorum is not lost: "
                "start them, and the emptied brokers rebuild themselves"
            )

    def known_disk(self, node_id: int) -> UUID | None:
        if node_id in self.image.brokers:
            return self.image.brokers[node_id].profile.disk_id
        return next((each.disk_id for each in self.log.voting if each.node_id == node_id), None)

    def relies_on(self, replica: Replica) -> bool:
        """Being registered is not enough: a doomed controller may have taken in an emptied disk."""
        node_id = replica.node_id
        return replica in self.log.voting or (
            replica.disk_id == self.known_disk(node_id)
            and any(state.counts_on(node_id) for _, state in self.image.partitions())
        )

    def copies(self, state: PartitionState) -> tuple[int, ...]:
        """The survivors that hold some of it. One that is only being added may be long outdated."""
        return tuple(
            node
            for node in state.replicas
            if node in self.survivors and (node in state.origin or state.counts_on(node))
        )

    def is_in_sync(self, state: PartitionState) -> bool:
        return any(map(state.counts_on, self.copies(state)))

    def snapshot(
        self, recovery_id: UUID, epoch: int, address: Address | None, disks: Collection[UUID]
    ) -> Snapshot:
        """The start of the new quorum's log. `disks` are those that may follow it."""
        image = ClusterImage.from_bytes(self.image.to_bytes())
        image.next_producer_id += PRODUCER_ID_LEAP
        for node_id, registration in image.brokers.items():
            # A running survivor keeps its own epoch, and refuses a follower whose epoch went back.
            broker_epoch = registration.epoch + (RECOVERY_LEAP if node_id in self.lost else 0)
            image.apply(BrokerChanged(replace(registration, epoch=broker_epoch, fenced=True)))
        for topic in image.topics.values():
            topic.partitions = [self._leaderless(state) for state in topic.partitions]
        recoveries = (*self.log.snapshot.lineage.recoveries, recovery_id)
        return Snapshot(
            self.log.last_index + RECOVERY_LEAP,
            epoch + RECOVERY_LEAP,
            (Voter(self.me, address),),
            image.to_bytes(),
            Lineage(recoveries, tuple(sorted(disks))),
        )

    def _leaderless(self, state: PartitionState) -> PartitionState:
        """The ISR may have changed unseen. So the survivors compare logs, and the longest leads."""
        behind = self.elect_behind and not self.is_in_sync(state)
        return replace(
            state,
            leader=NO_LEADER,
            isr=(),
            eligible=(),
            doubtful=self.copies(state) if behind or self.is_in_sync(state) else (),
            leader_epoch=state.leader_epoch + RECOVERY_LEAP + (UNCLEAN_LEAP if behind else 0),
            partition_epoch=state.partition_epoch + RECOVERY_LEAP,
        )
