"""The commands for a model that is in use."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from nextbest.cli.console import show, showing_progress
from nextbest.cli.options import (
    REPEAT,
    Adviser,
    AsOf,
    PeopleFile,
    TrustCode,
    cohort_of,
    open_model,
    plan_fields,
    plan_option,
    print_tables,
    table_option,
)
from nextbest.store import folder
from nextbest.system import collect_seldom

_outcome_option = partial(Option, rich_help_panel="The outcomes", show_default="the model's")
_Target = Annotated[str | None, _outcome_option(help="The column that holds the outcome.")]
_Time = Annotated[str | None, _outcome_option(help="The column of follow-up times.")]
_Horizon = Annotated[
    float | None, _outcome_option(min=1e-9, help="The risk's horizon, in that column's units.")
]
_Competing = Annotated[
    list[str] | None, _outcome_option(help=f"An outcome that rules the event out. {REPEAT}")
]

app = typer.Typer()


@app.command()
def monitor(
    audit: Annotated[list[Path], Argument(help="Audit trails, or folders of them.")],
    model: Annotated[str, Option(help="A trained model's folder, or a bundled name.")],
    out: Annotated[Path, Option(help="The report. Its JSON goes beside it.")] = Path("report.html"),
    outcomes: Annotated[Path | None, Option(help="A table of outcomes, by `subject`.")] = None,
    target: _Target = None,
    time: _Time = None,
    horizon: _Horizon = None,
    competing: _Competing = None,
    trust_code: TrustCode = None,
) -> None:
    """Report on a model in use, and say whether anything needs action."""
    from nextbest.oversight.monitor_report import write_report
    from nextbest.oversight.outcomes import Outcomes

    opened = open_model(model, trust_code)
    table = Outcomes(outcomes, target, time, horizon, competing) if outcomes else None
    with showing_progress():
        lines = write_report(opened, audit, table, out)
    for line in lines:
        show(line)
    show(f"Wrote {out} and {out.with_suffix('.json')}")


@app.command()
def recalibrate(
    model: Adviser,
    table: Annotated[Path, Argument(help="Local people, with their features and outcomes.")],
    out: Annotated[Path, Option(help="The folder to write. It may be the model's own.")],
    target: _Target = None,
    time: _Time = None,
    horizon: _Horizon = None,
    competing: _Competing = None,
    trust_code: TrustCode = None,
) -> None:
    """Make a new version of a model, whose risks fit local outcomes."""
    from nextbest.oversight.outcomes import Outcomes
    from nextbest.oversight.recalibrate import recalibrate

    old = open_model(model, trust_code)
    folder.check_writable(out)
    with showing_progress() as progress:
        new, summary = recalibrate(old, Outcomes(table, target, time, horizon, competing), progress)
    if not (out / folder.MANIFEST).exists():
        old.save(out)  # So that there is a version to roll back to.
    new.save(out)
    print_tables([summary])
    show(f"Wrote version {new.version} into {out}. `nextbest rollback` undoes that.")


@app.command()
def compare(
    old: Adviser,
    new: Adviser,
    people: PeopleFile,
    out: Annotated[
        Path | None, Option(help="A .csv file for every change. A report goes beside it.")
    ] = None,
    budget: Annotated[float | None, plan_option()] = None,
    impute: Annotated[bool, plan_option("--impute", help="Fill in missing values.")] = False,
    fields: Annotated[str, plan_option(help="Other fields of /recommend, as JSON.")] = "{}",
    encoding: Annotated[str, table_option()] = "utf-8",
    decimal: Annotated[Literal[".", ","] | None, table_option()] = None,
    as_of: AsOf = None,
    trust_code: TrustCode = None,
) -> None:
    """Show whose risk and plan would change from one version to another."""
    from nextbest.oversight.compare import compare

    settings = plan_fields(fields, budget=budget, impute=impute or None)
    models = open_model(old, trust_code), open_model(new, trust_code)
    collect_seldom()
    with showing_progress():
        tables = compare(*models, cohort_of(people, encoding, decimal, as_of), settings, out)
    print_tables(tables)
    if out:
        show(f"Wrote {out.with_suffix('.csv')} and {out.with_suffix('.html')}")


@app.command()
def rollback(
    model: Annotated[Path, Argument(help="A trained model's folder.")],
    to: Annotated[
        str | None, Option(help="A version that it has kept.", show_default="the one before")
    ] = None,
) -> None:
    """Bring back an earlier version of a model. A running service picks it up."""
    manifest = folder.roll_back(model, to)
    show(f"{model} now holds {manifest.spec.name}, version {manifest.model_version}")
