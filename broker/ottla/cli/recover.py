"""`ottla recover`. It reads a data directory and leaves an order there, for the broker."""

import asyncio
import re
from contextlib import closing
from pathlib import Path
from uuid import uuid4

from ottla.cli.output import MISUSED, CommandError, count, say
from ottla.controller.recovery.order import Order, OrderFile
from ottla.controller.recovery.plan import Plan, RecoveryRefused, latest_image, unknown_replicas
from ottla.host.disk import Disk
from ottla.host.files import RealDisk
from ottla.log.directory import is_in_use
from ottla.log.identity import METADATA_DIRECTORY, DataDirectoryError, stored_identity
from ottla.raft.log import RaftLog
from ottla.raft.messages import Replica
from ottla.raft.storage import MetadataLogError, read_log


def recover(
    directory: Path,
    /,
    *,
    lost: str | None = None,
    elect_behind: bool = False,
    accept_data_loss: bool = False,
    while_running: bool = False,
    cancel: bool = False,
) -> None:
    """Bring back a cluster that has lost the disks of most of its voters for good.

    Args:
        directory: The data directory of a broker that has kept its disk.
        lost: Every broker whose disk is gone, as in 0,1. By itself it only shows what would happen.
        elect_behind: Where no survivor was in sync, go on from the longest log that survives.
        accept_data_loss: Leave the order, which the broker carries out when it next starts.
        while_running: Leave it although the broker is running, as in a pod. Then restart it.
        cancel: Withdraw an order that has not been carried out.
    """
    if cancel and (lost is not None or elect_behind or accept_data_loss or while_running):
        raise CommandError("--cancel goes with no other flag", MISUSED)
    if lost is None and (elect_behind or accept_data_loss or while_running):
        raise CommandError("a recovery needs --lost, as in --lost 0,1", MISUSED)
    if lost is not None and not re.fullmatch(r"[0-9]{1,10}(,[0-9]{1,10})*", lost):
        raise CommandError(f"--lost takes broker ids, as in 0,1, and not {lost!r}", MISUSED)

    async def run() -> None:
        with closing(RealDisk()) as disk:
            if cancel:
                await _cancel(OrderFile(disk, directory))
                return
            me, log = _describe(disk, directory)
            if lost is None:
                return
            plan = Plan(me, log, [int(each) for each in lost.split(",")], elect_behind)
            _explain(disk, directory, plan)
            if accept_data_loss:
                await _order(disk, directory, plan, while_running)
            else:
                say("Nothing was changed. To go ahead, add --accept-data-loss.")

    try:
        asyncio.run(run())
    except (DataDirectoryError, MetadataLogError, RecoveryRefused) as error:
        raise CommandError(str(error)) from None


def _describe(disk: Disk, directory: Path) -> tuple[Replica, RaftLog]:
    if (identity := stored_identity(disk, directory)) is None or identity.cluster_id is None:
        raise CommandError(f"{directory} holds no data of a cluster: give a survivor's log.dirs")
    _, log = read_log(disk, directory / METADATA_DIRECTORY)
    image, (epoch, index) = latest_image(log), log.tip
    say(f"This is broker {identity.node_id} of cluster {identity.cluster_id}.")
    say(f"Its metadata ends in epoch {epoch}, at entry {index}.")
    say(f"Brokers: {_ids(image.members)}. Voters: {_ids([each.node_id for each in log.voting])}.")
    if (order := OrderFile(disk, directory).read()) is not None:
        fate = f"was refused: {order.refusal}" if order.refusal else "waits to be carried out"
        say(f"An order to recover without {_ids(list(order.lost))} {fate}.")
    return Replica(identity.node_id, identity.disk_id), log


def _explain(disk: Disk, directory: Path, plan: Plan) -> None:
    whole, behind, gone = 0, list[str](), list[str]()
    for topic in plan.image.topics.values():
        for index, state in enumerate(topic.partitions):
            if plan.is_in_sync(state):
                whole += 1
            else:
                (behind if plan.copies(state) else gone).append(f"{topic.name}-{index}")
    unknown = [str(each) for each in unknown_replicas(disk, directory, plan.me.node_id, plan.image)]
    say()
    say(f"Lost: {_ids(plan.lost)}. Their old disks can never rejoin.")
    say(f"Surviving: {_ids(plan.survivors)}. Each must be running when the order is carried out.")
    say()
    say(f"In sync on a survivor, as far as this broker knows: {count(whole, 'partition')}")
    fate = "to go on from there" if plan.elect_behind else "offline unless you add --elect-behind"
    _list(f"Not in sync on any survivor, and {fate}", behind)
    _list("On no survivor, and empty after an unclean election", gone)
    _list("Here but not in the metadata, and to be kept as *-stray", unknown)
    say()
    say("Whatever reached only the lost brokers is lost: records, committed offsets, and changes")
    say("of topics, settings, users and ACLs. A user or ACL that was removed last may be back.")
    say()


async def _order(disk: Disk, directory: Path, plan: Plan, while_running: bool) -> None:
    if not while_running and is_in_use(disk, directory):
        raise CommandError(f"{directory} is in use: stop its broker first, or add --while-running")
    order = Order(uuid4(), tuple(plan.lost), plan.log.tip, plan.elect_behind)
    await OrderFile(disk, directory).write(order)
    say(f"Ordered. Broker {plan.me.node_id} checks and carries this out when it next starts.")


async def _cancel(file: OrderFile) -> None:
    if file.read() is None:
        raise CommandError("there is no order to withdraw")
    await file.remove()
    say("The order is withdrawn.")


def _list(heading: str, partitions: list[str]) -> None:
    if partitions:
        say(f"{heading}: {count(len(partitions), 'partition')}")
        for name in partitions:
            say(f"  {name}")


def _ids(node_ids: list[int]) -> str:
    return ",".join(map(str, sorted(node_ids)))
