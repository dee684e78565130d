"""Stories of the ways in which replicated logs have lost records or come to differ.

Where the controller must stay out of harm's way, a story has five brokers and puts its partition on
those that do not vote.
"""

import pytest

from ottla.protocol.errors import ErrorCode
from tests.harness.simulation.clients.consumer import Consumer
from tests.harness.simulation.clients.producer import Producer
from tests.harness.simulation.machine import Machine
from tests.harness.simulation.story import PATIENT, story


async def write_with_one_ack(world, cluster, machine, partition, value):
    hasty = cluster.new_client(Producer, acks=1, idempotent=False)
    assert await hasty.offer(machine, partition, value) == ErrorCode.NONE


@pytest.mark.parametrize("fault", [Machine.crash, Machine.lose_power, Machine.pause])
@story()
async def test_an_acknowledged_record_survives_its_leader(world, cluster, fault):
    orders = await cluster.create("orders", on=cluster.machines)
    await cluster.write(orders, b"paid")
    old = cluster.leader(orders)
    fault(old)
    await world.until(lambda: cluster.leader(orders) not in (None, old))
    await cluster.write(orders, b"shipped")
    assert await cluster.read(orders) == [b"paid", b"shipped"]


@story()
async def test_an_acknowledged_record_survives_power_loss_everywhere(world, cluster):
    orders = await cluster.create("orders", on=cluster.machines)
    for number in range(4):
        cluster.machines[number % 3].disk.stall_ms = 200
        await cluster.write(orders, b"order %d" % number)
        for machine in cluster.machines:
            machine.lose_power()
        cluster.heal()
    assert await cluster.read(orders) == [b"order %d" % number for number in range(4)]


@story()
async def test_a_leader_that_is_asked_to_stop_hands_over_first(world, cluster):
    old = cluster.controller
    orders = await cluster.create("orders", on=[old, *cluster.others(old)])
    await old.shut_down()
    assert cluster.leader(orders) not in (None, old)
    assert cluster.controller not in (None, old)


@story(brokers=5)
async def test_a_follower_keeps_what_lies_past_its_high_watermark(world, cluster):
    leader, follower = cluster.machines[3:]
    orders = await cluster.create("orders", on=[leader, follower])
    await cluster.write(orders, b"paid")
    assert follower.replica(orders).log.high_watermark == 0

    cluster.sever(leader, follower)
    follower.crash()
    follower.start()
    await world.until(lambda: follower.replica(orders))
    leader.crash()
    await world.until(lambda: cluster.leader(orders) is follower)
    cluster.heal()
    assert await cluster.read(orders) == [b"paid"]


@story(brokers=5)
async def test_logs_agree_after_two_failovers_in_a_row(world, cluster):
    first, second = cluster.machines[3:]
    orders = await cluster.create("orders", on=[first, second])
    await cluster.write(orders, b"paid")
    cluster.sever(first, second)
    await write_with_one_ack(world, cluster, first, orders, b"on the first alone")
    first.crash()
    await world.until(lambda: second.replica(orders).leader)
    await write_with_one_ack(world, cluster, second, orders, b"on the second alone")
    second.crash()
    first.start()
    await world.until(lambda: first.replica(orders) and first.replica(orders).leader)
    await write_with_one_ack(world, cluster, first, orders, b"on the first again")

    cluster.heal()  # The second's last epoch is one that the first has never seen.
    await cluster.converge()
    first.crash()
    await world.until(lambda: cluster.leader(orders) is second)
    first.start()
    await cluster.write(orders, b"shipped")
    expected = [b"paid", b"on the first alone", b"on the first again", b"shipped"]
    assert await cluster.read(orders) == expected


@story()
async def test_a_request_from_another_epoch_is_refused(world, cluster):
    orders = await cluster.create("orders", on=cluster.machines)
    old = cluster.leader(orders)
    cluster.isolate(old)
    await world.until(lambda: cluster.leader(orders) not in (None, old))
    await cluster.write(orders, b"paid")
    reader, epoch = cluster.new_client(Consumer), cluster.state(orders).leader_epoch
    new = cluster.leader(orders)
    assert await reader.try_at(new, orders, epoch) == ErrorCode.NONE
    assert await reader.try_at(new, orders, epoch - 1) == ErrorCode.FENCED_LEADER_EPOCH
    assert await reader.try_at(old, orders, epoch) == ErrorCode.UNKNOWN_LEADER_EPOCH


