"""What a person does about a lost quorum."""

from uuid import UUID

from ottla.controller.recovery.order import Order, OrderFile
from ottla.raft.storage import read_log
from tests.harness.simulation.machine import DATA, QUORUM_LOG

NOTICED_MS = 3000  # By then no survivor takes a lost broker for the controller.
RECOVERED = "Recovered the quorum"


def order_file(machine):
    return OrderFile(machine.disk.attach(), DATA)


async def give_order(world, machine, lost, elect_behind=False):
    """What `ottla recover` does."""
    _, log = read_log(machine.disk.attach(), QUORUM_LOG.parent)
    order_id = UUID(int=world.random.getrandbits(128))
    order = Order(order_id, tuple(each.node_id for each in lost), log.tip, elect_behind)
    await order_file(machine).write(order)


async def restart_with_order(world, machine, lost, elect_behind=False):
    await machine.shut_down()
    await give_order(world, machine, lost, elect_behind)
    machine.start()


async def lose(world, cluster, *machines):
    for machine in machines:
        cluster.wipe(machine)
    await world.sleep(NOTICED_MS)


async def recover(world, cluster, survivor, lost, elect_behind=False):
    earlier = world.said(RECOVERED)
    await restart_with_order(world, survivor, lost, elect_behind)
    for machine in lost:
        machine.start()
    await world.until(lambda: world.said(RECOVERED) != earlier)
