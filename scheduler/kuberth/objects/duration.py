"""Durations as Go spells them, such as `1m30s`, which is how Kubernetes configures and reports time."""

import re

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_PART = re.compile(rf"([0-9]{{1,18}}(?:\.[0-9]{{0,18}})?|\.[0-9]{{1,18}})({'|'.join(_SECONDS)})")


def parse_duration(text: str, field: str = "") -> float:
    """In seconds. Raises ValueError, naming `field`, if the text is not a duration."""
    parts = _PART.findall(text)
    if text != "0" and (not parts or "".join(map("".join, parts)) != text):
        raise ValueError(f"{field}{': ' if field else ''}{text!r} is not a duration, such as 500ms, 15s or 1m30s")
    return sum((float(number) * _SECONDS[unit] for number, unit in parts), 0.0)


def format_duration(seconds: float) -> str:
    nanoseconds = round(seconds * 1e9)
    for unit, digits in (("ns", 0), ("µs", 3), ("ms", 6)):
        if 0 < nanoseconds < 1000 * 10**digits:
            return _decimal(nanoseconds, digits) + unit
    minutes, nanoseconds = divmod(nanoseconds, 60 * 10**9)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}h' if hours else ''}{f'{minutes}m' if hours or minutes else ''}{_decimal(nanoseconds, 9)}s"


def _decimal(number: int, fraction_digits: int) -> str:
    whole, fraction = divmod(number, 10**fraction_digits)
    return f"{whole}.{fraction:0{fraction_digits}}".rstrip("0").rstrip(".")
