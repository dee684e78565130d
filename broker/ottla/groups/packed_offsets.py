"""One group's committed offsets, packed into bytes that the garbage collector never visits.

An offset takes 32 bytes here. As Python objects it would take ten times as much, in tuples that
every full collection has to walk.
"""

from bisect import bisect_left
from collections.abc import Iterator
from struct import Struct

import msgspec

# Key, offset, time of the commit, leader epoch, and the position of the row's extras.
_ROW = Struct("=qqqii")
_WORDS_PER_ROW = _ROW.size // 8
_COMMITTED_AT_WORD = 2
# The size of the metadata that follows, and the time of expiry.
_EXTRAS = Struct("=iq")
_NONE = -1

# The offset, its leader epoch and metadata, the time of its commit, and perhaps that of its expiry.
Row = tuple[int, int, str, int, int | None]


class PackedOffsets(msgspec.Struct, gc=False):
    """Rows in the order of their keys. Metadata and times of expiry lie apart, as `extras`."""

    group_id: str
    rows: bytearray = bytearray()
    extras: bytearray | None = None
    unused_extras_bytes: int = 0
    may_expire_early: bool = False  # Some row has, or had, a time of expiry of its own.

    def __len__(self) -> int:
        return len(self.rows) // _ROW.size

    def first_key_from(self, key: int) -> int | None:
        at = self._position(key)
        return _ROW.unpack_from(self.rows, at)[0] if at < len(self.rows) else None

    def oldest_commit_ms(self) -> int:
        return min(self._column(_COMMITTED_AT_WORD))

    def between(self, start_key: int, end_key: int, limit: int) -> Iterator[tuple[int, Row]]:
        """The first rows with keys in that range. Use them up before the next change."""
        at = self._position(start_key)
        for fields in _ROW.iter_unpack(self.rows[at : at + limit * _ROW.size]):
            key, offset, committed_at_ms, leader_epoch, extras_at = fields
            if key >= end_key:
                return
            metadata, expires_at_ms = "", _NONE
            if extras := self._extras_at(extras_at):
                metadata = extras[_EXTRAS.size :].decode()
                _, expires_at_ms = _EXTRAS.unpack_from(extras)
            expiry = None if expires_at_ms == _NONE else expires_at_ms
            yield key, (offset, leader_epoch, metadata, committed_at_ms, expiry)

    def set(self, key: int, row: Row) -> None:
        offset, leader_epoch, metadata, committed_at_ms, expires_at_ms = row
        at, end, extras_at = self._find(key)
        extras = b""
        if metadata or expires_at_ms is not None:
            text = metadata.encode()
            extras = _EXTRAS.pack(len(text), _NONE if expires_at_ms is None else expires_at_ms)
            extras += text
            self.may_expire_early |= expires_at_ms is not None
        if extras or extras_at != _NONE:
            extras_at = self._replace_extras(extras_at, extras)
        self.rows[at:end] = _ROW.pack(key, offset, committed_at_ms, leader_epoch, extras_at)
        self._drop_unused_extras()

    def delete(self, key: int) -> None:
        at, end, extras_at = self._find(key)
        self._replace_extras(extras_at, b"")
        del self.rows[at:end]
        self._drop_unused_extras()

    def _column(self, word: int) -> memoryview:
        """`rows` cannot change its size while this view exists."""
        return memoryview(self.rows).cast("q")[word::_WORDS_PER_ROW]

    def _position(self, key: int) -> int:
        return bisect_left(self._column(0), key) * _ROW.size

    def _find(self, key: int) -> tuple[int, int, int]:
        """Where the key's row starts and ends, or would start, and where its extras are."""
        at = self._position(key)
        if at < len(self.rows) and (fields := _ROW.unpack_from(self.rows, at))[0] == key:
            return at, at + _ROW.size, fields[-1]
        return at, at, _NONE

    def _extras_at(self, at: int) -> bytearray | None:
        if at == _NONE or self.extras is None:
            return None
        return self.extras[at : at + _EXTRAS.size + _EXTRAS.unpack_from(self.extras, at)[0]]

    def _replace_extras(self, at: int, new: bytes) -> int:
        """Returns the position of the new extras: the old one, if they have the same size."""
        old_bytes = len(self._extras_at(at) or b"")
        if old_bytes != len(new):
            self.unused_extras_bytes += old_bytes
            at, old_bytes = len(self.extras or b""), 0
        if not new:
            return _NONE
        if self.extras is None:
            self.extras = bytearray()
        self.extras[at : at + old_bytes] = new
        return at

    def _drop_unused_extras(self) -> None:
        # Not before more is unused than it takes to copy the rest, so that a commit stays cheap.
        if self.extras is None or 2 * self.unused_extras_bytes <= len(self.extras) + len(self.rows):
            return
        rows, kept = bytearray(), bytearray()
        for *fields, extras_at in _ROW.iter_unpack(self.rows):
            extras = self._extras_at(extras_at)
            rows += _ROW.pack(*fields, len(kept) if extras else _NONE)
            kept += extras or b""
        self.rows, self.extras, self.unused_extras_bytes = rows, kept or None, 0
