"""Stories of a quorum that has lost most of its disks, and of the person who recovers it."""

from functools import partial

import pytest

from ottla.controller.recovery.checks import SILENCE_MS
from ottla.log.log import Log
from ottla.log.store import STRAY_SUFFIX
from ottla.protocol.errors import ErrorCode
from ottla.server.membership import Replaced
from tests.harness.simulation import files
from tests.harness.simulation.clients.producer import Producer
from tests.harness.simulation.disk import SimulatedDisk
from tests.harness.simulation.machine import DATA, QUORUM_LOG, Machine
from tests.harness.simulation.network import Cut
from tests.harness.simulation.recovery import (
    NOTICED_MS,
    RECOVERED,
    give_order,
    lose,
    order_file,
    recover,
    restart_with_order,
)
from tests.harness.simulation.story import story as story_for_seeds

story = partial(story_for_seeds, seeds=[1])


async def refusal_of(world, machine):
    return await world.until(lambda: order_file(machine).read().refusal, within_ms=2 * SILENCE_MS)


def strays(machine):
    return {
        path.parent.name.partition(".")[0]: machine.disk.read(path)
        for path in machine.disk.files(DATA)
        if path.parent.name.endswith(STRAY_SUFFIX) and path.suffix == files.SUFFIX
    }


async def replace_file(machine, path, data):
    await machine.disk.attach().replace(path, data)


@pytest.mark.parametrize("survivor_id", range(3))
@story()
async def test_one_survivor_of_three_brings_back_every_record(world, cluster, survivor_id):
    survivor = cluster.machines[survivor_id]
    orders = await cluster.create("orders", on=cluster.machines)
    await cluster.write(orders, b"ordered", b"paid")
    await lose(world, cluster, *cluster.others(survivor))

    await recover(world, cluster, survivor, cluster.others(survivor))
    await cluster.converge()

    assert await cluster.write(orders, b"shipped") == 2
    assert await cluster.read(orders) == [b"ordered", b"paid", b"shipped"]
    assert order_file(survivor).read() is None


@story(seeds=[1, 2])
async def test_new_disks_that_the_last_controller_heard_from_are_still_new(world, cluster):
    survivor = cluster.controller
    lost = cluster.others(survivor)
    orders = await cluster.create("orders", on=cluster.machines)
    await cluster.write(orders, b"paid")
    for machine in lost:
        cluster.wipe(machine)
    await world.until(lambda: len(world.said("Fencing")) == 2)
    for machine in lost:
        machine.start()
    await world.sleep(NOTICED_MS)
    assert world.said("is back on a new disk")  # Written to its log, and never committed.

    await recover(world, cluster, survivor, lost)
    await cluster.converge()

    assert await cluster.read(orders) == [b"paid"]


@story(brokers=2)
async def test_the_second_of_two_brokers_takes_over_from_the_only_voter(world, cluster):
    voter, observer = cluster.machines
    orders = await cluster.create("orders", on=cluster.machines)
    await cluster.write(orders, b"paid")
    await lose(world, cluster, voter)

    await recover(world, cluster, observer, [voter])
    await cluster.converge()

    assert cluster.controller is voter
    assert await cluster.read(orders) == [b"paid"]


@story()
async def test_a_survivor_serves_alone_once_the_lost_have_stayed_silent(world, cluster):
    *lost, survivor = cluster.machines
    orders = await cluster.create("orders", on=cluster.machines)
    await cluster.write(orders, b"paid")
    await lose(world, cluster, *lost)

    await restart_with_order(world, survivor, lost)
    await world.sleep(SILENCE_MS - 1000)
    assert not world.said(RECOVERED)
    await world.until(lambda: cluster.isr(orders) == {survivor})

    assert await cluster.mover.configure_topic("orders", {"min.insync.replicas": 1}) == 0
    assert await cluster.write(orders, b"shipped") == 1


@pytest.mark.full
@pytest.mark.parametrize("fault", [Machine.crash, Machine.lose_power])
@story(seeds=range(4))
async def test_a_crash_at_any_moment_of_a_recovery_is_harmless(world, cluster, fault):
    *lost, survivor = cluster.machines
    orders = await cluster.create("orders", on=cluster.machines)
    await cluster.write(orders, b"paid")
    await lose(world, cluster, *lost)
    for machine in lost:
        machine.start()
    await restart_with_order(world, survivor, lost)

    for lifetime_ms in range(1, 200):
        await world.sleep(lifetime_ms / 2)
        if survivor.ready:
            break
        fault(survivor)
        survivor.start()
    await cluster.converge()

    assert len(survivor.member.quorum.node.log.lineage.recoveries) == 1
    assert not world.said("Not recovering")
    assert await cluster.read(orders) == [b"paid"]


