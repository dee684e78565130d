"""Stories of compaction beside transactions, absent replicas and power loss."""

import pytest

from ottla.protocol.errors import ErrorCode
from tests.harness.simulation import files
from tests.harness.simulation.clients.producer import Producer
from tests.harness.simulation.story import story

EAGER = {"cleanup_policy": "compact", "delete_retention_ms": 10, "max_compaction_lag_ms": 10}
SEVERAL_PASSES_MS = 4000


def keys_on(machine, partition):
    records, _ = files.committed_records(machine.disk, partition)
    return [record.key for record in records]


async def transact(producer, both, key, value, commit=None):
    """Every transaction also writes to a plain topic, where its outcome can be seen."""
    ledger, table = both
    producer.begin()
    assert await producer.write(ledger, producer.new_value()) == ErrorCode.NONE
    assert await producer.write(table, value, key) == ErrorCode.NONE
    if commit is not None:
        assert await producer.end(commit) == ErrorCode.NONE


async def create_both(cluster):
    ledger = await cluster.create("ledger", on=cluster.machines)
    return ledger, await cluster.create("table", on=cluster.machines, **EAGER)


@story(seeds=[1])
async def test_open_and_aborted_records_supersede_nothing(world, cluster):
    _, table = both = await create_both(cluster)
    producer = await cluster.start_transactor(bumps=True)
    await cluster.write(table, (b"price", b"old"))
    await cluster.write(table, (b"price", b"kept"))
    await transact(producer, both, b"price", b"aborted")
    await world.sleep(SEVERAL_PASSES_MS)
    assert await cluster.read_table(table) == {b"price": b"kept"}

    assert await producer.end(commit=False) == ErrorCode.NONE
    await world.until(lambda: all(keys_on(m, table) == [b"price"] for m in cluster.machines))
    assert await cluster.read_committed(table) == [b"kept"]


@story(brokers=1, seeds=[1])
async def test_a_repeat_is_recognised_after_its_records_are_compacted_away(world, cluster):
    (machine,) = cluster.machines
    table = await cluster.create("table", on=[machine], **EAGER)
    await world.finish(cluster.producer.identify())
    batch = cluster.producer.enqueue(table, [(b"price", b"old")])
    assert await cluster.producer.try_at(machine, batch) == ErrorCode.NONE
    await world.finish(cluster.new_client(Producer).write(table, (b"price", b"new")))
    await world.until(lambda: keys_on(machine, table) == [b"price"])
    await machine.shut_down()
    machine.disk.delete(files.directory_of(table) / "recovery.checkpoint")
    machine.start()
    await cluster.converge()
    assert await cluster.producer.try_at(machine, batch) == ErrorCode.NONE
    assert await cluster.read_committed(table) == [b"new"]


@story(seeds=[1])
async def test_a_tombstone_waits_for_a_replica_that_is_away(world, cluster):
    leader, _, away = cluster.machines
    table = await cluster.create("table", on=cluster.machines, **EAGER)
    await cluster.write(table, (b"deleted", b"value"), (b"kept", b"value"))
    await away.shut_down()
    await cluster.write(table, (b"deleted", None))
    await world.sleep(SEVERAL_PASSES_MS)
    assert keys_on(leader, table) == [b"kept", b"deleted"]

    away.start()
    await world.until(lambda: all(keys_on(m, table) == [b"kept"] for m in cluster.machines))


@pytest.mark.parametrize("commit", [False, True])
@story(seeds=[1])
async def test_a_marker_waits_for_a_replica_that_is_away(world, cluster, commit):
    away = cluster.machines[2]
    _, table = both = await create_both(cluster)
    producer = await cluster.start_transactor(bumps=True)
    await transact(producer, both, b"first", b"one")
    await away.shut_down()
    assert await producer.end(commit) == ErrorCode.NONE
    # Had the first marker gone, the replica would take this one for it.
    await transact(producer, both, b"second", b"two", commit=not commit)
    await world.sleep(SEVERAL_PASSES_MS)

    away.start()
    await cluster.converge()
    assert keys_on(away, table) == [b"first" if commit else b"second"]


@pytest.mark.parametrize("syncs", range(6))
@story(brokers=1)
async def test_power_may_fail_at_any_step_of_a_swap(world, cluster, syncs):
    (machine,) = cluster.machines
    table = await cluster.create("table", on=[machine], internal_segment_bytes=300, **EAGER)
    for number in range(9):
        await cluster.write(table, (b"key %d" % (number % 2), b"value %d" % number))
    machine.disk.sync_delay_ms = (100, 100)
    await world.until(lambda: any(path.suffix == ".cleaned" for path in machine.disk.files()))
    await world.sleep(100 * syncs)
    machine.lose_power()
    machine.disk.sync_delay_ms = (1, 1)
    machine.start()
    assert await cluster.read_table(table) == {b"key 0": b"value 8", b"key 1": b"value 7"}
    await world.until(lambda: keys_on(machine, table) == [b"key 1", b"key 0"])
