"""The shape of every struct that is stored by position, or that any two releases must agree on."""

from msgspec import inspect

from ottla.log.contents import Checkpoint
from ottla.metadata.image import Snapshot
from ottla.peers.wire import Hello, Welcome
from ottla.raft.founding import Probe, Standing
from ottla.raft.storage import Write

STORED = (Write, Snapshot, Checkpoint)
GREETINGS = (Hello, Welcome, Probe, Standing)

_PLAIN = {
    inspect.IntType: "int",
    inspect.FloatType: "float",
    inspect.BoolType: "bool",
    inspect.StrType: "str",
    inspect.BytesType: "bytes",
    inspect.ByteArrayType: "bytes",
    inspect.UUIDType: "uuid",
    inspect.NoneType: "nil",
}


class Layouts:
    """Of the roots, and of all that they hold."""

    def __init__(self, *roots):
        self.fields = {}  # By name: a list of "field: type".
        self.required = {}  # By name: how many of them have no default.
        for root in roots:
            self._describe(inspect.type_info(root))

    def _describe(self, info):
        match info:
            case inspect.StructType() | inspect.NamedTupleType():
                return self._struct(info)
            case inspect.UnionType(types=types):
                names = " or ".join(map(self._describe, types))
                # Tagged kinds may be added to.
                return "tagged" if all(getattr(each, "tag", None) for each in types) else names
            case inspect.ListType(item_type=item) | inspect.VarTupleType(item_type=item):
                return f"[{self._describe(item)}]"
            case inspect.TupleType(item_types=items):
                return f"({', '.join(map(self._describe, items))})"
            case inspect.DictType(key_type=key, value_type=value):
                return f"{{{self._describe(key)}: {self._describe(value)}}}"
            case inspect.EnumType(cls=kind):
                self.fields[kind.__name__] = [f"{each.name}: {each.value}" for each in kind]
                self.required[kind.__name__] = 0
                return kind.__name__
        return _PLAIN[type(info)]

    def _struct(self, info):
        assert getattr(info, "array_like", True), f"{info.cls} does not go by position"
        package = info.cls.__module__.split(".")[1]
        name = getattr(info, "tag", None) or f"{package}.{info.cls.__name__}"
        self.required[name] = sum(field.required for field in info.fields)
        self.fields[name] = [f"{each.name}: {self._describe(each.type)}" for each in info.fields]
        return name
