"""DescribeAcls, CreateAcls and DeleteAcls."""

from msgspec.structs import astuple

from ottla.api.forwarding import Forwarder, refuse
from ottla.api.route import Call, Route
from ottla.metadata.changes import EditAcl
from ottla.metadata.records import Acl
from ottla.metadata.view import MetadataView
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages import create_acls as creating
from ottla.protocol.messages import delete_acls as deleting
from ottla.protocol.messages import describe_acls as describing
from ottla.security.acls import Filter, Op, check_acl

MAX_FILTERS = 10_000
MAX_MATCHES = 100_000  # The reply repeats an ACL for each filter that selects it.


class Acls:
    """The messages have their fields in the order of `Acl` and `Filter`."""

    def __init__(self, enforcing: bool, view: MetadataView, forwarder: Forwarder) -> None:
        self._enforcing = enforcing
        self._view = view
        self._forwarder = forwarder

    def routes(self) -> list[Route]:
        return [
            Route(describing.DescribeAclsRequest, range(1, 4), self._describe),
            Route(creating.CreateAclsRequest, range(1, 4), self._create),
            Route(deleting.DeleteAclsRequest, range(1, 4), self._delete),
        ]

    async def _describe(
        self, call: Call, request: describing.DescribeAclsRequest
    ) -> describing.DescribeAclsResponse:
        try:
            self._require(call, Op.DESCRIBE)
            selected = await self._select(call, Filter(*astuple(request)))
        except ApiError as error:
            return refuse(describing.DescribeAclsResponse(), error)
        resources: dict[tuple[int, str, int], describing.DescribeAclsResource] = {}
        async for acl in call.pace.over(selected):
            if (resource := resources.get(key := (acl.kind, acl.name, acl.pattern))) is None:
                resource = resources[key] = describing.DescribeAclsResource(
                    resource_type=acl.kind, resource_name=acl.name, pattern_type=acl.pattern
                )
            resource.acls.append(
                describing.AclDescription(
                    principal=acl.principal,
                    host=acl.host,
                    operation=acl.operation,
                    permission_type=acl.permission,
                )
            )
        return describing.DescribeAclsResponse(resources=list(resources.values()))

    async def _create(
        self, call: Call, request: creating.CreateAclsRequest
    ) -> creating.CreateAclsResponse:
        def translate(creation: creating.AclCreation) -> EditAcl:
            self._require(call, Op.ALTER)
            check_acl(acl := Acl(*astuple(creation)))
            return EditAcl(acl, present=True)

        results = [creating.AclCreationResult() async for _ in call.pace.over(request.creations)]
        await self._forwarder.make(call, results, request.creations, translate)
        return creating.CreateAclsResponse(results=results)

    async def _delete(
        self, call: Call, request: deleting.DeleteAclsRequest
    ) -> deleting.DeleteAclsResponse:
        results = [
            deleting.DeleteAclsFilterResult(error_message=None)
            async for _ in call.pace.over(request.filters)
        ]
        try:
            self._require(call, Op.ALTER)
            if len(results) > MAX_FILTERS:
                raise ApiError(ErrorCode.POLICY_VIOLATION, f"Give at most {MAX_FILTERS} filters.")
            await self._forwarder.catch_up()  # Or one that was just added would stay.
        except ApiError as error:
            refused = [refuse(each, error) async for each in call.pace.over(results)]
            return deleting.DeleteAclsResponse(filter_results=refused)
        doomed: dict[Acl, deleting.DeleteAclsMatchingAcl] = {}
        room = MAX_MATCHES
        for result, asked in zip(results, request.filters, strict=True):
            try:
                selected = await self._select(call, Filter(*astuple(asked)))
                if len(selected) > room:
                    message = f"The filters of one request may match {MAX_MATCHES} times in all."
                    raise ApiError(ErrorCode.POLICY_VIOLATION, message)
                room -= len(selected)
                result.matching_acls = [
                    doomed.setdefault(acl, _matching(acl)) async for acl in call.pace.over(selected)
                ]
            except ApiError as error:
                refuse(result, error)
            await call.pace.spend(1)
        await self._forwarder.make(
            call, list(doomed.values()), list(doomed), lambda acl: EditAcl(acl, present=False)
        )
        return deleting.DeleteAclsResponse(filter_results=results)

    def _require(self, call: Call, op: Op) -> None:
        if not self._enforcing:
            message = "No listener authenticates, so everything is allowed and ACLs mean nothing."
            raise ApiError(ErrorCode.SECURITY_DISABLED, message)
        call.access.require_grant(op)

    async def _select(self, call: Call, wanted: Filter) -> list[Acl]:
        wanted.check()
        if (exact := wanted.exact()) is not None:
            return [exact] if exact in self._view.image.acls else []
        await call.pace.expect(len(self._view.image.acls))
        return [
            acl async for acl in call.pace.over(list(self._view.image.acls)) if wanted.selects(acl)
        ]


def _matching(acl: Acl) -> deleting.DeleteAclsMatchingAcl:
    return deleting.DeleteAclsMatchingAcl(
        resource_type=acl.kind,
        resource_name=acl.name,
        pattern_type=acl.pattern,
        principal=acl.principal,
        host=acl.host,
        operation=acl.operation,
        permission_type=acl.permission,
    )
