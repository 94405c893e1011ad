"""The `nextbest` command. The docstring of each subcommand is its help.

A command imports its heavy libraries only when it runs, so that the others start sooner.
"""

import json
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer
from pydantic import ValidationError
from typer import Argument, Option

import nextbest
from nextbest.api import complaints
from nextbest.bundled import train_bundled
from nextbest.cli.console import counting_rows, print_table, say, show, showing_progress
from nextbest.cli.interview import run_interview
from nextbest.diagnose.planning.planner import warm_up_planner
from nextbest.errors import NextbestError, listed
from nextbest.model import Model, load
from nextbest.plan.request import IndirectMode, SolverName
from nextbest.service.settings import Settings
from nextbest.spec.model_toml import TableSpec, read_spec
from nextbest.system import collect_seldom, shipped, write_output

if TYPE_CHECKING:
    from nextbest.report import Table

# Options that --help lists under a heading.
_advice_option = partial(Option, rich_help_panel="For [recommend]")
_diagnosis_option = partial(Option, rich_help_panel="For [diagnose]")
_plan_option = partial(Option, rich_help_panel="The plans")
_table_option = partial(Option, rich_help_panel="Reading the table")
_work_option = partial(Option, rich_help_panel="Where to work")

_REPEAT = "Repeat for several."
_Spec = Annotated[Path, Argument(help="The model.toml.")]
_Table = Annotated[Path, Argument(help="A table: CSV, TSV, Parquet, xlsx, Stata, SAS or SPSS.")]
_Adviser = Annotated[
    str, Argument(help="A trained model's folder, or a bundled name: ascvd or cvd.")
]
_People = Annotated[Path, Argument(help="A table, or a folder of FHIR Bulk Data in NDJSON.")]
_AsOf = Annotated[
    datetime | None,
    _table_option(
        formats=["%Y-%m-%d"], help="For records: the day to answer for.", show_default="today"
    ),
]
_TrustCode = Annotated[
    bool | None, Option("--trust-code", help="Run an own estimator that could not be compiled.")
]

app = typer.Typer(
    help="The changes that lower a predicted risk most, and the next test worth its price.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback that shows local variables would show patients' values.
    pretty_exceptions_enable=False,
)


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
    data: _Table,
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
    spec: _Spec,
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
    solver: Annotated[list[str] | None, _advice_option(help=_REPEAT, show_default="auto")] = None,
    budget: Annotated[
        list[float] | None, _advice_option(min=0, max=1e12, help=_REPEAT, show_default="15 of them")
    ] = None,
    indirect: Annotated[IndirectMode, _advice_option()] = "anchored",
    people: Annotated[int, _advice_option(min=1, help="The most people to advise.")] = 300,
    everyone: Annotated[
        bool,
        _advice_option(
            "--everyone/--with-outcome",
            help="Whom to advise: everyone, or only those who had the outcome.",
        ),
    ] = True,
    judge_leaf: Annotated[
        int, _advice_option(min=1, help="The fewest rows in a leaf of the judge.")
    ] = 5,
    folds: Annotated[int, _diagnosis_option(min=2, max=100)] = 5,
    error_cost: Annotated[
        list[float] | None,
        _diagnosis_option(
            min=0, max=1e12, help="Repeat for a sweep.", show_default="around the spec's"
        ),
    ] = None,
    trust_code: _TrustCode = None,
) -> None:
    """Measure a model as it is served, or a spec, on rows that training never saw."""
    from nextbest.training.evaluate.advice import Protocol
    from nextbest.training.evaluate.run import run

    is_spec = Path(model).is_file() or model.endswith(".toml")
    subject = read_spec(Path(model)) if is_spec else _open_model(model, trust_code)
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
    _print(tables)
    typer.echo(f"Wrote {', '.join(files)} into {out}")


