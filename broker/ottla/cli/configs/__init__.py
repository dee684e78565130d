"""`ottla configs`."""

import re
from pathlib import Path

from ottla.cli.actions import Action, perform
from ottla.cli.configs import clients, resources
from ottla.cli.configs.flags import Changes, ConfigFlags, Entity, Which, chosen_entity
from ottla.cli.misspelling import warn_if_no_group, warn_if_no_user
from ottla.cli.output import MISUSED, CommandError
from ottla.cli.tables import print_json, print_table, report
from ottla.cli.target import DEFAULT_TARGET, Target
from ottla.client.admin import Admin
from ottla.config.properties import read_properties
from ottla.config.templated import in_kafkas_spelling

# A value with commas stands in brackets.
_ASSIGNMENT = re.compile(r"\s*([^=,\s]+)\s*=\s*(?:\[([^\]]*)\]\s*|([^,\[][^,]*|))(?:,\s*|\Z)")


_NO_FLAGS = ConfigFlags()


def configs(flags: ConfigFlags = _NO_FLAGS, *, target: Target = DEFAULT_TARGET) -> None:
    """Show or change the settings of topics, brokers and groups, and clients' quotas."""
    perform(_ACTIONS, flags, target)


async def _describe(admin: Admin, flags: ConfigFlags) -> None:
    entity = chosen_entity(flags)
    if entity.keys() <= clients.KINDS:
        found = await clients.describe(admin, entity)
    else:
        found = await resources.describe(admin, entity, flags.all_)
    await _warn_if_unknown(admin, entity)
    if flags.json:
        print_json([each._asdict() for each in found])
        return
    rows = [
        [each.label(), key, "(secret)" if key in each.secrets else value, each.sources[key]]
        for each in found
        for key, value in each.config.items()
    ]
    print_table(("Of", "Key", "Value", "Source"), rows)


async def _alter(admin: Admin, flags: ConfigFlags) -> None:
    entity, changes = chosen_entity(flags), _changes(flags)
    if Which.EVERY in entity.values():
        raise CommandError("--alter needs --entity-name or --entity-default", MISUSED)
    await (clients if entity.keys() <= clients.KINDS else resources).alter(admin, entity, changes)
    # Without the values, of which one may be a password.
    deleted = [key for key, value in changes.items() if value is None]
    added = [key for key, value in changes.items() if value is not None]
    lines = [f"Set {key}." for key in added] + [f"Deleted {key}." for key in deleted]
    report(flags.json, {"set": added, "deleted": deleted}, *lines)
    if not all(key.startswith("SCRAM-") for key in changes):  # Those make or end the user.
        await _warn_if_unknown(admin, entity)


async def _warn_if_unknown(admin: Admin, entity: Entity) -> None:
    """A group or a user can have settings before it exists, so the broker takes any name."""
    if isinstance(group := entity.get("group"), str):
        await warn_if_no_group(admin, group)
    if isinstance(user := entity.get("user"), str):
        await warn_if_no_user(admin, user)


def _changes(flags: ConfigFlags) -> Changes:
    added: dict[str, str] = {}
    if flags.add_config_file is not None:
        added = read_properties(Path(flags.add_config_file))
        if not added:
            raise CommandError(f"{flags.add_config_file} has no settings")
    for text in flags.add_config:
        added |= _assignments(text)
    deleted = [key.strip() for text in flags.delete_config for key in text.split(",")]
    if not (added or deleted):
        raise CommandError(
            "--alter needs --add-config, --add-config-file or --delete-config", MISUSED
        )
    if both := added.keys() & deleted:
        raise CommandError(f"{min(both)} cannot be both set and deleted", MISUSED)
    added = in_kafkas_spelling({key: text.strip() for key, text in added.items()})
    return added | dict.fromkeys(deleted)


def _assignments(text: str) -> dict[str, str]:
    found, position = {}, 0
    while position < len(text):
        if not (match := _ASSIGNMENT.match(text, position)):
            raise CommandError(
                "--add-config takes KEY=VALUE,KEY=VALUE, with a value that has commas in "
                "brackets: cleanup.policy=[compact,delete]",
                MISUSED,
            )
        found[match[1]], position = match[2] or match[3] or "", match.end()
    return found


_ENTITY = (
    "--entity-type --entity-name --entity-default --topic --broker --broker-defaults --group "
    "--user --user-defaults --client --client-defaults"
)
_ACTIONS = {
    "--alter": Action(_alter, takes=f"{_ENTITY} --add-config --add-config-file --delete-config"),
    "--describe": Action(_describe, takes=f"{_ENTITY} --all"),
}
