"""`ottla acls`."""

import ipaddress
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from typing import Literal, TypeVar

from cyclopts import Parameter

from ottla.cli.actions import Action, Flags, Names, perform, require_all
from ottla.cli.misspelling import warn_of_near_misses
from ottla.cli.output import MISUSED, CommandError, count, say
from ottla.cli.tables import print_json, print_table
from ottla.cli.target import DEFAULT_TARGET, Target
from ottla.client.admin import (
    Acl,
    AclFilter,
    Admin,
    Operation,
    PatternType,
    Permission,
    ResourceType,
    unwrap,
)
from ottla.protocol.acls import CLUSTER_NAME, OPERATIONS_ON
from ottla.protocol.errors import ApiError

E = TypeVar("E", bound=Enum)

_OF_A_PRODUCER = {
    ResourceType.TOPIC: {Operation.WRITE, Operation.DESCRIBE, Operation.CREATE},
    ResourceType.TRANSACTIONAL_ID: {Operation.WRITE, Operation.DESCRIBE},
    ResourceType.CLUSTER: {Operation.IDEMPOTENT_WRITE},
}
_OF_A_CONSUMER = {
    ResourceType.TOPIC: {Operation.READ, Operation.DESCRIBE},
    ResourceType.GROUP: {Operation.READ},
}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class AclFlags(Flags):
    list_: bool = False
    """Show ACLs: all, or those of some resources or principals. This is the default."""
    add: bool = False
    """Add an ACL for each principal, host, resource and operation."""
    remove: bool = False
    """Remove what --add with the same flags would add."""
    topic: Names = ()
    """A topic, or * for all. This and the other names may be repeated."""
    group: Names = ()
    """A group, or * for all."""
    transactional_id: Names = ()
    """A transactional id, or * for all."""
    cluster: bool = False
    """The cluster itself."""
    resource_pattern_type: str | None = None
    """literal, the default, or prefixed. To list or remove, also any, or match: all that apply."""
    allow_principal: Names = ()
    """User:NAME, or User:* for all."""
    deny_principal: Names = ()
    """The same, to deny. That goes before any ACL that allows."""
    allow_host: Names = ()
    """The IP address that is allowed. Left out: any."""
    deny_host: Names = ()
    """The IP address that is denied. Left out: any."""
    operation: Names = ()
    """Read, Write, Create, Delete, Alter, Describe, DescribeConfigs and so on. Left out: All."""
    producer: bool = False
    """What it takes to write to --topic, with --transactional-id if that is given."""
    consumer: bool = False
    """What it takes to read --topic in --group."""
    idempotent: bool = False
    """With --producer, also IdempotentWrite, which old Java clients ask for."""
    principal: Names = ()
    """List the ACLs of this principal. With --remove --force, remove them."""
    force: bool = False
    """Let --remove take every ACL of a resource or of a --principal."""
    if_exists: bool = False
    """With --remove, succeed if no ACL matches."""


_NO_FLAGS = AclFlags()


def acls(flags: AclFlags = _NO_FLAGS, *, target: Target = DEFAULT_TARGET) -> None:
    """List, add or remove the rules of who may do what."""
    perform(_ACTIONS, flags, target)


def acl_fields(acl: Acl) -> dict[str, str]:
    return {
        "principal": acl.principal,
        "permission": _word(acl.permission),
        "operation": _word(acl.operation),
        "resource_type": _word(acl.resource_type),
        "name": acl.name,
        "pattern_type": _word(acl.pattern_type),
        "host": acl.host,
    }


def print_acls(found: Iterable[Acl], indent: str = "") -> None:
    headings = ("Principal", "Permission", "Operation", "Resource", "Name", "Pattern", "Host")
    print_table(headings, (list(acl_fields(each).values()) for each in found), indent)


async def _list(admin: Admin, flags: AclFlags) -> None:
    found = {acl for each in _wide_filters(flags) for acl in await admin.describe_acls(each)}
    if not found:
        for principal in flags.principal:
            _check_principal(principal)
        await _warn_of_near_misses(admin, flags)
    _report(flags, None, sorted(found))


