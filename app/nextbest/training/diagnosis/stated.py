"""Checking the published figures that a spec states, and using them in place of a table's.

A feature with a `likelihood` is independent of the others given the class. So each of its answers
multiplies the odds by the same ratio whatever else is known, and under either policy.
"""

from dataclasses import replace

import numpy as np

from nextbest.arrays import Floats, frozen
from nextbest.diagnose.class_model import LatentClassModel
from nextbest.diagnose.published import ROUNDING, Pretest, stated_likelihoods
from nextbest.errors import SpecError
from nextbest.spec.model_toml import DiagnoseSpec
from nextbest.spec.rules import RuleSet
from nextbest.spec.schema import Schema
from nextbest.training.data.dataset import Dataset

_PATIENTS_TRIED = 20_000
_FARTHEST_TRIED = 1e4  # It stands in for a limit that a feature lacks.


def check_stated(data: Dataset) -> None:
    """A table's model keeps some doubt whatever the findings, so it cannot hold a certainty."""
    for column, table in stated_likelihoods(data.schema, data.classes).items():
        if table.min() == 0:
            key = f"features.{data.schema[column].name}.likelihood"
            raise SpecError(f"{key}: beside a table, each chance must be above 0 and below 1")


def check_pretest(schema: Schema, settings: DiagnoseSpec, rules: RuleSet) -> None:
    """Raises SpecError if the formulas leave 0 to 1 for some patient whom the rules allow.

    Interval arithmetic would refuse sound formulas, such as exp(x) / (1 + exp(x)). So patients are
    tried, at the features' limits and between them. A request is checked again.
    """
    pretest, rows = Pretest(schema, settings), _made_up_patients(schema)
    chances = pretest.of_rows(rows)
    is_bad = ~np.all(chances >= -ROUNDING, axis=1) & rules.speak_for(rows)
    is_limited = all(np.abs(schema.bounds[:, c]).max() <= _FARTHEST_TRIED for c in pretest.columns)
    if not is_limited and np.isfinite(chances).any():  # Far out, even a sound formula overflows.
        is_bad &= ~np.isnan(chances).any(axis=1)
    if not is_bad.any():
        return
    row, stated = rows[is_bad.argmax()], chances[is_bad.argmax(), :-1]
    values = [f"{schema[c].name} = {schema[c].decode(row[c])}" for c in sorted(pretest.columns)]
    where = f" at {', '.join(values)}; mend it, or set their min and max" if values else ""
    for name, chance in zip(settings.classes or [], stated.tolist(), strict=False):
        if not -ROUNDING <= chance <= 1 + ROUNDING:
            found = "is undefined" if np.isnan(chance) else f"is {chance:.3g}"
            raise SpecError(f"diagnose.pretest.{name}: must stay from 0 to 1, but {found}{where}")
    raise SpecError(f"diagnose.pretest: must add up to 1 at most, not {stated.sum():.3g}{where}")


def unread_features(schema: Schema, settings: DiagnoseSpec, rules: RuleSet) -> list[str]:
    """Those that count for nothing without a table, such as a test with no likelihood."""
    pretest = Pretest(schema, settings)
    read = pretest.columns | schema.derivation.sources({*pretest.tests, *rules.columns})
    return [f.name for c, f in enumerate(schema) if c not in read and f.role != "derived"]


def _made_up_patients(schema: Schema) -> Floats:
    """Shape (patients, features). Two in three numbers are at one of their limits."""
    rng, columns = np.random.default_rng(0), []
    for feature in schema:
        low, high = feature.bounds
        low = -_FARTHEST_TRIED + min(high, 0) if feature.min is None else low
        high = _FARTHEST_TRIED + max(low, 0) if feature.max is None else high
        numbers = low + (high - low) * np.clip(rng.uniform(-1, 2, _PATIENTS_TRIED), 0, 1)
        if feature.levels:
            numbers = rng.choice(feature.levels, _PATIENTS_TRIED)
        columns.append(numbers.round() if feature.type == "integer" else numbers)
    return schema.derivation.fill(np.column_stack(columns))


def without_stated(data: Dataset) -> Dataset:
    """Their cells are emptied, so that the table's bias reaches no other feature through them."""
    is_stated = [feature.likelihood is not None for feature in data.schema]
    return replace(data, rows=np.where(is_stated, np.nan, data.rows)) if any(is_stated) else data


def with_stated(model: LatentClassModel, data: Dataset) -> LatentClassModel:
    likelihood, first = model.likelihood.copy(), model.bins.first_answer
    for column, table in stated_likelihoods(data.schema, data.classes).items():
        by_component = np.repeat(table, np.diff(model.first_component), axis=1)
        likelihood[first[column] : first[column + 1]] = by_component
    return replace(model, likelihood=frozen(likelihood))
