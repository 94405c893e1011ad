"""An evaluation's results as a table and as a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

_STYLE = (
    "body{font:16px/1.5 system-ui,sans-serif;max-width:62rem;margin:2rem auto;padding:0 1rem}"
    "table{border-collapse:collapse;font-variant-numeric:tabular-nums}div{overflow-x:auto}"
    "th,td{padding:.2rem .7rem;text-align:right;border-bottom:1px solid #ddd}"
    "th:first-child,td:first-child{text-align:left}"
)


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]

    def html(self) -> str:
        lines = [("th", self.header), *(("td", row) for row in self.rows)]
        body = "".join(
            f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
            for tag, cells in lines
        )
        return f"<div><table>{body}</table></div>"


@dataclass(frozen=True)
class Section:
    heading: str
    text: str
    table: Table | None = None
    svg: str = ""


def page(title: str, sections: Sequence[Section]) -> str:
    body = "".join(
        f"<h2>{escape(s.heading)}</h2><p>{escape(s.text)}</p>"
        f"{s.svg}{s.table.html() if s.table else ''}"
        for s in sections
    )
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>{body}</html>\n"
    )
