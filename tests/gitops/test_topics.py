"""KafkaTopic resources against three brokers."""

from contextlib import closing
from http import HTTPStatus

import pytest

from ottla.client.admin import ConfigResource
from ottla_operator import batch
from ottla_operator.api import KubernetesError
from ottla_operator.topics.observe import id_as_text
from tests.gitops.world import CLUSTER, TOPIC_CRD, World

WEEK_MS = 604800000


@pytest.fixture
def world(bootstrap):
    with closing(World(bootstrap)) as world:
        world.cluster()
        yield world


def described(world, name):
    """The topic's id, the number of replicas of each partition, and its own settings."""

    async def describe(admin):
        if not (topic := (await admin.describe_topics([name])).get(name)):
            return None
        config = await admin.describe_config(ConfigResource.topic(name))
        return (
            id_as_text(topic.topic_id),
            [len(each.replicas) for each in topic.partitions],
            {key: each.value for key, each in config.items() if each.overridden},
        )

    return world.ask(describe)


def create(world, name, partitions=1, replicas=1, config=None):
    return id_as_text(world.ask(lambda it: it.create_topic(name, partitions, replicas, config)))


def alter(world, name, changes):
    world.ask(lambda admin: admin.alter_config(ConfigResource.topic(name), changes))


def test_a_topic_is_created_grown_and_configured(world, name, errors):
    config = {"retention.ms": 6.048e8, "cleanup.policy": ["compact", "delete"]}
    ref = world.topic("sales", topicName=name, partitions=1, replicas=2, config=config)
    topic_id = world.settle(ref)["topicId"]
    texts = {"retention.ms": "604800000", "cleanup.policy": "compact,delete"}
    assert described(world, name) == (topic_id, [2], texts)

    config = {"retention.ms": 1000, "preallocate": False}
    world.topic("sales", topicName=name, partitions=2, replicas=2, config=config)
    world.settle(ref)
    texts = {"retention.ms": "1000", "preallocate": "false"}
    assert described(world, name) == (topic_id, [2, 2], texts)
    assert world.events(ref) == [
        "Normal Updated: set preallocate=false, set retention.ms=1000, unset cleanup.policy, "
        "raised the partitions to 2"
    ]
    assert errors() == 0


def test_the_replicas_rise_and_fall_with_progress_in_the_status(world, name):
    ref = world.topic(name, partitions=2, replicas=1)
    topic_id = world.settle(ref)["topicId"]

    world.topic(name, partitions=3, replicas=3, config={"min.insync.replicas": 3})
    world.reconcile()
    assert world.says(ref) == "Reconciling ChangingReplicas: 0 of 2 partitions have 3 replicas"
    world.settle(ref)
    assert described(world, name) == (topic_id, [3, 3, 3], {"min.insync.replicas": "3"})

    world.topic(name, replicas=2)
    world.settle(ref)
    assert described(world, name) == (topic_id, [2, 2, 2], {})


def test_at_rest_nothing_is_written_or_logged(world, name, log):
    config = {
        "min.cleanable.dirty.ratio": "0.50",
        "cleanup.policy": " compact , delete",
        "retention.ms": "604800000 ",
        "unclean.leader.election.enable": "False",
        "leader.replication.throttled.replicas": [],
        "local.retention.ms": -2,
    }
    world.settle(world.topic(name, replicas=1, config=config, deletionPolicy="Delete"))
    world.topic("refused", config={"no.such.key": 1})
    world.reconcile()
    world.api.writes.clear()
    assert log()[0] == f"KafkaTopic kafka/{name}: Created: created the topic {name}"
    world.reconcile()
    world.restart_operator()
    world.reconcile()
    assert (world.api.writes, log()) == ([], [])


def test_adopting_changes_only_what_the_resource_names(world, name):
    topic_id = create(world, name, 2, config={"retention.ms": "-1"})
    ref = world.topic(name, config={"segment.ms": 5000})
    assert world.settle(ref)["topicId"] == topic_id
    assert described(world, name) == (
        topic_id,
        [1, 1],
        {"retention.ms": "-1", "segment.ms": "5000"},
    )
    assert world.events(ref)[0] == f"Normal Adopted: adopted the existing topic {name}"

    world.restart_operator()
    world.settle(world.topic(name))
    assert described(world, name) == (topic_id, [1, 1], {"retention.ms": "-1"})


