"""A thread for long computations that release the GIL, such as compression."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


class Worker:
    """One job at a time, in the order given: together they need only the memory of the largest."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "worker")  # It starts with the first job.

    async def run(self, job: Callable[[], T]) -> T:
        """The job may touch nothing that the loop uses meanwhile."""
        return await asyncio.wrap_future(self._thread.submit(job))
