"""Producers: an idempotent one that pipelines and retries, and a plain one that never retries."""

from collections import defaultdict
from dataclasses import dataclass, field

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.init_producer_id import InitProducerIdRequest
from ottla.protocol.messages.produce import PartitionProduceData, ProduceRequest, TopicProduceData
from ottla.protocol.records import build_batch
from tests.harness.simulation.clients.base import REQUEST_TIMEOUT_MS, Client, expect_retriable

ALL = -1
MAX_IN_FLIGHT = 5
LARGE_VALUE_BYTES = 17_000  # Enough for a fetch to be served as a file range.


@dataclass(slots=True)
class Batch:
    partition: object
    writes: list
    data: bytes
    done: bool = False
    sent_to: object = None  # The leader, as the producer knew it.


@dataclass(slots=True)
class Lane:
    """One producer's traffic to one partition."""

    batches: list = field(default_factory=list)  # From the first that is not done.
    next_sequence: int = 0
    established: bool = False
    busy: bool = False


class Producer(Client):
    def __init__(self, world, name, acks=ALL, idempotent=True):
        super().__init__(world, name)
        self.acks = acks
        self.idempotent = idempotent
        self.producer_id = self.producer_epoch = -1
        self.producing = True
        self.large_values_to = None  # The name of a topic.
        self._lanes = defaultdict(Lane)

    @property
    def unfinished(self):
        return [name for name, lane in self._lanes.items() if lane.batches and name in self.leaders]

    async def run(self, gap_ms):
        """Write to every partition in sight, in bursts that are `gap_ms` apart on average."""
        await self.identify()
        while True:
            await self.world.sleep(self.random.uniform(0, 2 * gap_ms))
            idle = [partition for partition in self.leaders if not self._lanes[partition].busy]
            if not self.idempotent:  # A table is known only if the fate of each write is.
                idle = [each for each in idle if each.topic not in self.world.compacted]
            if not self.producing:
                idle = [partition for partition in idle if self._lanes[partition].batches]
            if not self.leaders or self.random.random() < 0.05:
                self.refresh_soon()
            if idle:
                self.world.spawn(self._flush(self._fill(idle)))

    async def write(self, partition, *values):
        """Send one batch until it is acknowledged, and return its offset."""
        await self.identify()
        batch = self.enqueue(partition, values)
        while not batch.done:
            if partition not in self.leaders:
                await self.refresh()
            await self._flush([partition])
            if not batch.done:
                await self.back_off()
        return batch.writes[0].offset

    async def offer(self, machine, partition, value):
        """Like `try_at`, with a new batch."""
        await self.identify()
        return await self.try_at(machine, self.enqueue(partition, [value]))

    async def try_at(self, machine, batch):
        """Send a batch once, to any broker. The error code, or None if no reply came."""
        response = await self.ask_afresh(machine, self._request([batch]))
        if response is None:
            return None
        result = response.responses[0].partition_responses[0]
        if not result.error_code:
            self._acknowledge(batch, result.base_offset)
        return ErrorCode(result.error_code)

    async def identify(self):
        request = InitProducerIdRequest(transactional_id=None)
        while self.idempotent and self.producer_id < 0:
            response = await self.ask_anyone(request)
            if response and not response.error_code:
                assert response.producer_id not in self.world.producer_ids, (
                    "a producer id is reused"
                )
                self.world.producer_ids.add(response.producer_id)
                self.producer_id, self.producer_epoch = (
                    response.producer_id,
                    response.producer_epoch,
                )
            else:
                if response:
                    expect_retriable(response.error_code, "InitProducerId")
                await self.back_off()

    def enqueue(self, partition, values):
        """For a compacted topic, each value is a (key, value) pair."""
        lane = self._lanes[partition]
        if partition.topic in self.world.compacted:
            records = values
            writes = [self.world.outcomes.send_keyed(partition, *record) for record in records]
        else:
            records = [(None, value) for value in values]
            options = {"acks_all": self.acks == ALL, "idempotent": self.idempotent}
            writes = [self.history.send(self.name, partition, each, **options) for each in values]
        data = build_batch(
            records,
            self.world.clock.wall_ms(),
            self.producer_id,
            self.producer_epoch,
            lane.next_sequence if self.idempotent else -1,
        )
        lane.next_sequence += len(values)
        lane.batches.append(Batch(partition, writes, bytes(data)))
        return lane.batches[-1]

    def _fill(self, idle):
        """Add batches for one or two partitions that have the same leader."""
        first, second = self.random.choice(idle), self.random.choice(idle)
        together = first != second and self.leaders[first].node_id == self.leaders[second].node_id
        partitions = [first, second] if together else [first]
        for partition in partitions if self.producing else ():
            lane = self._lanes[partition]
            for _ in range(
                min(
                    self.random.randint(2, MAX_IN_FLIGHT + 2),
                    self._window(partition) - len(lane.batches),
                )
            ):
                self.enqueue(partition, self._values(partition))
        return partitions

    def _window(self, partition):
        # A log that may have forgotten producers takes any sequence from one that it does not know,
        # so there a batch could overtake the first. Kafka's logs do too.
        world = self.world
        forgetful = partition.topic in world.recreated or partition.topic in world.compacted
        return 1 if forgetful and not self._lanes[partition].established else MAX_IN_FLIGHT

    def _values(self, partition):
        if partition.topic in self.world.compacted:
            return self.new_keyed_records()
        return [self._value(partition) for _ in range(self.random.choice((1, 1, 3)))]

    def _value(self, partition):
        value = self.new_value()
        large = partition.topic == self.large_values_to and self.random.random() < 0.05
        return value.ljust(LARGE_VALUE_BYTES, b".") if large else value

    async def _flush(self, partitions):
        lanes = [self._lanes[partition] for partition in partitions]
        if any(lane.busy for lane in lanes):
            return
        for lane in lanes:
            lane.busy = True
        leader = self.leaders.get(partitions[0])
        connection = leader and leader.node_id >= 0 and await self.connection(leader.node_id)
        if not connection or not await self._exchange(connection, lanes):
            self.refresh_soon()
        for lane in lanes:
            while lane.batches and lane.batches[0].done:
                del lane.batches[0]
            lane.busy = False

    async def _exchange(self, connection, lanes):
        """Pipeline what is pending, a batch of each lane in a request. True if all went well."""
        pending = [[batch for batch in lane.batches if not batch.done] for lane in lanes]
        rounds = [
            [batches[depth] for batches in pending if depth < len(batches)]
            for depth in range(max(map(len, pending)))
        ]
        replies = [connection.request(self._request(batches)) for batches in rounds]
        well = True
        for depth, (batches, reply) in enumerate(zip(rounds, replies, strict=True)):
            response = await reply
            results = {
                (topic.topic_id, result.index): result
                for topic in (response.responses if response else ())
                for result in topic.partition_responses
            }
            for batch in batches:
                result = response and results[batch.partition.key]
                well &= self._settle(batch, result, first_in_line=depth == 0)
        return well

    def _request(self, batches):
        topics = {}
        for batch in batches:
            batch.sent_to = self.leaders.get(batch.partition)
            data = PartitionProduceData(index=batch.partition.index, records=batch.data)
            topics.setdefault(batch.partition.topic_id, []).append(data)
        return ProduceRequest(
            transactional_id=None,
            acks=self.acks,
            timeout_ms=REQUEST_TIMEOUT_MS - 200,
            topic_data=[
                TopicProduceData(topic_id=topic_id, partition_data=data)
                for topic_id, data in topics.items()
            ],
        )

    def _settle(self, batch, result, first_in_line):
        if result and not result.error_code:
            self._acknowledge(batch, result.base_offset)
            return True
        batch.done = not self.idempotent
        if result is None:
            return False
        code, hint = result.error_code, result.current_leader
        if first_in_line or code != ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER:
            expect_retriable(code, f"{self.name}'s batch for {batch.partition}")
        if code == ErrorCode.NOT_ENOUGH_REPLICAS and not self.idempotent:
            for write in batch.writes:
                write.refused()
        if hint and hint.leader_id >= 0:
            self.learn_leader(batch.partition, hint.leader_id, hint.leader_epoch)
        return False

    def _acknowledge(self, batch, base_offset):
        batch.done = self._lanes[batch.partition].established = True
        last = batch.writes[-1]
        self.acknowledged(batch.partition, batch.writes, base_offset, by_all=self.acks == ALL)
        if self.acks != ALL:
            self.world.announce(
                "records synced by a leader",
                batch.partition,
                batch.sent_to,
                last.offset,
                last.value,
            )
