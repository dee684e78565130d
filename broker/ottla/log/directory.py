"""Taking the data directory for one process."""

from contextlib import ExitStack, suppress
from pathlib import Path

from ottla.config import BrokerConfig
from ottla.host.disk import Disk
from ottla.log.identity import DataDirectoryError, Identity, read_identity

LOCK = ".lock"


def take_directory(disk: Disk, config: BrokerConfig) -> Identity | None:
    """Make and lock the directory, and return whose it is. Raises DataDirectoryError."""
    directory = config.log_dir
    try:
        with ExitStack() as undo:
            disk.make_directory(directory)
            disk.lock(directory)  # The only lock that a broker of 0.1.0 takes.
            undo.callback(disk.unlock, directory)
            read_identity(disk, config)  # Another's directory does not get so much as a lock file.
            disk.open(directory / LOCK, create=True).close()
            disk.lock(directory / LOCK)
            undo.callback(disk.unlock, directory / LOCK)
            identity = read_identity(disk, config)  # Another machine may have written it meanwhile.
            undo.pop_all()
            return identity
    except BlockingIOError:
        raise DataDirectoryError(f"{directory} is in use by another process") from None
    except FileExistsError as error:
        # An empty directory made at the end of a dangling link would hide a missing volume.
        problem = f"{error.filename} is not a directory, or is a link to one that is missing"
        raise DataDirectoryError(f"cannot keep data in {directory}: {problem}") from None
    except OSError as error:
        problem = f"{error.filename or directory}: {error.strerror}"
        raise DataDirectoryError(f"cannot keep data in {directory}: {problem}") from None


def release_directory(disk: Disk, directory: Path) -> None:
    disk.unlock(directory / LOCK)
    disk.unlock(directory)


def is_in_use(disk: Disk, directory: Path) -> bool:
    """Creates nothing: a lock file that root made would keep out the broker's own user."""
    try:
        for path in (directory, directory / LOCK):
            with suppress(FileNotFoundError):
                disk.lock(path)
                disk.unlock(path)
    except BlockingIOError:
        return True
    return False
