"""The worker thread, on virtual time."""

import asyncio

from ottla.host.worker import Worker

USUAL_JOB_MS = (1, 40)


class SimulatedWorker(Worker):
    def __init__(self, random):
        self.job_ms = USUAL_JOB_MS
        self.jobs = 0  # Those that wait included.
        self._random = random
        self._turn = asyncio.Lock()

    async def run(self, job):
        self.jobs += 1
        async with self._turn:
            await asyncio.sleep(self._random.uniform(*self.job_ms) / 1000)
            return job()
