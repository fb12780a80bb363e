"""Sends requests that were encoded beforehand, since a client's CPU is taken from the API server and the scheduler."""

import asyncio
import re
import ssl
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

PROTOBUF = "application/vnd.kubernetes.protobuf"
_CONTENT_LENGTH = re.compile(rb"Content-Length: (\d+)")


class Request(NamedTuple):
    due: float
    """In seconds from the start."""
    data: bytes


class LeanClient:
    def __init__(self, server: str, ca_file: Path, token: str) -> None:
        self._address = urlsplit(server)
        self._tls = ssl.create_default_context(cafile=ca_file)
        self._headers = f"Host: {self._address.netloc}\r\nAuthorization: Bearer {token}\r\nAccept: {PROTOBUF}\r\n"
        self.started = 0.0
        """When the timetable began, by `time.monotonic`."""

    def encode(self, method: str, path: str, body: bytes = b"", content_type: str = "application/json") -> bytes:
        about_body = f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n"
        return f"{method} {path} HTTP/1.1\r\n{self._headers}{about_body}\r\n".encode() + body

    async def send(self, timetable: Iterable[Request], connections: int) -> None:
        """Each request goes when it is due, or else as soon as a connection is free. Any refusal raises."""
        host, port, requests = self._address.hostname, self._address.port, iter(timetable)
        streams = [await asyncio.open_connection(host, port, ssl=self._tls) for _ in range(connections)]
        self.started = time.monotonic()

        async def keep_sending(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            for due, data in requests:
                if (early := self.started + due - time.monotonic()) > 0:
                    await asyncio.sleep(early)
                writer.write(data)
                await _read_success(reader)

        try:
            await asyncio.gather(*(keep_sending(*each) for each in streams))
        finally:
            for _, writer in streams:
                writer.transport.abort()


async def _read_success(reader: asyncio.StreamReader) -> None:
    head, body = await reader.readuntil(b"\r\n\r\n"), b""
    if length := _CONTENT_LENGTH.search(head):
        body = await reader.readexactly(int(length[1]))
    else:
        while size := int(await reader.readline(), 16):
            body += await reader.readexactly(size + 2)
        await reader.readline()
    if not head.startswith(b"HTTP/1.1 2"):
        raise ConnectionError(f"the API server answered {head.splitlines()[0].decode()}: {body[:300]!r}")
