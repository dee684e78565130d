"""DescribeBrokers, which Ottla adds to Kafka's requests: what the controller thinks of each.

ApiVersions does not list it, so a client names its version. Kafka answers by hanging up.
"""

from typing import Annotated, ClassVar

from msgspec import Struct

from ottla.protocol.schema import Int16, Int32, Wire


class TopicPartitions(Struct, kw_only=True):
    topic: str = ""
    partitions: list[Int32] = []


class DescribedBroker(Struct, kw_only=True):
    broker_id: Int32 = 0
    rack: str | None = None
    live: bool = False
    voter: bool = False
    replicas: Int32 = 0
    leaders: Int32 = 0
    out_of_sync: Int32 = 0  # Its replicas that are not in their ISR.
    filling: bool = False  # It is new, and has yet to get its share.
    draining: bool = False
    drained: bool = False  # It is marked, holds nothing and does not vote.
    may_stop: bool = False
    # Why not: partitions that would fall below their minimum ISR, or a quorum that would be lost.
    objections: list[TopicPartitions] = []
    quorum_objects: bool = False
    # These will pause too, but waiting would not help: they have no replica to spare.
    exposed_topics: list[str] = []
    disk_fault: Annotated[str, Wire(tag=0)] = ""  # "hung", "slow" or "full".


class DescribeBrokersResponse(Struct, kw_only=True):
    API_KEY: ClassVar[int] = 30_001
    VERSIONS: ClassVar[range] = range(1)
    FLEXIBLE_VERSIONS: ClassVar[range] = range(1)

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    controller_id: Int32 = -1
    moving_partitions: Int32 = 0
    brokers: list[DescribedBroker] = []  # Every member, live or not.


class DescribeBrokersRequest(Struct, kw_only=True):
    API_KEY: ClassVar[int] = 30_001
    VERSIONS: ClassVar[range] = range(1)
    FLEXIBLE_VERSIONS: ClassVar[range] = range(1)
    RESPONSE: ClassVar[type[DescribeBrokersResponse]] = DescribeBrokersResponse
