"""Locking and syncing directories, on file systems that differ in what they allow."""

import errno
import fcntl
import os
from pathlib import Path

# The file system has no such operation for a directory, as with some SMB and FUSE mounts.
_UNSUPPORTED = (errno.EINVAL, errno.EBADF, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS)


def lock(path: Path) -> int:
    """A descriptor that holds the lock until it is closed. Raises BlockingIOError if it is held.

    NFS passes the lock to its server only for a regular file that is open for writing. A
    directory's lock holds on this machine at most.
    """
    is_directory = path.is_dir()
    descriptor = os.open(path, os.O_RDONLY if is_directory else os.O_RDWR)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if not (is_directory and error.errno in (*_UNSUPPORTED, errno.ENOLCK)):
            os.close(descriptor)
            raise OSError(error.errno, f"cannot lock: {error.strerror}", str(path)) from None
    return descriptor


def sync_directory(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except PermissionError:
        os.sync()  # The only way to sync a directory that may be written but not listed.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    finally:
        os.close(descriptor)


def writable_ancestors(path: Path) -> list[Path]:
    """The directories above `path`, on its file system, in which this user can have made a name."""
    found: list[Path] = []
    below = path.stat()
    while True:
        path /= ".."  # Not `parent`, which would go back through a symbolic link.
        try:
            above = path.stat()
        except PermissionError:
            return found
        if above.st_dev != below.st_dev or above.st_ino == below.st_ino:
            return found
        if os.access(path, os.W_OK):
            found.append(path)
        below = above
