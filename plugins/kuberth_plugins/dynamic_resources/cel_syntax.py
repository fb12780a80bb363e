"""Rewrites Kubernetes' CEL into the core language that the library runs.

The library has no `cel.bind`, no optional syntax, no map with a default and no cost limit. Each is a local
change to the tokens, so this does not parse expressions: it only pairs their brackets.
"""

import re
from typing import NamedTuple

MAX_LENGTH = 10 * 1024
"""The API server's limit."""
MAX_DEPTH = 32

_TOKEN = re.compile(
    r"""//[^\n]*
    | (?:[bB]?[rR]|[rR][bB])(?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"\n]*"|'[^'\n]*')
    | [bB]?(?:"{3}(?:\\.|[^\\])*?"{3}|'{3}(?:\\.|[^\\])*?'{3}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')
    | 0[xX]\w+ | \d*\.?\d+(?:[eE][+-]?\d+)?[uU]? | \w+ | [=!<>]= | && | \|\| | \S""",
    re.VERBOSE | re.DOTALL,
)
_PLAIN_STRING = re.compile(r""""[^"\\]*"|'[^'\\]*'""")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_MACROS = ("all", "exists", "exists_one", "existsOne", "map", "filter")
_REPLACED = ("size", "hasValue", "value", "orValue", "or")
"""The library's own count bytes for characters, and take optionals that Python cannot make."""

Path = tuple[str, str, str]
"""`attributes` or `capacity`, a domain and a name."""


class Group(NamedTuple):
    opener: str
    items: list["str | Group"]


Items = list[str | Group]


class _Piece(NamedTuple):
    text: str
    length: int
    """How many items it stands for."""
    is_optional: bool = False


class Translation:
    """Raises ValueError."""

    def __init__(self, expression: str) -> None:
        if len(expression) > MAX_LENGTH:
            raise ValueError(f"the expression is longer than {MAX_LENGTH} characters")
        self.paths: list[Path] | None = []
        """All that the expression reads of a device besides its driver, or None if it may read anything."""
        self.source = self._rewrite(_paired(expression))

    def _rewrite(self, items: Items) -> str:
        out: list[str] = []
        at, piece = 0, _Piece("", 0)
        while at < len(items):
            ahead = items[at : at + 7]
            if ahead[0] == "device" and items[at - 1 : at] != ["."]:
                piece = self._device(ahead)
            else:
                piece = self._optional(ahead, piece.is_optional) or self._other(ahead)
            out.append(piece.text)
            at += piece.length
        return " ".join(out)

    def _device(self, ahead: Items) -> _Piece:
        match ahead:
            case [_, ".", "attributes" | "capacity" as section, Group("[", domain), *following]:
                self._note_path(section, domain, following)
                text = f"device._domain('{section}', {self._rewrite(_certain(domain))})"
                return _Piece(f"_of({text})", 4, True) if domain[:1] == ["?"] else _Piece(text, 4)
        if ahead[1:3] != [".", "driver"]:
            self.paths = None
        return _Piece("device", 1)

    def _optional(self, ahead: Items, after_optional: bool) -> _Piece | None:
        """Once a selection is optional, so are those that follow it."""
        match ahead:
            case ["optional", ".", "of" | "none" as name, Group("(", _), *_]:
                return _Piece(f"_{name}", 3)
            case [".", "?", str(field), *_]:
                return _Piece(f"._select('{field}')", 3, True)
            case [".", str(field), *following] if after_optional and not _is_call(following):
                return _Piece(f"._select('{field}')", 2, True)
            case [Group("[", key), *_] if after_optional or key[:1] == ["?"]:
                return _Piece(f"._select({self._rewrite(_certain(key))})", 1, True)
        return None

    def _other(self, ahead: Items) -> _Piece:
        match ahead:
            case ["cel", ".", "bind", Group("(", arguments), *_] if len(parts := _split(arguments)) == 3:
                return _Piece(f"[{self._rewrite(parts[1])}].map({self._loop([parts[0], parts[2]])})[0]", 4)
            case [".", str(macro), Group("(", arguments), *_] if macro in _MACROS:
                if len(parts := _split(arguments)) == 3 and macro != "map":
                    raise ValueError("Kuberth does not support comprehensions with two variables")
                return _Piece(f".{macro}({self._loop(parts)})", 3)
            case [".", "matches", Group("(", pattern), *_]:
                return _Piece(f".matches(_paid({self._rewrite(pattern)}))", 3)
            case [str(name), Group("(", _), *_] if name in _REPLACED:
                return _Piece(f"_{name}", 1)
            case [Group(opener, inner), *_]:
                return _Piece(f"{opener}{self._rewrite(inner)}{_CLOSERS[opener]}", 1)
        return _Piece(str(ahead[0]), 1)

    def _loop(self, arguments: list[Items]) -> str:
        """A macro's arguments, changed to pay for each step before they take it."""
        variable, *bodies = map(self._rewrite, arguments)
        paid = (
            f"_step({variable}, {_count(each)}) ? ({body}) : false"
            for each, body in zip(arguments[1:], bodies, strict=True)
        )
        return ", ".join([variable, *paid])

    def _note_path(self, section: str, domain: Items, following: Items) -> None:
        match following:
            case [".", "?", str(name)]:
                read: str | None = name
            case [".", str(name), *rest] if not _is_call(rest):
                read = name
            case [Group("[", key), *_]:
                read = _literal(key)
            case _:
                read = None
        if self.paths is None or read is None or (domain_name := _literal(domain)) is None:
            self.paths = None
        else:
            self.paths.append((section, domain_name, read))


def _paired(expression: str) -> Items:
    open_groups = [Group("", [])]
    for token in _TOKEN.findall(expression):
        if token in _CLOSERS:
            group = Group(token, [])
            open_groups[-1].items.append(group)
            open_groups.append(group)
            if len(open_groups) > MAX_DEPTH + 1:
                raise ValueError(f"brackets are nested more than {MAX_DEPTH} deep")
        elif token in _CLOSERS.values():
            if _CLOSERS.get(open_groups.pop().opener) != token:
                raise ValueError(f"unexpected {token!r}")
        elif not token.startswith("//"):
            open_groups[-1].items.append(token)
    if len(open_groups) > 1:
        raise ValueError(f"{open_groups[-1].opener!r} is not closed")
    return open_groups[0].items


def _split(items: Items) -> list[Items]:
    parts: list[Items] = [[]]
    for item in items:
        if item == ",":
            parts.append([])
        else:
            parts[-1].append(item)
    return parts


def _count(items: Items) -> int:
    return sum(1 + _count(each.items) if isinstance(each, Group) else 1 + len(each) // 16 for each in items)


def _certain(key: Items) -> Items:
    return key[1:] if key[:1] == ["?"] else key


def _is_call(following: Items) -> bool:
    return bool(following) and isinstance(following[0], Group) and following[0].opener == "("


def _literal(key: Items) -> str | None:
    match _certain(key):
        case [str(text)] if _PLAIN_STRING.fullmatch(text):
            return text[1:-1]
    return None
