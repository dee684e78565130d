"""Listing groups, and describing their members and their lag."""

from collections.abc import Iterable, Mapping
from typing import Any

from ottla.cli.actions import require_all
from ottla.cli.groups.flags import GroupFlags, chosen_groups
from ottla.cli.lookups import all_partitions
from ottla.cli.output import MISUSED, CommandError, count, say
from ottla.cli.tables import print_json, print_table, report
from ottla.client.admin import LATEST, Admin, GroupInfo, Partition, unwrap
from ottla.client.admin.outcomes import by_topic
from ottla.protocol.errors import ApiError, ErrorCode

_OFFSET_HEADINGS = ("Topic", "Partition", "Committed", "End", "Lag", "Client", "Host", "Member")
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
    held = {each for group in found for member in group.members for each in member.partitions}
    # After the commits, or a group that keeps up could seem to be ahead of the end.
    ends = await _end_offsets(admin, held.union(*committed.values()))
    described = [_details(group, committed[group.name], ends) for group in found]
    if flags.json:
        print_json(described)
        return
    for group, details in zip(found, described, strict=True):
        _print(group, details, flags)


def is_absent(outcome: GroupInfo | ApiError) -> bool:
    return isinstance(outcome, ApiError) and outcome.code is ErrorCode.GROUP_ID_NOT_FOUND


async def _end_offsets(admin: Admin, partitions: set[Partition]) -> dict[Partition, int]:
    """Those that can be had now. Lag matters most in an outage, so nothing waits for a leader."""
    led = (each for each, info in (await all_partitions(admin)).items() if info.leader is not None)
    ends = await admin.list_offsets(partitions.intersection(led), LATEST)
    return {partition: end for partition, end in ends.items() if isinstance(end, int)}


def _details(
    group: GroupInfo, committed: Mapping[Partition, int], ends: Mapping[Partition, int]
) -> dict[str, Any]:
    readers = {each: member for member in group.members for each in member.partitions}
    offsets: list[dict[str, Any]] = []
    for partition in sorted(committed.keys() | readers.keys()):
        offset, end, reader = committed.get(partition), ends.get(partition), readers.get(partition)
        offsets.append(
            {
                **partition._asdict(),
                "committed": offset,
                "end": end,
                "lag": None if offset is None or end is None else end - offset,
                "client_id": reader and reader.client_id,
                "host": reader and reader.host,
                "member_id": reader and reader.member_id,
            }
        )
    is_known = committed.keys() <= ends.keys()
    return group._asdict() | {
        "members": [
            each._asdict() | {"partitions": by_topic(each.partitions)} for each in group.members
        ],
        "lag": sum(max(each["lag"] or 0, 0) for each in offsets) if is_known else None,
        "offsets": offsets,
    }


def _print(group: GroupInfo, details: dict[str, Any], flags: GroupFlags) -> None:
    facts = [group.state, f"{group.type} protocol", count(len(group.members), "member")]
    facts += [f"assignor {group.assignor}"] if group.assignor else []
    facts += ["lag unknown" if details["lag"] is None else f"lag {details['lag']}"]
    say(f"{group.name}: {', '.join(facts)}")
    if flags.members:
        rows = ([*each[:-1], _listed(each.partitions)] for each in group.members)
        print_table(_MEMBER_HEADINGS, rows, indent="  ")
    if flags.offsets or (flags.state is None and not flags.members):
        print_table(_OFFSET_HEADINGS, map(dict.values, details["offsets"]), indent="  ")
    if flags.state is None:
        say()


def _listed(partitions: Iterable[Partition]) -> str:
    return " ".join(
        f"{topic}:{','.join(map(str, indexes))}" for topic, indexes in by_topic(partitions).items()
    )
