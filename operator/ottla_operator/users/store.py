"""Reading and writing a KafkaUser's Secret."""

from base64 import b64decode, b64encode
from typing import NamedTuple

from msgspec.structs import astuple

from ottla_operator.api import FIELD_MANAGER, Kubernetes
from ottla_operator.resources.conditions import Refused, Waiting
from ottla_operator.resources.objects import (
    KAFKA_USER,
    MANAGED_BY_LABEL,
    SECRET,
    Manifest,
    Ref,
    owner_reference,
)
from ottla_operator.resources.user import KafkaUser
from ottla_operator.users.secret import PASSWORD_KEY, Data, new_password, password_fault

_SOURCE_FIELD = "spec.authentication.password.valueFrom.secretKeyRef"
_LABELS = {MANAGED_BY_LABEL: FIELD_MANAGER, "app.kubernetes.io/component": "kafka-user"}


class Holdings(NamedTuple):
    secret: Manifest | None
    """The user's own Secret, if it has one."""
    password: bytes | None
    """The password that it is to have, if it logs in with one."""

    @property
    def data(self) -> Data:
        return _data_of(self.secret)


def needs_secret(user: KafkaUser) -> bool:
    return user.login in ("scram-sha-512", "tls")


async def read(api: Kubernetes, user: KafkaUser) -> Holdings | Waiting | Refused:
    secret = await api.get(_secret_of(user))
    if secret is not None and not _is_own(secret, user):
        if needs_secret(user):
            return _obstacle(secret, user)
        secret = None
    if user.spec.authentication is None or user.login != "scram-sha-512":
        return Holdings(secret, None)
    if user.spec.authentication.password is None:
        password = _data_of(secret).get(PASSWORD_KEY) or new_password()
        source = f"metadata.name: the password in the Secret {user.metadata.name}"
    else:
        name, key = astuple(user.spec.authentication.password.value_from.secret_key_ref)
        if name == user.metadata.name:
            return Refused(
                "InvalidSpec",
                f"{_SOURCE_FIELD}.name: {name} is the Secret that this resource writes; "
                "keep the password in one with another name",
            )
        given = _data_of(await api.get(Ref(SECRET, user.metadata.namespace, name)))
        if key not in given:
            message = f"{_SOURCE_FIELD}: waiting for a Secret {name} with the key {key}"
            return Waiting("NoPassword", message)
        password, source = given[key], f"{_SOURCE_FIELD}: the password in the Secret {name}"
    if fault := password_fault(password):
        return Refused("InvalidPassword", f"{source} {fault}")
    return Holdings(secret, password)


async def write(api: Kubernetes, user: KafkaUser, held: Holdings, data: Data) -> Manifest:
    """Fails with a conflict if the Secret has been made or changed since it was read."""
    ref = _secret_of(user)
    encoded = {key: b64encode(value).decode() for key, value in data.items()}
    owner = owner_reference(KAFKA_USER, user.metadata)
    # The resource's own labels stay behind: a GitOps tool would prune a Secret that had them.
    metadata: Manifest = {"name": ref.name, "labels": _LABELS, "ownerReferences": [owner]}
    if held.secret is None:
        return await api.create(ref, {"metadata": metadata, "data": encoded})
    if data == held.data and _owners(held.secret):
        return held.secret
    metadata["resourceVersion"] = held.secret["metadata"]["resourceVersion"]
    return await api.patch(ref, {"metadata": metadata, "data": dict.fromkeys(held.data) | encoded})


def _secret_of(user: KafkaUser) -> Ref:
    return Ref(SECRET, user.metadata.namespace, user.metadata.name)


def _data_of(secret: Manifest | None) -> Data:
    return {key: b64decode(text) for key, text in (secret or {}).get("data", {}).items()}


def _owners(secret: Manifest) -> list[Manifest]:
    return list(secret["metadata"].get("ownerReferences", ()))


def _is_own(secret: Manifest, user: KafkaUser) -> bool:
    if owners := _owners(secret):
        return any(owner["uid"] == user.metadata.uid for owner in owners)
    # A Secret comes back from a backup without its owner, and clients still have its password.
    return bool(_LABELS.items() <= secret["metadata"].get("labels", {}).items())


def _obstacle(secret: Manifest, user: KafkaUser) -> Waiting | Refused:
    name = user.metadata.name
    predecessor = KAFKA_USER.api_version, KAFKA_USER.name, name
    if any((o["apiVersion"], o["kind"], o["name"]) == predecessor for o in _owners(secret)):
        return Waiting("OldSecret", f"waiting for the Secret of an earlier {name} to be deleted")
    return Refused(
        "SecretTaken",
        f"metadata.name: a Secret named {name} exists and is not this resource's; "
        "delete that, or choose another name",
    )
