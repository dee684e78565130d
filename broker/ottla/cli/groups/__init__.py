"""`ottla groups`."""

from ottla.cli.actions import Action, perform, require_all
from ottla.cli.groups.flags import (
    GroupFlags,
    chosen_groups,
    chosen_partitions,
    require_every_coordinator,
)
from ottla.cli.groups.reset import RESETS, reset
from ottla.cli.groups.show import describe, list_groups
from ottla.cli.output import MISUSED, CommandError, count
from ottla.cli.tables import report
from ottla.cli.target import DEFAULT_TARGET, Target
from ottla.client.admin import Admin, unwrap

_NO_FLAGS = GroupFlags()


def groups(flags: GroupFlags = _NO_FLAGS, *, target: Target = DEFAULT_TARGET) -> None:
    """List consumer groups, show their lag, reset their offsets or delete them."""
    if flags.execute and flags.dry_run:
        raise CommandError("--dry-run does not go with --execute", MISUSED)
    if flags.export and flags.json:
        raise CommandError("--json does not go with --export", MISUSED)
    perform(_ACTIONS, flags, target)


async def _delete(admin: Admin, flags: GroupFlags) -> None:
    outcomes = await admin.delete_groups(await chosen_groups(admin, flags))
    deleted = [name for name, error in outcomes.items() if error is None]
    report(flags.json, {"deleted": deleted}, *(f"Deleted group {name}." for name in deleted))
    require_all(outcomes)
    if flags.all_groups:
        await require_every_coordinator(admin)


async def _delete_offsets(admin: Admin, flags: GroupFlags) -> None:
    name, *others = flags.group
    if others:
        raise CommandError("--delete-offsets takes one --group", MISUSED)
    chosen = await chosen_partitions(admin, flags)
    committed = unwrap((await admin.committed_offsets([name]))[name])
    outcomes = await admin.delete_offsets(name, chosen)
    # The broker also agrees to delete an offset that is not there.
    deleted = [each for each, error in outcomes.items() if error is None and each in committed]
    if deleted:
        report(
            flags.json,
            {"group": name, "deleted": [each._asdict() for each in deleted]},
            f"Deleted the offsets of group {name} for {count(len(deleted), 'partition')}.",
        )
    require_all(outcomes)
    if untouched := {each.topic for each in chosen} - {each.topic for each in deleted}:
        raise CommandError(f"group {name!r} had no such offsets in topic {min(untouched)!r}")


_GROUPS = "--group|--all-groups"
_ACTIONS = {
    "--reset-offsets": Action(
        reset,
        needs=f"{_GROUPS} {'|'.join(RESETS)} --topic|--all-topics|--from-file",
        takes="--execute --dry-run --export",
    ),
    "--delete-offsets": Action(_delete_offsets, needs="--group --topic"),
    "--delete": Action(_delete, needs=_GROUPS),
    "--describe": Action(describe, needs=_GROUPS, takes="--offsets --members --state --verbose"),
    "--list": Action(list_groups, takes="--state"),
}
