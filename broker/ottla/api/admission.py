"""Which of a Produce request's transactional batches may be appended."""

from contextlib import suppress

from ottla.api.lookup import Lookup
from ottla.metadata.topic_rules import INTERNAL_TOPICS
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.produce import ProduceRequest
from ottla.protocol.records import HEADER_BYTES, read_header
from ottla.replication.partition import Partition
from ottla.security.access import Access
from ottla.security.acls import Kind, Op
from ottla.transactions.coordinator import Producer
from ottla.transactions.gate import Gate, is_verified

FIRST_VERSION_WITH_ABORTABLE = 11
FIRST_VERSION_THAT_ADDS = 12


class Admission:
    def __init__(
        self, lookup: Lookup, access: Access, version: int, request: ProduceRequest
    ) -> None:
        self._version = version
        self._transactional_id = request.transactional_id or ""
        self._permitted = access.may(Op.WRITE, Kind.TRANSACTIONAL_ID, self._transactional_id)
        self._producer: Producer | None = None
        # Each partition's refusal. One that is missing was not led here when the request came.
        self._verdicts: dict[Partition, ErrorCode] = {}
        for topic in request.topic_data if self._permitted else ():
            for data in topic.partition_data:
                if (producer := _producer_of(data.records)) is None:
                    continue
                self._producer = self._producer or producer
                with suppress(ApiError):
                    partition = lookup.permitted(
                        access, Op.WRITE, topic.name or topic.topic_id, data.index
                    )
                    if partition.leader is not None and partition.topic not in INTERNAL_TOPICS:
                        self._verdicts[partition] = ErrorCode.NONE

    def is_settled(self) -> bool:
        """Only a transaction's first write to a partition needs the coordinator."""
        producer = self._producer
        return producer is None or all(is_verified(each, producer) for each in self._verdicts)

    async def ask(self, gate: Gate) -> None:
        assert self._producer is not None
        partitions, adds = list(self._verdicts), self._version >= FIRST_VERSION_THAT_ADDS
        try:
            refused = await gate.refused(self._transactional_id, self._producer, partitions, adds)
            code = ErrorCode.TRANSACTION_ABORTABLE
        except ApiError as error:
            refused, code = partitions, error.code
        self._verdicts |= dict.fromkeys(refused, code)

    def require_permission(self, batch: memoryview | None) -> None:
        """Kafka checks the transactional id before the topic."""
        if not self._permitted and _producer_of(batch) is not None:
            raise ApiError(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)

    def require(self, partition: Partition, batch: memoryview) -> int:
        """The version of the transaction protocol, or 0 outside a transaction. Raises ApiError."""
        if (producer := _producer_of(batch)) is None:
            return 0
        if producer != self._producer:
            raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING, "The request has two producers.")
        if code := self._verdicts.get(partition, ErrorCode.NOT_LEADER_OR_FOLLOWER):
            # The log knows a fenced producer even when the coordinator has forgotten its id.
            partition.log.contents.producers.check_epoch(*producer)
            raise self._refusal(code)
        return 2 if self._version >= FIRST_VERSION_THAT_ADDS else 1

    def _refusal(self, code: ErrorCode) -> ApiError:
        """In the terms that a producer of this version expects of Produce."""
        if code == ErrorCode.TRANSACTION_ABORTABLE:
            known = self._version >= FIRST_VERSION_WITH_ABORTABLE
            message = "The partition was not added to the transaction."
            return ApiError(code if known else ErrorCode.INVALID_TXN_STATE, message)
        if code == ErrorCode.PRODUCER_FENCED:
            return ApiError(ErrorCode.INVALID_PRODUCER_EPOCH)
        if code == ErrorCode.COORDINATOR_NOT_AVAILABLE or (
            code == ErrorCode.CONCURRENT_TRANSACTIONS and self._version < FIRST_VERSION_THAT_ADDS
        ):
            message = f"The transaction cannot be verified yet: {code.name}."
            return ApiError(ErrorCode.NOT_ENOUGH_REPLICAS, message)
        return ApiError(code)


def _producer_of(batch: memoryview | None) -> Producer | None:
    """None unless the batch is transactional."""
    if batch is None or len(batch) < HEADER_BYTES:
        return None
    header = read_header(batch)
    return Producer(header.producer_id, header.producer_epoch) if header.is_transactional else None
