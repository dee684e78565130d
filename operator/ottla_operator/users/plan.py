"""What to change about a user on the brokers, as pure functions of what was observed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ottla.client.admin import Acl, Mechanism, Permission, ResourceType
from ottla_operator.resources.cluster import KafkaCluster
from ottla_operator.resources.objects import Ref
from ottla_operator.resources.user import KafkaUser
from ottla_operator.tenancy import prefix_of, trespass
from ottla_operator.users.checks import refusal
from ottla_operator.users.grants import in_words, wanted_acls, wanted_quotas
from ottla_operator.users.observe import LiveUser

_MOST_LISTED = 5


@dataclass(frozen=True)
class Change:
    grant: frozenset[Acl] = frozenset()
    withdraw: frozenset[Acl] = frozenset()
    quotas: Mapping[str, float | None] = field(default_factory=dict)
    """None removes one."""
    drop_mechanisms: frozenset[Mechanism] = frozenset()

    def summary(self) -> str:
        """Empty if there is nothing to change."""
        parts = {
            f"added {_listed(self.grant)}": self.grant,
            f"removed {_listed(self.withdraw)}": self.withdraw,
            f"changed {', '.join(sorted(self.quotas))}": self.quotas,
            "removed a password": self.drop_mechanisms,
        }
        return ", ".join(text for text, changed in parts.items() if changed)


def _listed(acls: frozenset[Acl]) -> str:
    named = " and ".join(map(in_words, sorted(acls)[:_MOST_LISTED]))
    return f"{named} and {len(acls) - _MOST_LISTED} more" if len(acls) > _MOST_LISTED else named


def change_for(user: KafkaUser, live: LiveUser) -> Change:
    """A resource is the whole truth about its user's ACLs and quotas."""
    acls, quotas = wanted_acls(user), wanted_quotas(user)
    if user.login is not None:
        kept = {Mechanism.SHA_512} if user.login == "scram-sha-512" else set()
    elif user.status.password_version is not None:
        kept = set()  # The password is one that this resource gave, and no longer asks for.
    else:
        kept = live.mechanisms
    return Change(
        grant=acls - live.acls,
        withdraw=frozenset(live.acls - acls),
        quotas={
            key: quotas.get(key)
            for key in sorted({*quotas, *live.quotas})
            if quotas.get(key) != live.quotas.get(key)
        },
        drop_mechanisms=frozenset(live.mechanisms - kept),
    )


def is_abandoned(username: str, user: KafkaUser | None, cluster: KafkaCluster) -> bool:
    """Whether `user`, the resource that marked this name, has let go of it or lost its right."""
    if user is None or user.metadata.deleting:
        return True
    if user.cluster[1:] != (cluster.metadata.namespace, cluster.metadata.name):
        return True
    if trespass(cluster, user.metadata.namespace, "", user.metadata.name):
        return True
    # Another type of login has another name. An edit that is refused changes nothing.
    return user.username != username and refusal(user, cluster) is None


def revocation(live: LiveUser) -> Change:
    return Change(
        withdraw=frozenset(live.acls),
        quotas=dict.fromkeys(live.quotas),
        drop_mechanisms=frozenset(live.mechanisms),
    )


def outcome(live: LiveUser, removal: Change) -> LiveUser:
    """What is left after a revocation or a confinement."""
    quotas = {key: rate for key, rate in live.quotas.items() if key not in removal.quotas}
    return LiveUser(live.acls - removal.withdraw, quotas, live.mechanisms - removal.drop_mechanisms)


def confinement(holder: Ref, live: LiveUser, cluster: KafkaCluster) -> Change:
    """When a prefix narrows, what lies outside it goes, though the resource is now refused."""
    prefix = prefix_of(cluster, holder.namespace)
    if not prefix:
        return Change()
    outside = (
        acl
        for acl in live.acls
        if acl.permission == Permission.ALLOW
        and (acl.resource_type == ResourceType.CLUSTER or not acl.name.startswith(prefix))
    )
    return Change(withdraw=frozenset(outside))
