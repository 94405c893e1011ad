"""Line charts as SVG, so that a report is one file and needs no plotting library."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from html import escape

from nextbest.spec.features import round_step

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#000000")
_WIDTH, _HEIGHT = 480, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 462, 34, 252
_LEGEND_LINE = 16


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[float]
    y: Sequence[float]
    band: tuple[Sequence[float], Sequence[float]] | None = None
    dashed: bool = False
    colour: int | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    percent: bool = True
    """Whether y is a share, to be shown in percent."""


def figure(charts: Sequence[Chart], columns: int = 2) -> str:
    columns = min(columns, len(charts))
    height = _HEIGHT + _LEGEND_LINE * math.ceil(max(len(chart.series) for chart in charts) / 2) + 8
    size = f"{_WIDTH * columns} {height * math.ceil(len(charts) / columns)}"
    panels = (
        f'<g transform="translate({i % columns * _WIDTH} {i // columns * height})">'
        f"{''.join(_panel(chart))}</g>"
        for i, chart in enumerate(charts)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {size}" font-family="sans-serif" '
        f'style="max-width:{_WIDTH * columns}px" '
        f'font-size="12" role="img"><title>{_plain(charts[0].title)}</title>'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(panels)}</svg>'
    )


def _panel(chart: Chart) -> Iterator[str]:
    xs = [x for series in chart.series for x in series.x]
    ys = [y for s in chart.series for line in (s.y, *(s.band or ())) for y in line]
    x_ticks, to_x = _axis([0, *xs], _LEFT, _RIGHT)
    y_ticks, to_y = _axis(ys or [0], _BOTTOM, _TOP)
    yield _text(_LEFT, 20, chart.title, 'font-size="14" font-weight="bold"')
    yield _text((_LEFT + _RIGHT) / 2, _BOTTOM + 34, chart.x_label, 'text-anchor="middle"')
    yield _text(
        -(_TOP + _BOTTOM) / 2, 14, chart.y_label, 'text-anchor="middle" transform="rotate(-90)"'
    )
    for tick in x_ticks:
        yield _text(to_x(tick), _BOTTOM + 16, f"{tick:g}", 'text-anchor="middle"')
    for tick in y_ticks:
        yield f'<path d="M{_LEFT} {to_y(tick):.1f}H{_RIGHT}" stroke="#e2e2e2"/>'
        label = f"{100 * tick:g}%" if chart.percent else f"{tick:g}"
        yield _text(_LEFT - 6, to_y(tick) + 4, label, 'text-anchor="end"')

    def points(x: Sequence[float], y: Sequence[float]) -> str:
        return " ".join(f"{to_x(a):.1f},{to_y(b):.1f}" for a, b in zip(x, y, strict=True))

    for i, series in enumerate(chart.series):
        colour = _COLOURS[(i if series.colour is None else series.colour) % len(_COLOURS)]
        stroke = (
            f'fill="none" stroke="{colour}" stroke-width="2"'
            + ' stroke-dasharray="5 4"' * series.dashed
        )
        if series.band:
            outline = points([*series.x, *series.x[::-1]], [*series.band[0], *series.band[1][::-1]])
            yield f'<polygon points="{outline}" fill="{colour}" opacity="0.13"/>'
        yield f'<polyline points="{points(series.x, series.y)}" {stroke}/>'
        for x, y in zip(series.x, series.y, strict=True) if not series.dashed else ():
            yield f'<circle cx="{to_x(x):.1f}" cy="{to_y(y):.1f}" r="2.5" fill="{colour}"/>'
        left, top = _LEFT + i % 2 * 205, _HEIGHT + 6 + i // 2 * _LEGEND_LINE
        yield f'<path d="M{left} {top - 4}h18" {stroke}/>' + _text(left + 23, top, series.name[:32])


def _axis(
    values: Sequence[float], start: float, end: float
) -> tuple[list[float], Callable[[float], float]]:
    """Round ticks that span the values, and the way from a value to its place."""
    step = round_step((max(values) - min(values)) / 3.5 or abs(values[0]) / 10)
    first = math.floor(min(values) / step + 1e-9)
    last = max(math.ceil(max(values) / step - 1e-9), first + 1)
    ticks = [count * step for count in range(first, last + 1)]
    return ticks, lambda value: start + (end - start) * (value / step - first) / (last - first)


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{_plain(text)}</text>'


def _plain(text: str) -> str:
    """XML has no way to hold most control characters."""
    return escape("".join(c if c.isprintable() else " " for c in text))
