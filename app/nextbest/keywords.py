"""The keywords of `Model`'s methods, for type checkers and editors.

Each is a field of the matching request class, which validates it. docs/api.md explains them.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

from nextbest.diagnose.messages import PolicyName
from nextbest.plan.request import (
    ActionOverride,
    FeatureOverride,
    Imputation,
    IndirectMode,
    SolverName,
)
from nextbest.spec.model_toml import CostFunction

if TYPE_CHECKING:
    import pandas as pd

OnePerson: TypeAlias = "Mapping[str, Any] | pd.Series | pd.DataFrame"
ManyPeople: TypeAlias = "Sequence[Mapping[str, Any]] | pd.DataFrame"


class _ModelKeywords(TypedDict, total=False):
    model: str | None
    model_version: str | None
    subject: str | int | None


class PredictKeywords(_ModelKeywords, total=False):
    instance: OnePerson
    impute: Imputation
    explain: bool


class _PlanKeywords(_ModelKeywords, total=False):
    impute: Imputation
    unavailable: Sequence[str]
    cost_function: CostFunction | None
    solver: SolverName
    seed: int
    options: Mapping[str, Any]
    indirect: IndirectMode
    features: Mapping[str, FeatureOverride | Mapping[str, Any]]
    actions: Mapping[str, ActionOverride | Mapping[str, Any]]
    max_changes: int | None
    target_risk: float | None
    min_benefit: float | None
    max_alternatives: int
    time_limit: float


class TableKeywords(_PlanKeywords, total=False):
    budget: float | None


class RecommendKeywords(TableKeywords, total=False):
    instance: OnePerson


class FrontierKeywords(_PlanKeywords, total=False):
    instance: OnePerson
    budgets: Sequence[float]


class BatchKeywords(TableKeywords, total=False):
    instances: ManyPeople
    identifiers: Sequence[str]


class WorklistKeywords(BatchKeywords, total=False):
    capacity: int | None
    limits: Mapping[str, int]
    total_cost: float | None


class DiagnoseKeywords(_ModelKeywords, total=False):
    observed: OnePerson
    unavailable: Sequence[str]
    policy: PolicyName
    error_cost: float | Mapping[str, Mapping[str, float]] | None
    refer_cost: float | None
    prior: Mapping[str, float] | None
    budget_left: float | None
    prices: Mapping[str, float]
