"""Topics and partitions as a test handles them, on top of the wire client."""

import uuid
from dataclasses import dataclass, replace

from ottla.host.network import Address
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages import create_topics, delete_topics, fetch, list_offsets, produce
from ottla.protocol.messages import offset_for_leader_epoch as epochs
from tests.harness.batches import batch, read_batches
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.harness.wire import WireClient

TIMEOUT_MS = int(DEADLINE_S * 1000) // 2
ALL = -1
LATEST = -1
EARLIEST = -2
MIB = 1 << 20


@dataclass
class Partition:
    """A partition and the broker that its requests go to, at first its leader."""

    client: WireClient
    topic_name: str
    topic_id: uuid.UUID
    index: int
    address: Address

    @property
    def connection(self):
        return self.client.at(self.address)

    def describe(self):
        partitions = self.client.describe(self.topic_name, self.address).partitions
        return next(each for each in partitions if each.partition_index == self.index)

    def produce(self, records, version=None, **fields):
        """Send these bytes, and return the partition's part of the reply."""
        response = self.connection.request(produce_request((self, records), **fields), version)
        (topic,) = response.responses
        (partition,) = topic.partition_responses
        return partition

    def append(self, *records, **batch_fields):
        """Write one batch of records or values, which must succeed. Return its first offset."""
        result = self.produce(batch(*records, **batch_fields))
        assert result.error_code == ErrorCode.NONE, result
        return result.base_offset

    def at(self, offset, max_bytes=4 * MIB, **fields):
        """This partition's entry in a `fetch_request`."""
        return self, fetch.FetchPartition(
            partition=self.index, fetch_offset=offset, partition_max_bytes=max_bytes, **fields
        )

    def fetch(self, offset=0, version=None, **fields):
        """Fetch without waiting, and return the partition's part of the reply."""
        response = self.connection.request(fetch_request(self.at(offset, **fields)), version)
        assert response.error_code == ErrorCode.NONE, response
        (partition,) = fetched_partitions(response)
        return partition

    def list_offset(self, timestamp, version=None, *, isolation_level=0, **fields):
        query = list_offsets.ListOffsetsPartition(
            partition_index=self.index, timestamp=timestamp, **fields
        )
        request = list_offsets.ListOffsetsRequest(
            replica_id=-1,
            isolation_level=isolation_level,
            topics=[list_offsets.ListOffsetsTopic(name=self.topic_name, partitions=[query])],
            timeout_ms=TIMEOUT_MS,
        )
        (topic,) = self.connection.request(request, version).topics
        (partition,) = topic.partitions
        return partition

    def end_of_epoch(self, leader_epoch, version=None, **fields):
        query = epochs.OffsetForLeaderPartition(
            partition=self.index, leader_epoch=leader_epoch, **fields
        )
        request = epochs.OffsetForLeaderEpochRequest(
            replica_id=-1,
            topics=[epochs.OffsetForLeaderTopic(topic=self.topic_name, partitions=[query])],
        )
        (topic,) = self.connection.request(request, version).topics
        (partition,) = topic.partitions
        return partition

    def start_offset(self):
        return self._offset(EARLIEST)

    def end_offset(self):
        return self._offset(LATEST)

    def batches(self):
        """Every batch that a consumer can read now."""
        batches, offset, end_offset = [], self.start_offset(), self.end_offset()
        while offset < end_offset:
            result = self.fetch(offset)
            assert result.error_code == ErrorCode.NONE, result
            # As any consumer must, leave out records from before the offset that was asked for.
            batches += [
                replace(each, records=[it for it in each.records if it.offset >= offset])
                for each in read_batches(result.records)
            ]
            offset = batches[-1].last_offset + 1
        return batches

    def records(self):
        return [record for each in self.batches() for record in each.records]

    def values(self):
        return [record.value for record in self.records()]

    def _offset(self, which):
        result = self.list_offset(which)
        assert result.error_code == ErrorCode.NONE, result
        return result.offset


@dataclass
class Topic:
    name: str
    id: uuid.UUID
    partitions: list[Partition]


