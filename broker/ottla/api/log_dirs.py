"""DescribeLogDirs: the size of each replica on this broker, and of its disk."""

from functools import partial

from ottla.api.lookup import Lookup
from ottla.api.route import Call, Route
from ottla.config import BrokerConfig
from ottla.host.disk import Disk
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages import describe_log_dirs as dirs
from ottla.security.acls import Op


def route(config: BrokerConfig, disk: Disk, lookup: Lookup) -> Route:
    handle = partial(describe_dirs, config, disk, lookup)
    return Route(dirs.DescribeLogDirsRequest, range(1, 6), handle)


async def describe_dirs(
    config: BrokerConfig,
    disk: Disk,
    lookup: Lookup,
    call: Call,
    request: dirs.DescribeLogDirsRequest,
) -> dirs.DescribeLogDirsResponse:
    if not call.access.may(Op.DESCRIBE):
        return dirs.DescribeLogDirsResponse(error_code=ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
    wanted: dict[str, set[int]] = {}
    async for topic in call.pace.over(request.topics or ()):
        wanted.setdefault(topic.topic, set()).update(topic.partitions)
    await call.pace.expect(len(lookup.replicas.partitions))
    topics: dict[str, list[dirs.DescribeLogDirsPartition]] = {}
    async for partition in call.pace.over(list(lookup.replicas.partitions.values())):
        index = partition.key[1]
        if request.topics is None or index in wanted.get(partition.topic, ()):
            size = partition.log.size_bytes
            described = dirs.DescribeLogDirsPartition(partition_index=index, partition_size=size)
            topics.setdefault(partition.topic, []).append(described)
    result = dirs.DescribeLogDirsResult(
        log_dir=str(config.log_dir.absolute()),
        topics=[
            dirs.DescribeLogDirsTopic(name=name, partitions=own)
            async for name, own in call.pace.over(topics.items())
        ],
        total_bytes=disk.total_bytes(config.log_dir),
        usable_bytes=disk.free_bytes(config.log_dir),
    )
    return dirs.DescribeLogDirsResponse(results=[result])
