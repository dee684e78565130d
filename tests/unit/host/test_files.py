"""The real disk: reads that leave the waiting to a thread, and file systems that lack a call."""

import asyncio
import errno
import fcntl
import os
import threading
from contextlib import closing
from pathlib import Path

import pytest

from ottla.host.disk import SyncFailed
from ottla.host.files import NO_WAIT, RealDisk

CONTENT = os.urandom(3 << 20)


@pytest.fixture
def disk():
    with closing(RealDisk()) as disk:
        yield disk


@pytest.fixture
def file(disk, tmp_path):
    file = disk.write_file(tmp_path / "segment", CONTENT)
    os.fdatasync(file.fileno())
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return file


@pytest.mark.parametrize(
    ("position", "size"), [(0, 61), (1 << 20, 1 << 20), (5, 3 << 20), (len(CONTENT), 8)]
)
def test_evicted_bytes_come_back_whole(disk, file, position, size):
    for read in (file.read, file.view):
        found = asyncio.run(disk.when_cached(read, position, size))
        assert found == CONTENT[position : position + size]


@pytest.mark.skipif(not NO_WAIT, reason="this Python was built without preadv2")
def test_the_loop_makes_no_read_that_may_wait(disk, file, monkeypatch):
    waiting_threads, preadv = [], os.preadv

    def cached_once_read(descriptor, buffers, position, flags=0):
        if not flags:
            waiting_threads.append(threading.current_thread())
        elif not waiting_threads:
            raise BlockingIOError
        return preadv(descriptor, buffers, position)

    monkeypatch.setattr(os, "preadv", cached_once_read)
    assert asyncio.run(disk.when_cached(file.read, 100, 10)) == CONTENT[100:110]
    assert [thread.name for thread in waiting_threads] == ["disk"]


@pytest.mark.parametrize("code", [errno.EOPNOTSUPP, errno.EAGAIN])
def test_a_file_system_that_never_answers_at_once_is_still_read(disk, file, monkeypatch, code):
    preadv = os.preadv

    def only_waiting(descriptor, buffers, position, flags=0):
        if flags:
            raise OSError(code, os.strerror(code))
        return preadv(descriptor, buffers, position)

    monkeypatch.setattr(os, "preadv", only_waiting)
    assert asyncio.run(disk.when_cached(file.read, 100, 10)) == CONTENT[100:110]


def test_a_failing_read_reaches_the_caller(disk, file, monkeypatch):
    def failing(*_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(os, "preadv", failing)
    with pytest.raises(OSError, match="Input/output error"):
        asyncio.run(disk.when_cached(file.read, 100, 10))


def test_a_file_that_something_else_has_shortened_reads_short(disk, file):
    os.truncate(file.path, 105)
    assert asyncio.run(disk.when_cached(file.read, 100, 10)) == CONTENT[100:105]


def test_large_file_is_removed_though_no_descriptor_is_left(disk, file, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    with monkeypatch.context() as lacking:
        lacking.setattr(os, "open", refuse)
        disk.remove(file.path)

    assert not file.path.exists()


def failing_with(code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.mark.parametrize("code", [errno.EINVAL, errno.EOPNOTSUPP])
def test_space_is_written_where_it_cannot_be_allocated(disk, tmp_path, monkeypatch, code):
    monkeypatch.setattr(os, "posix_fallocate", failing_with(code), raising=False)
    file = disk.write_file(tmp_path / "reserve", b"kept")

    file.allocate(3_000_000)

    assert file.path.read_bytes() == b"kept".ljust(3_000_000, b"\0")


def test_directory_that_cannot_be_synced_differs_from_a_failed_sync(disk, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", failing_with(errno.EINVAL))
    asyncio.run(disk.replace(tmp_path / "file", b"kept"))
    assert (tmp_path / "file").read_bytes() == b"kept"

    monkeypatch.setattr(os, "fsync", failing_with(errno.EIO))
    with pytest.raises(SyncFailed):
        asyncio.run(disk.sync((), [tmp_path]))


def test_only_a_directory_may_go_without_its_lock(disk, file, tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", failing_with(errno.ENOLCK))

    disk.lock(tmp_path)
    with pytest.raises(OSError, match="cannot lock"):
        disk.lock(file.path)


def test_ancestors_are_those_behind_a_link_and_on_the_same_file_system(disk, tmp_path):
    (tmp_path / "volume/data").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "volume/data")

    ancestors = [each.resolve() for each in disk.ancestors_to_sync(tmp_path / "link")]

    assert ancestors[:2] == [(tmp_path / "volume").resolve(), tmp_path.resolve()]
    assert disk.ancestors_to_sync(Path("/dev")) == []
