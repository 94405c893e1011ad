"""Evaluating /diagnose: accuracy against tests and money, for the policies and some baselines."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from joblib import Parallel, delayed
from pydantic import BaseModel
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from nextbest.api import Faults
from nextbest.arrays import Bools, Floats, Ints
from nextbest.diagnose.costs import cost_matrix, with_miss_factors, with_referral
from nextbest.diagnose.published import Pretest
from nextbest.model import Model
from nextbest.spec.model_toml import DiagnoseSpec, Panel, Spec, names_and_tags
from nextbest.spec.rules import RuleSet
from nextbest.spec.schema import Schema
from nextbest.training.baseline import BASELINE, baseline_risks
from nextbest.training.data.dataset import Dataset
from nextbest.training.data.target import avoided_class
from nextbest.training.diagnosis.interviews import Outcomes, in_scope, interview
from nextbest.training.evaluate.error_rates import ErrorRates, error_rates
from nextbest.training.evaluate.intervals import Rate, rate
from nextbest.training.evaluate.subgroups import Subgroup, groups_of, of_diagnoses, of_risks
from nextbest.training.evaluate.validation import (
    CalibrationBin,
    Scored,
    Validation,
    calibration_bins,
    validate,
)
from nextbest.training.forest import encode, one_hot_inputs
from nextbest.training.run import Sources, fit

Method = Literal["auto", "ifco", "tree", "forest", "logistic"]
_ERROR_COST_FACTORS = (0.01, 0.03, 0.1, 0.3, 1, 3)
"""The default error costs, as multiples of the spec's."""
_TREE_DEPTHS = (1, 2, 3, 4, 6, 8)


class Point(BaseModel):
    """How one method did at one error cost or tree depth. `tests` and `spent` are means."""

    method: Method
    error_cost: float | None
    depth: int | None
    accuracy: float
    recall: dict[str, float | None]
    tests: float
    spent: float
    calibration_error: float
    rates: dict[str, ErrorRates]
    referred: Rate | None


class DiagnosisEvaluation(BaseModel):
    """What is written to diagnose.json."""

    model: str
    rows: int
    splits: int
    error_cost: float
    """The spec's own, or the mean of its table."""
    points: list[Point]
    risk_of: str | None = None
    validation: Validation | None = None
    """With two classes: the chance of `risk_of`, given all of a row's findings."""
    calibration: list[CalibrationBin] = []
    pretest: dict[str, Subgroup] = {}
    """By class, its pre-test chances against what the rows show, if the spec has a formula."""
    subgroups: dict[str, list[Subgroup]] = {}
    """For `auto`, at the error cost that is nearest to the spec's."""


_Setting = tuple[Method, float | None, int | None]
"""A method, with its error cost if it is a policy, or its depth if it is a tree."""


