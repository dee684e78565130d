"""DescribeClientQuotas and AlterClientQuotas."""

from ottla.api.forwarding import Forwarder, refuse
from ottla.api.route import Call, Route
from ottla.metadata.changes import EditQuotas
from ottla.metadata.records import QuotaEntity
from ottla.metadata.view import MetadataView
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages import alter_client_quotas as altering
from ottla.protocol.messages import describe_client_quotas as describing
from ottla.security.acls import Op
from ottla.security.quotas import CLIENT_ID, USER, Quota

EXACT, DEFAULT, ANY_NAME = range(3)
MAX_RATE = 2.0**63  # Java's largest long, as a double.
IP = "ip"  # Kafka's tools list these too. There never are any.


class ClientQuotas:
    def __init__(self, view: MetadataView, forwarder: Forwarder) -> None:
        self._view = view
        self._forwarder = forwarder

    def routes(self) -> list[Route]:
        return [
            Route(describing.DescribeClientQuotasRequest, range(2), self._describe),
            Route(altering.AlterClientQuotasRequest, range(2), self._alter),
        ]

    async def _describe(
        self, call: Call, request: describing.DescribeClientQuotasRequest
    ) -> describing.DescribeClientQuotasResponse:
        try:
            call.access.require_grant(Op.DESCRIBE_CONFIGS)
            _check_filter(request.components)
        except ApiError as error:
            return refuse(describing.DescribeClientQuotasResponse(entries=None), error)
        await call.pace.expect(len(self._view.image.quotas))
        return describing.DescribeClientQuotasResponse(
            entries=[
                describing.EntryData(
                    entity=[describing.EntityData(entity_type=t, entity_name=n) for t, n in entity],
                    values=[describing.ValueData(key=k, value=v) for k, v in values.items()],
                )
                async for entity, values in call.pace.over(dict(self._view.image.quotas).items())
                if _selects(request, entity)
            ]
        )

    async def _alter(
        self, call: Call, request: altering.AlterClientQuotasRequest
    ) -> altering.AlterClientQuotasResponse:
        seen: set[QuotaEntity] = set()

        def translate(entry: altering.RequestEntryData) -> EditQuotas:
            call.access.require_grant(Op.ALTER_CONFIGS)
            if (entity := _entity(entry.entity)) in seen:
                raise _invalid("The request names this entity twice.")
            seen.add(entity)
            return EditQuotas(entity, _values(entry.ops))

        results = [
            altering.ResponseEntryData(
                entity=[
                    altering.ResponseEntityData(
                        entity_type=e.entity_type, entity_name=e.entity_name
                    )
                    async for e in call.pace.over(entry.entity)
                ]
            )
            async for entry in call.pace.over(request.entries)
        ]
        await self._forwarder.make(
            call, results, request.entries, translate, validate_only=request.validate_only
        )
        return altering.AlterClientQuotasResponse(entries=results)


def _check_filter(components: list[describing.ComponentData]) -> None:
    types = {each.entity_type for each in components}
    if len(types) < len(components) or "" in types or (IP in types and len(types) > 1):
        raise _invalid("Give each entity type once, and ip by itself.")
    if not types <= {USER, CLIENT_ID, IP}:
        raise ApiError(ErrorCode.UNSUPPORTED_VERSION, "There is no such entity type.")
    for each in components:
        if each.match_type not in range(3) or (each.match_type == EXACT) == (each.match is None):
            raise _invalid("An exact match needs a name, and the others take none.")


def _selects(request: describing.DescribeClientQuotasRequest, entity: QuotaEntity) -> bool:
    names = dict(entity)
    return not (request.strict and len(names) != len(request.components)) and all(
        each.entity_type in names
        and (each.match_type == ANY_NAME or names[each.entity_type] == each.match)
        for each in request.components
    )


def _entity(parts: list[altering.RequestEntityData]) -> QuotaEntity:
    names = {each.entity_type: each.entity_name for each in parts}
    if not names or len(names) < len(parts) or not names.keys() <= {USER, CLIENT_ID}:
        raise _invalid("A quota is for a user, a client-id, or one of each.")
    if "" in names.values():
        raise _invalid("A name is empty.")
    return tuple(sorted(names.items()))


def _values(ops: list[altering.OpData]) -> dict[str, float | None]:
    values: dict[str, float | None] = {}
    for op in ops:
        if op.key in values or op.key not in list(Quota):
            raise _invalid(f"Give each key once, of {', '.join(Quota)}.")
        is_bytes = op.key in (Quota.PRODUCE, Quota.FETCH)
        is_valid = 0 < op.value <= MAX_RATE and (op.value.is_integer() or not is_bytes)
        if not (op.remove or is_valid):
            raise _invalid(f"{op.key} must be above 0, at most 2^63, and whole if it counts bytes.")
        values[op.key] = None if op.remove else op.value
    return values


def _invalid(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_REQUEST, message)
