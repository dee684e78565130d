"""Finding a cluster's brokers, and talking to them as a super user."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from ottla.client.admin import Admin
from ottla.client.security import ClientSecurity
from ottla.host.clock import Clock
from ottla.host.network import Address
from ottla.host.sockets import SocketNetwork
from ottla_operator import certificates
from ottla_operator.api import Kubernetes
from ottla_operator.certificates import KeyPair
from ottla_operator.cluster.authority import Authorities
from ottla_operator.cluster.children import is_made_for, secret_data
from ottla_operator.cluster.names import CLUSTER_LABEL, INTERNAL_PORT, POD_INDEX_LABEL, Names
from ottla_operator.cluster.observed import Pod
from ottla_operator.cluster.properties import OPERATOR
from ottla_operator.resources.cluster import KafkaCluster
from ottla_operator.resources.objects import POD

# Short, since a cluster with no controller needs the rest of the pass all the more.
TIMEOUT_MS = 5_000
_BATCH_TIMEOUT_MS = 15_000


@dataclass(frozen=True)
class ClientAccess:
    """What the Secret of a KafkaUser needs from the cluster's CA."""

    authorities: Authorities

    @property
    def trusted(self) -> str:
        return self.authorities.trusted

    def issue(self, name: str, now: datetime) -> KeyPair:
        return certificates.issue(self.authorities.signer, certificates.user_subject(name), now)

    def is_current(self, certificate: str, now: datetime) -> bool:
        return certificates.is_current(certificate, self.authorities.signer, now)


async def client_access(api: Kubernetes, cluster: KafkaCluster) -> ClientAccess | None:
    """None until the cluster has a CA."""
    authorities = await _authorities(api, Names.of(cluster))
    return ClientAccess(authorities) if authorities else None


@asynccontextmanager
async def admin_for(api: Kubernetes, cluster: KafkaCluster) -> AsyncIterator[Admin]:
    """Raises OSError when no broker answers."""
    names = Names.of(cluster)
    pods = await broker_pods(api, names)
    if (authorities := await _authorities(api, names)) is None:
        raise ConnectionError("the cluster has no CA yet")
    async with connect_to_any(names, pods, as_operator(authorities), _BATCH_TIMEOUT_MS) as admin:
        yield admin


async def broker_pods(api: Kubernetes, names: Names) -> tuple[Pod, ...]:
    selector = f"{CLUSTER_LABEL}={names.cluster},{POD_INDEX_LABEL}"
    pods = map(Pod.read, await api.list(POD, names.namespace, selector))
    return tuple(sorted(pods, key=lambda pod: pod.node_id))


def as_operator(authorities: Authorities) -> ClientSecurity:
    return security_from(authorities.signer, authorities.trusted)


def security_from(signer: KeyPair, trusted: str) -> ClientSecurity:
    """The operator's certificate is made when it is needed, so it is kept nowhere."""
    pair = certificates.issue(signer, certificates.own_subject(OPERATOR), datetime.now(UTC))
    return ClientSecurity.from_pem(trusted, pair.certificate, pair.key)


def connect_to_any(
    names: Names, pods: Sequence[Pod], security: ClientSecurity, timeout_ms: int
) -> AbstractAsyncContextManager[Admin]:
    """By the internal listener, which no edit of the spec can move."""
    addresses = [names.pod_address(pod.node_id, INTERNAL_PORT) for pod in pods if pod.ready]
    return connect(addresses, security, timeout_ms)


@asynccontextmanager
async def connect(
    addresses: Sequence[Address], security: ClientSecurity, timeout_ms: int
) -> AsyncIterator[Admin]:
    if not addresses:
        raise ConnectionError("no broker is Ready")
    async with Admin(SocketNetwork(), Clock(), addresses, timeout_ms, security=security) as admin:
        await admin.connect()
        yield admin


async def _authorities(api: Kubernetes, names: Names) -> Authorities | None:
    secret = await api.get(names.authority_secret)
    if secret is None or not is_made_for(names, secret):
        return None
    return Authorities.read(secret_data(secret))
