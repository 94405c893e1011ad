"""nextbest recommend"""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from nextbest.cli.console import counting_rows, say
from nextbest.cli.models import open_model
from nextbest.model.model import plan_settings
from nextbest.recommend.request import SolverName
from nextbest.spec.model_toml import TableSpec

_PLANS, _READING, _WORK = "The plans", "Reading the table", "Where to work"


def recommend(
    model: Annotated[str, typer.Argument(help="A trained model's folder, or cvd.")],
    people: Annotated[Path, typer.Argument(help="A table: CSV, TSV, Parquet or xlsx.")],
    out: Annotated[Path, typer.Option(help="The file to write: .csv, .tsv or .jsonl.")],
    budget: Annotated[float | None, typer.Option(rich_help_panel=_PLANS)] = None,
    max_changes: Annotated[int | None, typer.Option(rich_help_panel=_PLANS)] = None,
    target_risk: Annotated[float | None, typer.Option(rich_help_panel=_PLANS)] = None,
    solver: Annotated[SolverName | None, typer.Option(rich_help_panel=_PLANS)] = None,
    impute: Annotated[
        bool, typer.Option("--impute", help="Fill in missing values.", rich_help_panel=_PLANS)
    ] = False,
    fields: Annotated[
        str, typer.Option(help="Other fields of /recommend, as JSON.", rich_help_panel=_PLANS)
    ] = "{}",
    encoding: Annotated[str, typer.Option(rich_help_panel=_READING)] = "utf-8",
    decimal: Annotated[Literal[".", ","] | None, typer.Option(rich_help_panel=_READING)] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, show_default="every core", rich_help_panel=_WORK)
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="A Dask scheduler's address.", rich_help_panel=_WORK)
    ] = None,
) -> None:
    """Write a plan for each person in a table. If it is stopped, the same command resumes."""
    from nextbest.cohort.run import Cohort, advise_cohort  # The other commands need no pandas.

    flags = {"budget": budget, "max_changes": max_changes, "target_risk": target_risk}
    given = flags | {"solver": solver, "impute": impute or None}
    opened = open_model(model)
    settings = plan_settings(
        opened, _json_object(fields) | {k: v for k, v in given.items() if v is not None}
    )
    cohort = Cohort(people, TableSpec(encoding=encoding, decimal=decimal))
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


def _json_object(text: str) -> dict[str, Any]:
    try:
        fields = json.loads(text)
    except ValueError as error:
        raise typer.BadParameter(f"is not valid JSON: {error}", param_hint="--fields") from None
    if not isinstance(fields, dict):
        raise typer.BadParameter("must be a JSON object", param_hint="--fields")
    return fields
