"""Each stock client produces, and consumes in a group, with its defaults on three brokers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.clients.samples import append, by_key, end_offsets, messages
from tests.clients.stock import Aiokafka, ConfluentKafka, Java, KafkaPython, Kcat
from tests.harness.batches import Codec
from tests.harness.groups import Group
from tests.harness.topics import fresh_name, wait_for_topic
from tests.harness.waiting import wait_until

CODECS = [codec.name.lower() for codec in Codec]


@pytest.fixture(
    params=[
        pytest.param(ConfluentKafka, id="confluent-kafka"),
        pytest.param(KafkaPython, id="kafka-python"),
        pytest.param(Aiokafka, id="aiokafka"),
        pytest.param(Kcat, id="kcat", marks=pytest.mark.system),
        pytest.param(Java, id="java", marks=pytest.mark.system),
    ]
)
def stock(request):
    return request.param()


def test_produces_with_every_codec_and_consumes_in_a_group(
    stock, bootstrap, client, new_topic, group_id
):
    topic = new_topic(partitions=3)
    sent = [message for codec in CODECS for message in messages(codec, 200)]

    stock.produce(bootstrap, topic.name, sent)
    read = stock.consume(bootstrap, [topic.name], group_id, len(sent))

    assert by_key(read) == by_key(sent)
    assert len({partition.address for partition in topic.partitions}) == 3
    for partition in topic.partitions:
        # A client that thinks the broker too old for a codec may drop it without an error.
        stored = {(each.records[0].headers[0][1], each.codec) for each in partition.batches()}
        assert stored == {(codec.name.lower().encode(), codec) for codec in Codec}
    group = Group(client, group_id)
    assert group.offsets(topic, range(3)) == end_offsets(topic)
    assert group.describe().group_state == "Empty"


def test_resumes_from_committed_offsets_in_batches_that_the_broker_compressed(
    stock, bootstrap, client, new_topic, group_id
):
    group, names, unread = Group(client, group_id), [], []
    for codec in CODECS[1:]:
        topic = new_topic(config={"compression.type": codec})
        written = messages(codec, 300)
        append(topic.partitions[0], written)
        group.commit(topic, {0: 100})
        names.append(topic.name)
        unread += written[100:]

    assert sorted(stock.consume(bootstrap, names, group_id, len(unread))) == sorted(unread)


def test_creates_a_topic_by_producing_to_it(stock, bootstrap, client):
    name, sent = fresh_name(), messages("none", 10)

    stock.produce(bootstrap, name, sent)

    (partition,) = wait_for_topic(client, name).partitions
    wait_until(lambda: partition.end_offset() >= len(sent), "the records to be committed")
    assert partition.values() == [message.value.encode() for message in sent]


def test_different_clients_share_the_partitions_of_one_group(
    bootstrap, client, new_topic, group_id
):
    topic, group = new_topic(partitions=4), Group(client, group_id)
    read = {ConfluentKafka(): [], KafkaPython(): []}
    done = False

    def consume(stock):
        with closing(stock.consumer(bootstrap, [topic.name], group_id)) as consumer:
            while not done:
                read[stock] += stock.poll(consumer)

    def balanced():
        described = group.describe()
        return (described.group_state, len(described.members)) == ("Stable", 2)

    with ThreadPoolExecutor() as threads:
        members = [threads.submit(consume, stock) for stock in read]
        try:
            wait_until(balanced, "both to join")
            sent = messages("none", 4)
            for partition, message in zip(topic.partitions, sent, strict=True):
                append(partition, [message])
            wait_until(lambda: sum(map(len, read.values())) >= 4, "every message")
        finally:
            done = True
            for member in members:
                member.result()

    first, second = read.values()
    assert (len(first), sorted(first + second)) == (2, sorted(sent))
