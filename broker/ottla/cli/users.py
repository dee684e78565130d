"""`ottla users`."""

import getpass
import signal
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Parameter

from ottla.cli.acls import acl_fields, print_acls
from ottla.cli.actions import Action, Flags, Name, perform, whole
from ottla.cli.inputs import STANDARD_INPUT, read_text
from ottla.cli.output import CommandError, count, say, warn
from ottla.cli.tables import print_json, print_table, report
from ottla.cli.target import DEFAULT_TARGET, Target
from ottla.client.admin import Acl, AclFilter, Admin, Credential, Mechanism, unwrap, user_entity
from ottla.client.admin.users import DEFAULT_ITERATIONS
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.scram import MAX_ITERATIONS, MIN_ITERATIONS


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class UserFlags(Flags):
    list_: bool = False
    """Show the users that have a password. This is the default."""
    describe: bool = False
    """Show a user's mechanisms, quotas and ACLs."""
    create: bool = False
    """Create a user. The password is asked for, or read from standard input."""
    alter: bool = False
    """Give a user a new password."""
    delete: bool = False
    """Delete a user's password, which also ends its sessions."""
    user: Name = None
    """The name that the user logs in with."""
    password_file: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """Read the password from this file."""
    mechanism: tuple[Literal["SCRAM-SHA-256", "SCRAM-SHA-512"], ...] = ()
    """What the user is to log in with. Left out: both, or those that it has."""
    iterations: Annotated[int | None, whole(MIN_ITERATIONS, MAX_ITERATIONS)] = None
    """How often the password is hashed. Left out: 4096, or as before."""
    if_not_exists: bool = False
    """With --create, succeed and change nothing if the user is there already."""
    if_exists: bool = False
    """With --delete, succeed if there is no such user."""


_NO_FLAGS = UserFlags()


def users(flags: UserFlags = _NO_FLAGS, *, target: Target = DEFAULT_TARGET) -> None:
    """List, create and delete the users that log in with SCRAM, and change their passwords."""
    perform(_ACTIONS, flags, target)


def format_quota(value: float) -> str:
    return str(value).removesuffix(".0")


async def _list(admin: Admin, flags: UserFlags) -> None:
    found = {name: _by_name(each) for name, each in (await admin.describe_users()).items()}
    if flags.json:
        print_json([{"name": name, "mechanisms": each} for name, each in found.items()])
    else:
        print_table(("User", "Mechanisms"), ([name, list(each)] for name, each in found.items()))


async def _describe(admin: Admin, flags: UserFlags) -> None:
    name, had = await _find(admin, flags)
    quotas = (await admin.describe_quotas()).get(user_entity(name), {})
    acls = await _acls_of(admin, name)
    if not (had or quotas or acls):  # One with a certificate has no password.
        raise _no_such_user(name)
    if flags.json:
        rules = list(map(acl_fields, acls))
        print_json({"name": name, "mechanisms": _by_name(had), "quotas": quotas, "acls": rules})
        return
    say(f"{name}: {', '.join(_by_name(had)) or 'no password'}, {count(len(acls), 'ACL')}")
    for key, value in quotas.items():
        say(f"  {key}={format_quota(value)}")
    if acls:
        print_acls(acls, indent="  ")


async def _create(admin: Admin, flags: UserFlags) -> None:
    name, had = await _find(admin, flags)
    if had and not flags.if_not_exists:
        raise CommandError(f"there is a user {name!r} already: --alter changes its password")
    if not had:
        await _set_password(admin, flags, name, had)
    _report(flags, "created", not had)


async def _alter(admin: Admin, flags: UserFlags) -> None:
    name, had = await _find(admin, flags)
    if not had:
        raise _no_such_user(name)
    await _set_password(admin, flags, name, had)
    _report(flags, "altered", True)


