"""model.toml: its keys, and reading it."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from nextbest.api import Amount, Count, NotBoolean, Probability, Severity, Strict, complaints
from nextbest.errors import SpecError, listed, quoted, suggestion
from nextbest.spec.features import Bound, FeatureSpec, HazardRatio, Scalar, keyed_ratios, number_or
from nextbest.spec.values import identity, tidy

MAX_CLASSES = 200
NO_COLUMN = "(no column)"
"""The `target.column` of a model from published figures, unless its spec names one."""
CostFunction = Literal["quadratic", "linear"]
_CostTable = dict[str, dict[str, Amount]]
ErrorCost = Annotated[float | _CostTable, number_or(Amount, dict, _CostTable)]
_AmountOrFormula = Annotated[float | str, number_or(Amount, str, str)]
_Years = Annotated[float, Field(gt=0, le=150), NotBoolean]


class TargetSpec(Strict):
    column: str
    avoid: Scalar | None = None
    at_most: Bound | None = None
    at_least: Bound | None = None
    time: str | None = None
    time_unit: Literal["days", "weeks", "months", "years"] | None = None
    horizon: Annotated[Amount, Field(gt=0)] | None = None
    competing: list[Scalar] | None = None
    weight: str | None = None
    person: str | None = None
    missing: list[Scalar] | None = None
    labels: dict[str, str] = Field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        """The columns that describe the outcome, and so are no features."""
        return [
            name for name in (self.column, self.time, self.weight, self.person) if name is not None
        ]

    @property
    def condition(self) -> str | None:
        """For a target that is cut from a number, the condition in words: "grade at most 9"."""
        limits = {"at least": self.at_least, "at most": self.at_most}
        parts = [f"{words} {tidy(limit)}" for words, limit in limits.items() if limit is not None]
        return f"{self.column} {' and '.join(parts)}" if parts else None

    def label(self, value: object) -> str:
        """What people read for a class."""
        found = (text for key, text in self.labels.items() if identity(key) == identity(value))
        return next(found, str(value))

    def outcome(self, title: str | None) -> str:
        """The outcome to avoid, in words. A risk means nothing without its horizon."""
        by_when = f" by {self.time} {tidy(self.horizon)}" if self.horizon else ""
        if self.time_unit and self.horizon:
            by_when = f" within {tidy(self.horizon)} {self.time_unit}"
        if title:
            unit = re.search(r"day|week|month|year", (self.time_unit or self.time or "").lower())
            span = f"{tidy(self.horizon or 0)} {unit[0]}" if unit else None
            if span and span in title.lower().replace("-", " "):
                return title
            return title + (f", within {span}{'s' * (self.horizon != 1)}" if span else by_when)
        if self.competing:
            by_when += f", before {self.column} = {' or '.join(map(self.label, self.competing))}"
        if self.label(self.avoid) != str(self.avoid):
            return self.label(self.avoid) + by_when
        if self.condition is None:
            return f"{self.column} = {self.avoid}{by_when}"
        return "not " * (identity(self.avoid) != 1) + self.condition + by_when

    @model_validator(mode="after")
    def _limits_are_in_order(self) -> Self:
        if None not in (self.at_least, self.at_most) and (self.at_least or 0) > (self.at_most or 0):
            raise ValueError("at_least must not be above at_most")
        return self

    @model_validator(mode="after")
    def _follow_up_is_complete(self) -> Self:
        if (self.time is None) != (self.horizon is None):
            raise ValueError("time and horizon go together: a column, and a time in its units")
        if self.time is not None and self.avoid is None:
            raise ValueError("time needs avoid, the class that is the event")
        if len(set(self.columns)) < len(self.columns):
            raise ValueError("column, time, weight and person must name different columns")
        return self

    @model_validator(mode="after")
    def _competing_events_are_other_values(self) -> Self:
        if self.competing is not None and self.time is None:
            raise ValueError("competing needs time and horizon, since it says how follow-up ends")
        if self.competing and self.condition:
            raise ValueError("competing names classes, so it cannot go with at_most or at_least")
        if identity(self.avoid) in map(identity, self.competing or []):
            raise ValueError("competing names the other events, so it must not hold avoid")
        return self


class TableSpec(Strict):
    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    missing: list[Scalar] | None = None
    skip_rows: list[Count] | None = None


class RecommendSpec(Strict):
    budget: Amount = 2.0
    cost_function: CostFunction = "quadratic"
    interpretation: str = "association"
    max_changes: Count | None = None
    min_benefit: Probability = 0.0
    monotone: bool = False
    blend: bool = True
    default: bool = False
    formula: str | None = None
    estimator: str | None = None
    held_out: str | None = None
    effects: Literal["additive", "joint"] | None = None
    bandwidth: Annotated[float, Field(ge=1e-6, le=1e6), NotBoolean] | None = None
    forest: dict[str, Any] = Field(default_factory=dict)

    @property
    def is_joint(self) -> bool:
        return self.effects == "joint" or self.bandwidth is not None

    @model_validator(mode="before")
    @classmethod
    def _without_retired_keys(cls, keys: Any) -> Any:
        """Specs and models of formats 1 and 2 may hold `cross_check`, which does nothing."""
        return (
            {k: v for k, v in keys.items() if k != "cross_check"}
            if isinstance(keys, dict)
            else keys
        )

    @model_validator(mode="after")
    def _bandwidth_suits_the_effects(self) -> Self:
        if self.effects == "additive" and self.bandwidth is not None:
            raise ValueError('bandwidth is for effects = "joint"; remove one of the two')
        return self

    @model_validator(mode="after")
    def _one_source_of_risk(self) -> Self:
        own = [key for key in ("estimator", "formula") if getattr(self, key) is not None]
        if len(own) > 1:
            raise ValueError("estimator and formula are each a risk model; keep one")
        if own and (self.forest or self.monotone):
            key = "forest" if self.forest else "monotone"
            raise ValueError(f"{key} shapes a forest trained here, so it cannot go with {own[0]}")
        if self.held_out is not None and self.estimator is None:
            raise ValueError("held_out is for your own estimator; a forest trained here needs none")
        return self


class Panel(Strict):
    """One [diagnose.panels.NAME] table of model.toml: tests that are ordered as one."""

    label: str | None = None
    price: Amount
    features: list[str] = Field(min_length=1)


class DiagnoseSpec(Strict):
    error_cost: ErrorCost = 1000.0
    refer_cost: Amount | None = None
    min_recall: dict[str, Annotated[Probability, Field(gt=0)]] = Field(default_factory=dict)
    panels: dict[str, Panel] = Field(default_factory=dict)
    one_of: list[Annotated[list[str], Field(min_length=2)]] = Field([], max_length=31)
    not_after: dict[str, list[str]] = Field({}, max_length=31)
    advice: dict[str, str] = Field(default_factory=dict)
    classes: list[str] | None = Field(None, min_length=2, max_length=MAX_CLASSES)
    pretest: dict[str, str] | None = None
    prevalence: dict[str, Annotated[Probability, Field(gt=0, lt=1)]] | None = None
    currency: str | None = None
    default: bool = False

    @model_validator(mode="before")
    @classmethod
    def _with_plain_numbers(cls, keys: Any) -> Any:
        """A number is a formula too, and with two classes one prevalence is the first one's."""
        match keys:
            case {"classes": [str() as first, _], "prevalence": float() | int() as share}:
                keys = {**keys, "prevalence": {first: share}}
        match keys:
            case {"pretest": dict() as table}:
                texts = {k: str(v) if type(v) in (int, float) else v for k, v in table.items()}
                keys = {**keys, "pretest": texts}
        return keys

    @model_validator(mode="after")
    def _published_figures_are_complete(self) -> Self:
        if self.classes is None or self.pretest is None:
            if self.classes or self.pretest is not None or self.prevalence:
                raise ValueError("a model without a table needs both classes and pretest")
            return self
        if len(set(map(identity, self.classes))) < len(self.classes):
            raise ValueError("classes names a class twice")
        if self.pretest.keys() != set(self.classes[:-1]):
            raise ValueError(
                f"pretest needs a formula for every class but the last: {listed(self.classes[:-1])}"
            )
        if self.prevalence is not None and len(self.prevalence) < len(self.pretest):
            raise ValueError("prevalence may leave out one class at most")
        if self.min_recall:
            raise ValueError("min_recall is measured on a table; with pretest, raise error_cost")
        return self


