"""Starting, checking and cancelling the moves of partitions."""

from collections.abc import Collection

from ottla.cli.actions import require_all
from ottla.cli.inputs import parse_numbers
from ottla.cli.lookups import all_partitions, member_ids
from ottla.cli.output import CommandError, count, say
from ottla.cli.reassign.brokers import follow_drain
from ottla.cli.reassign.flags import ReassignFlags, chosen_partitions
from ottla.cli.reassign.plan_file import Plan, print_plan, read_plan
from ottla.cli.reassign.progress import follow, paced, survey
from ottla.cli.reassign.throttles import lift_throttle, set_throttle
from ottla.cli.tables import print_json, print_table, report
from ottla.client.admin import ANY_BROKER, Admin, Partition, Reassignment, unwrap
from ottla.protocol.errors import ErrorCode


async def execute(admin: Admin, flags: ReassignFlags) -> None:
    if flags.replicas is None:
        plan = _file_plan(flags)
    else:
        replicas = parse_numbers("--replicas", flags.replicas)
        plan = dict.fromkeys(await chosen_partitions(admin, flags), replicas)
    before = await _check(admin, plan)
    async with paced(admin, flags, _topics(plan)):
        require_all(await admin.reassign(plan))
        await _see_through(admin, flags, before, plan)


async def change_factor(admin: Admin, flags: ReassignFlags) -> None:
    name, factor = flags.topic, flags.replication_factor
    assert name is not None
    assert factor is not None
    before = {each: info.replicas for each, info in (await chosen_partitions(admin, flags)).items()}
    async with paced(admin, flags, [name]):
        unwrap((await admin.change_replication_factors({name: factor}))[name])
        await _see_through(admin, flags, before, dict.fromkeys(before, (ANY_BROKER,) * factor))


async def verify(admin: Admin, flags: ReassignFlags) -> None:
    plan = _file_plan(flags)
    moves = await admin.list_reassignments()
    now = await _replicas(admin, plan)
    rows = [
        {
            **each._asdict(),
            "replicas": now[each],
            "state": "moving" if each in moves else "done" if _fits(now, plan, each) else "differs",
        }
        for each in plan
    ]
    await _lift(admin, flags, plan)
    if flags.json:
        print_json(rows)
    else:
        print_table(("Topic", "Partition", "Replicas", "State"), map(dict.values, rows))
    if unfinished := sum(row["state"] != "done" for row in rows):
        raise CommandError(f"{unfinished} of {count(len(rows), 'partition')} not yet as planned")


async def cancel(admin: Admin, flags: ReassignFlags) -> None:
    chosen: Collection[Partition]
    if flags.reassignment_json_file is not None and flags.partition is None:
        chosen = await _replicas(admin, _file_plan(flags))
    else:
        chosen = await chosen_partitions(admin, flags)
    outcomes = await admin.cancel_reassignments(await _moves_of(admin, chosen))
    outcomes = {
        partition: error
        for partition, error in outcomes.items()
        if error is None or error.code is not ErrorCode.NO_REASSIGNMENT_IN_PROGRESS
    }
    require_all(outcomes)
    await _lift(admin, flags, chosen)
    cancelled = [each._asdict() for each in outcomes]
    report(flags.json, {"cancelled": cancelled}, f"Cancelled {count(len(cancelled), 'move')}.")


async def wait(admin: Admin, flags: ReassignFlags) -> None:
    chosen = await chosen_partitions(admin, flags)
    followed: set[Partition] = set()
    if flags.topic is None:
        for broker in (await admin.describe_brokers()).brokers:
            if broker.draining and not broker.drained:
                followed |= await follow_drain(admin, broker.broker_id)
    while moves := await _moves_of(admin, chosen):
        await follow(admin, moves)
        followed.update(moves)
    await _lift(admin, flags, chosen)
    report(
        flags.json, {"ended": [each._asdict() for each in sorted(followed)]}, "Nothing is moving."
    )


