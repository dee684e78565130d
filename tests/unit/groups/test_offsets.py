"""Offsets in transactions, and how offsets end."""

from random import Random
from uuid import UUID

import pytest

from ottla.config import BrokerConfig
from ottla.groups.offsets import (
    OFFSETS_PER_STEP,
    PAGE_OFFSETS,
    CommittedOffset,
    OffsetStore,
    TopicPartition,
)
from ottla.groups.packed_offsets import PackedOffsets
from ottla.protocol import NO_UUID
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.offset_commit import OffsetCommitRequest
from ottla.protocol.messages.txn_offset_commit import TxnOffsetCommitRequest
from tests.unit.groups.consumers import ClassicConsumer, Consumer
from tests.unit.groups.world import GROUP, ORDERS, ORDERS_ID, Client, World, position

MINUTE_MS = 60_000
AUDIT = TopicPartition("audit", 0)


@pytest.fixture
def world():
    world = World(offsets_retention_minutes=10, offsets_retention_check_interval_ms=MINUTE_MS)
    world.create_topic("orders")
    world.create_topic("audit")
    return world


def commit(world, *partitions):
    offsets = {
        each: CommittedOffset(world.image.topics[each.topic].id, 5, -1, "", world.now.wall_ms)
        for each in partitions
    }
    world.coordinator.commit(OffsetCommitRequest(group_id=GROUP), offsets, world.now)


def stored(world):
    return list(world.coordinator.offsets.committed(GROUP))


def test_position_is_the_last_record_that_compaction_would_keep():
    for random in map(Random, range(300)):
        store = OffsetStore()
        log = []  # [offset or None, the producer while its transaction is open]
        for number in range(30):
            producer, offset = random.randrange(3), CommittedOffset(ORDERS_ID, number, -1, "")
            match random.choices(range(5), weights=[2, 1, 5, 3, 2])[0]:
                case 0:
                    store.set(GROUP, ORDERS, offset)
                    log.append((offset, None))
                case 1:
                    store.delete(GROUP, ORDERS)
                    log.append((None, None))
                case 2:
                    store.propose(producer, GROUP, ORDERS, offset)
                    log.append((offset, producer))
                case 3:
                    store.end_transaction(producer, committed=True)
                    log = [(value, None if by == producer else by) for value, by in log]
                case 4:
                    store.end_transaction(producer, committed=False)
                    log = [(value, by) for value, by in log if by != producer]
            settled = [None, *(value for value, by in log if by is None)]
            assert store.committed(GROUP).get(ORDERS) == settled[-1]


def test_open_transaction_holds_off_expiry_and_its_abort_leaves_nothing(world):
    commit(world, ORDERS)
    request = TxnOffsetCommitRequest(group_id=GROUP, producer_id=7)
    world.coordinator.commit_in_transaction(request, position(9), world.now)

    world.wait(60 * MINUTE_MS)
    assert stored(world) == [ORDERS]

    world.coordinator.end_transaction(7, False, world.now)
    world.wait(MINUTE_MS)
    assert (world.coordinator.groups.ids(), world.coordinator.next_check_ms()) == ([], None)


def test_offsets_of_no_member_expire_one_by_one(world):
    commit(world, ORDERS)
    world.wait(5 * MINUTE_MS)
    commit(world, AUDIT)
    world.fail_over()

    world.wait(5 * MINUTE_MS)
    assert stored(world) == [AUDIT]

    world.wait(5 * MINUTE_MS)
    world.fail_over()
    assert world.coordinator.groups.ids() == []


@pytest.mark.parametrize("kind", [Consumer, ClassicConsumer])
def test_retention_of_a_subscribed_topic_starts_when_the_last_member_leaves(world, kind):
    commit(world, ORDERS, AUDIT)
    member = kind(world, ["orders"])
    for _ in range(20 * 30):
        member.step()
        world.wait(2000)
    assert stored(world) == [ORDERS]

    member.leave()
    world.fail_over()
    world.wait(9 * MINUTE_MS)
    assert stored(world) == [ORDERS]

    world.wait(MINUTE_MS)
    assert world.coordinator.groups.ids() == []
    assert not any(dict(world.log).values())


def test_expiry_that_cannot_be_stored_is_tried_again(world):
    commit(world, ORDERS)
    world.refusal = ErrorCode.COORDINATOR_NOT_AVAILABLE
    world.wait(20 * MINUTE_MS)
    assert stored(world) == [ORDERS]

    world.refusal = None
    world.wait(MINUTE_MS)
    assert stored(world) == []


def test_offsets_go_with_their_topic(world):
    commit(world, ORDERS, AUDIT)

    world.delete_topic("orders")
    world.wait(0)
    world.fail_over()

    assert stored(world) == [AUDIT]


