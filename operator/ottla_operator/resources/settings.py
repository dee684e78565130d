"""A spec's `config`: YAML values, spelled as Kafka spells them."""

from collections.abc import Mapping

from ottla.config import ConfigError
from ottla.config.templated import in_kafkas_spelling


def as_properties(config: Mapping[str, object]) -> dict[str, str]:
    return in_kafkas_spelling({key: _as_text(key, value) for key, value in sorted(config.items())})


def _as_text(key: str, value: object) -> str:
    match value:
        case bool():
            return "true" if value else "false"
        case float() if value.is_integer():
            return str(int(value))  # Helm renders a large integer as 6.048e+08.
        case str() | int() | float():
            return str(value).strip()
        case list():
            return ",".join(_as_text(key, item) for item in value)
        case _:
            raise ConfigError(f"{key} must be a string, a number, a boolean or a list of those")
