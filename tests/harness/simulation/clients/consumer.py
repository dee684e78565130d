"""A consumer with incremental fetch sessions (KIP-227) and truncation checks (KIP-320)."""

from dataclasses import dataclass, field

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic, ForgottenTopic
from ottla.protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from ottla.protocol.messages.offset_for_leader_epoch import (
    OffsetForLeaderEpochRequest,
    OffsetForLeaderPartition,
    OffsetForLeaderTopic,
)
from ottla.protocol.records import checksum_matches, read_records, split_batches
from tests.harness.simulation.clients.base import Client, expect_retriable

MAX_WAIT_MS = 500
PARTITION_MAX_BYTES = 1 << 20
LATEST, EARLIEST = -1, -2


@dataclass(slots=True)
class Position:
    offset: int = 0
    epoch: int = -1  # Of the last batch read.
    checked_in_epoch: int = -1
    start_offset: int = 0  # Where it went on after retention had overtaken it.
    out_of_range: bool = False
    records: list = field(default_factory=list)


@dataclass(slots=True)
class Session:
    id: int = 0
    epoch: int = 0
    wanted: dict = field(default_factory=dict)  # What the broker has been told.


class Consumer(Client):
    isolation_level = 0

    def __init__(self, world, name):
        super().__init__(world, name)
        self.positions = {}
        self.hurried = False  # A fetch brings one segment, and segments may be tiny.
        self._sessions = {}

    def assign(self, partition, offset=0, epoch=-1):
        self.positions[partition] = Position(offset, epoch)
        self.learn_leader(partition, -1, epoch)
        self.history.seek(self.name, partition, offset)

    async def follow_everything(self, gap_ms):
        self.start_fetching(gap_ms)
        while True:
            await self.refresh()
            for partition in self.leaders:
                if partition not in self.positions and partition.topic not in self.world.compacted:
                    self.assign(partition)
            await self.world.sleep(1500)

    def start_fetching(self, gap_ms):
        async def fetch_forever(node_id):
            while True:
                if not (await self.poll(node_id, MAX_WAIT_MS) and self.hurried):
                    await self.world.sleep(self.random.uniform(1, 2 * gap_ms))

        def begin(node_id):
            if node_id not in fetching:
                fetching[node_id] = self.world.spawn(fetch_forever(node_id))

        fetching = {}
        for node_id in self.world.node_ids:
            begin(node_id)
        self.world.listeners["brokers added"].append(lambda machine: begin(machine.node_id))

    async def read_all(self, partition):
        """Every record from the start of the log to the last that this consumer may see."""
        self.positions.clear()
        self.assign(partition)
        position, end_offset = self.positions[partition], None
        while end_offset is None or position.offset < end_offset:
            leader, offset = self.leaders.get(partition), position.offset
            if leader and leader.node_id >= 0:
                if end_offset is None:
                    # A fetch may tell of a new leader's stale high watermark. This may not.
                    end_offset = await self._list_offset(partition, leader, LATEST)
                await self.poll(leader.node_id, 0)
            if position.offset == offset:
                await self.refresh()
                await self.world.sleep(20)
        return position.records

    async def try_at(self, machine, partition, leader_epoch):
        """The error code for one fetch from the start, at any broker."""
        request = self._request(Session(), {partition: (None, (leader_epoch, 0, -1))}, 0)
        response = await self.ask_afresh(machine, request)
        return ErrorCode(response.responses[0].partitions[0].error_code)

    async def poll(self, node_id, max_wait_ms):
        """Fetch once from one broker. True if all went well."""
        wanted = {}
        for partition, position in list(self.positions.items()):
            leader = self.leaders.get(partition)
            if leader is None or leader.node_id < 0:
                if node_id == self.world.node_ids[0] and partition not in self.world.doomed:
                    self.refresh_soon()
            elif leader.node_id == node_id and await self._prepare(partition, position, leader):
                wanted[partition] = (position, (leader.epoch, position.offset, position.epoch))
        if not wanted:
            return False
        session = self._sessions.pop(node_id, None) or Session()
        response = await self.ask(node_id, self._request(session, wanted, max_wait_ms))
        if response is None or response.error_code:
            if response:
                expect_retriable(response.error_code, "Fetch")
            self.refresh_soon()
            return False
        if response.session_id:
            told = {partition: asked for partition, (_, asked) in wanted.items()}
            self._sessions[node_id] = Session(response.session_id, session.epoch + 1, told)
        by_id = {partition.key: partition for partition in wanted}
        well = True
        for topic in response.responses:
            for data in topic.partitions:
                partition = by_id[topic.topic_id, data.partition_index]
                position, (_, offset, _) = wanted[partition]
                if self.positions.get(partition) is position and position.offset == offset:
                    well &= self._take(partition, position, data)
        if not well:
            self._sessions.pop(node_id, None)
            self.refresh_soon()
        return well

    def _request(self, session, wanted, max_wait_ms):
        changed, forgotten = {}, {}
        for partition, (_, asked) in wanted.items():
            if session.wanted.get(partition) != asked:
                changed.setdefault(partition.topic_id, []).append(
                    FetchPartition(
                        partition=partition.index,
                        current_leader_epoch=asked[0],
                        fetch_offset=asked[1],
                        last_fetched_epoch=asked[2],
                        partition_max_bytes=PARTITION_MAX_BYTES,
                    )
                )
        for partition in session.wanted:
            if partition not in wanted:
                forgotten.setdefault(partition.topic_id, []).append(partition.index)
        return FetchRequest(
            max_wait_ms=max_wait_ms,
            min_bytes=1,
            isolation_level=self.isolation_level,
            session_id=session.id,
            session_epoch=session.epoch,
            topics=[FetchTopic(topic_id=id, partitions=each) for id, each in changed.items()],
            forgotten_topics_data=[
                ForgottenTopic(topic_id=id, partitions=each) for id, each in forgotten.items()
            ],
        )

    def _take(self, partition, position, data):
        if data.error_code == ErrorCode.OFFSET_OUT_OF_RANGE:
            assert partition.topic in self.world.expiring, (
                f"offset {position.offset} of {partition} is out of range"
            )
            position.out_of_range = True
            return False
        if data.error_code:
            expect_retriable(data.error_code, f"a fetch of {partition}")
            return False
        assert not data.diverging_epoch or data.diverging_epoch.end_offset < 0, (
            f"{partition} was truncated below offset {position.offset}, which had been read"
        )
        batches = list(split_batches(data.records))
        for header, batch in batches:
            if not checksum_matches(batch):
                # A range of a file can rot between its check and its sending.
                assert self.world.counts["fault: damage"], f"{partition} served a corrupt batch"
                return False
            assert header.end_offset <= data.high_watermark, "a batch is past the high watermark"
        self._deliver(partition, position, data, batches)
        if batches:
            position.offset, position.epoch = header.end_offset, header.leader_epoch
        return True

    def _deliver(self, partition, position, data, batches):
        records = [
            record
            for header, batch in batches
            if not header.is_control
            for record in read_records(batch)
            if record.offset >= position.offset
        ]
        position.records += records
        for record in records:
            self.history.read(self.name, partition, record.offset, record.value)
        if records:
            self.world.announce("records committed", partition, record.offset, record.value)

    async def _prepare(self, partition, position, leader):
        if position.out_of_range:
            ready = await self._move_to_start(partition, position, leader)
        else:
            # The check goes by name, and a deleted topic's name may have been given to another.
            unchecked = position.epoch >= 0 and position.checked_in_epoch != leader.epoch
            if not unchecked or partition in self.world.doomed:
                return True
            ready = await self._check_for_truncation(partition, position, leader)
        if not ready:
            self.refresh_soon()
        return ready

    async def _list_offset(self, partition, leader, which):
        asked = ListOffsetsPartition(
            partition_index=partition.index, current_leader_epoch=leader.epoch, timestamp=which
        )
        topic = ListOffsetsTopic(name=partition.topic, partitions=[asked])
        request = ListOffsetsRequest(
            replica_id=-1, isolation_level=self.isolation_level, topics=[topic]
        )
        response = await self.ask(leader.node_id, request)
        if response is None or (found := response.topics[0].partitions[0]).error_code:
            return None
        return found.offset

    async def _move_to_start(self, partition, position, leader):
        if (start_offset := await self._list_offset(partition, leader, EARLIEST)) is None:
            return False
        position.out_of_range = False
        if start_offset > position.offset and self.positions.get(partition) is position:
            position.offset = position.start_offset = start_offset
            position.epoch = -1
            self.history.seek(self.name, partition, start_offset)
        return True

    async def _check_for_truncation(self, partition, position, leader):
        offset = position.offset
        asked = OffsetForLeaderPartition(
            partition=partition.index,
            current_leader_epoch=leader.epoch,
            leader_epoch=position.epoch,
        )
        topic = OffsetForLeaderTopic(topic=partition.topic, partitions=[asked])
        request = OffsetForLeaderEpochRequest(replica_id=-1, topics=[topic])
        response = await self.ask(leader.node_id, request)
        if response is None or (found := response.topics[0].partitions[0]).error_code:
            return False
        assert found.end_offset >= offset or partition in self.world.doomed, (
            f"{partition} was truncated to offset {found.end_offset} after {offset} had been read"
        )
        position.checked_in_epoch = leader.epoch
        return True
