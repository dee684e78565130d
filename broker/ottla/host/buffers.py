"""Memory for frames that arrive in pieces."""

import mmap

READ_BYTES = 128 << 10
SMALLEST_POOLED_BYTES = 32 << 10
LARGEST_POOLED_BYTES = 16 << 20
POOL_BYTES = 24 << 20


class Buffer:
    def __init__(self, size: int) -> None:
        # Mapped pages cost nothing until they are written.
        mapped = size >= SMALLEST_POOLED_BYTES
        self.view = memoryview(mmap.mmap(-1, size, mmap.MAP_PRIVATE) if mapped else bytearray(size))
        self.resident_bytes = 0 if mapped else size


class Buffers:
    def __init__(self, limit_bytes: int) -> None:
        # Whole frames are handled before the next read, so every connection reads into this one.
        self.shared = memoryview(bytearray(READ_BYTES))
        self._most_pooled_bytes = min(limit_bytes // 4, POOL_BYTES)
        self._pool: dict[int, list[Buffer]] = {}
        self._pooled_bytes = 0

    def take(self, size: int) -> Buffer:
        if not SMALLEST_POOLED_BYTES <= size <= LARGEST_POOLED_BYTES:
            return Buffer(size)
        size = 1 << (size - 1).bit_length()
        if spare := self._pool.get(size):
            self._pooled_bytes -= size
            return spare.pop()
        return Buffer(size)

    def give_back(self, buffer: Buffer) -> None:
        size = len(buffer.view)
        reusable = SMALLEST_POOLED_BYTES <= size <= LARGEST_POOLED_BYTES
        if reusable and self._pooled_bytes + size <= self._most_pooled_bytes:
            self._pool.setdefault(size, []).append(buffer)
            self._pooled_bytes += size
