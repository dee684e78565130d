"""What the command line says inside a broker's pod."""

import json

from tests.kubernetes.resources import PODS
from tests.kubernetes.waiting import eventually


def ottla(namespace, *arguments, stdin="", pod=PODS[0]):
    """Run the command line in a broker's pod, where it needs no address."""
    return namespace.exec(pod, "ottla", *arguments, stdin=stdin)


def topic_names(namespace):
    return set(json.loads(ottla(namespace, "topics", "--list", "--json")))


def describe_topic(namespace, name):
    """It waits, as the broker that answers may not have heard of a new topic yet."""
    command = ("topics", "--describe", "--topic", name, "--json")
    (description,) = eventually(lambda: json.loads(ottla(namespace, *command)), f"topic {name}")
    return description


def replicas_on(namespace, name="orders"):
    """The brokers that hold some of a topic."""
    partitions = describe_topic(namespace, name)["partitions"]
    return {node_id for partition in partitions for node_id in partition["replicas"]}


def is_in_sync(namespace, name):
    return all(len(each["isr"]) == 3 for each in describe_topic(namespace, name)["partitions"])


def standing(namespace, node_id):
    """What the controller says of a broker."""
    brokers = json.loads(ottla(namespace, "status", "--json"))["brokers"]
    return next(each for each in brokers if each["broker_id"] == node_id)


def write_note(namespace):
    ottla(namespace, "produce", "--topic", "notes", stdin="precious\n")


def has_note(namespace):
    reading = ("--topic", "notes", "--from-beginning", "--max-messages=1")
    return ottla(namespace, "consume", *reading) == "precious\n"