async def _add(admin: Admin, flags: AclFlags) -> None:
    if _pattern_type(flags) not in (PatternType.LITERAL, PatternType.PREFIXED):
        raise CommandError("an ACL's --resource-pattern-type is literal or prefixed", MISUSED)
    wanted = _spelt_out(flags)
    for acl in wanted:
        _check_effect(acl)
    require_all(await admin.create_acls(wanted), lambda acl: f"{acl.principal} on {acl.name}")
    _report(flags, "Added", wanted)
    await _warn_of_near_misses(admin, flags)


async def _warn_of_near_misses(admin: Admin, flags: AclFlags) -> None:
    """An ACL often comes before its user or topic, so only a name like an existing one is odd."""
    principals = (*flags.allow_principal, *flags.deny_principal, *flags.principal)
    users = {each.removeprefix("User:") for each in principals}
    topics = () if _pattern_type(flags) is PatternType.PREFIXED else flags.topic
    with suppress(ApiError):  # Managing ACLs needs no permission to see users or topics.
        if users:
            warn_of_near_misses("user", users, await admin.describe_users())
        if topics:
            warn_of_near_misses("topic", topics, await admin.describe_topics())


async def _remove(admin: Admin, flags: AclFlags) -> None:
    narrowing = {"--allow-principal", "--deny-principal", "--allow-host", "--deny-host"}
    narrowing |= {"--operation", "--producer", "--consumer", "--idempotent"}
    if narrowing.intersection(flags.given()):
        if flags.principal:
            raise CommandError("give --principal as --allow-principal or --deny-principal", MISUSED)
        filters = [AclFilter(*acl) for acl in _spelt_out(flags)]
    elif flags.force and (flags.principal or _resources(flags)):
        filters = _wide_filters(flags)
    else:
        raise CommandError(
            "--remove needs --allow-principal or --deny-principal; or --force, to remove every ACL "
            "of a resource or of a --principal",
            MISUSED,
        )
    outcomes = await admin.delete_acls(filters)
    require_all(outcomes, lambda each: each.name or each.principal or "")
    removed = sorted({acl for each in outcomes.values() for acl in unwrap(each)})
    if not removed and not flags.if_exists:
        # Someone who revokes access must not think that a misspelt name did so.
        raise CommandError("no ACL matches, so none was removed: ottla acls --list shows them")
    _report(flags, "Removed", removed)
    if not flags.if_exists:
        _require_every_name(outcomes)


def _require_every_name(outcomes: Mapping[AclFilter, list[Acl] | ApiError]) -> None:
    """The names that did match must not hide one that is misspelt."""
    for part in ("principal", "name", "host"):
        matched = {getattr(each, part) for each, found in outcomes.items() if found}
        if missed := {getattr(each, part) for each in outcomes} - matched:
            raise CommandError(f"no ACL matches {min(missed)!r}, so none was removed for it")


def _report(flags: AclFlags, verb: Literal["Added", "Removed"] | None, found: list[Acl]) -> None:
    if flags.json:
        print_json(list(map(acl_fields, found)))
        return
    if verb:
        say(f"{verb} {count(len(found), 'ACL')}.")
    if found or not verb:
        print_acls(found)


def _resources(flags: AclFlags) -> list[tuple[ResourceType, str]]:
    names = {
        ResourceType.TOPIC: flags.topic,
        ResourceType.GROUP: flags.group,
        ResourceType.TRANSACTIONAL_ID: flags.transactional_id,
        ResourceType.CLUSTER: (CLUSTER_NAME,) if flags.cluster or flags.idempotent else (),
    }
    return [(kind, name) for kind in names for name in names[kind]]


def _pattern_type(flags: AclFlags, kind: ResourceType = ResourceType.ANY) -> PatternType:
    text = "literal" if flags.resource_pattern_type is None else flags.resource_pattern_type
    chosen = _parse("--resource-pattern-type", text, list(PatternType))
    is_cluster = kind is ResourceType.CLUSTER and chosen is PatternType.PREFIXED
    return PatternType.LITERAL if is_cluster else chosen


def _wide_filters(flags: AclFlags) -> list[AclFilter]:
    everywhere = PatternType.ANY if flags.resource_pattern_type is None else _pattern_type(flags)
    by_resource = [
        AclFilter(resource_type=kind, name=name, pattern_type=_pattern_type(flags, kind))
        for kind, name in _resources(flags)
    ]
    return [
        each._replace(principal=principal)
        for each in by_resource or [AclFilter(pattern_type=everywhere)]
        for principal in flags.principal or [None]
    ]