def evaluate_diagnosis(
    spec: Spec,
    splits: Sequence[tuple[Dataset, Dataset]],
    error_costs: Sequence[float],
    progress: Callable[[str], None],
    jobs: int = -1,
    by: Sequence[str] = (),
    trained: Model | None = None,
) -> DiagnosisEvaluation:
    """Train on the first part of each split, diagnose the second, and pool the results.

    The policies run once for each of `error_costs`, or for a default sweep if it is empty. A spec's
    table of error costs is scaled so that its mean over all mistakes is that cost. A model that is
    already `trained` is taken as it is, with no baselines.
    """
    # Actions belong to [recommend], so they go with it, and so do the locks on them.
    actions = names_and_tags(spec.actions)
    rules = {
        name: rule.model_copy(update={"lock": [x for x in rule.lock if x not in actions]})
        for name, rule in spec.rules.items()
    }
    spec = spec.model_copy(
        update={"recommend": None, "actions": {}, "lifetime": None, "outcomes": {}, "rules": rules}
    )
    if not spec.has_pretest:
        scope = RuleSet(rules, splits[0][0].schema)
        splits = [(training, rest.subset(in_scope(scope, rest.rows))) for training, rest in splits]
    groups = {column: groups_of([held_out for _, held_out in splits], column) for column in by}
    work = Parallel(jobs if len(splits) > 1 else 1, return_as="generator")
    results, chances = [], []
    sought = (
        avoided_class(spec.target, splits[0][0].classes) if spec.target.avoid is not None else 1
    )
    progress(f"Training and interviewing, in {len(splits)} splits")
    for result, both in work(
        delayed(_one_split)(spec, *split, error_costs, trained, sought) for split in splits
    ):
        results.append(result)
        chances.append(both)
        progress(f"Finished split {len(results)} of {len(splits)}")
    labels = np.concatenate([held_out.labels for _, held_out in splits])
    weights = np.hstack(
        [np.ones(len(d.rows)) if d.weights is None else d.weights for _, d in splits]
    )
    classes = splits[0][0].classes
    points = [
        _point(key, Outcomes.joined(r[key] for r in results), labels, weights, classes)
        for key in results[0]
    ]
    assert spec.diagnose
    own = _mean_mistake(cost_matrix(spec.diagnose.error_cost, classes, Faults()))
    nearest = min((k for k in results[0] if k[0] == "auto"), key=lambda k: abs((k[1] or 0) - own))
    said, is_referred, confidence, *_ = Outcomes.joined(each[nearest] for each in results)

    def measured(name: str, rows: Bools) -> Subgroup:
        found = of_diagnoses(
            name, labels[rows], said[rows], confidence[rows], weights[rows], classes
        )
        found.referred = rate(is_referred[rows], weights[rows])
        return found

    evaluation = DiagnosisEvaluation(
        subgroups={column: [measured(*e) for e in each.items()] for column, each in groups.items()},
        pretest=_pretest_figures(spec.diagnose, splits[0][1]) if spec.has_pretest else {},
        model=spec.name,
        rows=len(labels),
        splits=len(splits),
        error_cost=own,
        points=points,
    )
    if len(classes) == 2 and not spec.has_pretest:
        risks, baseline = np.hstack(chances)
        people = [d.persons + k * len(labels) for k, (_, d) in enumerate(splits)]
        scored = Scored(labels == sought, risks, weights, np.concatenate(people))
        evaluation.risk_of = spec.target.label(classes[sought])
        evaluation.validation = validate(scored, baseline)
        evaluation.calibration = calibration_bins(scored)
    return evaluation


def _pretest_figures(settings: DiagnoseSpec, data: Dataset) -> dict[str, Subgroup]:
    chances = Pretest(data.schema, settings).of_rows(data.rows)
    return {
        name: of_risks(name, data.labels == c, chances[:, c], data.row_weights, data.persons)
        for c, name in enumerate(data.classes[:-1])
    }


def _mean_mistake(error_cost: Floats) -> float:
    return float(error_cost[~np.eye(len(error_cost), dtype=bool)].mean())


def calibration_error(confidence: Floats, is_right: Bools, weights: Floats | None = None) -> float:
    """The expected calibration error, over ten equally wide bins of confidence.

    `confidence` is the probability that was given to the predicted class. All arrays are (rows,).
    """
    bins = np.minimum(confidence * 10, 9).astype(int)
    shares = 1 / len(bins) if weights is None else weights / weights.sum()
    return float(np.abs(np.bincount(bins, shares * (confidence - is_right))).sum())


def _one_split(
    spec: Spec,
    training: Dataset,
    held_out: Dataset,
    error_costs: Sequence[float],
    trained: Model | None,
    sought: int,
) -> tuple[dict[_Setting, Outcomes], Floats]:
    """The interviews, and each row's chance of `sought` by the model and by the baseline."""
    model = trained or fit(spec, training, Sources(), lambda _: None)
    interviewer, chances = model.interviewer, np.zeros((2, len(held_out.rows)))
    if len(held_out.classes) == 2 and not spec.has_pretest:
        chances[0] = interviewer.probe(held_out.rows)["auto"][:, sought]
        chances[1] = baseline_risks(model.part(BASELINE), held_out, sought)
    matrix, settings = interviewer.error_cost, interviewer.settings
    typical = _mean_mistake(matrix)
    relative_cost = matrix / typical if typical else 1 - np.eye(len(matrix))
    error_costs = sorted(error_costs) or [f * (typical or 1000) for f in _ERROR_COST_FACTORS]
    results: dict[_Setting, Outcomes] = {}
    for name, policy in interviewer.policies.items():
        for cost in () if spec.has_pretest and name == "ifco" else error_costs:
            costs = with_miss_factors(cost * relative_cost, interviewer.miss_factors[name])
            results[name, cost, None] = interview(
                policy, interviewer.schema, held_out.rows, with_referral(costs, settings.refer_cost)
            )
    if trained:
        return results, chances
    # With a floor on recall, a baseline that lacked its factors would answer another question.
    costs = with_miss_factors(relative_cost, interviewer.miss_factors["auto"])
    baselines = Baselines(training, held_out, costs, settings.panels)
    for depth in _TREE_DEPTHS:
        results["tree", None, depth] = baselines.tree(depth)
    results["forest", None, None] = baselines.forest()
    results["logistic", None, None] = baselines.logistic()
    return results, chances


