"""The engine logs a plugin's fault and carries on. A test should stop there instead."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from structlog.processors import CallsiteParameter, CallsiteParameterAdder
from structlog.testing import capture_logs
from structlog.typing import EventDict, WrappedLogger

from kuberth.framework import PluginError

_KUBERTH = Path(__file__).parents[1]
_UNREADABLE = "Could not read an object"
_add_callsite = CallsiteParameterAdder([CallsiteParameter.PATHNAME], additional_ignores=[__name__])


class SchedulerError(Exception):
    """A plugin raised or broke its contract, or an object could not be read. A plugin's exception is the cause."""


@contextmanager
def collected_faults() -> Iterator[list[SchedulerError]]:
    """Meanwhile logs are plain lines on stderr. Left to itself, structlog takes a second to draw a traceback."""
    faults: list[SchedulerError] = []

    def collect(logger: WrappedLogger, method: str, entry: EventDict) -> EventDict:
        exc_info = entry.pop("exc_info", None)
        error = sys.exception() if exc_info is True else exc_info if isinstance(exc_info, BaseException) else None
        details = [f"{key}={value}" for key, value in entry.items() if key != "event"]
        line = " ".join(
            [f"{entry.get('event')}:", *details, *([f"error={error}"] if error and "error" not in entry else [])]
        )
        if method != "debug":
            print(f"[{method}] {line}", file=sys.stderr)
        is_fault = method in ("error", "exception") or entry.get("event") == _UNREADABLE
        # What a plugin chooses to log is its own business.
        if is_fault and Path(_add_callsite(logger, method, {})["pathname"]).is_relative_to(_KUBERTH):
            faults.append(SchedulerError(line))
            faults[-1].__cause__ = error.__cause__ if isinstance(error, PluginError) else error
        return entry

    with capture_logs([collect]):
        yield faults
