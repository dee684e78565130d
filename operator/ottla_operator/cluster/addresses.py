"""Where each broker is, and where clients are told to find it. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass

from ottla.host.network import Address
from ottla_operator.cluster.names import BOOTSTRAP, Names
from ottla_operator.cluster.observed import Node, Observed, Placement
from ottla_operator.resources.cluster import ClusterSpec, Listener, ListenerStatus
from ottla_operator.resources.conditions import Waiting
from ottla_operator.resources.objects import Manifest, Ref


@dataclass(frozen=True)
class Addresses:
    placements: dict[int, Placement]
    listeners: tuple[ListenerStatus, ...]
    hosts: frozenset[str]
    """Those that the brokers' certificate must name, beyond the ones inside Kubernetes."""
    pending: Waiting | None


def plan_addresses(
    names: Names,
    spec: ClusterSpec,
    brokers: int,
    observed: Observed,
    services: Mapping[Ref, Manifest],
) -> Addresses:
    places = {node_id: _place(node_id, observed) for node_id in range(brokers)}
    statuses, hosts, pending = [], set[str](), None
    for listener in spec.effective_listeners:
        each_broker = {
            node_id: _broker_address(names, listener, node_id, place, services)
            for node_id, place in places.items()
        }
        known = {node_id: address for node_id, address in each_broker.items() if address}
        for node_id, address in known.items():
            if address != names.pod_address(node_id, listener.port):
                places[node_id].addresses[listener.name.upper()] = str(address)
        bootstrap = _bootstrap_addresses(names, listener, list(known.values()), services)
        if listener.tls and listener.certificate_secret is None:
            inside = {names.pod_address(node_id, 0).host for node_id in places}
            hosts |= {address.host for address in (*known.values(), *bootstrap)} - inside
        if bootstrap and len(known) == brokers:
            status = ListenerStatus(
                name=listener.name,
                bootstrap_servers=",".join(map(str, bootstrap)),
                brokers=tuple(map(str, known.values())),
            )
            statuses.append(status)
        elif pending is None:
            lacking = next((node_id for node_id in places if node_id not in known), BOOTSTRAP)
            service = names.outside_service(listener.name, lacking).name
            pending = Waiting("NoAddress", f"waiting for Service {service} to get an address")
    return Addresses(places, tuple(statuses), frozenset(hosts), pending)


def outside_routes(names: Names, spec: ClusterSpec, brokers: int) -> list[Address]:
    """Each Service that leads outside, by its address inside. A node routes the two together."""
    return [
        names.service_address(names.outside_service(listener.name, broker), listener.port)
        for listener in spec.effective_listeners
        if listener.type != "internal"
        for broker in (BOOTSTRAP, *range(brokers))
    ]


def is_misplaced(
    names: Names,
    spec: ClusterSpec,
    node_id: int,
    place: Placement,
    running: Mapping[str, str | None],
) -> bool:
    """Whether a broker that started with these settings must restart to take up its placement."""
    advertised = (running["advertised.listeners"] or "").lower().split(",")
    for listener in spec.effective_listeners:
        default = names.pod_address(node_id, listener.port)
        address = place.addresses.get(listener.name.upper(), default)
        if f"{listener.name}://{address}".lower() not in advertised:
            return True
    return running["broker.rack"] != (place.rack or None)


def _place(node_id: int, observed: Observed) -> Placement:
    """A broker with no node is taken to be where it last was."""
    pod = next((pod for pod in observed.pods if pod.node_id == node_id), None)
    last = observed.configured.placements.get(node_id, Placement())
    if pod is None or pod.node is None:
        return Placement(node=last.node, node_address=last.node_address, rack=last.rack)
    unknown = Node(last.rack, pod.host_ip or last.node_address)
    node = observed.nodes.get(pod.node, unknown)
    return Placement(node=pod.node, node_address=node.address, rack=node.zone)


def _broker_address(
    names: Names,
    listener: Listener,
    node_id: int,
    place: Placement,
    services: Mapping[Ref, Manifest],
) -> Address | None:
    service = services.get(names.outside_service(listener.name, node_id))
    host: str | None
    port: int | None
    match listener.type:
        case "internal":
            host, port = names.pod_address(node_id, listener.port)
        case "nodeport":
            host, port = place.node_address, _node_port(service)
        case "loadbalancer":
            host, port = _load_balancer(service), listener.port
    host = _advertised_host(listener, node_id) or host
    for override in listener.brokers:
        if override.id == node_id:
            host = for_broker(override.advertised_host or "", node_id) or host
            port = override.advertised_port or port
    return Address(host, port) if host and port else None


def _bootstrap_addresses(
    names: Names, listener: Listener, brokers: list[Address], services: Mapping[Ref, Manifest]
) -> list[Address]:
    service = services.get(names.outside_service(listener.name, BOOTSTRAP))
    chosen = _advertised_host(listener, BOOTSTRAP)
    match listener.type:
        case "internal":
            return [names.bootstrap_address(listener.port)]
        case "nodeport":
            port = _node_port(service)
            hosts = [chosen] if chosen else dict.fromkeys(each.host for each in brokers)
            return [Address(host, port) for host in hosts] if port else []
        case "loadbalancer":
            host = chosen or _load_balancer(service)
            return [Address(host, listener.port)] if host else []


def for_broker(text: str, broker: int | str) -> str:
    return text.replace("{broker}", str(broker))


def _advertised_host(listener: Listener, broker: int | str) -> str | None:
    return listener.advertised_host and for_broker(listener.advertised_host, broker)


def _node_port(service: Manifest | None) -> int | None:
    port: int | None = service["spec"]["ports"][0].get("nodePort") if service else None
    return port


def _load_balancer(service: Manifest | None) -> str | None:
    status = (service or {}).get("status", {})
    entrances = status.get("loadBalancer", {}).get("ingress", ())
    return next((each.get("hostname") or each.get("ip") for each in entrances), None)
