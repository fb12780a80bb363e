"""Kubernetes' CEL libraries for quantities, semantic versions, lists and optionals.

Only plain data crosses between Python and the CEL library. A quantity or a version is therefore tagged bytes,
which no device attribute can be, in a canonical form, so that `==` compares them by value.
"""

import math
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from kuberth.objects import Quantity, parse_quantity

_QUANTITY, _SEMVER, _OPTIONAL = b"\0quantity:", b"\0semver:", "\0optional"
_NUMBER = "0|[1-9][0-9]{0,19}"
_PRE_RELEASE = rf"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_VERSION = re.compile(
    rf"((?:{_NUMBER})(?:\.(?:{_NUMBER})){{2}}(?:-{_PRE_RELEASE}(?:\.{_PRE_RELEASE})*)?)"
    r"(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)
_NANO = 10**9


def quantity(text: Quantity) -> bytes:
    """Like Kubernetes, this rounds away from zero to billionths."""
    if isinstance(text, str) and text != text.strip():
        raise ValueError(f"{text!r} is not a quantity")
    exact = parse_quantity(text) * _NANO
    return _from_nanos(math.ceil(exact) if exact > 0 else math.floor(exact))


def _from_nanos(nanos: int) -> bytes:
    return _QUANTITY + str(nanos).encode()


def _nanos(value: object) -> int:
    return int(_untagged(value, _QUANTITY))


def _operand(value: object) -> int:
    return value * _NANO if type(value) is int else _nanos(value)


def _is_integer(value: object) -> bool:
    whole, fraction = divmod(_nanos(value), _NANO)
    return not fraction and -(2**63) <= whole < 2**63


def _as_integer(value: object) -> int:
    if not _is_integer(value):
        raise ValueError("cannot convert value to integer")
    return _nanos(value) // _NANO


def semver(text: str, normalize: bool = False) -> bytes:
    if normalize:
        parts = text.removeprefix("v").split(".", 2)
        if len(parts) < 3 and re.search("[+-]", parts[-1]):
            raise ValueError("short version cannot contain PreRelease/Build meta data")
        text = ".".join([*(re.sub("^0+(?=[0-9])", "", part) for part in parts), "0", "0"][:3])
    if (match := _VERSION.fullmatch(text)) is None:
        raise ValueError(f"{text[:64]!r} is not a semantic version")
    return _SEMVER + match[1].encode()


def _precedence(value: object) -> tuple[list[int], bool, list[tuple[bool, int | str]]]:
    release, _, pre_release = _untagged(value, _SEMVER).partition("-")
    identifiers = [(False, int(each)) if each.isdigit() else (True, each) for each in pre_release.split(".")]
    return [int(number) for number in release.split(".")], not pre_release, list(identifiers)


def _compare(left: object, right: object) -> int:
    key: Callable[[object], Any] = _nanos if isinstance(left, bytes) and left.startswith(_QUANTITY) else _precedence
    return int(key(left) > key(right)) - int(key(left) < key(right))


def _untagged(value: object, tag: bytes) -> str:
    if not (isinstance(value, bytes) and value.startswith(tag)):
        raise TypeError("no such overload")
    return value[len(tag) :].decode()


def _accepts(parse: Callable[..., bytes]) -> Callable[..., bool]:
    def accepts(text: str, *options: bool) -> bool:
        try:
            parse(_string(text), *options)
        except ValueError:
            return False
        return True

    return accepts


def _string(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("no such overload")
    return value


def _select(container: Any, key: Any) -> dict[str, list[Any]]:
    if isinstance(container, dict) and _OPTIONAL in container:
        return _select(container[_OPTIONAL][0], key) if container[_OPTIONAL] else container
    present = key in container if isinstance(container, dict) else 0 <= key < len(container)
    return {_OPTIONAL: [container[key]] if present else []}


def _value(optional: dict[str, list[Any]]) -> Any:
    if not optional[_OPTIONAL]:
        raise ValueError("optional.none() dereference")
    return optional[_OPTIONAL][0]


def _index_of(within: str | list[Any], wanted: Any, start: int = 0) -> int:
    if isinstance(within, str):
        return within.find(wanted, start)
    return within.index(wanted) if wanted in within else -1


def _last_index_of(within: str | list[Any], wanted: Any, start: int | None = None) -> int:
    if isinstance(within, str):
        return within.rfind(wanted, 0, None if start is None else start + len(wanted))
    return max((at for at, each in enumerate(within) if each == wanted), default=-1)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "quantity": lambda text: quantity(_string(text)),
    "isQuantity": _accepts(quantity),
    "isInteger": _is_integer,
    "asInteger": _as_integer,
    "asApproximateFloat": lambda value: float(Fraction(_nanos(value), _NANO)),
    "sign": lambda value: _compare(value, _from_nanos(0)),
    "add": lambda left, right: _from_nanos(_nanos(left) + _operand(right)),
    "sub": lambda left, right: _from_nanos(_nanos(left) - _operand(right)),
    "semver": lambda text, normalize=False: semver(_string(text), normalize),
    "isSemver": _accepts(semver),
    "major": lambda version: _precedence(version)[0][0],
    "minor": lambda version: _precedence(version)[0][1],
    "patch": lambda version: _precedence(version)[0][2],
    "compareTo": _compare,
    "isLessThan": lambda left, right: _compare(left, right) < 0,
    "isGreaterThan": lambda left, right: _compare(left, right) > 0,
    "indexOf": _index_of,
    "lastIndexOf": _last_index_of,
    "isSorted": lambda items: items == sorted(items),
    # What `Translation` calls
    "_size": len,
    "_paid": _string,
    "_domain": lambda device, section, domain: device[section].get(domain, {}),
    "_select": _select,
    "_of": lambda value: {_OPTIONAL: [value]},
    "_none": lambda: {_OPTIONAL: []},
    "_hasValue": lambda optional: bool(optional[_OPTIONAL]),
    "_value": _value,
    "_orValue": lambda optional, default: next(iter(optional[_OPTIONAL]), default),
    "_or": lambda optional, other: optional if optional[_OPTIONAL] else other,
}
