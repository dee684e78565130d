"""The names, labels, ports and addresses of a cluster's children."""

import re
from dataclasses import dataclass
from typing import Self

from ottla.host.network import Address
from ottla_operator.resources.cluster import KafkaCluster
from ottla_operator.resources.objects import (
    CLAIM,
    CONFIG_MAP,
    DISRUPTION_BUDGET,
    MANAGED_BY_LABEL,
    NETWORK_POLICY,
    POD,
    SECRET,
    SERVICE,
    STATEFUL_SET,
    Ref,
)

CHILD_KINDS = (CONFIG_MAP, DISRUPTION_BUDGET, NETWORK_POLICY, SECRET, SERVICE, STATEFUL_SET)
CLUSTER_LABEL = "ottla.io/cluster"
LISTENER_LABEL = "ottla.io/listener"
POD_INDEX_LABEL = "apps.kubernetes.io/pod-index"
CLAIM_TEMPLATE = "data"
CONTAINER = "kafka"
# It stands where a broker's id would, in the names of a listener's Services and hosts.
BOOTSTRAP = "bootstrap"

INTERNAL_LISTENER = "controller"
INTERNAL_PORT = 9090
ADMIN_LISTENER = "admin"
ADMIN_PORT = 9091
HTTP_PORT_NAME = "prometheus"
HTTP_PORT = 9404


def port_name(name: str) -> str:
    return f"tcp-{name}"


@dataclass(frozen=True)
class Names:
    namespace: str
    cluster: str

    @classmethod
    def of(cls, cluster: KafkaCluster) -> Self:
        return cls(cluster.metadata.namespace, cluster.metadata.name)

    @property
    def stateful_set(self) -> Ref:
        return Ref(STATEFUL_SET, self.namespace, f"{self.cluster}-kafka")

    @property
    def network_policy(self) -> Ref:
        return Ref(NETWORK_POLICY, self.namespace, f"{self.cluster}-kafka")

    @property
    def disruption_budget(self) -> Ref:
        return Ref(DISRUPTION_BUDGET, self.namespace, f"{self.cluster}-kafka")

    @property
    def config_map(self) -> Ref:
        return Ref(CONFIG_MAP, self.namespace, f"{self.cluster}-kafka-config")

    @property
    def bootstrap_service(self) -> Ref:
        return Ref(SERVICE, self.namespace, f"{self.cluster}-kafka-bootstrap")

    @property
    def brokers_service(self) -> Ref:
        return Ref(SERVICE, self.namespace, f"{self.cluster}-kafka-brokers")

    def outside_service(self, listener: str, broker: int | str) -> Ref:
        return Ref(SERVICE, self.namespace, f"{self.cluster}-kafka-{listener}-{broker}")

    def could_be_own_service(self, name: str) -> bool:
        """Labels do not tell: people and tools copy a Service together with them."""
        tail = rf"{BOOTSTRAP}|brokers|[a-z0-9]+-({BOOTSTRAP}|[0-9]+)"
        return re.fullmatch(rf"{re.escape(self.cluster)}-kafka-({tail})", name) is not None

    @property
    def authority_secret(self) -> Ref:
        return Ref(SECRET, self.namespace, f"{self.cluster}-cluster-ca")

    @property
    def trust_secret(self) -> Ref:
        return Ref(SECRET, self.namespace, f"{self.cluster}-cluster-ca-cert")

    @property
    def brokers_secret(self) -> Ref:
        return Ref(SECRET, self.namespace, f"{self.cluster}-kafka-brokers")

    @property
    def admin_secret(self) -> Ref:
        return Ref(SECRET, self.namespace, f"{self.cluster}-admin")

    @property
    def secrets(self) -> tuple[Ref, ...]:
        return self.authority_secret, self.trust_secret, self.brokers_secret, self.admin_secret

    @property
    def selector(self) -> dict[str, str]:
        return {CLUSTER_LABEL: self.cluster}

    @property
    def labels(self) -> dict[str, str]:
        # Not app.kubernetes.io/instance: Argo CD can track by it, and prunes what it did not make.
        return self.selector | {
            "app.kubernetes.io/name": "ottla",
            MANAGED_BY_LABEL: "ottla-operator",
        }

    def pod(self, node_id: int | str) -> Ref:
        return Ref(POD, self.namespace, f"{self.stateful_set.name}-{node_id}")

    def claim(self, node_id: int) -> Ref:
        return Ref(CLAIM, self.namespace, f"{CLAIM_TEMPLATE}-{self.pod(node_id).name}")

    # Host names end at `.svc`. A pod's search path adds the cluster's DNS domain, whatever it is.

    def pod_address(self, node_id: int | str, port: int) -> Address:
        host = f"{self.pod(node_id).name}.{self.brokers_service.name}.{self.namespace}.svc"
        return Address(host, port)

    def bootstrap_address(self, port: int) -> Address:
        return self.service_address(self.bootstrap_service, port)

    def service_address(self, service: Ref, port: int) -> Address:
        return Address(f"{service.name}.{self.namespace}.svc", port)

    def hosts(self, dns_domain: str | None) -> frozenset[str]:
        """Every name that leads to a broker from inside Kubernetes, or from its own pod."""
        tails = [f".{self.namespace}", f".{self.namespace}.svc"]
        if dns_domain:
            tails.append(f".{self.namespace}.svc.{dns_domain}")
        services = [self.bootstrap_service.name, self.brokers_service.name]
        heads = [*services, f"*.{self.brokers_service.name}"]
        return frozenset({"localhost", *services, *(h + tail for h in heads for tail in tails)})
