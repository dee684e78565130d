"""The manual's page of every field, from the schemas that the API server enforces."""

import json
import re
from collections.abc import Iterable, Iterator

from ottla_operator.resources.objects import GROUP, VERSION, Manifest

_INTRODUCTION = f"""# Resources

Every field of the three resources, as `kubectl explain` prints it. All have
`apiVersion: {GROUP}/{VERSION}`. [Kubernetes](kubernetes.md) and [Topics and users](gitops.md)
say what a change does.

`[]` stands for each item of a list. A required field is required only where its parent is written.
A quantity is a whole number, or text such as `10Gi` or `500m`.
"""


def page(definitions: Iterable[Manifest]) -> str:
    return "\n".join((_INTRODUCTION, *map(_section, definitions)))


def _section(definition: Manifest) -> str:
    kind, (version,) = definition["spec"]["names"]["kind"], definition["spec"]["versions"]
    schema = version["schema"]["openAPIV3Schema"]
    spec, status = schema["properties"]["spec"], schema["properties"]["status"]
    lines = [f"## {kind}", "", _plain(schema["description"]), ""]
    name = schema["properties"]["metadata"]["properties"]["name"]
    if "maxLength" in name:
        lines += [f"Its name has at most {name['maxLength']} characters: `{name['pattern']}`.", ""]
    lines += _table("spec", spec)
    if rules := [*_rules("", schema), *(r for at, of, _ in _fields(spec) for r in _rules(at, of))]:
        lines += ["`kubectl apply` also refuses what breaks these rules:", "", *rules, ""]
    return "\n".join((*lines, *_table("status", status)))


def _table(part: str, schema: Manifest) -> Iterator[str]:
    yield f"| Field of `{part}` | Type | Default | Meaning |"
    yield "|---|---|---|---|"
    for path, field, required in _fields(schema):
        default = "required" if required else _code(field["default"]) if "default" in field else ""
        yield f"| `{path}` | {_type(field)} | {default} | {_plain(field['description'])} |"
    yield ""


def _fields(schema: Manifest, prefix: str = "") -> Iterator[tuple[str, Manifest, bool]]:
    """The path and the schema of each field at any depth, and whether it is required."""
    for name, field in schema.get("properties", {}).items():
        yield prefix + name, field, name in schema.get("required", ())
        yield from _fields(field, f"{prefix}{name}.")
        yield from _fields(field.get("items", {}), f"{prefix}{name}[].")


def _rules(path: str, field: Manifest) -> Iterator[str]:
    for at, schema in ((path, field), (f"{path}[]", field.get("items", {}))):
        for rule in schema.get("x-kubernetes-validations", ()):
            yield f"- {f'`{at}`: ' if at else ''}{_plain(rule['message'])}"


def _type(field: Manifest) -> str:
    if field.get("x-kubernetes-int-or-string"):
        return "quantity"
    if "enum" in field:
        return ", ".join(map(_code, field["enum"]))
    if "items" in field:
        most = f", up to {field['maxItems']} items" if "maxItems" in field else ""
        return f"list of {_type(field['items'])}{most}"
    if "additionalProperties" in field:
        return f"map of {_type(field['additionalProperties'])}"
    if "minimum" in field:
        most = f" to {field['maximum']}" if "maximum" in field else ""
        return f"{field['type']} from {field['minimum']}{most}"
    most = f", up to {field['maxLength']} characters" if "maxLength" in field else ""
    return f"{field['type']}{most}"


def _code(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _plain(text: str) -> str:
    """Descriptions are written for a terminal, and hold no Markdown."""
    return re.sub(r"([\\*<|\[_])", r"\\\1", text)
