"""A person's course, year by year: the years free of the outcome, and the other outcomes' chances.

The risk model gives a chance over the horizon, and not a rate. So it is asked about the person at
steps of one horizon, and each answer is spread over its years in the shape that the answers on
either side suggest. The first horizon thus has exactly the risk that the person is told.
"""

import math
from typing import NamedTuple

import numpy as np

from nextbest.arrays import Bools, Floats, frozen
from nextbest.compiled import compiled, lean
from nextbest.errors import Fault, RequestError, SpecError, quoted, suggestion
from nextbest.fitted.draws import QUANTILES, Imputer
from nextbest.fitted.evidence import DEVIATE
from nextbest.fitted.ratios import HazardRatios, credited_change
from nextbest.fitted.risk import RiskModel
from nextbest.spec.actions import ActionSet
from nextbest.spec.derived import Derivation
from nextbest.spec.formula_parser import parse
from nextbest.spec.formulas import Formula
from nextbest.spec.model_toml import LifetimeSpec, Outcome
from nextbest.spec.programs import Program
from nextbest.spec.schema import Schema

_MOST_YEARS = 150
_STEEPEST = 0.2  # In log rate a year. A steeper rise between two answers is a step, not a trend.
_SURE = 1 - 1e-12
_ROUNDS, _TOLERANCE = 50, 1e-7


class Course(NamedTuple):
    """One person's future without a plan."""

    today: Floats
    derivation: Derivation
    main: Floats
    """(years,): the main outcome's rate in each year from now."""
    others: Floats
    """(outcomes, years)."""


