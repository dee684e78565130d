"""What is counted of each API's requests: how long they took, and the errors in their replies."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple, get_args, get_origin

from msgspec import Struct
from msgspec.structs import fields

from ottla.api.route import DirectRoute, Route
from ottla.host.histogram import Histogram

Getter = Callable[[Any], Any]


class Tally:
    __slots__ = ("api", "durations", "errors", "has_large_replies", "searches_replies")

    def __init__(self, route: Route | DirectRoute) -> None:
        self.api: str = route.request_type.__name__.removesuffix("Request")
        self.durations = Histogram()
        self.errors: Counter[int] = Counter()
        self.has_large_replies = False  # Then its requests wait while replies use up their memory.
        self.searches_replies = not (isinstance(route, DirectRoute) and route.notes_errors)

    def note_errors(self, response: Struct) -> None:
        """Each code counts once, however many partitions have it."""
        codes: set[int] = set()
        _gather_codes(type(response), [response], codes)
        for code in codes:
            if code:
                self.errors[code] += 1


class _Child(NamedTuple):
    get: Getter
    struct: type[Struct]
    is_list: bool


def _gather_codes(struct: type[Struct], items: Sequence[Any], codes: set[int]) -> None:
    own, children = _places_of_codes(struct)
    for get in own:
        codes.update(map(get, items))
    for child in children:
        values = filter(None, map(child.get, items))
        inner = chain.from_iterable(values) if child.is_list else values
        _gather_codes(child.struct, list(inner), codes)


@cache
def _places_of_codes(struct: type[Struct]) -> tuple[list[Getter], list[_Child]]:
    own: list[Getter] = []
    children = []
    for field in fields(struct):
        if field.name.endswith("error_code"):
            own.append(attrgetter(field.name))
        elif (found := _struct_in(field.type)) and any(_places_of_codes(found[0])):
            children.append(_Child(attrgetter(field.name), *found))
    return own, children


def _struct_in(annotation: Any) -> tuple[type[Struct], bool] | None:
    """The struct that a field holds, and whether it holds a list of them."""
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        return annotation, False
    for argument in get_args(annotation):
        if found := _struct_in(argument):
            return found[0], found[1] or get_origin(annotation) is list
    return None