class Rule(Strict):
    """One [rules.NAME] table of model.toml. `when` and `require` are formulas."""

    when: str | None = None
    lock: list[str] = Field(default_factory=list)
    require: str | None = None
    ask: list[str] = Field(default_factory=list)
    refuse: bool = False
    out_of_scope: bool = False
    replaces_plan: bool = False
    message: str | None = Field(None, min_length=1)
    severity: Severity = "warning"

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if self.refuse and self.out_of_scope:
            raise ValueError(
                "refuse is for values that cannot be true, and out_of_scope for true ones"
            )
        if (self.refuse or self.out_of_scope or self.replaces_plan) and not (
            self.message and (self.when or self.require)
        ):
            raise ValueError("needs a `when` that says whom it is for, and a message that says why")
        if not (self.lock or self.require or self.ask or self.message):
            raise ValueError("does nothing; give it a lock, a require, an ask or a message")
        return self


class Learn(Strict):
    """Where the table says who had an action: `value` in `column`, where others have `against`."""

    column: str
    value: Scalar
    against: Scalar
    randomised: bool = False

    @model_validator(mode="after")
    def _has_two_arms(self) -> Self:
        if identity(self.value) == identity(self.against):
            raise ValueError("value and against must be two different arms")
        return self


class Action(Strict):
    """One [actions.NAME] table of model.toml: something that a person does wholly or not at all."""

    label: str | None = None
    cost: _AmountOrFormula = 1.0
    when: str | None = None
    indicated_when: str | None = None
    group: str | None = None
    tags: list[str] = Field(default_factory=list)
    notice: str | None = Field(None, min_length=1)
    notice_when: str | None = None
    set: dict[str, Scalar] = Field(default_factory=dict)
    multiply: dict[str, Scalar] = Field(default_factory=dict)
    add: dict[str, Scalar] = Field(default_factory=dict)
    cap: dict[str, Amount] = Field(default_factory=dict)
    hazard_ratio: HazardRatio | None = None
    hazard_ratios: dict[str, HazardRatio] | None = None
    learn: Learn | None = None
    source: str | None = None

    @property
    def has_own_effect(self) -> bool:
        """Whether one ratio, stated or learned, counts all that it does to the risk."""
        return bool(self.hazard_ratio or self.learn)

    @property
    def moved(self) -> list[str]:
        return list(self.set | self.multiply | self.add)

    @model_validator(mode="after")
    def _has_a_clear_effect(self) -> Self:
        if not (self.moved or keyed_ratios(self) or self.indicated_when or self.learn):
            raise ValueError(
                "does nothing; give it a set, a multiply, an add, a hazard ratio, learn or "
                "indicated_when"
            )
        if self.learn and self.hazard_ratio:
            raise ValueError("learn and hazard_ratio each give its effect; keep one")
        for key in (key for key, ratio in keyed_ratios(self).items() if ratio.per is not None):
            raise ValueError(f"{key} takes no `per` here, since an action is all or nothing")
        if self.notice_when is not None and self.notice is None:
            raise ValueError("notice_when needs a notice")
        if not self.cap.keys() <= self.add.keys():
            raise ValueError("cap limits what `add` does, so its features must be in add")
        return self


