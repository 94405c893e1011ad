"""Running an evaluation: split the table, measure all that the spec serves, and make the report."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nextbest.diagnose.published import ROUNDING
from nextbest.errors import SpecError, TableError, listed, quoted
from nextbest.model import Model
from nextbest.spec.features import FeatureSpec
from nextbest.spec.model_toml import NO_COLUMN, Spec, TargetSpec
from nextbest.spec.schema import Schema
from nextbest.spec.values import Choices
from nextbest.tables.table import Table as ReadTable
from nextbest.training.data.dataset import Dataset, read_dataset, read_more_rows
from nextbest.training.defaults import complete
from nextbest.training.diagnosis.interviews import in_scope
from nextbest.training.evaluate.advice import Protocol, evaluate_advice, evaluate_formula
from nextbest.training.evaluate.diagnosis import evaluate_diagnosis
from nextbest.training.evaluate.pathway import pathway_of, pathway_section
from nextbest.training.evaluate.report import Section, Table, page
from nextbest.training.evaluate.sections import (
    advice_sections,
    diagnosis_section,
    error_rates_section,
    pretest_section,
    subgroup_sections,
)
from nextbest.training.run import Sources, train

_FEWEST_HELD_OUT = 10
_FEWEST_ROWS_PER_FOLD = 10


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
    """Evaluate the spec's [recommend] and [diagnose] tables, whichever it has.

    The spec's paths are relative to `home`. `test` is a table of held-out rows; without it, the
    spec's own table is split, in half for advice and into `folds` for diagnosis.

    Returns the text of each file to write, by file name, and the tables to print.
    """
    files: dict[str, str] = {}
    parts: dict[str, list[Section]] = {}
    printed: list[list[Section]] = []
    given = None
    if spec.has_pretest:
        model = train(spec, Sources(), progress)
        pathway = pathway_of(spec.name, model.interviewer)
        files["pathway.json"] = pathway.model_dump_json(indent=1)
        parts["pathway"] = [pathway_section(pathway)]
        printed.append(parts["pathway"])
        if test:
            data = _rows_with_a_pretest_chance(spec, model, test, progress)
            given = [(data, data)]
    else:
        has_no_table = spec.recommend and spec.recommend.formula is not None and spec.data is None
        if has_no_table and test is None:
            raise SpecError("the spec has no table to measure its formula on; name one with --test")
        data = read_dataset(spec, home, test if has_no_table and not spec.diagnose else None)
        given = [(data, read_more_rows(spec, test, data))] if test else None
    if spec.recommend:
        if spec.recommend.estimator and not given:
            raise SpecError(
                "recommend.estimator may have seen the whole table; name other rows with --test"
            )
        if spec.recommend.formula is None:
            halves = _checked((given or _stratified_splits(spec, data, 2))[0])
            advice = evaluate_advice(spec, home, halves, protocol, progress, jobs)
        else:
            advice = evaluate_formula(spec, home, given[0][1] if given else data, protocol)
        files["recommend.json"] = advice.model_dump_json(indent=1)
        first, *others = advice_sections(advice)
        printed.append([first, *subgroup_sections(advice.subgroups)])
        parts["recommend"] = printed[-1] + others
    if spec.diagnose and (given or not spec.has_pretest):
        diagnosis = evaluate_diagnosis(
            spec,
            given or _stratified_splits(spec, data, folds),
            error_costs,
            progress,
            jobs,
            protocol.by,
        )
        files["diagnose.json"] = diagnosis.model_dump_json(indent=1)
        parts["diagnose"] = [diagnosis_section(diagnosis), error_rates_section(diagnosis)]
        if diagnosis.pretest:
            parts["diagnose"].append(pretest_section(diagnosis))
        parts["diagnose"] += subgroup_sections(diagnosis.subgroups)
        printed.append(parts["diagnose"])
    files |= {f"{name}.svg": sections[0].svg for name, sections in parts.items()}
    files["report.html"] = page(
        spec.title or spec.name, [s for sections in parts.values() for s in sections]
    )
    return files, [section.table for sections in printed for section in sections if section.table]


def _rows_with_a_pretest_chance(
    spec: Spec, model: Model, test: Path, progress: Callable[[str], None]
) -> Dataset:
    """Without [target], the true class is in the one column that mostly holds classes."""
    classes, schema, policy = (
        model.manifest.classes,
        model.schema,
        model.interviewer.policies["auto"],
    )
    if spec.target.column == NO_COLUMN:
        cells, choices = ReadTable(test, [], spec.table).to_frame(), Choices(classes)
        others = cells.drop(columns=list(schema.columns), errors="ignore")
        is_class = others.map(lambda cell: choices.find(cell) is not None)
        found = list(others.columns[2 * is_class.sum() > (others != "").sum()])
        if len(found) != 1:
            raise TableError(
                f"{test}: needs one column of true classes, with the values {listed(classes)}; "
                "if several have them, name one as target.column in the spec"
            )
        spec = spec.model_copy(update={"target": TargetSpec(column=found[0])})
    nothing = Dataset(schema, np.zeros((0, len(schema))), np.zeros(0, np.int64), classes, 0)
    data = read_more_rows(spec, test, nothing)
    assert policy.pretest
    is_kept = np.all(policy.pretest.of_rows(data.rows) >= -ROUNDING, axis=1)
    is_kept &= ~np.isnan(data.rows[:, list(policy.pretest.columns)]).any(axis=1)
    history = data.rows.copy()  # Leaving out rows for their tests' results would flatter the tests.
    history[:, policy.pretest.tests] = np.nan
    is_kept &= in_scope(policy.rules, history)
    if not is_kept.any():
        raise TableError(f"{test}: every row is out of scope, or has no pre-test chance")
    if left_out := int((~is_kept).sum()):
        progress(f"Left out {left_out:,} rows that are out of scope, or have no pre-test chance")
    return data.subset(is_kept)


def _checked(halves: tuple[Dataset, Dataset]) -> tuple[Dataset, Dataset]:
    held_out = halves[1]
    if len(held_out.rows) < _FEWEST_HELD_OUT or len(set(held_out.labels)) < len(held_out.classes):
        raise TableError(
            f"judging advice needs at least {_FEWEST_HELD_OUT} held-out rows, with every class"
        )
    return halves


def _stratified_splits(spec: Spec, data: Dataset, count: int) -> list[tuple[Dataset, Dataset]]:
    """The training rows and the held-out rows for each of `count` stratified folds."""
    if len(data.rows) < _FEWEST_ROWS_PER_FOLD * count:
        raise TableError(f"{len(data.rows)} rows are too few to split into {count} parts")
    splits = []
    for training, held_out in data.folds(count):
        schema = _schema_from(spec, training)
        splits.append((replace(training, schema=schema), replace(held_out, schema=schema)))
    return splits


def _schema_from(spec: Spec, training: Dataset) -> Schema:
    """Derive ranges, steps and medians from `training` alone, so held-out rows cannot leak in."""
    features = []
    for feature, column in zip(training.schema, training.rows.T, strict=True):
        if np.isnan(column).all():
            raise TableError(f"column {quoted(feature.name)} has too few values to be split")
        declared = spec.features.get(feature.name) or spec.other_features or feature
        declared = FeatureSpec.model_validate(declared.model_dump() | {"values": feature.values})
        features.append(complete(feature.name, declared, column[~np.isnan(column)]))
    return Schema(features, len(training.rows))
