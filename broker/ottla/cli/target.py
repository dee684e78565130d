"""The cluster that a command talks to, and how it gets in."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

from cyclopts import Parameter

from ottla.cli.misspelling import suggestion
from ottla.cli.output import MISUSED, CommandError
from ottla.client.admin import Admin
from ottla.client.bootstrap import CONNECT_TIMEOUT_MS
from ottla.client.security import OPEN, ClientSecurity
from ottla.config import ConfigError
from ottla.config.broker_settings import DEFAULT_ADDRESS
from ottla.config.listeners import PEER_ADDRESS
from ottla.config.properties import read_properties
from ottla.config.table import unknown_key
from ottla.host.clock import Clock
from ottla.host.network import Address
from ottla.host.sockets import SocketNetwork
from ottla.protocol.errors import ApiError

T = TypeVar("T")

BOOTSTRAP_VARIABLE = "OTTLA_BOOTSTRAP_SERVER"
CONFIG_VARIABLE = "OTTLA_COMMAND_CONFIG"
# Those of `make run`, by node id.
LOCAL_BROKERS = [Address(DEFAULT_ADDRESS.host, DEFAULT_ADDRESS.port + each) for each in range(3)]

_BOOTSTRAP_KEY = "bootstrap.servers"
_SCHEME = re.compile(r"\A\w+://")  # Kafka's clients pass over it too.


@dataclass(frozen=True)
class Cluster:
    addresses: list[Address]
    security: ClientSecurity

    def run(self, work: Callable[[Admin], Awaitable[T]]) -> T:
        """Run `work`, or fail at once if no broker is there."""

        async def run() -> T:
            async with Admin(
                SocketNetwork(), Clock(), self.addresses, security=self.security
            ) as admin:
                try:
                    await admin.connect()
                except ConnectionError as error:
                    raise CommandError(f"{error}{self._hint(error)}") from None
                return await work(admin)

        return asyncio.run(run())

    def _hint(self, error: ConnectionError) -> str:
        """Being hung up on is all that a client learns when it lacks TLS or a login."""
        if isinstance(error, ConnectionResetError) and self.security.login is None:
            return ": if it wants a login, give one with --command-config"
        if self.security == OPEN and re.search("closed|reset|protocol", str(error)):
            return ": if it wants TLS, set that up with --command-config"
        return ""


@Parameter(name="*", group="Cluster")
@dataclass(frozen=True)
class Target:
    bootstrap_server: Annotated[
        str | None,
        Parameter(
            name=("--bootstrap-server", "--broker-list"),
            help=f"host:port of brokers, with commas. Left out: ${BOOTSTRAP_VARIABLE}, or else "
            f"{_BOOTSTRAP_KEY} in the client settings, or else ottla up's, from {DEFAULT_ADDRESS}.",
        ),
    ] = None
    command_config: Annotated[
        str | None,
        Parameter(
            name=("--command-config", "--producer.config", "--consumer.config"),
            help="A properties file with a client's settings for TLS and login, under Java's or "
            f"librdkafka's keys. Left out: ${CONFIG_VARIABLE}.",
        ),
    ] = None

    def resolve(self) -> Cluster:
        if self.command_config == "":
            raise CommandError("--command-config needs a file", MISUSED)
        path = self.command_config or os.environ.get(CONFIG_VARIABLE)
        properties = read_properties(Path(path)) if path else {}
        is_named = self.bootstrap_server is not None or os.environ.get(BOOTSTRAP_VARIABLE)
        if path and not (properties or is_named):
            # A file that lost its contents must not mean the cluster on this machine.
            raise CommandError(f"{path} has no settings, and no --bootstrap-server is given")
        if not (path or is_named):
            return Cluster(asyncio.run(_local_addresses()), OPEN)
        try:
            return Cluster(self._addresses(properties), ClientSecurity.from_properties(properties))
        except ConfigError as error:
            raise CommandError(f"{path}: {error}") from None

    def _addresses(self, properties: dict[str, str]) -> list[Address]:
        # An empty option is an error: a script's unset variable must not mean another cluster.
        if self.bootstrap_server is not None:
            source, text = "--bootstrap-server", self.bootstrap_server
        elif text := os.environ.get(BOOTSTRAP_VARIABLE, ""):
            source = BOOTSTRAP_VARIABLE
        else:
            source, text = _BOOTSTRAP_KEY, _configured_servers(properties)
        listed = text.strip().removesuffix(",").split(",")  # A script's loop leaves a last comma.
        try:
            return [PEER_ADDRESS.parse(_SCHEME.sub("", each.strip())) for each in listed]
        except ValueError:
            raise CommandError(f"{source} takes host:port, not {text!r}", MISUSED) from None


def _configured_servers(properties: dict[str, str]) -> str:
    for key in (_BOOTSTRAP_KEY, "metadata.broker.list"):  # The second is librdkafka's.
        if key in properties:
            return properties[key]
    for key in properties:
        # A misspelt key must not mean the cluster on this machine.
        if suggestion(key.lower().replace("_", "."), [_BOOTSTRAP_KEY]):
            raise unknown_key("setting", key, [_BOOTSTRAP_KEY])
    return str(DEFAULT_ADDRESS)


async def _local_addresses() -> list[Address]:
    """The live brokers of `make run`, or else the first address, whose error will be shown."""
    for node_id, address in enumerate(LOCAL_BROKERS):
        with suppress(OSError, ApiError):
            async with Admin(SocketNetwork(), Clock(), [address], CONNECT_TIMEOUT_MS) as admin:
                await admin.connect()
                live = (await admin.describe_cluster()).brokers
            # Another cluster may have a neighbouring port, but not with the id that goes with it.
            if node_id == 0 or (node_id in live and live[node_id].address == address):
                others = (each.address for each in live.values())
                return list(dict.fromkeys((address, *others)))
    return LOCAL_BROKERS[:1]


DEFAULT_TARGET = Target()
