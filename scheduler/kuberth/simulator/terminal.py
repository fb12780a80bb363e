"""The report for a terminal. Users' text is always `Text`, so that none of it is read as markup."""

from collections.abc import Callable, Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from kuberth.simulator.outcome import Outcome, amount_text, comparison, share, some

_BAR_WIDTH = 20
_MAX_ROWS = 40


def render(outcomes: Sequence[Outcome], printable: Callable[[str], str]) -> Iterator[RenderableType]:
    def table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[RenderableType]:
        if rows:
            shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for header in headers:
                shown.add_column(Text(printable(header)), overflow="fold")
            for row in rows[:_MAX_ROWS]:
                shown.add_row(*(Text(printable(cell)) for cell in row))
            yield shown
            if len(rows) > _MAX_ROWS:
                yield Text(f"and {len(rows) - _MAX_ROWS:,} more, which -o json lists", style="dim")
            yield Text()

    for outcome in outcomes:
        if len(outcomes) == 1:
            yield from table(["Placed pod", "Node", ""], [(p.key, p.node or "", p.message) for p in outcome.placed])
        else:
            yield Text(printable(outcome.label) + "\n", style="bold underline")
        yield from table(["Preempted pod", "For", "On"], outcome.preemptions)
        yield from table(["Pending", "Why"], [(some(pods), why) for why, pods in outcome.pending_by_reason()])
        yield from table(["Resource", "", "Requested", "Allocatable", "Stranded"], list(_resource_rows(outcome)))
        totals = "{placed:,} placed, {pending:,} pending, {preempted:,} preempted, {unmoved:,} unmoved; "
        totals += "{nodesInUse:,} of {nodes:,} nodes in use"
        yield Text(totals.format_map(outcome.counts) + "\n" * (len(outcomes) > 1), style="bold")
    if len(outcomes) > 1:
        yield from table(["", *(each.label for each in outcomes)], comparison(outcomes))


def _resource_rows(outcome: Outcome) -> Iterator[Sequence[str]]:
    for name, usage in outcome.resources.items():
        used = share(usage.requested, usage.allocatable)
        full = min(round(used * _BAR_WIDTH), _BAR_WIDTH)
        bar = ("█" * full + "▒" * round(share(usage.stranded, usage.allocatable) * _BAR_WIDTH))[:_BAR_WIDTH]
        allocatable, requested, stranded = (amount_text(name, amount) for amount in usage)
        yield name, bar.ljust(_BAR_WIDTH, "·"), f"{requested} ({used:.0%})", allocatable, stranded
