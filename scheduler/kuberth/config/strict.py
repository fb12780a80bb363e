"""Plain values to typed ones, refusing unknown fields and naming the nearest valid one."""

import re
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from kuberth.config.errors import InputError, unknown

T = TypeVar("T")


def convert_strictly(value: Any, kind: type[T], path: str = "") -> T:
    """Raises InputError with the field's path, which starts with `path`."""
    _check_names(value, inspect.type_info(kind), path)
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        cause, _, inner = str(error).partition(" - at `$")
        cause = re.sub(r"^(Expected|Object|Invalid)\b", lambda word: word[0].lower(), cause).replace(" | null", "")
        raise InputError(cause, (path + inner.rstrip("`")).lstrip(".")) from None


def _check_names(value: Any, kind: inspect.Type, path: str) -> None:
    """msgspec can refuse an unknown field or choice, but cannot say which were valid."""
    match kind:
        case inspect.StructType() | inspect.DataclassType() if isinstance(value, dict):
            fields = {field.encode_name: field.type for field in kind.fields}
            for name, each in value.items():
                if name not in fields:
                    raise InputError(unknown("field", name, fields), path.lstrip("."))
                _check_names(each, fields[name], f"{path}.{name}")
        case inspect.CollectionType() if isinstance(value, list):
            for position, each in enumerate(value):
                _check_names(each, kind.item_type, f"{path}[{position}]")
        case inspect.LiteralType() if value not in kind.values:
            raise InputError(unknown("value", value, map(str, kind.values)), path.lstrip("."))
        case inspect.UnionType():
            for member in kind.types:
                _check_names(value, member, path)
        case inspect.Metadata():
            _check_names(value, kind.type, path)
