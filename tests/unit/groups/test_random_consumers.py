"""Whatever happens to a group, no partition has two owners, and in the end each has one."""

import re
from contextlib import suppress
from random import Random

import pytest

from ottla.protocol.errors import ApiError, ErrorCode
from tests.unit.groups.consumers import ClassicConsumer, Consumer
from tests.unit.groups.world import GROUP, REBALANCE_MS, World

NAMES = ["a1", "a2", "b1"]


def subscription(random):
    return random.sample(NAMES, random.choice([1, 2, 3, 3]))


def new_consumer(world, consumers, random):
    instance_id = random.choice([None, None, "x", "y"])
    if any(each.instance_id == instance_id for each in consumers):
        instance_id = None
    if random.random() < 0.4:
        return ClassicConsumer(world, subscription(random), instance_id)
    regex, assignor = random.choice(["", "", "a.", ".1"]), random.choice([None, None, "range"])
    return Consumer(world, subscription(random), regex, instance_id, assignor)


def act(world, consumers, random):
    consumer = random.choice(consumers) if consumers else None
    match random.choices(range(9), weights=[60, 4, 3, 1, 2, 1, 4, 3, 2])[0]:
        case 0 if consumer:
            consumer.step(is_reply_lost=random.random() < 0.15, lets_go=random.random() < 0.6)
        case 1 if len(consumers) < 5:
            consumers.append(new_consumer(world, consumers, random))
        case 2 if consumer:
            consumers.remove(consumer)
            with suppress(ApiError):
                consumer.leave()
        case 3 if consumer:
            consumers.remove(consumer)  # It crashes.
        case 4 if consumer:
            consumer.topics = subscription(random)
        case 5:
            if (name := random.choice(NAMES)) in world.image.topics:
                world.delete_topic(name)
            else:
                world.create_topic(name, random.randint(1, 6))
        case 6:
            world.wait(random.choice([10, 500, 2000]))
        case 7:
            world.refusal = random.choice([None, None, None, ErrorCode.COORDINATOR_NOT_AVAILABLE])
            world.appends_before_refusal = random.randint(0, 3)
        case 8 if not any(getattr(each, "unanswered", 0) for each in consumers):
            before = stored_state(world)
            world.compact(random)
            world.fail_over()
            assert stored_state(world) == before or world.group  # It may downgrade only now.


def stored_state(world):
    group = world.coordinator.consumer_group(GROUP)
    return group and (group.roster.epochs, group.roster.members)


def owned_by_members(world, consumers):
    """One whose session has ended cannot know it yet. Its commits are refused instead."""
    group = world.coordinator.consumer_group(GROUP)
    members = group.roster.members if group else world.group.members if world.group else ()
    return [
        key
        for each in consumers
        if each.id in members
        for key in each.owned
        if key[0] in world.image.topics_by_id
    ]


def wants(consumer, name):
    return name in consumer.topics or re.fullmatch(consumer.regex, name)


def play(seed):
    random = Random(seed)
    policy = random.choice(["bidirectional", "bidirectional", "upgrade"])
    world, consumers = World(group_consumer_migration_policy=policy), []
    for name in NAMES:
        world.create_topic(name, random.randint(1, 6))

    for _ in range(500):
        act(world, consumers, random)
        owned = owned_by_members(world, consumers)
        assert len(owned) == len(set(owned))

    world.refusal = None
    for _ in range(2 * REBALANCE_MS // 2000):
        world.wait(2000)
        for consumer in consumers:
            consumer.step()
    topics = world.image.topics_by_id
    assert sorted(key for each in consumers for key in each.owned) == sorted(
        (topic.id, index)
        for topic in topics.values()
        if any(wants(each, topic.name) for each in consumers)
        for index in range(len(topic.partitions))
    )
    assert all(wants(each, topics[key[0]].name) for each in consumers for key in each.owned)

    world.wait(86_400_000)
    assert (world.coordinator.groups.ids(), world.coordinator.next_check_ms()) == ([], None)
    assert not any(dict(world.log).values())


@pytest.mark.parametrize("seed", range(30))
def test_each_partition_has_one_owner(seed):
    play(seed)


@pytest.mark.full
@pytest.mark.parametrize("first_seed", range(0, 5000, 250))
def test_each_partition_has_one_owner_over_many_seeds(first_seed):
    for seed in range(first_seed, first_seed + 250):
        play(seed)
