"""The `kuberth` command. Each command is one module, which parses, calls and prints."""

import io
import os
import sys

from kuberth.cli.imports import without_collecting


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr already does
    # Scheduling uses no linear algebra, for which importing NumPy would start a thread on each of the node's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with without_collecting():
        from kuberth.cli.app import dispatch
    dispatch()
