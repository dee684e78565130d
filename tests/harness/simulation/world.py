"""What the processes of one simulation share: time, the network, chance, and a record of events."""

import asyncio
import gc
import logging
from collections import Counter, defaultdict
from contextlib import contextmanager
from random import Random

from ottla.metadata.topic_rules import INTERNAL_TOPICS
from tests.harness.history import History
from tests.harness.simulation.loop import ProcessLoop, Scheduler, VirtualClock
from tests.harness.simulation.network import Network
from tests.harness.simulation.outcomes import Outcomes

POLL_MS = 20
LINES_SHOWN = 60
# By the first word of a broker's message.
LOGGED_EVENTS = {
    "Aborting": "transactions timed out",
    "Copying": "repairs from a peer",
    "Truncating": "truncations",
}


class World:
    """Its own loop runs the clients and the script, and is never paused or killed."""

    def __init__(self, seed):
        self.seed = seed
        self.random = Random(seed)
        self.scheduler = Scheduler()
        self.network = Network(self.scheduler, self.new_random())
        self.loop = ProcessLoop(self.scheduler, "world", self.fail)
        self.clock = VirtualClock(self.scheduler)
        self.history = History()
        self.outcomes = Outcomes()
        self.counts = Counter()
        self.lines = []  # What brokers logged and what was done to them.
        self.listeners = defaultdict(list)  # By the name of an event.
        self.node_ids = []  # Of the brokers that clients may ask.
        self.dismissed = set()  # Ids of brokers that someone has asked to unregister.
        self.producer_ids = set()
        self.expiring = set()  # Names of topics under retention.
        self.compacted = set(INTERNAL_TOPICS)
        self.recreated = set()  # Names that a deleted topic has had.
        self.unsynced = set()  # Names of topics that ask not to wait for syncs.
        self.doomed = set()  # Partitions that someone has asked to delete.
        self._failure = None
        self._loops = [self.loop]

    @property
    def now_ms(self):
        return self.scheduler.now_ms

    def new_random(self):
        """A generator for each user, so that one more draw here moves nothing there."""
        return Random(self.random.getrandbits(64))

    def new_loop(self, machine, on_error):
        self._loops.append(ProcessLoop(self.scheduler, machine, on_error))
        return self._loops[-1]

    def run(self, script):
        """Run a coroutine to its end, or raise the first failure anywhere. Works once."""
        task = self.spawn(script)
        task.add_done_callback(lambda _: setattr(self.scheduler, "stopping", True))
        with self._taking_over_the_process():
            try:
                self.scheduler.run()
            finally:
                failure, lines = self._failure, self.lines[-LINES_SHOWN:]
                for loop in self._loops:
                    loop.kill()
        if failure is not None:
            failure.add_note("\n".join([f"Seed {self.seed}, whose log ends:", *lines]))
            raise failure
        return task.result()

    def fail(self, error):
        if self._failure is None:
            self._failure = error
            self.say(f"FAILED: {error!r}")
        self.scheduler.stopping = True

    def spawn(self, work):
        def report(task):
            if not task.cancelled() and task.exception() is not None:
                self.fail(task.exception())

        task = self.loop.create_task(work)
        task.add_done_callback(report)
        return task

    def sleep(self, duration_ms):
        future = self.loop.create_future()
        self.loop.call_at_ms(self.now_ms + duration_ms, _resolve, (future, None))
        return future

    async def until(self, condition, within_ms=10_000):
        deadline_ms = self.now_ms + within_ms
        while not (outcome := condition()):
            assert self.now_ms < deadline_ms, f"waited {within_ms} ms in vain"
            await self.sleep(POLL_MS)
        return outcome

    async def finish(self, work, within_ms=10_000):
        task = self.spawn(work)
        await asyncio.wait([task], timeout=within_ms / 1000)
        assert task.done(), f"{work.__qualname__} did not finish in {within_ms} ms"
        return task.result()

    def doom(self, partition):
        """Its records may go from now on."""
        self.doomed.add(partition)
        self.history.deleted(partition)

    def note(self, event, *details):
        """Count an event for the report, and announce it."""
        self.counts[event] += 1
        self.announce(event, *details)

    def announce(self, event, *details):
        for listener in self.listeners[event]:
            listener(*details)

    async def next_event(self, event, within_ms):
        """The first detail of the next such event, or None if there is none in time."""
        future = self.sleep(within_ms)

        def listener(subject, *_):
            _resolve(future, subject)

        self.listeners[event].append(listener)
        try:
            return await future
        finally:
            self.listeners[event].remove(listener)

    def say(self, text):
        speaker = getattr(asyncio._get_running_loop(), "owner", "")
        self.lines.append(f"{self.now_ms:9.1f} {speaker!s:8} {text}")

    def said(self, *words):
        """The lines so far that hold all of these words."""
        return [line for line in self.lines if all(word in line for word in words)]

    @contextmanager
    def _taking_over_the_process(self):
        logger, handler = logging.getLogger("ottla"), _Handler(self)
        level, propagate = logger.level, logger.propagate
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
        # When the collector runs depends on all that the process did before this seed.
        gc.disable()
        try:
            yield
        finally:
            gc.enable()
            logger.removeHandler(handler)
            logger.setLevel(level)
            logger.propagate = propagate


class _Handler(logging.Handler):
    def __init__(self, world):
        super().__init__()
        self._world = world

    def emit(self, record):
        self._world.say(record.getMessage())
        if event := LOGGED_EVENTS.get(record.msg.split()[0]):
            self._world.note(event, asyncio.get_running_loop().owner)
        elif "leaving to other brokers" in record.msg:
            self._world.note(f"disks judged {record.args[1]}", asyncio.get_running_loop().owner)
        elif record.msg.startswith("Fencing broker"):
            self._world.announce("brokers taken for dead", record.args[0])


def _resolve(future, result):
    if not future.done():
        future.set_result(result)
