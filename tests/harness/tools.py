"""Programs that some tests need beyond Python, and where downloads are kept."""

import os
import shutil
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]


def require(program: str) -> str:
    """Return the path of `program`; without it the test is skipped, or fails under CI."""
    path = shutil.which(program)
    if path is None:
        unavailable(f"{program} is not installed")
    return path


def unavailable(reason: str):
    """Skip the test. Under CI fail it, since a skip there would hide that it never runs."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def cache_dir(*parts: str) -> Path:
    """A directory, ignored by git, that keeps downloads and builds from one run to the next."""
    path = REPOSITORY.joinpath(".cache", *parts).resolve()  # npm fails behind a symbolic link.
    path.mkdir(parents=True, exist_ok=True)
    return path