async def _delete(admin: Admin, flags: UserFlags) -> None:
    name, had = await _find(admin, flags)
    if not had and not flags.if_exists:
        raise _no_such_user(name)
    # First, since users may delete themselves.
    acls = await _acls_of(admin, name)
    own = _logged_in_by(admin, name, had)
    await _delete_credentials(admin, name, had.keys() - own)
    try:
        await _delete_credentials(admin, name, own)
    except ApiError as error:
        # The broker hangs up on a deleted user before it replies, and then refuses it.
        if error.code != ErrorCode.SASL_AUTHENTICATION_FAILED:
            raise
    _report(flags, "deleted", bool(had))
    if had and acls:
        warn(f"a new user of that name would get its {count(len(acls), 'ACL')}: see ottla acls")


async def _acls_of(admin: Admin, name: str) -> list[Acl]:
    """Users can be made before any listener asks for a login, and there are no ACLs until then."""
    try:
        return await admin.describe_acls(AclFilter(principal=f"User:{name}"))
    except ApiError as error:
        if error.code is not ErrorCode.SECURITY_DISABLED:
            raise
        return []


def _logged_in_by(admin: Admin, name: str, had: Collection[Mechanism]) -> set[Mechanism]:
    """The credential of that user which this command depends on, if any."""
    if admin.login is None or admin.login.user != name or not had:
        return set()
    # PLAIN is checked against the strongest.
    return {each for each in had if each.sasl_name == admin.login.mechanism} or {max(had)}


async def _find(admin: Admin, flags: UserFlags) -> tuple[str, dict[Mechanism, int]]:
    assert flags.user is not None
    name = flags.user.removeprefix("User:")
    return name, (await admin.describe_users([name])).get(name, {})


async def _set_password(
    admin: Admin, flags: UserFlags, name: str, had: Mapping[Mechanism, int]
) -> None:
    password = _read_password(flags)
    chosen = [each for each in Mechanism if each.sasl_name in flags.mechanism]
    wanted = chosen or list(had or Mechanism)
    for mechanism in wanted:
        iterations = flags.iterations or had.get(mechanism, DEFAULT_ITERATIONS)
        credential = Credential.of(password, mechanism, iterations)
        unwrap((await admin.set_credentials({name: credential}))[name])
    # Or the old password would still work with the other mechanism.
    await _delete_credentials(admin, name, had.keys() - wanted)


async def _delete_credentials(admin: Admin, name: str, mechanisms: Collection[Mechanism]) -> None:
    for mechanism in mechanisms:
        unwrap((await admin.delete_credentials([name], mechanism))[name])


def _read_password(flags: UserFlags) -> str:
    """Never from an argument, which every user of the machine can see."""
    if flags.password_file is None and sys.stdin.isatty():
        # The event loop's own handler would let the prompt go on after Ctrl-C.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            password = getpass.getpass("Password: ")
            if getpass.getpass("Once more: ") != password:
                raise CommandError("the two passwords differ")
        except EOFError:
            password = ""
    else:
        path = STANDARD_INPUT if flags.password_file is None else flags.password_file
        password = read_text(path).strip("\r\n")
    if not password:
        raise CommandError("the password is empty")
    if not password.isprintable() or password != password.strip():
        raise CommandError("a password is one line of printable text, with no space at either end")
    return password


def _by_name(credentials: Mapping[Mechanism, int]) -> dict[str, int]:
    return {each.sasl_name: iterations for each, iterations in sorted(credentials.items())}


def _no_such_user(name: str) -> CommandError:
    return CommandError(f"there is no user {name!r}")


def _report(flags: UserFlags, verb: str, changed: bool) -> None:
    lines = [f"{verb.capitalize()} user {flags.user}."] if changed else []
    report(flags.json, {"name": flags.user, verb: changed}, *lines)


_PASSWORD = "--password-file --mechanism --iterations"
_ACTIONS = {
    "--create": Action(_create, needs="--user", takes=f"{_PASSWORD} --if-not-exists"),
    "--alter": Action(_alter, needs="--user", takes=_PASSWORD),
    "--delete": Action(_delete, needs="--user", takes="--if-exists"),
    "--describe": Action(_describe, needs="--user"),
    "--list": Action(_list),
}
