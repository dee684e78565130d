"""Clients that all reconnect together, that upload slowly, and that read slowly."""

import resource
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from ssl import SSLContext

from benchmarks.benchmark import Benchmark, Figure, Sample, Size, unprepared
from benchmarks.overload import brokers
from benchmarks.overload.crowd import TIMEOUT_S
from benchmarks.overload.probes import Probes
from benchmarks.systems import Cluster, System
from tests.harness import access, crowds
from tests.harness.batches import batch
from tests.harness.certificates import Authority
from tests.harness.topics import create_topic, produce_request
from tests.harness.wire import WireClient

CLIENTS, SILENT_PER_CLIENT = 10_000, 0.3
CAPPED_LOGIN_S = 45
PRODUCERS, UPLOAD_MB, UPLOAD_BYTES_PER_S = 20, 20, 5e6
CONSUMERS, PARTITIONS, BATCH_BYTES, READ_BYTES_PER_S = 50, 1000, 12_000, 2e6


def run_logins(system: System, size: Size) -> Iterator[Sample]:
    # A broker keeps nearly half of its open files for its logs.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    clients = min(round(CLIENTS * size.scale), most_files // 2)
    capped = size.memory_mib is not None  # Then only as many get in as fit.
    with _secured(system, size) as (cluster, _), WireClient(cluster.bootstrap) as admin:
        (broker,) = cluster.brokers
        with access.create_user(admin, str(broker.listeners["LOGIN"])) as user:
            credentials = user.name, access.PASSWORD
        with Probes(cluster) as probes:
            tries = crowds.log_in_together(
                broker.listeners["SECURE"],
                credentials,
                clients=clients,
                silent=round(clients * SILENT_PER_CLIENT),
                within_s=CAPPED_LOGIN_S if capped else TIMEOUT_S,
            )
    name = f"{clients:,} logins beside a silent flood"
    yield Figure(f"{name}: got in", floor=None if capped else clients), len(tries)
    first_try = Figure(f"{name}: at the first try", "%", floor=None if capped else 95)
    yield first_try, 100 * tries.count(1) / clients
    yield from probes.samples(name)


def run_uploads(system: System, size: Size) -> Iterator[Sample]:
    producers = round(PRODUCERS * size.scale)
    with brokers.cluster(system, size, 1) as cluster, WireClient(cluster.bootstrap) as client:
        partitions = create_topic(client, partitions=UPLOAD_MB).partitions
        writes = [(partition, batch(bytes(1_000_000))) for partition in partitions]
        request = produce_request(*writes, timeout_ms=1000 * TIMEOUT_S)
        with Probes(cluster) as probes:
            stored = crowds.upload_together(
                partitions[0].address, request, clients=producers, bytes_per_s=UPLOAD_BYTES_PER_S
            )
    name = f"{producers:,} steady uploads of {UPLOAD_MB} MB"
    yield Figure(f"{name}: stored", floor=producers), stored
    yield from probes.samples(name)


def run_slow_consumers(system: System, size: Size) -> Iterator[Sample]:
    consumers = round(CONSUMERS * size.scale)
    with _secured(system, size) as (cluster, context), WireClient(cluster.bootstrap) as client:
        partitions = create_topic(client, partitions=PARTITIONS).partitions
        for partition in partitions:
            partition.append(bytes(BATCH_BYTES))
        address = cluster.brokers[0].listeners["TLS"]
        with Probes(cluster) as probes:
            finished = crowds.read_together(
                address, context, partitions, clients=consumers, bytes_per_s=READ_BYTES_PER_S
            )
    name = f"{consumers:,} slow consumers over TLS"
    yield Figure(f"{name}: read everything", floor=consumers), finished
    yield from probes.samples(name)


@contextmanager
def _secured(system: System, size: Size) -> Iterator[tuple[Cluster, SSLContext]]:
    with tempfile.TemporaryDirectory(prefix="tls-") as directory:
        files = Authority().issue("CN=broker").write(Path(directory))
        logins = {
            key.replace(".login.", ".secure."): value for key, value in access.SECURED.items()
        }
        settings = access.SECURED | logins | files.java()
        listeners = access.LOGIN | {"SECURE": "SASL_SSL", "TLS": "SSL"}
        with brokers.cluster(system, size, 1, settings, listeners) as cluster:
            yield cluster, files.context()


BENCHMARKS = (
    Benchmark("overload-logins", unprepared(run_logins), runs=1),
    Benchmark("overload-uploads", unprepared(run_uploads), runs=1),
    Benchmark("overload-slow-consumers", unprepared(run_slow_consumers), runs=1),
)
