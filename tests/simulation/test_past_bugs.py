"""Stories of bugs that Ottla has had. Seeds drift as the code changes, and stories do not."""

from ottla.peers.connection import PeerConnection
from ottla.peers.wire import Hello, Welcome
from ottla.protocol.errors import ErrorCode
from ottla.replication.messages import Position, Positions
from tests.harness.simulation import files
from tests.harness.simulation.clients.producer import Producer
from tests.harness.simulation.network import Cut
from tests.harness.simulation.story import PATIENT, story


@story(brokers=5, settings=PATIENT)
async def test_a_longer_log_is_not_elected_before_it_is_synced(world, cluster):
    leader, eligible = cluster.machines[3:]
    slow = cluster.others(leader, eligible, cluster.controller)[0]
    orders = await cluster.create("orders", on=[leader, eligible, slow])
    await cluster.write(orders, b"ordered")
    cluster.sever(leader, slow)
    await slow.shut_down()
    slow.start()
    await cluster.write(orders, b"paid")
    await eligible.shut_down()
    hasty = cluster.new_client(Producer, acks=1, idempotent=False)
    assert await hasty.offer(leader, orders, b"not committed") == ErrorCode.NONE

    await world.until(lambda: cluster.image.is_live(slow.node_id))
    slow.disk.sync_delay_ms = (3000, 3000)
    world.network.mend()
    await world.until(lambda: slow.replica(orders).log.end_offset == 3)
    leader.crash()
    eligible.start()
    slow.disk.sync_delay_ms = (1, 1)
    await world.until(lambda: cluster.leader(orders) not in (None, leader))
    slow.lose_power()
    slow.start()
    assert (await cluster.read(orders))[:2] == [b"ordered", b"paid"]


@story(settings=PATIENT)
async def test_a_deposed_controller_does_not_say_that_a_new_topic_is_unknown(world, cluster):
    old = cluster.controller
    cluster.isolate(old)
    await world.until(lambda: cluster.controller not in (None, old))
    assert await cluster.admin.try_to_create_at(cluster.controller, "orders") == ErrorCode.NONE
    assert old.member.controller.active
    assert (
        await cluster.admin.try_to_delete_at(old, "orders") != ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    )


@story(brokers=5, settings={"replica.lag.time.max.ms": 20_000})
async def test_a_late_word_from_a_followers_last_life_is_no_acknowledgement(world, cluster):
    leader, follower = cluster.machines[3:]
    stuck = cluster.others(leader, follower, cluster.controller)[0]
    orders = await cluster.create("orders", on=[leader, follower, stuck])
    await cluster.write(orders, b"ordered")
    cluster.sever(leader, stuck)
    assert await cluster.producer.offer(leader, orders, b"paid") == ErrorCode.REQUEST_TIMED_OUT
    # What the follower would say on a new connection, held up in the network.
    hello = Hello(follower.member.peers.identity, leader.node_id)
    position = Position(
        follower.replica(orders).key, 0, end_offset=2, last_epoch=0, cleaned_offset=0
    )
    late = Positions(cluster.image.brokers[follower.node_id].epoch, [position], [])

    cluster.wipe(follower)
    follower.start()
    await world.until(lambda: follower.ready)
    network = world.network.attach("last life", world.loop)
    connection = await PeerConnection.open(network, leader.config.internal_listener.advertised)
    cluster.sever(leader, follower)
    await connection.call(hello, Welcome)
    connection.send(late)
    await world.sleep(100)
    assert (
        leader.replica(orders).leader.followers[follower.node_id].broker_epoch != late.broker_epoch
    )


@story()
async def test_a_controller_that_nobody_can_call_does_not_fence_the_others(world, cluster):
    old, fenced = cluster.controller, []
    world.listeners["brokers fenced"].append(fenced.append)
    for other in cluster.others(old):
        world.network.cut(other.name, old.name, Cut.CALLS)
    await world.until(lambda: old in fenced)
    assert fenced == [old]


@story()
async def test_a_deposed_leader_does_not_say_that_a_batch_is_out_of_order(world, cluster):
    old = cluster.others(cluster.controller)[0]
    orders = await cluster.create("orders", on=[old, *cluster.others(old)])
    await cluster.write(orders, b"ordered")
    cluster.isolate(old)
    await world.until(lambda: cluster.leader(orders) not in (None, old))
    assert await cluster.producer.offer(cluster.leader(orders), orders, b"paid") == ErrorCode.NONE
    assert old.replica(orders).leader is not None
    assert (await cluster.producer.offer(old, orders, b"shipped")).retriable


@story(brokers=1)
async def test_a_power_loss_may_undo_only_some_of_what_retention_removed(world, cluster):
    (machine,) = cluster.machines
    limits = {"internal_segment_bytes": 700, "retention_bytes": 1000}
    orders = await cluster.create("orders", on=[machine], **limits)
    await cluster.write(orders, b"first" * 100)
    await cluster.write(orders, b"second" * 90)
    # As from a plain producer, so that the newest record that the invariants watch expires too.
    hasty = cluster.new_client(Producer, acks=1, idempotent=False)
    kept = [b"third" * 100, b"fourth" * 90]
    directory = machine.disk.find(files.directory_of(orders))
    oldest = files.segments(machine.disk, orders)[0]
    content = machine.disk.find(oldest)
    for value in kept:
        await world.finish(hasty.write(orders, value))
    await world.until(lambda: files.start_offset(machine.disk, orders) == 2)

    machine.crash()
    directory.change({oldest.name: content, f"{oldest.name}.deleted": None})
    directory.sync(directory.mark())
    machine.lose_power()
    assert [int(path.stem) for path in files.segments(machine.disk, orders)] == [0, 2, 3]
    await world.sleep(1000)

    machine.start()
    assert await cluster.read(orders) == kept
    assert [int(path.stem) for path in files.segments(machine.disk, orders)] == [2, 3]
    assert await cluster.write(orders, b"fifth") == 4
