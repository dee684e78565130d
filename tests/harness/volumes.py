"""Real file systems on block devices that can hang or fill up. It needs root."""

import errno
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.harness.tools import require, unavailable

VOLUME_MIB = 128


class Volume:
    """ext4 on a loop device, whose image lies on a second file system that can be frozen."""

    def __init__(self, path, backing):
        self.path = path
        self._backing = backing

    def hung(self):
        """The device takes no write. The page cache goes on, for as long as ext4 lets it."""
        return _frozen(self._backing)

    def frozen(self):
        """Every call that changes the file system blocks."""
        return _frozen(self.path)

    @contextmanager
    def full(self):
        """As if another program had taken all the space."""
        ballast = self.path / "ballast"
        with ballast.open("wb", buffering=0) as file:
            for size in (1 << 20, 1024):
                try:
                    while True:
                        file.write(bytes(size))
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
        try:
            yield
        finally:
            ballast.unlink()


@contextmanager
def volume(path):
    """Mount a new one at this path. No process may use it after the block."""
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="volume-")))
        backing = scratch / "backing"
        _mount_new(cleanup, scratch / "image", 2 * VOLUME_MIB, backing)
        _mount_new(cleanup, backing / "image", VOLUME_MIB, path)
        yield Volume(path, backing)


def _mount_new(cleanup, image, size_mib, path):
    path.mkdir(parents=True, exist_ok=True)
    make = [require("mkfs.ext4"), "-q", "-m", "0", "-b", "4096", image, f"{size_mib}M"]
    subprocess.run(make, check=True, stdout=subprocess.DEVNULL)
    if subprocess.run([require("mount"), "-o", "loop", image, path]).returncode:
        unavailable("loop devices cannot be mounted here")
    cleanup.callback(subprocess.run, ["umount", "--lazy", path], check=True)


@contextmanager
def _frozen(path):
    subprocess.run([require("fsfreeze"), "--freeze", path], check=True)
    try:
        yield
    finally:
        subprocess.run(["fsfreeze", "--unfreeze", path], check=True)
