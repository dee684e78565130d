"""The cluster that a command talks to, and how it gets in."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

from cyclopts import Parameter

from ottla.cli.output import MISUSED, CommandError
from ottla.client.admin import Admin
from ottla.client.security import OPEN, ClientSecurity
from ottla.config import ConfigError
from ottla.config.broker_settings import DEFAULT_ADDRESS
from ottla.config.listeners import PEER_ADDRESS
from ottla.config.properties import read_properties
from ottla.host.clock import Clock
from ottla.host.network import Address
from ottla.host.sockets import SocketNetwork

T = TypeVar("T")

BOOTSTRAP_VARIABLE = "OTTLA_BOOTSTRAP_SERVER"
CONFIG_VARIABLE = "OTTLA_COMMAND_CONFIG"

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
            f"{_BOOTSTRAP_KEY} in the client settings, or else {DEFAULT_ADDRESS}.",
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
            source, text = _BOOTSTRAP_KEY, properties.get(_BOOTSTRAP_KEY, str(DEFAULT_ADDRESS))
        listed = text.strip().removesuffix(",").split(",")  # A script's loop leaves a last comma.
        try:
            return [PEER_ADDRESS.parse(_SCHEME.sub("", each.strip())) for each in listed]
        except ValueError:
            raise CommandError(f"{source} takes host:port, not {text!r}", MISUSED) from None


DEFAULT_TARGET = Target()
