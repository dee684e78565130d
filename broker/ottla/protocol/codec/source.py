"""What the reader and the writer share: a function being written, and the fixed-width types."""

import linecache
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, groupby
from typing import Any

from ottla.protocol.errors import MalformedFrame
from ottla.protocol.schema import Field, Kind

# Formats of the `struct` module.
FIXED_FORMATS: dict[Kind, str] = {
    "bool": "?",
    "int8": "b",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "int64": "q",
    "float64": "d",
    "uuid": "16s",
}
MAX_STRING_BYTES = 2**15 - 1
ELEMENTS_PER_STEP = 128


class TooManyElements(MalformedFrame):
    """The message has more array elements and tagged fields than the caller allowed."""


def runs_of(fields: list[Field]) -> Iterator[tuple[bool, list[Field]]]:
    """Untagged fields, grouped by whether they have a fixed width: one call packs such a run."""
    untagged = (field for field in fields if field.tag is None)
    for fixed, run in groupby(untagged, key=lambda field: field.kind in FIXED_FORMATS):
        yield fixed, list(run)


class FunctionSource:
    """Only schemas shape this source; no byte from the network ever becomes part of it.

    A `stepwise` function is a generator that yields once in every ELEMENTS_PER_STEP elements.
    """

    def __init__(self, name: str, parameters: str, helpers: dict[str, Any], stepwise: bool) -> None:
        name += "_stepwise" if stepwise else ""
        self._name = name
        self._lines = [f"def {name}({parameters}):\n"]
        self._depth = 1
        self._globals = {"TooManyElements": TooManyElements, **helpers}
        self._serials = count()
        self._stepwise = stepwise
        if stepwise:
            self.line("elements = 0")
            self.line("yield")

    def line(self, text: str) -> None:
        self._lines.append(f"{'    ' * self._depth}{text}\n")

    @contextmanager
    def block(self, heading: str) -> Iterator[None]:
        self.line(f"{heading}:")
        self._depth += 1
        yield
        self._depth -= 1

    @contextmanager
    def loop(self, heading: str) -> Iterator[None]:
        """A loop over elements."""
        with self.block(heading):
            if self._stepwise:
                self.line("elements += 1")
                with self.block(f"if not elements % {ELEMENTS_PER_STEP}"):
                    self.line("yield")
            yield

    def spend(self, elements: str, title: str) -> None:
        """Take elements from the function's `budget`."""
        self.line(f"budget -= {elements}")
        with self.block("if budget < 0"):
            self.line(f"raise TooManyElements('{title}: too many elements')")

    def variable(self, hint: str) -> str:
        return f"{hint}_{next(self._serials)}"

    def constant(self, hint: str, value: object) -> str:
        name = self.variable(hint)
        self._globals[name] = value
        return name

    def compile(self) -> Any:
        filename = f"<{self._name}>"
        # Lets tracebacks and `inspect.getsource` show the lines.
        linecache.cache[filename] = (0, None, self._lines, filename)
        exec(compile("".join(self._lines), filename, "exec"), self._globals)
        return self._globals[self._name]
