"""Waiting for the operator to act."""

from tests.harness.kubernetes.cluster import CommandFailed
from tests.harness.waiting import wait_until
from tests.kubernetes.resources import CLUSTER

DEADLINE_S = 300


def eventually(condition, what):
    return wait_until(
        condition, what, timeout_s=DEADLINE_S, interval_s=0.25, ignoring=(CommandFailed,)
    )


def wait_for(namespace, name, condition_type, saying=""):
    """Wait until a condition is true of the latest spec, and return the resource.

    It must be one that lasts until the test ends it: any other can fall between two looks.
    """

    def resource_with_condition():
        resource = namespace.get(name)
        for condition in resource["status"].get("conditions", ()):
            if (
                (condition["type"], condition["status"]) == (condition_type, "True")
                and condition["observedGeneration"] == resource["metadata"]["generation"]
                and saying in condition["message"]
            ):
                return resource
        return None

    return eventually(resource_with_condition, f"{name} to be {condition_type} {saying!r}")


def wait_until_taken_up(namespace):
    """The operator has begun on the cluster's latest spec, and may have finished."""

    def is_taken_up():
        cluster = namespace.get(CLUSTER)
        return cluster["status"]["observedGeneration"] == cluster["metadata"]["generation"]

    eventually(is_taken_up, "the operator to see the change")


def wait_for_reason(namespace, reason):
    """For a cluster that is neither Ready, nor waiting, nor refused."""

    def has_it():
        cluster = namespace.get(CLUSTER)
        ready = cluster["status"]["conditions"][0]
        is_current = ready["observedGeneration"] == cluster["metadata"]["generation"]
        return is_current and ready["reason"] == reason

    eventually(has_it, f"the cluster to be {reason}")


def wait_gone(namespace, *names):
    eventually(lambda: not any(map(namespace.get, names)), f"{names} to go")