async def throttle(admin: Admin, flags: ReassignFlags) -> None:
    assert flags.throttle is not None
    topics = _topics(await _moves_of(admin, await chosen_partitions(admin, flags)))
    if not topics:
        raise CommandError("nothing is moving, so there is nothing to throttle")
    await set_throttle(admin, topics, flags.throttle)
    report(
        flags.json,
        {"topics": topics, "bytes_per_second": flags.throttle},
        f"Throttled {count(len(topics), 'topic')} to {flags.throttle} bytes a second per broker.",
    )


async def export(admin: Admin, flags: ReassignFlags) -> None:
    moves = await admin.list_reassignments()
    chosen = await chosen_partitions(admin, flags)
    print_plan({p: moves[p].target if p in moves else info.replicas for p, info in chosen.items()})


async def list_moves(admin: Admin, flags: ReassignFlags) -> None:
    moves = await _moves_of(admin, await chosen_partitions(admin, flags))
    copied = (await survey(admin, moves)).copied
    if flags.json:
        print_json([p._asdict() | moves[p]._asdict() | copied[p]._asdict() for p in moves])
    elif moves:
        headings = ("Topic", "Partition", "Replicas", "Adding", "Removing", "Copied")
        print_table(
            headings, ([*each, *moves[each], f"{copied[each].share:.0%}"] for each in moves)
        )
    else:
        say("Nothing is moving.")


def _file_plan(flags: ReassignFlags) -> Plan:
    assert flags.reassignment_json_file is not None
    return read_plan(flags.reassignment_json_file)


def _topics(partitions: Collection[Partition]) -> list[str]:
    return sorted({each.topic for each in partitions})


async def _moves_of(admin: Admin, chosen: Collection[Partition]) -> dict[Partition, Reassignment]:
    return {
        each: move for each, move in (await admin.list_reassignments()).items() if each in chosen
    }


async def _replicas(admin: Admin, partitions: Collection[Partition]) -> Plan:
    existing = await all_partitions(admin)
    if missing := [each for each in partitions if each not in existing]:
        raise CommandError(f"there is no partition {missing[0].partition} of {missing[0].topic!r}")
    return {each: existing[each].replicas for each in partitions}


async def _check(admin: Admin, plan: Plan) -> Plan:
    """The broker judges each partition by itself, so a slip would start half of a plan."""
    known = set(member_ids(await admin.describe_cluster()))
    for partition, replicas in plan.items():
        named = [each for each in replicas if each != ANY_BROKER]
        if unknown := set(named) - known:
            raise CommandError(f"{partition}: there is no broker {min(unknown)}")
        if len(set(named)) < len(named) or not 0 < len(replicas) <= len(known):
            raise CommandError(f"{partition} needs 1 to {len(known)} replicas, each broker once")
    return await _replicas(admin, plan)


def _fits(now: Plan, plan: Plan, partition: Partition) -> bool:
    actual, wanted = now[partition], plan[partition]
    if ANY_BROKER in wanted:
        return len(actual) == len(wanted) and set(wanted) <= {*actual, ANY_BROKER}
    return list(actual) == list(wanted)


async def _see_through(admin: Admin, flags: ReassignFlags, before: Plan, plan: Plan) -> None:
    moves = await _moves_of(admin, plan)
    targets = {**await _replicas(admin, plan), **{each: moves[each].target for each in moves}}
    rows = [{**p._asdict(), "before": before[p], "replicas": targets[p]} for p in plan]
    if not flags.json:
        print_table(("Topic", "Partition", "From", "To"), map(dict.values, rows))
    if not flags.no_wait:
        await follow(admin, plan)
        now = await _replicas(admin, plan)
        if astray := [each for each in plan if not _fits(now, plan, each)]:
            raise CommandError(f"the move of {astray[0]} was cancelled, or replaced by another")
    last_line = "Started. Follow with: ottla reassign --wait" if flags.no_wait else "Done."
    report(flags.json, {"done": not (flags.no_wait and moves), "partitions": rows}, last_line)


async def _lift(admin: Admin, flags: ReassignFlags, partitions: Collection[Partition]) -> None:
    if not flags.preserve_throttles:
        lifted = await lift_throttle(admin, _topics(partitions))
        if lifted and not flags.json:
            say("Lifted the throttle.")
