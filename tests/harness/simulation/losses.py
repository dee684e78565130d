"""Which losses of synced data Ottla promises to survive, and which copies have been lost.

Crashes, power losses, partitions, pauses and failing disks take nothing that was synced. They may
strike any number of brokers at any time. An emptied disk or a damaged segment does take such data,
and no system survives that for every copy. So random faults keep to this rule:

1. One loss at a time: the last one has been repaired.
2. Each partition that it touches has `min.insync.replicas` of two or more, and another broker in
   its ISR or eligible to lead.
3. A disk is emptied only in a cluster with at least three voters, none of them lost, whose brokers
   have all registered, and which does not shrink to fewer than three.
4. Damage hits only records that the disk's journal of marks already shows to be synced. The journal
   is synced once a second: after a power loss, damage to newer records looks like a torn tail.

Wall clocks are less than an hour wrong. Past that a broker refuses timestamps, and in the end
expires producers and records, as its settings ask it to.
"""

from ottla.raft.messages import Replica
from tests.harness.simulation import files

MAX_CLOCK_ERROR_MS = 55 * 60_000
MIN_VOTERS = 3


class Losses:
    def __init__(self, machines):
        self._machines = machines
        self._disk_ids = set()  # Of the disks that were emptied.
        self._damaged = {}  # (machine, partition key): partition

    def unrepaired(self, image):
        """A copy that is no replica any more is left out. It counts again if it is moved back."""
        return [
            (machine, partition)
            for (machine, key), partition in self._damaged.items()
            if (state := image.partition(key)) is not None and machine.node_id in state.replicas
        ]

    def on_wipe(self, machine, image):
        self._disk_ids.add(image.brokers[machine.node_id].profile.disk_id)

    def on_damage(self, machine, partition):
        self._damaged[machine, partition.key] = partition

    def may_be_damaged(self, machine, key):
        return (machine, key) in self._damaged

    def excuses(self, machine, partition, image):
        """The copy is lost, and the controller cannot know that yet."""
        registration = image.brokers.get(machine.node_id)
        return (
            registration is None
            or registration.profile.disk_id in self._disk_ids
            or self.may_be_damaged(machine, partition.key)
        )

    def allows_wipe(self, machine, image, voters):
        disks = [Replica(node, broker.profile.disk_id) for node, broker in image.brokers.items()]
        return (
            self._all_repaired(image)
            and len(disks) == len(image.members)
            and machine.node_id in image.brokers
            and len(voters) >= MIN_VOTERS
            and len(voters) % 2 == 1
            and all(voter in disks for voter in voters)
            and all(_has_another_copy(state, machine) for _, state in image.partitions())
        )

    def allows_damage(self, machine, partition, image):
        state = image.partition(partition.key)
        return state is not None and self._all_repaired(image) and _has_another_copy(state, machine)

    def forget_repaired(self, image):
        for (machine, key), partition in list(self._damaged.items()):
            if (state := image.partition(key)) is None:
                repaired = not machine.replica(partition) and machine.ready
            else:
                repaired = _is_whole(machine, partition, state)
            if repaired:
                del self._damaged[machine, key]

    def _all_repaired(self, image):
        self.forget_repaired(image)
        return not self.unrepaired(image) and not any(
            broker.profile.disk_id in self._disk_ids for broker in image.brokers.values()
        )


def _has_another_copy(state, machine):
    others = [node for node in state.isr + state.eligible if node != machine.node_id]
    return machine.node_id not in state.replicas or (state.min_isr >= 2 and bool(others))


def _is_whole(machine, partition, state):
    replica = machine.replica(partition)
    if not replica or replica.log.damage is not None or machine.node_id not in state.isr:
        return False
    return files.is_intact(machine.disk, partition, replica.log)
