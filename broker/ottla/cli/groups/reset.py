"""Resetting groups' offsets. Every group is planned and checked before the first is changed."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

import msgspec

from ottla.cli.actions import require_all
from ottla.cli.groups.flags import (
    GroupFlags,
    chosen_groups,
    chosen_partitions,
    require_every_coordinator,
)
from ottla.cli.groups.offset_file import Offsets, check_exportable, print_offsets, read_offsets
from ottla.cli.lookups import LogRange, is_absent, partitions_of
from ottla.cli.output import MISUSED, CommandError, count, warn
from ottla.cli.tables import print_json, print_table
from ottla.client.admin import EARLIEST, LATEST, Admin, GroupInfo, Partition, unwrap
from ottla.config.kinds import require
from ottla.protocol.errors import ApiError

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
    described = await admin.describe_groups(groups)
    fetched = await admin.committed_offsets(groups)
    require_all(fetched)
    before = {group: unwrap(each) for group, each in fetched.items()}
    new = [name for name, outcome in described.items() if is_absent(outcome)]
    plans = await _plan(admin, flags, before, new, time_ms)
    if flags.export and _exports_groups(flags):
        check_exportable([name for name, plan in plans.items() if plan])
    if flags.execute:
        _require_idle({name: described[name] for name, plan in plans.items() if plan})
    for name in new:
        if plans[name]:
            warn(
                f"there is no group {name!r}: {'this' if flags.execute else '--execute'} creates it"
            )
    outcomes = await _commit(admin, plans) if flags.execute else {}
    _print(flags, before, plans)
    require_all(outcomes)
    if flags.all_groups:
        await require_every_coordinator(admin)


async def _commit(admin: Admin, plans: dict[str, Offsets]) -> dict[str, ApiError | None]:
    """Takes what was refused out of the plans, so that only real changes are shown."""
    outcomes = {}
    for group, offsets in plans.items():
        for partition, error in (await admin.commit_offsets(group, offsets)).items():
            outcomes[f"{group}, {partition}"] = error
            if error is not None:
                del offsets[partition]
    return outcomes


def _exports_groups(flags: GroupFlags) -> bool:
    """Also for all groups while there is one, or its offsets could be restored to another."""
    return len(set(flags.group)) != 1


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


def _require_idle(described: Mapping[str, GroupInfo | ApiError]) -> None:
    for name, outcome in described.items():
        if not is_absent(outcome) and (members := unwrap(outcome).members):
            raise CommandError(
                f"group {name!r} has {count(len(members), 'member')}: stop its consumers first"
            )


async def _scopes(
    admin: Admin, flags: GroupFlags, before: dict[str, Offsets]
) -> dict[str, list[Partition]]:
    """The partitions that --topic or --all-topics chooses for each group."""
    topics = {group: {each.topic for each in offsets} for group, offsets in before.items()}
    if flags.topic:
        chosen = await chosen_partitions(admin, flags)
    else:
        found = await admin.describe_topics(sorted(set().union(*topics.values())))
        chosen = list(partitions_of(found.values()))

    def is_chosen(group: str, partition: Partition) -> bool:
        # Without an offset there is nothing to keep, and a commit at the end would skip records.
        if flags.to_current or (flags.shift_by is not None and flags.all_topics):
            return partition in before[group]
        # Only a group that is named gets a topic that it has never read.
        return partition.topic in topics[group] or bool(flags.topic and flags.group)

    return {group: [each for each in chosen if is_chosen(group, each)] for group in before}


async def _plan(
    admin: Admin, flags: GroupFlags, before: dict[str, Offsets], new: list[str], time_ms: int | None
) -> dict[str, Offsets]:
    listed = None if flags.from_file is None else read_offsets(flags.from_file, list(before))
    scopes = await _scopes(admin, flags, before) if listed is None else listed
    if not flags.all_groups and (empty := [name for name, scope in scopes.items() if not scope]):
        subject = f"group {empty[0]!r} " + ("does not exist and " if empty[0] in new else "")
        where = "there" if flags.topic else "yet: name a --topic"
        raise CommandError(
            f"{subject}has no offsets {f'in {flags.from_file}' if listed else where}"
        )
    partitions = sorted(set().union(*scopes.values()))
    starts = await _offsets_at(admin, partitions, EARLIEST)
    ends = await _offsets_at(admin, partitions, LATEST)
    timed = {} if time_ms is None else await _offsets_at(admin, partitions, time_ms)
    if flags.to_datetime and not timed and (time_ms or 0) > datetime.now(UTC).timestamp() * 1000:
        raise CommandError(
            f"{flags.to_datetime} is in the future, and without a zone a time is UTC: "
            "to skip every record, use --to-latest"
        )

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
    outside = [
        LogRange(each, starts[each], ends[each]).lacks(offset)
        for group, some in asked.items()
        for each, offset in some.items()
        if offset != plans[group][each]
    ]
    if outside:
        others = f", as for {count(len(outside) - 1, 'other offset')}" if outside[1:] else ""
        warn(f"{outside[0]}: taking the nearest end instead{others}")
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
        print_offsets(plans, _exports_groups(flags))
    elif flags.json:
        print_json({"executed": flags.execute, "offsets": rows})
    else:
        headings = ("Group", "Topic", "Partition", "Before", "New offset")
        print_table(headings, map(dict.values, rows))
        if not (flags.execute or flags.dry_run):
            warn("nothing has changed: add --execute to commit these offsets")
