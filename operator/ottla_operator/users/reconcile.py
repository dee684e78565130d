"""One pass over a cluster's users: revoke those that are gone, then a batch of the others."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime
from http import HTTPStatus
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ottla.client.admin import Admin, Mechanism
from ottla.protocol.errors import ApiError
from ottla_operator import metrics
from ottla_operator.api import Kubernetes, KubernetesError
from ottla_operator.batch import Batch, Connect, catch_up, failure, read_cluster, without_cluster
from ottla_operator.catalog import Catalog
from ottla_operator.queue import note_failure
from ottla_operator.reporting import log_change
from ottla_operator.resources.cluster import KafkaCluster
from ottla_operator.resources.conditions import Ready, Verdict, Waiting
from ottla_operator.resources.objects import KAFKA_USER, Ref
from ottla_operator.resources.user import KafkaUser, UserStatus
from ottla_operator.users import act, secret, store
from ottla_operator.users.checks import name_taken, refusal
from ottla_operator.users.observe import LiveUser, live_users
from ottla_operator.users.plan import (
    Change,
    change_for,
    confinement,
    is_abandoned,
    outcome,
    revocation,
)
from ottla_operator.users.secret import ClientAccess

logger = logging.getLogger(__name__)

ReadAccess = Callable[[KafkaCluster], Awaitable[ClientAccess | None]]


class _Issued(NamedTuple):
    status: UserStatus
    password: str | None
    """One that the brokers do not have yet."""


async def reconcile_users(
    api: Kubernetes,
    connect: Connect,
    read_access: ReadAccess,
    catalog: Catalog[KafkaUser],
    cluster_ref: Ref,
) -> Verdict | None:
    batch = Batch(api, catalog, cluster_ref)
    cluster = await read_cluster(api, cluster_ref)
    if cluster is None:
        await batch.each(lambda ref: batch.conclude(ref, without_cluster(cluster_ref)))
        return batch.verdict()
    users = _Pass(api, catalog, batch, cluster)
    await batch.each(users.screen)
    try:
        async with connect(cluster) as admin:
            await catch_up(admin)
            live = await live_users(admin)
            all_revoked = await users.revoke(admin, live)
            if batch.open:
                await users.provide(admin, live, await read_access(cluster))
    except (OSError, ApiError) as error:
        await batch.postpone(error)
        all_revoked = False
    verdict = batch.verdict()
    if all_revoked or isinstance(verdict, Waiting):
        return verdict or Ready("there are no users")
    return Waiting("Revoking", "a user that was removed may still have access")


class _Pass:
    def __init__(
        self,
        api: Kubernetes,
        catalog: Catalog[KafkaUser],
        batch: Batch[KafkaUser],
        cluster: KafkaCluster,
    ) -> None:
        self._api = api
        self._catalog = catalog
        self._batch = batch
        self._cluster = cluster

    async def screen(self, ref: Ref) -> None:
        user = self._batch.open[ref]
        if user.metadata.deleting:
            self._batch.dismiss(ref)
        elif refused := refusal(user, self._cluster):
            await self._batch.conclude(ref, refused)

    async def revoke(self, admin: Admin, live: dict[str, LiveUser]) -> bool:
        """Whether all that had to go has gone. Users without a mark are not ours, and stay."""
        changes, notices, complete = {}, {}, True
        for username, user in live.items():
            if (holder := user.holder) is None:
                continue
            try:
                if await self._is_abandoned(username, holder):
                    changes[username] = revocation(user)
                    notices[username] = holder, "Revoked", f"revoked the user {username}"
                elif (change := confinement(holder, user, self._cluster)).withdraw:
                    changes[username] = change
                    notices[username] = holder, "Confined", "removed ACLs outside its prefix"
            except (KubernetesError, msgspec.ValidationError) as error:
                note_failure(KAFKA_USER, holder, error)
                complete = False
        failed = await act.apply(admin, changes)
        for username, notice in notices.items():
            if username not in failed:
                log_change(*notice)
                live[username] = outcome(live[username], changes[username])
        for username, refused in failed.items():
            metrics.ERRORS.labels(KAFKA_USER.name).inc()
            logger.warning("the user %s could not be revoked yet: %s", username, refused.error)
        return complete and not failed

    async def _is_abandoned(self, username: str, holder: Ref) -> bool:
        if not is_abandoned(username, self._catalog.get(holder), self._cluster):
            return False
        try:
            user = msgspec.convert(await self._api.get(holder), KafkaUser | None)
        except KubernetesError as error:
            # Where the chart grants rights by namespace, they go with a tenant's namespace.
            is_tenant = holder.namespace != self._cluster.metadata.namespace
            if is_tenant and error.status == HTTPStatus.FORBIDDEN:
                return True
            raise
        return is_abandoned(username, user, self._cluster)

    async def provide(
        self, admin: Admin, live: Mapping[str, LiveUser], access: ClientAccess | None
    ) -> None:
        """Credentials come last, once the user's rights are what they should be."""
        batch = self._batch
        if access is None:
            waiting = Waiting("ClusterNotReady", "waiting for the cluster's certificates")
            await batch.each(lambda ref: batch.conclude(ref, waiting))
            return
        users = dict(batch.open)
        found = {ref: live.get(user.username, LiveUser()) for ref, user in users.items()}
        planned = await batch.each(lambda ref: self._plan(ref, found[ref]))
        plans = {ref: plan for ref, plan in planned.items() if plan is not None}
        failed = await act.apply(admin, {users[ref].username: plans[ref][0] for ref in plans})

        async def issue(ref: Ref) -> _Issued | None:
            if refused := failed.get(users[ref].username):
                await batch.conclude(ref, failure(*refused))
                return None
            change, held = plans[ref]
            if summary := change.summary():
                await self._announce_change(ref, found[ref], summary)
            return await self._issue(ref, held, found[ref], access)

        issued = {ref: each for ref, each in (await batch.each(issue)).items() if each is not None}
        errors = await act.set_passwords(
            admin, {users[ref].username: new for ref, (_, new) in issued.items() if new}
        )

        async def finish(ref: Ref) -> None:
            user, (status, new_password) = users[ref], issued[ref]
            if error := errors.get(user.username):
                await batch.conclude(ref, failure(error, "spec.authentication"))
                return
            if new_password and user.status.password_version is not None:
                await batch.announce(ref, "PasswordSet", "gave the brokers the Secret's password")
            await batch.conclude(ref, self._verdict(user), status)

        await batch.each(finish)

    async def _plan(self, ref: Ref, live: LiveUser) -> tuple[Change, store.Holdings] | None:
        batch, user = self._batch, self._batch.open[ref]
        held = name_taken(user, self._cluster, live.holder) or await store.read(self._api, user)
        if not isinstance(held, store.Holdings):
            await batch.conclude(ref, held)
            return None
        change = change_for(user, live)
        if change.summary():
            await batch.confirm(ref)
        return change, held

    async def _announce_change(self, ref: Ref, live: LiveUser, summary: str) -> None:
        user = self._batch.open[ref]
        drift = user.status.is_ready_at(user.metadata.generation)
        if live.holder is not None or drift:
            await self._batch.announce(ref, "Updated", summary, drift=drift)
        elif live != LiveUser():
            await self._batch.announce(ref, "Adopted", f"took over the existing user: {summary}")
        else:
            log_change(ref, "Created", f"created the user {user.username}")

    async def _issue(
        self, ref: Ref, held: store.Holdings, live: LiveUser, access: ClientAccess
    ) -> _Issued:
        """Write the Secret, so that no password reaches the brokers that nobody knows."""
        user = self._batch.open[ref]
        entrance = secret.entrance_for(user, self._cluster)
        entrance = entrance or secret.last_entrance(user, self._cluster, held.data)
        if held.password is not None:
            data = secret.with_password(user, held.password, access, entrance)
        elif user.login == "tls":
            data = secret.with_certificate(user, held.data, access, entrance, datetime.now(UTC))
        else:
            data = {}
        status = UserStatus(username=user.username, cluster_name=user.cluster.name)
        if not data and held.secret is None:
            return _Issued(status, None)
        written = await store.write(self._api, user, held, data)
        status = replace(status, secret=user.metadata.name if data else None)

        metrics.forget_certificates(ref)
        if (pair := secret.key_pair_in(data)) and self._catalog.get(ref):
            metrics.note_certificate(ref, "user", pair.not_after)
            if held.data.get("user.crt") not in (None, data["user.crt"]):
                message = f"the Secret has a new certificate, valid until {pair.not_after:%Y-%m-%d}"
                await self._batch.announce(ref, "CertificateRenewed", message)
        if held.password is None:
            return _Issued(status, None)
        uids = written["metadata"]["uid"], self._cluster.metadata.uid
        version = secret.password_version(held.password, *uids)
        is_set = user.status.password_version == version and Mechanism.SHA_512 in live.mechanisms
        status = replace(status, password_version=version)
        return _Issued(status, None if is_set else held.password.decode())

    def _verdict(self, user: KafkaUser) -> Ready | Waiting:
        if not store.needs_secret(user):
            return Ready(f"the user {user.username} is as specified")
        if entrance := secret.entrance_for(user, self._cluster):
            return Ready(f"its Secret has settings for the listener {entrance.listener.name}")
        if listeners := secret.listeners_for(user, self._cluster):
            return Waiting("NoAddress", f"waiting for the listener {listeners[0].name}")
        return Ready(f"its Secret has no client settings, as no listener takes {user.login}")
