"""`kuberth run`."""

import asyncio
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import structlog
import typer
import uvloop

from kuberth.cli.options import ReplaceDefaultScheduler
from kuberth.config.errors import InputError
from kuberth.config.loading import ConfigLoader
from kuberth.config.registry import Registry
from kuberth.daemon.logs import configure_logging
from kuberth.framework import PluginError

if TYPE_CHECKING:
    from kuberth.daemon.daemon import Daemon

log = structlog.get_logger()


def run(
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A KubeSchedulerConfiguration. The default has one profile, kuberth."),
    ] = None,
    kubeconfig: Annotated[
        str,
        typer.Option(
            metavar="FILE",
            help="Otherwise: clientConnection.kubeconfig, KUBECONFIG, the pod's service account, ~/.kube/config.",
        ),
    ] = "",
    bind_address: Annotated[str, typer.Option(help="Where to serve health checks and metrics.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 10251,
    replace_default_scheduler: ReplaceDefaultScheduler = False,
    request_timeout: Annotated[
        float, typer.Option(min=0.5, metavar="SECONDS", help="For each write to the API server.")
    ] = 30,
    watch_timeout: Annotated[
        float,
        typer.Option(min=3, metavar="SECONDS", help="A watch that is silent for this long is dead, and is reopened."),
    ] = 40,
    log_level: Literal["debug", "info", "warning", "error"] = "info",
    log_format: Annotated[Literal["auto", "json", "text"], typer.Option(help="auto is text on a terminal.")] = "auto",
) -> None:
    """Schedule the pods whose spec.schedulerName names one of the profiles."""
    from kuberth.daemon.daemon import Daemon, LeadershipLostError, Options  # the other commands start faster without
    from kuberth.kube.port import Timeouts

    configure_logging(log_level, log_format)
    loaded = ConfigLoader(Registry(), replace_default_scheduler).load(config)
    for warning in loaded.warnings:
        log.warning("Part of the configuration has no effect", warning=warning)
    options = Options(kubeconfig, bind_address, port, Timeouts(request_timeout, watch_timeout))
    try:
        uvloop.run(_run_until_signalled(Daemon(loaded, options)))
    except PluginError as error:
        raise InputError(f"plugin {error.plugin!r} could not start: {error.cause}") from None
    except LeadershipLostError as error:
        log.error("Lost the lead, so exiting", cause=str(error))
        raise typer.Exit(1) from None


async def _run_until_signalled(daemon: "Daemon") -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, daemon.stop.set)
    await daemon.run()
