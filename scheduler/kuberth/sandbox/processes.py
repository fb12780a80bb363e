"""Child processes that log to a file, and waiting for them to be ready."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, TypeVar

from kuberth.sandbox.binaries import SandboxError

T = TypeVar("T")


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def guard(script: str, *args: str | Path, process_group: int = 0) -> BinaryIO:
    """Have a shell run `script` once the returned pipe is closed, which even a SIGKILL of this process does.

    Linux's parent-death signal would follow the starting thread instead, and could not remove a folder.
    """
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as stdin:
        subprocess.run(
            ["/bin/sh", "-c", f"trap '' HUP; exec 3<&0; (read _ <&3; {script}) &", "sh", *args],
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=process_group,
            check=True,
        )
    return os.fdopen(writing, "wb")


class Process:
    """It has a process group of its own, so Ctrl-C reaches only the parent, which stops its children in order.

    It ends with its parent, however that dies.
    """

    def __init__(self, command: Sequence[str | Path], log_file: Path, env: Mapping[str, str] | None = None) -> None:
        self.log_file = log_file
        with log_file.open("ab") as log:
            self.popen = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env, process_group=0
            )
        # The guard kills its own group, so it cannot hit a process id that has been reused.
        self._guard = guard("kill -KILL 0", process_group=self.popen.pid)

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def wait_until(self, ready: Callable[[], T | None], what: str, timeout: float = 90) -> T:
        """Poll until `ready` returns something true. A refused connection counts as not yet."""
        deadline = time.monotonic() + timeout
        while self.popen.poll() is None and time.monotonic() < deadline:
            try:
                if result := ready():
                    return result
            except OSError:
                pass
            time.sleep(0.05)
        state = "timed out" if self.popen.returncode is None else f"exited with {self.popen.returncode}"
        raise SandboxError(f"{self.log_file.stem} {state} while waiting for {what}:\n{self.log[-3000:]}")

    def terminate(self, timeout: float = 60) -> int:
        self.popen.terminate()
        return self.popen.wait(timeout)

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()
        self._guard.close()
