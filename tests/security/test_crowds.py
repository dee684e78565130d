"""Crowds of ordinary clients that need more than a broker has: they are slowed, and all served."""

import os
import sys

import pytest

from ottla.config.broker_settings import BrokerSettings
from ottla.testing import LocalCluster
from tests.harness import crowds
from tests.harness.batches import batch
from tests.harness.certificates import Authority
from tests.harness.memory_cap import memory_cap
from tests.harness.tools import unavailable
from tests.harness.topics import MIB, create_topic, produce_request
from tests.harness.waiting import DEADLINE_S
from tests.harness.wire import WireClient
from tests.security.site import open_site
from tests.security.wire import SHA_256

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs all of 127.0.0.0/8")

CLIENTS = 600
SMALL_BUDGET = {"queued.max.request.bytes": 8 * MIB, "socket.request.max.bytes": 4 * MIB}


@pytest.fixture(scope="module")
def crowded(pytestconfig, tmp_path_factory):
    broker_kind = pytestconfig.getoption("broker")
    default = BrokerSettings().max_pending_logins  # A site has fewer.
    own = {"ottla.max.pending.logins": default, "max.connections": CLIENTS + 50}
    settings = SMALL_BUDGET | (own if broker_kind == "ottla" else {})
    with open_site(tmp_path_factory.mktemp("crowded"), broker_kind, settings) as site:
        yield site


def upload(client, clients, megabytes, bytes_per_s):
    partitions = create_topic(client, partitions=megabytes).partitions
    request = produce_request(*[(each, batch(bytes(1_000_000))) for each in partitions])
    stored = crowds.upload_together(
        partitions[0].address, request, clients=clients, bytes_per_s=bytes_per_s
    )
    assert [stored, *(each.end_offset() for each in partitions)] == [clients] * (megabytes + 1)


def read(client, address, context, clients, partition_count):
    partitions = create_topic(client, partitions=partition_count).partitions
    for partition in partitions:
        partition.append(bytes(12_000))
    finished = crowds.read_together(address, context, partitions, clients=clients, bytes_per_s=4e6)
    assert finished == clients


@pytest.mark.system
def test_clients_that_reconnect_together_get_in_beside_a_silent_flood(crowded):
    user = crowded.add_user(mechanisms=[SHA_256])

    tries = crowds.log_in_together(
        crowded.address("SECURE"), user, clients=CLIENTS, silent=200, within_s=4 * DEADLINE_S
    )

    assert len(tries) == CLIENTS
    assert tries.count(1) >= 0.95 * CLIENTS


def test_steady_uploads_are_all_stored(crowded):
    upload(crowded.admin, clients=8, megabytes=3, bytes_per_s=30e6)


@pytest.mark.system
def test_slow_consumers_over_tls_all_read_everything(crowded):
    read(crowded.admin, crowded.address("TLS"), crowded.anonymous_context(), 8, 500)


@pytest.mark.system
def test_broker_in_a_small_container_slows_its_clients_and_lives(tmp_path, ottla_only):
    if os.geteuid() != 0:
        unavailable("making a cgroup needs root")
    files = Authority().issue("CN=broker").write(tmp_path)
    cluster = LocalCluster(1, files.java(), listeners={"TLS": "SSL"})
    with memory_cap(160) as launcher, cluster, WireClient(cluster.bootstrap) as client:
        (broker,) = cluster.brokers
        broker.kill()
        broker.launcher = launcher
        broker.start()
        cluster.wait_ready()

        upload(client, clients=12, megabytes=15, bytes_per_s=60e6)
        read(client, broker.listeners["TLS"], files.context(), 40, 500)

        assert "In MiB, buffers may take 20," in broker.log_path.read_text()
        assert broker.death is None
