"""Stories of large topics that are deleted, and of what they and their clients leave in memory."""

import gc
from collections import Counter

from ottla.api.fetch_sessions import Cursor
from ottla.log.log import Log
from ottla.log.store import DELETED_SUFFIX, LOGS_DELETED_AT_ONCE
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from ottla.protocol.messages.metadata import MetadataRequest
from ottla.replication.leader import Leader
from ottla.replication.partition import Partition
from ottla.server.client_call import ClientCall
from tests.harness.simulation.story import story


def census():
    """The simulator turns the garbage collector off, so this counts what is in a cycle too."""
    kinds = (ClientCall, Cursor, Leader, Log, Partition)
    return Counter(type(each).__name__ for each in gc.get_objects() if type(each) in kinds)


@story(brokers=1, seeds=[1])
async def test_a_large_topic_is_deleted_a_few_logs_at_a_time(world, cluster, monkeypatch):
    partitions = await cluster.admin.create("large", 5 * LOGS_DELETED_AT_ONCE)
    for partition in partitions:
        await cluster.write(partition, b"<%d>" % partition.index)
    disk, renames = cluster.machines[0].broker.host.disk, Counter()
    rename = disk.rename

    def count_and_rename(source, target):
        renames[world.now_ms] += target.name.endswith(DELETED_SUFFIX)
        rename(source, target)

    monkeypatch.setattr(disk, "rename", count_and_rename)

    await cluster.admin.delete(partitions)

    await world.until(lambda: renames.total() == len(partitions))
    assert max(renames.values()) <= LOGS_DELETED_AT_ONCE


@story(seeds=[1])
async def test_partitions_and_requests_are_freed_without_the_garbage_collector(world, cluster):
    gc.collect()
    before = census()
    partitions = await cluster.admin.create("orders", on=[[0, 1, 2]] * 3)
    await cluster.write(partitions[0], b"paid")
    connection = await cluster.reader.connect(0)
    await connection.request(MetadataRequest(topics=None))
    topic = FetchTopic(topic_id=partitions[1].topic_id, partitions=[FetchPartition(partition=1)])
    connection.request(FetchRequest(topics=[topic], min_bytes=1, max_wait_ms=600_000))
    await world.sleep(100)
    assert len(census() - before) == 5

    connection.socket.close()
    await cluster.admin.delete(partitions)
    await world.sleep(70_000)

    # A background loop of each broker still names the last log that it visited.
    assert census() - before <= Counter(Log=len(cluster.machines))
