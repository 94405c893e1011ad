"""Fitting the parts that /diagnose needs: a class model for each policy, and its floors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from nextbest.api import Faults
from nextbest.arrays import Floats, Part
from nextbest.diagnose.costs import by_class, cost_matrix, local_prior
from nextbest.diagnose.familiarity import Familiarity
from nextbest.diagnose.messages import BeliefQuality, PolicyName, RecallFloor
from nextbest.diagnose.policy import PART_NAMES, Policy
from nextbest.diagnose.prices import exclusions, panel_columns
from nextbest.errors import RequestError, SpecError, quoted
from nextbest.spec.features import SIGNS
from nextbest.spec.model_toml import DiagnoseSpec, TargetSpec
from nextbest.spec.rules import RuleSet
from nextbest.spec.schema import Schema
from nextbest.training.data.dataset import Dataset
from nextbest.training.data.target import avoided_class
from nextbest.training.diagnosis.interviews import in_scope
from nextbest.training.diagnosis.recall import RecallSearch
from nextbest.training.diagnosis.selection import NAIVE_BAYES, Choice, choose
from nextbest.training.diagnosis.stated import check_stated
from nextbest.training.population import fit_familiarity

_FOLDS = 5
_FEWEST_ROWS_FOR_A_FLOOR = 10


def check_settings(settings: DiagnoseSpec, schema: Schema, classes: list[str]) -> None:
    """Raises SpecError, naming the key, for a setting that does not fit the features or classes."""
    panel_columns(settings.panels, schema)
    exclusions(settings, schema)
    with _as_spec_error() as faults:
        cost_matrix(settings.error_cost, classes, faults)
        by_class(dict.fromkeys(settings.advice, 0), classes, faults, "advice")
        local_prior(settings.prevalence or {}, classes, np.ones(len(classes)), faults, "prevalence")


class DiagnoseTrainer:
    """It checks the settings at once, so that a fault is named before any slow work."""

    def __init__(
        self,
        settings: DiagnoseSpec,
        data: Dataset,
        progress: Callable[[str], None],
        rules: RuleSet,
        target: TargetSpec,
    ) -> None:
        self._signs = tuple(SIGNS.get(feature.direction or "", 0) for feature in data.schema)
        if any(self._signs) and (len(data.classes) != 2 or target.avoid is None):
            raise SpecError("a feature's direction: needs two classes, and target.avoid")
        if any(self._signs) and avoided_class(target, data.classes) == 0:
            self._signs = tuple(-sign for sign in self._signs)
        self._settings, self._data, self._progress = settings, data, progress
        self._rules = rules
        check_settings(settings, data.schema, data.classes)
        check_stated(data)
        with _as_spec_error() as faults:
            self._error_cost = cost_matrix(settings.error_cost, data.classes, faults)
            self._floors = by_class(settings.min_recall, data.classes, faults, "min_recall")
            labels = data.labels[in_scope(rules, data.rows)]
            counts = np.bincount(labels, minlength=len(data.classes))
            for label in np.flatnonzero((counts < _FEWEST_ROWS_FOR_A_FLOOR) & (self._floors > 0)):
                detail = f"cannot be measured on {counts[label]} rows of this class"
                faults.add("min_recall", data.classes[label], detail=detail)

    def fit(self) -> tuple[dict[str, Part], BeliefQuality, dict[PolicyName, RecallFloor]]:
        """The parts to store, the quality of `auto`'s class model, and each policy's floor."""
        data = self._data
        self._progress(f"Binning {len(data.schema):,} features and counting their answers")
        auto = choose(data, self._progress, self._signs)
        choices: dict[PolicyName, Choice] = {"auto": auto.choice, "ifco": NAIVE_BAYES}
        models = {name: choice.fit(data) for name, choice in choices.items()}
        quality = auto.quality(models["auto"])
        self._progress(
            f"Chose the class model {quoted(quality.kind)}. Its cross-validated log loss is "
            f"{quality.log_loss}, and that of naive Bayes is {quality.log_loss_of_naive_bayes}"
        )
        parts = {PART_NAMES[name]: model.to_part() for name, model in models.items()}
        parts[Familiarity.part_name] = fit_familiarity(data).to_part()
        if not self._settings.min_recall:
            return parts, quality, {}
        return parts, quality, {name: self._floor(name, each) for name, each in choices.items()}

    def _floor(self, name: PolicyName, choice: Choice) -> RecallFloor:
        data, settings, folds = self._data, self._settings, []
        for training, held_out in data.folds(_FOLDS):
            class_model = choice.fit(training)
            policy = Policy.named(name, class_model, data.schema, settings, self._rules)
            folds.append((policy, held_out.subset(in_scope(self._rules, held_out.rows))))
        search = RecallSearch(folds, self._error_cost, settings.refer_cost)
        found = search.run(self._floors, lambda line: self._progress(f"{line}, for {name}"))
        for label in np.flatnonzero(self._floors > 0).tolist():
            self._report(name, found, data.classes[label], self._floors[label])
        return found

    def _report(self, policy: PolicyName, found: RecallFloor, name: str, floor: Floats) -> None:
        after, before = found.with_floor, found.without_floor
        if after.recall[name] < floor:
            message = (
                f"diagnose.min_recall: no error costs were found that give {quoted(name)} a recall "
                f"of {floor:.1%} under {policy}. Lower the floors, and check that a miss has a cost"
            )
            if policy == "auto":
                raise SpecError(message)
            self._progress(f"Warning: {message}")
            return
        self._progress(
            f"Under {policy}, a missed {quoted(name)} counts {found.miss_factors[name]:g} times. "
            f"Recall goes from {before.recall[name]:.1%} to {after.recall[name]:.1%}, specificity "
            f"from {before.specificity[name]:.1%} to {after.specificity[name]:.1%}, and the mean "
            f"spent from {before.spent:,.2f} to {after.spent:,.2f}"
        )
        if after.specificity[name] < 0.1:
            self._progress(f"Warning: to reach its floor, {policy} calls nearly everyone {name!r}")


@contextmanager
def _as_spec_error() -> Iterator[Faults]:
    faults = Faults()
    try:
        yield faults
        faults.raise_any()
    except RequestError as error:
        lines = (f"diagnose{f.pointer.replace('/', '.')}: {f.detail}" for f in error.faults)
        raise SpecError("\n".join(lines)) from None
