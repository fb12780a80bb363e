"""`make bench`."""

import statistics
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from benchmarks.contenders import CONTENDERS, PEER
from benchmarks.race import Result, race
from benchmarks.trace import read_trace
from benchmarks.workloads import WORKLOADS, Size

console = Console(highlight=False, width=120)


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(WORKLOADS)}, trace.")] = None,
    nodes: Annotated[int, typer.Option(min=5, max=50_000)] = 5000,
    pods: Annotated[int, typer.Option(min=10, max=200_000)] = 5000,
    runs: Annotated[int, typer.Option(min=1, max=9, help="The median of this many is shown.")] = 1,
    trace: Annotated[Path | None, typer.Option(exists=True, help="The folder of the GPU cluster trace.")] = None,
) -> None:
    """Drain the same backlogs with kube-scheduler and with Kuberth, in turn."""
    builders = WORKLOADS | ({"trace": lambda size: read_trace(trace)} if trace else {})
    if unknown := set(names or ()) - builders.keys():
        raise typer.BadParameter(f"no workload {unknown.pop()!r}" + ("" if trace else "; trace needs --trace"))
    table = Table("Workload", "Scheduler", "Bound", "Pods/s", "CPU ms/pod", "Peak MiB", "First bind, s", "Events")
    for name in names or builders:
        workload = builders[name](Size(nodes, pods))
        results: dict[str, list[Result]] = {contender: [] for contender in CONTENDERS}
        for _ in range(runs):
            for contender, start in CONTENDERS.items():
                results[contender].append(race(workload, start))
                console.print(f"{name}, {contender}: {results[contender][-1].pods_per_second:.0f} pods/s", style="dim")
        for contender, each in results.items():
            peer = None if contender == PEER else _median(results[PEER])
            table.add_row(name if contender == PEER else "", contender, *_cells(_median(each), peer))
        table.add_section()
    console.print(table)


def _median(results: Sequence[Result]) -> Result:
    return Result(*map(statistics.median, zip(*map(astuple, results), strict=True)))


def _cells(result: Result, peer: Result | None) -> list[str]:
    def beside_peer(field: str, digits: int) -> str:
        value = getattr(result, field)
        return f"{value:.{digits}f}" + (f" ({value / getattr(peer, field):.2f}x)" if peer else "")

    return [
        f"{result.bound:.0f}",
        beside_peer("pods_per_second", 0),
        beside_peer("cpu_ms_per_pod", 2),
        beside_peer("peak_mib", 0),
        beside_peer("seconds_to_first_binding", 1),
        f"{result.events:.0f}",
    ]


typer.run(main)
