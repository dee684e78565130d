"""Running out of epochs, which takes a real producer 32,766 transactions."""

import pytest

from ottla.protocol.errors import ApiError, ErrorCode
from ottla.transactions import coordinator, state
from ottla.transactions.coordinator import LAST_USABLE_EPOCH, Producer
from ottla.transactions.state import Phase, Transaction

OLD, NEW = Producer(7, LAST_USABLE_EPOCH), Producer(8, 0)
IDLE = Transaction("payments", *OLD, timeout_ms=1000)
ONGOING = coordinator.add_partitions(IDLE, OLD, [("orders", 0)], 2, now_ms=0)


def new_id():
    return NEW.id


def refusal(decide, *arguments):
    with pytest.raises(ApiError) as caught:
        decide(*arguments)
    return caught.value.code


def after_failover(transaction):
    return state.from_value(transaction.id, state.to_record(transaction)[1], state.NONE)


def test_last_commit_is_marked_under_the_old_id_and_hands_out_a_new_one():
    prepared = after_failover(coordinator.end_and_bump(ONGOING, OLD, True, new_id, 0))
    assert (prepared.producer_id, prepared.epoch) == (OLD.id, 32767)
    assert coordinator.successor(prepared) == NEW
    assert refusal(coordinator.check_writer, prepared, NEW) == ErrorCode.CONCURRENT_TRANSACTIONS

    done = after_failover(coordinator.complete(prepared))
    assert coordinator.successor(coordinator.end_and_bump(done, OLD, True, None, 0)) == NEW
    assert refusal(coordinator.check_writer, done, OLD) == ErrorCode.INVALID_PRODUCER_ID_MAPPING
    assert coordinator.add_partitions(done, NEW, [("orders", 1)], 2, 0).phase == Phase.ONGOING


@pytest.mark.parametrize("claimed", [None, OLD])
def test_initializing_at_the_last_epoch_takes_a_new_id(claimed):
    assert coordinator.successor(coordinator.initialize(IDLE, claimed, 1000, new_id)) == NEW


def test_repeated_initialization_takes_no_second_id():
    first = coordinator.initialize(IDLE, OLD, 1000, new_id)
    assert coordinator.initialize(first, OLD, 1000, None) == first


def test_fencing_epoch_is_never_handed_out():
    aborted = coordinator.complete(coordinator.abort_for(ONGOING, same_owner=True))
    assert (
        refusal(coordinator.end_and_bump, aborted, OLD, False, None, 0) == ErrorCode.PRODUCER_FENCED
    )
    assert coordinator.successor(coordinator.initialize(aborted, OLD, 1000, new_id)) == NEW


def test_fenced_producer_cannot_abort_its_successors_transaction():
    zombie = Producer(OLD.id, OLD.epoch - 1)
    assert refusal(coordinator.initialize, ONGOING, zombie, 1000, None) == ErrorCode.PRODUCER_FENCED
