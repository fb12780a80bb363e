"""`kuberth config check`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from kuberth.cli.options import NodeSelector, ReplaceDefaultScheduler
from kuberth.config.loading import ConfigLoader
from kuberth.config.registry import Registry
from kuberth.daemon.logs import printable

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Work with configuration files.")


@app.command()
def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A KubeSchedulerConfiguration, in YAML or JSON.")],
    replace_default_scheduler: ReplaceDefaultScheduler = False,
    node_selector: NodeSelector = "",
) -> None:
    """Check a configuration, and print the plugins that each profile runs at each extension point."""
    config = ConfigLoader(Registry(), replace_default_scheduler, node_selector).load(file)
    for warning in config.warnings:
        print(printable(f"warning: {file}: {warning}"), file=sys.stderr)
    for profile in config.profiles:
        print(f"profile {printable(profile.name)}")
        for point, names in profile.points.items():
            shown = [f"{name} (weight {profile.weights[name]})" if point == "score" else name for name in names]
            print(f"  {point:<11} {', '.join(shown) or '-'}")