def _point(
    key: _Setting, outcomes: Outcomes, labels: Ints, weights: Floats, classes: list[str]
) -> Point:
    """Score the outcomes against the true `labels`, which with `weights` are (rows,)."""
    said, is_right, decided = outcomes.said, outcomes.said == labels, ~outcomes.is_referred

    def mean(values: Floats | Bools, among: Bools | int = 1) -> float:
        return float(np.average(values, weights=weights * among))

    return Point(
        method=key[0],
        error_cost=key[1],
        depth=key[2],
        accuracy=mean(is_right),
        recall={
            name: mean(is_right, labels == c) if c in labels else None
            for c, name in enumerate(classes)
        },
        tests=mean(outcomes.tests),
        spent=mean(outcomes.spent),
        calibration_error=calibration_error(outcomes.confidence, is_right, weights),
        rates={
            name: error_rates(labels[decided], said[decided], weights[decided], c)
            for c, name in enumerate(classes)
        },
        referred=rate(outcomes.is_referred, weights),
    )


class Baselines:
    """The ordinary classifiers that the policies are compared with, on one split.

    Like the policies, they name the class with the least expected error cost. `error_cost` has
    shape (classes, classes), and is indexed by the true class and then the predicted one.
    """

    def __init__(
        self, training: Dataset, held_out: Dataset, error_cost: Floats, panels: Mapping[str, Panel]
    ) -> None:
        self._training, self._error_cost, self._panels = training, error_cost, panels
        self._inputs = one_hot_inputs(training.schema)
        imputer = SimpleImputer(strategy="median", keep_empty_features=True).fit(training.rows)
        self._x_train, self._x_test = (
            encode(imputer.transform(part.rows), self._inputs) for part in (training, held_out)
        )

    def tree(self, depth: int) -> Outcomes:
        """A decision tree, which pays once for each feature on a row's path to its leaf."""
        tree = DecisionTreeClassifier(max_depth=depth, random_state=0)
        paths = self._fitted(tree).decision_path(self._x_test)
        asked = [
            dict.fromkeys(self._inputs[i].column for i in tree.tree_.feature[nodes] if i >= 0)
            for nodes in np.split(paths.indices, paths.indptr[1:-1])
        ]
        return self._outcomes(
            tree, [prices_paid(self._training.schema, c, self._panels) for c in asked]
        )

    def forest(self) -> Outcomes:
        """A random forest, which pays for every feature."""
        forest, schema = RandomForestClassifier(300, random_state=0), self._training.schema
        paid = prices_paid(schema, range(len(schema)), self._panels)
        return self._outcomes(self._fitted(forest), [paid] * len(self._x_test))

    def logistic(self) -> Outcomes:
        """Logistic regression, which pays for every feature."""
        scaler, schema = StandardScaler().fit(self._x_train), self._training.schema
        model = LogisticRegression(max_iter=1000)
        model.fit(scaler.transform(self._x_train), self._training.labels, self._training.weights)
        paid = prices_paid(schema, range(len(schema)), self._panels)
        return self._outcomes(make_pipeline(scaler, model), [paid] * len(self._x_test))

    def _fitted(self, estimator: Any) -> Any:
        return estimator.fit(self._x_train, self._training.labels, self._training.weights)

    def _outcomes(self, estimator: Any, paid: list[list[float]]) -> Outcomes:
        posteriors = np.zeros((len(self._x_test), len(self._error_cost)))
        posteriors[:, estimator.classes_] = estimator.predict_proba(self._x_test)
        predicted = (posteriors @ self._error_cost).argmin(axis=1)
        confidence = posteriors[np.arange(len(predicted)), predicted]
        tests, spent = np.array([(len(prices), sum(prices)) for prices in paid], float).T
        return Outcomes(predicted, np.zeros(len(paid), np.bool_), confidence, tests, spent)


def prices_paid(schema: Schema, columns: Iterable[int], panels: Mapping[str, Panel]) -> list[float]:
    """The price of each order, if these tests are done in this order. A panel is one order."""
    panel_of = {member: name for name, panel in panels.items() for member in panel.features}
    paid, opened = {}, set()
    for feature in (schema[column] for column in columns):
        if (name := panel_of.get(feature.name)) is not None:
            paid[name] = panels[name].price
        elif feature.price_in_group is not None and feature.group in opened:
            paid[feature.name] = feature.price_in_group
        else:
            paid[feature.name] = feature.price
        opened.add(feature.group)
    return list(paid.values())
