"""What a report is made of: tables, line charts, and the self-contained page that holds them."""

import io
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

_PAGE_STYLE = (
    "body{font:16px/1.5 system-ui,sans-serif;max-width:62rem;margin:2rem auto;padding:0 1rem}"
    "table{border-collapse:collapse;font-variant-numeric:tabular-nums}div{overflow-x:auto}"
    "th,td{padding:.2rem .7rem;text-align:right;border-bottom:1px solid #ddd}"
    "th:first-child,td:first-child,.words td,.words th{text-align:left}"
    "h2{break-after:avoid}svg,tr{break-inside:avoid}svg{width:100%}"
    "@media print{body{font-size:10pt;margin:0}th,td{padding:.1rem .3rem}div{overflow:visible}}"
)
_CHART_STYLE = {
    "svg.fonttype": "none",  # Text stays text, so it can be searched and read aloud.
    "text.parse_math": False,  # A dollar sign in a label does not start a formula.
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 11,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 10,
    "lines.linewidth": 2,
    "lines.markersize": 4,
}
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#000000")

# Sizes are in SVG units, of which matplotlib has 72 to the inch. The margins are fixed because an
# automatic layout has to draw every chart more than once.
_PLOT_WIDTH, _PLOT_HEIGHT = 396, 218
_LEFT, _RIGHT, _TOP, _BOTTOM = 66, 18, 34, 48
_LEGEND_COLUMNS, _LEGEND_ROW_HEIGHT, _LONGEST_LEGEND_NAME = 2, 16, 32
_UNFIT_FOR_XML = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Series:
    """One line of a chart, through the points `x` and `y`, which are equally long."""

    name: str
    x: Sequence[float]
    y: Sequence[float]
    band: tuple[Sequence[float], Sequence[float]] | None = None
    """A lower and an upper value for each x. The area between them is shaded."""
    dashed: bool = False
    """Whether this is a reference line, drawn dashed and without markers."""


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    percent: bool = True
    """Whether y is a share from 0 to 1, to be shown in percent."""
    x_percent: bool = False
    x_names: Sequence[str] = ()
    """If given, they label the positions 0, 1, 2 and so on, in place of numbers."""


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    notes: Sequence[str] = ()
    is_words: bool = False
    """Whether its cells are text, which is aligned to the left."""

    @classmethod
    def of_facts(cls, model: str, facts: Mapping[str, str], notes: Sequence[str] = ()) -> "Table":
        return cls(["Model", model], list(map(list, facts.items())), notes, is_words=True)

    def html(self) -> str:
        lines = [("th", self.header), *(("td", row) for row in self.rows)]
        body = "".join(
            f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
            for tag, cells in lines
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        kind = ' class="words"' if self.is_words else ""
        return f"<div{kind}><table>{body}</table></div>{notes}"


@dataclass(frozen=True)
class Section:
    heading: str
    text: str
    table: Table | None = None
    svg: str = ""
    is_printed: bool = False
    """Whether the terminal shows its table too."""
    points: Sequence[str] = ()
    """Sentences for a list, below the text."""


def page(title: str, sections: Sequence[Section]) -> str:
    """An HTML page that refers to no other file."""
    body = "".join(
        f"<h2>{escape(s.heading)}</h2><p>{escape(s.text)}</p>"
        f"{_bulleted(s.points)}{s.svg}{s.table.html() if s.table else ''}"
        for s in sections
    )
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{_PAGE_STYLE}</style>"
        f"<h1>{escape(title)}</h1>{body}</html>\n"
    )


def _bulleted(points: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(point)}</li>' for point in points)}</ul>" if points else ""


def figure(charts: Sequence[Chart], columns: int = 2) -> str:
    """Draw one or more charts in a grid, as an `<svg>` element for a page or a file of its own.

    The same charts always give the same text.
    """
    columns = min(columns, len(charts))
    legend_rows = math.ceil(max(len(chart.series) for chart in charts) / _LEGEND_COLUMNS)
    cell_width = _LEFT + _PLOT_WIDTH + _RIGHT
    cell_height = _TOP + _PLOT_HEIGHT + _BOTTOM + _LEGEND_ROW_HEIGHT * legend_rows
    width, height = cell_width * columns, cell_height * math.ceil(len(charts) / columns)

    svg = io.StringIO()
    with _canvas(width, height, repr(charts)) as canvas:
        for position, chart in enumerate(charts):
            row, column = divmod(position, columns)
            left = column * cell_width + _LEFT
            bottom = height - row * cell_height - _TOP - _PLOT_HEIGHT
            place = left / width, bottom / height, _PLOT_WIDTH / width, _PLOT_HEIGHT / height
            _draw(chart, canvas.add_axes(place))
        canvas.savefig(svg, format="svg")
    return _embeddable(svg.getvalue(), charts[0].title, width, height)


