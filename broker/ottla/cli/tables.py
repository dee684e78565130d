"""Tables for people and JSON for scripts. Neither lets a name reach the terminal as it is."""

import json
import sys
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from ottla.cli.output import as_text, say

_WIDEST_COLUMN = 80  # One very long name must not be paid for in every row.


def print_table(
    headings: Sequence[str], rows: Iterable[Iterable[object]], indent: str = ""
) -> None:
    """A row is one line, never wrapped or cut, so that grep finds it whole."""
    lines = [list(headings), *([_cell(value) for value in row] for row in rows)]
    widths = [
        min(max(map(cell_len, column)), _WIDEST_COLUMN) for column in zip(*lines, strict=True)
    ]
    for line in lines:
        cells = (
            text + " " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True)
        )
        print(indent + "  ".join(cells).rstrip(" "))
    sys.stdout.flush()


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def report(as_json: bool, value: object, *lines: str) -> None:
    if as_json:
        print_json(value)
    else:
        for line in lines:
            say(line)


def _cell(value: object) -> str:
    if isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    return "-" if value is None or value == "" else as_text(str(value))
