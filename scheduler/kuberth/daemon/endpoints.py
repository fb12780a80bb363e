"""The HTTP port. It is not authenticated, so it only answers GET and shows nothing secret."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any, Protocol

from aiohttp import web
from prometheus_client import CollectorRegistry, generate_latest

from kuberth.config.errors import InputError
from kuberth.config.loading import Config

Checks = Mapping[str, str]
"""Each check's problem, or "" if it has none."""

_SECRET_NAME = re.compile(
    r"token|passw|secret|credential|authorization|(api|access|private)[-_]?key|keydata", re.IGNORECASE
)
_URL_SECRETS = re.compile(r"(?<=://)[^/@\s]*@|(?<=\?)\S*=\S*")


class Observed(Protocol):
    @property
    def config(self) -> Config: ...
    def liveness(self) -> Checks: ...
    def readiness(self) -> Checks: ...


@asynccontextmanager
async def serve(daemon: Observed, registry: CollectorRegistry, address: str, port: int) -> AsyncIterator[int]:
    """Yields the port, which the system chooses if `port` is 0."""

    async def metrics(request: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(registry), headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        )

    async def configz(request: web.Request) -> web.Response:
        return web.json_response({"componentconfig": redacted(daemon.config.effective())})

    app = web.Application()
    app.router.add_get("/metrics", metrics)
    app.router.add_get("/configz", configz)
    app.router.add_get("/livez", _health(daemon.liveness))
    app.router.add_get("/readyz", _health(daemon.readiness))
    app.router.add_get("/healthz", _health(lambda: {**daemon.liveness(), **daemon.readiness()}))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address, port).start()
        except OSError as error:
            raise InputError(f"cannot listen on {address}:{port}: {error.strerror}") from None
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def _health(checks: Callable[[], Checks]) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def respond(request: web.Request) -> web.Response:
        results = checks()
        healthy = not any(results.values())
        if healthy and "verbose" not in request.query:
            return web.Response(text="ok")
        lines = [
            f"[-]{name} failed: {problem}\n" if problem else f"[+]{name} ok\n" for name, problem in results.items()
        ]
        return web.Response(text=redacted("".join(lines)), status=200 if healthy else 503)

    return respond


def redacted(value: Any) -> Any:
    """Without what looks like a credential: plugins' args can hold anything."""
    if isinstance(value, dict):
        return {
            key: "[redacted]" if each and _SECRET_NAME.search(str(key)) else redacted(each)
            for key, each in value.items()
        }
    if isinstance(value, list | tuple):
        return [redacted(each) for each in value]
    if isinstance(value, str):
        return _URL_SECRETS.sub(lambda found: "[redacted]@" if found[0].endswith("@") else "[redacted]", value)
    return value
