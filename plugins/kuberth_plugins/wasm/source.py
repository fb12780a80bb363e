"""Reads a guest's bytes from where `guestURL` says."""

import http.client
import time
import urllib.request
from pathlib import Path

MAX_BYTES = 64 * 2**20
_DOWNLOAD_SECONDS = 30.0


def read(url: str) -> bytes:
    """Raises ValueError. It never repeats a download's URL, which may be signed."""
    try:
        content = _read_file(Path(url.removeprefix("file://"))) if url.startswith("file://") else _download(url)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise ValueError(f"cannot read guestURL: {error}") from error
    if len(content) > MAX_BYTES:
        raise ValueError(f"the guest is larger than {MAX_BYTES >> 20} MiB")
    return content


def _read_file(path: Path) -> bytes:
    if not path.is_file():  # opening a pipe would wait for ever
        raise ValueError(f"{path.absolute()} is not a file")
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def _download(url: str) -> bytes:
    deadline = time.monotonic() + _DOWNLOAD_SECONDS
    content = bytearray()
    with urllib.request.urlopen(url, timeout=_DOWNLOAD_SECONDS) as response:
        if response.status != 200:
            raise ValueError(f"the server answered {response.status}, not 200")
        while len(content) <= MAX_BYTES and (chunk := response.read1(2**20)):
            content += chunk
            if time.monotonic() > deadline:
                raise TimeoutError(f"the download took more than {_DOWNLOAD_SECONDS:.0f}s")
    return bytes(content)