def fresh_name(prefix="test"):
    """A topic or group name that no other test has, on a cluster that they all share."""
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def creatable(name, partitions=1, replicas=-1, config=None, assignments=None):
    """A topic's entry in CreateTopics. `assignments` lists the replicas of each partition."""
    return create_topics.CreatableTopic(
        name=name,
        num_partitions=-1 if assignments else partitions,
        replication_factor=replicas,
        assignments=[
            create_topics.CreatableReplicaAssignment(partition_index=index, broker_ids=broker_ids)
            for index, broker_ids in enumerate(assignments or ())
        ],
        configs=[
            create_topics.CreatableTopicConfig(name=key, value=str(value))
            for key, value in (config or {}).items()
        ],
    )


def create_topic(client, name=None, **shape):
    """Create a topic of the shape that `creatable` takes, and wait until it serves."""
    name = name or fresh_name()
    request = create_topics.CreateTopicsRequest(
        topics=[creatable(name, **shape)], timeout_ms=TIMEOUT_MS
    )
    (result,) = client.request(request).topics
    assert result.error_code == ErrorCode.NONE, result
    return wait_for_topic(client, name)


def delete_topic(client, name):
    """Delete a topic, and wait until every broker has forgotten it."""
    request = delete_topics.DeleteTopicsRequest(
        topics=[delete_topics.DeleteTopicState(name=name)], timeout_ms=TIMEOUT_MS
    )
    (result,) = client.request(request).responses
    assert result.error_code == ErrorCode.NONE, result
    wait_until_unknown(client, name)


def wait_until_unknown(client, name):
    def forgotten():
        codes = {client.describe(name, address).error_code for address in client.brokers().values()}
        return codes == {ErrorCode.UNKNOWN_TOPIC_OR_PARTITION}

    wait_until(forgotten, f"every broker to forget {name}")


def wait_for_topic(client, name):
    """Wait until the brokers agree on the topic's leaders, and each of those serves."""

    def leaders(view):
        return sorted((each.partition_index, each.leader_id) for each in view.partitions)

    def serving():
        brokers = client.brokers()
        views = [client.describe(name, address) for address in brokers.values()]
        if not views or any(
            each.error_code or leaders(each) != leaders(views[0]) for each in views
        ):
            return None
        if any(leader_id not in brokers for _, leader_id in leaders(views[0])):
            return None
        partitions = [
            Partition(client, name, views[0].topic_id, index, brokers[leader_id])
            for index, leader_id in leaders(views[0])
        ]
        if any(partition.list_offset(LATEST).error_code for partition in partitions):
            return None
        return Topic(name, views[0].topic_id, partitions)

    return wait_until(serving, f"{name} to serve", interval_s=0.01)


def produce_request(*writes, acks=ALL, timeout_ms=TIMEOUT_MS, **fields):
    """A Produce of (partition, bytes) pairs, with both names and ids, so any version sends it."""
    topics = [
        produce.TopicProduceData(
            name=name,
            topic_id=topic_id,
            partition_data=[
                produce.PartitionProduceData(index=partition.index, records=records)
                for partition, records in entries
            ],
        )
        for (name, topic_id), entries in _by_topic(writes).items()
    ]
    return produce.ProduceRequest(acks=acks, timeout_ms=timeout_ms, topic_data=topics, **fields)


def fetch_request(*positions, max_wait_ms=0, min_bytes=1, forget=(), **fields):
    """A Fetch of `Partition.at` positions. `forget` lists partitions to drop from a session."""
    return fetch.FetchRequest(
        max_wait_ms=max_wait_ms,
        min_bytes=min_bytes,
        topics=[
            fetch.FetchTopic(
                topic=name, topic_id=topic_id, partitions=[entry for _, entry in entries]
            )
            for (name, topic_id), entries in _by_topic(positions).items()
        ],
        forgotten_topics_data=[
            fetch.ForgottenTopic(
                topic=each.topic_name, topic_id=each.topic_id, partitions=[each.index]
            )
            for each in forget
        ],
        **fields,
    )


def fetched_partitions(response):
    return [partition for topic in response.responses for partition in topic.partitions]


def _by_topic(pairs):
    topics = {}
    for partition, entry in pairs:
        topics.setdefault((partition.topic_name, partition.topic_id), []).append((partition, entry))
    return topics
