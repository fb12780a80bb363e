"""The `kuberth` command. Each command is one module, which parses, calls and prints."""

import gc
import io
import os
import sys


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr already does
    # Scheduling uses no linear algebra, for which importing NumPy would start a thread on each of the node's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()  # imports are most of start-up, and leave nothing to collect
    try:
        from kuberth.cli.app import dispatch
    finally:
        gc.freeze()
        gc.enable()
    dispatch()
