"""What compacting a log costs, and how that grows: the broker's own code, in this process."""

import asyncio
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from random import Random

import uvloop

from benchmarks.benchmark import Benchmark, Figure, Run, Sample, Size
from benchmarks.clients import BenchmarkError
from benchmarks.systems import OTTLA, System
from ottla.compaction.cleaner import Cleaner
from ottla.config import BrokerConfig
from ottla.host import Host
from ottla.host.clock import Clock
from ottla.host.files import RealDisk
from ottla.host.sockets import SocketNetwork
from ottla.log.folder import LogId
from ottla.log.log import Log
from ottla.log.store import LogStore
from ottla.protocol.records import build_batch

RECORDS = 5_000_000
RECORDS_PER_BATCH = 150  # 16 KiB, as producers send by default.
KEY_BYTES, VALUE_BYTES = 16, 84
TOPIC = {"cleanup.policy": "compact", "segment.bytes": str(100 << 20)}

COST = Figure("Compaction", "CPU s per million records", limit=2)
GROWTH = Figure("CPU for ten times the records", "times", limit=12)
STALL = Figure("Longest hold of the event loop", "ms")


@contextmanager
def prepare(system: System, size: Size) -> Iterator[Run]:
    yield partial(_run, round(size.scale * RECORDS))


def _run(records: int) -> Iterator[Sample]:
    small_s, _ = uvloop.run(_measure(records // 10))
    large_s, stall_s = uvloop.run(_measure(records))
    yield COST, large_s / records * 1e6
    yield GROWTH, large_s / small_s
    yield STALL, stall_s * 1000


async def _measure(records: int) -> tuple[float, float]:
    """CPU seconds in all, and for the longest turn of the loop."""
    with tempfile.TemporaryDirectory() as directory:
        disk, config = RealDisk(), BrokerConfig.from_properties({"log.dirs": directory})
        host = Host(Clock(), disk, SocketNetwork(), Random(0))
        store = await LogStore.open(host, config)
        log_id = LogId(host.new_uuid(), "table", 0)
        log = await store.open_log(log_id, config.topic_config(TOPIC), essential=False)
        keys = await _fill(log, host, records)
        store.checkpoint_soon(log)
        while log.contents.checkpoint_offset < log.end_offset:
            await asyncio.sleep(0.1)

        started_s, turn_s, stall_s = time.process_time(), time.thread_time(), 0.0
        cleaning = asyncio.create_task(Cleaner(store, host.clock, host.worker).clean(log))
        while not cleaning.done():
            await asyncio.wait([cleaning], timeout=0.001)
            stall_s, turn_s = max(stall_s, time.thread_time() - turn_s), time.thread_time()
        cpu_s = time.process_time() - started_s
        await cleaning

        left = sum(segment.summary.record_count for segment in log.contents.segments)
        await store.close()
        disk.close()
    if left != keys:
        raise BenchmarkError(f"{left} records are left for {keys} keys")
    return cpu_s, stall_s


async def _fill(log: Log, host: Host, records: int) -> int:
    """Keys are drawn at random, so they grow with the data. Returns how many there are."""
    value, used = bytes(VALUE_BYTES), bytearray(records // 2)
    for _ in range(records // RECORDS_PER_BATCH):
        numbers = host.random.choices(range(len(used)), k=RECORDS_PER_BATCH)
        for number in numbers:
            used[number] = 1
        pairs = [(number.to_bytes(KEY_BYTES), value) for number in numbers]
        log.append_as_leader(build_batch(pairs, host.clock.wall_ms()), 0)
        await asyncio.sleep(0)
    await log.sync()
    log.set_high_watermark(log.end_offset)
    log.roll()
    return sum(used)


BENCHMARK = Benchmark("compaction", prepare, runs=3, systems=(OTTLA,))
