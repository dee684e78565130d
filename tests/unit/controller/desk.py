"""The real controller with no brokers: a test plays their part, and reads what is committed."""

from collections import Counter
from random import Random
from types import SimpleNamespace
from uuid import UUID

from ottla.config import BrokerConfig
from ottla.controller.epoch import Controller
from ottla.host import Host
from ottla.host.ticker import TICK_MS
from ottla.metadata import changes, requests
from ottla.metadata.image import ClusterImage
from ottla.metadata.records import (
    NO_LEADER,
    BrokerProfile,
    PartitionChanged,
    Subject,
    decode_records,
)
from ottla.protocol.errors import ErrorCode
from ottla.raft.log import RaftLog
from ottla.raft.messages import Election, Replica, Snapshot, Voter
from ottla.raft.node import RaftNode
from ottla.replication.disk_faults import DiskFaults
from tests.harness.simulation import placement

DELAY_MS = 1000
SETTINGS = {"ottla.balance.delay.ms": DELAY_MS, "leader.imbalance.check.interval.seconds": 1}
QUIET_MS = 3 * DELAY_MS


class Desk:
    """Broker 0 is the only voter. Every entry is held to the simulation's `placement` rules."""

    def __init__(self, brokers=3, racks="", settings=None):
        self.image = ClusterImage(range(brokers))
        self.entries = 0
        self.copies = Counter()  # By broker: the replicas that it was asked to copy.
        self.refusal = None
        self.leaders_hand_over = True  # Those of release 0.1.0 do not.
        self.successors_catch_up = True
        self._asked = []
        self._racks = racks
        properties = {key: str(value) for key, value in (SETTINGS | (settings or {})).items()}
        self._config = BrokerConfig.from_properties({"log.dirs": "/data"} | properties)
        self._host = Host(None, None, None, Random(0))
        self._ticker = SimpleNamespace(awake_ms=0)
        self.disk_faults = DiskFaults(self._ticker, valid_ms=0)
        self.fail_over()
        for node_id in range(brokers):
            self.start(node_id)

    def fail_over(self):
        """A new controller, which knows only the committed image."""
        me = Replica(0, UUID(int=0))
        log = RaftLog(Snapshot(1, 0, (Voter(me, None),), b""), [])
        node = RaftNode(me, (), Election(), log, 1000, Random(0))
        node.on_tick(0)
        self._controller = Controller(
            self._config,
            self._host,
            SimpleNamespace(node=node, propose=self._commit, confirm_leadership=lambda: None),
            ClusterImage.from_bytes(self.image.to_bytes()),
            SimpleNamespace(is_dead=lambda _: False),
            self._ticker,
            self.disk_faults,
            self._on_hand_over,
        )

    def _on_hand_over(self, leader_id, request):
        self._asked += [(leader_id, each) for each in request.successions]
        return self.leaders_hand_over

    def _hand_over(self):
        """Each leader does as it was asked, since every follower in an ISR is caught up here."""
        while self._asked:
            leader_id, asked = self._asked.pop(0)
            state = self.image.partition(asked.key)
            if state and state.leader_epoch == asked.leader_epoch and self.successors_catch_up:
                proposal = requests.IsrProposal(
                    asked.key, state.partition_epoch, state.isr, {}, asked.successor
                )
                self._controller.handle(requests.ChangeIsrs(leader_id, [proposal]))

    def _commit(self, data):
        self.entries += 1
        for record in placement.checked(self.image, decode_records(data)):
            if isinstance(record, PartitionChanged):
                old = self.image.partition((record.topic_id, record.index))
                self.copies.update(set(record.state.replicas) - set(old.replicas))

    # What is so

    def states(self, name=None):
        topics = [self.image.topics[name]] if name else self.image.topics.values()
        return [state for topic in topics for state in topic.partitions]

    def state(self, name, index=0):
        return self.image.topics[name].partitions[index]

    def moving(self):
        return [state for state in self.states() if state.move]

    def counts(self, name=None, first=None):
        """The replicas of each broker that stays; with `first=1`, the preferred leaderships."""
        held = Counter(node for state in self.states(name) for node in state.replicas[:first])
        return [held[node_id] for node_id in self.image.staying]

    def standing(self, node_id):
        brokers = self.deliver(requests.DescribeBrokers()).brokers.brokers
        return next(broker for broker in brokers if broker.broker_id == node_id)

    # As brokers

    def start(self, node_id, disk=0):
        self.deliver(self.registration(node_id, disk))
        self._beat(node_id)

    def registration(self, node_id, disk=0):
        rack = self._racks[node_id % len(self._racks)] if self._racks else None
        disk_id = UUID(int=node_id + 1000 * disk)
        profile = BrokerProfile(node_id, disk_id, self._host.new_uuid(), rack, {}, None)
        return requests.Register(profile, self.image.last_epochs.get(node_id, 0), lossy=False)

    def deliver(self, request):
        reply = self._controller.handle(request)
        self._hand_over()
        return reply

    def stop(self, node_id):
        self._beat(node_id, stopping=True)

    def _beat(self, node_id, stopping=False):
        reports = [
            requests.ReplicaReport(key, state.leader_epoch, (0, int(state.counts_on(node_id))))
            for key, state in self.image.partitions()
            if state.leader == NO_LEADER and node_id in state.replicas
        ]
        epoch = self.image.brokers[node_id].epoch
        self.deliver(requests.Heartbeat(node_id, epoch, True, stopping, reports))

    def catch_up(self, *node_ids, chosen=lambda key: True):
        """These brokers, or all that are live, join the ISRs that they lack."""
        image, by_leader = self.image, {}
        for key, state in image.partitions():
            joining = {
                node: image.brokers[node].epoch
                for node in state.replicas
                if node not in state.isr and image.is_live(node) and node in (node_ids or [node])
            }
            if joining and state.leader != NO_LEADER and chosen(key):
                isr = (*state.isr, *joining)
                proposal = requests.IsrProposal(key, state.partition_epoch, isr, joining)
                by_leader.setdefault(state.leader, []).append(proposal)
        for leader_id, proposals in by_leader.items():
            self.deliver(requests.ChangeIsrs(leader_id, proposals))

    def wait(self, duration_ms=QUIET_MS):
        """Time passes, and nothing gets copied."""
        for _ in range(duration_ms // TICK_MS):
            self._ticker.awake_ms += TICK_MS
            self._controller.balance()
            self._hand_over()

    def settle(self):
        """Copy whatever is asked for, until the controller has been quiet for long."""
        quiet_ms = 0
        for _ in range(10_000):
            entries = self.entries
            for node_id in filter(self.image.is_live, self.image.members):
                self._beat(node_id)
            self.catch_up()
            self.wait(500)
            quiet_ms = quiet_ms + 500 if entries == self.entries else 0
            if quiet_ms >= QUIET_MS:
                return
        raise AssertionError("the controller never comes to rest")

    # As an administrator

    def create(self, name, partitions=1, factor=None, on=None, config=None):
        topic = requests.NewTopic(name, config or {}, partitions, factor, on)
        reply = self.deliver(requests.CreateTopics(self._host.new_uuid(), [topic]))
        return ErrorCode(reply.topics[0].error_code)

    def delete(self, name):
        self.deliver(requests.DeleteTopics([self.image.topics[name].id]))

    def ask(self, change):
        """The error code. The message is left in `refusal`."""
        reply = self.deliver(requests.MakeChanges(self._host.new_uuid(), [change]))
        code, self.refusal = reply.refusals.get(0, (ErrorCode.NONE, None))
        return ErrorCode(code)

    def reassign(self, name, replicas, index=0):
        return self.ask(changes.Reassign(name, index, replicas))

    def configure(self, values, subject=Subject.BROKER, name=""):
        edits = {key: (changes.Edit.SET, str(value)) for key, value in values.items()}
        return self.ask(changes.EditSettings(subject, str(name), edits))

    def drain(self, node_id):
        return self.configure({"ottla.drain": "true"}, name=node_id)

    def undrain(self, node_id):
        return self.configure({"ottla.drain": "false"}, name=node_id)

    def unregister(self, node_id):
        return self.ask(changes.Unregister(node_id))


def gap(counts):
    return max(counts) - min(counts)


def with_random_topics(desk, random):
    """Returns the replication factor of each."""
    most = min(3, len(desk.image.members))
    factors = {f"topic-{n}": random.randint(1, most) for n in range(random.randint(1, 8))}
    for name, factor in factors.items():
        desk.create(name, random.choice((1, 1, 2, 3, 6, 12, 25)), factor)
    return factors
