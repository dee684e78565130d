import shutil
import subprocess

import pytest

from tests.cli.conftest import start  # noqa: F401
from tests.harness.tools import REPOSITORY, require


@pytest.fixture(scope="package")
def origin(tmp_path_factory):
    """A repository of the files as they stand, committed or not, and of nothing that was built."""
    origin = tmp_path_factory.mktemp("origin")
    git = require("git")
    listing = (git, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in subprocess.check_output(listing, cwd=REPOSITORY, text=True).split("\0"):
        if (REPOSITORY / name).is_file():
            (origin / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, origin / name)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (("init",), ("add", "."), (*identity, "commit", "--no-gpg-sign", "-m", "All")):
        subprocess.run((git, *step), cwd=origin, check=True, capture_output=True)
    return origin
