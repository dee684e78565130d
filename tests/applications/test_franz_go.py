"""The two demanding tests of franz-go's own suite: chains of groups, and of transactions."""

import json
import os
import subprocess

import pytest

from tests.applications.builds import GO_MODULE
from tests.harness.tools import require

pytestmark = [pytest.mark.full, pytest.mark.timeout(1500)]


@pytest.mark.parametrize("name", ["TestGroupETL", "TestTxnEtl"])
def test_passes_with_nothing_skipped(bootstrap, name):
    settings = {"KGO_SEEDS": bootstrap, "KGO_TEST_RF": "3", "KGO_TEST_RECORDS": "20000"}
    options = ["-json", "-count=1", "-vet=off", "-timeout=20m", f"-run=^{name}$"]
    result = subprocess.run(
        [require("go"), "test", *options, "github.com/twmb/franz-go/pkg/kgo"],
        cwd=GO_MODULE,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )

    events = [json.loads(line) for line in result.stdout.splitlines()]
    verdicts = {
        event["Test"]: event["Action"]
        for event in events
        if "Test" in event and event["Action"] in ("pass", "fail", "skip")
    }
    print(*(event.get("Output", "") for event in events), result.stderr, verdicts, sep="")
    assert (result.returncode, set(verdicts.values())) == (0, {"pass"})
    assert "skipping validation" not in result.stdout  # It then passes without having checked.
    assert any("848" in case for case in verdicts), "the new group protocol was not tried"
