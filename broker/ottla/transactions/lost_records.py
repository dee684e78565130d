"""What a partition's leader makes of an open transaction after records may have been lost.

A log does not say which transaction its open records belong to: the producer's next marker ends
them. If this log has lost a marker, or the coordinator has lost later transactions, that marker can
be another transaction's.
"""

from ottla.log.log import Log
from ottla.metadata.epoch_leaps import may_have_lost_records, was_elected_uncleanly
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.records import read_header
from ottla.protocol.records.markers import Marker
from ottla.replication.leader import Leader
from ottla.transactions.messages import Decision
from ottla.transactions.state import DecisionTime


def may_have_lost_marker(leader: Leader, producer_id: int) -> bool:
    """Whether the producer has a transaction open here that may in truth have ended."""
    return producer_id in leader.log.contents.transactions.open and may_have_lost_records(
        _opened_in_epoch(leader.log, producer_id), leader.state.leader_epoch
    )


def ends_another_transaction(leader: Leader, marker: Marker, decision: Decision) -> bool:
    """Whether the open records may not be those that the decision was about. Raises ApiError."""
    log, producer_id = leader.log, marker.producer_id
    if producer_id not in log.contents.transactions.open:
        return False
    is_outdated = may_have_lost_records(decision.time.coordinator_epoch, marker.coordinator_epoch)
    if not is_outdated and not may_have_lost_marker(leader, producer_id):
        return False
    producer = log.contents.producers.by_id.get(producer_id)
    if producer is None or producer.epoch != decision.records_epoch:
        return True
    if decision.records_epoch != marker.producer_epoch:
        return False  # In the second protocol no two transactions share an epoch.
    if was_elected_uncleanly(_opened_in_epoch(log, producer_id), leader.state.leader_epoch):
        return True
    abort_time = decision.earlier_aborts.get(leader.key)
    if not is_outdated or producer.marker_offset < 0:
        return abort_time is not None
    if producer.marker_offset < log.start_offset:
        return True
    last_time = DecisionTime(producer.coordinator_epoch, _timestamp_at(log, producer.marker_offset))
    # Either the decision's marker is here already, or that of an earlier abort is missing.
    return last_time >= decision.time or (abort_time is not None and last_time < abort_time)


def _opened_in_epoch(log: Log, producer_id: int) -> int:
    return log.epoch_at(max(log.contents.transactions.open[producer_id], log.start_offset))


def _timestamp_at(log: Log, offset: int) -> int:
    try:
        return read_header(log.check(offset, 0).read()).max_timestamp_ms
    except OSError as error:
        raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR) from error