def test_a_resource_that_would_shorten_a_topics_retention_does_not_adopt_it(world, name):
    create(world, name, config={"retention.ms": "-1"})
    before = described(world, name)
    ref = world.topic(name, partitions=2, config={"retention.ms": 1}, deletionPolicy="Delete")
    world.reconcile()
    assert world.says(ref).startswith("Stalled RetentionShortened: spec.config")
    world.api.ask_to_delete(ref)
    world.reconcile()
    assert ref not in world.api.objects
    assert described(world, name) == before


def test_drift_is_reverted_with_an_event_but_only_in_what_is_named(world, name):
    ref = world.topic(name, replicas=1, config={"retention.ms": WEEK_MS})
    world.settle(ref)
    alter(world, name, {"retention.ms": "1", "segment.ms": "5000"})
    world.ask(lambda admin: admin.create_partitions({name: 2}))
    world.reconcile()
    assert described(world, name)[1:] == (
        [1, 1],
        {"retention.ms": str(WEEK_MS), "segment.ms": "5000"},
    )
    assert world.events(ref) == [
        f"Warning DriftReverted: after a change outside Kubernetes: set retention.ms={WEEK_MS}"
    ]


def test_a_topic_that_was_deleted_by_hand_is_made_anew_and_that_is_told(world, name):
    ref = world.topic(name, replicas=1)
    first_id = world.settle(ref)["topicId"]
    world.ask(lambda admin: admin.delete_topic(name))
    assert first_id != world.settle(ref)["topicId"] == described(world, name)[0]
    (event,) = world.events(ref)
    assert event.startswith("Warning")
    assert "made anew, empty" in event


def test_a_topic_may_come_before_its_cluster_and_its_brokers(world, name):
    world.api.ask_to_delete(CLUSTER)
    ref = world.topic(name, replicas=1)
    world.reconcile()
    assert world.says(ref) == "Reconciling NoCluster: waiting for the KafkaCluster kafka/demo"
    world.cluster()
    world.brokers_answer = False
    world.reconcile()
    assert world.says(ref).startswith("Reconciling BrokersUnavailable")
    world.brokers_answer = True
    assert world.settle(ref)["topicId"] == described(world, name)[0]

    # An outage is the cluster's news, not that of each of its topics.
    world.brokers_answer = False
    world.api.writes.clear()
    world.reconcile()
    assert world.api.writes == []


def test_of_two_resources_the_older_wins_and_the_other_follows_it(world, name):
    older = world.topic("z", topicName=name, replicas=1)
    newer = world.topic("a", topicName=name, partitions=2, deletionPolicy="Delete")
    topic_id = world.settle(older)["topicId"]
    assert "TopicTaken: spec.topicName: the KafkaTopic kafka/z already" in world.says(newer)
    world.api.ask_to_delete(newer)
    world.reconcile()
    assert described(world, name) == (topic_id, [1], {})

    world.topic("a", topicName=name, partitions=2)
    world.api.ask_to_delete(older)
    world.settle(newer)
    assert described(world, name) == (topic_id, [1, 1], {})


def test_another_namespace_gets_only_the_prefix_that_it_is_granted(world, name):
    inside = world.topic(f"shop.{name}", "shop", replicas=1)
    outside = world.topic(name, "shop", replicas=1)
    world.reconcile()
    assert "does not admit the namespace shop" in world.says(inside)
    assert described(world, inside.name) is None

    world.cluster(tenants=[{"namespace": "shop", "prefix": "shop."}])
    world.settle(inside)
    assert "only names that begin with shop." in world.says(outside)
    assert described(world, name) is None
    # What it may not have, it cannot keep from others.
    world.settle(world.topic(name, replicas=1))


@pytest.mark.parametrize(
    ("spec", "saying"),
    [
        ({"config": {"retension.ms": 1}}, "did you mean retention.ms?"),
        ({"config": {"segment.ms": "1\nretention.ms=1"}}, "spec.config: segment.ms"),
        ({"partitions": 1}, "spec.partitions: the topic has 2"),
        ({"partitions": 2**31 - 1}, "spec.partitions: the brokers refuse"),
        ({"replicas": 4}, "spec.replicas: 4 is more than the 3 brokers"),
    ],
)
def test_a_bad_edit_changes_nothing_and_holds_up_no_other(world, name, spec, saying):
    bad = world.topic(name, partitions=2, replicas=1)
    world.settle(bad)
    before = described(world, name)
    world.topic(name, **{"partitions": 3, "config": {"segment.ms": 5000}} | spec)
    world.settle(world.topic(f"{name}-good", replicas=1))
    assert world.says(bad).startswith("Stalled")
    assert saying in world.says(bad)
    assert described(world, name) == before
    world.reconcile()
    (event,) = world.events(bad)
    assert saying in event


