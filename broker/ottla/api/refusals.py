"""A batch that follows one which was refused for a passing reason is refused for that reason.

Kafka tells it OUT_OF_ORDER_SEQUENCE_NUMBER. librdkafka can answer that by taking a new epoch for
all of its partitions and sending their batches again, including some that are stored already.
"""

from ottla.api.lookup import TopicRef
from ottla.metadata.topic_rules import MAX_NAME_LENGTH
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.records import HEADER_BYTES, read_header

MAX_REMEMBERED = 10_000
MAX_SEQUENCE = 2**31 - 1


class RecentRefusals:
    def __init__(self) -> None:
        # The code and the next sequence, by topic, partition, producer id and epoch. Oldest first.
        self._refused: dict[tuple[TopicRef, int, int, int], tuple[ErrorCode, int]] = {}

    def explain(
        self, ref: TopicRef, index: int, batch: memoryview | None, error: ApiError
    ) -> ApiError:
        """Note a refusal, and return the one to send. A true gap shows on the batch's retry."""
        overlong_name = isinstance(ref, str) and len(ref) > MAX_NAME_LENGTH
        if batch is None or len(batch) < HEADER_BYTES or overlong_name:
            return error
        header = read_header(batch)
        if header.producer_id < 0:
            return error
        key = (ref, index, header.producer_id, header.producer_epoch)
        earlier_code, next_sequence = self._refused.pop(key, (error.code, None))
        out_of_order = error.code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
        if out_of_order and header.base_sequence == next_sequence:
            error = ApiError(earlier_code, "The batch before this one was refused.")
        # The header of a corrupt batch cannot be believed.
        if error.code.retriable and error.code != ErrorCode.CORRUPT_MESSAGE:
            self._refused[key] = error.code, (header.last_sequence + 1) & MAX_SEQUENCE
            if len(self._refused) > MAX_REMEMBERED:
                del self._refused[next(iter(self._refused))]
        return error


def before_storage_errors(code: int) -> int:
    """Clients from before KIP-112 give up on a code that they do not know."""
    return ErrorCode.NOT_LEADER_OR_FOLLOWER if code == ErrorCode.KAFKA_STORAGE_ERROR else code
