"""A cluster's Secrets. Renewing them needs no broker, and nothing else about the cluster."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Self

from ottla.protocol.errors import ApiError
from ottla_operator import certificates, client_settings
from ottla_operator.api import Kubernetes, KubernetesError
from ottla_operator.certificates import KeyPair
from ottla_operator.cluster.authority import Authorities, next_authorities
from ottla_operator.cluster.brokers import TIMEOUT_MS, broker_pods, connect, security_from
from ottla_operator.cluster.children import child, ensure, is_made_for, secret_body, secret_data
from ottla_operator.cluster.names import ADMIN_PORT, INTERNAL_PORT, Names
from ottla_operator.cluster.properties import ADMIN, BROKER
from ottla_operator.resources.cluster import KafkaCluster
from ottla_operator.resources.objects import SECRET, Manifest, Ref

Announce = Callable[[str, str], Awaitable[None]]

_RESOLVER_FILE = Path("/etc/resolv.conf")


@dataclass
class Keyring:
    api: Kubernetes
    cluster: KafkaCluster
    announce: Announce
    secrets: dict[Ref, Manifest]
    foreign: frozenset[Ref]
    authorities: Authorities | None
    given: dict[str, KeyPair | None]
    """For each listener that names a Secret, what that holds; None if there is none."""

    @classmethod
    async def read(cls, api: Kubernetes, cluster: KafkaCluster, announce: Announce) -> Self:
        names = Names.of(cluster)
        existing = {ref: found for ref in names.secrets if (found := await api.get(ref))}
        ours = {ref: found for ref, found in existing.items() if is_made_for(names, found)}
        authorities = Authorities.read(secret_data(ours.get(names.authority_secret)))
        given = {}
        for listener in cluster.spec.listeners:
            if listener.certificate_secret is not None:
                secret = await api.get(Ref(SECRET, names.namespace, listener.certificate_secret))
                given[listener.name] = _pair_in(secret, "tls") if secret else None
        foreign = frozenset(existing.keys() - ours.keys())
        return cls(api, cluster, announce, ours, foreign, authorities, given)

    @property
    def names(self) -> Names:
        return Names.of(self.cluster)

    @property
    def is_damaged(self) -> bool:
        """The CA's Secret cannot be read. It may still hold the only copy of the key."""
        return self.authorities is None and self.names.authority_secret in self.secrets

    @property
    def in_use(self) -> dict[str, KeyPair]:
        pairs = {
            "brokers": _pair_in(self.secrets.get(self.names.brokers_secret), "tls"),
            "admin": _pair_in(self.secrets.get(self.names.admin_secret), "user"),
            **{f"listener-{name}": pair for name, pair in self.given.items()},
        }
        sound = {name: pair for name, pair in pairs.items() if pair and pair.is_sound()}
        return (self.authorities.by_name if self.authorities else {}) | sound

    @property
    def mounted(self) -> list[object]:
        """It changes when a Secret that the pods mount does."""
        brokers = self.secrets.get(self.names.brokers_secret, {}).get("data", {})
        given = [pair.certificate for pair in self.given.values() if pair]
        return [brokers.get("ca.crt"), brokers.get("tls.crt"), *given]

    async def renew(self) -> None:
        """Make what is missing, replace what is due, and take the CA a step further."""
        await self._renew_authorities()
        assert self.authorities is not None
        await self.cover(())
        await self._write(self.names.trust_secret, {"ca.crt": self.authorities.trusted})
        ref = self.names.admin_secret
        pair = await self._current(_pair_in(self.secrets.get(ref), "user"), ADMIN, frozenset())
        await self._write(ref, _admin_data(self.names, pair, self.authorities.trusted))

    async def cover(self, hosts: Collection[str], *, only: bool = False) -> None:
        """Have the brokers' certificate name these hosts. With `only`, it forgets the others."""
        assert self.authorities is not None
        ref = self.names.brokers_secret
        held = _pair_in(self.secrets.get(ref), "tls")
        wanted = self.names.hosts(_dns_domain()).union(map(certificates.canonical, hosts))
        if held.is_sound() and not only:
            wanted |= certificates.hosts_of(held)
        pair = await self._current(held, BROKER, wanted)
        trusted = self.authorities.trusted
        await self._write(
            ref, {"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": trusted}
        )

    async def _renew_authorities(self) -> None:
        held, wanted, now = self.authorities, self.cluster.spec.authority, datetime.now(UTC)
        # A common name holds 64 characters, and this leaves room for what tells CAs apart.
        name = f"{self.names.cluster} CA"
        if held is None:
            step = Authorities.new(name, wanted, now), "made a CA"
        else:
            agree = held.overlap_is_over(wanted, now) and await self._brokers_agree(held)
            step = next_authorities(name, held, wanted, now, agree) or (held, "")
        authorities, news = step
        # It has no owner, so that clients still trust a cluster that is applied again.
        await self._write(self.names.authority_secret, authorities.data, owned=False)
        self.authorities = authorities
        if news:
            await self.announce("AuthorityChanged", news)

    async def _brokers_agree(self, held: Authorities) -> bool:
        """Try on each what the next step will ask of it. The kubelet takes its time over files."""
        if held.successor is not None:
            security = security_from(held.successor, held.trusted)
        else:
            security = security_from(held.signer, held.signer.certificate)
        try:
            for pod in await broker_pods(self.api, self.names):
                if pod.started and not pod.terminating:
                    address = self.names.pod_address(pod.node_id, INTERNAL_PORT)
                    async with connect([address], security, TIMEOUT_MS):
                        pass
        except (OSError, ApiError, KubernetesError):
            return False
        # With none running, the files that they will start with must at least have been written.
        written = self.secrets.get(self.names.brokers_secret)
        return secret_data(written).get("ca.crt") == held.trusted

    async def _current(self, held: KeyPair, name: str, hosts: frozenset[str]) -> KeyPair:
        assert self.authorities is not None
        signer, now = self.authorities.signer, datetime.now(UTC)
        subject = certificates.own_subject(name)
        if held.is_sound():
            if not certificates.is_current(held.certificate, signer, now):
                await self.announce("CertificateRenewed", f"renewing the {name} certificate")
            elif (held.parsed.subject, certificates.hosts_of(held)) == (subject, hosts):
                return held
        return certificates.issue(signer, subject, now, hosts)

    async def _write(self, ref: Ref, data: dict[str, str], *, owned: bool = True) -> None:
        manifest = child(self.cluster, ref, secret_body(data), owned=owned)
        self.secrets[ref] = await ensure(self.api, ref, manifest, self.secrets.get(ref))


def _pair_in(secret: Manifest | None, stem: str) -> KeyPair:
    data = secret_data(secret)
    return KeyPair(data.get(f"{stem}.crt", ""), data.get(f"{stem}.key", ""))


def _admin_data(names: Names, pair: KeyPair, trusted: str) -> dict[str, str]:
    """With the keys of a KafkaUser's Secret."""
    bootstrap, login = (
        str(names.bootstrap_address(ADMIN_PORT)),
        client_settings.by_certificate(pair),
    )
    pem = {"ca.crt": trusted, "user.crt": pair.certificate, "user.key": pair.key}
    return pem | client_settings.files(bootstrap, "SSL", login, trusted)


@cache
def _dns_domain() -> str | None:
    """The kubelet puts `svc.<domain>` on every pod's search path."""
    words = _RESOLVER_FILE.read_text().split() if _RESOLVER_FILE.exists() else []
    # The last, since a namespace that is called svc comes before it.
    domains = [word.removeprefix("svc.").rstrip(".") for word in words if word.startswith("svc.")]
    return domains[-1] if domains else None
