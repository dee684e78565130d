"""Offsets as CSV, in Kafka's form: topic,partition,offset, after the group unless one is named."""

import csv
import io
import re
import sys
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from ottla.cli.inputs import read_text
from ottla.cli.output import CommandError, count, warn
from ottla.client.admin import Partition

Offsets: TypeAlias = dict[Partition, int]

_COLUMNS = ["group", "topic", "partition", "offset"]
_NUMBERS = re.compile(r"\s*[0-9]{1,9}\s*,\s*[0-9]{1,19}\s*")


def check_exportable(groups: Sequence[str]) -> None:
    if odd := [name for name in groups if not name.isprintable()]:
        raise CommandError(f"the name {odd[0]!r} is not plain text: export that group by itself")


def print_offsets(plans: Mapping[str, Offsets], with_groups: bool) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for group, offsets in plans.items():
        prefix = [group] if with_groups else []
        writer.writerows([*prefix, *partition, offset] for partition, offset in offsets.items())


def read_offsets(path: str, groups: Sequence[str]) -> dict[str, Offsets]:
    """The rows of these groups."""
    plans: dict[str, Offsets] = {group: {} for group in groups}
    text = read_text(path)
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=_delimiter(text), strict=True)
    widths, passed_over = set(), []
    try:
        for row in rows:
            if cells := _cells(row):
                widths.add(len(cells))
                if len(widths) > 1:  # Or an offset of 1,234 would pass for another group's row.
                    raise ValueError("it has another number of columns than the lines before")
                if not _take(cells, plans):
                    passed_over.append(cells[0])
    except (csv.Error, ValueError) as error:
        raise CommandError(f"{path}, line {rows.line_num}: {error}") from None
    if not any(plans.values()):
        raise CommandError(f"{path} has no offsets for {', '.join(groups) or 'any group'}")
    if passed_over:  # One with a misspelt group would leave its partition as it is.
        lines = count(len(passed_over), "line")
        warn(f"leaving out {lines} of other groups, such as {passed_over[0]!r}")
    return plans


def _delimiter(text: str) -> str:
    """Spreadsheets also write semicolons and tabs. A line ends in numbers, so the last is one."""
    first_line = next(iter(text.strip().splitlines()), "")
    return max(",;\t", key=first_line.rstrip().rfind)


def _cells(row: list[str]) -> list[str]:
    """None of a heading, nor of the empty rows and columns that spreadsheets keep."""
    while row and not row[-1].strip():
        row.pop()
    if [each.strip().lower() for each in row] in (_COLUMNS, _COLUMNS[1:]):
        return []
    if row and not (
        len(row) in (3, 4) and row[-3].strip() and _NUMBERS.fullmatch(",".join(row[-2:]))
    ):
        raise ValueError(
            f"expected [group,]topic,partition,offset with plain numbers, not {','.join(row)!r}"
        )
    return row


def _take(cells: list[str], plans: dict[str, Offsets]) -> bool:
    """Whether the row belongs to one of the plans."""
    *named, topic, index, offset = cells
    if not named and len(plans) != 1:
        raise ValueError("it names no group, so give exactly one --group")
    (group,) = named or plans
    # A group's name may really begin or end with a space.
    if (offsets := plans.get(group, plans.get(group.strip()))) is not None:
        partition = Partition(topic.strip(), int(index))
        if offsets.setdefault(partition, int(offset)) != int(offset):
            raise ValueError(f"an earlier line gives another offset for {partition}")
    return offsets is not None
