"""Two panels of bars, as SVG. It has no background, and its colours read on light and dark pages alike."""

from collections.abc import Iterator, Sequence
from html import escape

from benchmarks.contenders import CEILING, PEER
from benchmarks.results import Row

_INK = "#76808c"
_LABEL_WIDTH, _PANEL_WIDTH, _LONGEST_BAR = 235, 310, 245
_TOP, _ROW_HEIGHT, _BAR_HEIGHT = 52, 26, 16
_PANELS = (
    ("pods_per_second", "Pods a second", "more is better", "#3987e5"),
    ("cpu_ms_per_pod", "CPU a pod", "less is better", "#d9772b"),
)


def chart(rows: Sequence[Row]) -> str:
    width, height = _LABEL_WIDTH + len(_PANELS) * _PANEL_WIDTH, _TOP + len(rows) * _ROW_HEIGHT + 28
    shapes = [_text(_LABEL_WIDTH - 12, _middle(n), row.title, 'text-anchor="end"') for n, row in enumerate(rows)]
    for number, panel in enumerate(_PANELS):
        shapes += _panel(rows, _LABEL_WIDTH + number * _PANEL_WIDTH, *panel)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img"',
            f'     font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{_INK}">',
            f"<title>Kuberth's throughput and CPU on each workload, as multiples of {PEER}'s</title>",
            *shapes,
            "</svg>\n",
        ]
    )


def _panel(rows: Sequence[Row], left: int, figure: str, title: str, hint: str, colour: str) -> Iterator[str]:
    ratios = [row.ratio(figure) for row in rows]
    unit = _LONGEST_BAR / max([1, *filter(None, ratios)])
    bottom = _TOP + len(rows) * _ROW_HEIGHT
    yield _text(left, 14, title, 'font-size="15" font-weight="bold"')
    yield _text(left, 33, f"times {PEER}'s; {hint}", 'font-size="12"')
    yield f'<path d="M{left + unit:.1f} {_TOP - 4}V{bottom + 4}" stroke="{_INK}" stroke-dasharray="3 3"/>'
    yield _text(left + unit, bottom + 15, PEER, 'font-size="12" text-anchor="middle"')
    for number, (row, ratio) in enumerate(zip(rows, ratios, strict=True)):
        length, middle = unit * (ratio or 0), _middle(number)
        place = f'x="{left}" y="{middle - _BAR_HEIGHT // 2}" width="{length:.1f}" height="{_BAR_HEIGHT}"'
        yield f'<rect {place} rx="2" fill="{_INK if row.contender == CEILING else colour}"/>'
        end = unit if 0 < unit - length < 48 else length  # a figure must not lie across the dashed line
        yield _text(left + end + 6, middle, "-" if ratio is None else f"{ratio:.2f}x", 'font-weight="bold"')


def _middle(row_number: int) -> int:
    return _TOP + row_number * _ROW_HEIGHT + _ROW_HEIGHT // 2


def _text(x: float, middle: int, content: str, attributes: str) -> str:
    return f'<text x="{x:.1f}" y="{middle + 4}" {attributes}>{escape(content, quote=False)}</text>'
