"""Time, in milliseconds. Timers belong to the running event loop, which may be a virtual one."""

import asyncio
import time
from collections.abc import Callable


class Clock:
    def now_ms(self) -> int:
        """Monotonic time, for durations."""
        return time.monotonic_ns() // 1_000_000

    def wall_ms(self) -> int:
        """Time since 1970, for timestamps. It can jump either way."""
        return time.time_ns() // 1_000_000

    def stopwatch_ms(self) -> float:
        """Fine enough to time one request. For quotas, metrics and the scheduler."""
        return time.perf_counter() * 1000

    def call_later(self, delay_ms: float, callback: Callable[[], object]) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(delay_ms / 1000, callback)

    async def sleep(self, delay_ms: float) -> None:
        await asyncio.sleep(delay_ms / 1000)

    def timeout(self, delay_ms: float) -> asyncio.Timeout:
        return asyncio.timeout(delay_ms / 1000)
