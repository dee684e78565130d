"""The manual's own text, for tests that run what it shows."""

import re

from tests.harness.tools import REPOSITORY


def blocks(page, heading, language="sh"):
    """The code blocks between this heading, such as `## Tests`, and the next."""
    text = (REPOSITORY / page).read_text()
    found, current = [], None
    for match in re.finditer(r"(?ms)^```(\w*)\n(.*?)^```$|^(#+ [^\n]*)", text):
        current = match[3] or current
        if current == heading and match[1] == language:
            found.append(match[2])
    assert found, f"{page} has no {language} under {heading!r}"
    return found


def commands(page, heading):
    """The lines of shell under a heading, without their comments."""
    lines = "".join(blocks(page, heading)).replace("\\\n", "").splitlines()
    return list(filter(None, (re.sub(r"(^|\s+)# .*", "", line) for line in lines)))
