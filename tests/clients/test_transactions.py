"""Transactions with confluent-kafka and aiokafka, which speak the original protocol."""

import asyncio
from contextlib import closing

import aiokafka
import confluent_kafka
import pytest

from tests.clients.samples import VALUES, settled_values
from tests.harness.groups import Group
from tests.harness.waiting import DEADLINE_S, wait_until


def confluent_producer(bootstrap, transactional_id):
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": bootstrap, "transactional.id": transactional_id}
    )
    producer.list_topics(transactional_id, DEADLINE_S)  # Or it looks only a second later.
    producer.init_transactions(DEADLINE_S)
    return producer


def copy_with_confluent_kafka(bootstrap, source, target, group_id, endings):
    settings = {"group.id": group_id, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    producer = confluent_producer(bootstrap, target)
    with closing(
        confluent_kafka.Consumer({"bootstrap.servers": bootstrap, **settings})
    ) as consumer:
        consumer.subscribe([source])
        for ending in endings:
            message = consumer.poll(DEADLINE_S)
            producer.begin_transaction()
            producer.produce(target, message.value().upper())
            position = confluent_kafka.TopicPartition(source, 0, message.offset() + 1)
            producer.send_offsets_to_transaction([position], consumer.consumer_group_metadata())
            producer.flush(DEADLINE_S)
            getattr(producer, f"{ending}_transaction")(DEADLINE_S)


def copy_with_aiokafka(bootstrap, source, target, group_id, endings):
    async def copy():
        async with (
            aiokafka.AIOKafkaProducer(
                bootstrap_servers=bootstrap, transactional_id=target
            ) as producer,
            aiokafka.AIOKafkaConsumer(
                source,
                bootstrap_servers=bootstrap,
                group_id=group_id,
                auto_offset_reset="earliest",
                enable_auto_commit=False,
                isolation_level="read_committed",
            ) as consumer,
        ):
            for ending in endings:
                message = await consumer.getone()
                await producer.begin_transaction()
                await producer.send_and_wait(target, message.value.upper())
                position = {aiokafka.TopicPartition(source, 0): message.offset + 1}
                await producer.send_offsets_to_transaction(position, group_id)
                await getattr(producer, f"{ending}_transaction")()

    asyncio.run(asyncio.wait_for(copy(), DEADLINE_S))


@pytest.mark.parametrize("copy", [copy_with_confluent_kafka, copy_with_aiokafka])
def test_copy_resumes_after_its_last_commit(copy, bootstrap, client, new_topic, group_id):
    source, target = new_topic(), new_topic()
    source.partitions[0].append(*VALUES)

    copy(bootstrap, source.name, target.name, group_id, ["commit", "commit", "abort"])
    copy(bootstrap, source.name, target.name, group_id, ["commit", "commit"])

    assert settled_values(target.partitions[0]) == [value.upper() for value in VALUES]
    assert target.partitions[0].values().count(b"C") == 2
    group = Group(client, group_id)
    wait_until(lambda: group.offsets(source) == {0: 4}, "the last offset")


def test_confluent_kafka_is_fenced_by_its_successor(bootstrap, partition):
    predecessor = confluent_producer(bootstrap, partition.topic_name)
    predecessor.begin_transaction()
    predecessor.produce(partition.topic_name, b"predecessor")
    predecessor.flush(DEADLINE_S)

    confluent_producer(bootstrap, partition.topic_name)

    with pytest.raises(confluent_kafka.KafkaException, match="_FENCED"):
        predecessor.commit_transaction(DEADLINE_S)
    assert (settled_values(partition), partition.end_offset()) == ([], 2)


def test_aiokafka_is_fenced_by_its_successor(bootstrap, partition):
    def producer():
        return aiokafka.AIOKafkaProducer(
            bootstrap_servers=bootstrap, transactional_id=partition.topic_name
        )

    async def fence():
        async with producer() as predecessor:
            await predecessor.begin_transaction()
            await predecessor.send_and_wait(partition.topic_name, b"predecessor")
            async with producer():
                with pytest.raises(aiokafka.errors.ProducerFenced):
                    await predecessor.commit_transaction()

    asyncio.run(asyncio.wait_for(fence(), DEADLINE_S))
    assert (settled_values(partition), partition.end_offset()) == ([], 2)
