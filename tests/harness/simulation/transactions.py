"""Steps that the stories of transactions share."""

import pytest

from ottla.protocol.errors import ErrorCode

both_protocols = pytest.mark.parametrize("bumps", [False, True], ids=["first", "second"])


async def write(producer, *writes):
    """Begin a transaction with these (partition, value) pairs, and leave it open."""
    producer.begin()
    for partition, value in writes:
        assert await producer.write(partition, value) == ErrorCode.NONE


async def stable(cluster, partition):
    """What `read_committed` shows once no transaction holds it back."""

    def is_stable():
        leader = cluster.leader(partition)
        replica = leader and leader.replica(partition)
        return replica and replica.leader and replica.log.stable_offset == replica.log.end_offset

    await cluster.world.until(is_stable)
    return await cluster.read_committed(partition)
