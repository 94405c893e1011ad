"""Terminal output. Results go to standard output; progress and errors go to standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.table import Table


def _console(stderr: bool) -> Console:
    # Labels and paths come from users, so Rich must not read markup in them or wrap them.
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


_results, _remarks = _console(stderr=False), _console(stderr=True)


def say(line: str, style: str | None = None) -> None:
    """Print a remark on standard error."""
    _remarks.print(_escaped(line), style=style)


def show(line: str, style: str | None = None) -> None:
    """Print a result on standard output."""
    _results.print(_escaped(line), style=style)


def print_table(header: list[str], rows: list[list[str]], *, is_words: bool = False) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, name in enumerate(header):
        table.add_column(_escaped(name), justify="right" if position and not is_words else "left")
    for row in rows:
        table.add_row(*map(_escaped, row))
    # Rich truncates cells to fit the terminal, so claim a width at which no number is cut short.
    Console(markup=False, highlight=False, emoji=False, width=10_000).print(table)


@contextmanager
def showing_progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that prints each stage as it starts, above a spinner in a terminal."""
    with _remarks.status("Working"):
        yield say


@contextmanager
def counting_rows() -> Iterator[Callable[[int, int], None]]:
    """Yield a function that is told the rows done and the total.

    It draws a progress bar in a terminal. Elsewhere it prints a line for every 5% of the rows.
    """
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


def _escaped(text: str) -> str:
    """Spell out the escape character, so that a label cannot send commands to the terminal."""
    return text.replace("\x1b", "\\x1b")