def test_a_topic_that_the_brokers_refuse_holds_up_no_other(world, name):
    huge = world.topic(f"{name}-huge", partitions=2**31 - 1)
    misnamed = world.topic("dots", topicName="..")
    world.settle(good := world.topic(name, replicas=1))
    assert world.events(good) == []
    assert world.says(huge).startswith("Stalled Rejected: spec")
    assert world.says(misnamed).startswith("Stalled InvalidSpec: spec.topicName")


def test_many_topics_go_in_batches_and_a_failed_write_costs_only_a_retry(
    world, name, monkeypatch, errors
):
    monkeypatch.setattr(batch, "BATCH_SIZE", 2)
    refs = [world.topic(f"{name}-{number}", replicas=1) for number in range(5)]

    def fail_one(method, ref):
        if (method, ref) == ("PATCH", refs[0]):
            raise KubernetesError(HTTPStatus.INTERNAL_SERVER_ERROR, "etcd is away")

    world.api.before_request = fail_one
    world.reconcile()
    assert [world.says(ref)[:5] for ref in refs] == ["nothi", *["Ready"] * 4]
    assert errors() == 1
    topic_id = described(world, refs[0].name)[0]
    world.api.before_request = lambda method, ref: None
    assert world.settle(refs[0])["topicId"] == topic_id


def test_only_the_delete_policy_deletes_and_absence_is_no_order(world, name):
    strangers = [f"{name}-{number}" for number in range(3)]
    for each in strangers:
        create(world, each)
    kept = world.topic(f"{name}-kept", replicas=1)
    relented = world.topic(f"{name}-relented", replicas=1, deletionPolicy="Delete")
    doomed = world.topic(f"{name}-doomed", replicas=1, deletionPolicy="Delete")
    world.settle(doomed)
    world.topic(relented.name, replicas=1)
    world.reconcile()
    refs = [kept, relented, doomed]
    assert [bool(world.api.objects[r]["metadata"].get("finalizers")) for r in refs] == [0, 0, 1]

    for ref in refs:
        world.api.ask_to_delete(ref)
    world.restart_operator()
    world.reconcile()
    assert doomed not in world.api.objects
    left = {each for each in world.ask(lambda admin: admin.describe_topics()) if name in each}
    assert left == {*strangers, kept.name, relented.name}


def test_renaming_a_resource_keeps_a_topic_that_it_may_delete(world, name):
    old = world.topic("old", topicName=name, replicas=1, deletionPolicy="Delete")
    topic_id = world.settle(old)["topicId"]
    new = world.topic("new", topicName=name, replicas=1, deletionPolicy="Delete")
    world.api.ask_to_delete(old)
    world.reconcile()
    assert world.settle(new)["topicId"] == topic_id == described(world, name)[0]
    assert old not in world.api.objects


def test_delete_spares_a_successor_with_the_same_name(world, name):
    ref = world.topic(name, replicas=1, deletionPolicy="Delete")
    world.settle(ref)
    world.ask(lambda admin: admin.delete_topic(name))
    successor = create(world, name)
    world.reconcile()
    assert world.says(ref).startswith("Stalled TopicReplaced")
    world.api.ask_to_delete(ref)
    world.reconcile()
    assert ref not in world.api.objects
    assert described(world, name)[0] == successor


@pytest.mark.parametrize("what_changes", ["policy", "cluster", "definition"])
def test_a_deletion_that_waits_for_the_brokers_lets_go_and_keeps_the_topic(
    world, name, what_changes
):
    ref = world.topic(name, replicas=1, deletionPolicy="Delete")
    topic_id = world.settle(ref)["topicId"]
    world.brokers_answer = False
    world.api.ask_to_delete(ref)
    world.reconcile()
    assert world.says(ref).startswith("Reconciling BrokersUnavailable")

    if what_changes == "policy":
        world.topic(name, replicas=1, deletionPolicy="Retain")
    elif what_changes == "cluster":
        world.api.ask_to_delete(CLUSTER)
    else:
        world.api.put(TOPIC_CRD, metadata={"finalizers": ["cleanup"]})
        world.api.ask_to_delete(TOPIC_CRD)
    world.brokers_answer = True
    world.reconcile(relist=False)
    assert ref not in world.api.objects
    assert described(world, name)[0] == topic_id


def test_a_resource_that_went_during_a_gap_in_the_watch_reverts_nothing(world, name):
    ref = world.topic(name, replicas=1, config={"retention.ms": 1000})
    world.settle(ref)
    world.api.ask_to_delete(ref)
    alter(world, name, {"retention.ms": "-1"})
    world.reconcile(relist=False)
    assert described(world, name)[2] == {"retention.ms": "-1"}
