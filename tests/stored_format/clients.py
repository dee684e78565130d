"""librdkafka, as both the sample's writer and its tests use it."""

from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from tests.harness.waiting import DEADLINE_S


def results(futures):
    return [future.result(DEADLINE_S) for future in futures.values()]


def read(bootstrap, topic, index=0, isolation="read_committed"):
    settings = {
        "bootstrap.servers": bootstrap,
        "group.id": "unused",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "fetch.wait.max.ms": 10,
        "isolation.level": isolation,
        "check.crcs": True,
    }
    records = []
    with closing(Consumer(settings)) as consumer:
        consumer.list_topics(topic, DEADLINE_S)  # Or it waits half a second to find the leader.
        consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING)])
        while (record := consumer.poll(DEADLINE_S)).error() is None:
            records.append(record)
    assert record.error().code() == KafkaError._PARTITION_EOF, record.error()
    return records
