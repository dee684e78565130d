"""Every array of every request in turn, at the most elements that Ottla allows."""

from collections.abc import Iterator

from benchmarks.benchmark import Benchmark, Sample, Size, unprepared
from benchmarks.overload import brokers
from benchmarks.overload.probes import Probes
from benchmarks.systems import OTTLA, System
from ottla.protocol.codec import MAX_ELEMENTS
from ottla.protocol.frames import encode_request
from ottla.protocol.messages.api_versions import ApiVersionsRequest
from tests.harness.clusters import AUTHORIZER
from tests.harness.long_requests import long_requests
from tests.harness.topics import create_topic
from tests.harness.wire import WireClient

ROOM_FOR_OUTER_ELEMENTS = 10
SETTINGS = {"authorizer.class.name": AUTHORIZER, "super.users": "User:ANONYMOUS"}


def run(system: System, size: Size) -> Iterator[Sample]:
    length = round(MAX_ELEMENTS * min(size.scale, 1)) - ROOM_FOR_OUTER_ELEMENTS
    with (
        brokers.cluster(system, size, 3, SETTINGS) as cluster,
        WireClient(cluster.bootstrap) as client,
    ):
        topic = create_topic(client, "t", assignments=[[0, 1, 2]])
        client.coordinator(topic.name)
        served = client.request(ApiVersionsRequest(), 0).api_keys
        with Probes(cluster) as probes, client.connect() as connection:
            for _, request, version in long_requests(served, length, topic.name, topic.id):
                connection.send_bytes(encode_request(request, version, 0, "long"))
                connection.receive_frame()
        yield from probes.samples(f"Requests of {length:,} elements", memory_limit_mib=256)


# Kafka has no such limit, and so no size at which the two compare.
BENCHMARK = Benchmark("overload-requests", unprepared(run), runs=1, systems=(OTTLA,))
