import re

import pytest

from tests.harness.tools import REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text())


def anchors_of(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def is_broken(path, anchor):
        target = page.parent / path if path else page
        return not target.exists() or (anchor and anchor not in anchors_of(target))

    without_code = re.sub(r"`[^`]*`", "", prose_of(page))
    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", without_code)

    assert [link for link in links if is_broken(*link)] == []


def test_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/(\w+\.md)", (REPOSITORY / "README.md").read_text()))

    assert linked == {page.name for page in REPOSITORY.glob("docs/*.md")}
