"""New producer ids, which come from the controller in blocks and are never used twice."""

import asyncio
from contextlib import suppress

from ottla.metadata.channel import ControllerChannel
from ottla.metadata.requests import AllocateProducerIds
from ottla.protocol.errors import ApiError, ErrorCode

ALLOCATION_TIMEOUT_MS = 3000
NOT_YET = ErrorCode.COORDINATOR_LOAD_IN_PROGRESS  # Every client retries this one.


class ProducerIds:
    def __init__(self, channel: ControllerChannel) -> None:
        self._channel = channel
        self._block = range(0)
        self._allocated: asyncio.Event | None = None  # While a request for a block is out.

    async def stock(self) -> None:
        """Make sure that the next `take` succeeds, or raise ApiError."""
        if self._allocated is not None:
            # Producers that start together share one block, and so one metadata entry.
            await self._allocated.wait()
        elif not self._block:
            self._allocated = allocated = asyncio.Event()
            try:
                with suppress(ApiError):
                    reply = await self._channel.call(AllocateProducerIds(), ALLOCATION_TIMEOUT_MS)
                    self._block = range(*reply.producer_ids)
            finally:
                self._allocated = None
                allocated.set()
        if not self._block:
            raise ApiError(NOT_YET)

    def take(self) -> int:
        if not self._block:
            raise ApiError(NOT_YET)
        producer_id, self._block = self._block[0], self._block[1:]
        return producer_id
