"""100,000 groups with 10 offsets each on one coordinator, and a classic group of 500 members."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from benchmarks import machine
from benchmarks.benchmark import Benchmark, Sample, Size, unprepared
from benchmarks.clients import BenchmarkError
from benchmarks.overload import brokers
from benchmarks.overload.crowd import TIMEOUT_S, ask_together
from benchmarks.overload.probes import Probes
from benchmarks.systems import Cluster, System
from benchmarks.topics import create_topic
from ottla.host.network import Address
from ottla.protocol.codec import encode_struct
from ottla.protocol.errors import ErrorCode
from ottla.protocol.frames import decode_response, encode_request
from ottla.protocol.messages import alter_partition_reassignments as reassigning
from ottla.protocol.messages import offset_commit
from ottla.protocol.messages.consumer_protocol import ConsumerProtocolSubscription
from ottla.protocol.messages.describe_groups import DescribeGroupsRequest
from ottla.protocol.messages.elect_leaders import ElectLeadersRequest, TopicPartitions
from ottla.protocol.messages.list_groups import ListGroupsRequest
from ottla.protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchRequestGroup
from tests.harness.groups import Group, Member
from tests.harness.topics import TIMEOUT_MS, delete_topic, wait_for_topic
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

GROUPS, GROUPS_PER_REQUEST = 100_000, 100_000
TOPICS, PARTITIONS = ("kept", "deleted"), 5
OFFSETS_TOPIC, SHARDS = "__consumer_offsets", 50
COMMITTING_CLIENTS, LISTING_CLIENTS, READING_CLIENTS = 200, 30, 3
MEMBERS, TOPICS_PER_MEMBER, REBALANCES = 500, 100, 10
WAIT_LIMIT_MS, MEMORY_LIMIT_MIB = 100, 200
STAY_PUT = {"auto.leader.rebalance.enable": "false", "ottla.balance.enable": "false"}
SHORT_RETENTION = "\noffsets.retention.minutes=1\noffsets.retention.check.interval.ms=60000\n"


def run_groups(system: System, size: Size) -> Iterator[Sample]:
    ids = [f"group-{number:07}" for number in range(round(GROUPS * size.scale))]

    def row(name: str, load: Callable[[], object]) -> Iterator[Sample]:
        for broker in cluster.brokers:
            machine.reset_peak_resident(broker.pid)
        with Probes(cluster) as probes:
            load()
        yield from probes.samples(
            f"{len(ids):,} groups {name}",
            wait_limit_ms=WAIT_LIMIT_MS,
            memory_limit_mib=MEMORY_LIMIT_MIB if size.scale <= 1 else None,
        )

    with brokers.cluster(system, size, 3, STAY_PUT) as cluster:
        for name in TOPICS:
            create_topic(cluster, name, [[0]] * PARTITIONS, {})
        create_topic(cluster, OFFSETS_TOPIC, [[0, 1, 2]] * SHARDS, {"cleanup.policy": "compact"})
        first, second = (each.address for each in cluster.brokers[:2])
        _wait_until_listed(first, 0)

        yield from row("commit 10 offsets each", lambda: asyncio.run(_commit(first, ids)))
        yield from row(f"are listed by {LISTING_CLIENTS} clients", lambda: _list(first, ids))
        yield from row(f"are described by {READING_CLIENTS} clients", lambda: _describe(first, ids))
        yield from row(f"are fetched by {READING_CLIENTS} clients", lambda: _fetch(first, ids))
        yield from row("move to another coordinator", lambda: _move(cluster, len(ids)))
        yield from row("lose a topic", lambda: _delete_topic(cluster, len(ids)))

        # After a restart all checks come due together, once the probes have found the brokers idle.
        for broker in cluster.brokers:
            broker.kill()
            with broker.config_path.open("a") as properties:
                properties.write(SHORT_RETENTION)
        for broker in cluster.brokers:
            broker.start()
        cluster.wait_ready()
        _elect_preferred(cluster)
        _wait_until_listed(second, len(ids))
        yield from row("expire", lambda: _wait_until_listed(second, 0))


async def _commit(address: Address, ids: Sequence[str]) -> None:
    partitions = [
        offset_commit.OffsetCommitRequestPartition(partition_index=index, committed_offset=1000)
        for index in range(PARTITIONS)
    ]
    topics = [
        offset_commit.OffsetCommitRequestTopic(name=it, partitions=partitions) for it in TOPICS
    ]
    remaining, version, replies = iter(ids), 9, set()

    async def client() -> None:
        reader, writer = await asyncio.open_connection(*address)
        for group_id in remaining:
            request = offset_commit.OffsetCommitRequest(group_id=group_id, topics=topics)
            writer.write(encode_request(request, version, 0, "crowd"))
            replies.add(await reader.readexactly(int.from_bytes(await reader.readexactly(4))))
        writer.close()

    await asyncio.gather(*(client() for _ in range(COMMITTING_CLIENTS)))
    for reply in replies:
        _, response = decode_response(offset_commit.OffsetCommitRequest, version, reply)
        if any(each.error_code for topic in response.topics for each in topic.partitions):
            raise BenchmarkError(f"a commit failed: {response}")


def _list(address: Address, ids: Sequence[str]) -> None:
    requests = [ListGroupsRequest()] * LISTING_CLIENTS
    ask_together(address, requests, lambda reply: len(reply.groups) == len(ids), rounds=3)


def _describe(address: Address, ids: list[str]) -> None:
    for some in _by_request(ids):
        ask_together(
            address,
            [DescribeGroupsRequest(groups=some)] * READING_CLIENTS,
            _has_all(some, lambda group: group.group_state == "Empty"),
        )


def _fetch(address: Address, ids: list[str]) -> None:
    def is_whole(group: Any) -> bool:
        return [len(topic.partitions) for topic in group.topics] == [PARTITIONS] * len(TOPICS)

    for some in _by_request(ids):
        groups = [OffsetFetchRequestGroup(group_id=each, topics=None) for each in some]
        requests = [OffsetFetchRequest(groups=groups)] * READING_CLIENTS
        ask_together(address, requests, _has_all(some, is_whole), version=9)


def _by_request(ids: list[str]) -> Iterator[list[str]]:
    return (ids[at : at + GROUPS_PER_REQUEST] for at in range(0, len(ids), GROUPS_PER_REQUEST))


def _has_all(ids: list[str], is_right: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda reply: sorted(each.group_id for each in reply.groups if is_right(each)) == ids


def _move(cluster: Cluster, groups: int) -> None:
    partitions = [
        reassigning.ReassignablePartition(partition_index=index, replicas=[1, 0, 2])
        for index in range(SHARDS)
    ]
    topic = reassigning.ReassignableTopic(name=OFFSETS_TOPIC, partitions=partitions)
    with WireClient(cluster.bootstrap) as client:
        client.request(reassigning.AlterPartitionReassignmentsRequest(topics=[topic]))
    _elect_preferred(cluster)
    _wait_until_listed(cluster.brokers[1].address, groups)


def _elect_preferred(cluster: Cluster) -> None:
    topic = TopicPartitions(topic=OFFSETS_TOPIC, partitions=list(range(SHARDS)))

    def is_elected() -> bool:
        client.request(ElectLeadersRequest(topic_partitions=[topic], timeout_ms=TIMEOUT_MS))
        return {each.leader_id for each in client.describe(OFFSETS_TOPIC).partitions} == {1}

    with WireClient(cluster.bootstrap) as client:
        wait_until(is_elected, "broker 1 to coordinate every group", interval_s=0.2)


def _delete_topic(cluster: Cluster, groups: int) -> None:
    """Return once each of its offsets has a tombstone."""
    with WireClient(cluster.bootstrap) as client:
        shards = wait_for_topic(client, OFFSETS_TOPIC).partitions
        wanted = sum(each.end_offset() for each in shards) + groups * PARTITIONS
        delete_topic(client, TOPICS[1])
        wait_until(
            lambda: sum(each.end_offset() for each in shards) >= wanted,
            "the tombstones",
            timeout_s=TIMEOUT_S,
            interval_s=0.5,
        )


def _wait_until_listed(address: Address, groups: int) -> None:
    def is_listed() -> bool:
        reply = client.at(address).request(ListGroupsRequest())
        return not reply.error_code and len(reply.groups) == groups

    with WireClient(str(address)) as client:
        wait_until(is_listed, f"{groups} groups", timeout_s=TIMEOUT_S, interval_s=1)


def run_rebalances(system: System, size: Size) -> Iterator[Sample]:
    topics = [f"company.department.topic.{number}" for number in range(TOPICS_PER_MEMBER)]
    subscription = b"\0\3" + encode_struct(ConsumerProtocolSubscription(topics=topics), 3)

    def member(number: int) -> Member:
        new = Member(group, f"m{number}", instance_id=f"i{number}", protocol_type="consumer")
        new.protocols["range"] = subscription
        return new

    # Kafka stores no group that is larger than a producer's batch.
    settings = {"message.max.bytes": 100 << 20, "group.initial.rebalance.delay.ms": 0}
    with (
        brokers.cluster(system, size, 3, settings) as cluster,
        WireClient(cluster.bootstrap) as wire,
    ):
        group = Group(wire, "large")
        members = group.form(*map(member, range(round(MEMBERS * size.scale))))
        with Probes(cluster) as probes:
            for _ in range(REBALANCES):
                _rebalance(members)
        name = f"{len(members):,} classic members"
        yield from probes.samples(
            f"{name} rebalance {REBALANCES} times", wait_limit_ms=WAIT_LIMIT_MS
        )
        with Probes(cluster) as probes:
            for number in range(min(len(members), MEMBERS)):
                restarted = member(number)
                if restarted.join().generation_id != members[0].generation:
                    raise BenchmarkError("a static member's restart caused a rebalance")
                restarted.connection.close()
        yield from probes.samples(f"{name} see {MEMBERS} restarts", wait_limit_ms=WAIT_LIMIT_MS)


def _rebalance(members: Sequence[Member]) -> None:
    leader, *followers = members
    leader.send_join()
    wait_until(lambda: followers[0].heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS, "a rebalance")
    for follower in followers:
        follower.send_join()
    for each in members:
        each.receive_join()
    for follower in followers:
        follower.send_sync()
    leader.send_sync({each.id: each.name.encode() for each in members})
    if any(each.connection.receive().assignment != each.name.encode() for each in members):
        raise BenchmarkError("a member did not get its assignment")


BENCHMARKS = (
    Benchmark("overload-groups", unprepared(run_groups), runs=1),
    Benchmark("overload-rebalances", unprepared(run_rebalances), runs=1),
)
