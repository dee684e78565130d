"""What clients are told while a whole cluster stops."""

import itertools
from contextlib import suppress

from ottla.protocol.messages.metadata import MetadataRequest
from ottla.testing import LocalCluster
from tests.harness.wire import WireClient


def test_the_last_broker_to_stop_still_lists_itself():
    """Given no brokers, a librdkafka client can stay away even once the cluster is back."""
    listed = set()
    with LocalCluster(1) as cluster, WireClient(cluster.bootstrap) as client:
        (broker,), connection = cluster.brokers, client.connect()
        with suppress(ConnectionError):
            for number in itertools.count():
                listed.add(len(connection.request(MetadataRequest(topics=[])).brokers))
                if number == 0:
                    broker.ask_to_stop()
        broker.wait_stopped()
    assert listed == {1}
