"""The paper's protocol (section 4.1.4): advice from one half, judged by models of the other."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from joblib import Parallel, delayed

from nextbest.api import Faults, Value
from nextbest.arrays import Bools, Floats, Ints
from nextbest.errors import EstimatorError, RequestError, TableError
from nextbest.fitted.parts import Fitted
from nextbest.model import Model
from nextbest.person import read_person
from nextbest.plan.many import Planners
from nextbest.plan.plans import frontier
from nextbest.plan.replies import Plan, parts_of
from nextbest.plan.request import BudgetedSettings, FrontierRequest, IndirectMode
from nextbest.training.advice import risk_curve, risk_quality
from nextbest.training.baseline import BASELINE, baseline_risks
from nextbest.training.data.dataset import Dataset
from nextbest.training.data.target import avoided_class
from nextbest.training.evaluate import intervals, subgroups
from nextbest.training.evaluate.advice_results import (
    AdviceEvaluation,
    Band,
    BudgetResult,
    Curve,
    OutcomeChances,
    Outlook,
    RiskCurve,
    Treatment,
)
from nextbest.training.evaluate.intervals import rate
from nextbest.training.evaluate.judges import FAMILIES, JUDGE_LEAF, Judges
from nextbest.training.evaluate.validation import Scored, calibration_bins, validate
from nextbest.training.treatments.effect import learn_effect

_TENTHS = _FEWEST_TO_JUDGE = 10
_MOST_CURVES_TRIED = 120
_ROWS_FOR_INDIRECT = 1000


@dataclass(frozen=True)
class Protocol:
    solvers: Sequence[str] = ("auto",)
    budgets: Sequence[float] = ()
    """If there are none, 15 budgets up to 2.5 times the spec's are used."""
    indirect: IndirectMode = "anchored"
    people: int = 300
    everyone: bool = True
    """If false, only those who had the outcome are advised, as in the paper."""
    judge_leaf: int = JUDGE_LEAF
    by: Sequence[str] = ()
    """The columns whose subgroups are measured apart."""


@dataclass(frozen=True)
class Judged:
    plan: Plan
    risks: Floats
    """(families, 2): each judge's risk before and after the plan."""


def evaluate_advice(
    model: Model,
    table: Dataset,
    protocol: Protocol,
    progress: Callable[[str], None],
    jobs: int = -1,
) -> AdviceEvaluation:
    """Measure the risks and the plans that `model` serves for `table`.

    A formula's plans are not judged.
    """
    fitted = model.fitted
    avoid = avoided_class(fitted.spec.target, table.classes)
    progress(f"Predicting for {len(table.rows):,} rows")
    held_out, risks = served(fitted, table.untreated())
    scored = Scored(held_out.labels == avoid, risks, held_out.row_weights, held_out.persons)
    stored, is_enough = model.part(BASELINE), len(risks) >= _FEWEST_TO_JUDGE
    baseline = baseline_risks(stored, held_out, avoid) if is_enough else None
    columns = protocol.by or [f.name for f in table.schema if f.is_sex_or_age]
    groups = {column: subgroups.groups_of([held_out], column) for column in columns}
    found = AdviceEvaluation(
        model=model.name,
        indirect=protocol.indirect,
        training_rows=model.manifest.training.rows,
        held_out_rows=len(held_out.rows),
        rows_without_a_risk=len(table.untreated().rows) - len(held_out.rows),
        subgroups=_subgroups(fitted, held_out, scored, groups, protocol),
        outlook=_outlook(fitted, held_out, protocol),
        risk=risk_quality(held_out, avoid, risks),
        validation=validate(scored, baseline),
        baseline_is_cross_validated=stored is None,
        learned=_learned(model, table, avoid),
        calibration=calibration_bins(scored),
        risk_curves=_risk_curves(fitted, held_out),
    )
    if fitted.settings.formula is not None:
        return found
    if len(held_out.rows) < _FEWEST_TO_JUDGE or len(set(held_out.labels)) < 2:
        raise TableError(
            f"judging advice needs at least {_FEWEST_TO_JUDGE} held-out rows, with both outcomes"
        )
    budgets = protocol.budgets or (fitted.settings.budget * np.arange(1, 16) / 6).round(6).tolist()
    people = np.flatnonzero(protocol.everyone | (held_out.labels == avoid))
    people = people[np.linspace(0, len(people) - 1, min(protocol.people, len(people))).astype(int)]
    tenth_of = held_out.persons[people] % _TENTHS
    tenths = sorted(set(tenth_of))

    progress(f"Advising {len(people)} people at {len(budgets)} budgets, and judging the plans")
    work = (
        delayed(_judge_tenth)(model, held_out, people[tenth_of == t], protocol, budgets)
        for t in tenths
    )
    by_row: dict[int, list[Judged]] = {}
    for done, judged in enumerate(Parallel(jobs, return_as="generator")(work), start=1):
        by_row |= judged
        progress(f"Judged {done} of {len(tenths)} parts")

    by_person, weights = list(by_row.values()), held_out.row_weights[list(by_row)]
    found.people = len(by_row)
    found.among = "everyone" if protocol.everyone else "those with the outcome"
    found.not_estimated, found.support = fitted.not_estimated(), model.manifest.quality.support
    found.takes_trials_as_given = bool(fitted.actions or fitted.ratios.exist)
    found.results = [_summary(plans, weights) for plans in zip(*by_person, strict=True)]
    found.one_person = _one_person(by_person, protocol.solvers[0], held_out)
    found.indirect_r_squared, found.curves = _indirect_r_squared(fitted, held_out), _curves(fitted)
    return found


