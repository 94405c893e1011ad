"""Talking to the person at the terminal: results on standard output, the rest on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.table import Table


def _console(stderr: bool) -> Console:
    # Users' text stays text: no markup, and no line breaks put into paths.
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


_results, _remarks = _console(stderr=False), _console(stderr=True)


def say(line: str, style: str | None = None) -> None:
    _remarks.print(_harmless(line), style=style)


def show(line: str, style: str | None = None) -> None:
    _results.print(_harmless(line), style=style)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, name in enumerate(header):
        table.add_column(_harmless(name), justify="right" if position else "left")
    for row in rows:
        table.add_row(*map(_harmless, row))
    # Wide enough that no figure is ever cut short.
    Console(markup=False, highlight=False, emoji=False, width=10_000).print(table)


@contextmanager
def showing_progress() -> Iterator[Callable[[str], None]]:
    """Prints each stage as it starts, above a spinner if this is a terminal."""
    with _remarks.status("Working"):
        yield say


@contextmanager
def counting_rows() -> Iterator[Callable[[int, int], None]]:
    """A bar in a terminal, and elsewhere a line for each twentieth of the rows."""
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=_remarks, disable=not _remarks.is_terminal) as bar:
        task, shown = bar.add_task("", total=None), -1

        def advance(done: int, total: int) -> None:
            nonlocal shown
            bar.update(task, completed=done, total=total)
            if bar.disable and 20 * done // total > shown:
                shown = 20 * done // total
                say(f"{done:,} of {total:,} rows")

        yield advance


def _harmless(text: str) -> str:
    """A label must not be able to steer the terminal."""
    return text.replace("\x1b", "\\x1b")
