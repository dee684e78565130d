"""Decides what a principal may do. Each request asks anew, so a change holds at once."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import Any

from ottla.config import BrokerConfig
from ottla.metadata.records import Acl, AclChanged, MetadataRecord
from ottla.metadata.topic_rules import INTERNAL_TOPICS, MAX_NAME_LENGTH
from ottla.metadata.view import MetadataView
from ottla.protocol.acls import CLUSTER_NAME, OPERATIONS_ON, PatternType, Permission
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.security.acls import WILDCARD, Kind, Op, covers_host

ANONYMOUS = "User:ANONYMOUS"
EVERYONE = "User:*"
VERDICTS_KEPT = 100_000

_REFUSALS = {
    Kind.TOPIC: ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    Kind.GROUP: ErrorCode.GROUP_AUTHORIZATION_FAILED,
    Kind.CLUSTER: ErrorCode.CLUSTER_AUTHORIZATION_FAILED,
    Kind.TRANSACTIONAL_ID: ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
_IMPLIED_BY = {
    Op.DESCRIBE: (Op.READ, Op.WRITE, Op.DELETE, Op.ALTER),
    Op.DESCRIBE_CONFIGS: (Op.ALTER_CONFIGS,),
}
_LOOKING = (Op.DESCRIBE, Op.DESCRIBE_CONFIGS, Op.IDEMPOTENT_WRITE)


class Authorizer:
    def __init__(self, config: BrokerConfig, view: MetadataView) -> None:
        self.config = config
        self.enforcing = config.enforces_acls
        self._view = view
        # Flat tables of numbers, strings and ACLs, none of which the garbage collector walks.
        self._resources: Counter[tuple[int, int, str]] = Counter()  # By kind, pattern and name.
        self._acls: dict[tuple[int, int, str, str], dict[Acl, None]] = {}  # And by principal.
        self._write_grants: dict[str, dict[Acl, None]] = {}  # On topics, by principal.
        self._prefix_lengths: Counter[int] = Counter()
        self._naming_hosts: Counter[str] = Counter()  # By principal.
        self._verdicts: dict[tuple[str, str, int, int, str], bool] = {}
        view.subscribers.append(self._on_metadata)

    def access(self, principal: str, host: str) -> "Access":
        return Access(self, principal, host)

    def allows(self, principal: str, host: str, op: Op, kind: Kind, name: str) -> bool:
        if (verdict := self._verdicts.get((principal, host, op, kind, name))) is None:
            verdict = self._decide(principal, host, op, kind, name)
            if len(self._verdicts) >= VERDICTS_KEPT:
                self._verdicts.clear()
            if len(name) <= MAX_NAME_LENGTH:
                self._verdicts[principal, host, int(op), int(kind), name] = verdict
        return verdict

    def stated(self, principal: str, host: str, op: Op, kind: Kind, name: str) -> bool | None:
        """What the ACLs say, if they say anything."""
        granting, named, granted = (op, Op.ALL, *_IMPLIED_BY.get(op, ())), False, None
        for resource in self._covering(kind, name):
            named = True
            own, common = (self._acls.get((*resource, whom), ()) for whom in (principal, EVERYONE))
            for acl in chain(own, common):
                if not covers_host(acl.host, host):
                    continue
                if acl.permission == Permission.DENY and acl.operation in (op, Op.ALL):
                    return False
                if acl.permission == Permission.ALLOW and acl.operation in granting:
                    granted = True
        return True if not named and self.config.allow_everyone_if_no_acl_found else granted

    def topics_granted_for_writing(self, principal: str) -> Iterator[str]:
        """One for each ACL. That of a prefix falls under it, and is not the prefix itself."""
        for whom in (principal, EVERYONE):
            for acl in self._write_grants.get(whom, ()):
                yield acl.name + "\0" if acl.pattern == PatternType.PREFIXED else acl.name

    def names_hosts_of(self, principal: str) -> bool:
        """Whether what the principal may do can depend on where it connects from."""
        return principal in self._naming_hosts or EVERYONE in self._naming_hosts

    def _decide(self, principal: str, host: str, op: Op, kind: Kind, name: str) -> bool:
        if (stated := self.stated(principal, host, op, kind, name)) is not None:
            return stated
        if principal != ANONYMOUS or not self.config.anonymous_data_access:
            return False
        is_the_clusters = kind == Kind.CLUSTER or (kind == Kind.TOPIC and name in INTERNAL_TOPICS)
        return op in _LOOKING or not is_the_clusters

    def _covering(self, kind: Kind, name: str) -> Iterator[tuple[int, int, str]]:
        keys: list[tuple[int, int, str]]
        keys = [(kind, PatternType.LITERAL, name), (kind, PatternType.LITERAL, WILDCARD)]
        keys += (
            (kind, PatternType.PREFIXED, name[:n]) for n in self._prefix_lengths if n <= len(name)
        )
        return (key for key in keys if key in self._resources)

    def _on_metadata(self, records: Sequence[MetadataRecord] | None) -> None:
        if records is None:
            for table in (
                self._resources,
                self._acls,
                self._write_grants,
                self._prefix_lengths,
                self._naming_hosts,
                self._verdicts,
            ):
                table.clear()
            records = [AclChanged(acl, True) for acl in self._view.image.acls]
        for record in records:
            if isinstance(record, AclChanged):
                self._index(record.acl, record.present)

    def _index(self, acl: Acl, present: bool) -> None:
        self._verdicts.clear()
        resource = (acl.kind, acl.pattern, acl.name)
        _count(self._resources, resource, present)
        _index_under(self._acls, (*resource, acl.principal), acl, present)
        is_topic_grant = acl.kind == Kind.TOPIC and acl.permission == Permission.ALLOW
        if is_topic_grant and acl.operation in (Op.WRITE, Op.ALL):
            _index_under(self._write_grants, acl.principal, acl, present)
        if acl.pattern == PatternType.PREFIXED:
            _count(self._prefix_lengths, len(acl.name), present)
        if acl.host != WILDCARD:
            _count(self._naming_hosts, acl.principal, present)


class Access:
    """What one principal may do from one host."""

    __slots__ = ("_authorizer", "_who", "principal", "unrestricted")

    def __init__(self, authorizer: Authorizer, principal: str, host: str) -> None:
        self.principal = principal
        self.unrestricted = not authorizer.enforcing or principal in authorizer.config.super_users
        self._authorizer = authorizer
        self._who = (principal, host)

    @property
    def audience(self) -> Hashable:
        """Equal for two clients only if the present ACLs allow them the same."""
        if self.unrestricted:
            return None
        return self._who if self._authorizer.names_hosts_of(self.principal) else self.principal

    def may(self, op: Op, kind: Kind = Kind.CLUSTER, name: str = CLUSTER_NAME) -> bool:
        return self.unrestricted or self._authorizer.allows(*self._who, op, kind, name)

    def require(self, op: Op, kind: Kind = Kind.CLUSTER, name: str = CLUSTER_NAME) -> None:
        if not (self.unrestricted or self._authorizer.allows(*self._who, op, kind, name)):
            raise _refusal(op, kind)

    def require_grant(self, op: Op) -> None:
        """For users, ACLs and quotas, which an open listener does not show to strangers."""
        question = (*self._who, op, Kind.CLUSTER, CLUSTER_NAME)
        if not (self.unrestricted or self._authorizer.stated(*question)):
            raise _refusal(op, Kind.CLUSTER)

    def may_describe_topic(self, name: str) -> bool:
        return self.may(Op.DESCRIBE, Kind.TOPIC, name)

    def may_create_topic(self, name: str) -> bool:
        return self.may(Op.CREATE) or self.may(Op.CREATE, Kind.TOPIC, name)

    def may_write_some_topic(self) -> bool:
        # No ACL names the empty topic, so it stands for those that only a default or * covers.
        return self.may(Op.WRITE, Kind.TOPIC, "") or any(
            self.may(Op.WRITE, Kind.TOPIC, name)
            for name in self._authorizer.topics_granted_for_writing(self.principal)
        )

    def operations(self, kind: Kind = Kind.CLUSTER, name: str = CLUSTER_NAME) -> int:
        """A bit for each operation that is allowed, as replies carry it."""
        return sum(1 << op for op in OPERATIONS_ON[kind] if self.may(op, kind, name))


def _count(counts: Counter[Any], key: Hashable, present: bool) -> None:
    counts[key] += 1 if present else -1
    if not counts[key]:
        del counts[key]


def _index_under(table: dict[Any, dict[Acl, None]], key: Hashable, acl: Acl, present: bool) -> None:
    if present:
        table.setdefault(key, {})[acl] = None
        return
    del table[key][acl]
    if not table[key]:
        del table[key]


def _refusal(op: Op, kind: Kind) -> ApiError:
    what = kind.name.lower().replace("_", " ")
    return ApiError(_REFUSALS[kind], f"This needs the permission {op.name} on the {what}.")
