"""Why a KafkaUser may not have what it asks for."""

import re
from ipaddress import ip_network

from ottla_operator.cluster.names import Names
from ottla_operator.resources.cluster import KafkaCluster
from ottla_operator.resources.conditions import Refused
from ottla_operator.resources.objects import Ref
from ottla_operator.resources.user import AclRule, KafkaUser
from ottla_operator.tenancy import trespass
from ottla_operator.users.grants import MARK_PREFIX

_TOPIC_NAMES = re.compile(r"[a-zA-Z0-9._-]+|\*")


def refusal(user: KafkaUser, cluster: KafkaCluster) -> Refused | None:
    """What can be said without asking the brokers."""
    namespace, name = user.metadata.namespace, user.metadata.name
    if refused := trespass(cluster, namespace, "metadata.name", name):
        return refused
    names = Names.of(cluster)
    if any((secret.namespace, secret.name) == (namespace, name) for secret in names.secrets):
        return Refused(
            "InvalidSpec", f"metadata.name: the cluster's own Secret is {name}; choose another name"
        )
    for index, rule in enumerate(user.spec.authorization.acls):
        field = f"spec.authorization.acls[{index}]"
        if refused := _invalidity(rule, field) or _overreach(rule, field, namespace, cluster):
            return refused
    return None


def name_taken(user: KafkaUser, cluster: KafkaCluster, holder: Ref | None) -> Refused | None:
    """`holder` is the resource whose mark the brokers have for this user."""
    namespace, name = user.metadata.namespace, user.metadata.name
    if holder is not None:
        owner = holder.namespace
    else:
        owners = (each.namespace for each in cluster.spec.tenants if name.startswith(each.prefix))
        owner = next(owners, namespace)
    if owner == namespace:
        return None
    return Refused(
        "UserTaken", f"metadata.name: {name} belongs to the namespace {owner}; choose another name"
    )


def _invalidity(rule: AclRule, field: str) -> Refused | None:
    """A rule that matches nothing would grant nothing, or deny nothing, in silence."""
    name = rule.resource.name or ""
    if name == "*" and rule.resource.pattern_type == "prefix":
        problem = "resource.patternType: * means all only as a literal; write literal"
    elif name != name.strip():
        problem = "resource.name: remove the white space around it"
    elif name.startswith(MARK_PREFIX):
        problem = f"resource.name: names that begin with {MARK_PREFIX} are the operator's"
    elif rule.resource.type == "topic" and not _TOPIC_NAMES.fullmatch(name):
        problem = (
            f"resource.name: no topic can be named {name!a}; for those that begin alike, "
            "write the beginning and patternType: prefix"
        )
    elif rule.host != "*" and not _is_address(rule.host):
        problem = f"host: {rule.host!r} is not an IP address or network; write one, or *"
    else:
        return None
    return Refused("InvalidSpec", f"{field}.{problem}")


def _overreach(rule: AclRule, field: str, namespace: str, cluster: KafkaCluster) -> Refused | None:
    if rule.resource.type != "cluster":
        return trespass(cluster, namespace, f"{field}.resource.name", rule.resource.name or "")
    if namespace == cluster.metadata.namespace:
        return None
    return Refused(
        "NotAllowed",
        f"{field}.resource.type: only users of the namespace {cluster.metadata.namespace} can "
        "have rules about the cluster; remove this one",
    )


def _is_address(text: str) -> bool:
    try:
        ip_network(text, strict=False)
    except ValueError:
        return False
    return True
