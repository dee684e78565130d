"""DescribeBacklogs, with which `ottla groups` counts lag as the metrics do."""

from functools import partial

from ottla.api.lookup import Lookup
from ottla.api.route import Call, Route
from ottla.host import Host
from ottla.protocol.describe_backlogs import (
    DescribeBacklogsRequest,
    DescribeBacklogsResponse,
    DescribedBacklog,
)
from ottla.protocol.errors import ApiError
from ottla.replication.backlog import BacklogMeter
from ottla.security.acls import Op


def route(host: Host, lookup: Lookup) -> Route:
    handle = partial(_describe, host, lookup)
    return Route(DescribeBacklogsRequest, range(1), handle, advertised=False)


async def _describe(
    host: Host, lookup: Lookup, call: Call, request: DescribeBacklogsRequest
) -> DescribeBacklogsResponse:
    response, meter = DescribeBacklogsResponse(), BacklogMeter(host)
    async for position in call.pace.over(request.positions):
        response.backlogs.append(result := DescribedBacklog())
        try:
            found = lookup.permitted(call.access, Op.DESCRIBE, position.topic, position.partition)
            result.records = (await meter.measure(found, position.offset)).records
        except ApiError as error:
            result.error_code = error.code
    return response
