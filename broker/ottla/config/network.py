"""A broker's listeners and seeds, put together from its settings and checked as a whole."""

from collections.abc import Callable, Mapping

from ottla.config.broker_settings import BrokerSettings
from ottla.config.kinds import any_case
from ottla.config.listeners import (
    Endpoint,
    Listener,
    check_endpoints,
    is_loopback,
    listener_for,
    protocol_of,
    seeds_from_servers,
)
from ottla.config.security import (
    PLAINTEXT,
    SECURITY_PROTOCOLS,
    client_security,
    internal_security,
    split_prefixed,
)
from ottla.config.table import ConfigError, parse, table_of
from ottla.host.network import Address

_IMPLIED_NAME = "CONTROLLER"
_INTER_BROKER = "security.inter.broker.protocol"


def with_implied_listener(properties: Mapping[str, str]) -> Mapping[str, str]:
    """A seed of its own on loopback is all that a broker needs to be told of its internal one."""
    if "controller.listener.names" in properties:
        return properties
    rows = table_of(BrokerSettings)
    node_id, seeds, bound = (
        rows[key].read_from(properties)
        for key in ("node.id", "controller.quorum.voters", "listeners")
    )
    own = dict(seeds).get(node_id)
    if own is None or not is_loopback(own.host) or _IMPLIED_NAME in dict(bound):
        return properties
    listeners = ",".join(map(str, (*bound, Endpoint(_IMPLIED_NAME, own))))
    return {**properties, "listeners": listeners, "controller.listener.names": _IMPLIED_NAME}


def seeds_of(settings: BrokerSettings, host_name: Callable[[], str]) -> dict[int, Address]:
    seeds, servers = settings.controller_quorum_voters, settings.controller_quorum_bootstrap_servers
    name = settings.controller_listener_names
    if name is None and (seeds or servers):
        raise ConfigError(
            "a broker with seeds needs an internal listener: add CONTROLLER://host:port to "
            "listeners, and controller.listener.names=CONTROLLER"
        )
    if name is not None and name not in dict(settings.listeners):
        raise ConfigError(f"controller.listener.names names {name}, but listeners does not")
    if servers and not seeds:
        endpoints = (*settings.listeners, *settings.advertised_listeners)
        own_addresses = [each.address for each in endpoints if each.name == name]
        if not is_loopback(servers[0].host):
            own_addresses += [
                Address(host_name(), port) for host, port in own_addresses if not host
            ]
        seeds = seeds_from_servers(servers, settings.node_id, own_addresses)
    return dict(sorted(seeds))


def listeners_of(
    settings: BrokerSettings,
    properties: Mapping[str, str],
    seeds: Mapping[int, Address],
    host_name: Callable[[], str],
) -> dict[str, Listener]:
    check_endpoints(settings.listeners, settings.advertised_listeners)
    protocols = dict(settings.listener_security_protocol_map)
    _check_prefixes(properties, {*protocols, *dict(settings.listeners)})
    internal_name = settings.controller_listener_names
    advertised = dict(settings.advertised_listeners)
    if internal_name and settings.node_id in seeds:
        advertised.setdefault(internal_name, seeds[settings.node_id])
    listeners = {}
    for endpoint in settings.listeners:
        name, protocol = endpoint.name, protocol_of(endpoint, protocols)
        if name == internal_name:
            security = internal_security(name, protocol, properties)
        else:
            security = client_security(
                name, protocol, properties, is_loopback(endpoint.address.host)
            )
        listeners[name] = listener_for(endpoint, advertised.get(name), security, host_name)
    between_brokers = properties.get(_INTER_BROKER, "").strip() or PLAINTEXT
    wanted = {
        parse(_INTER_BROKER, any_case(*SECURITY_PROTOCOLS), between_brokers),
        *(each.security.protocol for each in listeners.values()),
    }
    if internal_name and wanted != {PLAINTEXT} and not settings.trust_internal_network:
        _check_no_back_door(listeners[internal_name])
    return listeners


def _check_prefixes(properties: Mapping[str, str], names: set[str]) -> None:
    """Under a misspelt name, a setting would silently protect nothing."""
    for key in properties:
        if prefixed := split_prefixed(key):
            name, row = prefixed
            if name not in names:
                raise ConfigError(f"{key} is for listener {name}, which listeners does not name")
            parse(key, row.kind, properties[key])


def _check_no_back_door(internal: Listener) -> None:
    if internal.security.tls is None and not is_loopback(internal.bind.host):
        raise ConfigError(
            f"anyone who reaches the internal listener {internal.name} could pose as a broker, and "
            f"get around TLS, logins and ACLs: write {internal.name}:SSL in "
            "listener.security.protocol.map, or set ottla.trust.internal.network=true"
        )
