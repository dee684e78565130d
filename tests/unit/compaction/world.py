"""A compacted log on a simulated disk, and what a consumer makes of it."""

from ottla.compaction.cleaner import Cleaner
from ottla.host.disk import FileRange
from ottla.protocol.records import build_batch, read_records, split_batches
from ottla.protocol.records.header import TRANSACTIONAL
from ottla.protocol.records.markers import Marker, build_marker, read_marker
from tests.harness.simulation.worker import SimulatedWorker
from tests.unit.log.world import SMALL_SEGMENTS, World

COMPACTED = SMALL_SEGMENTS | {
    "cleanup.policy": "compact",
    "min.cleanable.dirty.ratio": "0",
    "delete.retention.ms": "10000",
}


class CompactedWorld(World):
    def __init__(self, seed=0, topic=None, settings=None):
        super().__init__(seed, COMPACTED | (topic or {}), settings)
        self.epoch = 0
        self.worker = SimulatedWorker(self.random)
        self.start()

    def put(self, *pairs, producer_id=-1, transactional=False):
        known = self.log.contents.producers.by_id.get(producer_id)
        sequence = known.batches[-1].last_sequence + 1 if known and known.batches else 0
        attributes = TRANSACTIONAL if transactional else 0
        batch = build_batch(pairs, self.clock.wall_ms(), producer_id, 0, sequence, attributes)
        self.store_batch(batch, int(transactional))

    def store_batch(self, batch, transaction_version=0):
        self.call(self.log.append_as_leader, batch, self.epoch, transaction_version)
        self.settle()

    def end(self, producer_id, committed):
        marker = build_marker(Marker(producer_id, 0, committed, 0), self.clock.wall_ms())
        self.call(self.log.append_own, marker, self.epoch)
        self.settle()

    def settle(self):
        self.run(self.log.sync())
        self.log.set_high_watermark(self.log.end_offset)

    def prepare(self, all_cleaned=True):
        """Seal what is written, and have the checkpoint cover it."""
        self.log.roll()
        self.store.checkpoint_soon(self.log)
        self.wait(1100)
        if all_cleaned:
            self.log.all_cleaned_offset = self.log.contents.cleaned.offset
        return Cleaner(self.store, self.clock, self.worker).clean(self.log)

    def compact(self, all_cleaned=True):
        self.run(self.prepare(all_cleaned))

    def copy_from(self, leader, up_to=None):
        while (offset := self.log.end_offset) < (up_to or leader.log.end_offset):
            data = memoryview(leader.read(offset, max_bytes=0))
            self.call(self.log.append_as_follower, data, leader.epoch)
            self.settle()

    def headers(self):
        offset, headers = self.log.start_offset, []
        while offset < self.log.end_offset:
            headers += [header for header, _ in split_batches(self.read(offset))]
            offset = headers[-1].end_offset
        return headers

    def consume(self):
        """(offset, key, value) of each record that `read_committed` gives."""
        offset, records = self.log.start_offset, []
        while offset < self.log.stable_offset:
            data, aborted = self.call(self.log.read_stable, offset, 600, True)
            aborting = set()
            for header, batch in split_batches(data.read() if type(data) is FileRange else data):
                offset = header.end_offset
                while aborted and aborted[0].first_offset < offset:
                    aborting.add(aborted.pop(0).producer_id)
                if header.is_control:
                    if not read_marker(header, batch).committed:
                        aborting.discard(header.producer_id)
                elif not (header.is_transactional and header.producer_id in aborting):
                    records += [(r.offset, r.key, r.value) for r in read_records(batch)]
        return records


def table(records):
    latest = {key: value for _, key, value in records}
    return {key: value for key, value in latest.items() if value is not None}