@app.command()
def serve(
    models: Annotated[
        Path | None, Option(help="A folder of trained models.", show_default="the bundled models")
    ] = None,
    host: Annotated[str | None, Option(show_default="127.0.0.1")] = None,
    port: Annotated[int | None, Option(show_default="8000")] = None,
    workers: Annotated[int | None, Option(help="Processes.", show_default="1")] = None,
    trust_code: _TrustCode = None,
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
    server.serve(settings, partial(_bundled_models, settings.cache_dir, progress), progress)


@app.command()
def recommend(
    model: _Adviser,
    people: _People,
    out: Annotated[Path, Option(help="The file to write: .csv, .tsv or .jsonl.")],
    budget: Annotated[float | None, _plan_option()] = None,
    max_changes: Annotated[int | None, _plan_option()] = None,
    target_risk: Annotated[float | None, _plan_option()] = None,
    solver: Annotated[SolverName | None, _plan_option()] = None,
    impute: Annotated[bool, _plan_option("--impute", help="Fill in missing values.")] = False,
    fields: Annotated[str, _plan_option(help="Other fields of /recommend, as JSON.")] = "{}",
    encoding: Annotated[str, _table_option()] = "utf-8",
    decimal: Annotated[Literal[".", ","] | None, _table_option()] = None,
    as_of: _AsOf = None,
    jobs: Annotated[int | None, _work_option(min=1, show_default="every core")] = None,
    scheduler: Annotated[str | None, _work_option(help="A Dask scheduler's address.")] = None,
    trust_code: _TrustCode = None,
) -> None:
    """Write a plan for each person in a table. If it is stopped, the same command resumes."""
    from nextbest.cohort.run import Cohort, advise_cohort

    flags = {"budget": budget, "max_changes": max_changes, "target_risk": target_risk}
    given = flags | {"solver": solver, "impute": impute or None}
    opened = _open_model(model, trust_code)
    settings = opened.plan_settings(
        _json_object(fields) | {k: v for k, v in given.items() if v is not None}
    )
    cohort = Cohort(
        people, TableSpec(encoding=encoding, decimal=decimal), as_of.date() if as_of else None
    )
    collect_seldom()
    with counting_rows() as advance:
        done = advise_cohort(
            opened,
            settings,
            cohort,
            out,
            processes=jobs,
            scheduler=scheduler,
            say=say,
            advance=advance,
        )
    typer.echo(f"Wrote {done.rows - done.bad_rows:,} plans into {out}")
    if done.bad_rows:
        typer.echo(f"Rows with an error in place of a plan: {done.bad_rows:,}")


@app.command()
def worklist(
    model: _Adviser,
    people: _People,
    out: Annotated[Path, Option(help="A .csv, .tsv or .json file. The report goes beside it.")],
    capacity: Annotated[int | None, Option(help="The most people to choose.")] = None,
    limit: Annotated[
        list[str] | None,
        Option(help=f"The most people for an action or tag, as statin=50. {_REPEAT}"),
    ] = None,
    total_cost: Annotated[float | None, Option(help="The most that all plans may cost.")] = None,
    budget: Annotated[float | None, _plan_option(help="For each person.")] = None,
    impute: Annotated[bool, _plan_option("--impute", help="Fill in missing values.")] = False,
    fields: Annotated[str, _plan_option(help="Other fields of /recommend, as JSON.")] = "{}",
    encoding: Annotated[str, _table_option()] = "utf-8",
    decimal: Annotated[Literal[".", ","] | None, _table_option()] = None,
    as_of: _AsOf = None,
    trust_code: _TrustCode = None,
) -> None:
    """Choose whom to see first, and for what, for the most events prevented within the limits."""
    from nextbest.cohort.run import Cohort
    from nextbest.cohort.worklist import write_worklist

    flags = {
        "capacity": capacity,
        "total_cost": total_cost,
        "budget": budget,
        "impute": impute or None,
    }
    given = flags | {
        "limits": _pairs(limit, "--limit", "a name and a number, as statin=50") or None
    }
    settings = _json_object(fields) | {k: v for k, v in given.items() if v is not None}
    cohort = Cohort(
        people, TableSpec(encoding=encoding, decimal=decimal), as_of.date() if as_of else None
    )
    opened = _open_model(model, trust_code)
    collect_seldom()
    with showing_progress() as progress:
        found = write_worklist(opened, settings, cohort, out, progress)
    urgent = sum(each.urgent for each in found.chosen)
    show(f"Chose {len(found.chosen):,} of {found.people:,} people, of whom {urgent:,} are urgent.")
    show(f"Events prevented: {found.total:,.1f}, against {found.total_by_risk:,.1f} by risk alone.")
    show(f"After them: {len(found.unranked):,} unranked, and {len(found.left_out):,} left out.")
    for warning in found.warnings:
        show(warning.message, style="yellow")
    show(f"Wrote {out} and {out.with_suffix('.html')}")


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
    trust_code: _TrustCode = None,
) -> None:
    """Run an interview in the terminal."""
    shares = _pairs(prior, "--prior", "a class and its share, as disease=0.05")
    fields = {"policy": policy, "error_cost": error_cost, "refer_cost": refer_cost, "prior": shares}
    run_interview(_open_model(model, trust_code), fields, budget)


def _print(tables: Sequence["Table"]) -> None:
    for table in tables:
        print_table(table.header, table.rows, is_words=table.is_words)
        show("".join(f"{note}\n" for note in table.notes))


def _bundled_models(cache: Path, progress: Callable[[str], None]) -> Path:
    """The folder of the bundled models, which are trained on the first start."""
    if cache.exists():
        return train_bundled(cache, progress)
    # Training needs none of the planner's kernels, so another core can compile them meanwhile.
    script = f"from {warm_up_planner.__module__} import {warm_up_planner.__name__} as run; run()"
    with subprocess.Popen([sys.executable, "-c", script]):
        return train_bundled(cache, progress)


def _open_model(name: str, trust_code: bool | None) -> Model:
    """Open a trained model's folder or, if there is no such folder, the bundled model so named."""
    bundled = [spec.parent.name for spec in shipped("models").glob("*/model.toml")]
    if name in bundled and not Path(name).exists():
        return load(train_bundled(Settings().cache_dir, say) / name)
    return load(name, trust_code=trust_code)


def _pairs(given: list[str] | None, flag: str, form: str) -> dict[str, str]:
    pairs = [each.rpartition("=")[::2] for each in given or []]
    if not all(name for name, _ in pairs) or len(dict(pairs)) < len(pairs):
        raise typer.BadParameter(f"must be {form}, with no name twice", param_hint=flag)
    return dict(pairs)


def _json_object(text: str) -> dict[str, Any]:
    try:
        fields = json.loads(text)
    except ValueError as error:
        raise typer.BadParameter(f"is not valid JSON: {error}", param_hint="--fields") from None
    if not isinstance(fields, dict):
        raise typer.BadParameter("must be a JSON object", param_hint="--fields")
    return fields
