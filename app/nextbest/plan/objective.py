"""What a state is worth to one person, and how sure that is.

The benefit is a fixed multiple of the drop that the search maximises. So it never falls as the
budget grows, and no other plan for the same person has more of it. What rests on hazard ratios
is taken at its full size, with the uncertainty of the trials.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from nextbest.arrays import Bools, Floats, frozen
from nextbest.compiled import compiled
from nextbest.fitted.evidence import DEVIATE, TAIL, normal_draws
from nextbest.fitted.lifetime import Course
from nextbest.fitted.parts import Fitted
from nextbest.fitted.ratios import HazardRatios, SplitEffect, under_hazard_ratio
from nextbest.fitted.trees import TreeEnsemble
from nextbest.person import Person
from nextbest.plan.feasible import FeasibleSet
from nextbest.plan.replies import Basis, Benefit, OtherOutcome
from nextbest.plan.states import States, Transition

_ESTIMATE_LOW_HIGH = np.array([0, 1, -1]) * DEVIATE
# Someone with no risk still has plans, ranked by their hazard ratios. Any risk would rank them
# alike, and this one never reaches a reply.
STAND_IN = 0.5
_OUTCOME_FIELDS = tuple(OtherOutcome.model_fields)
_NEARLY_SURE = 1 - 1e-15


class Assessment(NamedTuple):
    """The figures of one finished plan."""

    risk: float
    hazard_ratio: float
    benefit: Benefit | None
    seen: Floats
    """The row that the risk model sees after the plan."""


class Objective:
    """The paper's g (3.4): the risk after a plan, with the other features following it."""

    def __init__(
        self, fitted: Fitted, person: Person, transition: Transition, ratios: HazardRatios
    ) -> None:
        self._fitted, self._ratios = fitted, ratios
        self._today, self._derivation = transition.today, transition.derivation
        self._model = None if person.risk is None else fitted.risk_model
        self.risk_today = STAND_IN if person.risk is None else person.risk
        if self._model and transition.today.tobytes() != person.instance.row.tobytes():
            self.risk_today = float(self._model.risk(transition.today[None])[0])

    def of_another(self, row: Floats, risk: float | None) -> Self:
        """The same for someone with the same choices. Hazard ratios must count all that they do."""
        own = object.__new__(type(self))
        own.__dict__ = {name: value for name, value in vars(self).items() if name != "_course"}
        own._today, own.risk_today = row, STAND_IN if risk is None else risk
        return own

    def by_ratios(self, risk: float, log_ratio: float, error: float) -> Assessment:
        """The figures of a plan that the risk model sees nothing of."""
        return Assessment(
            risk, math.exp(log_ratio), self._benefit(log_ratio, error, None), self._today
        )

    def of_many(self, states: States, todays: Floats, risks: Floats) -> Floats:
        """(3, plans): what `by_ratios` takes, given the row and the risk of each plan's owner."""
        _, logs, errors = self._ratios.split(
            states.counted, states.actions, todays, self._derivation
        )
        return np.array([under_hazard_ratio(risks, logs), logs, errors])

    def trees(self, feasible: FeasibleSet) -> TreeEnsemble | None:
        """The trees whose sum is the risk of every plan in the set, if there are such."""
        has_ratios = feasible.action_count or self._ratios.follow_changes
        return None if has_ratios or feasible.given or not self._model else self._model.trees

    def split(self, states: States) -> SplitEffect:
        if states.actions.shape[1] or self._ratios.follow_changes:
            return self._ratios.split(states.counted, states.actions, self._today, self._derivation)
        return SplitEffect(states.rows, *np.zeros((2, len(states.rows))))

    def risks(self, states: States) -> Floats:
        """The states must keep the rules, or at least leave no formula undefined."""
        seen, log_ratios, _ = self.split(states)
        return under_hazard_ratio(self.model_risks(seen), log_ratios)

    def model_risks(self, rows: Floats) -> Floats:
        """The risk model's own figure for each row. An undefined one gets the worst risk."""
        is_moved, is_undefined = _compare(frozen(rows), frozen(self._today))
        risks = np.where(is_undefined, 1.0, self.risk_today)
        if self._model and is_moved.all() and len(rows):
            return self._model.risk(rows)
        if self._model and is_moved.any():
            risks[is_moved] = self._model.risk(rows[is_moved])
        return risks

    def assess(self, states: States, count: int) -> tuple[list[Assessment], Floats]:
        """The figures of the first `count` states, and just the risks of the others."""
        seen, log_ratios, errors = self.split(states)
        own = self.model_risks(seen)
        if self._model and not self._model.trees:
            # An estimator's last digits depend on its batch, and must be those of /predict.
            for plan in np.flatnonzero(own[:count] != self.risk_today):
                own[plan] = self._model.risk(seen[plan : plan + 1])[0]
        risks = under_hazard_ratio(own, log_ratios)
        by_data = self._by_data(seen[:count], self.risk_today - own[:count])
        assessments = [
            Assessment(risk, math.exp(log), self._benefit(log, error, drops), row)
            for risk, log, error, drops, row in zip(
                risks.tolist(), log_ratios.tolist(), errors.tolist(), by_data, seen, strict=False
            )
        ]
        if self._fitted.learned and states.actions.shape[1]:
            is_observed = states.actions & self._ratios.is_observed
            rest = self.split(states._replace(actions=states.actions & ~is_observed)).log_ratios
            for at, each in enumerate(assessments):
                if each.benefit and is_observed[at].any():
                    each.benefit.basis = "mixed" if rest[at] else "data"
        return assessments, risks[count:]

    def outlook(self, row: Floats, taken: Bools, assessment: Assessment) -> dict[str, Any]:
        """The fields of a Plan that give its years and other outcomes. It leads to `row`.

        The plan acts on the main outcome for life as the one ratio that gives its benefit.
        """
        if not (self._model and (lifetime := self._fitted.lifetime)):
            return {}
        risk, benefit = self.risk_today, assessment.benefit
        drops = [risk - assessment.risk] * 3
        if benefit:
            drops = [benefit.estimate, benefit.low, benefit.high]
        main = [assessment.hazard_ratio] * 3
        if 0 < risk < 1:
            main = [math.log1p(-min(risk - d, _NEARLY_SURE)) / math.log1p(-risk) for d in drops]
        years, chances = lifetime.outlook(self._course, row, taken, np.array(main), self._ratios)
        estimate, low, high = years.tolist()
        if benefit is None and drops[0]:
            low = high = None
        outcomes = [
            dict(zip(_OUTCOME_FIELDS, (*names, *figures), strict=True))
            for names, figures in zip(lifetime.labels.items(), chances.tolist(), strict=True)
        ]
        return {
            "years_gained": {"estimate": estimate, "low": low, "high": high},
            "outcomes": outcomes,
        }

    @cached_property
    def _course(self) -> Course:
        assert self._fitted.lifetime
        return self._fitted.lifetime.course(self._today, self._derivation, self.risk_today)

    def _by_data(self, seen: Floats, claimed: Floats) -> list["_Drops | None"]:
        """For each plan, what the data say of the risk model's own drop, if it has one."""
        evidence = self._fitted.evidence
        if evidence is None or not claimed.any():
            return [_Drops(drop, None, False) if drop else None for drop in claimed.tolist()]
        estimates = np.minimum(evidence.share_that_holds * claimed, self.risk_today)
        drops = map(_Drops, estimates.tolist(), *evidence.drops(self._today, seen, estimates))
        return [each if drop else None for each, drop in zip(drops, claimed, strict=True)]

    def _benefit(self, log_ratio: float, error: float, drops: "_Drops | None") -> Benefit | None:
        """It is None if the plan rests on a slope that no data can check."""
        fitted, risk, uses_trials = self._fitted, self.risk_today, bool(log_ratio or error)

        def with_trials(own_drops: Floats, deviates: Floats) -> Floats:
            if not uses_trials:
                return own_drops
            after = np.minimum(np.maximum(risk - own_drops, 0), 1)
            return risk - under_hazard_ratio(after, log_ratio + error * deviates)

        if not self._model or not (uses_trials or fitted.evidence or fitted.rests_on_trials):
            return None
        basis: Basis = "trials" if uses_trials or not fitted.evidence else "data"
        if drops is None:
            # A sum of log ratios is normal, so the limits from trials alone need no draws.
            estimate, low, high = with_trials(np.zeros(3), _ESTIMATE_LOW_HIGH).tolist()
            return Benefit(estimate=estimate, low=low, high=high, basis=basis)
        if drops.draws is None:
            return None
        drawn = np.sort(with_trials(drops.draws, normal_draws(len(drops.draws))[2]))
        tail = int(TAIL * len(drawn))
        estimate, low = with_trials(np.array([drops.estimate]), np.zeros(1))[0], drawn[tail - 1]
        if drops.may_be_idle:  # Moving the draws must not hide that the changes may do nothing.
            low = min(low, with_trials(np.zeros(1), np.zeros(1))[0])
        return Benefit(
            estimate=estimate,
            low=min(max(low, risk - 1), estimate),
            high=min(max(drawn[-tail], estimate), risk),
            basis="mixed" if uses_trials else "data",
        )


@compiled
def _compare(rows: Floats, today: Floats) -> tuple[Bools, Bools]:
    """Which rows are defined and differ from today's, and which are undefined."""
    is_moved, is_undefined = np.zeros(len(rows), np.bool_), np.zeros(len(rows), np.bool_)
    for i in range(len(rows)):
        for column in range(len(today)):
            is_moved[i] |= rows[i, column] != today[column]
            is_undefined[i] |= np.isnan(rows[i, column])
        is_moved[i] &= not is_undefined[i]
    return is_moved, is_undefined


class _Drops(NamedTuple):
    estimate: float
    draws: Floats | None
    may_be_idle: bool
