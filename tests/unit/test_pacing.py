"""The order in which long requests run, and the room for copies of their frames."""

import asyncio

import pytest

from ottla.api.pacing import SHORT_ELEMENTS, SLICE_ELEMENTS, Abandoned, LongRequests, Pace
from ottla.host.clock import Clock
from ottla.server.frame_copies import Allowance


class StoppedClock(Clock):
    def now_ms(self):
        return 0


async def always_room():
    return False


class Requests:
    def __init__(self):
        self.shared = LongRequests(StoppedClock())
        self.under_way, self.most_under_way, self.finished = set(), 0, []

    async def run(self, name, elements, pace=None):
        async for _ in (pace or Pace(self.shared, always_room)).over(range(elements)):
            self.under_way.add(name)
            self.most_under_way = max(self.most_under_way, len(self.under_way))
        self.under_way.remove(name)
        self.finished.append(name)


def test_a_short_request_never_pauses():
    with pytest.raises(StopIteration):
        Requests().run("short", SHORT_ELEMENTS).send(None)


def test_few_of_a_crowd_are_under_way_and_a_smaller_request_overtakes_them():
    async def crowd():
        large = [requests.run(number, 3 * SLICE_ELEMENTS) for number in range(20)]
        await asyncio.gather(*large, requests.run("smaller", 2 * SLICE_ELEMENTS))

    requests = Requests()
    asyncio.run(crowd())

    assert requests.most_under_way <= 3
    assert requests.finished[0] == "smaller"
    assert len(requests.finished) == 21


def test_smaller_requests_do_not_starve_a_large_one():
    async def crowd():
        smaller = [requests.run(number, SLICE_ELEMENTS) for number in range(20)]
        await asyncio.gather(requests.run("large", 3 * SLICE_ELEMENTS), *smaller)

    requests = Requests()
    asyncio.run(crowd())

    assert requests.finished.index("large") < 10


def test_requests_that_wait_elsewhere_are_cancelled_or_are_abandoned_hold_up_no_other():
    async def waits_for_a_commit():
        await Pace(requests.shared, always_room).pause()
        await asyncio.Event().wait()

    async def story():
        pace = Pace(requests.shared, always_room)
        stuck = [asyncio.create_task(waits_for_a_commit()) for _ in range(5)]
        abandoned = asyncio.create_task(requests.run("abandoned", 9 * SLICE_ELEMENTS, pace))
        await asyncio.sleep(0)
        stuck[0].cancel()
        pace.abandon()
        await requests.run("last", 3 * SLICE_ELEMENTS)
        with pytest.raises(Abandoned):
            await abandoned

    requests = Requests()
    asyncio.run(story())

    assert requests.finished == ["last"]


def test_room_for_frames_is_given_in_order_and_an_oversized_one_goes_alone():
    allowance, granted = Allowance(100), []
    first, huge, leaves, small = (lambda name=name: granted.append(name) for name in "abcd")
    asked = [(first, 60), (huge, 500), (leaves, 10), (small, 10)]
    assert [allowance.reserve(*each) for each in asked] == [True, False, False, False]

    allowance.release(leaves)
    allowance.release(first)
    assert granted == ["b"]
    assert allowance.reserve(huge, 500)

    allowance.release(huge)
    assert granted == ["b", "d"]
