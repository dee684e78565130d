"""Saying so when a name that may be new, and is therefore accepted, belongs to nothing yet."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from difflib import get_close_matches

from ottla.cli.lookups import is_absent
from ottla.cli.output import warn
from ottla.client.admin import Admin
from ottla.protocol.errors import ApiError

_LIKENESS = 0.8


def suggestion(name: str, known: Collection[str]) -> str:
    """The end of a message about a name that is not known, or nothing if none is like it."""
    matches = get_close_matches(name, known, 1, _LIKENESS)
    return f"; did you mean {matches[0]!r}?" if matches else ""


def warn_of_near_misses(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in sorted(names):
        if name not in known and (advice := suggestion(name, known)):
            warn(f"there is no {kind} {name!r}{advice}")


async def warn_if_no_group(admin: Admin, name: str) -> None:
    with suppress(ApiError):  # The command itself may need no permission to describe groups.
        if is_absent((await admin.describe_groups([name]))[name]):
            warn(f"there is no group {name!r} yet")


async def warn_if_no_user(admin: Admin, name: str) -> None:
    """Where nobody has a password, users come from certificates, and none can be looked up."""
    with suppress(ApiError):
        if (users := await admin.describe_users()) and name not in users:
            warn(f"no user {name!r} has a password{suggestion(name, users)}")
