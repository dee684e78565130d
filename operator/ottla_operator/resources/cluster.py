"""The KafkaCluster resource. The descriptions are what `kubectl explain` prints."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from ottla_operator.resources.conditions import Status
from ottla_operator.resources.objects import Manifest, Metadata, Model, keyed_by, rules

# A pod's revision label is `<name>-kafka-` and up to ten characters, and may hold 63.
MAX_NAME_LENGTH = 46
MAX_REPLICAS = 100

COLUMNS: list[Manifest] = [
    {"name": "Brokers", "type": "integer", "jsonPath": ".spec.replicas"},
    {"name": "Up", "type": "integer", "jsonPath": ".status.readyReplicas"},
    {"name": "Bootstrap", "type": "string", "jsonPath": ".status.listeners[0].bootstrapServers"},
    {"name": "Image", "type": "string", "jsonPath": ".status.image", "priority": 1},
]
SUBRESOURCES: Manifest = {
    "scale": {
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".status.selector",
    }
}

# Every text that this allows is a quantity to Kubernetes.
_QUANTITY = r"^([0-9]+(\.[0-9]+)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE])?$"
Quantity = int | Annotated[str, Meta(pattern=_QUANTITY, max_length=32)]
Amounts = dict[str, Quantity]
Port = Annotated[int, Meta(ge=1, le=65535)]
Host = Annotated[str, Meta(pattern=r"^([-A-Za-z0-9.:]|\{broker\})+$", max_length=253)]
ObjectName = Annotated[str, Meta(pattern="^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", max_length=253)]
Authentication = Literal["scram-sha-512", "tls", "none"]


class Storage(Model, frozen=True, kw_only=True):
    size: Annotated[
        Quantity, Meta(description="The size of each volume, such as 10Gi. It can only be raised.")
    ]
    class_name: Annotated[
        str | None,
        Meta(description="The StorageClass, which cannot be changed. Left out: the default class."),
    ] = None


class Resources(Model, frozen=True, kw_only=True):
    requests: Annotated[
        Amounts,
        Meta(description="What a broker is promised, such as cpu and memory."),
    ] = field(default_factory=dict)
    limits: Annotated[
        Amounts,
        Meta(description="The most that a broker may use."),
    ] = field(default_factory=dict)


class BrokerOverride(Model, frozen=True, kw_only=True):
    id: Annotated[int, Meta(ge=0, le=MAX_REPLICAS - 1, description="The number in the pod's name.")]
    advertised_host: Annotated[
        Host | None, Meta(description="The host that clients are told to use for this broker.")
    ] = None
    advertised_port: Annotated[
        Port | None, Meta(description="The port that clients are told to use for this broker.")
    ] = None


class Listener(Model, frozen=True, kw_only=True):
    # The port is named `tcp-<name>`, which may hold 15 characters.
    name: Annotated[
        str,
        Meta(
            pattern="^[a-z][a-z0-9]{0,10}$",
            max_length=11,
            description="Up to 11 small letters and digits.",
            extra_json_schema=rules(
                (
                    "!(self in ['admin', 'controller', 'prometheus'])",
                    "admin, controller and prometheus are reserved; choose another name",
                )
            ),
        ),
    ]
    port: Annotated[
        int,
        Meta(
            ge=1024,
            le=65535,
            description="The port in the pods and the Services. 9090, 9091 and 9404 are taken.",
            extra_json_schema=rules(
                ("!(self in [9090, 9091, 9404])", "9090, 9091 and 9404 are taken; choose another")
            ),
        ),
    ]
    type: Annotated[
        Literal["internal", "nodeport", "loadbalancer"],
        Meta(
            description="internal is for clients inside Kubernetes. The others make a Service of "
            "that type for each broker, and one to bootstrap from."
        ),
    ] = "internal"
    tls: Annotated[bool, Meta(description="Whether connections are encrypted.")] = True
    authentication: Annotated[
        Authentication,
        Meta(
            description="How a KafkaUser logs in: by password or by certificate. With none, "
            "whoever reaches the listener can use and delete every topic, but cannot alter the "
            "cluster, its users or its ACLs."
        ),
    ] = "scram-sha-512"
    certificate_secret: Annotated[
        ObjectName | None,
        Meta(
            description="A Secret with the tls.crt and tls.key that this listener shows, such as "
            "cert-manager's. A renewal restarts nothing. Left out: a certificate from the "
            "cluster's CA."
        ),
    ] = None
    node_port: Annotated[
        Port | None,
        Meta(
            description="The node port to bootstrap from. Broker 0 takes the next one, and so on. "
            "Kubernetes hands out those below 30086 last. Left out: it chooses."
        ),
    ] = None
    advertised_host: Annotated[
        Host | None,
        Meta(
            description="The host that clients are told to use. {broker} in it stands for the "
            "broker's id, or the word bootstrap. Left out: that of the pod, its node or its load "
            "balancer."
        ),
    ] = None
    brokers: Annotated[
        tuple[BrokerOverride, ...],
        Meta(
            max_length=MAX_REPLICAS,
            description="The addresses of single brokers.",
            extra_json_schema=keyed_by("id"),
        ),
    ] = ()
    annotations: Annotated[
        dict[str, str],
        Meta(description="For this listener's own Services. {broker} is as in advertisedHost."),
    ] = field(default_factory=dict)
    source_ranges: Annotated[
        tuple[str, ...], Meta(description="The CIDR ranges that a load balancer admits.")
    ] = ()

    @property
    def security_protocol(self) -> str:
        login = "SASL_" if self.authentication == "scram-sha-512" else ""
        return login + ("SSL" if self.tls else "PLAINTEXT")


DEFAULT_LISTENER = Listener(name="tls", port=9093)

_LISTENER_RULES = rules(
    ("self.tls || self.authentication != 'tls'", "authentication: tls needs tls: true"),
    ("self.tls || !has(self.certificateSecret)", "certificateSecret needs tls: true"),
    ("self.type == 'nodeport' || !has(self.nodePort)", "nodePort needs type: nodeport"),
    (
        "self.type == 'loadbalancer' || !has(self.sourceRanges)",
        "sourceRanges needs type: loadbalancer",
    ),
    (
        "self.type != 'internal' || !has(self.annotations)",
        "annotations needs type: nodeport or loadbalancer",
    ),
)


class PodSettings(Model, frozen=True, kw_only=True):
    labels: Annotated[
        dict[str, str],
        Meta(description="Labels for each pod."),
    ] = field(default_factory=dict)
    annotations: Annotated[
        dict[str, str],
        Meta(description="Annotations for each pod."),
    ] = field(default_factory=dict)
    node_selector: Annotated[
        dict[str, str],
        Meta(description="As in a Pod."),
    ] = field(default_factory=dict)
    affinity: Annotated[
        dict[str, Any],
        Meta(description="As in a Pod. With no podAntiAffinity, pods prefer different nodes."),
    ] = field(default_factory=dict)
    tolerations: Annotated[tuple[dict[str, Any], ...], Meta(description="As in a Pod.")] = ()
    topology_spread_constraints: Annotated[
        tuple[dict[str, Any], ...],
        Meta(description="As in a Pod. Left out: pods prefer different zones."),
    ] = ()
    image_pull_secrets: Annotated[tuple[dict[str, str], ...], Meta(description="As in a Pod.")] = ()
    priority_class_name: Annotated[str | None, Meta(description="As in a Pod.")] = None


class Authority(Model, frozen=True, kw_only=True):
    generation: Annotated[
        int, Meta(ge=0, description="Raise it to replace the CA before it is due.")
    ] = 0
    overlap_hours: Annotated[
        int,
        Meta(
            ge=0,
            le=8760,
            description="How long clients have to take up a new CA before it signs, and how long "
            "the old one is trusted after that.",
        ),
    ] = 720


class Tenant(Model, frozen=True, kw_only=True):
    namespace: Annotated[
        str,
        Meta(
            pattern="^[a-z0-9]([-a-z0-9]*[a-z0-9])?$",
            max_length=63,
            description="The namespace that is admitted.",
        ),
    ]
    prefix: Annotated[
        str,
        Meta(
            pattern="^[a-zA-Z0-9][a-zA-Z0-9._-]*$",
            max_length=64,
            description="What the names of its topics, groups and users must begin with.",
        ),
    ]


class ClusterSpec(Model, frozen=True, kw_only=True):
    replicas: Annotated[
        int,
        Meta(
            ge=1,
            le=MAX_REPLICAS,
            description="The number of brokers. It takes three to survive the loss of any one. "
            "Lowering it first moves their data to the others.",
        ),
    ]
    storage: Annotated[Storage, Meta(description="Each broker's volume.")]
    listeners: Annotated[
        tuple[Annotated[Listener, Meta(extra_json_schema=_LISTENER_RULES)], ...],
        Meta(
            max_length=16,
            description="Where clients connect. Left out: TLS and SCRAM-SHA-512 on port 9093.",
            extra_json_schema=keyed_by("name")
            | rules(
                (
                    "self.all(a, self.exists_one(b, a.port == b.port))",
                    "each listener needs a port of its own",
                )
            ),
        ),
    ] = ()
    image: Annotated[
        Annotated[str, Meta(pattern=r"^\S+$")] | None,
        Meta(description="Left out: status.image, which starts as the operator's own image."),
    ] = None
    config: Annotated[
        dict[str, Any],
        Meta(description="Broker settings, by Kafka's keys. Dynamic ones restart nothing."),
    ] = field(default_factory=dict)
    resources: Annotated[
        Resources | None,
        Meta(description="Of each broker. Left out: requests of 100m CPU and 256Mi, no limits."),
    ] = None
    pod: Annotated[
        PodSettings, Meta(description="Where the brokers' pods run, and what they carry.")
    ] = PodSettings()
    authority: Annotated[
        Authority, Meta(description="The replacing of the cluster's certificate authority.")
    ] = Authority()
    tenants: Annotated[
        tuple[Tenant, ...],
        Meta(
            max_length=100,
            description="Other namespaces that may bring KafkaTopics and KafkaUsers.",
            extra_json_schema=keyed_by("namespace")
            | rules(
                (
                    "self.all(a, self.exists_one(b, a.prefix.startsWith(b.prefix)))",
                    "no tenant's prefix may begin with another's",
                )
            ),
        ),
    ] = ()
    paused: Annotated[
        bool,
        Meta(
            description="The operator leaves the brokers alone, and renews no certificate. "
            "It still serves topics and users."
        ),
    ] = False
    hibernated: Annotated[
        bool, Meta(description="Stop every pod, and keep the volumes, Services and Secrets.")
    ] = False

    @property
    def effective_listeners(self) -> tuple[Listener, ...]:
        return self.listeners or (DEFAULT_LISTENER,)


class ListenerStatus(Model, frozen=True, kw_only=True):
    name: Annotated[str, Meta(description="The listener's name.")]
    bootstrap_servers: Annotated[str, Meta(description="A client's bootstrap.servers.")]
    brokers: Annotated[
        tuple[str, ...], Meta(description="The address of each broker, in the order of their ids.")
    ] = ()


class CertificateStatus(Model, frozen=True, kw_only=True):
    name: Annotated[str, Meta(description="Whose it is.")]
    not_after: Annotated[str, Meta(description="When it expires.")]


class ClusterStatus(Status, frozen=True, kw_only=True):
    cluster_id: Annotated[str | None, Meta(description="Kafka's id for the cluster.")] = None
    image: Annotated[
        str | None, Meta(description="The last image that every broker was Ready on.")
    ] = None
    replicas: Annotated[int, Meta(description="The number of brokers' pods.")] = 0
    ready_replicas: Annotated[int, Meta(description="The number of Ready brokers.")] = 0
    selector: Annotated[str | None, Meta(description="The label of the brokers' pods.")] = None
    listeners: Annotated[
        tuple[ListenerStatus, ...], Meta(description="Each listener that has an address.")
    ] = ()
    certificates: Annotated[
        tuple[CertificateStatus, ...], Meta(description="The certificates that are in use.")
    ] = ()


class KafkaCluster(Model, frozen=True, kw_only=True):
    """A cluster of Ottla brokers. Deleting it keeps their volumes and its CA."""

    metadata: Metadata
    spec: Annotated[ClusterSpec, Meta(description="The cluster that is wanted.")]
    status: Annotated[ClusterStatus, Meta(description="The cluster as it is.")] = ClusterStatus()
