"""Running an evaluation: split the table, measure all that the spec serves, and make the report."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nextbest.diagnose.published import ROUNDING
from nextbest.errors import SpecError, TableError, listed, quoted
from nextbest.model import Model
from nextbest.report import Section, Table, page
from nextbest.spec.features import FeatureSpec
from nextbest.spec.model_toml import NO_COLUMN, Spec, TargetSpec
from nextbest.spec.schema import Schema
from nextbest.spec.values import Choices
from nextbest.tables.table import Table as ReadTable
from nextbest.training.data.dataset import Dataset
from nextbest.training.data.reading import read_dataset, read_more_rows
from nextbest.training.defaults import complete
from nextbest.training.diagnosis.interviews import in_scope
from nextbest.training.evaluate.about import About
from nextbest.training.evaluate.advice import Protocol, evaluate_advice
from nextbest.training.evaluate.diagnosis import evaluate_diagnosis
from nextbest.training.evaluate.pathway import pathway_of, pathway_section
from nextbest.training.evaluate.risk_sections import risk_sections, validation_sections
from nextbest.training.evaluate.sections import advice_sections, diagnosis_sections
from nextbest.training.run import Sources, fit, train

_FEWEST_ROWS_PER_FOLD = 10


def run(
    subject: Spec | Model,
    home: Path,
    test: Path | None,
    protocol: Protocol,
    folds: int,
    error_costs: Sequence[float],
    progress: Callable[[str], None],
    jobs: int,
) -> tuple[dict[str, str], list[Table]]:
    """Evaluate a trained model as it is served, or else a spec, for all that it answers.

    The spec's paths are relative to `home`. `test` is a table of held-out rows; without it, the
    spec's own table is split, in half for advice and into `folds` for diagnosis.

    Returns the text of each file to write, by file name, and the tables to print.
    """
    spec = subject.manifest.spec if isinstance(subject, Model) else subject
    model, data, held_out = _model_and_rows(subject, spec, home, test, progress)
    files: dict[str, str] = {}
    parts: dict[str, list[Section]] = {}
    measured, version = held_out or data, model.version if model else None
    if model and spec.has_pretest:
        pathway = pathway_of(spec.name, model.interviewer)
        files["pathway.json"] = pathway.model_dump_json(indent=1)
        parts["pathway"] = [pathway_section(pathway)]
    if spec.recommend and measured:
        training, rows, adviser = data, measured, model
        if not held_out and spec.recommend.formula is None:
            training, rows = _stratified_splits(spec, measured, 2)[0]
        if training and adviser is None:
            adviser = fit(
                spec.model_copy(update={"diagnose": None}), training, Sources(home), progress
            )
        assert adviser
        advice = evaluate_advice(adviser, rows, protocol, progress, jobs)
        files["recommend.json"] = advice.model_dump_json(indent=1)
        parts["risk"] = risk_sections(advice)
        parts["recommend"], measured = advice_sections(advice), rows
    if spec.diagnose and (whole := held_out or data):
        splits = [(data or whole, whole)] if held_out else _stratified_splits(spec, whole, folds)
        by = protocol.by or [f.name for f in whole.schema if f.is_sex_or_age]
        diagnosis = evaluate_diagnosis(spec, splits, error_costs, progress, jobs, by, model)
        files["diagnose.json"] = diagnosis.model_dump_json(indent=1)
        parts["diagnose"] = diagnosis_sections(diagnosis, spec.target.label)
        if diagnosis.validation and not spec.recommend:
            note = (
                f'The risk is the chance of "{diagnosis.risk_of}", given all of a row\'s findings.'
            )
            parts = {
                "risk": validation_sections(diagnosis.validation, diagnosis.calibration, [note])
            } | parts

    about = About(spec, version, measured, is_split=held_out is None and measured is not data)
    is_training = model and held_out and _is_training_table(model, held_out)
    first = [about.section(is_training=bool(is_training))]
    sections = first + [s for each in parts.values() for s in each] + about.appendix()
    files |= {f"{name}.svg": each[0].svg for name, each in parts.items() if each and each[0].svg}
    files["report.html"] = page(spec.heading, sections)
    return files, [section.table for section in sections if section.table and section.is_printed]


def _model_and_rows(
    subject: Spec | Model,
    spec: Spec,
    home: Path,
    test: Path | None,
    progress: Callable[[str], None],
) -> tuple[Model | None, Dataset | None, Dataset | None]:
    """The model if it needs no training here, the spec's table if it does, and the test rows."""
    has_formula = spec.recommend and spec.recommend.formula is not None and not spec.diagnose
    if isinstance(subject, Spec) and not (spec.has_pretest or (has_formula and not spec.data)):
        if spec.recommend and spec.recommend.estimator and not test:
            raise SpecError(
                "recommend.estimator may have seen the whole table; name other rows with --test"
            )
        data = read_dataset(spec, home)
        return None, data, read_more_rows(spec, test, data) if test else None
    model = subject if isinstance(subject, Model) else train(spec, Sources(home), progress)
    if spec.has_pretest:
        rows = _rows_with_a_pretest_chance(spec, model, test, progress) if test else None
        return model, None, rows
    if test is None:
        raise SpecError("this is measured on rows that it never saw; name a table with --test")
    like = Dataset.without_rows(model.schema, model.manifest.classes)
    return model, None, read_more_rows(spec, test, like)


def _is_training_table(model: Model, data: Dataset) -> bool:
    """A model keeps no rows, so this goes by its counts and its features' ranges."""
    facts = model.manifest.training
    counts = np.bincount(data.labels, minlength=len(data.classes)).tolist()
    ranges = [
        (f.training_min, f.training_max) == (np.fmin.reduce(column), np.fmax.reduce(column))
        for f, column in zip(model.schema, data.rows.T, strict=True)
        if f.training_min is not None
    ]
    spreads = model.fitted.spreads if model.manifest.spec.recommend else None
    is_spread_alike = spreads is None or np.allclose(spreads, data.imputed_rows().std(axis=0))
    return counts == list(facts.class_counts.values()) and all(ranges) and is_spread_alike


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
    data = read_more_rows(spec, test, Dataset.without_rows(schema, classes))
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
