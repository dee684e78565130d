"""Each way to install Ottla, away from this checkout, with its newest and oldest dependencies."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from ottla import __version__
from tests.cli.commands import ANY_PORTS, bootstrap_of, output, shell
from tests.harness import manual
from tests.harness.tools import REPOSITORY, require, unavailable
from tests.harness.waiting import DEADLINE_S, wait_until

INSTALL_TIMEOUT_S = 900
OLDEST_MINOR = 11
UNCOMPILED = "is not compiled"

pytestmark = [pytest.mark.full, pytest.mark.timeout(2 * INSTALL_TIMEOUT_S)]


def run(*command, **variables):
    return output(subprocess.run(command, capture_output=True, env=os.environ | variables))


@pytest.fixture(params=["oldest", "newest"])
def python(request):
    minors = [OLDEST_MINOR] if request.param == "oldest" else range(30, OLDEST_MINOR, -1)
    for path in filter(None, (shutil.which(f"python3.{minor}") for minor in minors)):
        # pyenv leaves a stub on the path for each version that is not selected.
        if subprocess.run((path, "-c", "import ensurepip"), capture_output=True).returncode == 0:
            return path
    return unavailable(f"no Python on the path stands for the {request.param}")


@pytest.fixture(scope="module")
def sdist(origin, tmp_path_factory):
    source, dist = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("dist")
    run("git", "clone", origin, source)
    run(sys.executable, "-m", "build", "--sdist", "--outdir", dist, source)
    return dist / f"ottla-{__version__}.tar.gz"


@pytest.mark.parametrize("way", ["wheel", "sdist", "git", "clone", "no compiler"])
def test_installation_serves_a_stock_client(python, way, origin, sdist, tmp_path, start):
    require("cc")
    run(python, "-m", "venv", tmp_path / "venv")
    pip, ottla = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/ottla"
    no_compiler = {"CC": str(tmp_path / "absent")}
    if way == "wheel":
        run(pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, sdist, PIP_NO_CACHE_DIR="1")
        run(pip, "install", *tmp_path.glob("ottla-*.whl"), **no_compiler)
    elif way == "git":
        run(pip, "install", f"git+{origin.as_uri()}")
    elif way == "clone":
        clone = tmp_path / "clone"
        run("git", "clone", origin, clone)
        run(pip, "install", clone, "--constraint", clone / "constraints.txt")
    else:
        run(pip, "install", sdist, PIP_NO_CACHE_DIR="1", **({} if way == "sdist" else no_compiler))

    up = start("up", *ANY_PORTS, program=[ottla])

    assert round_trip(bootstrap_of(up), b"hello") == b"hello"
    assert (UNCOMPILED in up.transcript) == (way == "no compiler")
    assert up.press_ctrl_c() == 0
    assert run(ottla, "--version").strip() == __version__


@pytest.mark.parametrize("python", ["oldest"], indirect=True)
def test_oldest_versions_that_are_allowed_build_and_serve(python, sdist, tmp_path, start):
    require("cc")
    pyproject = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())

    def install_oldest(name, requirements):
        run(python, "-m", "venv", tmp_path / name)
        pip = tmp_path / name / "bin/pip"
        run(pip, "install", *(each.replace(">=", "==") for each in requirements))
        return pip

    # Apart, so that what the build needs cannot stand in for a dependency that is missing.
    building = install_oldest("build", pyproject["build-system"]["requires"])
    flags = ("--no-deps", "--no-build-isolation", "--no-cache-dir", "--wheel-dir", tmp_path)
    run(building, "wheel", *flags, sdist)
    pip = install_oldest("venv", pyproject["project"]["dependencies"])
    run(pip, "install", "--no-deps", *tmp_path.glob("ottla-*.whl"))

    up = start("up", *ANY_PORTS, program=[pip.with_name("ottla")])

    bootstrap = bootstrap_of(up)
    assert round_trip(bootstrap, b"hello") == b"hello"
    assert UNCOMPILED not in up.transcript
    ottla, where = pip.with_name("ottla"), ("--bootstrap-server", bootstrap)
    reading = ("--topic", "greetings", "--from-beginning", "--max-messages", "1")
    assert run(ottla, "consume", *where, *reading, "--group", "[not json") == "hello\n"
    assert "[not json" in run(ottla, "groups", *where, "--describe", "--group", "[not json")


def round_trip(bootstrap, value):
    producer = Producer({"bootstrap.servers": bootstrap, "compression.type": "zstd"})
    producer.produce("greetings", value)
    assert producer.flush(DEADLINE_S) == 0
    consumer = Consumer({"bootstrap.servers": bootstrap, "group.id": "reader"})
    try:
        consumer.assign([TopicPartition("greetings", 0, OFFSET_BEGINNING)])
        return wait_until(lambda: consumer.consume(timeout=1), "the record")[0].value()
    finally:
        consumer.close()


def test_readme_works_word_for_word_in_a_fresh_clone(origin, tmp_path, start):
    """It takes the default ports, and fails if something else has them."""
    serve, *others = manual.commands("README.md", "## On your machine")
    run("git", "clone", origin, tmp_path)

    up = start(program=serve.split())
    up.expect("Ctrl-C stops", timeout_s=INSTALL_TIMEOUT_S)

    assert re.search(r"serving at 127.0.0.1:9092,\S+:9093,\S+:9094\n", up.transcript)
    assert "".join(output(shell(line, tmp_path)) for line in others) == "hello\n"
    assert UNCOMPILED not in up.transcript
    assert run("git", "-C", tmp_path, "status", "--porcelain") == "?? transcript-0\n"
