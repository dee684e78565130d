"""What the controller does unasked: it drains, fills newcomers and restores preferred leaders."""

from collections import deque
from collections.abc import Callable, Collection
from itertools import islice

from msgspec.structs import replace

from ottla.config import BrokerConfig
from ottla.controller.loads import Loads, Replicas
from ottla.controller.partitions import with_move
from ottla.controller.spread import Plan, spread_leaders, spread_replicas
from ottla.metadata.image import ClusterImage
from ottla.metadata.records import (
    NO_LEADER,
    BrokerChanged,
    BrokerFilled,
    BrokerRemoved,
    MetadataRecord,
    Move,
    PartitionChanged,
    PartitionKey,
    PartitionState,
    SettingsChanged,
    Subject,
    TopicCreated,
    TopicDeleted,
)
from ottla.metadata.topic_rules import (
    INTERNAL_TOPICS,
    OFFSETS_TOPIC,
    TRANSACTIONS_TOPIC,
    default_replication_factor,
)

ROUND_EVERY_MS = 500
# A plan walks over all partitions, so one plan has to last for many rounds.
MAX_PLANNED = 5000
MAX_ELECTIONS_AT_ONCE = 1000


class Balancer:
    def __init__(
        self, config: Callable[[], BrokerConfig], image: ClusterImage, now_ms: int
    ) -> None:
        self._config = config
        self._image = image
        self._began_at_ms = self._round_at_ms = self._restored_at_ms = now_ms
        self._came_or_went_at_ms: dict[int, int] = {}
        # There are rounds only while something happens.
        self._rounds_until_ms = now_ms + config().balance_delay_ms
        # Each with the state that it was planned for, and its target.
        self._planned: deque[tuple[PartitionKey, PartitionState, Replicas]] = deque()
        self._paced = {key: state for key, state in image.partitions() if _is_paced(state)}
        self._usurped = {key: None for key, state in image.partitions() if _is_usurped(state)}
        self._has_drained = bool(image.draining)  # Since leaders were last evened out.

    def note(self, record: MetadataRecord, now_ms: int) -> None:
        match record:
            case PartitionChanged(topic_id, index, state):
                self._paced.pop((topic_id, index), None)
                if _is_paced(state):
                    self._paced[topic_id, index] = state
                if _is_usurped(state) and self._config().auto_leader_rebalance_enable:
                    self._usurped[topic_id, index] = None
            case TopicDeleted(topic_id):
                self._paced = {key: each for key, each in self._paced.items() if key[0] != topic_id}
            case BrokerChanged(registration):
                self._came_or_went_at_ms[registration.profile.node_id] = now_ms
                self._start_over(now_ms)
            case BrokerRemoved() | SettingsChanged(Subject.BROKER):
                self._start_over(now_ms)
            case TopicCreated():
                pass
            case _:
                return
        self._rounds_until_ms = max(self._rounds_until_ms, now_ms)

    def leaders_to_restore(
        self, now_ms: int, faulty_ids: Collection[int]
    ) -> dict[PartitionKey, int]:
        config, preferred_leaders = self._config(), dict[PartitionKey, int]()
        interval_ms = 1000 * config.leader_imbalance_check_interval_seconds
        if not config.auto_leader_rebalance_enable or now_ms - self._restored_at_ms < interval_ms:
            return {}
        self._restored_at_ms = now_ms
        for key in list(self._usurped):
            state = self._image.partition(key)
            if state is None or not _is_usurped(state):
                del self._usurped[key]
            elif (
                (preferred := state.replicas[0]) not in self._image.draining
                and preferred not in faulty_ids
                and self._unchanged_for_ms(preferred, now_ms) >= interval_ms
                and len(preferred_leaders) < MAX_ELECTIONS_AT_ONCE
            ):
                preferred_leaders[key] = preferred
        return preferred_leaders

    def move_replicas(self, now_ms: int) -> list[MetadataRecord]:
        if not now_ms - ROUND_EVERY_MS >= self._round_at_ms <= self._rounds_until_ms:
            return []
        self._round_at_ms = now_ms
        config = self._config()
        # One that waits for an absent broker takes no bandwidth, and must not hold up the rest.
        copying = sum(map(self._is_copying, self._paced.values()))
        if (room := config.balance_max_moves - copying) <= 0:
            return []
        if records := self._begin(room):
            return records
        if self._adopt(self._drain(now_ms)):
            self._has_drained = True
            return self._begin(room)
        if self._adopt(self._grow()):
            return self._begin(room)
        # A plan that had to leave out the partitions on their way would take more from the rest.
        return [] if copying or not config.balance_enable else self._spread(room, now_ms)

    def _spread(self, room: int, now_ms: int) -> list[MetadataRecord]:
        image = self._image
        spreading = image.filling and self._is_calm(now_ms)
        if spreading and self._adopt(spread_replicas(image)):
            return self._begin(room)
        if not (spreading or self._has_drained):
            return []
        # A new order of the same replicas copies nothing, and so needs no room.
        if self._adopt(spread_leaders(image)):
            return self._begin(MAX_PLANNED)
        self._has_drained = False
        return [BrokerFilled(node_id) for node_id in sorted(image.filling) if spreading]

    def _start_over(self, now_ms: int) -> None:
        self._planned.clear()
        self._rounds_until_ms = now_ms + self._config().balance_delay_ms

    def _is_copying(self, state: PartitionState) -> bool:
        behind = (node for node in state.adding if node not in state.isr)
        return state.leader != NO_LEADER and any(map(self._image.is_live, behind))

    def _adopt(self, plan: Plan) -> bool:
        topics = self._image.topics_by_id
        for key, target in dict(islice(plan, MAX_PLANNED)).items():
            if target != (state := topics[key[0]].partitions[key[1]]).target:
                self._planned.append((key, state, target))
        return bool(self._planned)

    def _begin(self, at_most: int) -> list[MetadataRecord]:
        records: list[MetadataRecord] = []
        while self._planned and len(records) < at_most:
            key, then, target = self._planned.popleft()
            state = self._image.partition(key)
            if state is None or state.leader == NO_LEADER or _placing(state) != _placing(then):
                continue
            move = replace(state.move or Move(state.origin, target), target=target, paced=True)
            records.append(PartitionChanged(*key, with_move(state, move)))
        return records

    def _drain(self, now_ms: int) -> Plan:
        image = self._image
        leaving = [
            (key, state)
            for key, state in (image.partitions() if image.draining else ())
            if state.leader != NO_LEADER and not image.draining.isdisjoint(state.replicas)
        ]
        if not leaving:
            return
        loads, delay_ms = Loads(image), self._config().balance_delay_ms
        absent = {
            node
            for node in image.members
            if not image.is_live(node) and self._unchanged_for_ms(node, now_ms) >= delay_ms
        }
        for key, state in leaving:
            unwanted = image.draining | absent.intersection(state.adding)
            seats = [None if node in unwanted else node for node in state.target]
            # Only an internal topic can be left with too few brokers, and it shrinks with them.
            if image.topics_by_id[key[0]].name in INTERNAL_TOPICS:
                while len(seats) > len(image.staying) and None in seats:
                    seats.remove(None)
            if (target := self._fill(loads, key, state, seats)) is not None:
                yield key, target

    def _grow(self) -> Plan:
        """Made when the cluster was smaller, they would keep every group's offsets on one disk."""
        if not (short := self._short_internal_partitions()):
            return
        loads = Loads(self._image)
        for key, state, wanted in short:
            for count in range(wanted, len(state.target), -1):
                seats = [*state.target, *[None] * (count - len(state.target))]
                if (target := self._fill(loads, key, state, seats)) is not None:
                    yield key, target
                    break

    def _short_internal_partitions(self) -> list[tuple[PartitionKey, PartitionState, int]]:
        image, config = self._image, self._config()
        size = len(image.staying)
        return [
            ((topic.id, index), state, wanted)
            for name, factor in (
                (OFFSETS_TOPIC, config.offsets_topic_replication_factor),
                (TRANSACTIONS_TOPIC, config.transaction_state_log_replication_factor),
            )
            if (topic := image.topics.get(name)) is not None
            for wanted in [min(factor or default_replication_factor(size), size)]
            for index, state in enumerate(topic.partitions)
            if len(state.target) < wanted
            and not (state.move or state.pinned or state.leader == NO_LEADER)
            and image.draining.isdisjoint(state.replicas)
        ]

    def _fill(
        self, loads: Loads, key: PartitionKey, state: PartitionState, seats: list[int | None]
    ) -> Replicas | None:
        """A new target, unless nothing would change or it would have to wait for a broker."""
        target = loads.fill(key[0], state, seats)
        if target is None or target == state.target:
            return None
        if not all(self._image.is_live(node) for node in target if node not in state.replicas):
            return None
        loads.shift(key[0], state.target, target)
        return target

    def _is_calm(self, now_ms: int) -> bool:
        delay_ms = self._config().balance_delay_ms
        return all(
            self._image.is_live(node) and self._unchanged_for_ms(node, now_ms) >= delay_ms
            for node in self._image.staying
        )

    def _unchanged_for_ms(self, node_id: int, now_ms: int) -> int:
        return now_ms - self._came_or_went_at_ms.get(node_id, self._began_at_ms)


def _placing(state: PartitionState) -> tuple[object, ...]:
    return state.replicas, state.move, state.pinned


def _is_paced(state: PartitionState) -> bool:
    return state.move is not None and state.move.paced


def _is_usurped(state: PartitionState) -> bool:
    """The preferred leader could lead, and does not."""
    return (
        state.move is None and state.leader != state.replicas[0] and state.replicas[0] in state.isr
    )
