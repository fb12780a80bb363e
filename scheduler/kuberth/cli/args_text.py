"""A plugin's args class as lines of text, in the words of the configuration file."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import inspect

_Record = inspect.StructType | inspect.DataclassType | inspect.TypedDictType
_WORDS = {"Str": "string", "Int": "integer", "Float": "number", "Bool": "boolean", "None": "null"}
_BOUNDS = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}


def describe_args(args_type: Any) -> list[str]:
    """`name: type = default` for each field, with the fields of an object indented below it."""
    return list(_fields(inspect.type_info(args_type), ()))


def _fields(kind: inspect.Type, outer: tuple[type, ...]) -> Iterator[str]:
    for record in _records(kind):
        for field in record.fields if record.cls not in outer else ():  # a type may contain itself
            yield f"{'  ' * len(outer)}{field.encode_name}: {_type(field.type)}{_default(field)}"
            yield from _fields(field.type, (*outer, record.cls))


def _records(kind: inspect.Type) -> list[_Record]:
    match kind:
        case inspect.StructType() | inspect.DataclassType() | inspect.TypedDictType():
            return [kind]
        case inspect.Metadata(inner) | inspect.CollectionType(inner) | inspect.DictType(_, inner):
            return _records(inner)
        case inspect.UnionType(members):
            return [record for member in members for record in _records(member)]
    return []


def _type(kind: inspect.Type) -> str:
    match kind:
        case inspect.StructType() | inspect.DataclassType() | inspect.TypedDictType():
            return "object"
        case inspect.Metadata(inner):
            return _type(inner)
        case inspect.CollectionType(item):
            return f"list of {_type(item)}"
        case inspect.DictType(_, value):
            return f"map of {_type(value)}"
        case inspect.UnionType(members):
            return " | ".join(map(_type, members))
        case inspect.LiteralType(values):
            return " | ".join(map(_json, values))
        case inspect.EnumType(choices):
            return " | ".join(map(_json, choices))
    name = type(kind).__name__.removesuffix("Type")
    bounds = [f"{sign} {limit}" for bound, sign in _BOUNDS.items() if (limit := getattr(kind, bound, None)) is not None]
    return _WORDS.get(name, name.lower()) + (f" ({', '.join(bounds)})" if bounds else "")


def _default(field: inspect.Field) -> str:
    if field.required:
        return ", required"
    default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
    return "" if default is msgspec.NODEFAULT or default is msgspec.UNSET else f" = {_json(default)}"


def _json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=repr), indent=0).decode()
