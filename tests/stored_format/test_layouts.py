"""Fields go by position, so moving one would silently give old data another meaning."""

import json
import re
from pathlib import Path

from tests.harness.tools import REPOSITORY
from tests.stored_format.layouts import GREETINGS, STORED, Layouts

# Add to it what a release adds. Of what is there, only a name that is not a tag may change.
RELEASED = json.loads(Path(__file__).with_name("released_layouts.json").read_text())
TODAY = Layouts(*STORED, *GREETINGS)


def test_released_fields_keep_their_places_and_types():
    assert {
        name: TODAY.fields.get(name, [])[: len(fields)] for name, fields in RELEASED.items()
    } == RELEASED


def test_new_fields_have_defaults():
    assert [name for name, fields in RELEASED.items() if TODAY.required[name] > len(fields)] == []


def test_the_manual_lists_every_stored_struct_with_its_fields_in_order():
    rows = (REPOSITORY / "docs/storage.md").read_text().splitlines()
    documented = [re.findall(r"`(\w+):", row) for row in rows]
    for name, fields in Layouts(*STORED).fields.items():
        listed = [field.partition(":")[0] for field in fields]
        assert listed in documented, f"docs/storage.md lacks {name}"
