"""Listing groups, and describing their members and their lag."""

from collections.abc import Iterable, Mapping
from typing import Any

from ottla.cli.actions import require_all
from ottla.cli.groups.flags import GroupFlags, chosen_groups, require_every_coordinator
from ottla.cli.groups.lag import Lag, measure_lags
from ottla.cli.lookups import is_absent
from ottla.cli.output import MISUSED, CommandError, count, say, warn
from ottla.cli.tables import print_json, print_table, report
from ottla.client.admin import Admin, GroupInfo, Partition, unwrap
from ottla.client.admin.outcomes import by_topic

# Scripts cut columns by position, so new columns go last.
_OFFSET_COLUMNS = {
    "Topic": "topic",
    "Partition": "partition",
    "Committed": "committed",
    "End": "end",
    "Lag": "lag",
    "Client": "client_id",
    "Host": "host",
    "Member": "member_id",
    "Deleted unread": "deleted_unread",
}
_MEMBER_HEADINGS = ("Member", "Instance", "Client", "Host", "Partitions")
_STATES = (
    *("stable", "empty", "dead", "preparingrebalance", "completingrebalance"),
    *("assigning", "reconciling"),
)


async def list_groups(admin: Admin, flags: GroupFlags) -> None:
    states = {each.strip().lower() for text in flags.state or () for each in text.split(",")}
    if unknown := states.difference(_STATES):
        raise CommandError(f"--state takes {', '.join(_STATES)}; not {min(unknown)!r}", MISUSED)
    found = {
        name: each
        for name, each in (await admin.list_groups()).items()
        if not states or each.state.lower() in states
    }
    rows = [{"name": name, "type": each.type, "state": each.state} for name, each in found.items()]
    if flags.state is None:
        report(flags.json, list(found), *found)
    elif flags.json:
        print_json(rows)
    else:
        print_table(("Group", "Protocol", "State"), map(dict.values, rows))
    await require_every_coordinator(admin)


async def describe(admin: Admin, flags: GroupFlags) -> None:
    if flags.state:
        raise CommandError("--state takes a value only with --list", MISUSED)
    outcomes = await admin.describe_groups(await chosen_groups(admin, flags))
    if flags.all_groups:  # One may have expired since it was listed.
        outcomes = {name: each for name, each in outcomes.items() if not is_absent(each)}
    require_all(outcomes)
    found = [unwrap(each) for each in outcomes.values()]
    fetched = await admin.committed_offsets(outcomes)
    require_all(fetched)
    committed = {name: unwrap(each) for name, each in fetched.items()}
    lags = await measure_lags(admin, found, committed)
    described = [_details(group, lags[group.name]) for group in found]
    for name, some in lags.items():
        _warn_if_beyond_the_end(name, some)
    if flags.json:
        print_json(described)
    else:
        for group, details in zip(found, described, strict=True):
            _print(group, details, flags)
    if flags.all_groups:
        await require_every_coordinator(admin)


def _warn_if_beyond_the_end(group: str, lags: Mapping[Partition, Lag]) -> None:
    beyond = [
        partition
        for partition, each in lags.items()
        if each.end is not None and (each.committed or 0) > each.end
    ]
    if beyond:
        warn(
            f"group {group!r} has committed beyond the end of {_listed(beyond)}, so its consumers "
            "will skip or repeat records: reset its offsets"
        )


def _details(group: GroupInfo, lags: Mapping[Partition, Lag]) -> dict[str, Any]:
    readers = {each: member for member in group.members for each in member.partitions}
    offsets: list[dict[str, Any]] = []
    for partition, lag in lags.items():
        reader = readers.get(partition)
        offsets.append(
            {
                **partition._asdict(),
                **lag._asdict(),
                "client_id": reader and reader.client_id,
                "host": reader and reader.host,
                "member_id": reader and reader.member_id,
            }
        )
    is_known = all(each.lag is not None for each in lags.values())
    return group._asdict() | {
        "members": [
            each._asdict() | {"partitions": by_topic(each.partitions)} for each in group.members
        ],
        "lag": _total(offsets, "lag") if is_known else None,
        "deleted_unread": _total(offsets, "deleted_unread") if is_known else None,
        "offsets": offsets,
    }


def _total(offsets: Iterable[Mapping[str, Any]], key: str) -> int:
    return sum(each[key] or 0 for each in offsets)


def _print(group: GroupInfo, details: dict[str, Any], flags: GroupFlags) -> None:
    facts = [group.state, f"{group.type} protocol", count(len(group.members), "member")]
    facts += [f"assignor {group.assignor}"] if group.assignor else []
    offsets = details["offsets"]
    facts += [f"lag {_total(offsets, 'lag')}"]
    if unknown := sum(each["lag"] is None for each in offsets):
        facts[-1] = f"lag unknown in {count(unknown, 'partition')}, {facts[-1]} in the rest"
    if deleted := _total(offsets, "deleted_unread"):
        facts += [f"{deleted} deleted unread"]
    say(f"{group.name}: {', '.join(facts)}")
    if flags.members:
        rows = ([*each[:-1], _listed(each.partitions)] for each in group.members)
        print_table(_MEMBER_HEADINGS, rows, indent="  ")
    if flags.offsets or (flags.state is None and not flags.members):
        cells = ([each[key] for key in _OFFSET_COLUMNS.values()] for each in offsets)
        print_table(list(_OFFSET_COLUMNS), cells, indent="  ")
    if flags.state is None:
        say()


def _listed(partitions: Iterable[Partition]) -> str:
    return " ".join(
        f"{topic}:{','.join(map(str, indexes))}" for topic, indexes in by_topic(partitions).items()
    )
