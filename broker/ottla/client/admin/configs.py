"""The settings of topics, brokers and groups."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from ottla.client.admin.outcomes import check, error_of, unwrap
from ottla.client.admin.routing import Router
from ottla.client.connection import KafkaConnection
from ottla.protocol.errors import ApiError
from ottla.protocol.messages.describe_configs import (
    DescribeConfigsRequest,
    DescribeConfigsResource,
    DescribeConfigsResult,
)
from ottla.protocol.messages.incremental_alter_configs import (
    AlterableConfig,
    AlterConfigsResource,
    IncrementalAlterConfigsRequest,
)
from ottla.protocol.messages.list_config_resources import ListConfigResourcesRequest

_TOPIC, _BROKER, _GROUP = 2, 4, 32
_SET, _DELETE = 0, 1
_SOURCES = {1: "topic", 2: "broker", 3: "cluster", 4: "file", 5: "default", 8: "group"}


class ConfigResource(NamedTuple):
    type: int
    name: str

    @classmethod
    def topic(cls, name: str) -> "ConfigResource":
        return cls(_TOPIC, name)

    @classmethod
    def broker(cls, broker_id: int) -> "ConfigResource":
        return cls(_BROKER, str(broker_id))

    @classmethod
    def cluster(cls) -> "ConfigResource":
        """The dynamic defaults of all brokers."""
        return cls(_BROKER, "")

    @classmethod
    def group(cls, name: str) -> "ConfigResource":
        return cls(_GROUP, name)

    @property
    def kind(self) -> str:
        if self.type == _BROKER:
            return "broker" if self.name else "cluster"
        return "topic" if self.type == _TOPIC else "group"

    def __str__(self) -> str:
        return f"{self.kind} {self.name}".rstrip()


class ConfigValue(NamedTuple):
    value: str | None  # None for a secret, too.
    overridden: bool  # Set on the resource itself, by a request.
    source: str = "default"  # Or topic, group, broker, cluster, or file: its server.properties.
    read_only: bool = False
    sensitive: bool = False


Config: TypeAlias = dict[str, ConfigValue]


class ConfigCalls(Router):
    async def describe_configs(
        self, resources: Iterable[ConfigResource], keys: Sequence[str] | None = None
    ) -> dict[ConfigResource, Config | ApiError]:
        """A broker's settings are asked of that broker, which alone knows what its file says."""
        outcomes = {}
        wanted = list(resources)
        for resource in wanted:
            if resource.kind == "broker":
                outcomes[resource] = await self._describe_broker(resource, keys)
        others = [each for each in wanted if each not in outcomes]
        outcomes |= await self._ask_about(
            others, lambda broker, some: _describe(broker, some, keys)
        )
        return {each: outcomes[each] for each in wanted}

    async def describe_config(self, resource: ConfigResource) -> Config:
        return unwrap((await self.describe_configs([resource]))[resource])

    async def list_configured_groups(self) -> list[str]:
        """A group can have settings before it has had a member."""

        async def attempt(broker: KafkaConnection) -> list[str]:
            response = await broker.request(ListConfigResourcesRequest(resource_types=[_GROUP]))
            check(response.error_code)
            return sorted(each.resource_name for each in response.config_resources)

        return await self._ask(attempt)

    async def alter_configs(
        self,
        changes: Mapping[ConfigResource, Mapping[str, str | None]],
        validate_only: bool = False,
    ) -> dict[ConfigResource, ApiError | None]:
        """Set the given keys, delete those given as None, and leave the others."""

        async def ask(
            broker: KafkaConnection, some: list[ConfigResource]
        ) -> dict[ConfigResource, ApiError | None]:
            resources = [_alteration(each, changes[each]) for each in some]
            response = await broker.request(
                IncrementalAlterConfigsRequest(resources=resources, validate_only=validate_only)
            )
            return {
                ConfigResource(each.resource_type, each.resource_name): error_of(
                    each.error_code, each.error_message
                )
                for each in response.responses
            }

        return await self._ask_about(changes, ask)

    async def alter_config(
        self, resource: ConfigResource, changes: Mapping[str, str | None]
    ) -> None:
        unwrap((await self.alter_configs({resource: changes}))[resource])

    async def _describe_broker(
        self, resource: ConfigResource, keys: Sequence[str] | None
    ) -> Config | ApiError:
        async def ask(broker: KafkaConnection) -> Config:
            return unwrap((await _describe(broker, [resource], keys))[resource])

        broker_id = int(resource.name)
        return (await self._ask_brokers([broker_id], ask))[broker_id]


async def _describe(
    broker: KafkaConnection, resources: list[ConfigResource], keys: Sequence[str] | None
) -> dict[ConfigResource, Config | ApiError]:
    wanted = None if keys is None else list(keys)
    questions = [
        DescribeConfigsResource(resource_type=kind, resource_name=name, configuration_keys=wanted)
        for kind, name in resources
    ]
    response = await broker.request(DescribeConfigsRequest(resources=questions))
    return dict(map(_described, response.results))


def _described(result: DescribeConfigsResult) -> tuple[ConfigResource, Config | ApiError]:
    resource = ConfigResource(result.resource_type, result.resource_name)
    config = {}
    for each in sorted(result.configs, key=lambda each: each.name):
        source = _SOURCES.get(each.config_source, "unknown")
        config[each.name] = ConfigValue(
            each.value, source == resource.kind, source, each.read_only, each.is_sensitive
        )
    return resource, error_of(result.error_code, result.error_message) or config


def _alteration(
    resource: ConfigResource, changes: Mapping[str, str | None]
) -> AlterConfigsResource:
    configs = [
        AlterableConfig(name=key, config_operation=_DELETE if value is None else _SET, value=value)
        for key, value in changes.items()
    ]
    return AlterConfigsResource(
        resource_type=resource.type, resource_name=resource.name, configs=configs
    )
