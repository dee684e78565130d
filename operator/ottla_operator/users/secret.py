"""What a KafkaUser's Secret holds, as a pure function of what it held."""

import hashlib
import hmac
import secrets
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple, Protocol

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from ottla_operator import client_settings
from ottla_operator.certificates import KeyPair
from ottla_operator.resources.cluster import KafkaCluster, Listener
from ottla_operator.resources.user import KafkaUser

Data = dict[str, bytes]

PASSWORD_KEY = "password"
MAX_PASSWORD_BYTES = 1024

_RANDOM_BYTES = 24


class ClientAccess(Protocol):
    """What a cluster's certificate authorities do for its users."""

    @property
    def trusted(self) -> str: ...

    def issue(self, name: str, now: datetime, /) -> KeyPair: ...

    def is_current(self, certificate: str, now: datetime, /) -> bool: ...


class Entrance(NamedTuple):
    """The listener that a user's settings lead to."""

    listener: Listener
    bootstrap_servers: str


def listeners_for(user: KafkaUser, cluster: KafkaCluster) -> list[Listener]:
    """Those that take this user's login, best first: a Secret is for pods inside Kubernetes."""
    fitting = (
        each for each in cluster.spec.effective_listeners if each.authentication == user.login
    )
    return sorted(fitting, key=lambda each: (each.type != "internal", not each.tls))


def entrance_for(user: KafkaUser, cluster: KafkaCluster) -> Entrance | None:
    addresses = {each.name: each.bootstrap_servers for each in cluster.status.listeners}
    for listener in listeners_for(user, cluster):
        if listener.name in addresses:
            return Entrance(listener, addresses[listener.name])
    return None


def last_entrance(user: KafkaUser, cluster: KafkaCluster, held: Data) -> Entrance | None:
    """While a listener has no address, pods that mount the Secret must still find their files."""
    listeners, address = listeners_for(user, cluster), held.get("bootstrap.servers")
    return Entrance(listeners[0], address.decode()) if listeners and address else None


def new_password() -> bytes:
    # Nothing in it needs quoting anywhere, nor can it be taken for a flag.
    return secrets.token_hex(_RANDOM_BYTES).encode()


def password_fault(password: bytes) -> str | None:
    """It never quotes the password."""
    try:
        text = password.decode()
    except UnicodeDecodeError:
        return "is not UTF-8 text"
    if not text or len(password) > MAX_PASSWORD_BYTES:
        return f"must have 1 to {MAX_PASSWORD_BYTES} bytes"
    if text.startswith("\N{BYTE ORDER MARK}"):
        return "begins with a byte order mark; save it without one"
    if text != text.strip():
        return "begins or ends with a line break or a space; remove that (`echo -n` adds none)"
    return None if text.isprintable() else "has a control character in it; remove that"


def password_version(password: bytes, secret_uid: str, cluster_uid: str) -> str:
    """Safe in a status: to test a guess takes the uid, which only the Secret's readers see."""
    key = f"{secret_uid} {cluster_uid}".encode()
    return hmac.new(key, password, hashlib.sha256).hexdigest()[:16]


def key_pair_in(data: Mapping[str, bytes]) -> KeyPair | None:
    try:
        pair = KeyPair(data["user.crt"].decode(), data["user.key"].decode())
    except (KeyError, UnicodeDecodeError):
        return None
    return pair if pair.is_sound() else None


def with_password(
    user: KafkaUser, password: bytes, access: ClientAccess, entrance: Entrance | None
) -> Data:
    text = password.decode()
    files = {
        "username": user.username.encode(),
        PASSWORD_KEY: password,
        "sasl.jaas.config": client_settings.jaas_config(user.username, text).encode(),
    }
    return files | _settings(client_settings.by_password(user.username, text), access, entrance)


def with_certificate(
    user: KafkaUser, held: Data, access: ClientAccess, entrance: Entrance | None, now: datetime
) -> Data:
    name, pair = user.metadata.name, key_pair_in(held)
    store_password = held.get("user.password") or new_password()
    store = held.get("user.p12") if held.get("user.password") else None
    if pair is None or not access.is_current(pair.certificate, now):
        pair, store = access.issue(name, now), None
    files = {
        "user.crt": pair.certificate.encode(),
        "user.key": pair.key.encode(),
        "user.p12": store or _key_store(name, pair, store_password),
        "user.password": store_password,
    }
    return files | _settings(client_settings.by_certificate(pair), access, entrance)


def _key_store(name: str, pair: KeyPair, password: bytes) -> bytes:
    key = serialization.load_pem_private_key(pair.key.encode(), password=None)
    return pkcs12.serialize_key_and_certificates(
        name.encode(),
        key,  # type: ignore[arg-type]  # It is one that we made.
        pair.parsed,
        None,
        serialization.BestAvailableEncryption(password),
    )


def _settings(
    login: client_settings.Settings, access: ClientAccess, entrance: Entrance | None
) -> Data:
    texts = {"ca.crt": access.trusted}
    if entrance is not None:
        listener, bootstrap = entrance
        trusted = access.trusted if listener.tls and listener.certificate_secret is None else None
        texts |= client_settings.files(bootstrap, listener.security_protocol, login, trusted)
    return {key: text.encode() for key, text in texts.items()}
