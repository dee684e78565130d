"""Admin clients that all ask one broker of three about everything, with 20,000 partitions."""

from collections.abc import Iterator
from typing import Any

from benchmarks.benchmark import Benchmark, Sample, Size, unprepared
from benchmarks.overload import brokers
from benchmarks.overload.crowd import ask_together
from benchmarks.overload.probes import Probes
from benchmarks.systems import System
from benchmarks.topics import create_many_topics, led_by
from ottla.protocol.messages import (
    describe_acls,
    describe_configs,
    describe_log_dirs,
    describe_producers,
    describe_topic_partitions,
    list_offsets,
)
from tests.harness.access import READ, TOPIC, allow, codes_in, create_acls
from tests.harness.clusters import AUTHORIZER
from tests.harness.topics import LATEST, TIMEOUT_MS
from tests.harness.wire import WireClient

PARTITIONS, PARTITIONS_PER_TOPIC = 20_000, 10
ACLS_PER_TOPIC = 5
CLIENTS = 30
ANY = 1
SETTINGS = {"authorizer.class.name": AUTHORIZER, "super.users": "User:ANONYMOUS"}


def run(system: System, size: Size) -> Iterator[Sample]:
    clients = round(CLIENTS * size.scale)
    with (
        brokers.cluster(system, size, 3, SETTINGS) as cluster,
        WireClient(cluster.bootstrap) as client,
    ):
        broker = cluster.brokers[0]
        names = create_many_topics(
            cluster, round(PARTITIONS * min(size.scale, 1)), PARTITIONS_PER_TOPIC
        )
        for user in range(ACLS_PER_TOPIC):
            create_acls(client, *(allow(f"User:{user}", READ, TOPIC, name) for name in names))
        requests = _requests(names, led_by(client, broker.node_id, names))
        with Probes(cluster) as probes:
            for request in requests:
                ask_together(broker.address, [request] * clients, _has_no_error)
        yield from probes.samples(f"{clients:,} admin clients poll", memory_limit_mib=256)


def _requests(names: list[str], led: dict[str, list[int]]) -> list[Any]:
    return [
        describe_configs.DescribeConfigsRequest(
            resources=[
                describe_configs.DescribeConfigsResource(
                    resource_type=TOPIC, resource_name=name, configuration_keys=None
                )
                for name in names
            ]
        ),
        describe_log_dirs.DescribeLogDirsRequest(topics=None),
        list_offsets.ListOffsetsRequest(
            replica_id=-1,
            timeout_ms=TIMEOUT_MS,
            topics=[
                list_offsets.ListOffsetsTopic(
                    name=name,
                    partitions=[
                        list_offsets.ListOffsetsPartition(partition_index=index, timestamp=LATEST)
                        for index in indexes
                    ],
                )
                for name, indexes in led.items()
            ],
        ),
        describe_topic_partitions.DescribeTopicPartitionsRequest(),
        describe_acls.DescribeAclsRequest(
            resource_type_filter=ANY,
            resource_name_filter=None,
            pattern_type_filter=ANY,
            principal_filter=None,
            host_filter=None,
            operation=ANY,
            permission_type=ANY,
        ),
        describe_producers.DescribeProducersRequest(
            topics=[
                describe_producers.TopicRequest(name=name, partition_indexes=indexes)
                for name, indexes in led.items()
            ]
        ),
    ]


def _has_no_error(response: Any) -> bool:
    return not any(codes_in(response))


BENCHMARK = Benchmark("overload-admin", unprepared(run), runs=1)