def _spelt_out(flags: AclFlags) -> list[Acl]:
    if not (resources := _resources(flags)):
        raise CommandError("name a --topic, --group, --transactional-id or --cluster", MISUSED)
    if not (flags.allow_principal or flags.deny_principal):
        raise CommandError("name an --allow-principal or a --deny-principal", MISUSED)
    sides = [
        (Permission.ALLOW, flags.allow_principal, flags.allow_host),
        (Permission.DENY, flags.deny_principal, flags.deny_host),
    ]
    for permission, principals, hosts in sides:
        if hosts and not principals:
            side = permission.name.lower()
            raise CommandError(f"--{side}-host needs --{side}-principal", MISUSED)
    return sorted(
        {
            Acl(principal, kind, name, operation, _pattern_type(flags, kind), permission, host)
            for kind, name in resources
            for operation in _operations(flags, kind)
            for permission, principals, hosts in sides
            for principal in principals
            for host in hosts or ["*"]
        }
    )


def _operations(flags: AclFlags, kind: ResourceType) -> set[Operation]:
    if flags.idempotent and not flags.producer:
        raise CommandError("--idempotent needs --producer", MISUSED)
    if not (flags.producer or flags.consumer):
        known = [each for each in Operation if each is not Operation.ANY]
        return {_parse("--operation", each, known) for each in flags.operation or ["All"]}
    role = "--consumer" if flags.consumer else "--producer"
    if flags.operation or flags.deny_principal:
        raise CommandError(f"{role} goes with neither --operation nor --deny-principal", MISUSED)
    if not flags.topic or (flags.consumer and not flags.group):
        raise CommandError(f"{role} needs --topic{' and --group' * flags.consumer}", MISUSED)
    roles = [_OF_A_PRODUCER] * flags.producer + [_OF_A_CONSUMER] * flags.consumer
    if not (operations := {each for role in roles for each in role.get(kind, ())}):
        raise CommandError(f"{role} has no use for a {_word(kind)}", MISUSED)
    return operations


def _check_principal(principal: str) -> None:
    if not principal.startswith("User:") or principal == "User:":
        raise CommandError(f"a principal is User:NAME, not {principal!r}", MISUSED)
    if re.search(r"[,;\s]User:", principal):
        raise CommandError(f"{principal!r} would be one name: repeat the flag", MISUSED)


def _check_effect(acl: Acl) -> None:
    """The broker would take these, and a rule that is to deny would then deny nothing."""
    _check_principal(acl.principal)
    if acl.operation not in {Operation.ALL, *OPERATIONS_ON[acl.resource_type]}:
        problem = f"a {_word(acl.resource_type)} has no operation {_word(acl.operation)}"
        raise CommandError(problem, MISUSED)
    is_wildcard = acl.name == "*" and acl.pattern_type is PatternType.LITERAL
    if acl.resource_type is ResourceType.TOPIC and "*" in acl.name and not is_wildcard:
        problem = "* stands only by itself: for a prefix, use --resource-pattern-type prefixed"
        raise CommandError(problem, MISUSED)
    if acl.resource_type is ResourceType.TOPIC and not re.fullmatch(r"[\w.*-]+", acl.name, re.A):
        raise CommandError(f"no topic can match {acl.name!r}: for several, repeat --topic", MISUSED)
    try:
        if acl.host != "*":
            ipaddress.ip_network(acl.host, strict=False)
    except ValueError:
        raise CommandError(
            f"a host is an IP address, a network or *, not {acl.host!r}", MISUSED
        ) from None


def _word(member: Enum) -> str:
    """As Kafka's tool and KafkaUser spell it."""
    return member.name.title().replace("_", "")


def _parse(flag: str, text: str, members: list[E]) -> E:
    for member in members:
        if _word(member).lower() == text.replace("_", "").lower():
            return member
    raise CommandError(f"{flag} takes {', '.join(map(_word, members))}; not {text!r}", MISUSED)


_RESOURCES = "--topic --group --transactional-id --cluster --resource-pattern-type"
_RULES = (
    f"{_RESOURCES} --allow-principal --deny-principal --allow-host --deny-host --operation "
    "--producer --consumer --idempotent --force"
)
_ACTIONS = {
    "--add": Action(_add, takes=_RULES),
    "--remove": Action(_remove, takes=f"{_RULES} --principal --if-exists"),
    "--list": Action(_list, takes=f"{_RESOURCES} --principal"),
}
