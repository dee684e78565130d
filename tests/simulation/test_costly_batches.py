"""Stories of batches that are compressed or decompressed off the loop, by a slow thread."""

import asyncio

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages import list_offsets as listing
from ottla.protocol.messages.produce import PartitionProduceData, ProduceRequest, TopicProduceData
from ottla.server.frame_copies import FrameCopies
from tests.harness.batches import Codec, Record, batch
from tests.harness.simulation.story import story
from tests.harness.simulation.transactions import both_protocols, stable, write

SLOW_MS = 300
PATIENCE_MS = 60_000


def large(number, size=20_000):
    """Too large to be compressed on the loop."""
    return (b"<%d>" % number).ljust(size, b".")


def request_for(world, *writes, acks=-1, codec=Codec.NONE):
    """Of (partition, value) pairs, which the history is told of."""
    topics = []
    for partition, value in writes:
        world.history.send(value, partition, value)
        records = batch(Record(value, timestamp_ms=world.clock.wall_ms()), codec=codec)
        data = PartitionProduceData(index=partition.index, records=records)
        topics.append(TopicProduceData(topic_id=partition.topic_id, partition_data=[data]))
    return ProduceRequest(acks=acks, timeout_ms=PATIENCE_MS, topic_data=topics)


async def send(cluster, machine, *requests):
    """On one new connection, without waiting in between. Returns each partition's result."""
    connection = await cluster.producer.connect(machine.node_id)
    replies = await asyncio.gather(*[connection.request(each, PATIENCE_MS) for each in requests])
    return [
        result for it in replies for each in it.responses for result in each.partition_responses
    ]


async def slow_leader(cluster, **config):
    leader = cluster.machines[0]
    leader.worker.job_ms = (SLOW_MS, SLOW_MS)
    return leader, await cluster.create(
        "zipped", cluster.machines, compression_type="gzip", **config
    )


@story(seeds=[1])
async def test_others_are_served_while_a_batch_is_compressed(world, cluster):
    leader, zipped = await slow_leader(cluster)
    sending = world.spawn(send(cluster, leader, request_for(world, (zipped, large(0)))))
    await world.until(lambda: leader.worker.jobs)

    await cluster.write(zipped, b"small")

    assert not sending.done()
    await sending
    assert await cluster.read(zipped) == [b"small", large(0)]


@story()
async def test_a_connection_keeps_its_order_among_cheap_and_costly_batches(world, cluster):
    leader, zipped = await slow_leader(cluster)
    values = [large(0), b"a", b"b", large(1), large(2), b"c", large(3), b"d"]
    pairs = [[(zipped, value) for value in values[n : n + 2]] for n in range(0, len(values), 2)]

    results = await send(cluster, leader, *(request_for(world, *pair) for pair in pairs))

    assert [result.base_offset for result in results] == list(range(len(values)))
    assert await cluster.read(zipped) == values
    assert leader.worker.jobs == 4


@story(seeds=[1])
async def test_a_batch_gets_the_time_at_which_it_is_appended(world, cluster):
    leader, zipped = await slow_leader(cluster, message_timestamp_type="LogAppendTime")
    sending = world.spawn(send(cluster, leader, request_for(world, (zipped, large(0)))))
    await world.sleep(SLOW_MS / 2)

    (earlier,) = await send(cluster, leader, request_for(world, (zipped, b"small")))
    (later,) = await sending

    assert (earlier.base_offset, later.base_offset) == (0, 1)
    assert earlier.log_append_time_ms < later.log_append_time_ms


@story(seeds=[1])
async def test_a_batch_is_refused_if_its_topic_goes_meanwhile(world, cluster):
    leader, zipped = await slow_leader(cluster)
    leader.worker.job_ms = (5000, 5000)
    sending = world.spawn(send(cluster, leader, request_for(world, (zipped, large(0)))))
    await world.until(lambda: leader.worker.jobs)

    await cluster.admin.delete([zipped])

    assert [result.error_code for result in await sending] == [ErrorCode.UNKNOWN_TOPIC_ID]


@both_protocols
@story(seeds=[1])
async def test_a_transaction_that_ends_meanwhile_is_not_opened_again(world, cluster, bumps):
    leader, zipped = await slow_leader(cluster)
    leader.worker.job_ms = (900, 900)
    producer = await cluster.start_transactor(bumps)
    await write(producer, (zipped, b"aborted"))
    late = world.spawn(producer.produce(zipped, [(None, large(0))]))
    await world.until(lambda: leader.worker.jobs)

    await cluster.start_transactor(bumps)
    assert await stable(cluster, zipped) == []
    assert not late.done()

    assert await late == ErrorCode.INVALID_PRODUCER_EPOCH
    assert await cluster.read(zipped) == [b"aborted"]


@story(brokers=1, seeds=[1])
async def test_few_requests_of_a_crowd_are_copied_at_a_time(world, cluster):
    leader, zipped = await slow_leader(cluster)
    leader.member.frame_copies = FrameCopies(1 << 20)
    values = [large(number, 200_000) for number in range(12)]
    crowd = [world.spawn(send(cluster, leader, request_for(world, (zipped, it)))) for it in values]
    await world.sleep(SLOW_MS / 2)
    assert leader.worker.jobs == 3

    await send(cluster, leader, request_for(world, (zipped, large(-1))))

    assert sum(each.done() for each in crowd) == 3, "a small request has waited for the crowd"
    await asyncio.gather(*crowd)
    assert sorted(await cluster.read(zipped)) == sorted([*values, large(-1)])


@story(brokers=1, seeds=[1])
async def test_a_search_by_time_decompresses_off_the_loop(world, cluster):
    (leader,) = cluster.machines
    zipped = await cluster.create("zipped", [leader])
    await cluster.write(zipped, b"earlier")
    await world.sleep(1000)
    since_ms = world.clock.wall_ms()
    await send(cluster, leader, request_for(world, (zipped, large(0, 300_000)), codec=Codec.GZIP))
    wanted = listing.ListOffsetsPartition(timestamp=since_ms)
    topic = listing.ListOffsetsTopic(name=zipped.topic, partitions=[wanted])

    reply = await cluster.reader.ask_afresh(leader, listing.ListOffsetsRequest(topics=[topic]))

    (found,) = reply.topics[0].partitions
    assert (found.error_code, found.offset, found.timestamp) == (ErrorCode.NONE, 1, since_ms)
    assert leader.worker.jobs == 2
