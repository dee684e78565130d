import functools
import socket
from contextlib import ExitStack

import pytest

from ottla.cli.target import BOOTSTRAP_VARIABLE
from ottla.testing import LocalCluster
from ottla.testing.ports import free_ports
from tests.cli.commands import Running, ottla, ottla_here
from tests.harness.clusters import QUICK
from tests.harness.topics import fresh_name
from tests.harness.wire import WireClient


@pytest.fixture(scope="package")
def cluster():
    with LocalCluster(settings=QUICK) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with WireClient(cluster.bootstrap) as client:
        yield client


@pytest.fixture
def run(cluster):
    """Runs a command against the shared broker."""
    return functools.partial(ottla, **{BOOTSTRAP_VARIABLE: cluster.bootstrap})


@pytest.fixture
def call(cluster):
    """The same, within this process."""
    return functools.partial(ottla_here, **{BOOTSTRAP_VARIABLE: cluster.bootstrap})


@pytest.fixture
def name():
    return fresh_name()


@pytest.fixture
def start(tmp_path):
    """Starts a command that keeps running, in the test's directory."""
    started = []

    def start(*arguments, **options):
        started.append(Running(arguments, tmp_path / f"transcript-{len(started)}", **options))
        return started[-1]

    yield start
    for command in started:
        command.kill()


@pytest.fixture
def free_port():
    """Kept from other tests by a socket that does not listen. A broker can still bind it."""
    with ExitStack() as held:
        yield free_ports(1, held)[0].port


@pytest.fixture
def busy_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]
