"""What an evaluation of advice finds, as it is written to recommend.json."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from nextbest.api import Value
from nextbest.arrays import Floats
from nextbest.plan.replies import Support
from nextbest.store.manifest import Arms, MeanEffect, RiskQuality
from nextbest.training.evaluate.subgroups import Subgroup
from nextbest.training.evaluate.validation import CalibrationBin, Validation


class Band(BaseModel):
    """The mean of the people's risks, with their 5th and 95th percentiles."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, risks: Sequence[float], weights: Floats) -> "Band":
        low, high = np.quantile(risks, [0.05, 0.95])
        return cls(mean=float(np.average(risks, weights=weights)), low=low, high=high)


class BudgetResult(BaseModel):
    """One solver's plans at one budget, summarised over the people.

    A claimed risk comes from the model that made the plan. A judged risk comes from an independent
    model, fitted on other held-out rows.
    """

    solver: str
    budget: float
    benefit: float | None
    """The mean estimate. A figure that is null has its reason in `not_estimated`."""
    excludes_zero: float | None
    """Among plans with changes, the share whose benefit has an interval above zero."""
    judged_drops: dict[str, float]
    """By the judge's family. The other judged figures are the forest's."""
    claimed_before: Band
    claimed_after: Band
    judged_before: Band
    judged_after: Band
    changes: float
    """The mean number of changes and actions in a plan."""

    @property
    def claimed_drop(self) -> float:
        return self.claimed_before.mean - self.claimed_after.mean


class OutcomeChances(BaseModel):
    label: str
    before: float
    after: float


class Outlook(BaseModel):
    """Means over held-out people's plans at the default budget. No table can check them."""

    people: int
    benefit: float | None
    number_needed_to_treat: int | None
    """Among those whose plan has a step."""
    years_gained: float
    outcomes: dict[str, OutcomeChances]


class Curve(BaseModel):
    """The shift of an indirect feature, the `output`, as a direct one leaves its first value."""

    feature: str
    output: str
    values: list[Value]
    effects: list[float]


class RiskCurve(BaseModel):
    """The mean risk of some held-out people, if each had one of `values`."""

    feature: str
    label: str
    values: list[Value]
    risks: list[float]


class Treatment(BaseModel):
    """An action whose effect was learned. `effect` and `arms` are of the training rows."""

    label: str
    randomised: bool
    effect: MeanEffect
    arms: Arms
    in_these_rows: MeanEffect | None = None


class AdviceEvaluation(BaseModel):
    """For a formula, only the risk is measured, and no plan is judged."""

    model: str
    indirect: str = "anchored"
    training_rows: int = 0
    held_out_rows: int
    rows_without_a_risk: int = 0
    """Those that the model refuses or does not speak for. They are in no figure."""
    people: int = 0
    among: Literal["everyone", "those with the outcome"] = "everyone"
    """Whom the `people` were drawn from. It holds for `results` and `one_person`."""
    not_estimated: dict[str, str] = {}
    takes_trials_as_given: bool = False
    """Whether the judges use the spec's actions or hazard ratios, which no table can check."""
    subgroups: dict[str, list[Subgroup]] = {}
    support: dict[str, Support] = {}
    results: list[BudgetResult] = []
    outlook: Outlook | None = None
    one_person: dict[str, list[float]] = {}
    """A typical person's change in each feature at each budget, in units of its scale."""
    risk: RiskQuality | None
    validation: Validation
    baseline_is_cross_validated: bool
    learned: dict[str, Treatment] = {}
    calibration: list[CalibrationBin]
    risk_curves: list[RiskCurve] = []
    indirect_r_squared: dict[str, float | None] = {}
    curves: list[Curve] = []
    """Those of additive effects that are not zero."""
