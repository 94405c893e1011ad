"""The `nextbest` command. The docstring of each subcommand is its help.

A command imports its heavy libraries only when it runs, so that the others start sooner.
"""

import shlex
import sys
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer
from pydantic import ValidationError
from typer import Argument, Option

import nextbest
from nextbest.api import complaints
from nextbest.cli import in_use, panel
from nextbest.cli.console import say, showing_progress
from nextbest.cli.interview import run_interview
from nextbest.cli.options import (
    REPEAT,
    SpecFile,
    TableFile,
    TrustCode,
    advice_option,
    bundled_models,
    diagnosis_option,
    open_model,
    pairs,
    print_tables,
)
from nextbest.errors import NextbestError, listed
from nextbest.plan.request import IndirectMode, SolverName
from nextbest.service.settings import Settings
from nextbest.spec.model_toml import TableSpec, read_spec
from nextbest.system import write_output

if TYPE_CHECKING:
    pass

app = typer.Typer(
    help="The changes that lower a predicted risk most, and the next test worth its price.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback that shows local variables would show patients' values.
    pretty_exceptions_enable=False,
)

app.add_typer(panel.app)
app.add_typer(in_use.app)


def main() -> None:
    try:
        app()
    except NextbestError as error:
        say(f"error: {error}", style="red")
        sys.exit(1)
    except MemoryError:
        remedy = "use fewer rows, features or trees, or a machine with more memory"
        say(f"error: ran out of memory; {remedy}", style="red")
        sys.exit(1)


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, Option("--version", help="Show the version and exit.")] = False,
) -> None:
    if version:
        typer.echo(f"nextbest {metadata.version('nextbest')}")
        raise typer.Exit


@app.command()
def init(
    data: TableFile,
    target: Annotated[str, Option(help="The column that holds the outcome.")],
    out: Annotated[Path, Option(help="The file to write.")] = Path("model.toml"),
    force: Annotated[bool, Option("--force", help="Replace that file.")] = False,
    encoding: Annotated[str, Option(help="The table's encoding.")] = "utf-8",
    decimal: Annotated[
        Literal[".", ","] | None, Option(help="Needed only if 1,234 could be either.")
    ] = None,
    missing: Annotated[
        list[str] | None,
        Option(help="A code for missing in any column, such as -99. Repeat for several."),
    ] = None,
) -> None:
    """Draft a model.toml from a table."""
    from nextbest.training.drafting.draft import as_number, draft
    from nextbest.training.drafting.toml_text import as_toml

    if out.exists() and (not force or (data.exists() and out.samefile(data))):
        raise NextbestError(f"{out} exists; name another file with --out, or pass --force")
    codes = [as_number(code) for code in missing or []]
    found = draft(
        data, target, TableSpec(encoding=encoding, decimal=decimal, missing=codes or None)
    )
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        mode = out.stat().st_mode & 0o777 if out.exists() else 0o666  # A spec holds no rows.
        write_output({out: as_toml(found, out.parent)}, mode)
    except OSError as error:
        raise NextbestError(f"cannot write {out}: {error.strerror}") from None
    for line in found.remarks():
        say(line, style="yellow")
    typer.echo(f"Wrote {out}, with {sum(column.is_used for column in found.columns):,} features.")
    typer.echo('Give role = "direct" and a cost to those that a person can change.')
    typer.echo(f"Train it with: nextbest train {shlex.quote(str(out))}")


@app.command()
def train(
    spec: SpecFile,
    out: Annotated[
        Path | None, Option(help="The folder to write.", show_default="trained/<name>")
    ] = None,
) -> None:
    """Train the model that a spec describes."""
    out = out or Path("trained") / read_spec(spec).name
    with showing_progress() as progress:
        model = nextbest.train(spec, out, progress=progress)
    typer.echo(f"Trained {model.name}, version {model.version}, into {out}")
    typer.echo(f"Serve it with: nextbest serve --models {out.parent}")


