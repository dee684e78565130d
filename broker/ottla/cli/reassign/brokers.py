"""Taking a broker out of the cluster."""

from ottla.cli.lookups import all_partitions, standing_of
from ottla.cli.output import CommandError
from ottla.cli.reassign.flags import ReassignFlags
from ottla.cli.reassign.progress import follow, paced
from ottla.cli.tables import report
from ottla.client.admin import Admin, Partition


async def drain(admin: Admin, flags: ReassignFlags) -> None:
    broker_id = flags.drain
    assert broker_id is not None
    standing_of(await admin.describe_brokers(), broker_id)

    partitions = await _held_by(admin, broker_id)
    async with paced(admin, flags, {each.topic for each in partitions}, undo="--undrain"):
        await admin.drain_broker(broker_id)
        if flags.no_wait:
            line = f"Broker {broker_id} is draining. Follow with: ottla reassign --wait"
        else:
            await follow_drain(admin, broker_id)
            line = (
                f"Broker {broker_id} is drained. Stop it, then: ottla reassign --remove {broker_id}"
            )
    report(flags.json, {"broker": broker_id, "drained": not flags.no_wait}, line)


async def undrain(admin: Admin, flags: ReassignFlags) -> None:
    assert flags.undrain is not None
    standing_of(await admin.describe_brokers(), flags.undrain)
    await admin.undrain_broker(flags.undrain)
    line = f"Broker {flags.undrain} takes replicas again."
    report(flags.json, {"broker": flags.undrain, "draining": False}, line)


async def remove(admin: Admin, flags: ReassignFlags) -> None:
    assert flags.remove is not None
    await admin.unregister_broker(flags.remove)
    report(flags.json, {"broker": flags.remove, "removed": True}, f"Removed broker {flags.remove}.")


async def follow_drain(admin: Admin, broker_id: int) -> set[Partition]:
    """Return what the broker held. The controller moves that in waves, with pauses between."""

    async def remaining() -> set[Partition] | None:
        standing = standing_of(await admin.describe_brokers(), broker_id)
        if not standing.draining:
            raise CommandError(f"broker {broker_id} was undrained meanwhile")
        return None if standing.drained else await _held_by(admin, broker_id)

    partitions = await _held_by(admin, broker_id)
    await follow(admin, partitions, remaining)
    return partitions


async def _held_by(admin: Admin, broker_id: int) -> set[Partition]:
    partitions = await all_partitions(admin)
    return {each for each, info in partitions.items() if broker_id in info.replicas}
