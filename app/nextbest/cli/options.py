"""The arguments and options that several commands share, and how they are read."""

import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from nextbest.bundled import train_bundled
from nextbest.cli.console import print_table, say, show
from nextbest.diagnose.planning.planner import warm_up_planner
from nextbest.model import Model, load
from nextbest.service.settings import Settings
from nextbest.spec.model_toml import TableSpec
from nextbest.system import shipped

if TYPE_CHECKING:
    from nextbest.cohort.run import Cohort
    from nextbest.report import Table

# Options that --help lists under a heading.
advice_option = partial(Option, rich_help_panel="For [recommend]")
diagnosis_option = partial(Option, rich_help_panel="For [diagnose]")
plan_option = partial(Option, rich_help_panel="The plans")
table_option = partial(Option, rich_help_panel="Reading the table")
work_option = partial(Option, rich_help_panel="Where to work")

REPEAT = "Repeat for several."
SpecFile = Annotated[Path, Argument(help="The model.toml.")]
TableFile = Annotated[Path, Argument(help="A table: CSV, TSV, Parquet, xlsx, Stata, SAS or SPSS.")]
Adviser = Annotated[
    str, Argument(help="A trained model's folder, or a bundled name: ascvd or cvd.")
]
PeopleFile = Annotated[Path, Argument(help="A table, or a folder of FHIR Bulk Data in NDJSON.")]
AsOf = Annotated[
    datetime | None,
    table_option(
        formats=["%Y-%m-%d"], help="For records: the day to answer for.", show_default="today"
    ),
]
TrustCode = Annotated[
    bool | None, Option("--trust-code", help="Run an own estimator that could not be compiled.")
]


def print_tables(tables: Sequence["Table"]) -> None:
    for table in tables:
        print_table(table.header, table.rows, is_words=table.is_words)
        show("".join(f"{note}\n" for note in table.notes))


def bundled_models(cache: Path, progress: Callable[[str], None]) -> Path:
    """The folder of the bundled models, which are trained on the first start."""
    if cache.exists():
        return train_bundled(cache, progress)
    # Training needs none of the planner's kernels, so another core can compile them meanwhile.
    script = f"from {warm_up_planner.__module__} import {warm_up_planner.__name__} as run; run()"
    with subprocess.Popen([sys.executable, "-c", script]):
        return train_bundled(cache, progress)


def open_model(name: str, trust_code: bool | None) -> Model:
    """Open a trained model's folder or, if there is no such folder, the bundled model so named."""
    bundled = [spec.parent.name for spec in shipped("models").glob("*/model.toml")]
    if name in bundled and not Path(name).exists():
        return load(train_bundled(Settings().cache_dir, say) / name)
    return load(name, trust_code=trust_code)


def pairs(given: list[str] | None, flag: str, form: str) -> dict[str, str]:
    found = [each.rpartition("=")[::2] for each in given or []]
    if not all(name for name, _ in found) or len(dict(found)) < len(found):
        raise typer.BadParameter(f"must be {form}, with no name twice", param_hint=flag)
    return dict(found)


def plan_fields(text: str, **flags: object) -> dict[str, Any]:
    """The JSON of --fields, and over it each flag that was given."""
    try:
        fields = json.loads(text)
    except ValueError as error:
        raise typer.BadParameter(f"is not valid JSON: {error}", param_hint="--fields") from None
    if not isinstance(fields, dict):
        raise typer.BadParameter("must be a JSON object", param_hint="--fields")
    return fields | {name: value for name, value in flags.items() if value is not None}


def cohort_of(
    path: Path, encoding: str, decimal: Literal[".", ","] | None, as_of: datetime | None
) -> "Cohort":
    from nextbest.cohort.run import Cohort

    return Cohort(
        path, TableSpec(encoding=encoding, decimal=decimal), as_of.date() if as_of else None
    )
