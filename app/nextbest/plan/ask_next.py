"""Which missing value is most worth knowing, by how much it is expected to improve the plan.

A value can matter in two ways. It can open a change or an action that is held back without it, and
it can alter which of the open ones helps most. Solving a plan for every possible answer would be
far too slow, so each lever's gain is measured alone, for a few draws of the whole person. If gains
add up, the best plan is then a small knapsack problem.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from nextbest import interruption
from nextbest.arrays import Floats, Ints
from nextbest.fitted.parts import Fitted
from nextbest.fitted.ratios import under_hazard_ratio
from nextbest.person import Person
from nextbest.plan.choices import Choices
from nextbest.plan.problem import NEGLIGIBLE, Problem
from nextbest.plan.replies import Plan, ValueToAsk
from nextbest.plan.search.grid import make_grid
from nextbest.plan.states import States

_UNITS = 24  # The budget is counted in this many parts.
_STEPS_A_LEVER = 6
_MOVES_COMPARED = 12
_MOST_COUNTED = 6  # A limit of more changes than this seldom binds, and is ignored.
_MOST_COMPARED = 12
_MOST_STEPS = 80  # For all of one person's levers together.
_NUDGE = 1e-6
_LEAST_SHARE = 0.003  # Of the drop that is in reach. A smaller gain is not worth a question.
_NAMED = 3
_URGENT = "It could show a need for urgent care"


class _Moves(NamedTuple):
    """Single moves, each of one lever in one of several worlds. Every array is (moves,)."""

    world: Ints
    lever: Ints
    cost: Floats
    gain: Floats

    def curves(self, worlds: int, budget: float) -> dict[int, Floats]:
        """By lever, (worlds, 1 + _UNITS): the most that the lever gains for so many units."""
        units = np.ceil(_UNITS * self.cost / max(budget, 1e-300) - 1e-6)
        fits = units <= _UNITS
        levers, place = np.unique(self.lever[fits], return_inverse=True)
        table = np.zeros((len(levers), worlds, _UNITS + 1))
        np.maximum.at(table, (place, self.world[fits], units[fits].astype(int)), self.gain[fits])
        return dict(zip(levers.tolist(), np.maximum.accumulate(table, axis=2), strict=True))


class _Worth(NamedTuple):
    per_price: float
    gain: float
    reason: str


def values_to_ask(
    fitted: Fitted, person: Person, choices: Choices, problems: list[Problem], plans: list[Plan]
) -> list[list[ValueToAsk]]:
    """A list for each of `plans`, whose budgets rise. Scope and safety come before any gain.

    `problems` are for the last budget: the likeliest person's, and then those of whole draws.
    """
    if person.verdict.instead_of_a_plan:
        return [[] for _ in plans]
    instance, unavailable = person.instance, choices.settings.request.unavailable
    prices = _Prices(fitted, person)
    questions = _Questions(fitted, person, choices, problems, prices) if problems else None
    lists = []
    for plan in plans:
        ranked = questions.ranked(plan.budget) if questions else {}
        held = _holding_back(fitted, plan)
        scope = dict.fromkeys(person.decide_scope, "It decides whether this model applies.")
        if not ranked.keys() & person.needed or len(person.needed) < len(instance.imputed):
            scope |= dict.fromkeys(person.needed, "Without it, no risk can be given.")
        tiers = [
            scope,
            dict.fromkeys(person.verdict.may_be_urgent, f"{_URGENT}."),
            {c: reason for c, (reason, needs) in held.items() if needs.issubset(instance.assumed)},
            ranked,
            _deciding_what_is_due(choices, plan),
            dict.fromkeys(person.verdict.seldom_urgent, f"{_URGENT}, though that is unlikely."),
            {c: "It could change the advice." for c in instance.assumed if c in instance.imputed},
        ]
        reasons: dict[int, str] = {}
        for tier in tiers:
            # Within a tier, what is worth most for its price goes first.
            for column in (c for c in (*ranked, *tier) if c in tier):
                reasons.setdefault(column, tier[column])
        lists.append(
            [
                ValueToAsk(feature=f.name, label=f.label, price=prices.of([c]), reason=reason)
                for c, reason in reasons.items()
                if (f := fitted.schema[c]).name not in unavailable
            ]
        )
    return lists


def _holding_back(fitted: Fitted, plan: Plan) -> dict[int, tuple[str, set[int]]]:
    """By column, the reason to ask for it and all that is needed, if the plan says it waits."""
    found: dict[int, tuple[str, set[int]]] = {}
    waiting = (w for w in plan.warnings if w.code == "imputed_not_advised" and w.action)
    for warning in sorted(waiting, key=lambda warning: len(warning.features or ())):
        needs = {fitted.schema.columns[name] for name in warning.features or ()}
        label = fitted.levers.labels[fitted.levers.indices[str(warning.action)]]
        for column in sorted(needs):
            found.setdefault(column, (f'It decides whether "{label}" can be advised.', needs))
    return found


def _deciding_what_is_due(choices: Choices, plan: Plan) -> dict[int, str]:
    """The values on which an indicated action waits. It is due whatever it gains."""
    lever_set, offer, found = choices.lever_set, choices.offer, dict[int, str]()
    left = {each.action for each in plan.not_taken}
    for action, is_indicated in enumerate(offer.is_indicated):
        index, doubts = lever_set.first_action + action, offer.may_be_indicated.get(action, [])
        why = choices.closed.get(index)
        if lever_set.names[index] in left and (is_indicated or doubts) and (not why or why.needs):
            for column in sorted({*doubts, *(why.needs if why else ())}):
                found.setdefault(column, f'It decides whether "{lever_set.labels[index]}" is due.')
    return found


class _Prices:
    """What it costs to learn some values, where tests come in panels or share a draw."""

    def __init__(self, fitted: Fitted, person: Person) -> None:
        self._schema, gaps = fitted.schema, {*person.instance.imputed, *person.instance.assumed}
        panels = fitted.spec.diagnose.panels.values() if fitted.spec.diagnose else ()
        self._panels = {name: panel for panel in panels for name in panel.features}
        self._groups = {f.group for c, f in enumerate(fitted.schema) if f.group and c not in gaps}

    def of(self, columns: Collection[int]) -> float:
        total, groups, panels = 0.0, set(self._groups), []
        for feature in (self._schema[column] for column in sorted(columns)):
            if panel := self._panels.get(feature.name):
                total += panel.price * (panel not in panels)
                panels.append(panel)
            elif feature.group in groups:
                total += feature.price_in_group or 0.0
            else:
                total += feature.price
                groups |= {feature.group} if feature.group else set()
        return total


class _Questions:
    def __init__(
        self,
        fitted: Fitted,
        person: Person,
        choices: Choices,
        problems: list[Problem],
        prices: _Prices,
    ) -> None:
        self._prices = prices
        self._schema, self._levers, self._person = fitted.schema, fitted.levers, person
        self._closed, (likeliest, *drawn) = choices.closed, problems
        unavailable = {self._schema.columns[name] for name in choices.settings.request.unavailable}
        self._askable = [column for column in person.instance.imputed if column not in unavailable]
        self._worlds, self._moves = len(drawn), _moves_at_the_mean_risk(drawn)
        self._compared, self._variants = self._vary(likeliest)
        limit = choices.settings.max_changes
        self._limit = limit if limit is not None and limit <= _MOST_COUNTED else None

    def ranked(self, budget: float) -> dict[int, str]:
        """The columns that are likely to matter, best first, each with the reason."""
        interruption.check()
        curves = self._moves.curves(self._worlds, budget)
        in_reach = self._best(self._filled(self._empty(), curves)).mean()
        best: dict[int, _Worth] = {}
        for column, worth in (*self._by_opening(curves), *self._by_choosing(budget)):
            if worth.gain > max(_LEAST_SHARE * in_reach, NEGLIGIBLE):
                best[column] = max(worth, best.get(column, worth))
        return {c: best[c].reason for c in sorted(best, key=lambda c: -best[c].per_price)}

    def _by_opening(self, curves: dict[int, Floats]) -> Iterator[tuple[int, _Worth]]:
        """Where a lever needs several values, they share its gain by their prices."""
        closed, group = self._closed, self._levers.groups
        means = {i: c.mean(axis=0, keepdims=True) for i, c in curves.items() if i not in closed}
        held = {
            i: w.needs
            for i, w in closed.items()
            if w.reason == "unknown_value" and i in curves and curves[i].any()
        }

        @cache
        def without(levers: frozenset[int]) -> Floats:
            return self._filled(self._empty(), {i: means[i] for i in means if i not in levers})

        for needs in dict.fromkeys(n for n in held.values() if n.issubset(self._askable)):
            opened = {i: curves[i] for i in held if held[i] <= needs}
            groups = {group[i] for i in opened}
            rivals = {i: means[i] for i in means if group[i] in groups}
            after = self._best(self._filled(without(frozenset(rivals)), opened | rivals))
            gain = float(np.mean(after - self._best(without(frozenset()))))
            leading = max(opened, key=lambda i: (held[i] == needs, opened[i][:, -1].mean()))
            for column in needs:
                reason = self._opens(column, needs, leading, len(opened) > 1)
                if self._person.risk is not None:
                    reason += f" {_expected(gain)}"
                yield column, _Worth(gain / self._price(needs), gain, reason)

    def _opens(self, column: int, needs: Collection[int], lever: int, has_others: bool) -> str:
        labels = [self._schema[c].label for c in sorted(needs) if c != column]
        if len(labels) > _NAMED + 1:
            labels[_NAMED:] = [f"{len(labels) - _NAMED} more values"]
        if len(labels) > 1:
            labels[-2:] = [" and ".join(labels[-2:])]
        beside = f", together with {', '.join(labels)}" if labels else ""
        if self._levers.names[lever] == self._schema[column].name:
            return f"The plan can advise on it only once it is known{beside}."
        others = " and other steps" if has_others else ""
        return f'It decides whether "{self._levers.labels[lever]}"{others} can be advised{beside}.'

    def _vary(self, problem: Problem) -> tuple[list[int], _Moves | None]:
        """The likeliest person's best moves, and the unknown values on which the risk most depends.

        In world 0 nothing is changed. Then each of those values is set low, and then high.
        """
        instance, objective, today = (
            self._person.instance,
            problem.objective,
            problem.effects.unchanged,
        )
        if instance.draws is None or self._person.risk is None:
            return [], None
        moves, states = _single_moves(problem, 0)
        seen, log_ratios, _ = objective.split(states)
        ends = np.quantile(instance.draws, [0.15, 0.85], axis=0, method="nearest") - instance.row
        columns = [column for column in self._askable if ends[0, column] != ends[1, column]]
        # A hazard ratio scales with the risk, so other values do not change which one is best.
        if len(seen) < 2 or not columns or (seen == today).all():
            return [], None

        def risks_with_each_end(rows: Floats, logs: Floats) -> Floats:
            worlds = np.tile(rows, (len(columns), 2, 1, 1))
            for varied, column in zip(worlds, columns, strict=True):
                shifted = varied[:, :, column] + ends[:, column, None]
                varied[:, :, column] = np.clip(shifted, *self._schema.bounds[:, column])
            filled = instance.derivation.fill(worlds.reshape(-1, rows.shape[1]))
            risks = objective.model_risks(filled)
            return under_hazard_ratio(risks, np.tile(logs, 2 * len(columns))).reshape(-1, len(rows))

        if len(columns) > _MOST_COMPARED:
            spreads = np.ptp(risks_with_each_end(today[None], np.zeros(1)).reshape(-1, 2), 1)
            columns = [columns[at] for at in np.argsort(-spreads, kind="stable")[:_MOST_COMPARED]]
        # A move that does nothing for the likeliest person may do much for others.
        typical = np.bincount(self._moves.lever, self._moves.gain.clip(0), len(self._levers.names))
        promise = moves.gain + typical[moves.lever] / (_STEPS_A_LEVER * self._worlds)
        kept = np.argsort(-promise, kind="stable")[:_MOVES_COMPARED]
        risks = risks_with_each_end(np.vstack([today, seen[kept]]), np.append(0, log_ratios[kept]))
        gains = np.vstack([moves.gain[kept], risks[:, :1] - risks[:, 1:]])
        world, again = np.arange(len(gains)).repeat(len(kept)), np.tile(kept, len(gains))
        return columns, _Moves(world, moves.lever[again], moves.cost[again], gains.ravel())

    def _by_choosing(self, budget: float) -> Iterator[tuple[int, _Worth]]:
        """The best plan for each answer, against the plan that is made without it."""
        if (moves := self._variants) is None:
            return
        worlds = 1 + 2 * len(self._compared)

        def best(gains: Floats) -> Floats:
            curves = moves._replace(gain=gains).curves(worlds, budget)
            return np.broadcast_to(self._best(self._filled(self._empty(), curves)), worlds)

        # A nudge too small to alter the likeliest person's plan reveals its gain in each world.
        likeliest, informed = np.tile(moves.gain[moves.world == 0], worlds), best(moves.gain)
        blind = (best(likeliest + _NUDGE * moves.gain) - informed[0]) / _NUDGE
        gains = (informed - blind)[1:].reshape(-1, 2).mean(axis=1).round(8)
        open_levers = np.unique(moves.lever[moves.cost <= budget]).tolist()
        what = "Which change helps most"
        if len(open_levers) == 1:
            what = f'The best advice on "{self._levers.labels[open_levers[0]]}"'
        for column, gain in zip(self._compared, gains.tolist(), strict=True):
            reason = f"{what} depends on it. {_expected(gain)}"
            yield column, _Worth(gain / self._price([column]), gain, reason)

    def _price(self, columns: Collection[int]) -> float:
        return self._prices.of(columns) + 1e-9

    def _empty(self) -> Floats:
        """(worlds, changes allowed, units): the most gain within each limit, with no lever yet."""
        return np.zeros((1, 1 if self._limit is None else self._limit + 1, _UNITS + 1))

    def _filled(self, table: Floats, curves: Mapping[int, Floats]) -> Floats:
        """The table once these levers are on offer too."""
        by_group: dict[int | str, Floats] = {}
        for lever, curve in curves.items():
            group = self._levers.groups[lever]
            by_group[group] = np.maximum(curve, by_group.get(group, 0))
        return reduce(self._with_lever, by_group.values(), table)

    def _with_lever(self, table: Floats, curve: Floats) -> Floats:
        before = table if self._limit is None else table[:, :-1]
        result = np.broadcast_to(table, (max(len(table), len(curve)), *table.shape[1:])).copy()
        after = result if self._limit is None else result[:, 1:]
        for units in np.flatnonzero(np.diff(curve, prepend=0).any(axis=0)).tolist():
            gains = before[:, :, : _UNITS + 1 - units] + curve[:, None, units, None]
            np.maximum(after[:, :, units:], gains, out=after[:, :, units:])
        return result

    @staticmethod
    def _best(table: Floats) -> Floats:
        return table[:, -1, -1]


def _moves_at_the_mean_risk(problems: list[Problem]) -> _Moves:
    """The single moves of every world, with each gain scaled as if that world had the mean risk.

    A gain grows with the slope of the risk in its log odds. Unscaled, the one or two frailest of a
    few draws would decide the ranking, and a habit that they happen to lack would look worthless.
    """
    each = [_single_moves(problem, world)[0] for world, problem in enumerate(problems)]
    moves = _Moves(*map(np.concatenate, zip(*each, strict=True)))
    risks = np.array([problem.objective.risk_today for problem in problems])
    slopes = risks * np.maximum(1 - risks, 0.1) + 1e-300  # The floor keeps the scale finite.
    return moves._replace(gain=moves.gain / slopes[moves.world] * slopes.mean())


def _single_moves(problem: Problem, world: int) -> tuple[_Moves, States]:
    """The allowed moves of one lever alone, and the state after each."""
    feasible, objective = problem.feasible, problem.objective
    grid = make_grid(feasible, min(max(_MOST_STEPS // (feasible.size or 1), 3), _STEPS_A_LEVER))
    steps = np.flatnonzero(grid.values != feasible.start[grid.lever])
    points = grid.neighbours(feasible.start)[steps]
    states = feasible.states(points)
    is_allowed = feasible.keep_rules(points, states)
    steps, states = steps[is_allowed], states.only(is_allowed)
    levers, gains = (
        feasible.levers["index"][grid.lever[steps]],
        problem.risk_at(feasible.start) - objective.risks(states),
    )
    return _Moves(np.full(len(steps), world), levers, grid.costs[steps], gains), states


def _expected(gain: float) -> str:
    if gain < 0.0005:
        return "On average, that is worth under 0.1 points of risk."
    return f"On average, that takes {100 * gain:.1f} more points off the risk."
