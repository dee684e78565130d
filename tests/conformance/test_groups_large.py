"""Changes that take more than `max.message.bytes` to store. Kafka refuses each of them."""

from types import SimpleNamespace

import pytest

from ottla.protocol.codec import encode_struct
from ottla.protocol.errors import ErrorCode
from ottla.protocol.hashing import partition_for
from ottla.protocol.messages.consumer_protocol import ConsumerProtocolSubscription
from ottla.protocol.messages.create_topics import CreateTopicsRequest
from ottla.protocol.records import read_records, split_batches
from tests.harness.clusters import kill_all, mend
from tests.harness.groups import Consumer, Member
from tests.harness.topics import TIMEOUT_MS, creatable, create_topic, wait_for_topic
from tests.harness.transactions import Transactor
from tests.harness.waiting import wait_until
from tests.harness.wire import WireClient

pytestmark = pytest.mark.safer

NAMES = [f"company.department.application.topic.{number:04}" for number in range(1000)]
SUBSCRIPTION = b"\0\3" + encode_struct(ConsumerProtocolSubscription(topics=NAMES), 3)
SIZES = [30, pytest.param(300, marks=pytest.mark.system)]


@pytest.fixture(scope="module")
def cluster(shared_cluster):
    with shared_cluster(3, {"log.cleaner.max.compaction.lag.ms": 200}) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with WireClient(cluster.bootstrap) as client:
        yield client


def create_topics(client, names):
    topics = [creatable(name, replicas=1) for name in names]
    created = client.request(CreateTopicsRequest(topics=topics, timeout_ms=TIMEOUT_MS)).topics
    assert {each.error_code for each in created} == {ErrorCode.NONE}
    wait_for_topic(client, names[-1])


def static(group, number):
    member = Member(group, f"m{number}", instance_id=f"i{number}", protocol_type="consumer")
    member.protocols["range"] = SUBSCRIPTION
    return member


def by_id(described):
    return described.group_state, {member.member_id: member for member in described.members}


def is_compacted(group):
    partitions = wait_for_topic(group.client, "__consumer_offsets").partitions
    partition = partitions[partition_for(group.id, len(partitions))]
    keys, offset, end_offset = [], 0, partition.end_offset()
    while offset < end_offset:
        for header, batch in split_batches(partition.fetch(offset).records):
            keys += [each.key for each in read_records(batch) if not header.is_control]
            offset = header.end_offset
    return len(set(keys)) == len(keys) < end_offset


def assert_survives(cluster, group, read):
    """A failover, compaction, and the loss of every process."""
    before, former = read(), group.address
    next(each for each in cluster.brokers if each.address == former).kill()
    group.client.close()
    group.client.bootstrap = [each.address for each in cluster.brokers if each.running]
    group.find_coordinator()
    assert group.address != former
    assert read() == before

    mend(cluster)
    group.client.close()
    wait_until(lambda: is_compacted(group), "compaction")
    kill_all(cluster)
    mend(cluster)
    group.client.close()
    group.find_coordinator()
    assert read() == before


@pytest.mark.parametrize("size", SIZES)
def test_classic_group_forms_and_survives(cluster, client, group, size):
    leader, *_ = group.form(*(static(group, number) for number in range(size)))
    restarted = static(group, 1)
    assert restarted.join().generation_id == leader.generation
    assert len(group.member_ids()) == size

    assert_survives(cluster, group, lambda: by_id(group.describe()))

    restarted.reconnect()
    assert restarted.sync().assignment == b"m1"


@pytest.mark.full
def test_consumer_group_forms_and_survives(cluster, client, group):
    create_topics(client, NAMES)
    members = [Consumer(group, subscribed_topic_names=NAMES) for _ in range(300)]

    group.settle(*members, partitions=len(NAMES))

    assert {len(member.owned) for member in members} == {3, 4}
    assert_survives(cluster, group, lambda: by_id(group.describe_consumers()))


@pytest.mark.parametrize("size", SIZES)
def test_classic_group_becomes_a_consumer_group_and_back(group, size):
    classic = [static(group, number) for number in range(size)]
    group.gather(*classic)
    assert classic[0].sync().error_code == ErrorCode.NONE
    newcomer = Consumer(group, subscribed_topic_names=NAMES)

    newcomer.beat()
    assert len(group.describe_consumers().members) == size + 1

    newcomer.beat(member_epoch=-1)
    assert group.member_ids() == {member.id for member in classic}


def test_offsets_of_a_large_transaction_are_committed_and_deleted(client, group):
    wide, producer = create_topic(client, partitions=300, replicas=1), Transactor(client).start()
    offsets = dict.fromkeys(range(300), 7)

    producer.write_offsets(group, wide, offsets, metadata="x" * 4096)
    producer.commit()

    assert group.offsets(wide, offsets) == offsets
    assert group.delete() == ErrorCode.NONE
    assert group.fetch().topics == []


@pytest.mark.full
def test_transaction_over_thousands_of_topics_commits(start_cluster):
    with WireClient(start_cluster(1).bootstrap) as client:
        names = [str(number).ljust(249, "x") for number in range(4500)]
        create_topics(client, names)
        producer = Transactor(client).start()

        codes = producer.add(*(SimpleNamespace(topic_name=name, index=0) for name in names))

        assert set(codes) == {ErrorCode.NONE}
        assert len(producer.describe().topics) == len(names)
        producer.commit()
