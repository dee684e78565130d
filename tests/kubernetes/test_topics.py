"""KafkaTopic resources, through a real API server and its watches. tests/gitops has the details."""

import pytest

from tests.kubernetes.commands import describe_topic, ottla, topic_names
from tests.kubernetes.installation import (
    kill_operator,
    leading_pod,
    operator_metric,
    operator_stopped,
)
from tests.kubernetes.resources import CLUSTER, MARKS, events, example_cluster, refusal, topic
from tests.kubernetes.waiting import eventually, wait_for, wait_gone

pytestmark = MARKS


def wait_for_topic(namespace, name, replica_counts, config):
    """A broker may hear of a change after the operator has."""

    def is_so():
        described = describe_topic(namespace, name)
        counts = [len(each["replicas"]) for each in described["partitions"]]
        return (counts, described["config"]) == (replica_counts, config) and described

    return eventually(is_so, f"{name} to have {replica_counts} replicas and {config}")


@pytest.mark.parametrize(
    ("spec", "saying"),
    [
        ({"partitions": 0}, "spec.partitions"),
        ({"replicas": "3"}, "spec.replicas"),
        ({"topicName": "a b"}, "spec.topicName"),
        ({"deletionPolicy": "delete"}, '"Delete"'),
        ({"partition": 3}, 'unknown field "spec.partition"'),
    ],
)
def test_the_schema_refuses_what_it_can(shared_namespace, spec, saying):
    assert saying in refusal(shared_namespace, topic("bad", **spec))


def test_a_strimzi_manifest_makes_a_topic_that_follows_each_edit(demo):
    name, spec = "kafkatopic/sales", {"topicName": "Sales_EU", "partitions": 1, "replicas": 1}
    sales = topic("sales") | {"spec": spec | {"config": {"cleanup.policy": ["compact"]}}}
    sales["metadata"]["labels"] = {"strimzi.io/cluster": "demo"}
    demo.apply(topic("misspelt", config={"retension.ms": 1}), sales)
    topic_id = wait_for(demo, name, "Ready")["status"]["topicId"]
    wait_for(demo, "kafkatopic/misspelt", "Stalled", saying="did you mean retention.ms?")

    sales["spec"] |= {"partitions": 2, "replicas": 3, "config": {"retention.ms": 7776000000}}
    demo.apply(sales)
    wait_for(demo, name, "Ready")
    config = {"retention.ms": "7776000000"}
    assert wait_for_topic(demo, "Sales_EU", [3, 3], config)["id"] == topic_id

    ottla(demo, "configs", "--alter", "--topic", "Sales_EU", "--add-config", "retention.ms=1")
    eventually(
        lambda: any("retention.ms=7776000000" in each for each in events(demo, "DriftReverted")),
        "an Event about the drift",
    )
    wait_for_topic(demo, "Sales_EU", [3, 3], config)

    renamed = sales | {"spec": sales["spec"] | {"topicName": "other"}}
    assert "a topic cannot be renamed" in refusal(demo, renamed)

    def stalled():
        labels = {"kind": "KafkaTopic", "resource_namespace": demo.name, "state": "stalled"}
        return operator_metric(demo.kubernetes, leading_pod(demo.kubernetes), "resources", **labels)

    eventually(lambda: stalled() == 1, "the refused topic to be counted")
    demo.patch(name, {"spec": {"deletionPolicy": "Delete"}})
    wait_for(demo, name, "Ready")
    demo.kubectl("delete", name, "kafkatopic/misspelt")
    eventually(lambda: stalled() == 0, "the refused topic to be forgotten")
    eventually(lambda: "Sales_EU" not in topic_names(demo), "the topic to go")


@pytest.mark.full
def test_an_operator_that_is_killed_midway_finishes_and_deletes_no_topic_without_a_resource(demo):
    names = {f"many-{number}" for number in range(100)}
    manifests = [topic(name, partitions=1, replicas=1) for name in sorted(names)]
    demo.apply(*manifests)
    kill_operator(demo.kubernetes)
    ids = {
        name: wait_for(demo, f"kafkatopic/{name}", "Ready")["status"]["topicId"] for name in names
    }
    with operator_stopped(demo.kubernetes):
        demo.kubectl("delete", "kafkatopic", *names, "--wait=false")
        wait_gone(demo, *(f"kafkatopic/{name}" for name in names))
    demo.apply(topic("after", partitions=1, replicas=1, deletionPolicy="Delete"))
    wait_for(demo, "kafkatopic/after", "Ready")

    demo.apply(
        *(each | {"spec": each["spec"] | {"deletionPolicy": "Delete"}} for each in manifests)
    )
    for name, topic_id in ids.items():
        assert wait_for(demo, f"kafkatopic/{name}", "Ready")["status"]["topicId"] == topic_id
    demo.kubectl("delete", "kafkatopic", "after", *names, "--wait=false")
    eventually(lambda: not names & topic_names(demo), "the topics to go")


@pytest.mark.full
def test_a_topic_that_may_be_deleted_holds_up_no_namespace_whose_brokers_are_gone(namespace):
    namespace.apply(topic("notes", deletionPolicy="Delete"), example_cluster(replicas=1))
    assert wait_for(namespace, "kafkatopic/notes", "Ready")["metadata"]["finalizers"]
    namespace.patch(CLUSTER, {"spec": {"hibernated": True}})
    eventually(lambda: not namespace.list("pod"), "the broker to stop")
    namespace.kubectl("delete", "kafkatopic/notes", "--wait=false")
    wait_for(namespace, "kafkatopic/notes", "Reconciling", saying="waiting for the brokers")
    namespace.kubectl("delete", "namespace", namespace.name, "--wait=false")
    wait_gone(namespace, f"namespace/{namespace.name}")
