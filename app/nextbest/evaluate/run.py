"""Evaluating all that a spec serves."""

from collections.abc import Callable, Sequence
from pathlib import Path

from nextbest.errors import SpecError, TableError
from nextbest.evaluate import splits
from nextbest.evaluate.advice import Protocol, evaluate_advice
from nextbest.evaluate.advice_report import advice_sections
from nextbest.evaluate.diagnosis import evaluate_diagnosis
from nextbest.evaluate.diagnosis_report import diagnosis_section
from nextbest.evaluate.report import Section, Table, page
from nextbest.spec.model_toml import Spec
from nextbest.tables.dataset import read_dataset, read_more_rows

_FEWEST_HELD_OUT = 10


def run(
    spec: Spec,
    home: Path,
    test: Path | None,
    protocol: Protocol,
    folds: int,
    error_costs: Sequence[float],
    progress: Callable[[str], None],
    jobs: int,
) -> tuple[dict[str, str], list[Table]]:
    """The files to write, by name, and the main tables."""
    data = read_dataset(spec, home)
    given = [(data, read_more_rows(spec, test, data))] if test else None
    files: dict[str, str] = {}
    parts: dict[str, list[Section]] = {}
    if spec.recommend:
        if spec.recommend.estimator and not given:
            raise SpecError(
                "recommend.estimator may have seen the whole table; name other rows with --test"
            )
        halves = (given or splits.folds(spec, data, 2))[0]
        if len(halves[1].rows) < _FEWEST_HELD_OUT or len(set(halves[1].labels)) < len(data.classes):
            raise TableError(
                f"judging advice needs at least {_FEWEST_HELD_OUT} held-out rows, with every class"
            )
        advice = evaluate_advice(spec, home, halves, protocol, progress, jobs)
        files["recommend.json"], parts["recommend"] = (
            advice.model_dump_json(indent=1),
            advice_sections(advice),
        )
    if spec.diagnose:
        diagnosis = evaluate_diagnosis(
            spec, given or splits.folds(spec, data, folds), error_costs, progress, jobs
        )
        files["diagnose.json"], parts["diagnose"] = (
            diagnosis.model_dump_json(indent=1),
            [diagnosis_section(diagnosis)],
        )
    files |= {f"{name}.svg": sections[0].svg for name, sections in parts.items()}
    files["report.html"] = page(
        spec.title or spec.name, [s for sections in parts.values() for s in sections]
    )
    return files, [sections[0].table for sections in parts.values() if sections[0].table]
