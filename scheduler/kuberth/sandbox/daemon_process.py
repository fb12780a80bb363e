"""`kuberth run` as a child process, and reading its HTTP port."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from kuberth.sandbox.processes import Process, free_ports


class DaemonProcess(Process):
    def __init__(
        self,
        flags: Sequence[str | Path],
        log_file: Path,
        *,
        program: Sequence[str | Path] = (sys.executable, "-m", "kuberth"),
        env: Mapping[str, str] | None = None,
    ) -> None:
        [port] = free_ports(1)
        self.url = f"http://127.0.0.1:{port}"
        super().__init__([*program, "run", *flags, "--bind-address=127.0.0.1", f"--port={port}"], log_file, env)

    def __enter__(self) -> "DaemonProcess":
        return self

    def get(self, path: str) -> tuple[int, str]:
        """The status and body. Raises ConnectionError if nothing answers."""
        try:
            response = urllib3.request("GET", self.url + path, retries=False, timeout=30)
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(str(error)) from error
        return response.status, response.data.decode()

    def wait_until_ready(self) -> None:
        self.wait_until(lambda: self.get("/readyz")[0] == 200, "/readyz")

    def metric(self, name: str, /, **labels: str) -> float:
        """The sum of the samples that have this name and these labels."""
        samples = (
            sample for family in text_string_to_metric_families(self.get("/metrics")[1]) for sample in family.samples
        )
        return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())
