"""Creates and deletes topics, and remembers which must and must not exist."""

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.create_topics import (
    CreatableReplicaAssignment,
    CreatableTopic,
    CreatableTopicConfig,
    CreateTopicsRequest,
)
from ottla.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from ottla.protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicState
from tests.harness.simulation.clients.base import Client, Partition, expect_retriable

TIMEOUT_MS = 1000
HIGH_WATERMARK = -1


class Admin(Client):
    def __init__(self, world, name):
        super().__init__(world, name)
        self.created = []
        self.deleted = []
        self.start_offsets = {}  # By partition: what DeleteRecords has acknowledged.

    async def create(self, name, partitions=1, replicas=-1, on=None, config=None, fewest=None):
        """The topic's partitions, once it exists. `on` lists the brokers of each partition.

        While it is refused, the number of replicas comes down to `fewest`.
        """
        config = config or {}
        if "retention.bytes" in config or "retention.ms" in config:
            self.world.expiring.add(name)
        if "compact" in config.get("cleanup.policy", ""):
            self.world.compacted.add(name)
        if "flush.messages" in config:
            self.world.unsynced.add(name)
        topic = CreatableTopic(
            name=name,
            num_partitions=-1 if on else partitions,
            replication_factor=replicas,
            assignments=[
                CreatableReplicaAssignment(partition_index=index, broker_ids=list(node_ids))
                for index, node_ids in enumerate(on or ())
            ],
            configs=[CreatableTopicConfig(name=key, value=str(v)) for key, v in config.items()],
        )
        while not (created := await self._try_to_create(topic)):
            if fewest is not None:
                topic.replication_factor = max(topic.replication_factor - 1, fewest)
            await self.back_off()
        self.created += created
        self.world.counts["topics created"] += 1
        return created

    async def delete(self, partitions):
        for partition in partitions:
            self.world.doom(partition)
            self.world.recreated.add(partition.topic)
        topic = DeleteTopicState(name=None, topic_id=partitions[0].topic_id)
        request = DeleteTopicsRequest(topics=[topic], timeout_ms=TIMEOUT_MS)
        while True:
            if response := await self.ask_anyone(request):
                code = response.responses[0].error_code
                if code in (ErrorCode.NONE, ErrorCode.UNKNOWN_TOPIC_ID):
                    break
                expect_retriable(code, "DeleteTopics")
            await self.back_off()
        self.deleted += partitions
        self.world.counts["topics deleted"] += 1

    async def try_to_delete_records(self, partition):
        """All that are committed."""
        await self.refresh()
        if (leader := self.leaders.get(partition)) is None or leader.node_id < 0:
            return
        wanted = DeleteRecordsPartition(partition_index=partition.index, offset=HIGH_WATERMARK)
        topic = DeleteRecordsTopic(name=partition.topic, partitions=[wanted])
        request = DeleteRecordsRequest(topics=[topic], timeout_ms=TIMEOUT_MS)
        if (response := await self.ask(leader.node_id, request)) is None:
            return
        if (result := response.topics[0].partitions[0]).error_code:
            expect_retriable(result.error_code, "DeleteRecords")
        else:
            known = self.start_offsets.get(partition, 0)
            self.start_offsets[partition] = max(known, result.low_watermark)
            self.world.note("deletions of records")

    async def try_to_create_at(self, machine, name):
        """Ask one broker once. The error code, or None if no reply came."""
        topic = CreatableTopic(name=name, num_partitions=1, replication_factor=-1)
        request = CreateTopicsRequest(topics=[topic], timeout_ms=TIMEOUT_MS)
        response = await self.ask_afresh(machine, request)
        return response and ErrorCode(response.topics[0].error_code)

    async def try_to_delete_at(self, machine, name):
        request = DeleteTopicsRequest(topics=[DeleteTopicState(name=name)], timeout_ms=TIMEOUT_MS)
        response = await self.ask_afresh(machine, request)
        return response and ErrorCode(response.responses[0].error_code)

    async def _try_to_create(self, topic):
        response = await self.ask_anyone(CreateTopicsRequest(topics=[topic], timeout_ms=TIMEOUT_MS))
        if response is None:
            return None
        result = response.topics[0]
        if not result.error_code:
            return [Partition(topic.name, result.topic_id, n) for n in range(result.num_partitions)]
        if result.error_code == ErrorCode.TOPIC_ALREADY_EXISTS:  # An earlier try got through.
            await self.refresh()
            found = [partition for partition in self.leaders if partition.topic == topic.name]
            return [partition for partition in found if partition not in self.world.doomed]
        if result.error_code != ErrorCode.INVALID_REPLICATION_FACTOR:  # Too few brokers are up.
            expect_retriable(result.error_code, "CreateTopics")
        return None
