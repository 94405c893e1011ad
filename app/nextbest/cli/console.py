"""Talking to the person at the terminal, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

# Users' text stays text: no markup, and no line breaks put into paths.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(line: str, style: str | None = None) -> None:
    console.print(line, style=style)


@contextmanager
def showing_progress() -> Iterator[Callable[[str], None]]:
    """Prints each stage as it starts, above a spinner if this is a terminal."""
    with console.status("Working"):
        yield say