def strips(title: str, x_label: str, rows: Mapping[str, list[tuple[float, float, str]]]) -> str:
    """A strip for each row, of named spans from 0 to 1, as an `<svg>` element."""
    names = list(dict.fromkeys(name for spans in rows.values() for *_, name in spans))
    width, height = 2 * (_LEFT + _PLOT_WIDTH), 110 + 44 * len(rows) + 6 * len(names)
    svg, bars = io.StringIO(), {}
    with _canvas(width, height, repr(rows)) as canvas:
        canvas.set_layout_engine("constrained")
        axes = canvas.add_subplot(title=title, xlabel=_printable(x_label), xlim=(0, 1))
        for y, spans in enumerate(rows.values()):
            for low, high, name in spans:
                turn, at = divmod(names.index(name), len(_COLOURS))
                (bars[_printable(name)],) = axes.barh(
                    y, high - low, 0.6, low, color=_COLOURS[at], hatch="/" * turn, ec="white"
                )
        labels = ["\n".join(_printable(line[:50]) for line in row.split("\n")) for row in rows]
        axes.set_yticks(range(len(rows)), labels, fontsize=9)
        axes.invert_yaxis()
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:.0%}"))
        canvas.legend(bars.values(), bars, ncols=3, loc="outside lower center")
        canvas.savefig(svg, format="svg")
    return _embeddable(svg.getvalue(), title, width, height)


@contextmanager
def _canvas(width: int, height: int, salt: str) -> Iterator[Figure]:
    """The salt makes the ids repeatable, and different from those of other figures in the page."""
    style = _CHART_STYLE | {"svg.hashsalt": salt}
    with matplotlib.style.context(style, after_reset=True), warnings.catch_warnings():
        # The reader's browser draws the text, so matplotlib's own font may lack a script.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Figure(figsize=(width / 72, height / 72))


def _draw(chart: Chart, axes: Axes) -> None:
    axes.set_title(_printable(chart.title), y=1)
    axes.set_xlabel(_printable(chart.x_label))
    axes.set_ylabel(_printable(chart.y_label))
    axes.grid(axis="y", color="#e2e2e2")
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    y_format = (lambda y, _: f"{100 * y:zg}%") if chart.percent else (lambda y, _: f"{y:zg}")
    x_format = (lambda x, _: f"{100 * x:zg}%") if chart.x_percent else (lambda x, _: f"{x:zg}")
    axes.xaxis.set_major_formatter(FuncFormatter(x_format))
    axes.yaxis.set_major_formatter(FuncFormatter(y_format))

    if chart.x_names:
        axes.set_xticks(range(len(chart.x_names)), list(map(_printable, chart.x_names)))
    for position, series in enumerate(chart.series):
        colour = _COLOURS[position % len(_COLOURS)]
        axes.plot(series.x, series.y, "--" if series.dashed else "o-", color=colour)
        if series.band:
            axes.fill_between(series.x, *series.band, color=colour, alpha=0.13, linewidth=0)

    legend = axes.legend(
        axes.lines,
        [""] * len(chart.series),
        ncols=_LEGEND_COLUMNS,
        loc="upper left",
        bbox_to_anchor=(0, -_BOTTOM / _PLOT_HEIGHT),
        borderpad=0,
        borderaxespad=0,
        columnspacing=1,
    )
    # The names are set afterwards, because `legend` may drop one that starts with an underscore.
    for text, series in zip(legend.get_texts(), chart.series, strict=True):
        text.set_text(_printable(series.name[:_LONGEST_LEGEND_NAME]))


def _embeddable(document: str, title: str, width: int, height: int) -> str:
    """Turn matplotlib's SVG document into an element that shrinks to fit its page.

    Its header is replaced, since that holds the date and outside links. Its groups lose their ids,
    since every figure numbers them alike and a page may not repeat an id.
    """
    drawing = re.sub(r'<g id="\w[\w.]*"', "<g", document.partition("</metadata>")[2])
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
        f'viewBox="0 0 {width} {height}" style="max-width:{width}px" role="img">'
        f"<title>{escape(_printable(title))}</title>{drawing}"
    )


def _printable(text: str) -> str:
    """Replace control characters with spaces, since XML cannot hold most of them."""
    return _UNFIT_FOR_XML.sub(" ", text)