@story()
async def test_a_cut_off_leader_does_not_shrink_the_isr_and_carry_on(world, cluster):
    orders = await cluster.create("orders", on=cluster.machines, min_insync_replicas=1)
    old = cluster.leader(orders)
    cluster.isolate(old)
    stranded = cluster.new_client(Producer, idempotent=False)
    for number in range(5):  # Three times as long as a follower may lag.
        code = await stranded.offer(old, orders, b"stranded %d" % number)
        assert code in (ErrorCode.REQUEST_TIMED_OUT, None)
    await cluster.write(orders, b"paid")
    cluster.heal()
    await cluster.converge()
    assert await cluster.read(orders) == [b"paid"]


@story(brokers=5, settings=PATIENT)
async def test_a_proposed_member_counts_before_the_leader_hears_the_outcome(world, cluster):
    leader, follower = cluster.machines[3:]
    orders = await cluster.create("orders", on=[leader, follower], min_insync_replicas=1)
    cluster.sever(leader, follower)
    await cluster.write(orders, b"paid")
    assert cluster.isr(orders) == {leader}

    world.network.cut(cluster.controller.name, leader.name)
    world.network.mend([(leader.name, follower.name), (follower.name, leader.name)])
    await world.until(lambda: follower in cluster.isr(orders))
    cluster.sever(leader, follower)
    assert leader.replica(orders).state.isr == (leader.node_id,)
    assert await cluster.producer.offer(leader, orders, b"shipped") != ErrorCode.NONE


@story(brokers=5, settings=PATIENT)
async def test_a_follower_does_not_join_on_a_new_leaders_stale_high_watermark(world, cluster):
    old, new = cluster.machines[3:]
    behind = cluster.others(old, new, cluster.controller)[0]
    orders = await cluster.create("orders", on=[old, new, behind])
    cluster.sever(old, behind)
    await cluster.write(orders, b"paid")
    behind.disk.sync_delay_ms = (2000, 2000)
    old.crash()
    await world.until(lambda: new.replica(orders).leader)
    assert new.replica(orders).log.high_watermark == 0
    await world.sleep(1000)
    assert cluster.isr(orders) == {new}
    behind.disk.sync_delay_ms = (1, 1)


@story(brokers=5, settings=PATIENT)
async def test_a_late_proposal_does_not_admit_a_broker_that_came_back_empty(world, cluster):
    leader, follower = cluster.machines[3:]
    orders = await cluster.create("orders", on=[leader, follower], min_insync_replicas=1)
    cluster.sever(leader, follower)
    await cluster.write(orders, b"paid")
    world.network.cut(leader.name, cluster.controller.name)
    world.network.mend([(leader.name, follower.name), (follower.name, leader.name)])
    await world.until(lambda: leader.replica(orders).leader.proposal)

    cluster.sever(leader, follower)
    cluster.wipe(follower)
    follower.start()
    await world.until(lambda: follower.member and follower.member.membership.live)
    world.network.mend([(leader.name, cluster.controller.name)])
    await world.until(lambda: not leader.replica(orders).leader.proposal)
    assert cluster.isr(orders) == {leader}


@story(brokers=5)
async def test_the_last_replica_standing_does_not_lead_if_it_may_have_lost_its_tail(world, cluster):
    last, other = cluster.machines[3:]
    orders = await cluster.create("orders", on=[last, other], flush_messages=1000)
    await cluster.write(orders, b"paid")
    await other.shut_down()
    last.lose_power()
    last.start()
    await world.until(lambda: last.member and last.member.membership.live)
    await world.sleep(3000)
    assert cluster.leader(orders) is None

    other.start()
    assert await cluster.read(orders) == [b"paid"]


