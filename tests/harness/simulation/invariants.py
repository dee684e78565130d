"""What must hold at every moment, checked from outside the brokers: on their wires and disks.

These show a bug when it first puts a record at risk. The history shows one only if the faults that
follow happen to take that record.
"""

import msgspec

from ottla.metadata.image import ClusterImage
from ottla.metadata.records import NO_LEADER, BrokerChanged, BrokerRemoved, PartitionChanged
from ottla.peers.wire import decode_frame
from ottla.raft.messages import Accepted, Vote
from tests.harness.simulation import files, placement
from tests.harness.simulation.machine import PEER_PORT, QUORUM_LOG
from tests.harness.simulation.network import SIZE_BYTES

PATROL_MS = 250
TAG_BYTES = 30  # The name of a peer message ends within this much of its frame.

_VOTE_TAG, _ACCEPTED_TAG = (msgspec.msgpack.encode(kind.__name__) for kind in (Vote, Accepted))
_VOTE, _ACCEPTED = (msgspec.msgpack.Decoder(kind) for kind in (Vote, Accepted))


class Invariants:
    def __init__(self, world, machines, losses):
        self.image = ClusterImage()  # All that is committed, as far as any broker knows.
        self.index = 0
        self.voters = ()
        self.controller_epoch = 0
        self._world = world
        self._machines = machines
        self._losses = losses
        self._images = {}  # By index.
        self._controllers = {}  # By epoch.
        self._votes = {}  # By disk id: the last (epoch, candidate's host).
        self._accepted = {}  # By disk id: the last (epoch, index).
        self._newest = {}  # By partition key: (partition, offset, value), of the committed records.
        self._newest_synced = {}  # The same, of what the present leader alone has acknowledged.
        self._handed_over = {}  # By key: the old leader with its epoch, and the new epoch.
        self._fenced_unasked = set()  # Ids of running brokers that were taken for dead.
        world.listeners["brokers taken for dead"].append(self._fenced_unasked.add)
        world.listeners["broker starts"].append(self._watch)
        world.listeners["records committed"].append(self._on_committed)
        world.listeners["records synced by a leader"].append(self._on_synced)
        world.network.on_send = self._on_send

    def state(self, partition):
        return self.image.partition(partition.key)

    async def patrol(self):
        while True:
            await self._world.sleep(PATROL_MS)
            for newest in self._newest.values():
                self._check_copies(*newest)
            for machine in self._machines:
                self._check_no_damage_of_its_own(machine)

    # The metadata quorum

    def _watch(self, machine, member):
        node = member.quorum.node
        self._check_promises(machine, node)
        self._fenced_unasked.discard(machine.node_id)
        member.quorum.on_leadership.append(lambda: self._on_leadership(machine, node))
        member.view.subscribers.insert(
            0, lambda records: self._on_applied(machine, member, records)
        )

    def _check_promises(self, machine, node):
        if (vote := self._votes.get(node.me.disk_id)) and node.epoch <= vote[0]:
            chosen = node.election.voted_for
            remembered = (node.epoch, chosen and self._machines[chosen.node_id].name)
            assert remembered == vote, f"{machine} has forgotten its vote in epoch {vote[0]}"
        epoch, index = self._accepted.get(node.me.disk_id, (0, 0))
        assert node.epoch > epoch or (node.epoch == epoch and node.log.last_index >= index), (
            f"{machine} has forgotten metadata that it accepted in epoch {epoch}"
        )

    def _on_send(self, socket, frame):
        if socket.server.port != PEER_PORT:
            return
        if frame.find(_ACCEPTED_TAG, 0, TAG_BYTES) >= 0:
            accepted = _decode(frame, _ACCEPTED)
            self._on_accepted(self._named(socket.host), accepted.epoch, accepted.durable_index)
        elif frame.find(_VOTE_TAG, 0, TAG_BYTES) >= 0:
            vote = _decode(frame, _VOTE)
            if vote.granted and not vote.pre_vote:
                self._on_vote(self._named(socket.host), (vote.epoch, socket.peer_host))

    def _named(self, host):
        return next(machine for machine in self._machines if machine.name == host)

    def _on_accepted(self, machine, epoch, index):
        node = machine.member.quorum.node
        if (epoch, index) <= self._accepted.get(node.me.disk_id, (0, 0)):
            return
        self._accepted[node.me.disk_id] = (epoch, index)
        file = machine.disk.entries(QUORUM_LOG.parent, durable=True).get(QUORUM_LOG.name)
        if file is not None and epoch == node.epoch and index > node.log.snapshot.index:
            assert node.log.entry(index).data in file.stored, (
                f"{machine} has accepted metadata that is not on its disk"
            )

    def _on_vote(self, machine, vote):
        disk_id = machine.broker.store.disk_id
        last = self._votes.get(disk_id, vote)
        assert last == vote or last[0] < vote[0], f"{machine} voted for {last}, then for {vote}"
        self._votes[disk_id] = vote
        self._world.note("votes", machine)

    def _on_leadership(self, machine, node):
        if node.leader_id != machine.node_id:
            return
        if node.epoch not in self._controllers:
            self._controllers[node.epoch] = node.me
            self.controller_epoch = max(self.controller_epoch, node.epoch)
            self._world.note("controller elections", machine)
        assert self._controllers[node.epoch] == node.me, f"two controllers in epoch {node.epoch}"

    def _on_applied(self, machine, member, records):
        index, snapshot = member.view.applied_index, member.view.snapshot()
        assert self._images.setdefault(index, snapshot) == snapshot, (
            f"{machine} has committed other metadata at index {index} than another broker did"
        )
        if index > self.index:
            old, self.image, self.index = self.image, ClusterImage.from_bytes(snapshot), index
            self.voters = [voter.replica for voter in member.quorum.node.log.voters_at(index)[1]]
            assert {voter.node_id for voter in self.voters} <= {*self.image.members}, (
                f"a broker that was removed is among the voters {self.voters}"
            )
            for record in placement.checked(old, records or ()):
                self._on_record(old, record)
        elif records is None and member.quorum.node.leader_id is not None:
            self._world.note("metadata snapshots installed", machine)

    def _on_record(self, image, record):
        match record:
            case BrokerChanged(registration) if registration.fenced:
                if image.is_live(node_id := registration.profile.node_id):
                    self._world.note("brokers fenced", self._machines[node_id])
            case BrokerRemoved(node_id):
                self._world.note("brokers removed", self._machines[node_id])
            case PartitionChanged(topic_id, index, state):
                old = image.partition((topic_id, index))
                self._on_partition_change(old, state)
                self._on_move(old, state)
                if old.leader not in (state.leader, NO_LEADER):
                    self._on_change_of_leader(image, (topic_id, index), old, state)
                self._world.announce("partition changes", (topic_id, index), old, state)
                if (newest := self._newest.get((topic_id, index))) is not None:
                    self._check_copies(*newest)

    # Partitions

    def _on_partition_change(self, old, new):
        assert new.leader == old.leader or new.leader_epoch > old.leader_epoch, (
            f"two leaders in epoch {new.leader_epoch}"
        )
        assert new.leader in new.isr if new.isr else new.leader == NO_LEADER
        if new.leader not in (old.leader, NO_LEADER):
            self._world.note("leader elections", self._machines[new.leader])
            if new.leader not in old.isr:
                self._world.note("leader elections with an empty ISR", self._machines[new.leader])
        for node_id in new.replicas:
            if (node_id in new.isr) != (node_id in old.isr):
                event = "ISR joins" if node_id in new.isr else "ISR departures"
                self._world.note(event, self._machines[node_id])

    def _on_change_of_leader(self, image, key, old, new):
        """A planned change loses nothing, not even what was acknowledged with acks=1."""
        newest, machine = self._newest_synced.pop(key, None), self._machines[old.leader]
        stops = (
            machine.member is not None
            and machine.member.membership._stopping
            and old.leader not in self._fenced_unasked
        )
        if (stops or image.is_live(old.leader)) and not self._losses.may_be_damaged(machine, key):
            self._world.note("planned changes of leader", machine)
            self._handed_over[key] = ((old.leader, old.leader_epoch), new.leader_epoch)
            if newest is not None:
                self._check_successors(new, *newest)
                if new.leader != NO_LEADER:  # The successor's own planned change must keep it too.
                    self._newest_synced[key] = newest

    def _check_successors(self, state, partition, offset, value):
        for node_id in state.eligible if state.leader == NO_LEADER else [state.leader]:
            assert self._has_copy(self._machines[node_id], partition, offset, value), (
                f"a planned change of leader loses offset {offset} of {partition}"
            )

    def _on_move(self, old, new):
        for node_id in new.replicas:
            if node_id not in old.replicas:
                chooser = "the controller" if new.move.paced else "hand"
                self._world.note("replicas added", self._machines[node_id])
                self._world.note(f"replicas added by {chooser}")
        for node_id in old.replicas:
            if node_id not in new.replicas:
                self._world.note("replicas dropped", self._machines[node_id])
        if old.move is not None and new.move is None and len(new.replicas) != len(old.origin):
            self._world.note("replication factors changed")

    def _on_committed(self, partition, offset, value):
        """A producer was acknowledged with acks=all, or a consumer was shown the record."""
        key = partition.key
        if key not in self._newest or offset > self._newest[key][1]:
            self._newest[key] = (partition, offset, value)
            self._check_copies(partition, offset, value)

    def _on_synced(self, partition, leader, offset, value):
        state = self.state(partition)
        if state is None:
            return
        if (state.leader, state.leader_epoch) == leader:
            self._check_copy(self._machines[state.leader], partition, offset, value)
            self._newest_synced[partition.key] = (partition, offset, value)
        elif self._handed_over.get(partition.key) == (leader, state.leader_epoch):
            self._check_successors(state, partition, offset, value)

    def _check_copies(self, partition, offset, value):
        """Whoever could be elected has the record on its disk."""
        if (state := self.state(partition)) is not None:
            for node_id in state.isr + state.eligible:
                self._check_copy(self._machines[node_id], partition, offset, value)

    def _check_copy(self, machine, partition, offset, value):
        assert self._has_copy(machine, partition, offset, value), (
            f"{machine} counts as holding offset {offset} of {partition}, but its disk does not"
        )

    def _has_copy(self, machine, partition, offset, value):
        return (
            files.holds_safely(machine.disk, partition, offset, value)
            or offset < self.state(partition).start_offset
            or partition.topic in self._world.unsynced
            or self._losses.excuses(machine, partition, self.image)
            or (
                partition.topic in self._world.expiring
                and files.is_expired(machine.disk, partition, offset)
            )
        )

    def _check_no_damage_of_its_own(self, machine):
        for replica in machine.member.replicas.partitions.values() if machine.member else ():
            assert replica.log.damage is None or self._losses.may_be_damaged(
                machine, replica.key
            ), f"{machine} finds damage that no fault made: {replica.log.damage}"


def _decode(frame, decoder):
    return decode_frame(memoryview(bytes(frame))[SIZE_BYTES:]).decode(decoder)