@app.command()
def evaluate(
    model: Annotated[
        str, Argument(help="A trained model's folder, a bundled name, or a model.toml.")
    ],
    out: Annotated[
        Path | None, Option(help="The folder to write.", show_default="evaluation/<name>")
    ] = None,
    test: Annotated[
        Path | None, Option(help="A table of held-out rows, in place of a split.")
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(help="A column whose subgroups are measured apart. Repeat for several."),
    ] = None,
    jobs: Annotated[int | None, Option(min=1, show_default="every core")] = None,
    solver: Annotated[list[str] | None, advice_option(help=REPEAT, show_default="auto")] = None,
    budget: Annotated[
        list[float] | None, advice_option(min=0, max=1e12, help=REPEAT, show_default="15 of them")
    ] = None,
    indirect: Annotated[IndirectMode, advice_option()] = "anchored",
    people: Annotated[int, advice_option(min=1, help="The most people to advise.")] = 300,
    everyone: Annotated[
        bool,
        advice_option(
            "--everyone/--with-outcome",
            help="Whom to advise: everyone, or only those who had the outcome.",
        ),
    ] = True,
    judge_leaf: Annotated[
        int, advice_option(min=1, help="The fewest rows in a leaf of the judge.")
    ] = 5,
    folds: Annotated[int, diagnosis_option(min=2, max=100)] = 5,
    error_cost: Annotated[
        list[float] | None,
        diagnosis_option(
            min=0, max=1e12, help="Repeat for a sweep.", show_default="around the spec's"
        ),
    ] = None,
    trust_code: TrustCode = None,
) -> None:
    """Measure a model as it is served, or a spec, on rows that training never saw."""
    from nextbest.training.evaluate.advice import Protocol
    from nextbest.training.evaluate.run import run

    is_spec = Path(model).is_file() or model.endswith(".toml")
    subject = read_spec(Path(model)) if is_spec else open_model(model, trust_code)
    solvers = list(dict.fromkeys(solver or ["auto"]))
    if not set(solvers) <= set(get_args(SolverName)):
        raise typer.BadParameter(f"use {listed(get_args(SolverName))}", param_hint="--solver")
    protocol = Protocol(
        solvers, sorted(set(budget or [])), indirect, people, everyone, judge_leaf, by or []
    )
    out = out or Path("evaluation") / subject.name
    try:
        out.mkdir(0o700, parents=True, exist_ok=True)
        with showing_progress() as progress:
            home, costs = Path(model).parent, error_cost or []
            files, tables = run(subject, home, test, protocol, folds, costs, progress, jobs or -1)
        write_output({out / name: text for name, text in files.items()})
    except OSError as error:
        raise NextbestError(f"cannot write to {out}: {error.strerror}") from None
    print_tables(tables)
    typer.echo(f"Wrote {', '.join(files)} into {out}")


@app.command()
def serve(
    models: Annotated[
        Path | None, Option(help="A folder of trained models.", show_default="the bundled models")
    ] = None,
    host: Annotated[str | None, Option(show_default="127.0.0.1")] = None,
    port: Annotated[int | None, Option(show_default="8000")] = None,
    workers: Annotated[int | None, Option(help="Processes.", show_default="1")] = None,
    trust_code: TrustCode = None,
) -> None:
    """Serve trained models over HTTP. docs/deploy.md has the NEXTBEST_* variables."""
    from nextbest.service import monitoring, server

    flags: dict[str, Any] = {"models": models, "host": host, "port": port, "workers": workers}
    flags["trust_code"] = trust_code
    try:
        settings = Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        (name, *_), detail = next(complaints(error))
        source = f"NEXTBEST_{name}".upper() if flags.get(str(name)) is None else f"--{name}"
        raise typer.BadParameter(detail, param_hint=source) from None
    # Outside a terminal, progress is logged as JSON, so that a log collector can parse every line.
    progress = say if sys.stderr.isatty() else partial(monitoring.log, "info")
    server.serve(settings, partial(bundled_models, settings.cache_dir, progress), progress)


@app.command()
def diagnose(
    model: Annotated[
        str, Argument(help="A trained model's folder, or a bundled name: chest_pain, heart.")
    ],
    policy: Annotated[str, Option(help="auto or ifco.")] = "auto",
    error_cost: Annotated[float | None, Option(show_default="the model's")] = None,
    budget: Annotated[float | None, Option(help="The most that all tests may cost.")] = None,
    refer_cost: Annotated[
        float | None,
        Option(help="The cost of leaving the case to a person.", show_default="the model's"),
    ] = None,
    prior: Annotated[
        list[str] | None,
        Option(help="A class's local prevalence, as disease=0.05. Repeat for several."),
    ] = None,
    trust_code: TrustCode = None,
) -> None:
    """Run an interview in the terminal."""
    shares = pairs(prior, "--prior", "a class and its share, as disease=0.05")
    fields = {"policy": policy, "error_cost": error_cost, "refer_cost": refer_cost, "prior": shares}
    run_interview(open_model(model, trust_code), fields, budget)