@story()
async def test_metadata_that_is_older_than_the_logs_costs_nothing_that_they_hold(world, cluster):
    *lost, survivor = cluster.machines
    orders = await cluster.create("orders", on=cluster.machines)
    await cluster.write(orders, b"ordered")
    old_metadata = survivor.disk.read(QUORUM_LOG)
    for machine in lost:  # Leader epochs and blocks of producer ids go by.
        await machine.shut_down()
        machine.start()
        await cluster.converge()
    before = cluster.new_client(Producer)
    await world.finish(before.write(orders, b"paid"))
    unheard_of = await cluster.create("unheard", on=cluster.machines)
    await cluster.write(unheard_of, b"precious")
    last_epoch, last_id = cluster.state(orders).leader_epoch, cluster.image.next_producer_id
    await lose(world, cluster, *lost)
    await survivor.shut_down()
    await replace_file(survivor, QUORUM_LOG, old_metadata)
    world.doom(unheard_of)

    await recover(world, cluster, survivor, lost)
    await cluster.converge()

    after = cluster.new_client(Producer)
    assert await world.finish(after.write(orders, b"shipped")) == 2
    assert after.producer_id >= last_id > before.producer_id
    assert cluster.state(orders).leader_epoch > last_epoch
    assert await cluster.read(orders) == [b"ordered", b"paid", b"shipped"]
    assert b"precious" in strays(survivor)["unheard-0"]


@story(brokers=4)
async def test_a_running_survivor_keeps_a_replica_that_had_moved_to_the_lost(world, cluster):
    *lost, survivor, unaware = cluster.machines
    orders = await cluster.create("orders", on=[lost[0], unaware])
    await cluster.write(orders, b"precious")
    cluster.isolate(unaware, how=Cut.RESET)
    await world.until(lambda: not cluster.image.is_live(unaware.node_id))
    assert await cluster.mover.reassign(orders, [0]) == ErrorCode.NONE
    await world.until(lambda: cluster.state(orders).replicas == (0,))
    await world.sleep(NOTICED_MS)
    await lose(world, cluster, *lost)
    world.network.mend()
    unaware.awaited_errors = (Replaced,)

    await recover(world, cluster, survivor, lost)
    assert "Start it again" in str(await world.until(lambda: unaware.refusal))
    unaware.start()
    await world.until(lambda: unaware.ready)

    assert b"precious" in strays(unaware)["orders-0"]
    await world.finish(cluster.admin.delete([orders]))


@story()
async def test_a_partition_that_was_in_sync_only_on_the_lost_waits_for_a_person(world, cluster):
    *lost, survivor = cluster.machines
    orders = await cluster.create("orders", on=cluster.machines)
    await cluster.write(orders, b"ordered")
    survivor.pause()
    await world.until(lambda: survivor not in cluster.isr(orders))
    metadata = lost[0].disk.read(QUORUM_LOG)  # As if it had heard this, and no more.
    await lose(world, cluster, *lost)
    survivor.crash()
    await replace_file(survivor, QUORUM_LOG, metadata)

    await recover(world, cluster, survivor, lost)
    await world.until(lambda: all(machine.ready for machine in cluster.machines))
    await world.sleep(NOTICED_MS)
    assert cluster.leader(orders) is None

    assert await cluster.mover.elect(orders, unclean=True) == ErrorCode.NONE
    assert await cluster.read(orders) == [b"ordered"]


@story()
async def test_a_survivor_that_stopped_first_leads_if_the_order_says_so(world, cluster):
    *lost, survivor = cluster.machines
    orders = await cluster.create("orders", on=cluster.machines)
    await cluster.write(orders, b"paid")
    await survivor.shut_down()
    assert not cluster.state(orders).counts_on(survivor.node_id)
    await lose(world, cluster, *lost)

    await give_order(world, survivor, lost, elect_behind=True)
    cluster.heal()
    await cluster.converge()

    assert await cluster.read(orders) == [b"paid"]


