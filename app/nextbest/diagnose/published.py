"""A class model from published figures: a pre-test formula, and each test's likelihood.

The tests are independent given the class. The findings that the formula reads tell nothing more.
"""

from collections.abc import Mapping

import numpy as np

from nextbest.api import Faults
from nextbest.arrays import Floats, frozen
from nextbest.diagnose.class_model import NEVER, Bins, LatentClassModel
from nextbest.diagnose.costs import local_prior
from nextbest.errors import SpecError, listed, quoted
from nextbest.spec.formula_parser import parse
from nextbest.spec.model_toml import DiagnoseSpec
from nextbest.spec.programs import Program
from nextbest.spec.schema import Schema
from nextbest.spec.values import Choices

ROUNDING = 1e-9
Chances = tuple[float, ...]
"""One for each class."""


def stated_likelihoods(schema: Schema, classes: list[str]) -> dict[int, Floats]:
    """By column, (answers, classes). Raises SpecError unless each class is named once."""
    tables, choices = {}, Choices(classes)
    for column, feature in enumerate(schema):
        if feature.likelihood is None:
            continue
        by_class = {choices.find(name): each for name, each in feature.likelihood.items()}
        if len(by_class) < len(feature.likelihood) or set(by_class) != {*range(len(classes))}:
            raise SpecError(
                f"features.{feature.name}.likelihood: must name each class once: {listed(classes)}"
            )
        chances = np.array([by_class[label] for label in range(len(classes))]).T
        table = np.array([1 - chances, chances]) if feature.type == "boolean" else chances
        tables[column] = table / table.sum(axis=0)
    return tables


def stated_class_model(schema: Schema, settings: DiagnoseSpec) -> LatentClassModel:
    """Its prior is the spec's `prevalence`, until a patient's pre-test chances take its place."""
    classes = settings.classes or []
    bins = Bins.from_cuts([np.array(feature.levels[:-1]) for feature in schema])
    tables = stated_likelihoods(schema, classes)
    likelihood = np.vstack(
        [
            tables.get(column, np.full((count, len(classes)), 1 / count))
            for column, count in enumerate(bins.answer_counts)
        ]
    )
    even = np.full(len(classes), 1 / len(classes))
    prior = local_prior(settings.prevalence or {}, classes, even, Faults())
    components = frozen(np.arange(len(classes) + 1))
    return LatentClassModel(bins, components, prior, frozen(np.maximum(likelihood, NEVER)))


class Pretest:
    """Each class's chance before any test. It raises SpecError for formulas that do not fit."""

    def __init__(self, schema: Schema, settings: DiagnoseSpec) -> None:
        self._schema, features = schema, {feature.name: feature for feature in schema}
        texts = settings.pretest or {}
        formulas = [
            parse(texts[name], f"diagnose.pretest.{name}", features, is_condition=False)
            for name in (settings.classes or [])[:-1]
        ]
        self._program = Program([formula.root for formula in formulas])
        read = {column for formula in formulas for column in formula.columns}
        self.columns = schema.derivation.sources(read)
        """The findings that it rests on, in the end."""
        self.tests = [column for column, feature in enumerate(schema) if feature.likelihood]
        """The findings that have a likelihood. No other is worth a price for its own sake."""
        for column in (self.columns | read).intersection(self.tests):
            raise SpecError(
                f"features.{schema[column].name}.likelihood: diagnose.pretest reads "
                f"{quoted(schema[column].name)} too, so it would count twice; keep one"
            )

    def of_rows(self, rows: Floats) -> Floats:
        """From (rows, features) to (rows, classes). A bad formula gives chances below 0, or NaN."""
        stated = self._program(rows)
        return np.column_stack([stated, 1 - stated.sum(axis=1)])

    def given(self, known: Mapping[int, float], odds: Floats | float = 1) -> Chances | None:
        """The chances, each multiplied by its `odds` and then scaled to add up to 1.

        `known` is by column, and holds the derived values too. None means that the chances depend
        on a finding that it lacks, or that the formulas give none for these findings.
        """
        low, high = self._schema.bounds.copy()
        low[list(known)] = high[list(known)] = list(known.values())
        if not self.columns <= known.keys():
            self._schema.derivation.fill_bounds(low, high)
            least, most = self._program.bounds(low, high).T
            if np.any(least != most):
                return None
        chances = self.of_rows(low[None])[0] * odds
        if not chances.min() >= -ROUNDING:
            return None
        return tuple(np.maximum(chances / chances.sum(), NEVER).tolist())
