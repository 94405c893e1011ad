"""A spec's rules, and what they say about one person: scope, warnings, locks and requirements."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from nextbest.api import Faults, Notice
from nextbest.arrays import Bools, Floats
from nextbest.errors import SpecError, quoted, suggestion
from nextbest.spec.conditions import never_worse, with_todays
from nextbest.spec.formula_parser import parse
from nextbest.spec.formulas import Formula, Node, constant
from nextbest.spec.model_toml import Action, Rule, names_and_tags
from nextbest.spec.schema import Instance, Schema
from nextbest.spec.today import FormulasOfToday, Today, readable, without_risk

_SEVERITIES = ["critical", "warning", "info"]
_ALWAYS = Formula(constant(1))
_MOST_CASES = 64


@dataclass
class Verdict:
    """What the rules say of a person who has a value, known or imputed, for every feature."""

    warnings: list[Notice] = field(default_factory=list)
    """The most severe come first."""
    is_in_scope: bool = True
    instead_of_a_plan: list[Notice] = field(default_factory=list)
    """The warnings of the rules that replace the plan, if one does, and of the other grave ones."""
    may_be_urgent: list[int] = field(default_factory=list)
    """The imputed columns that could fire a rule that is critical, or that replaces the plan."""
    seldom_urgent: list[int] = field(default_factory=list)
    """The same, for a rule that fires in none of the person's draws."""
    needed: list[int] = field(default_factory=list)
    """The imputed columns whose guesses a rule refuses, or puts out of scope."""
    locked: dict[str, str] = field(default_factory=dict)
    """The features and actions that no plan may touch, each with the first rule that says so."""
    might_lock: dict[str, list[int]] = field(default_factory=dict)
    """Those that are locked only for want of some values, with the columns of those."""
    requirements: list[Formula] = field(default_factory=list)
    """The conditions that every plan must meet."""
    precautions: list[tuple[Formula, list[int]]] = field(default_factory=list)
    """The requirements that limit an indirect feature for want of some values, with those."""
    closed_to_actions: dict[str, list[int]] = field(default_factory=dict)
    """The features that a requirement reads beside imputed ones, with those."""


@dataclass
class FindingsVerdict:
    """What the rules say of a patient of whom only some findings are known."""

    warnings: list[Notice] = field(default_factory=list)
    applies: bool = True
    locked: set[int] = field(default_factory=set)
    might_lock: dict[int, list[int]] = field(default_factory=dict)
    """The columns that a rule may yet lock, with the unknown ones that decide it."""
    required: set[int] = field(default_factory=set)
    """The columns that must be known or unavailable before a class is named."""
    might_require: set[int] = field(default_factory=set)
    """The unknown columns that decide whether more are required."""
    may_end: set[int] = field(default_factory=set)
    """The unknown columns that decide whether a rule with `replaces_plan` ends the interview."""
    instead: list[Notice] = field(default_factory=list)
    """The warnings of the rules that do end it."""


class _CheckedRule:
    def __init__(
        self, name: str, rule: Rule, schema: Schema, actions: Mapping[str, list[str]]
    ) -> None:
        """`actions` says which of them each name or tag stands for."""
        self.name, features = name, {feature.name: feature for feature in schema}
        self.refuses, self.is_about_scope = rule.refuse, rule.out_of_scope
        self.replaces_plan = rule.replaces_plan
        self.is_urgent = rule.replaces_plan or (rule.severity == "critical" and bool(rule.message))
        with_risk, self.require = _ALWAYS, None
        if rule.when is not None:
            with_risk = parse(rule.when, f"rules.{name}.when", readable(schema), is_condition=True)
        self.fires = self.when = without_risk(with_risk, schema)
        self.reads_risk = self.when is not with_risk
        if self.reads_risk and rule.require is not None:
            raise SpecError(f"rules.{name}.when: cannot read `risk`, since the rule has a require")
        if rule.require is not None:
            key = f"rules.{name}.require"
            self.require = parse(rule.require, key, features, is_condition=True, has_before=True)
            self.fires = Formula(Node("and", (self.when.root, Node("not", (self.require.root,)))))
        self.given_risk = (with_risk,) * 2 if self.reads_risk else (self.when, self.fires)
        """`when` and `fires` for someone who has a risk. Those two are for anyone else."""

        kinds = "a feature, an action or a tag" if actions else "a feature"
        _check_names(rule.lock, [*features, *actions], f"rules.{name}.lock", kinds)
        _check_names(rule.ask, list(features), f"rules.{name}.ask", "a feature")
        self.lock = [each for locked in rule.lock for each in actions.get(locked, [locked])]
        self.ask = [schema.columns[name] for name in rule.ask]
        self.locked_tests = [schema.columns[name] for name in rule.lock if name in features]
        for locked in rule.lock:
            if locked in features and features[locked].role in ("indirect", "derived"):
                raise SpecError(
                    f"rules.{name}.lock: {quoted(locked)} follows from other features, so lock "
                    f'those, or write require = "{locked} == before.{locked}"'
                )
        self.notice = None
        if rule.message is not None:
            names = [schema[c].name for c in self.given_risk[1].columns if c < len(schema)]
            self.notice = Notice(
                code="rule", rule=name, features=names, severity=rule.severity, message=rule.message
            )

    def is_kept(self, rows: Floats) -> Bools:
        """Each row is its own `before`, since it is a person and not a plan."""
        return np.asarray(self.fires(rows) == 0)