def test_group_with_more_offsets_than_fit_in_a_batch_is_deleted(world):
    commit(world, *(TopicPartition("orders", index) for index in range(OFFSETS_PER_STEP + 1)))

    assert not world.coordinator.delete_group(GROUP, world.now)
    assert world.coordinator.delete_group(GROUP, world.now)

    assert not any(dict(world.log).values())


def test_retention_is_set_in_minutes():
    config = BrokerConfig.from_properties({"offsets.retention.minutes": "525600"})

    assert config.offsets_retention_minutes == 525_600


def test_store_agrees_with_a_dict_whatever_is_committed_and_deleted():
    ids = [NO_UUID, ORDERS_ID, UUID(int=2)]
    for random in map(Random, range(20)):
        store, model = OffsetStore(), {"a": {}, "b": {}}
        for _ in range(500):
            group_id = random.choice("ab")
            index = random.choice([0, 1, 2, 3, -1, 2**31 - 1, -(2**31)])
            partition = TopicPartition(random.choice("xyz"), index)
            if random.random() < 0.3:
                store.delete(group_id, partition)
                model[group_id].pop(partition, None)
            else:
                model[group_id][partition] = committed = CommittedOffset(
                    random.choice(ids),
                    random.choice([-1, 0, 2**63 - 1]),
                    random.choice([-1, 2**31 - 1]),
                    random.choice(["", "\0", "é"]) * random.choice([1, 1, 2, 300]),
                    random.randrange(2**42),
                    random.choice([None, None, 0, 2**63 - 1]),
                )
                store.set(group_id, partition, committed)
            assert store.get(group_id, partition) == model[group_id].get(partition)
            assert {each: store.committed(each) for each in model} == model
            for topic_id in ids:
                topics = store.topics_with_id(topic_id)
                assert {(each.name, it) for each in topics for it in each.group_ids} == {
                    (key.topic, it)
                    for it, offsets in model.items()
                    for key, committed in offsets.items()
                    if committed.topic_id == topic_id
                }


def test_metadata_that_keeps_changing_its_size_takes_no_more_room():
    packed = PackedOffsets(GROUP)

    for number in range(10_000):
        packed.set(number % 10, (number, -1, "x" * (number % 97), 0, None))

    assert len(packed.extras) < 10 * 97 * 3


def test_large_group_expires_in_short_steps_and_keeps_what_is_committed_meanwhile(world):
    partitions = [TopicPartition("orders", index) for index in range(3 * PAGE_OFFSETS)]
    commit(world, *partitions)
    world.ms += 10 * MINUTE_MS

    world.coordinator.expire(world.now)
    assert stored(world) == partitions[PAGE_OFFSETS:]

    commit(world, partitions[0], partitions[-1])
    world.wait(0)
    world.fail_over()
    assert stored(world) == [partitions[0], partitions[-1]]


def test_deleting_a_topic_costs_nothing_for_groups_that_do_not_read_it(world):
    commit(world, ORDERS, AUDIT)
    for number in range(1000):
        request = OffsetCommitRequest(group_id=str(number))
        world.coordinator.commit(request, position(5), world.now)

    world.delete_topic("audit")
    steps = sum(iter(lambda: world.coordinator.expire(world.now), False))

    assert stored(world) == [ORDERS]
    assert steps == 1


def test_offsets_without_a_topic_id_go_only_with_their_own_topic(world):
    offsets = {each: CommittedOffset(NO_UUID, 5, -1, "") for each in (ORDERS, AUDIT)}
    world.coordinator.commit(OffsetCommitRequest(group_id=GROUP), offsets, world.now)

    world.delete_topic("orders")
    world.wait(0)

    assert stored(world) == [AUDIT]


@pytest.mark.parametrize("cause", ["expiry", "deletion"])
def test_tombstones_of_many_groups_share_batches(world, cause):
    for number in range(1000):
        world.coordinator.commit(OffsetCommitRequest(group_id=str(number)), position(5), world.now)
    world.refusal, world.appends_before_refusal = ErrorCode.COORDINATOR_NOT_AVAILABLE, 50

    if cause == "deletion":
        world.delete_topic("orders")
    world.wait(0 if cause == "deletion" else 10 * MINUTE_MS)

    assert world.coordinator.groups.ids() == []
    assert not any(dict(world.log).values())


def test_backlog_of_expiry_does_not_hold_up_a_rebalance(world):
    for number in range(1000):
        world.coordinator.commit(OffsetCommitRequest(group_id=str(number)), position(5), world.now)
    world.ms += 20 * MINUTE_MS
    alice = Client(world, "alice")
    alice.join()

    world.ms += 1
    for _ in range(2):
        world.coordinator.expire(world.now)

    assert alice.joined.generation_id == 1
    assert len(world.coordinator.groups) > 500
