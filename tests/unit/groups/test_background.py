"""Loading and expiry share short slices of the loop."""

import asyncio

import pytest

from ottla.host.clock import Clock
from ottla.runtime.background import SLICE_MS, Background
from tests.unit.groups.broker import ManualClock


def test_jobs_take_turns_within_one_slice():
    clock, taken = ManualClock(), []
    background = Background(clock)

    def job(name, steps):
        for _ in range(steps):
            clock.ms += 1
            taken.append(name)
            yield

    for name, steps in ("a", 9), ("b", 1), ("c", 9):
        background.add(job(name, steps))
    clock.jump(0)
    assert "".join(taken) == "abcac"[:SLICE_MS]

    while clock.timers:
        clock.jump(1)
    assert len(taken) == 19


def test_caller_gets_a_steps_error_and_a_cancelled_job_goes_no_further():
    async def scenario():
        background, taken = Background(Clock()), []

        def steps():
            taken.append("first")
            task.cancel()
            yield
            taken.append("second")

        task = asyncio.create_task(background.run(steps()))
        with pytest.raises(asyncio.CancelledError):
            await task
        with pytest.raises(ValueError, match="literal"):
            await background.run(map(int, "1x"))
        assert taken == ["first"]

    asyncio.run(scenario())
