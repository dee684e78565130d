"""Access control lists."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from ottla.client.admin.outcomes import check, error_of
from ottla.client.admin.routing import Router
from ottla.client.connection import KafkaConnection
from ottla.protocol.acls import Operation, PatternType, Permission, ResourceType
from ottla.protocol.errors import ApiError
from ottla.protocol.messages.create_acls import AclCreation, CreateAclsRequest
from ottla.protocol.messages.delete_acls import (
    DeleteAclsFilter,
    DeleteAclsFilterResult,
    DeleteAclsMatchingAcl,
    DeleteAclsRequest,
)
from ottla.protocol.messages.describe_acls import (
    AclDescription,
    DescribeAclsRequest,
    DescribeAclsResource,
)

F = TypeVar("F", DescribeAclsRequest, DeleteAclsFilter)


class Acl(NamedTuple):
    principal: str  # User:NAME
    resource_type: ResourceType
    name: str
    operation: Operation
    pattern_type: PatternType = PatternType.LITERAL
    permission: Permission = Permission.ALLOW
    host: str = "*"


class AclFilter(NamedTuple):
    """What is left out matches anything. `AclFilter(*acl)` matches that one alone."""

    principal: str | None = None
    resource_type: ResourceType = ResourceType.ANY
    name: str | None = None
    operation: Operation = Operation.ANY
    pattern_type: PatternType = PatternType.ANY
    permission: Permission = Permission.ANY
    host: str | None = None


class AclCalls(Router):
    async def describe_acls(self, matching: AclFilter | None = None) -> list[Acl]:
        request = _filter(DescribeAclsRequest, matching or AclFilter())

        async def attempt(broker: KafkaConnection) -> list[Acl]:
            response = await broker.request(request)
            check(response.error_code, response.error_message)
            return sorted(_acl(each, entry) for each in response.resources for entry in each.acls)

        return await self._ask(attempt)

    async def create_acls(self, acls: Iterable[Acl]) -> dict[Acl, ApiError | None]:
        async def ask(broker: KafkaConnection, some: list[Acl]) -> dict[Acl, ApiError | None]:
            response = await broker.request(CreateAclsRequest(creations=list(map(_creation, some))))
            errors = (error_of(each.error_code, each.error_message) for each in response.results)
            return dict(zip(some, errors, strict=False))

        return await self._ask_about(acls, ask)

    async def delete_acls(
        self, filters: Iterable[AclFilter]
    ) -> dict[AclFilter, list[Acl] | ApiError]:
        """Return what each filter deleted."""

        async def ask(
            broker: KafkaConnection, some: list[AclFilter]
        ) -> dict[AclFilter, list[Acl] | ApiError]:
            request = DeleteAclsRequest(filters=[_filter(DeleteAclsFilter, each) for each in some])
            response = await broker.request(request)
            return dict(zip(some, map(_deleted, response.filter_results), strict=False))

        return await self._ask_about(filters, ask)


def _acl(
    resource: DescribeAclsResource | DeleteAclsMatchingAcl,
    entry: AclDescription | DeleteAclsMatchingAcl,
) -> Acl:
    return Acl(
        entry.principal,
        ResourceType(resource.resource_type),
        resource.resource_name,
        Operation(entry.operation),
        PatternType(resource.pattern_type),
        Permission(entry.permission_type),
        entry.host,
    )


def _creation(acl: Acl) -> AclCreation:
    return AclCreation(
        resource_type=acl.resource_type,
        resource_name=acl.name,
        resource_pattern_type=acl.pattern_type,
        principal=acl.principal,
        host=acl.host,
        operation=acl.operation,
        permission_type=acl.permission,
    )


def _filter(message_type: type[F], matching: AclFilter) -> F:
    return message_type(
        resource_type_filter=matching.resource_type,
        resource_name_filter=matching.name,
        pattern_type_filter=matching.pattern_type,
        principal_filter=matching.principal,
        host_filter=matching.host,
        operation=matching.operation,
        permission_type=matching.permission,
    )


def _deleted(result: DeleteAclsFilterResult) -> list[Acl] | ApiError:
    for each in result.matching_acls:
        if error := error_of(each.error_code, each.error_message):
            return error
    return error_of(result.error_code, result.error_message) or sorted(
        _acl(each, each) for each in result.matching_acls
    )
