"""Kafka's ACLs: what they can say, and the filters that select them."""

import functools
import ipaddress
from typing import NamedTuple

from ottla.metadata.records import Acl
from ottla.protocol.acls import CLUSTER_NAME, Operation, PatternType, Permission, ResourceType
from ottla.protocol.errors import ApiError, ErrorCode

# Short, since every handler names them.
Kind = ResourceType
Op = Operation

ANY: int = ResourceType.ANY  # It has the same number in each of the four enums.
WILDCARD = "*"
MAX_TEXT_LENGTH = 4096

_NUMBERS = [frozenset(each) for each in (ResourceType, PatternType, Operation, Permission)]


def check_acl(acl: Acl) -> None:
    numbers = (acl.kind, acl.pattern, acl.operation, acl.permission)
    if not _are_known(numbers) or ANY in numbers or acl.pattern == PatternType.MATCH:
        problem = "An ACL needs a resource type, a pattern type, an operation and a permission"
    elif not acl.name:
        problem = "The resource's name is empty"
    elif acl.kind == Kind.CLUSTER and acl.name != CLUSTER_NAME:
        problem = f"The cluster's name is {CLUSTER_NAME}"
    elif ":" not in acl.principal:
        problem = "A principal is written as User:name"
    elif not acl.host or ("/" in acl.host and _network(acl.host) is None):
        problem = "A host is an address, a network such as 10.0.0.0/8, or *"
    elif max(map(len, (acl.name, acl.principal, acl.host))) > MAX_TEXT_LENGTH:
        problem = f"A name may have {MAX_TEXT_LENGTH} characters"
    else:
        return
    raise ApiError(ErrorCode.INVALID_REQUEST, f"{problem}.")


def _are_known(numbers: tuple[int, int, int, int]) -> bool:
    return all(number in known for number, known in zip(numbers, _NUMBERS, strict=True))


def covers_host(pattern: str, host: str) -> bool:
    """Addresses are compared by value, since Java and Python spell those of IPv6 differently."""
    if pattern in (WILDCARD, host):
        return True
    network, client = _network(pattern), _network(host)
    return network is not None and client is not None and client.network_address in network


@functools.lru_cache(maxsize=1024)
def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    try:
        # A listener for both families sees a client of IPv4 behind this prefix.
        return ipaddress.ip_network(text.removeprefix("::ffff:") if "." in text else text, False)
    except ValueError:
        return None


class Filter(NamedTuple):
    kind: int
    name: str | None
    pattern: int
    principal: str | None
    host: str | None
    operation: int
    permission: int

    def check(self) -> None:
        if not _are_known((self.kind, self.pattern, self.operation, self.permission)):
            raise ApiError(ErrorCode.INVALID_REQUEST, "The filter has an unknown number.")

    def exact(self) -> Acl | None:
        """The one ACL that it can select, if it leaves nothing open."""
        kind, name, pattern, principal, host, operation, permission = self
        is_wide = ANY in self or pattern == PatternType.MATCH
        if is_wide or name is None or principal is None or host is None:
            return None
        return Acl(kind, name, pattern, principal, host, operation, permission)

    def selects(self, acl: Acl) -> bool:
        return (
            self.principal in (None, acl.principal)
            and self.kind in (ANY, acl.kind)
            and self.host in (None, acl.host)
            and self.operation in (ANY, acl.operation)
            and self.permission in (ANY, acl.permission)
            and self.pattern in (ANY, PatternType.MATCH, acl.pattern)
            and (
                self.name in (None, acl.name)
                or (self.pattern == PatternType.MATCH and self._falls_under(acl))
            )
        )

    def _falls_under(self, acl: Acl) -> bool:
        if acl.pattern == PatternType.LITERAL:
            return acl.name == WILDCARD
        return (self.name or "").startswith(acl.name)
