"""DescribeBacklogs, which Ottla adds to Kafka's requests: whether records lie beyond an offset.

Offsets alone cannot tell, since transaction markers take offsets too. ApiVersions does not list
the request, so a client names its version. Kafka and Ottla 0.1.0 answer by hanging up.
"""

from typing import ClassVar

from msgspec import Struct

from ottla.protocol.schema import Int16, Int32, Int64


def count_backlog(offset: int, start_offset: int, end_offset: int) -> tuple[int, int]:
    """How many offsets from `offset` on are still in the log, and how many have been deleted."""
    return max(end_offset - max(offset, start_offset), 0), max(start_offset - offset, 0)


class ConsumerPosition(Struct, kw_only=True):
    topic: str = ""
    partition: Int32 = 0
    offset: Int64 = 0


class DescribedBacklog(Struct, kw_only=True):
    error_code: Int16 = 0
    has_records: bool = False  # Markers and aborted records do not count.


class DescribeBacklogsResponse(Struct, kw_only=True):
    API_KEY: ClassVar[int] = 30_002
    VERSIONS: ClassVar[range] = range(1)
    FLEXIBLE_VERSIONS: ClassVar[range] = range(1)

    throttle_time_ms: Int32 = 0
    backlogs: list[DescribedBacklog] = []  # In the order of the request.


class DescribeBacklogsRequest(Struct, kw_only=True):
    API_KEY: ClassVar[int] = 30_002
    VERSIONS: ClassVar[range] = range(1)
    FLEXIBLE_VERSIONS: ClassVar[range] = range(1)
    RESPONSE: ClassVar[type[DescribeBacklogsResponse]] = DescribeBacklogsResponse

    positions: list[ConsumerPosition] = []
