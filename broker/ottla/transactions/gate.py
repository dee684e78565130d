"""Lets a transaction's first write into a partition only when its coordinator knows of it.

Otherwise a late write could open a transaction that nobody will ever end (KIP-890).
"""

from collections.abc import Sequence

from ottla.host.clock import Clock
from ottla.log.log import Log
from ottla.log.producers import Producer as ProducerState
from ottla.metadata.epoch_leaps import may_have_lost_records
from ottla.metadata.records import NO_LEADER
from ottla.metadata.topic_rules import TRANSACTIONS_TOPIC
from ottla.metadata.view import MetadataView
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.hashing import partition_for
from ottla.replication.partition import Partition
from ottla.transactions.coordinator import Producer
from ottla.transactions.lost_records import may_have_lost_marker
from ottla.transactions.messages import CallBroker, Enlist, Enlisted

PATIENCE_MS = 1000
RETRY_MS = 25

_STRANGER = ProducerState(-1, ())
_PASSING = (
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
)


def is_open(log: Log, producer: Producer) -> bool:
    return (
        producer.id in log.contents.transactions.open
        and _state(log, producer).epoch == producer.epoch
    )


def is_verified(partition: Partition, producer: Producer) -> bool:
    """Whether the producer may write on without asking its coordinator."""
    return is_open(partition.log, producer) and not _is_in_doubt(partition, producer)


class Gate:
    def __init__(self, clock: Clock, view: MetadataView, call: CallBroker) -> None:
        self._clock = clock
        self._view = view
        self._call = call

    async def refused(
        self, transactional_id: str, producer: Producer, partitions: Sequence[Partition], adds: bool
    ) -> list[Partition]:
        """Those that are not in the transaction. It holds only until the caller's next `await`."""
        names = [(partition.topic, partition.key[1]) for partition in partitions]
        topic_ids = tuple(partition.key[0] for partition in partitions)
        request = Enlist(transactional_id, producer, names, adds, topic_ids)
        give_up_at_ms = self._clock.now_ms() + PATIENCE_MS
        while self._clock.now_ms() < give_up_at_ms:
            if any(_is_in_doubt(partition, producer) for partition in partitions):
                await self._clock.sleep(RETRY_MS)
                continue
            before = [_state(partition.log, producer).marker_offset for partition in partitions]
            verdict = await self._ask(request)
            states = [_state(partition.log, producer) for partition in partitions]
            if before != [state.marker_offset for state in states]:
                continue  # The marker may have ended the very transaction that was vouched for.
            if any(_is_in_doubt(partition, producer) for partition in partitions):
                continue  # An unclean election came meanwhile.
            # A deposed coordinator may not know that the transaction has ended.
            if verdict and all(s.coordinator_epoch <= verdict.coordinator_epoch for s in states):
                absent = set(verdict.absent)
                return [
                    each for each, name in zip(partitions, names, strict=True) if name in absent
                ]
            await self._clock.sleep(RETRY_MS)
        raise ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE)

    async def _ask(self, request: Enlist) -> Enlisted | None:
        if (topic := self._view.image.topics.get(TRANSACTIONS_TOPIC)) is None:
            return None
        index = partition_for(request.transactional_id, len(topic.partitions))
        if (state := topic.partitions[index]).leader == NO_LEADER:
            return None
        try:
            verdict: Enlisted = await self._call(state.leader, request, Enlisted)
        except OSError:
            return None
        except ApiError as error:
            if error.code in _PASSING:
                return None
            raise
        # A successor that has lost records may never hear of what this coordinator vouches for.
        latest = self._view.image.partition((topic.id, index))
        if latest is None or may_have_lost_records(verdict.coordinator_epoch, latest.leader_epoch):
            return None
        return verdict


def _is_in_doubt(partition: Partition, producer: Producer) -> bool:
    """New records must not join open ones whose marker may be lost. `hanging` ends those soon."""
    return partition.leader is not None and may_have_lost_marker(partition.leader, producer.id)


def _state(log: Log, producer: Producer) -> ProducerState:
    return log.contents.producers.by_id.get(producer.id, _STRANGER)
