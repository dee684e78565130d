"""Which connection gives way when there is no room, and whose time counts."""

import asyncio
from functools import partial

from ottla.host.derivation import Deriver
from ottla.server.pending_logins import FLOOD_SIZE, STALLED_MS, PendingLogins
from tests.harness.simulation.world import World

CAPACITY = 3 * FLOOD_SIZE
TIMEOUT_MS = 10_000


class Login:
    def __init__(self, pending, host, has_spoken=True, stalled_ms=0):
        self.host, self.has_spoken, self.stalled_ms = host, has_spoken, stalled_ms
        self.delayed_ms = 0
        self._pending = pending
        self.entered = pending.enter(self)

    def dismiss(self):
        self._pending.leave(self)


def in_a_world(refuses=True):
    def decorate(tell):
        def test():
            world = World(0)
            world.run(tell(world, PendingLogins(world.clock, TIMEOUT_MS, CAPACITY, refuses)))

        return test

    return decorate


@in_a_world()
async def test_logins_under_way_are_kept_and_the_newcomer_is_refused(world, pending):
    logins = [Login(pending, "gateway") for _ in range(CAPACITY + 1)]
    assert [login in pending for login in logins] == [True] * CAPACITY + [False]


@in_a_world(refuses=False)
async def test_a_listener_that_refuses_nobody_closes_the_oldest(world, pending):
    logins = [Login(pending, "gateway") for _ in range(CAPACITY + 1)]
    assert [login in pending for login in logins] == [False] + [True] * CAPACITY


@in_a_world()
async def test_a_silent_flood_displaces_itself_from_any_addresses(world, pending):
    logins = [Login(pending, "gateway") for _ in range(CAPACITY - FLOOD_SIZE)]
    for number in range(300):
        assert Login(pending, ("gateway", "flood", str(number))[number // 100], False).entered
    assert all(login in pending for login in logins)


@in_a_world()
async def test_a_flood_that_speaks_makes_way_for_other_addresses(world, pending):
    for _ in range(CAPACITY):
        Login(pending, "flood")
    about_to_speak = Login(pending, "client", has_spoken=False)
    assert about_to_speak in pending
    for _ in range(100):
        Login(pending, "flood")
    assert about_to_speak in pending


@in_a_world()
async def test_a_stalled_login_makes_way(world, pending):
    stalled = Login(pending, "first", stalled_ms=STALLED_MS)
    others = [Login(pending, str(number)) for number in range(CAPACITY)]
    assert stalled not in pending
    assert all(login in pending for login in others)


@in_a_world()
async def test_time_spent_waiting_for_the_broker_does_not_count(world, pending):
    prompt, delayed = Login(pending, "a"), Login(pending, "b")
    delayed.delayed_ms = 5000
    await world.sleep(TIMEOUT_MS + 4999)
    assert (prompt in pending, delayed in pending) == (False, True)
    await world.sleep(2)
    assert delayed not in pending


@in_a_world()
async def test_an_address_with_many_logins_does_not_delay_others(world, pending):
    for _ in range(CAPACITY):
        Login(pending, "flood")
    flood_rank = pending.rank_for("flood")
    await world.sleep(100)
    assert pending.rank_for("client") < flood_rank


def test_passwords_are_hashed_in_order_of_rank_whoever_hangs_up():
    async def scenario():
        deriver, order = Deriver(), []
        tasks = {
            rank: asyncio.create_task(deriver.with_rank(rank).run(partial(order.append, rank)))
            for rank in (5, 4, 3, 2, 1)
        }
        await asyncio.sleep(0)
        tasks[5].cancel()
        tasks[2].cancel()
        await asyncio.wait(tasks.values())
        assert [rank for rank in order if rank != 5] == [1, 3, 4]

    asyncio.run(scenario())