@pytest.mark.parametrize("in_sync", [True, False])
@story()
async def test_a_topic_that_elects_uncleanly_waits_for_a_slow_survivor(
    world, cluster, monkeypatch, in_sync
):
    *lost, survivor = cluster.machines
    orders = await cluster.create(
        "orders", on=cluster.machines, unclean_leader_election_enable="true"
    )
    await cluster.write(orders, b"paid")
    if not in_sync:
        await survivor.shut_down()
    await lose(world, cluster, *lost)
    recover_log = Log.recover

    async def recover_slowly(log, **options):  # An emptied broker has nothing to read.
        if log.folder.exists:
            await survivor.clock.sleep(NOTICED_MS)
        await recover_log(log, **options)

    monkeypatch.setattr(Log, "recover", recover_slowly)
    await recover(world, cluster, survivor, lost)
    await cluster.converge()

    assert await cluster.read(orders) == [b"paid"]


@story()
async def test_a_survivor_keeps_what_it_had_copied_of_a_compacted_log(world, cluster):
    *lost, survivor = cluster.machines
    table = await cluster.create("table", on=[lost[0]], cleanup_policy="compact")
    await world.finish(cluster.producer.write(table, (b"key", b"precious")))
    await cluster.mover.configure_cluster({"follower.replication.throttled.rate": 1})
    await cluster.mover.configure_topic("table", {"follower.replication.throttled.replicas": "*"})
    assert await cluster.mover.reassign(table, [survivor.node_id]) == ErrorCode.NONE
    await world.until(lambda: survivor.replica(table) and survivor.replica(table).log.synced_offset)
    assert not cluster.state(table).counts_on(survivor.node_id)
    world.doom(table)
    await lose(world, cluster, *lost)

    await recover(world, cluster, survivor, lost)
    await world.until(lambda: survivor.ready)
    await world.sleep(NOTICED_MS)

    assert b"precious" in strays(survivor)["table-0"]
    await world.finish(cluster.admin.delete([table]))


@story(brokers=4)
async def test_a_running_survivor_feeds_a_lost_broker_whose_restarts_it_missed(world, cluster):
    controller, follower, survivor, unaware = cluster.machines
    assert cluster.controller is controller
    orders = await cluster.create("orders", on=[unaware, follower])
    await cluster.write(orders, b"paid")
    for machine in (survivor, unaware):
        cluster.sever(controller, machine)
    cluster.sever(follower, survivor)
    for _ in range(2):  # The leader learns each broker epoch from the follower alone.
        follower.crash()
        follower.start()
        await world.sleep(500)
    cluster.isolate(controller, follower, how=Cut.RESET)  # What was held back never arrives.
    await lose(world, cluster, controller, follower)
    world.network.mend()

    await recover(world, cluster, survivor, [controller, follower])
    await cluster.converge()

    assert await cluster.read(orders) == [b"paid"]


@story()
async def test_an_order_is_refused_while_the_quorum_is_alive(world, cluster):
    hasty = cluster.others(cluster.controller)[0]
    hasty.crash()
    await give_order(world, hasty, cluster.others(hasty))
    hasty.start()

    assert "the quorum is alive" in await refusal_of(world, hasty)
    await cluster.converge()
    assert not world.said(RECOVERED)


@story()
async def test_an_order_that_was_forgotten_does_not_strike_later(world, cluster):
    *others, forgetful = cluster.machines
    await give_order(world, forgetful, others)
    await cluster.create("orders", on=cluster.machines)
    for machine in cluster.machines:
        machine.crash()
    forgetful.start()

    assert "has changed since" in await refusal_of(world, forgetful)


@story()
async def test_an_order_is_refused_if_a_lost_broker_starts_on_its_old_disk(world, cluster):
    await world.sleep(NOTICED_MS)
    late, _, survivor = cluster.machines
    for machine in cluster.machines:
        machine.crash()
    await restart_with_order(world, survivor, cluster.others(survivor))
    await world.sleep(SILENCE_MS / 2)
    late.start()

    assert "broker 0 is not lost" in await refusal_of(world, survivor)
    await world.until(lambda: survivor.ready)


@story()
async def test_an_order_that_waits_can_be_withdrawn(world, cluster):
    survivor = cluster.machines[2]
    for machine in cluster.machines:
        machine.crash()
    await restart_with_order(world, survivor, cluster.others(survivor))
    await world.sleep(SILENCE_MS / 2)
    await order_file(survivor).remove()
    await world.sleep(SILENCE_MS)

    assert survivor.member.quorum.node.log.lineage.recoveries == ()


