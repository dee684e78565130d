"""Resetting groups' offsets. Every group is planned and checked before the first is changed."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

import msgspec

from ottla.cli.actions import require_all
from ottla.cli.groups.flags import GroupFlags, chosen_groups, chosen_partitions
from ottla.cli.groups.offset_file import Offsets, check_exportable, print_offsets, read_offsets
from ottla.cli.groups.show import is_absent
from ottla.cli.output import MISUSED, CommandError, count, warn
from ottla.cli.tables import print_json, print_table
from ottla.client.admin import EARLIEST, LATEST, Admin, Partition, unwrap
from ottla.config.kinds import require

RESETS = (
    "--to-earliest",
    "--to-latest",
    "--to-current",
    "--to-offset",
    "--shift-by",
    "--to-datetime",
    "--by-duration",
    "--from-file",
)


async def reset(admin: Admin, flags: GroupFlags) -> None:
    time_ms = _time_ms(flags)
    groups = await chosen_groups(admin, flags)
    if flags.export:
        check_exportable(groups)
    if flags.execute:
        await _require_idle(admin, groups)
    fetched = await admin.committed_offsets(groups)
    require_all(fetched)
    before = {group: unwrap(each) for group, each in fetched.items()}
    plans = await _plan(admin, flags, before, time_ms)
    if flags.execute:
        for group, offsets in plans.items():
            outcomes = await admin.commit_offsets(group, offsets)
            require_all({f"{group}, {each}": error for each, error in outcomes.items()})
    _print(flags, before, plans)


def _time_ms(flags: GroupFlags) -> int | None:
    try:
        if flags.to_datetime is not None:
            problem = f"--to-datetime takes 2026-05-01T08:00:00, not {flags.to_datetime!r}"
            # Without the dashes, some counts of milliseconds would pass for a date in the 1700s.
            require(re.match(r"\s*[0-9]{4}-", flags.to_datetime))
            time = datetime.fromisoformat(flags.to_datetime.strip())
            time = time if time.tzinfo else time.replace(tzinfo=UTC)
        elif flags.by_duration is not None:
            problem = f"--by-duration takes PT15M or P1DT12H, not {flags.by_duration!r}"
            duration = msgspec.convert(flags.by_duration.strip(), timedelta)
            require(duration >= timedelta())  # The future would skip every record.
            time = datetime.now(UTC) - duration
        else:
            return None
    except (ValueError, OverflowError, msgspec.ValidationError):
        raise CommandError(problem, MISUSED) from None
    return max(round(time.timestamp() * 1000), 0)  # Below zero, a timestamp has other meanings.


async def _require_idle(admin: Admin, groups: list[str]) -> None:
    for name, outcome in (await admin.describe_groups(groups)).items():
        if not is_absent(outcome) and (members := unwrap(outcome).members):
            raise CommandError(
                f"group {name!r} has {count(len(members), 'member')}: stop its consumers first"
            )


async def _plan(
    admin: Admin, flags: GroupFlags, before: dict[str, Offsets], time_ms: int | None
) -> dict[str, Offsets]:
    listed = None if flags.from_file is None else read_offsets(flags.from_file, list(before))
    scopes: dict[str, Iterable[Partition]]
    if flags.topic:
        scopes = dict.fromkeys(before, await chosen_partitions(admin, flags))
    else:
        scopes = dict(listed or before)
    if not flags.all_groups and (empty := [name for name, scope in scopes.items() if not scope]):
        where = f"in {flags.from_file}" if listed else "yet: name a --topic"
        raise CommandError(f"group {empty[0]!r} has no offsets {where}")
    partitions = sorted(set().union(*scopes.values()))
    starts = await _offsets_at(admin, partitions, EARLIEST)
    ends = await _offsets_at(admin, partitions, LATEST)
    timed = {} if time_ms is None else await _offsets_at(admin, partitions, time_ms)

    def wanted(group: str, partition: Partition) -> int:
        if listed is not None:
            return listed[group][partition]
        if flags.to_offset is not None:
            return flags.to_offset
        if flags.shift_by is not None:
            if partition not in before[group]:
                raise CommandError(f"group {group!r} has no offset for {partition} to shift")
            return before[group][partition] + flags.shift_by
        found = starts if flags.to_earliest else before[group] if flags.to_current else timed
        return found.get(partition, ends[partition])

    asked = {group: {each: wanted(group, each) for each in scopes[group]} for group in scopes}
    if flags.to_current:
        return asked
    plans = {
        group: {each: min(max(offset, starts[each]), ends[each]) for each, offset in some.items()}
        for group, some in asked.items()
    }
    if outside := sum(len(asked[group].items() - plans[group].items()) for group in plans):
        warn(f"{count(outside, 'offset')} outside the log: taking its nearest end instead")
    return plans


async def _offsets_at(admin: Admin, partitions: list[Partition], time_ms: int) -> Offsets:
    outcomes = await admin.list_offsets(partitions, time_ms)
    require_all(outcomes)
    return {each: offset for each, offset in outcomes.items() if isinstance(offset, int)}


def _print(flags: GroupFlags, before: dict[str, Offsets], plans: dict[str, Offsets]) -> None:
    rows = [
        {"group": group, **each._asdict(), "before": before[group].get(each), "offset": offset}
        for group, offsets in plans.items()
        for each, offset in offsets.items()
    ]
    if flags.export:
        print_offsets(plans)
    elif flags.json:
        print_json({"executed": flags.execute, "offsets": rows})
    else:
        headings = ("Group", "Topic", "Partition", "Before", "New offset")
        print_table(headings, map(dict.values, rows))
        if not (flags.execute or flags.dry_run):
            warn("nothing has changed: add --execute to commit these offsets")
