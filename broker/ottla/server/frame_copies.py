"""Bounds the memory of requests that outlive the buffer that they were read into."""

from collections.abc import Callable

SMALL_FRAME_BYTES = 128 << 10


class Allowance:
    """First come, first served. A frame that is larger than the whole allowance goes alone."""

    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self._used_bytes = 0
        self._granted: dict[Callable[[], None], int] = {}
        self._waiting: dict[Callable[[], None], int] = {}

    def reserve(self, on_granted: Callable[[], None], size_bytes: int) -> bool:
        """Whether the room is there. If not, ask again once `on_granted` has been called."""
        if on_granted not in self._granted:
            if not self._waiting and self._has_room(size_bytes):
                self._grant(on_granted, size_bytes)
            else:
                self._waiting[on_granted] = size_bytes
        return on_granted in self._granted

    def release(self, on_granted: Callable[[], None]) -> None:
        """Give the room back, or stop waiting for it."""
        self._waiting.pop(on_granted, None)
        self._used_bytes -= self._granted.pop(on_granted, 0)
        while self._waiting and self._has_room(self._waiting[first := next(iter(self._waiting))]):
            self._grant(first, self._waiting.pop(first))
            first()

    def _has_room(self, size_bytes: int) -> bool:
        return not self._granted or self._used_bytes + size_bytes <= self._limit_bytes

    def _grant(self, on_granted: Callable[[], None], size_bytes: int) -> None:
        self._granted[on_granted] = size_bytes
        self._used_bytes += size_bytes


class FrameCopies:
    """Small frames have an allowance of their own, so that a crowd of large ones delays none."""

    def __init__(self, limit_bytes: int) -> None:
        self._small = Allowance(limit_bytes // 4)
        self._large = Allowance(limit_bytes - limit_bytes // 4)

    def reserve(self, on_granted: Callable[[], None], size_bytes: int) -> bool:
        allowance = self._small if size_bytes <= SMALL_FRAME_BYTES else self._large
        return allowance.reserve(on_granted, size_bytes)

    def release(self, on_granted: Callable[[], None]) -> None:
        self._small.release(on_granted)
        self._large.release(on_granted)