@story(brokers=5)
async def test_of_several_survivors_only_the_newest_recovers_and_the_rest_follow(world, cluster):
    *lost, behind, newest, absent = cluster.machines
    orders = await cluster.create("orders", on=[lost[0], newest, absent])
    await cluster.write(orders, b"paid")
    await behind.shut_down()
    news = await cluster.create("news", on=[lost[1], absent, newest])
    await cluster.write(news, b"fresh")
    await world.sleep(NOTICED_MS)
    absent.crash()
    await lose(world, cluster, *lost)

    await restart_with_order(world, behind, lost)
    assert "broker 3 has newer metadata" in await refusal_of(world, behind)

    await restart_with_order(world, newest, lost)
    await world.sleep(2 * SILENCE_MS)
    assert world.said("Waiting to recover", "broker 4 does not answer")
    assert not world.said(RECOVERED)

    cluster.heal()
    await cluster.converge()
    assert (await cluster.read(orders), await cluster.read(news)) == ([b"paid"], [b"fresh"])


@story(brokers=4)
async def test_the_survivor_with_the_longest_log_leads_whatever_the_metadata_says(world, cluster):
    *lost, short, long = cluster.machines
    orders = await cluster.create("orders", on=[short, long, lost[0]])
    await cluster.write(orders, b"ordered")
    await world.sleep(NOTICED_MS)
    old_metadata = short.disk.read(QUORUM_LOG)
    short.crash()
    await cluster.write(orders, b"paid")
    await lose(world, cluster, *lost)
    long.crash()
    await replace_file(long, QUORUM_LOG, old_metadata)
    # Its old disk's promises went with the file.
    cluster.invariants._accepted.clear()
    long.start()

    await recover(world, cluster, short, lost)
    await cluster.converge()

    assert await cluster.read(orders) == [b"ordered", b"paid"]


@story(brokers=4)
async def test_two_survivors_that_are_both_ordered_make_one_quorum(world, cluster):
    lost, survivors = cluster.machines[:2], cluster.machines[2:]
    await world.sleep(NOTICED_MS)
    await lose(world, cluster, *lost)
    for machine in survivors:
        machine.crash()
        await give_order(world, machine, lost)

    cluster.heal()
    await cluster.converge()

    assert len(world.said(RECOVERED)) == 1


@pytest.mark.parametrize("returning", [1, 2])
@story()
async def test_lost_voters_that_return_with_their_disks_stop_and_keep_them(
    world, cluster, returning
):
    *lost, survivor = cluster.machines
    orders = await cluster.create("orders", on=cluster.machines)
    await cluster.write(orders, b"ordered")
    old_disks = {machine: machine.disk for machine in lost[:returning]}
    for machine in lost:
        cluster.losses.on_wipe(machine, cluster.image)
        machine.crash()
        machine.disk = SimulatedDisk(world.new_random())
    await world.sleep(NOTICED_MS)
    await recover(world, cluster, survivor, lost)
    await cluster.converge()
    await cluster.write(orders, b"paid")

    new_disks = {machine: machine.disk for machine in old_disks}
    for machine, disk in old_disks.items():
        machine.crash()
        machine.disk, machine.awaited_errors = disk, (Replaced,)
    cluster.invariants._newest.clear()  # It would look for new records on the old disks.
    elections = world.counts["controller elections"]
    for machine in old_disks:
        machine.start()
    await world.until(lambda: all(machine.refusal for machine in old_disks))

    assert world.counts["controller elections"] <= elections + (returning == 1)
    for machine, disk in new_disks.items():
        assert "recovered without" in str(machine.refusal)
        assert files.holds_safely(machine.disk, orders, 0, b"ordered")
        machine.disk = disk
    cluster.heal()
    assert await cluster.read(orders) == [b"ordered", b"paid"]


@story()
async def test_a_cluster_can_be_recovered_twice(world, cluster):
    orders = await cluster.create("orders", on=cluster.machines)
    for number, survivor in enumerate(cluster.machines[:2]):
        await cluster.write(orders, b"round %d" % number)
        await lose(world, cluster, *cluster.others(survivor))
        await recover(world, cluster, survivor, cluster.others(survivor))
        await cluster.converge()

    assert await cluster.read(orders) == [b"round 0", b"round 1"]
