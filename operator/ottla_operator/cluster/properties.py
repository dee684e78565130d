"""A broker's settings, which reach it by three roads.

What takes a restart goes in the pod template as arguments, so that a pod's revision says what it
runs with. The seeds and the cluster id must restart nothing, and go in a shared file. Dynamic
settings are sent to the running cluster.
"""

from ottla.config.broker import dynamic_form
from ottla.config.old_addresses import OLD_KEYS
from ottla_operator.certificates import own_principal
from ottla_operator.cluster.names import (
    ADMIN_LISTENER,
    ADMIN_PORT,
    HTTP_PORT,
    INTERNAL_LISTENER,
    INTERNAL_PORT,
    Names,
)
from ottla_operator.resources.cluster import ClusterSpec, Listener
from ottla_operator.resources.settings import as_properties

DATA_DIR = "/var/lib/ottla"
CONFIG_DIR = "/etc/ottla"
TLS_DIR = "/etc/ottla-tls"
CONFIG_FILE = "server.properties"
CLIENT_FILE = "client.properties"
CLUSTER_ID_KEY = "ottla.cluster.id"

# The common names of the super users' certificates.
BROKER, OPERATOR, ADMIN = "broker", "operator", "admin"

# The keys that the operator sets, their other spellings, and what would change their meaning.
_OWNED_KEYS = {
    *OLD_KEYS,
    CLUSTER_ID_KEY,
    "advertised.listeners",
    "allow.everyone.if.no.acl.found",
    "authorizer.class.name",
    "broker.id",
    "broker.rack",
    "controller.listener.names",
    "controller.quorum.bootstrap.servers",
    "controller.quorum.voters",
    "inter.broker.listener.name",
    "listeners",
    "log.dir",
    "log.dirs",
    "node.id",
    "ottla.anonymous.data.access",
    "ottla.drain",
    "ottla.http.address",
    "ottla.peer.subjects",
    "ottla.trust.internal.network",
    "process.roles",
    "sasl.enabled.mechanisms",
    "sasl.jaas.config",
    "security.inter.broker.protocol",
    "ssl.client.auth",
    "ssl.endpoint.identification.algorithm",
    "ssl.principal.mapping.rules",
    "super.users",
}
_OWNED_PREFIXES = ("listener.", "ottla.ssl.", "ssl.key", "ssl.truststore.")

_OWN_LISTENERS = (
    Listener(name=ADMIN_LISTENER, port=ADMIN_PORT, authentication="tls"),
    Listener(name=INTERNAL_LISTENER, port=INTERNAL_PORT, authentication="tls"),
)
_CERTIFICATE_FILES = {
    "ssl.keystore.location": f"{TLS_DIR}/tls.crt",
    "ottla.ssl.key.location": f"{TLS_DIR}/tls.key",
    "ssl.truststore.location": f"{TLS_DIR}/ca.crt",
}


def is_owned(key: str) -> bool:
    return key in _OWNED_KEYS or key.startswith(_OWNED_PREFIXES)


def all_listeners(spec: ClusterSpec) -> tuple[Listener, ...]:
    return *spec.effective_listeners, *_OWN_LISTENERS


def static_settings(spec: ClusterSpec) -> dict[str, str]:
    config = as_properties(spec.config)
    return {key: text for key, text in config.items() if dynamic_form(key, text) is None}


def shared_properties(names: Names, brokers: int, cluster_id: str | None) -> dict[str, str]:
    seeds = (f"{node_id}@{names.pod_address(node_id, INTERNAL_PORT)}" for node_id in range(brokers))
    properties = {"controller.quorum.voters": ",".join(seeds)}
    if cluster_id is not None:
        # A broker that knows the id never founds, so lost volumes cannot become an empty cluster.
        properties[CLUSTER_ID_KEY] = cluster_id
    return properties


def client_properties() -> dict[str, str]:
    """For `ottla` in a broker's pod, which then needs neither a Service nor a Ready pod."""
    address = {"bootstrap.servers": f"localhost:{ADMIN_PORT}", "security.protocol": "SSL"}
    return address | _CERTIFICATE_FILES


def certificate_dir(listener: Listener) -> str:
    return f"{TLS_DIR}-{listener.name}"


def pod_properties(spec: ClusterSpec, node_id: str) -> dict[str, str]:
    """`node_id` is text so that it can be a variable for Kubernetes to fill in."""
    listeners = {each.name.upper(): each for each in all_listeners(spec)}
    properties = {
        "node.id": node_id,
        "log.dirs": DATA_DIR,
        "listeners": ",".join(f"{name}://:{each.port}" for name, each in listeners.items()),
        "listener.security.protocol.map": ",".join(
            f"{name}:{each.security_protocol}" for name, each in listeners.items()
        ),
        "controller.listener.names": INTERNAL_LISTENER.upper(),
        "ottla.http.address": f":{HTTP_PORT}",
        "super.users": ";".join(map(own_principal, (BROKER, OPERATOR, ADMIN))),
        **_CERTIFICATE_FILES,
    }
    for listener in listeners.values():
        own = _security(listener)
        properties |= {f"listener.name.{listener.name}.{key}": text for key, text in own.items()}
        if listener.authentication == "none":
            properties["ottla.anonymous.data.access"] = "true"
    return properties


def pod_addresses(names: Names, spec: ClusterSpec, node_id: str) -> dict[str, str]:
    """What each listener advertises unless the broker's placement says otherwise."""
    listeners = all_listeners(spec)
    return {each.name.upper(): str(names.pod_address(node_id, each.port)) for each in listeners}


def _security(listener: Listener) -> dict[str, str]:
    settings = {}
    if listener.authentication == "scram-sha-512":
        settings["sasl.enabled.mechanisms"] = "SCRAM-SHA-512"
    elif listener.tls:
        settings["ssl.client.auth"] = "required" if listener.authentication == "tls" else "none"
    if listener.certificate_secret is not None:
        settings["ssl.keystore.location"] = f"{certificate_dir(listener)}/tls.crt"
        settings["ottla.ssl.key.location"] = f"{certificate_dir(listener)}/tls.key"
    return settings
