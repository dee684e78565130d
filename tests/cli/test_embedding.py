"""`ottla.testing`, as another project's tests use it."""

import asyncio
import subprocess
import sys

import psutil
import pytest

from ottla.testing import ClusterError, LocalCluster
from tests.harness import manual
from tests.harness.waiting import DEADLINE_S


def test_fixture_runs_the_documented_example_with_no_setup(tmp_path):
    test, _ = manual.blocks("docs/local.md", "## In tests", "python")
    (tmp_path / "test_example.py").write_text(test)

    result = subprocess.run(
        [sys.executable, "-m", "pytest", "--strict-markers"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=DEADLINE_S,
    )

    assert "1 passed" in result.stdout, result.stdout + result.stderr


@pytest.mark.full
def test_context_manager_runs_as_documented(capsys):
    _, example = manual.blocks("docs/local.md", "## In tests", "python")

    exec(example, {})

    assert capsys.readouterr().out.count("127.0.0.1:") == 3


def test_cluster_starts_inside_an_event_loop_and_leaves_nothing_behind():
    async def use():
        with LocalCluster() as cluster:
            return cluster.brokers[0], cluster.brokers[0].pid

    broker, pid = asyncio.run(use())

    assert not psutil.pid_exists(pid)
    assert not broker.config_path.parent.parent.exists()


def test_cluster_whose_data_was_removed_is_not_waited_for(tmp_path):
    (tmp_path / "0").mkdir()
    (tmp_path / "0/server.properties").write_text("ottla.cluster.id=gone")

    with pytest.raises(ClusterError, match="remove the whole directory"):
        LocalCluster(data=tmp_path).__enter__()


def test_broker_that_cannot_start_is_reported_with_its_reason(tmp_path):
    (tmp_path / "0").mkdir()
    (tmp_path / "0/data").write_text("not a directory")

    with pytest.raises(ClusterError, match=r"broker 0 exited with status 1: .*0/data"):
        LocalCluster(data=tmp_path).__enter__()
