"""Deleting the CRDs. That ends the cluster that other tests share, so this file is the last."""

import pytest

from tests.kubernetes.commands import has_note, topic_names
from tests.kubernetes.installation import install_chart, uninstall
from tests.kubernetes.pods import broker_pods
from tests.kubernetes.resources import CLUSTER, MARKS, example_cluster
from tests.kubernetes.starting import start_with_a_record
from tests.kubernetes.waiting import eventually, wait_for

pytestmark = [*MARKS, pytest.mark.full]


def test_deleting_the_crds_keeps_the_volumes_and_the_topics(kubernetes, namespace):
    cluster_id = start_with_a_record(namespace)
    try:
        namespace.kubectl("delete", "crd", "kafkatopics.ottla.io")
        assert "notes" in topic_names(namespace)
        namespace.kubectl("delete", "crd", "kafkaclusters.ottla.io", "kafkausers.ottla.io")
        eventually(lambda: not broker_pods(namespace), "the brokers to stop")
    finally:
        uninstall(kubernetes)
        install_chart(kubernetes)
    namespace.apply(example_cluster(replicas=1))
    assert wait_for(namespace, CLUSTER, "Ready")["status"]["clusterId"] == cluster_id
    eventually(lambda: has_note(namespace), "the note")