def served(fitted: Fitted, table: Dataset) -> tuple[Dataset, Floats]:
    """The rows to which /predict, with `impute`, gives a risk, and those risks."""
    people = (read_person(fitted, _known(table, row), True, Faults()) for row in table.rows)
    risks = np.array([person and person.risk for person in people], np.float64)
    if np.isnan(risks).all():
        raise TableError("the model refuses every row, or says that it is out of scope")
    return table.subset(~np.isnan(risks)), risks[~np.isnan(risks)]


def _learned(model: Model, table: Dataset, avoid: int) -> dict[str, Treatment]:
    spec, quality, found = model.manifest.spec, model.manifest.quality, {}
    for name, learn in spec.learned.items():
        found[name] = Treatment(
            label=spec.actions[name].label or name,
            randomised=learn.randomised,
            effect=quality.learned[name],
            arms=quality.arms[name],
        )
        with suppress(TableError):  # These rows may be too few, where the training rows were not.
            found[name].in_these_rows = learn_effect(spec, name, table, avoid).mean
    return found


def _risk_curves(fitted: Fitted, data: Dataset) -> list[RiskCurve]:
    """The steepest first."""
    schema, curves = fitted.schema, []
    rows = np.where(np.isnan(data.rows), fitted.typical_person, data.rows)
    data = replace(data, rows=rows)
    for column in sorted(fitted.risk_reads)[:_MOST_CURVES_TRIED]:
        (values, risks), feature = risk_curve(fitted.risk_model, data, column), schema[column]
        if len(values) > 1:
            shown, means = list(map(feature.decode, values.tolist())), risks.mean(axis=1).tolist()
            curves.append(
                RiskCurve(feature=feature.name, label=feature.label, values=shown, risks=means)
            )
    return sorted(curves, key=lambda curve: -np.ptp(curve.risks))


def _known(data: Dataset, row: Floats) -> dict[str, Value]:
    return {f.name: f.decode(v) for f, v in zip(data.schema, row, strict=True) if not np.isnan(v)}


