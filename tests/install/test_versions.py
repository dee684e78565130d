import re
import tomllib
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ottla import __version__
from tests.harness.tools import REPOSITORY


def test_everything_that_the_image_installs_is_pinned():
    pyproject = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    lines = (REPOSITORY / "constraints.txt").read_text().split()
    pins = {canonicalize_name(name): pin for name, pin in (each.split("==") for each in lines)}
    waiting = [
        *pyproject["build-system"]["requires"],
        *pyproject["project"]["dependencies"],
        *pyproject["project"]["optional-dependencies"]["operator"],
    ]
    seen = set()
    while waiting:
        needed = Requirement(waiting.pop())
        if needed.marker is None or needed.marker.evaluate({"extra": ""}):
            name = canonicalize_name(needed.name)
            assert name in pins, f"constraints.txt lacks {name}"
            assert pins[name] in needed.specifier, f"{needed} excludes its pin"
            if name not in seen:
                seen.add(name)
                waiting += metadata.requires(name) or ()


def test_manual_and_examples_name_this_version():
    changelog = (REPOSITORY / "CHANGELOG.md").read_text()
    pages = [*REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("examples/**/*.yaml")]
    tags = {tag for page in pages for tag in re.findall(r"ottla:(\d+\.[\d.]+\d)", page.read_text())}

    assert re.search(r"(?m)^## (?!Unreleased$)(.*)", changelog)[1] == __version__
    assert tags == {__version__}
