"""nextbest evaluate"""

import json
from pathlib import Path
from typing import Annotated

import typer

from nextbest.cli.console import print_table, showing_progress
from nextbest.errors import NextbestError, SpecError
from nextbest.features.spec import read_spec


def evaluate(
    spec: Annotated[Path, typer.Argument(help="The model.toml.")],
    out: Annotated[
        Path | None, typer.Option(help="The folder to write.", show_default="evaluation/<name>")
    ] = None,
    test: Annotated[
        Path | None, typer.Option(help="A table of held-out rows, in place of the folds.")
    ] = None,
    folds: Annotated[int, typer.Option(min=2, max=100)] = 5,
    error_cost: Annotated[
        list[float] | None,
        typer.Option(min=0, max=1e12, help="Repeat for a sweep.", show_default="around the spec's"),
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, show_default="every core")] = None,
) -> None:
    """Measure a spec on rows that training never saw."""
    # The other commands start sooner without scikit-learn and pandas.
    from nextbest.evaluate import report, splits
    from nextbest.evaluate.diagnosis import evaluate_diagnosis
    from nextbest.evaluate.diagnosis_report import diagnosis_section
    from nextbest.features.dataset import read_dataset, read_more_rows

    settings = read_spec(spec)
    if settings.diagnose is None:
        raise SpecError(f"{spec} has no [diagnose] table to evaluate")
    out = out or Path("evaluation") / settings.name
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise NextbestError(f"cannot write to {out}: {error.strerror}") from None
    with showing_progress() as progress:
        data = read_dataset(settings, spec.parent)
        parts = (
            [(data, read_more_rows(settings, test, data))] if test else splits.folds(data, folds)
        )
        result = evaluate_diagnosis(settings, parts, error_cost or [], progress, jobs or -1)
    section = diagnosis_section(result)
    files = {
        "diagnose.json": json.dumps(result.model_dump(), indent=1),
        "diagnose.svg": section.svg,
        "report.html": report.page(settings.title or settings.name, [section]),
    }
    for name, text in files.items():
        (out / name).write_text(text, encoding="utf-8")
    if section.table:
        print_table(section.table.header, section.table.rows)
    typer.echo(f"Wrote {', '.join(files)} into {out}")
