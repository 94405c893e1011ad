"""The commands that answer for a whole file of people."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from nextbest.cli.console import counting_rows, say, show, showing_progress
from nextbest.cli.options import (
    REPEAT,
    Adviser,
    AsOf,
    PeopleFile,
    TrustCode,
    cohort_of,
    open_model,
    pairs,
    plan_fields,
    plan_option,
    table_option,
    work_option,
)
from nextbest.plan.request import SolverName
from nextbest.system import collect_seldom

if TYPE_CHECKING:
    pass

app = typer.Typer()


@app.command()
def recommend(
    model: Adviser,
    people: PeopleFile,
    out: Annotated[Path, Option(help="The file to write: .csv, .tsv or .jsonl.")],
    budget: Annotated[float | None, plan_option()] = None,
    max_changes: Annotated[int | None, plan_option()] = None,
    target_risk: Annotated[float | None, plan_option()] = None,
    solver: Annotated[SolverName | None, plan_option()] = None,
    impute: Annotated[bool, plan_option("--impute", help="Fill in missing values.")] = False,
    fields: Annotated[str, plan_option(help="Other fields of /recommend, as JSON.")] = "{}",
    encoding: Annotated[str, table_option()] = "utf-8",
    decimal: Annotated[Literal[".", ","] | None, table_option()] = None,
    as_of: AsOf = None,
    jobs: Annotated[int | None, work_option(min=1, show_default="every core")] = None,
    scheduler: Annotated[str | None, work_option(help="A Dask scheduler's address.")] = None,
    trust_code: TrustCode = None,
) -> None:
    """Write a plan for each person in a table. If it is stopped, the same command resumes."""
    from nextbest.cohort.run import advise_cohort

    flags = {"budget": budget, "max_changes": max_changes, "target_risk": target_risk}
    opened, cohort = open_model(model, trust_code), cohort_of(people, encoding, decimal, as_of)
    given = plan_fields(fields, **flags, solver=solver, impute=impute or None)
    settings = opened.plan_settings(given)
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
    model: Adviser,
    people: PeopleFile,
    out: Annotated[Path, Option(help="A .csv, .tsv or .json file. The report goes beside it.")],
    capacity: Annotated[int | None, Option(help="The most people to choose.")] = None,
    limit: Annotated[
        list[str] | None,
        Option(help=f"The most people for an action or tag, as statin=50. {REPEAT}"),
    ] = None,
    total_cost: Annotated[float | None, Option(help="The most that all plans may cost.")] = None,
    budget: Annotated[float | None, plan_option(help="For each person.")] = None,
    impute: Annotated[bool, plan_option("--impute", help="Fill in missing values.")] = False,
    fields: Annotated[str, plan_option(help="Other fields of /recommend, as JSON.")] = "{}",
    encoding: Annotated[str, table_option()] = "utf-8",
    decimal: Annotated[Literal[".", ","] | None, table_option()] = None,
    as_of: AsOf = None,
    trust_code: TrustCode = None,
) -> None:
    """Choose whom to see first, and for what, for the most events prevented within the limits."""
    from nextbest.cohort.worklist import write_worklist

    flags = {"capacity": capacity, "total_cost": total_cost, "budget": budget}
    limits = pairs(limit, "--limit", "a name and a number, as statin=50")
    settings = plan_fields(fields, **flags, limits=limits or None, impute=impute or None)
    opened, cohort = open_model(model, trust_code), cohort_of(people, encoding, decimal, as_of)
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
