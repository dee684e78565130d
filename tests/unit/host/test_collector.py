"""When objects are exempted from garbage collection, and when they are walked again."""

import gc
import weakref

import pytest

from ottla.host.clock import Clock
from ottla.host.collector import GROWTH_PER_FREEZE, THAW_AFTER_MS, Freezer


class Broker(Clock):
    def __init__(self):
        self.time_ms = self.opened = 0
        self.files = []

    def now_ms(self):
        return self.time_ms

    def open_replicas(self, count=GROWTH_PER_FREEZE):
        self.opened += count
        gc.collect()


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture
def broker():
    gc.callbacks.append(freezer := Freezer(broker := Broker(), lambda: broker.opened, broker.files))
    yield broker
    gc.callbacks.remove(freezer)
    gc.unfreeze()


def is_walked(wanted):
    return any(each is wanted for each in gc.get_objects())


def test_objects_are_frozen_once_many_replicas_have_opened(broker):
    replica = Cycle()
    broker.open_replicas(GROWTH_PER_FREEZE - 1)
    assert is_walked(replica)

    broker.open_replicas(1)
    later = Cycle()
    gc.collect()

    assert not is_walked(replica)
    assert is_walked(later)


def test_more_files_count_as_growth_but_replacing_them_does_not(broker):
    def is_frozen_with(files):
        broker.files[:], made = range(files), Cycle()
        gc.collect()
        return not is_walked(made)

    assert is_frozen_with(GROWTH_PER_FREEZE)
    assert not is_frozen_with(0)
    assert not is_frozen_with(GROWTH_PER_FREEZE)


def test_a_frozen_cycle_is_collected_after_an_hour_of_further_freezes(broker):
    stray = Cycle()
    broker.open_replicas()
    stray = weakref.ref(stray)

    broker.open_replicas()
    assert stray() is not None

    broker.time_ms += THAW_AFTER_MS
    broker.open_replicas()
    assert stray() is None
