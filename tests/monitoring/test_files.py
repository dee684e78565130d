"""Dashboards, rules and docs agree with the code and with each other."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from monitoring.files import generated
from tests.harness.prometheus import DASHBOARDS, RULE_FILES
from tests.harness.tools import REPOSITORY, require

RULES = [
    rule
    for path in RULE_FILES
    for group in yaml.safe_load(path.read_text())["groups"]
    for rule in group["rules"]
]
CASES = sorted(Path(__file__).parent.glob("*_cases.yaml"))


def panels_of(path):
    return json.loads(path.read_text())["panels"]


def test_generated_files_are_current():
    files = generated()

    stale = [path.name for path, text in files.items() if path.read_text() != text]
    assert stale == [], "run `python -m monitoring`"
    assert set(DASHBOARDS) <= files.keys()


def test_queries_name_only_metrics_that_exist():
    reference = (REPOSITORY / "docs" / "metrics.md").read_text()
    known = {"ottla_io_cluster"}
    for name, kind in re.findall(r"^\| `(\w+)` \| (\w+) ", reference, re.MULTILINE):
        suffixes = ("_bucket", "_sum", "_count") if kind == "histogram" else ("",)
        known.update(name + suffix for suffix in suffixes)
    panels = [panel for path in DASHBOARDS for panel in panels_of(path)]
    queries = [*RULES, *(target for panel in panels for target in panel.get("targets", ()))]

    named = {name for it in queries for name in re.findall(r"\b(?:kafka|ottla)_\w+", it["expr"])}

    assert len(named) > 50
    assert named - known == set()


@pytest.mark.parametrize("path", DASHBOARDS, ids=lambda path: path.stem)
def test_panels_fill_the_grid_without_overlap(path):
    places = [panel["gridPos"] for panel in panels_of(path)]

    cells = [
        (at["y"] + y, at["x"] + x) for at in places for y in range(at["h"]) for x in range(at["w"])
    ]

    assert sorted(cells) == [(y, x) for y in range(max(cells)[0] + 1) for x in range(24)]


@pytest.mark.parametrize("path", DASHBOARDS, ids=lambda path: path.stem)
def test_no_figure_is_green_without_data(path):
    figures = [panel for panel in panels_of(path) if panel["type"] == "stat"]

    firsts = {it["fieldConfig"]["defaults"]["thresholds"]["steps"][0]["color"] for it in figures}

    assert firsts in ({"text"}, {"text", "red"})


def test_each_alert_links_to_its_runbook_entry():
    entries = re.findall(r"^### (\w+)$", (REPOSITORY / "docs/alerts.md").read_text(), re.MULTILINE)

    assert entries == [rule["alert"] for rule in RULES]
    for rule in RULES:
        assert rule["annotations"]["runbook_url"] == f"docs/alerts.md#{rule['alert'].lower()}"


def test_each_alert_has_a_case_in_which_it_fires():
    fired = re.findall(r'alertname="(\w+)"', "".join(path.read_text() for path in CASES))

    assert set(fired) == {rule["alert"] for rule in RULES}


@pytest.mark.system
@pytest.mark.parametrize(
    "arguments", [("check", "rules", *RULE_FILES), ("test", "rules", *CASES)], ids=["check", "test"]
)
def test_promtool_accepts_the_rules(arguments):
    result = subprocess.run([require("promtool"), *arguments], capture_output=True, text=True)

    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("SUCCESS") == 2
