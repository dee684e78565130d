"""KEY=VALUE arguments."""

from collections.abc import Iterable

from ottla.cli.output import MISUSED, CommandError
from ottla.config.templated import in_kafkas_spelling


def parse_assignments(flag: str, arguments: Iterable[str]) -> dict[str, str]:
    assignments = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not equals or not key.strip():
            raise CommandError(f"{flag} takes KEY=VALUE, not {argument!r}", MISUSED)
        assignments[key.strip()] = value
    return in_kafkas_spelling(assignments)