class Lifetime:
    """It raises SpecError, naming the key, for a table that does not fit the features."""

    def __init__(
        self,
        spec: LifetimeSpec,
        outcomes: dict[str, Outcome],
        schema: Schema,
        actions: ActionSet,
        model: RiskModel,
        imputer: Imputer,
    ) -> None:
        if spec.age not in schema.columns:
            hint = suggestion(spec.age, schema.columns)
            raise SpecError(f"lifetime.age: {quoted(spec.age)} is not a feature; {hint}")
        self._spec, self._schema, self._model = spec, schema, model
        self._age, self._step = schema.columns[spec.age], math.ceil(spec.horizon)
        if not (age := schema[self._age]).is_numeric or age.role != "fixed":
            raise SpecError(f"lifetime.age: {quoted(spec.age)} must be a fixed number of years")
        self.labels = {name: outcome.label or name for name, outcome in outcomes.items()}
        self._is_fatal = frozen(np.array([o.fatal for o in outcomes.values()], np.bool_))
        self._is_risk = frozen(np.array([o.rate is None for o in outcomes.values()], np.bool_))
        self._competes = self._is_fatal * float(spec.allows_for_death)
        formulas = [self._checked(name, outcome) for name, outcome in outcomes.items()]
        self._program = Program([formula.root for formula in formulas])

        # As for the main outcome, a ratio takes the place of a formula's own slope.
        sources = schema.derivation.sources
        self._slopes = np.zeros((len(outcomes), len(schema)), np.bool_)
        for slopes, name, formula in zip(self._slopes, outcomes, formulas, strict=True):
            held = sources([c for c, f in enumerate(schema) if name in (f.hazard_ratios or ())])
            slopes[list(sources(formula.columns) - held)] = True
        self._has_own = np.array(
            [name in (a.hazard_ratios or ()) for name in outcomes for a in actions.specs], np.bool_
        ).reshape(len(outcomes), len(actions))
        self._touches = np.zeros((len(actions), len(schema)), np.bool_)
        self._touches[:, actions.moved] = actions.touches

        # A model that was fitted to a table knows nothing of greater ages than the table's.
        is_fitted = age.training_max is not None and model.formula is None
        self._last_age = spec.freeze_at or (age.training_max if is_fitted else None) or math.inf
        self._growth = self._typical_growth(imputer) if self._last_age < math.inf else math.nan

    def course(self, row: Floats, derivation: Derivation, risk: float) -> Course:
        """Raises RequestError if an outcome has no rate for this person."""
        spec, age = self._spec, float(row[self._age])
        rows = self._aged(row, derivation)
        others = self._rates(rows)
        later = rows[self._step :: self._step]
        later = later[: max(int((min(self._last_age, spec.until) - age) // self._step), 0)]
        if derivation.formulas:
            later = later[np.logical_and.accumulate(~np.isnan(later).any(axis=1))]
        risks = np.array([risk, *(self._model.risk(later).tolist() if len(later) else ())])
        main = _yearly_rates(risks, spec.horizon, self._growth, self._competes @ others)
        return Course(row, derivation, main, others)

    def outlook(
        self, course: Course, after: Floats, taken: Bools, main: Floats, ratios: HazardRatios
    ) -> tuple[Floats, Floats]:
        """The years that a plan gains, with 80% limits, and for each other outcome its chance
        before and after the plan, with the limits of the latter.

        `main` is the plan's ratio for the main outcome, at its estimate and at its two limits.
        """
        today, others = course.today, course.others
        # An action's own ratio counts all that it does to that outcome through the features.
        counts = (after != today) > (self._has_own & taken) @ self._touches
        for outcome in set((counts & self._slopes).nonzero()[0].tolist()):
            row = np.where(counts[outcome] & self._slopes[outcome], after, today)
            others = others.copy()
            others[outcome] = self._rates(self._aged(row, course.derivation))[outcome]
        effect = frozen(today), frozen(after), counts, frozen(taken), ratios.limits, ratios.table
        spans = self._spec.until - today[self._age], self._spec.horizon
        return _outlook(
            course.main,
            main,
            course.others,
            _with_ratios(others, *effect, DEVIATE),
            self._is_fatal,
            *spans,
        )

    def _aged(self, row: Floats, derivation: Derivation) -> Floats:
        """(years, features): the person at the start of each year from now."""
        years = min(math.ceil(self._spec.until - row[self._age]), _MOST_YEARS)
        # The last answer's whole horizon is needed, though it may end after `until`.
        count = max(math.ceil(years / self._step), 1) * self._step
        rows = row[None].repeat(count, axis=0)
        rows[:, self._age] += np.arange(count)
        return derivation.fill(rows)

    def _rates(self, rows: Floats) -> Floats:
        """(outcomes, years). An outcome that the spec gives as a risk becomes a rate."""
        spec, values = self._spec, self._program(rows)
        counted = math.ceil(max(spec.until - rows[0, self._age], self._step))
        rates, impossible = _as_rates(values, self._is_risk, counted, spec.horizon)
        if impossible >= 0:
            name = quoted(list(self.labels)[impossible])
            raise RequestError([Fault("/instance", f"gives the outcome {name} no possible rate")])
        return rates

    def _checked(self, name: str, outcome: Outcome) -> Formula:
        """It is refused if, at some age, it is impossible whatever the other values are."""
        kind, schema = "risk" if outcome.rate is None else "rate", self._schema
        key, features = f"outcomes.{name}.{kind}", {feature.name: feature for feature in schema}
        formula = parse(str(getattr(outcome, kind)), key, features, is_condition=False)
        if not formula.columns and not np.isfinite(formula(schema.bounds)).all():
            raise SpecError(f"{key}: is not defined")
        last = self._spec.until - 1
        first = last if schema[self._age].min is None else max(schema.bounds[0, self._age], 0)
        for age in np.arange(first, last + 0.5):
            low, high = ends = schema.bounds.copy()
            ends[:, self._age] = age
            schema.derivation.fill_bounds(low, high)
            least, most = formula.bounds(low, high)
            if most < 0 or (kind == "risk" and least > 1):
                at = f" at age {age:g}" if formula.columns else ""
                raise SpecError(f"{key}: is {'negative' if most < 0 else 'above 1'}{at}")
        return formula

    def _typical_growth(self, imputer: Imputer) -> float:
        """How fast age alone raises the log rate: in a typical person, just before the last age.

        The person's own slope would not do. Equations often let a risk factor matter less with each
        year, and carried on, that would turn it into a protection.
        """
        schema, middle = self._schema, imputer.quantiles[:, QUANTILES // 2]
        rows = np.tile(
            np.where(np.isnan(middle), [f.encode(f.example) for f in schema], middle), (2, 1)
        )
        span = max(self._step, 10)
        rows[:, self._age] = self._last_age - span, self._last_age
        hazards = -np.log1p(-self._model.risk(schema.derivation.fill(rows)).clip(1e-12, _SURE))
        return float(np.clip(np.log(hazards[1] / hazards[0]) / span, 0, _STEEPEST))


@compiled
def _as_rates(values: Floats, is_risk: Bools, counted: int, horizon: float) -> tuple[Floats, int]:
    """From (years, outcomes) to rates, (outcomes, years), and an impossible outcome or else -1.

    A formula need not hold past the `counted` years, so its last value is kept there.
    """
    rates, step = np.empty((values.shape[1], len(values))), math.ceil(horizon)
    for k in range(len(rates)):
        for year in range(len(values)):
            rates[k, year] = value = values[min(year, counted - 1), k]
            if not 0 <= value <= (1 if is_risk[k] else 1e300):
                return rates, k
        if is_risk[k]:
            spread = _yearly_rates(
                rates[k, ::step].copy(), horizon, math.nan, np.zeros(len(values))
            )
            for year in range(len(values)):
                rates[k, year] = spread[year]
    return rates, -1


@compiled
def _yearly_rates(risks: Floats, horizon: float, growth: float, deaths: Floats) -> Floats:
    """A rate for each year of `deaths`, from the risks at steps of one horizon from now.

    Each risk is taken to allow for those deaths. After the last, the log rate rises by `growth`
    a year, or goes on as it was if that is NaN.
    """
    step, rates, count = math.ceil(horizon), np.zeros(len(deaths)), 1
    # A formula gives a risk of 1 where it is not defined, and that says nothing of the age.
    while count < min(len(risks), len(deaths) // step) and risks[count] < 1:
        count += 1
    slope = 0.0 if math.isnan(growth) else growth
    for block in range(count):
        first, last = max(block - 1, 0), min(block + 1, count - 1)
        if first < last and min(risks[first], risks[last]) > 0:
            rise = math.log(_hazard(risks[last]) / _hazard(risks[first]))
            slope = min(max(rise / ((last - first) * step), -_STEEPEST), _STEEPEST)
        own, wanted = rates[block * step : (block + 1) * step], _hazard(risks[block])
        for year in range(step):
            own[year] = wanted / horizon * math.exp(slope * (year - step / 2))
        for _ in range(_ROUNDS if wanted else 0):
            factor = wanted / _hazard(_chance(own, deaths[block * step :], horizon))
            for year in range(step):
                own[year] *= min(factor, 1e6)
            if abs(factor - 1) < _TOLERANCE:
                break
    for year in range(count * step, len(rates)):
        rates[year] = rates[year - 1] * math.exp(slope if math.isnan(growth) else growth)
    return rates


@compiled
def _with_ratios(
    rates: Floats,
    today: Floats,
    after: Floats,
    counts: Bools,
    taken: Bools,
    limits: Floats,
    table: Floats,
    deviate: float,
) -> Floats:
    """(3, outcomes, years): the rates after a plan, at the estimate and at its two limits."""
    found = np.empty((3, *rates.shape))
    for outcome in range(len(rates)):
        logs, variances = np.zeros(rates.shape[1]), np.zeros(rates.shape[1])
        for cause in range(table.shape[1]):
            log, error, years_to_full = table[1 + outcome, cause]
            amount = 0.0
            if cause >= len(today):
                amount = 1.0 * taken[cause - len(today)]
            elif counts[outcome, cause]:
                amount = credited_change(today[cause], after[cause], limits[cause])
            for year in range(len(logs) if amount and (log or error) else 0):
                share = amount * min((year + 0.5) / years_to_full, 1.0)
                logs[year] += share * log
                variances[year] += (share * error) ** 2
        ratio = margin = 1.0
        for year in range(len(logs)):
            if not year or logs[year] != logs[year - 1] or variances[year] != variances[year - 1]:
                ratio = math.exp(min(logs[year], 50.0))
                margin = math.exp(min(deviate * math.sqrt(variances[year]), 50.0))
            rate = found[0, outcome, year] = rates[outcome, year] * ratio
            found[1, outcome, year], found[2, outcome, year] = rate / margin, rate * margin
    return found


@compiled
def _outlook(
    main: Floats,
    ratios: Floats,
    before: Floats,
    after: Floats,
    is_fatal: Bools,
    years_left: float,
    horizon: float,
) -> tuple[Floats, Floats]:
    """The limits of the years take each outcome's uncertainty to be independent of the others'."""
    chances, rivals = np.empty((len(before), 4)), np.empty(len(main))
    for k in range(len(before)):
        _deaths(before, is_fatal, k, rivals)
        chances[k, 0] = _chance(before[k], rivals, horizon)
        _deaths(after[0], is_fatal, k, rivals)
        for limit in range(3):
            chances[k, 1 + limit] = _chance(after[limit, k], rivals, horizon)

    _deaths(before, is_fatal, -1, rivals)
    today = _years(main, 1.0, rivals, years_left)
    _deaths(after[0], is_fatal, -1, rivals)
    best = _years(main, ratios[0], rivals, years_left)
    below = (_years(main, ratios[1], rivals, years_left) - best) ** 2
    above = (_years(main, ratios[2], rivals, years_left) - best) ** 2
    for k in range(len(before)):
        for limit in range(1, 3 if is_fatal[k] and chances[k, 2] < chances[k, 3] else 1):
            _deaths(after[0], is_fatal, k, rivals)
            for year in range(len(main)):
                rivals[year] += after[limit, k, year]
            gap = (_years(main, ratios[0], rivals, years_left) - best) ** 2
            below, above = below + gap * (limit == 2), above + gap * (limit == 1)
    gain = best - today
    return np.array([gain, gain - math.sqrt(below), gain + math.sqrt(above)]), chances


@lean
def _deaths(rates: Floats, is_fatal: Bools, skipped: int, total: Floats) -> None:
    """Fill `total` with the yearly rate of all the fatal outcomes but one."""
    for year in range(len(total)):
        total[year] = 0.0
        for k in range(len(rates)):
            total[year] += rates[k, year] if is_fatal[k] and k != skipped else 0.0


@lean
def _chance(rates: Floats, rivals: Floats, span: float) -> float:
    """The chance of an event within `span` years, if a rival event may come first."""
    alive, chance = 1.0, 0.0
    for year in range(min(math.ceil(span), len(rates))):
        total = rates[year] + rivals[year]
        lost = -alive * math.expm1(-total * min(span - year, 1.0))
        chance += lost * rates[year] / max(total, 1e-300)
        alive -= lost
    return chance


@lean
def _years(rates: Floats, ratio: float, rivals: Floats, span: float) -> float:
    """The time within `span` years that is expected to pass before either event."""
    alive, years = 1.0, 0.0
    for year in range(min(math.ceil(span), len(rates))):
        total, length = ratio * rates[year] + rivals[year], min(span - year, 1.0)
        lost = -alive * math.expm1(-total * length)
        years += lost / total if total else alive * length
        alive -= lost
    return years


@lean
def _hazard(risk: float) -> float:
    return -math.log1p(-min(risk, _SURE))