@story(brokers=5, settings={"replica.lag.time.max.ms": 500})
async def test_a_write_is_not_acknowledged_if_the_isr_shrinks_under_it(world, cluster):
    leader, follower = cluster.machines[3:]
    orders = await cluster.create("orders", on=[leader, follower])
    await cluster.write(orders, b"paid")
    cluster.sever(leader, follower)
    batch = cluster.producer.enqueue(orders, [b"shipped"])
    first_try = await cluster.producer.try_at(leader, batch)
    assert first_try == ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND
    assert await cluster.producer.try_at(leader, batch) == ErrorCode.NOT_ENOUGH_REPLICAS
    assert await cluster.read(orders) == [b"paid"]

    cluster.heal()
    await cluster.write(orders, b"billed")
    assert await cluster.read(orders) == [b"paid", b"shipped", b"billed"]


@story(brokers=5, settings={"replica.lag.time.max.ms": 20_000})
async def test_a_repeated_write_waits_for_its_first_copy_and_fails_with_its_leader(world, cluster):
    leader, follower = cluster.machines[3:]
    orders = await cluster.create("orders", on=[leader, follower])
    await cluster.write(orders, b"paid")
    cluster.sever(leader, follower)
    batch = cluster.producer.enqueue(orders, [b"shipped"])
    for _ in range(2):
        assert await cluster.producer.try_at(leader, batch) == ErrorCode.REQUEST_TIMED_OUT
    waiting = world.spawn(cluster.producer.try_at(leader, batch))
    await world.sleep(100)
    leader.terminate()
    assert await waiting == ErrorCode.NOT_LEADER_OR_FOLLOWER
    await world.until(lambda: not leader.running)


@pytest.mark.parametrize("unclean", [False, True])
@story(brokers=5)
async def test_a_replica_that_fell_behind_leads_only_if_the_topic_says_so(world, cluster, unclean):
    leader, behind = cluster.machines[3:]
    config = {"unclean_leader_election_enable": "true"} if unclean else {}
    orders = await cluster.create("orders", on=[leader, behind], min_insync_replicas=1, **config)
    await behind.shut_down()
    await write_with_one_ack(world, cluster, leader, orders, b"paid")
    leader.crash()
    behind.start()
    await world.sleep(4000)
    assert cluster.leader(orders) is (behind if unclean else None)
    leader.start()
    await cluster.converge()
    await cluster.write(orders, b"shipped")
    assert await cluster.read(orders) == ([] if unclean else [b"paid"]) + [b"shipped"]


@story()
async def test_an_emptied_leader_is_refilled_and_does_not_lead_meanwhile(world, cluster):
    orders = await cluster.create("orders", on=cluster.machines)
    await cluster.write(orders, b"paid")
    emptied = cluster.leader(orders)
    cluster.wipe(emptied)
    emptied.start()
    await world.until(lambda: emptied.ready)
    assert cluster.leader(orders) is not emptied
    assert await cluster.read(orders) == [b"paid"]


@story()
async def test_a_recreated_topic_does_not_inherit_the_files_of_the_old(world, cluster):
    away = cluster.machines[2]
    old = await cluster.create("orders", on=cluster.machines)
    await cluster.write(old, b"of the old topic")
    away.lose_power()
    await world.finish(cluster.admin.delete([old]))
    new = await cluster.create("orders", on=cluster.machines)
    await cluster.write(new, b"of the new topic")
    away.start()
    await cluster.converge()
    for machine in cluster.others(away):
        await machine.shut_down()
        machine.start()
        await cluster.converge()
    assert await cluster.read(new) == [b"of the new topic"]


@story(settings=PATIENT, seeds=(1,))
async def test_writes_that_wait_for_a_stuck_follower_are_limited(world, cluster, monkeypatch):
    monkeypatch.setattr("ottla.replication.leader.MAX_AWAITING_COMMIT", 2)
    leader, _, stuck = cluster.machines
    orders = await cluster.create("orders", on=cluster.machines)
    stuck.pause()
    offers = []
    for value in b"first", b"second", b"third":
        offers.append(
            world.spawn(cluster.new_client(Producer, idempotent=False).offer(leader, orders, value))
        )
        await world.sleep(100)
    assert [offer.done() for offer in offers] == [True, False, False]
    stuck.resume()
    codes = [await offer for offer in offers]
    assert codes == [ErrorCode.REQUEST_TIMED_OUT, ErrorCode.NONE, ErrorCode.NONE]
