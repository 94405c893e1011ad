"""The `nextbest` command."""

import sys

import typer

from nextbest.cli.console import say
from nextbest.cli.diagnose import diagnose
from nextbest.cli.evaluate import evaluate
from nextbest.cli.init import init
from nextbest.cli.recommend import recommend
from nextbest.cli.serve import serve
from nextbest.cli.train import train
from nextbest.errors import NextbestError

app = typer.Typer(
    help="The changes that lower a predicted risk most, and the next test worth its price.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback that shows local variables would show patients' values.
    pretty_exceptions_enable=False,
)
for command in (init, train, evaluate, serve, recommend, diagnose):
    app.command()(command)


def main() -> None:
    try:
        app()
    except NextbestError as error:
        say(f"error: {error}", style="red")
        sys.exit(1)
