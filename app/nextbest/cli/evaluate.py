"""nextbest evaluate"""

from pathlib import Path
from typing import Annotated, get_args

import typer

from nextbest.cli.console import print_table, showing_progress
from nextbest.errors import NextbestError, listed
from nextbest.recommend.request import IndirectMode, SolverName
from nextbest.spec.model_toml import read_spec

_ADVICE, _DIAGNOSIS = "For [recommend]", "For [diagnose]"


def evaluate(
    spec: Annotated[Path, typer.Argument(help="The model.toml.")],
    out: Annotated[
        Path | None, typer.Option(help="The folder to write.", show_default="evaluation/<name>")
    ] = None,
    test: Annotated[
        Path | None, typer.Option(help="A table of held-out rows, in place of a split.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, show_default="every core")] = None,
    solver: Annotated[
        list[str] | None,
        typer.Option(help="Repeat for several.", show_default="auto", rich_help_panel=_ADVICE),
    ] = None,
    budget: Annotated[
        list[float] | None,
        typer.Option(
            min=0,
            max=1e12,
            help="Repeat for several.",
            show_default="15 of them",
            rich_help_panel=_ADVICE,
        ),
    ] = None,
    indirect: Annotated[IndirectMode, typer.Option(rich_help_panel=_ADVICE)] = "anchored",
    people: Annotated[
        int, typer.Option(min=1, help="The most to advise.", rich_help_panel=_ADVICE)
    ] = 300,
    everyone: Annotated[
        bool,
        typer.Option("--everyone", help="Also those without the outcome.", rich_help_panel=_ADVICE),
    ] = False,
    judge_leaf: Annotated[
        int,
        typer.Option(
            min=1, help="The fewest rows in a leaf of the judge.", rich_help_panel=_ADVICE
        ),
    ] = 5,
    folds: Annotated[int, typer.Option(min=2, max=100, rich_help_panel=_DIAGNOSIS)] = 5,
    error_cost: Annotated[
        list[float] | None,
        typer.Option(
            min=0,
            max=1e12,
            help="Repeat for a sweep.",
            show_default="around the spec's",
            rich_help_panel=_DIAGNOSIS,
        ),
    ] = None,
) -> None:
    """Measure a spec on rows that training never saw."""
    # The other commands start sooner without scikit-learn and pandas.
    from nextbest.evaluate.advice import Protocol
    from nextbest.evaluate.run import run

    settings, solvers = read_spec(spec), list(dict.fromkeys(solver or ["auto"]))
    if not set(solvers) <= set(get_args(SolverName)):
        raise typer.BadParameter(f"use {listed(get_args(SolverName))}", param_hint="--solver")
    protocol = Protocol(solvers, sorted(set(budget or [])), indirect, people, everyone, judge_leaf)
    out = out or Path("evaluation") / settings.name
    try:
        out.mkdir(parents=True, exist_ok=True)
        with showing_progress() as progress:
            files, tables = run(
                settings, spec.parent, test, protocol, folds, error_cost or [], progress, jobs or -1
            )
        for name, text in files.items():
            (out / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise NextbestError(f"cannot write to {out}: {error.strerror}") from None
    for table in tables:
        print_table(table.header, table.rows)
    typer.echo(f"Wrote {', '.join(files)} into {out}")