def names_and_tags(actions: Mapping[str, Action]) -> dict[str, list[str]]:
    """The actions that each tag stands for, and then each action's name for itself."""
    found: dict[str, list[str]] = {}
    for name, action in actions.items():
        for tag in dict.fromkeys(action.tags):
            found.setdefault(tag, []).append(name)
    return found | {name: [name] for name in actions}


class LifetimeSpec(Strict):
    """The [lifetime] table of model.toml, with which a plan counts years and other outcomes."""

    age: str = "age"
    horizon: _Years
    until: _Years = 100.0
    freeze_at: _Years | None = None
    allows_for_death: bool = False


class Outcome(Strict):
    """One [outcomes.NAME] table of model.toml: a harm, or another cause of death."""

    label: str | None = None
    rate: _AmountOrFormula | None = None
    risk: _AmountOrFormula | None = None
    fatal: bool = False
    source: str | None = None

    @model_validator(mode="after")
    def _says_how_common_it_is(self) -> Self:
        if (self.rate is None) == (self.risk is None):
            raise ValueError("needs either a rate, for a year, or a risk, for the horizon")
        return self


class Spec(Strict):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=100)
    title: str | None = None
    limits: list[str] = Field(default_factory=list)
    data: str | None = None
    table: TableSpec = TableSpec()
    target: TargetSpec
    recommend: RecommendSpec | None = None
    diagnose: DiagnoseSpec | None = None
    features: dict[str, FeatureSpec] = Field(default_factory=dict)
    other_features: FeatureSpec | None = None
    rules: dict[str, Rule] = Field(default_factory=dict)
    actions: dict[str, Action] = Field(default_factory=dict)
    lifetime: LifetimeSpec | None = None
    outcomes: dict[str, Outcome] = Field(default_factory=dict)

    @property
    def heading(self) -> str:
        """Its title or else its name, with any horizon."""
        return self.target.outcome(self.title) if self.title else self.name

    @property
    def learned(self) -> dict[str, Learn]:
        """The actions whose effects come from the table."""
        return {name: action.learn for name, action in self.actions.items() if action.learn}

    @property
    def other_columns(self) -> list[str]:
        """The columns that training reads, and that are no features."""
        arms = (learn.column for learn in self.learned.values())
        return list(dict.fromkeys([*self.target.columns, *arms]))

    @property
    def has_pretest(self) -> bool:
        """Whether its diagnosis comes from published figures, and from no table."""
        return self.diagnose is not None and self.diagnose.pretest is not None

    @model_validator(mode="before")
    @classmethod
    def _a_formula_needs_no_target(cls, keys: Any) -> Any:
        match keys:
            case {"recommend": {"formula": str()}}:
                return {"target": {"column": "outcome", "avoid": True}, **keys}
            case {"diagnose": {"pretest": _} | {"classes": _}}:
                return {"target": {"column": NO_COLUMN}, **keys}
        return keys

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.recommend is None and self.diagnose is None:
            raise ValueError("add a [recommend] or a [diagnose] table, or the model serves nothing")
        for key in ("data", "recommend", "other_features") if self.has_pretest else ():
            if getattr(self, key) is not None:
                raise ValueError(f"{key} cannot go with diagnose.pretest, which needs no table")
        if self.recommend is not None and self.target.avoid is None:
            raise ValueError("[recommend] needs target.avoid, the class whose risk is lowered")
        if not self.features and self.other_features is None:
            raise ValueError("declare [features.NAME] tables, or [other_features]")
        for name in self.features.keys() & self.target.columns:
            part = "the target" if name == self.target.column else "in [target]"
            raise ValueError(f"features.{name} is {part}, so it is no feature")
        for key in ("actions", "lifetime"):
            if getattr(self, key) and self.recommend is None:
                raise ValueError(f"[{key}] is for plans, so add a [recommend] table")
        if self.outcomes and self.lifetime is None:
            raise ValueError("[outcomes] need [lifetime], whose horizon they are counted over")
        for key in ("hazard_ratio", "hazard_ratios", "fhir"):
            if getattr(self.other_features, key, None):
                raise ValueError(f"a {key} is for one feature, not for other_features")
        if self.other_features and self.other_features.role == "derived":
            raise ValueError("other_features are columns of the table, so they cannot be derived")
        return self

    @model_validator(mode="after")
    def _arms_fit_together(self) -> Self:
        for name, learn in self.learned.items():
            key, column = f"actions.{name}.learn", quoted(learn.column)
            if learn.column in (*self.features, *self.target.columns):
                raise ValueError(
                    f"{key}: {column} holds a treatment, so it is no feature or target"
                )
            for other, its in self.learned.items():
                if other == name or its.column != learn.column:
                    continue
                groups = {self.actions[each].group for each in (name, other)}
                if len(groups) > 1 or identity(its.against) != identity(learn.against):
                    raise ValueError(f"{key}: the arms of {column} need one `against` and `group`")
                if identity(its.value) == identity(learn.value):
                    raise ValueError(f"{key}: actions.{other} has the same arm")
        return self

    @model_validator(mode="after")
    def _ratios_suit_their_outcomes(self) -> Self:
        for table in ("features", "actions"):
            for name, owner in getattr(self, table).items():
                if owner.hazard_ratio and owner.hazard_ratio.years_to_full:
                    raise ValueError(
                        f"{table}.{name}.hazard_ratio.years_to_full: is only for other outcomes; "
                        "give the main one's ratio over the whole horizon"
                    )
                for outcome in (o for o in owner.hazard_ratios or () if o not in self.outcomes):
                    hint = f"; {suggestion(outcome, self.outcomes)}" if self.outcomes else ""
                    raise ValueError(
                        f"{table}.{name}.hazard_ratios.{outcome}: {quoted(outcome)} is not one of "
                        f"the [outcomes]{hint}"
                    )
        return self


def read_spec(path: Path, **recommend: str) -> Spec:
    """Read and check a model.toml. Keyword arguments override the keys of its [recommend] table."""
    try:
        keys = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SpecError(f"cannot read the spec {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SpecError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SpecError(f"{path} is not valid TOML: {error}") from None
    return checked_spec(keys, str(path), path.parent, **recommend)


def checked_spec(
    keys: Mapping[str, Any], source: str, home: Path = Path(), /, **recommend: str
) -> Spec:
    """Like `read_spec`, for keys that are already parsed. Messages call the spec `source`."""
    if recommend and isinstance(written := keys.get("recommend", {}), Mapping):
        keys = {**keys, "recommend": {**written, **recommend}}
    try:
        return Spec.model_validate(keys, context=home)
    except ValidationError as error:
        raise SpecError(f"{source}:\n{by_key(error)}") from None


def by_key(error: ValidationError, under: Sequence[str] = ()) -> str:
    """One line for each fault, led by its dotted key. `under` is put in front of every key."""
    lines = []
    for location, detail in complaints(error):
        key = ".".join(map(str, (*under, *location)))
        lines.append(f"  {key}: {detail}" if key else f"  {detail}")
    return "\n".join(lines)
