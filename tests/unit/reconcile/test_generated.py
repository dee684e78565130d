"""The files that must agree with the code."""

import yaml

from ottla import __version__
from ottla_operator.resources.definitions import files
from tests.harness.tools import REPOSITORY


def test_the_crds_and_their_page_in_the_manual_are_current():
    """The page cannot be made while a field has no description for `kubectl explain`."""
    generated = files()
    on_disk = {
        path.relative_to(REPOSITORY): path.read_text(encoding="utf-8")
        for pattern in ("crds/*", "charts/ottla/templates/crds/*", "docs/resources.md")
        for path in REPOSITORY.glob(pattern)
    }
    assert on_disk == generated, "run `python -m ottla_operator.resources.definitions`"
    # Helm reads its copies as templates.
    assert not any("{{" in text for text in generated.values())


def test_the_chart_has_the_version_of_the_package():
    chart = yaml.safe_load((REPOSITORY / "charts/ottla/Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__