def _subgroups(
    fitted: Fitted,
    data: Dataset,
    scored: Scored,
    groups: dict[str, subgroups.Groups],
    protocol: Protocol,
) -> dict[str, list[subgroups.Subgroup]]:
    """The benefit is that of plans for up to `protocol.people` of each group, ill or not.

    A risk has no threshold at which a case is missed, so a miss is an outcome that had no plan.
    """
    happened, risks, weights, _ = scored
    planners = Planners(fitted, BudgetedSettings(impute=True, indirect=protocol.indirect))
    # With one order for all, the groups of several columns share most of their plans.
    order = np.random.default_rng(0).permutation(len(risks))

    @cache
    def advice(row: int) -> tuple[float, bool] | None:
        """The benefit, or NaN if it cannot be estimated, and whether the plan is empty."""
        ((plan, _),) = planners.plans([data.rows[row]], lambda each, _: _known(data, each))
        if plan is None or not plan.applies:
            return None
        return plan.benefit.estimate if plan.benefit else np.nan, not parts_of(plan)

    def sampled(rows: Bools) -> tuple[Floats, Floats]:
        """The advice, (people, 2), and the weights. A row that the model refuses is left out."""
        sample = order[rows[order]][: protocol.people].tolist()
        advised = [row for row in sample if advice(row) is not None]
        return np.array([*map(advice, advised)], float).reshape(-1, 2), weights[advised]

    def measured(name: str, rows: Bools) -> subgroups.Subgroup:
        found = subgroups.of_risks(name, *scored.only(rows))
        plans, their_weights = sampled(rows)
        found.benefit = intervals.mean(plans[:, 0], their_weights)
        plans, their_weights = sampled(rows & happened)
        found.no_plan_among_those_with_outcome = rate(plans[:, 1] > 0, their_weights)
        return found

    return {column: [measured(*each) for each in own.items()] for column, own in groups.items()}


def _outlook(fitted: Fitted, data: Dataset, protocol: Protocol) -> Outlook | None:
    if fitted.lifetime is None:
        return None
    sample, settings = (
        data.sample(protocol.people),
        BudgetedSettings(impute=True, indirect=protocol.indirect),
    )
    results = Planners(fitted, settings).plans(sample.rows, lambda row, _: _known(data, row))
    found = {row: plan for row, (plan, _) in enumerate(results) if plan and plan.years_gained}
    if not found:
        return None
    plans, weights = list(found.values()), sample.row_weights[list(found)]

    def mean(figures: Iterable[float]) -> float:
        return float(np.average(list(figures), weights=weights))

    benefit = mean(p.benefit.estimate if p.benefit else np.nan if parts_of(p) else 0 for p in plans)
    treated = mean(bool(parts_of(plan)) for plan in plans)
    return Outlook(
        people=len(plans),
        benefit=None if np.isnan(benefit) else benefit,
        number_needed_to_treat=math.ceil(treated / benefit) if benefit > 0 else None,
        years_gained=mean(p.years_gained.estimate for p in plans if p.years_gained),
        outcomes={
            each[0].outcome: OutcomeChances(
                label=each[0].label,
                before=mean(chance.before for chance in each),
                after=mean(chance.after for chance in each),
            )
            for each in zip(*(plan.outcomes or () for plan in plans), strict=True)
        },
    )


def _judge_tenth(
    model: Model,
    held_out: Dataset,
    people: Ints,
    protocol: Protocol,
    budgets: Sequence[float],
) -> dict[int, list[Judged]]:
    """Advise the held-out rows `people`, all of one tenth, and judge them by the other nine.

    A row that gets no figure is left out.
    """
    fitted = model.fitted
    others = held_out.subset(held_out.persons % _TENTHS != held_out.persons[people[0]] % _TENTHS)
    judges = Judges(others, fitted, protocol.judge_leaf)
    results, filled = {}, held_out.imputed_rows()
    for person in people.tolist():
        request = FrontierRequest(
            instance=_known(held_out, held_out.rows[person]),
            budgets=list(budgets),
            indirect=protocol.indirect,
            impute=True,
        )
        requests = (request.model_copy(update={"solver": name}) for name in protocol.solvers)
        try:
            plans = [p for each in requests for p in frontier(fitted, each, Faults()).plans]
        except EstimatorError:
            raise
        except RequestError as error:
            if any(not fault.pointer.startswith("/instance") for fault in error.faults):
                raise
            continue
        if not plans[0].applies:
            continue
        risks = judges.risks(filled[person], plans, protocol.indirect)
        # The person's own values are not needed again, and would fill the memory.
        plans = [plan.model_copy(update={"instance_after": {}, "effects": []}) for plan in plans]
        results[person] = list(map(Judged, plans, risks))
    return results


