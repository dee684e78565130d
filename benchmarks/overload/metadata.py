"""Clients that all ask one broker of three for every topic, with 20,000 partitions."""

from collections.abc import Iterator

from benchmarks.benchmark import Benchmark, Sample, Size, unprepared
from benchmarks.overload import brokers
from benchmarks.overload.crowd import ask_together
from benchmarks.overload.probes import Probes
from benchmarks.systems import System
from benchmarks.topics import create_many_topics
from ottla.protocol.messages.metadata import MetadataRequest, MetadataResponse

PARTITIONS = 20_000
FEW_CLIENTS, MANY_CLIENTS = 30, 500
ROUNDS = 10


def run(system: System, size: Size) -> Iterator[Sample]:
    # Only the clients grow: Kafka cannot map the index files of ten times the partitions.
    partitions = round(PARTITIONS * min(size.scale, 1))

    def is_whole(response: MetadataResponse) -> bool:
        return sum(len(topic.partitions) for topic in response.topics) >= partitions

    with brokers.cluster(system, size, 3) as cluster:
        create_many_topics(cluster, partitions)
        address, request = cluster.brokers[0].address, MetadataRequest(topics=None)
        for usual, rounds, cpu_ratio_limit in (FEW_CLIENTS, ROUNDS, 0.5), (MANY_CLIENTS, 1, None):
            clients = round(usual * size.scale)
            with Probes(cluster) as probes:
                ask_together(address, [request] * clients, is_whole, rounds=rounds)
            name = f"{clients:,} clients ask for all topics"
            yield from probes.samples(name, cpu_ratio_limit=cpu_ratio_limit, memory_limit_mib=256)


BENCHMARK = Benchmark("overload-metadata", unprepared(run), runs=1)
