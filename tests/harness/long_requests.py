"""Requests in which one array is as long as a test wants, for every array of every request."""

import importlib
import pkgutil
from uuid import UUID

from ottla.protocol import messages
from ottla.protocol.schema import Array, fields_of

# Values that let an element past the first checks. Other fields keep their defaults.
PLAUSIBLE = {
    "acks": -1,
    "allow_auto_topic_creation": False,
    "committed_offset": 1,
    "entity_type": "user",
    "generation_id_or_member_epoch": -1,
    "host": "*",
    "include_authorized_operations": True,
    "include_topic_authorized_operations": True,
    "max_bytes": 1 << 20,
    "num_partitions": 0,
    "operation": 3,
    "permission_type": 3,
    "principal": "User:someone",
    "rebalance_timeout_ms": 1000,
    "replication_factor": 1,
    "resource_pattern_type": 3,
    "resource_type": 2,
    "session_timeout_ms": 10_000,
    "timeout_ms": 30_000,
    "timestamp": -1,
}
NUMBERED = ("index", "partition", "partition_index", "producer_id")


def long_requests(served, length, name, topic_id):
    """A title, a request and its version for each array of each API in an ApiVersions reply."""
    for api in served:
        if (request_type := request_type_of(api.api_key)) is not None:
            for path in array_paths(request_type, version := api.max_version):
                request = long_request(request_type, version, path, length, name, topic_id)
                yield ".".join((request_type.__name__, *path)), request, version


def request_type_of(api_key):
    """None for a request that is Ottla's own."""
    for module in pkgutil.iter_modules(messages.__path__):
        for value in vars(importlib.import_module(f"{messages.__name__}.{module.name}")).values():
            if hasattr(value, "RESPONSE") and api_key == value.API_KEY:
                return value
    return None


def array_paths(struct_type, version):
    """The field names that lead to each array, at any depth."""
    for field in fields_of(struct_type, version):
        if isinstance(field.kind, Array):
            yield (field.name,)
            if isinstance(field.kind.element, type):
                for path in array_paths(field.kind.element, version):
                    yield (field.name, *path)


def long_request(struct_type, version, path, length, name, topic_id):
    """The array at `path` has that many different elements, and each array above it has one.

    Everything above the long array is called `name`, and has `topic_id` as its id.
    """
    long_struct = _element(fields_of(struct_type, version), struct_type, name, topic_id, 0)
    (kind,) = (
        each.kind.element for each in fields_of(struct_type, version) if each.name == path[0]
    )
    if len(path) > 1:
        array = [long_request(kind, version, path[1:], length, name, topic_id)]
    elif isinstance(kind, type):
        fields = fields_of(kind, version)
        array = [_element(fields, kind, f"{name}{n}", UUID(int=n + 1), n) for n in range(length)]
    else:
        make = {"string": f"{name}{{}}".format, "uuid": lambda n: UUID(int=n)}.get(kind, int)
        array = [make(n % 100 if kind == "int8" else n) for n in range(length)]
    setattr(long_struct, path[0], array)
    return long_struct


def _element(fields, struct_type, name, topic_id, number):
    values = {}
    for field in fields:
        if field.name in PLAUSIBLE:
            values[field.name] = PLAUSIBLE[field.name]
        elif field.name in NUMBERED and field.kind in ("int32", "int64"):
            values[field.name] = number
        elif field.kind == "string" and field.default is not None:
            values[field.name] = name
        elif field.name == "topic_id":
            values[field.name] = topic_id
    return struct_type(**values)
