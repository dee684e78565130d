"""No array of any request is worked through in one turn of the loop.

Calls of Python functions stand for time, so the machine's speed does not matter. The slices are
scaled down with the requests.
"""

import asyncio
import sys
from contextlib import contextmanager

import pytest

from ottla.protocol.messages.api_versions import ApiVersionsRequest
from tests.harness.clusters import AUTHORIZER
from tests.harness.long_requests import long_requests
from tests.harness.simulation.clients.base import GROUP_KEY
from tests.harness.simulation.cluster import Cluster
from tests.harness.simulation.loop import Scheduler
from tests.harness.simulation.world import World

LENGTH = 1200
SCALED_DOWN = {
    "QUICK_ELEMENTS": 50,
    "SHORT_ELEMENTS": 20,
    "SLICE_ELEMENTS": 20,
    "WRITES_PER_SLICE": 20,
    "CHANGES_AT_ONCE": 10,
    "TOPICS_AT_ONCE": 5,
    "MAX_CHECKED_PARTITIONS": 50,
}
SETTINGS = {"authorizer.class.name": AUTHORIZER, "super.users": "User:ANONYMOUS"}
# The simulator's checks, and writing the codec at a message's first use.
UNCOUNTED = ("Invariants.", "_Reader.", "_Writer.")


@pytest.fixture
def _scaled_down(monkeypatch):
    modules = [module for name, module in sys.modules.items() if name.startswith("ottla.")]
    for name, value in SCALED_DOWN.items():
        holders = [module for module in modules if hasattr(module, name)]
        assert holders, name
        for module in holders:
            monkeypatch.setattr(module, name, value)


@contextmanager
def calls_in_each_turn(world):
    """Of the broker's own functions."""
    turns, run_code, uncounted = [0], Scheduler.run.__code__, None

    def count(frame, event, _):
        nonlocal uncounted
        if uncounted is not None:
            if event == "return" and frame is uncounted:
                uncounted = None
        elif event == "call":
            if frame.f_back.f_code is run_code:
                turns.append(0)
            elif frame.f_code.co_qualname.startswith(UNCOUNTED):
                uncounted = frame
            elif asyncio.get_running_loop() is not world.loop:
                turns[-1] += 1

    sys.setprofile(count)
    try:
        yield turns
    finally:
        sys.setprofile(None)


@pytest.mark.usefixtures("_scaled_down")
def test_no_turn_makes_a_call_for_each_element():
    async def story():
        cluster = await Cluster(world, 1, SETTINGS).start()
        partition = await cluster.create("t", on=cluster.machines)
        while await cluster.admin.coordinator(GROUP_KEY, "t") is None:
            await world.sleep(100)
        connection = await cluster.admin.connect(0)
        served = (await connection.request(ApiVersionsRequest(), version=1)).api_keys
        for title, request, version in long_requests(served, LENGTH, "t", partition.topic_id):
            with calls_in_each_turn(world) as turns:
                assert await connection.request(request, 600_000, version) is not None, title
            longest[title] = max(turns)

    world, longest = World(1), {}
    world.run(story())

    assert len(longest) > 70
    assert {title: calls for title, calls in longest.items() if calls >= LENGTH} == {}