def _summary(judged: Sequence[Judged], weights: Floats) -> BudgetResult:
    """`weights` has one for each person."""
    plans = [each.plan for each in judged]
    before, after = np.array([each.risks for each in judged]).T
    drops, is_advised = before - after, np.array([bool(parts_of(plan)) for plan in plans])
    benefits = [plan.benefit for plan in plans]

    def mean(figures: Sequence[float | None], among: Bools | slice = slice(None)) -> float | None:
        """It is None unless they all have a figure, since a mean of the others would mislead."""
        values = np.array(figures, np.float64)[among]
        is_known = len(values) and not np.isnan(values).any()
        return float(np.average(values, weights=weights[among])) if is_known else None

    return BudgetResult(
        solver=plans[0].solver,
        budget=plans[0].budget,
        benefit=mean([b.estimate if b else None for b in benefits]),
        excludes_zero=mean([b.low > 0 if b else None for b in benefits], is_advised),
        judged_drops=dict(zip(FAMILIES, np.average(drops, 1, weights).tolist(), strict=True)),
        claimed_before=Band.of([plan.risk_before or 0 for plan in plans], weights),
        claimed_after=Band.of([plan.risk_after or 0 for plan in plans], weights),
        judged_before=Band.of(before[0].tolist(), weights),
        judged_after=Band.of(after[0].tolist(), weights),
        changes=float(np.average([len(parts_of(plan)) for plan in plans], weights=weights)),
    )


def _one_person(
    by_person: list[list[Judged]], solver: str, data: Dataset
) -> dict[str, list[float]]:
    """The changes of the person with the median drop, in units of each feature's scale."""
    curves = [[each.plan for each in judged if each.plan.solver == solver] for judged in by_person]
    curves.sort(key=lambda plans: sum(parts_of(plans[-1]).values()))
    plans = curves[len(curves) // 2] if curves else []
    moves: dict[str, list[float]] = {}
    for position, plan in enumerate(plans):
        for action in plan.actions:
            moves.setdefault(action.label, [0.0] * len(plans))[position] = 1.0
        for change in plan.changes:
            feature = data.schema[data.schema.columns[change.feature]]
            size = (feature.encode(change.after) - feature.encode(change.before)) / (
                feature.scale or 1
            )
            moves.setdefault(feature.label, [0.0] * len(plans))[position] = (
                1.0 if feature.type == "category" else size
            )
    return moves


def _indirect_r_squared(fitted: Fitted, held_out: Dataset) -> dict[str, float | None]:
    """The share of each indirect feature's variance that the effect model explains."""
    effects = fitted.effect_model
    sample = held_out.sample(_ROWS_FOR_INDIRECT)
    rows = sample.imputed_rows()
    expected = effects.expected(rows)
    scores: dict[str, float | None] = {}
    for position in np.argsort(effects.output_columns):
        column = effects.output_columns[position]
        measured = ~np.isnan(sample.rows[:, column])
        values = rows[measured, column]
        varies = len(np.unique(values)) > 1
        scores[fitted.schema[column].name] = (
            float(1 - np.mean((expected[measured, position] - values) ** 2) / values.var())
            if varies
            else None
        )
    return scores


def _curves(fitted: Fitted) -> list[Curve]:
    schema, outputs = fitted.schema, fitted.effect_model.output_columns
    return [
        Curve(
            feature=schema[column].name,
            output=schema[output].name,
            values=[schema[column].decode(value) for value in values.tolist()],
            effects=effects.tolist(),
        )
        for column, values, by_output in fitted.effect_model.curves()
        for output, effects in zip(outputs, by_output.T, strict=True)
        if effects.any()
    ]
