"""Pods and nodes from JSON to protobuf, byte for byte as the API server encodes them.

Guests dereference fields without checking, so a field that Go writes when it is zero must be written here too.
"""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import msgspec

_VARINT, _BYTES = 0, 2
_INLINE = "..."

Encoder = Callable[[Any], bytes]
"""Takes None for the zero value."""


class Field(NamedTuple):
    number: int
    name: str
    shape: str
    """One of `*`, `[]`, `{}` and the empty string. See messages.yaml."""
    kind: str


@cache
def messages() -> dict[str, list[Field]]:
    def field(number: str, name: str, shaped: str) -> Field:
        kind = shaped.lstrip("*[]{}")
        return Field(int(number), name, shaped.removesuffix(kind), kind)

    table = msgspec.yaml.decode(files(__package__).joinpath("messages.yaml").read_bytes(), type=dict[str, str])
    return {message: [field(*each.split()) for each in fields.split(",")] for message, fields in table.items()}


def encode(message: str, document: Mapping[str, Any]) -> bytes:
    """Fields that the table lacks are left out, as by an older client."""
    return _body(message)(document)


def node_list(nodes: Iterable[bytes]) -> bytes:
    empty_metadata = _delimited(1, _delimited(1, b"") + _delimited(2, b"") + _delimited(3, b""))
    return b"".join([empty_metadata, *(_delimited(2, node) for node in nodes)])


@cache
def _body(kind: str) -> Encoder:
    """The encoder of what follows a field's length."""
    if kind in _UNLIKE_JSON:
        return _UNLIKE_JSON[kind]
    fields = [(field.name, _field(field), field.shape == "") for field in messages()[kind]]

    def body(document: Mapping[str, Any] | None) -> bytes:
        document = document or {}
        parts = []
        for name, write, even_if_zero in fields:
            value = document if name == _INLINE else document.get(name)
            if even_if_zero or value is not None:
                parts.append(write(value))
        return b"".join(parts)

    return body


def _field(field: Field) -> Encoder:
    if field.shape == "{}":
        key, value = _single(1, "string"), _single(2, field.kind)
        return lambda items: b"".join(_delimited(field.number, key(k) + value(items[k])) for k in sorted(items))
    single = _single(field.number, field.kind)
    return (lambda items: b"".join(map(single, items))) if field.shape == "[]" else single


def _single(number: int, kind: str) -> Encoder:
    if kind in ("int", "bool"):
        return lambda value: _number(number, int(value or 0))
    tag, body = _varint(number << 3 | _BYTES), _body(kind)

    def write(value: Any) -> bytes:
        content = body(value)
        return tag + _varint(len(content)) + content

    return write


def _number(number: int, value: int) -> bytes:
    return _varint(number << 3 | _VARINT) + _varint(value % 2**64)


def _delimited(number: int, content: bytes) -> bytes:
    return _varint(number << 3 | _BYTES) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    if value < 0x80:
        return value.to_bytes()
    return (value & 0x7F | 0x80).to_bytes() + _varint(value >> 7)


def _string(value: object) -> bytes:
    return b"" if value is None else str(value).encode()


def _time(text: str | None) -> bytes:
    return _number(1, int(datetime.fromisoformat(text).timestamp())) + _number(2, 0) if text else b""


def _int_or_string(value: int | str | None) -> bytes:
    if isinstance(value, str):
        return _number(1, 1) + _number(2, 0) + _delimited(3, value.encode())
    return _number(1, 0) + _number(2, value or 0) + _delimited(3, b"")


_UNLIKE_JSON: dict[str, Encoder] = {
    "string": _string,
    "Time": _time,
    "IntOrString": _int_or_string,
    "Quantity": lambda amount: _delimited(1, _string(amount or 0)),
    "FieldsV1": lambda fields: _delimited(1, msgspec.json.encode(fields)),
}
