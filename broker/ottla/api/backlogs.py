"""DescribeBacklogs, with which `ottla groups` counts lag as the metrics do."""

from functools import partial

from ottla.api.lookup import Lookup
from ottla.api.route import Call, Route
from ottla.host import Host
from ottla.host.pacer import Pacer
from ottla.log.epochs import NO_EPOCH
from ottla.protocol.describe_backlogs import (
    ConsumerPosition,
    DescribeBacklogsRequest,
    DescribeBacklogsResponse,
    DescribedBacklog,
)
from ottla.protocol.errors import ApiError
from ottla.replication.partition import Partition
from ottla.security.acls import Op


def route(host: Host, lookup: Lookup) -> Route:
    handle = partial(_describe, host, lookup)
    return Route(DescribeBacklogsRequest, range(1), handle, advertised=False)


async def _describe(
    host: Host, lookup: Lookup, call: Call, request: DescribeBacklogsRequest
) -> DescribeBacklogsResponse:
    response, pacer = DescribeBacklogsResponse(), Pacer(host.clock)
    for position in request.positions:
        response.backlogs.append(result := DescribedBacklog())
        try:
            found = lookup.permitted(call.access, Op.DESCRIBE, position.topic, position.partition)
            result.has_records = await host.disk.when_cached(_has_records, found, position)
        except ApiError as error:
            result.error_code = error.code
        await pacer.pause_if_due()
    return response


def _has_records(partition: Partition, position: ConsumerPosition) -> bool:
    log = partition.require_leader(NO_EPOCH).log
    return log.time_of_next_records(position.offset) is not None
