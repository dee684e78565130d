"""AlterConfigs, which replaces all of a subject's settings, and IncrementalAlterConfigs."""

from collections.abc import Sequence
from functools import partial

from ottla.api.configs import permitted_subject
from ottla.api.forwarding import Forwarder, Result
from ottla.api.route import Call, Route
from ottla.metadata.changes import Edit, EditSettings
from ottla.metadata.records import Subject
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages import alter_configs as whole
from ottla.protocol.messages import incremental_alter_configs as partly
from ottla.security.acls import Op

MAX_EDITS = 1000  # Several times the keys that there are.
_EDITS = frozenset(Edit)

Resource = whole.AlterConfigsResource | partly.AlterConfigsResource


def routes(forwarder: Forwarder) -> list[Route]:
    return [
        Route(whole.AlterConfigsRequest, range(3), partial(replace_settings, forwarder)),
        Route(partly.IncrementalAlterConfigsRequest, range(2), partial(edit_settings, forwarder)),
    ]


async def replace_settings(
    forwarder: Forwarder, call: Call, request: whole.AlterConfigsRequest
) -> whole.AlterConfigsResponse:
    results = [
        whole.AlterConfigsResourceResponse(
            resource_type=each.resource_type, resource_name=each.resource_name
        )
        async for each in call.pace.over(request.resources)
    ]
    await _alter(forwarder, call, results, request.resources, request.validate_only)
    return whole.AlterConfigsResponse(responses=results)


async def edit_settings(
    forwarder: Forwarder, call: Call, request: partly.IncrementalAlterConfigsRequest
) -> partly.IncrementalAlterConfigsResponse:
    results = [
        partly.AlterConfigsResourceResponse(
            resource_type=each.resource_type, resource_name=each.resource_name
        )
        async for each in call.pace.over(request.resources)
    ]
    await _alter(forwarder, call, results, request.resources, request.validate_only)
    return partly.IncrementalAlterConfigsResponse(responses=results)


async def _alter(
    forwarder: Forwarder,
    call: Call,
    results: Sequence[Result],
    resources: Sequence[Resource],
    validate_only: bool,
) -> None:
    mentions = await call.pace.mentions(resources, lambda it: (it.resource_type, it.resource_name))

    def translate(resource: Resource) -> EditSettings:
        name = resource.resource_name
        subject = permitted_subject(call.access, Op.ALTER_CONFIGS, resource.resource_type, name)
        if mentions[subject, name] > 1:
            raise _invalid("The request names this resource twice.")
        if subject == Subject.TOPIC and not name:
            raise _invalid("The topic's name is empty.")
        if len(resource.configs) > MAX_EDITS:
            raise _invalid(f"Give at most {MAX_EDITS} keys for a resource.")
        edits: dict[str, tuple[Edit, str]] = {}
        for entry in resource.configs:
            edit = entry.config_operation if isinstance(entry, partly.AlterableConfig) else Edit.SET
            if entry.name in edits or edit not in _EDITS:
                raise _invalid("Give each key once, with one of the four operations.")
            if entry.value is None and edit != Edit.DELETE:
                raise _invalid("A key has no value.")
            edits[entry.name] = Edit(edit), entry.value or ""
        return EditSettings(subject, name, edits, isinstance(resource, whole.AlterConfigsResource))

    await forwarder.make(call, results, resources, translate, validate_only=validate_only)


def _invalid(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_REQUEST, message)
