"""DescribeBacklogs, which Ottla adds to Kafka's requests: how many records lie beyond an offset.

Offsets alone cannot tell, since markers and removed records take offsets too. ApiVersions does not
list the request, so a client names its version. Kafka and Ottla 0.1.0 answer by hanging up.
"""

from typing import ClassVar

from msgspec import Struct

from ottla.protocol.schema import Int16, Int32, Int64


class ConsumerPosition(Struct, kw_only=True):
    topic: str = ""
    partition: Int32 = 0
    offset: Int64 = 0


class DescribedBacklog(Struct, kw_only=True):
    error_code: Int16 = 0
    records: Int64 = 0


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
