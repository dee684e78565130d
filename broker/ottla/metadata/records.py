"""The records of the metadata log. They are stored: fields go by position, and new ones last."""

import enum
from uuid import UUID

import msgspec
from msgspec import Struct

from ottla.host.network import Address

NO_LEADER = -1
# A release that adds a record or a field raises this, and writes it only once every member reads
# it: an older broker would stop at the record, or drop the field from its next snapshot.
METADATA_VERSION = 1

PartitionKey = tuple[UUID, int]  # Topic id and partition index.


class BrokerProfile(Struct, array_like=True, frozen=True):
    """What a broker says of itself when it starts."""

    node_id: int
    disk_id: UUID
    incarnation: UUID
    rack: str | None
    listeners: dict[str, Address]
    peer_address: Address | None
    metadata_version: int = 1  # The newest that it reads.


class Registration(Struct, array_like=True, frozen=True):
    profile: BrokerProfile
    epoch: int  # Rises with each start, so that what an earlier process said can be refused.
    fenced: bool


class Move(Struct, array_like=True, frozen=True):
    """A reassignment in progress."""

    origin: tuple[int, ...]
    target: tuple[int, ...]
    paced: bool = False  # The controller chose the brokers, and its own throttle holds.
    pins: bool = False  # A person chose them.


class PartitionState(Struct, array_like=True, frozen=True, gc=False):
    replicas: tuple[int, ...]
    leader: int
    isr: tuple[int, ...]
    # Kept here, so that the leader and the controller cannot disagree on it.
    min_isr: int
    # Left the ISR while it was below its minimum, so they hold every committed record (KIP-966).
    eligible: tuple[int, ...] = ()
    # Were in the ISR or eligible, but may have lost records since.
    doubtful: tuple[int, ...] = ()
    leader_epoch: int = 0
    partition_epoch: int = 0
    start_offset: int = 0  # DeleteRecords has removed all before it.
    move: Move | None = None
    pinned: bool = False  # A person placed it, so the controller moves it only to drain a broker.

    @property
    def origin(self) -> tuple[int, ...]:
        return self.replicas if self.move is None else self.move.origin

    @property
    def target(self) -> tuple[int, ...]:
        return self.replicas if self.move is None else self.move.target

    @property
    def adding(self) -> tuple[int, ...]:
        return tuple(node for node in self.target if node not in self.origin)

    @property
    def removing(self) -> tuple[int, ...]:
        return tuple(node for node in self.replicas if node not in self.target)

    def counts_on(self, node_id: int) -> bool:
        """Whether its log may be what a committed record depends on."""
        return node_id in self.isr or node_id in self.eligible or node_id in self.doubtful


class Subject(enum.IntEnum):
    """What has settings, numbered as in Kafka's requests."""

    TOPIC = 2
    BROKER = 4  # With an empty name, every broker.
    GROUP = 32


class Acl(Struct, array_like=True, frozen=True, gc=False):
    """Kinds, patterns, operations and permissions are numbered as in Kafka's requests."""

    kind: int
    name: str
    pattern: int
    principal: str
    host: str
    operation: int
    permission: int


class ScramCredential(Struct, array_like=True, frozen=True, gc=False):
    salt: bytes
    stored_key: bytes
    server_key: bytes
    iterations: int

    def __repr__(self) -> str:
        return "ScramCredential(...)"


# Pairs of a type ("client-id", "user") and a name, in order of type. None is the default entity.
QuotaEntity = tuple[tuple[str, str | None], ...]

# The error code and message of each item of a request that was refused, by its position.
Refusals = dict[int, tuple[int, str | None]]


class Record(Struct, tag=True, array_like=True, frozen=True):
    pass


class BrokerChanged(Record, frozen=True):
    registration: Registration


class TopicCreated(Record, frozen=True):
    topic_id: UUID
    name: str
    config: dict[str, str]
    partitions: list[PartitionState]
    request_id: UUID
    had_namesake: bool = False


class TopicDeleted(Record, frozen=True):
    topic_id: UUID


class PartitionChanged(Record, frozen=True):
    topic_id: UUID
    index: int
    state: PartitionState


class ProducerIdsAllocated(Record, frozen=True):
    next_id: int


class PartitionsAdded(Record, frozen=True):
    topic_id: UUID
    partitions: list[PartitionState]


class SettingsChanged(Record, frozen=True):
    subject: Subject
    name: str
    values: dict[str, str]  # All that it has from now on.


class BrokerFilled(Record, frozen=True):
    """A newcomer has its share of the replicas."""

    node_id: int


class BrokerRemoved(Record, frozen=True):
    node_id: int


class AclChanged(Record, frozen=True):
    acl: Acl
    present: bool


class CredentialChanged(Record, frozen=True):
    user: str
    mechanism: int
    credential: ScramCredential | None


class QuotaChanged(Record, frozen=True):
    entity: QuotaEntity
    values: dict[str, float]  # All that it has from now on.


class RequestServed(Record, frozen=True):
    """So that a repeat of the request gets the same answer, and changes nothing."""

    request_id: UUID
    refusals: Refusals


MetadataRecord = (
    BrokerChanged
    | BrokerFilled
    | BrokerRemoved
    | TopicCreated
    | TopicDeleted
    | PartitionsAdded
    | PartitionChanged
    | SettingsChanged
    | ProducerIdsAllocated
    | AclChanged
    | CredentialChanged
    | QuotaChanged
    | RequestServed
)

encode = msgspec.msgpack.Encoder(uuid_format="bytes").encode
decode_records = msgspec.msgpack.Decoder(list[MetadataRecord]).decode