def _check_names(names: list[str], known: list[str], key: str, kinds: str) -> None:
    for name in names:
        if name not in known:
            raise SpecError(f"{key}: {quoted(name)} is not {kinds}; {suggestion(name, known)}")


class RuleSet:
    """It raises SpecError, naming the key, for a rule that does not fit the features."""

    def __init__(
        self, rules: Mapping[str, Rule], schema: Schema, actions: Mapping[str, Action] | None = None
    ) -> None:
        self._schema, actions = schema, actions or {}
        by_severity = sorted(rules, key=lambda name: _SEVERITIES.index(rules[name].severity))
        named = names_and_tags(actions)
        self._rules = [_CheckedRule(name, rules[name], schema, named) for name in by_severity]
        self._replacing = {rule.name for rule in self._rules if rule.replaces_plan}
        self._grave = {rule.name for rule in self._rules if rule.is_urgent or rule.is_about_scope}
        self.read_the_risk = any(rule.reads_risk for rule in self._rules)
        self.columns = {column for rule in self._rules for column in rule.fires.columns}
        self.limits_of_the_model = list(self._limits(actions))
        self._formulas = FormulasOfToday(
            [formula for rule in self._rules for formula in rule.given_risk],
            [formula for rule in self._rules for formula in (rule.when, rule.fires)],
        )

    def _limits(self, actions: Mapping[str, Action]) -> Iterator[Formula]:
        """No plan may lead the risk model to a person who cannot exist, or is out of its scope.

        The model sees today's value of a feature that has a hazard ratio.
        """
        schema = self._schema
        moved = {name for action in actions.values() for name in action.moved}
        movable = {c for c, f in enumerate(schema) if f.role != "fixed" or f.name in moved}
        movable -= set(schema.counted_by_ratios)
        for rule in self._rules:
            is_limit = (rule.refuses or rule.is_about_scope) and rule.require is None
            if is_limit and movable & schema.derivation.sources(rule.when.columns):
                yield with_todays(Formula(Node("not", (rule.when.root,))), schema.counted_by_ratios)

    def required_columns(self) -> list[set[int]]:
        """For each `require` that applies to everyone, the columns that it reads."""
        return [set(r.require.columns) for r in self._rules if r.require and r.when is _ALWAYS]

    def constraints(self) -> Iterator[tuple[list[int], Callable[[Floats], Bools]]]:
        """For each rule that real people keep, its columns, and which of some rows keep it."""
        for rule in self._rules:
            if rule.refuses or (rule.require and not rule.is_about_scope):
                columns = sorted(self._schema.derivation.sources(rule.fires.columns))
                yield columns, rule.is_kept

    def scopes(
        self, with_red_flags: bool = False
    ) -> Iterator[tuple[list[int], Callable[[Floats], Bools]]]:
        """The same for each rule that says whom the model is not for."""
        for rule in self._rules:
            if rule.is_about_scope or (with_red_flags and rule.replaces_plan):
                yield rule.fires.columns, rule.is_kept

    def speak_for(self, rows: Floats) -> Bools:
        """Which of (rows, features) are neither refused nor out of scope."""
        kept = [rule.is_kept(rows) for rule in self._rules if rule.refuses or rule.is_about_scope]
        return np.asarray(np.all([np.ones(len(rows), np.bool_), *kept], axis=0))

    def keys(self, todays: Sequence[Today], rows: Floats) -> list[bytes]:
        """People who have the same key and the same gaps get the same verdict, but for the
        requirements that they already break. The arguments are those of `of_many`.
        """
        met = [rule.require(rows) for rule in self._rules if rule.require]
        values = np.column_stack([self._formulas.of_many(todays, rows), *met]).astype(np.float16)
        return [
            own.tobytes() + self._formulas.doubts(t) for own, t in zip(values, todays, strict=True)
        ]

    def verdict(self, today: Today, faults: Faults) -> Verdict:
        """An imputed value counts as unknown, in whichever way is the safer.

        So a warning is given only if it holds whatever that value is, and a lock or a
        requirement applies if it might.
        """
        verdict, schema, person, row = Verdict(), self._schema, today.person, today.person.row
        if person.derivation is not schema.derivation:
            for column, sources in schema.behind_measured(person).items():
                verdict.might_lock[schema[column].name] = list(sources)
        values = self._formulas.values(today)
        ranges = self._formulas.ranges(today) if person.imputed else None
        for at, rule in enumerate(self._rules):
            applies, fires = values[2 * at], values[2 * at + 1]
            if math.isnan(applies + fires):
                self._add_faults(rule, _undefined(rule), faults, "instance")
                continue
            if not (ranges[2 * at][1] if ranges else applies):
                continue
            surely, surely_fires = applies, fires
            if unknown := today.needs(rule.given_risk[1].columns) if ranges else []:
                assert ranges
                (surely, _), (surely_fires, may_fire) = ranges[2 * at : 2 * at + 2]
                if rule.is_urgent and may_fire > surely_fires:
                    is_drawn = not (rule.reads_risk or set(unknown) & set(person.assumed))
                    is_rare = (
                        is_drawn and person.draws is not None and rule.is_kept(person.draws).all()
                    )
                    (verdict.seldom_urgent if is_rare else verdict.may_be_urgent).extend(unknown)
            elif not applies:
                continue
            if surely:
                verdict.locked = dict.fromkeys(rule.lock, rule.name) | verdict.locked
            for name in () if surely else rule.lock:
                verdict.might_lock.setdefault(name, []).extend(unknown)
            if require := rule.require:
                is_met = not fires if applies else require(row[None])[0] == 1
                verdict.requirements.append(require if is_met else never_worse(require, row))
                if unknown:
                    self._guard(require, person, verdict)
            if rule.notice and fires and surely_fires:
                self._fire(rule, rule.notice, verdict.warnings, faults, "instance")
                verdict.is_in_scope &= not rule.is_about_scope
            elif fires and (rule.refuses or rule.is_about_scope):
                verdict.needed += unknown
        fired = {notice.rule for notice in verdict.warnings}
        if not fired.isdisjoint(self._replacing):
            verdict.instead_of_a_plan = [n for n in verdict.warnings if n.rule in self._grave]
        return verdict

    def red_flags(self, values: Mapping[str, object]) -> list[Notice]:
        """The critical rules that fire on the sound values, whatever is wrong with the others."""
        known = self._schema.encode(values, Faults(), "")
        known |= self._schema.derive(known, Faults(), "")[0]
        return [w for w in self.for_findings(known, Faults()).warnings if w.severity == "critical"]

    def for_findings(
        self, observed: Mapping[int, float], faults: Faults, risk: float | None = None
    ) -> FindingsVerdict:
        """A rule fires once it holds whatever the findings that `observed`, by column, lacks."""
        verdict, size = FindingsVerdict(), len(self._schema)
        if not self._rules:
            return verdict
        observed = self._schema.with_defaults(observed) | {size: risk or 0.0}
        low, high = np.column_stack([self._schema.bounds, [0, 0]])
        low[list(observed)] = high[list(observed)] = list(observed.values())
        values, ranges = self._formulas.between(low, high, has_risk=risk is not None)
        for at, rule in enumerate(self._rules):
            read = (rule.fires if risk is None else rule.given_risk[1]).columns
            if unknown := [column for column in read if column not in observed]:
                (surely, maybe), (fires, may_fire) = ranges[2 * at : 2 * at + 2]
            else:
                surely, fires = maybe, may_fire = values[2 * at : 2 * at + 2]
            if math.isnan(fires):
                self._add_faults(rule, _undefined(rule), faults, "observed")
                continue
            if surely:
                verdict.locked.update(rule.locked_tests)
                verdict.required.update(rule.ask)
            elif maybe:
                for column in rule.locked_tests:
                    verdict.might_lock.setdefault(column, []).extend(unknown)
                verdict.might_require.update(unknown if rule.ask else ())
            if rule.notice and fires:
                self._fire(rule, rule.notice, verdict.warnings, faults, "observed")
                verdict.applies &= not (rule.is_about_scope or rule.replaces_plan)
                if rule.replaces_plan:
                    verdict.instead.append(rule.notice)
            elif rule.replaces_plan and may_fire:
                verdict.may_end.update(unknown)
        verdict.might_lock = {
            c: v for c, v in verdict.might_lock.items() if c not in verdict.locked
        }
        return verdict

    def _fire(
        self, rule: _CheckedRule, notice: Notice, warnings: list[Notice], faults: Faults, field: str
    ) -> None:
        if rule.refuses:
            self._add_faults(rule, notice.message, faults, field)
        else:
            warnings.append(notice)

    def _guard(self, require: Formula, person: Instance, verdict: Verdict) -> None:
        """Keep a plan from breaking a requirement unseen, since it reads unknown values.

        The direct features that could break it are locked. An indirect feature may move with any
        habit, so it is only kept from moving toward a breach.
        """
        schema = self._schema
        sources = sorted(person.derivation.sources(require.columns))
        if not (unknown := person.imputed_sources(require.columns)):
            return
        verdict.closed_to_actions.update({schema[column].name: unknown for column in sources})
        levers = [c for c in sources if schema[c].role == "direct" and c not in unknown]
        if levers and self._could_break(require, person.row, unknown, levers):
            for column in levers:
                verdict.might_lock.setdefault(schema[column].name, []).extend(unknown)
        if any(schema[column].role == "indirect" for column in sources):
            read = [column for column in require.columns if person.imputed_sources([column])]
            precaution = never_worse(require, person.row, read)
            verdict.requirements.append(precaution)
            verdict.precautions.append((precaution, unknown))

    def _could_break(
        self, require: Formula, row: Floats, unknown: list[int], levers: list[int]
    ) -> bool:
        """Whether the levers might break it for other values than the imputed ones.

        Each level of an unknown feature is a case of its own, and any other is an interval.
        """
        schema = self._schema
        ranges = [
            [(level, level) for level in schema[c].levels] or [tuple(schema.bounds[:, c])]
            for c in unknown
        ]
        if math.prod(map(len, ranges)) > _MOST_CASES:
            return True
        for case in product(*ranges):
            before = np.array([row, row])
            before[:, unknown] = np.transpose(case)
            after = before.copy()
            for column in levers:
                feature, (least, most) = schema[column], schema.bounds[:, column]
                can_switch = feature.cost_switch is not None
                after[0, column] = (
                    least if can_switch or feature.cost_down is not None else row[column]
                )
                after[1, column] = (
                    most if can_switch or feature.cost_up is not None else row[column]
                )
            for low, high in (before, after):
                schema.derivation.fill_bounds(low, high)
            is_imputed = np.all(before[:, unknown] == row[unknown])
            if not is_imputed and require.bounds(*before)[1] and not require.bounds(*after)[0]:
                return True
        return False

    def _add_faults(self, rule: _CheckedRule, detail: str, faults: Faults, field: str) -> None:
        sources = sorted(self._schema.derivation.sources(rule.fires.columns))
        for path in [[self._schema[column].name] for column in sources] or [[]]:
            faults.add(field, *path, detail=detail)


def _undefined(rule: _CheckedRule) -> str:
    return f"leaves the rule {quoted(rule.name)} undefined, as by dividing 0 by 0"
