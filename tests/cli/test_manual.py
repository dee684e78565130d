"""The commands that the manual shows, taken from its text and run by a shell."""

import functools
import sys

import pytest

from ottla.cli.target import BOOTSTRAP_VARIABLE
from ottla.testing import LocalCluster
from tests.cli.commands import output, shell
from tests.harness import manual
from tests.harness.clusters import QUICK


def test_readme_writes_and_reads_a_record(cluster, tmp_path):
    """tests/install runs the first line too, which installs and takes the default ports."""
    _, *lines = manual.commands("README.md", "## On your machine")
    (tmp_path / ".venv").symlink_to(sys.prefix)

    printed = [shell(line, tmp_path, **{BOOTSTRAP_VARIABLE: cluster.bootstrap}) for line in lines]

    assert "".join(map(output, printed)) == "hello\n"


@pytest.mark.full
def test_page_of_commands_works_from_top_to_bottom():
    """test_access.py runs the part on users and ACLs."""
    with LocalCluster(4, QUICK) as cluster:
        run = functools.partial(shell, **{BOOTSTRAP_VARIABLE: cluster.bootstrap})

        def section(heading):
            return [output(run(line)) for line in manual.commands("docs/commands.md", heading)]

        _, _, record, lag, status = section("# The `ottla` command")
        assert record in ("tea\n", "rice\n")
        assert "lag" in lag
        assert "0 without a leader" in status
        assert section("## `ottla groups`")[-1] == "Deleted group billing.\n"
        assert section("## `ottla configs`")[-1] == "Set producer_byte_rate.\n"

        drain, remove = manual.commands("docs/commands.md", "## `ottla reassign`")
        assert "Broker 2 is drained" in output(run(drain))
        cluster.brokers[2].stop()
        assert output(run(remove)) == "Removed broker 2.\n"
