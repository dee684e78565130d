"""One pass over a KafkaCluster. All progress is read from live state, so any pass can resume."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http import HTTPStatus

import msgspec
from msgspec.structs import replace

from ottla.client.security import ClientSecurity
from ottla.protocol.errors import ApiError
from ottla_operator import metrics
from ottla_operator.api import Kubernetes, KubernetesError
from ottla_operator.cluster import ask, checks, dynamic, manifests, volumes
from ottla_operator.cluster.act import Actions
from ottla_operator.cluster.addresses import Addresses, is_misplaced, outside_routes, plan_addresses
from ottla_operator.cluster.brokers import as_operator, broker_pods
from ottla_operator.cluster.children import digest, ensure, is_applied
from ottla_operator.cluster.keyring import Keyring
from ottla_operator.cluster.manifests import Installation
from ottla_operator.cluster.names import CLUSTER_LABEL
from ottla_operator.cluster.observe import observe, read_claims
from ottla_operator.cluster.observed import Observed, StatefulSet, Unreachable
from ottla_operator.cluster.roll import Restart, next_step
from ottla_operator.cluster.scale import Scaling, plan_scaling
from ottla_operator.reporting import report
from ottla_operator.resources.cluster import CertificateStatus, KafkaCluster
from ottla_operator.resources.conditions import SOON_S, Ready, Refused, Resting, Verdict, Waiting
from ottla_operator.resources.objects import Manifest, Ref, timestamp

# An invalid object, or one that a quota or an admission policy forbids.
_REJECTIONS = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)
# Server-side apply reports a field that is unknown, or of the wrong type, as a fault of its own.
_MISFIT = "failed to create typed patch object"
_AUTHORITY_POLL_S = 2.0


async def reconcile_cluster(
    api: Kubernetes, installation: Installation, ref: Ref
) -> Verdict | None:
    cluster = msgspec.convert(await api.get(ref), KafkaCluster | None)
    if cluster is None or cluster.metadata.deleting:
        # Kubernetes collects the children. The claims and the CA have no owner, and stay.
        return None
    actions = Actions(api, cluster)
    keyring = await Keyring.read(api, cluster, actions.announce)
    this = _Pass(installation, actions, keyring)
    verdict = await this.run()

    in_use = keyring.in_use
    metrics.forget_certificates(ref)
    for name, pair in in_use.items():
        metrics.note_certificate(ref, name, pair.not_after)
    status = replace(
        this.status,
        selector=f"{CLUSTER_LABEL}={ref.name}",
        certificates=tuple(
            CertificateStatus(name=name, not_after=timestamp(pair.not_after))
            for name, pair in in_use.items()
        ),
    )
    await report(api, ref, cluster.metadata, cluster.status, status, verdict)
    return verdict


class _Pass:
    def __init__(self, installation: Installation, actions: Actions, keyring: Keyring) -> None:
        self.status = actions.cluster.status
        self._installation = installation
        self._actions = actions
        self._keyring = keyring
        self._api = actions.api
        self._cluster = actions.cluster
        self._spec = actions.cluster.spec
        self._names = actions.names
        # What stands between the cluster and Ready, the first to be found first.
        self._hindrances: list[Refused | Waiting] = []

    async def run(self) -> Verdict:
        keyring = self._keyring
        obstacle = checks.name_taken(self._names.secrets, keyring.foreign)
        if keyring.is_damaged:
            obstacle = checks.damaged_authority(self._names)
        if keyring.secrets and not (obstacle or self._spec.paused):
            # Before all else, so that no other trouble lets them expire.
            with self._concern("the certificates"):
                await keyring.renew()
        claims = await read_claims(self._api, self._names)
        pods = await broker_pods(self._api, self._names)
        ready = sum(pod.ready for pod in pods)
        self.status = replace(self.status, replicas=len(pods), ready_replicas=ready)
        if self._spec.paused:
            return Resting("Paused", "spec.paused is set, so nothing is changed or renewed")
        if obstacle:
            return obstacle
        security = as_operator(keyring.authorities) if keyring.authorities else None
        observed = await observe(self._api, self._cluster, claims, pods, security)
        if leftover := checks.leftover(self._cluster, observed):
            return leftover
        self.status = replace(self.status, cluster_id=observed.cluster_id(self.status.cluster_id))
        with self._concern("the claims"):
            await self._actions.mark_claims(observed)
        return await self._follow_spec(observed, security)

    async def _follow_spec(self, observed: Observed, security: ClientSecurity | None) -> Verdict:
        cluster, spec, names = self._cluster, self._spec, self._names
        if objection := (
            checks.refusal(cluster, observed) or checks.certificate_fault(spec, self._keyring.given)
        ):
            return objection
        scaling, image = plan_scaling(spec.replicas, observed), self._image(observed)
        around = manifests.surroundings(
            cluster, scaling.brokers, self._installation.namespace, observed.pods
        )
        pods = 0 if spec.hibernated else scaling.brokers
        stateful_set = manifests.stateful_set(cluster, image, pods, observed.stateful_set)
        wanted = around | {names.stateful_set: stateful_set}
        if refused := (
            checks.name_taken([*wanted, names.config_map], observed.foreign)
            or await self._rehearse(wanted, observed)
        ):
            return refused

        with self._concern("spec.storage.size"):
            await self._actions.grow_claims(scaling.brokers, observed)
        addresses = await self._surround(around, scaling.brokers, observed)
        verdict: Verdict | None = None
        with self._concern("the pods"):
            await self._configure(addresses, observed)
            found = observed.children.get(names.stateful_set)
            applied = await ensure(self._api, names.stateful_set, stateful_set, found)
            if security is not None and not spec.hibernated:
                await self._instruct(scaling, observed, security)
            verdict = await self._roll(StatefulSet.read(applied), addresses, observed, security)
        if isinstance(verdict, Ready):
            self.status = replace(self.status, image=image)
            with self._concern("the certificates"):
                await self._keyring.cover(addresses.hosts, only=True)
        verdict = self._conclude(verdict, scaling, addresses, observed)
        if isinstance(verdict, Ready):
            return await self._unrouted(scaling.brokers) or verdict
        return verdict

    def _image(self, observed: Observed) -> str:
        rendered = observed.stateful_set.rendered if observed.stateful_set else None
        # With no id, no broker has ever run on it, and it may be the mistake that was just undone.
        running = rendered.inputs.get("image") if rendered and self.status.cluster_id else None
        return self._spec.image or self.status.image or running or self._installation.image

    async def _rehearse(self, wanted: dict[Ref, Manifest], observed: Observed) -> Refused | None:
        """A spec of which Kubernetes would reject a part must change nothing."""
        for ref, manifest in wanted.items():
            if is_applied(manifest, observed.children.get(ref)):
                continue
            try:
                await self._api.apply(ref, manifest, dry_run=True)
            except KubernetesError as error:
                if _is_rejection(error):
                    return Refused("Rejected", f"Kubernetes rejects {ref}: {error}")
        return None

    async def _surround(
        self, around: dict[Ref, Manifest], brokers: int, observed: Observed
    ) -> Addresses:
        children = dict(observed.children)
        with self._concern("the Services"):
            await self._actions.remove_services(around, observed)
        for ref, manifest in around.items():
            with self._concern(str(ref)):
                children[ref] = await ensure(self._api, ref, manifest, children.get(ref))
        addresses = plan_addresses(self._names, self._spec, brokers, observed, children)
        self.status = replace(self.status, listeners=addresses.listeners)
        return addresses

    async def _configure(self, addresses: Addresses, observed: Observed) -> None:
        """Write the files that the pods mount."""
        keyring, ref = self._keyring, self._names.config_map
        with self._concern("the certificates"):
            if not keyring.secrets:
                await keyring.renew()
            if keyring.authorities is not None:
                await keyring.cover(addresses.hosts)
        keys = dynamic.keys_to_note(self._spec, observed)
        config_map = manifests.config_map(
            self._cluster, self.status.cluster_id, addresses.placements, keys
        )
        await ensure(self._api, ref, config_map, observed.children.get(ref))
        with self._concern("the pods' files"):
            files = digest([config_map["data"], keyring.mounted])
            await self._actions.refresh_files(observed.pods, files)

    async def _instruct(
        self, scaling: Scaling, observed: Observed, security: ClientSecurity
    ) -> None:
        with self._concern("spec.replicas"):
            await self._actions.change_members(scaling, observed, security)
        with self._concern("spec.config"):
            changes = dynamic.setting_changes(self._spec, observed)
            if waiting := await self._actions.change_settings(changes, observed, security):
                self._hindrances.append(waiting)

    async def _roll(
        self,
        stateful_set: StatefulSet,
        addresses: Addresses,
        observed: Observed,
        security: ClientSecurity | None,
    ) -> Verdict:
        names, pods = self._names, observed.pods
        if self._spec.hibernated:
            if pods:
                return Waiting("Hibernating", f"waiting for pod {pods[0].name} to stop")
            return Resting("Hibernated", "no pod runs, and the volumes are kept")
        step = next_step(names, stateful_set, pods, observed.quorum)
        if isinstance(step, Ready):
            assert security is not None
            running = await ask.running_settings(names, pods, security)
            if isinstance(running, Unreachable):
                return Waiting("NotRouted", f"waiting for Services and DNS: {running.why}")
            misplaced = [
                node_id
                for node_id, place in addresses.placements.items()
                if is_misplaced(names, self._spec, node_id, place, running[node_id])
            ]
            step = next_step(names, stateful_set, pods, observed.quorum, misplaced)
        return await self._actions.restart(step) if isinstance(step, Restart) else step

    async def _unrouted(self, brokers: int) -> Waiting | None:
        """Each Service follows the pods at its own pace, and until then refuses connections."""
        routes = outside_routes(self._names, self._spec, brokers)
        routed = await asyncio.gather(*map(ask.is_routed, routes))
        if all(routed):
            return None
        return Waiting(
            "NotRouted", f"waiting for {routes[routed.index(False)]} to lead to a broker"
        )

    def _conclude(
        self, rolled: Verdict | None, scaling: Scaling, addresses: Addresses, observed: Observed
    ) -> Verdict:
        spec, authorities = self._spec, self._keyring.authorities
        lost = volumes.loss(self._names, self.status.cluster_id, scaling.brokers, observed)
        if lost and not spec.hibernated:
            return lost
        refusals = [each for each in self._hindrances if isinstance(each, Refused)]
        if refusals or rolled is None:
            return (refusals or self._hindrances)[0]
        if not isinstance(rolled, Ready):
            return rolled
        if waiting := next(filter(None, (*self._hindrances, scaling.waiting)), addresses.pending):
            return waiting
        if scaling.undrain:
            return Waiting("Applying", "calling off the drain", SOON_S)
        if authorities and authorities.overlap_is_over(spec.authority, datetime.now(UTC)):
            message = "waiting for every broker to take up the new CA"
            return Waiting("ReplacingAuthority", message, _AUTHORITY_POLL_S)
        if growing := volumes.still_growing(spec.storage.size, scaling.brokers, observed):
            return Ready(f"{rolled.message}, and {growing} of their volumes are still growing")
        return rolled

    @contextmanager
    def _concern(self, what: str) -> Iterator[None]:
        """A failure ends this block, is reported, and holds up nothing else."""
        try:
            yield
        except (KubernetesError, ApiError, OSError) as error:
            if isinstance(error, KubernetesError) and _is_rejection(error):
                self._hindrances.append(Refused("Rejected", f"{what}: Kubernetes says: {error}"))
            else:
                self._hindrances.append(Waiting("Retrying", f"{what}: {error}"))


def _is_rejection(error: KubernetesError) -> bool:
    return error.status in _REJECTIONS or _MISFIT in str(error)
