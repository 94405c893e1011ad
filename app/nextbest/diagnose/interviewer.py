"""One step of an interview: check the request, decide, and explain.

A decision depends on the bins of the findings, not on their values, and interviews under one
policy follow the same few paths. So steps are planned from the bins alone, and cached. What is
particular to a person, their values and warnings, is added to the reply afterwards.
"""

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from nextbest import interruption
from nextbest.api import Faults, Notice
from nextbest.arrays import Floats, Part
from nextbest.diagnose import explain
from nextbest.diagnose.class_model import NEVER, LatentClassModel
from nextbest.diagnose.costs import (
    best_class,
    by_class,
    cost_matrix,
    factors_under_prior,
    local_prior,
    with_miss_factors,
    with_referral,
)
from nextbest.diagnose.familiarity import Familiarity
from nextbest.diagnose.messages import (
    BUDGET_ROUNDING,
    DiagnoseRequest,
    Evidence,
    PanelOrder,
    PolicyName,
    Question,
    RecallFloor,
    RunnerUp,
    Step,
)
from nextbest.diagnose.policy import PART_NAMES, Decision, Policy
from nextbest.diagnose.published import stated_class_model
from nextbest.diagnose.restrictions import Restrictions
from nextbest.errors import Fault, RequestError
from nextbest.fitted.risk import RiskModel
from nextbest.spec.features import Feature
from nextbest.spec.model_toml import DiagnoseSpec, ErrorCost
from nextbest.spec.rules import FindingsVerdict, RuleSet
from nextbest.spec.schema import Schema
from nextbest.spec.values import Choices

CACHE_BYTES = 4 * 2**20
_RUNNERS_UP = 3
_JUST_ABOVE = 1e-6


class _StepKey(NamedTuple):
    """Everything that decides a step, in a form that can be hashed."""

    policy: PolicyName
    answers: tuple[int, ...]
    """The bin of each finding, in ascending order."""
    restrictions: Restrictions
    prices: tuple[tuple[int, float], ...]
    """The request's own prices, as (column, price)."""
    error_cost: bytes
    """The raw bytes of the matrix."""
    prior: tuple[float, ...]
    """Empty, unless the request has one."""
    budget_left: float | None
    whole: tuple[float, ...]
    """The risk model's chances, if it gives the answer. Otherwise empty."""

    @property
    def approximate_bytes(self) -> int:
        """The memory that it takes: a fixed overhead, and about 40 bytes a Python object."""
        closed, waiting, required, *_, pretest = self.restrictions
        objects = len(self.answers) + len(self.prior) + len(pretest or ()) + 3 * len(self.prices)
        objects += 2 * (len(closed) + len(required)) + 8 * len(waiting)
        return 600 + 40 * objects + len(self.error_cost)


class _CachedStep(NamedTuple):
    json: bytes
    """Stored as JSON, so each caller parses a copy and none can alter the cached step."""
    size: int
    """In bytes, with the key's, since a key with thousands of findings outweighs its step."""


def _spans(feature: Feature, question: Question) -> Floats:
    """The least, the middle and the greatest number in each answer's bin, (3, answers)."""
    cuts = [answer.up_to for answer in question.answers[:-1]]
    edges = np.array([feature.bounds[0], *cuts, feature.bounds[1]])
    # A bin does not hold its lower edge, and rules compare with a tolerance.
    least = edges[:-1] + _JUST_ABOVE * np.maximum(np.abs(edges[:-1]), 1)
    return np.array([least, (least + edges[1:]) / 2, edges[1:]])


class Interviewer:
    """Answers /diagnose for one trained model. Threads may share it."""

    def __init__(
        self,
        parts: Mapping[str, Part],
        settings: DiagnoseSpec,
        floors: Mapping[PolicyName, RecallFloor],
        schema: Schema,
        classes: list[str],
        rules: RuleSet,
        heading: dict[str, str],
        labels: dict[str, str],
        risk_model: RiskModel | None,
    ) -> None:
        """Training makes `parts` and `floors`. Every step repeats `heading`.

        Once every finding is known, the chances are `risk_model`'s, so that /predict agrees.
        """
        self.labels = labels
        self._risk_model = None if any(f.likelihood for f in schema) else risk_model
        self.schema, self.classes, self.settings = schema, classes, settings
        self.policies: dict[PolicyName, Policy] = {}
        for name, part_name in PART_NAMES.items():
            if settings.pretest:
                model = stated_class_model(schema, settings)
            else:
                model = LatentClassModel.from_part(parts[part_name], len(schema), len(classes))
            self.policies[name] = Policy.named(name, model, schema, settings, rules)
        self._advice = {Choices(classes).find(name): text for name, text in settings.advice.items()}
        self.error_cost = cost_matrix(settings.error_cost, classes, Faults())
        """The spec's own, before any floor on recall raises it."""
        self.miss_factors = {name: np.ones(len(classes)) for name in PART_NAMES} | {
            name: np.array([floor.miss_factors[each] for each in classes])
            for name, floor in floors.items()
        }
        self._floors = by_class(settings.min_recall, classes, Faults(), "min_recall")
        stored = parts.get(Familiarity.part_name)
        self._familiarity = Familiarity.from_part(stored) if stored else None
        self._rules = rules
        self._heading: dict[str, Any] = heading
        self._cache = LRUCache[_StepKey, _CachedStep](CACHE_BYTES, lambda cached: cached.size)
        self._cache_lock = threading.Lock()

    def probe(self, rows: Floats) -> dict[str, Floats]:
        """Each policy's posterior, (rows, classes), for (rows, features), with NaN if unknown.

        Training records these, and loading checks that the model still gives them.
        """
        posteriors: dict[str, Floats] = {}
        for name, policy in self.policies.items():
            class_model = policy.class_model
            answers = [row[row >= 0].tolist() for row in class_model.bins.answers(rows)]
            weights = np.array([class_model.component_weights(row) for row in answers])
            posteriors[name] = class_model.class_posterior(weights)
        return posteriors

    def step(self, request: DiagnoseRequest, faults: Faults) -> Step:
        """The next test, or the final class. Raises all of the request's faults together."""
        observed = self.schema.encode(request.observed, faults, "observed")
        step = self._step(request, dict(observed), faults)
        step.spent = self.policies[request.policy].price_list.price_of(observed)
        return step

    def _step(self, request: DiagnoseRequest, observed: dict[int, float], faults: Faults) -> Step:
        derived, warnings = self.schema.derive(observed, faults, "observed")
        observed |= derived
        verdict, key = self._checked_key(request, observed, faults)
        warnings = verdict.warnings + warnings
        if verdict.instead:
            advice = " ".join(notice.message for notice in verdict.instead)
            step = self._out_of_scope(request.policy, warnings, advice)
            return step.model_copy(update={"stop_reason": "red_flag", "advice": advice})
        if not verdict.applies:
            reason = " ".join([explain.DOES_NOT_APPLY, *(w.message for w in verdict.warnings)])
            return self._out_of_scope(request.policy, warnings, reason)
        beyond = self.schema.range_warnings(observed, explain.BEYOND_THE_RANGE)
        unusual, is_unknown = self._unusual(observed, beyond)
        if is_unknown:
            return self._out_of_scope(request.policy, warnings + unusual, unusual[0].message)
        step = self._cached_step(key)
        for finding in step.evidence_for + step.evidence_against:
            column = self.schema.columns[finding.feature]
            finding.value = self.schema[column].decode(observed[column])
        if step.question:
            self._preview_the_last_answer(step.question, observed, key)
            self._blank_answers_out_of_scope(step.question, observed)
        step.warnings = warnings + beyond + unusual
        for alike in self.settings.one_of:
            if len(done := sorted(observed.keys() & map(self.schema.columns.get, alike))) > 1:
                step.warnings.append(explain.about_overlap(self.schema, done))
        return step

    def _whole_chances(
        self, policy: PolicyName, observed: dict[int, float], prior: tuple[float, ...]
    ) -> tuple[float, ...]:
        """The paper's policy keeps to its own class model."""
        if self._risk_model is None or policy == "ifco":
            return ()
        known = observed | self.schema.derive(observed, Faults(), "observed")[0]
        if len(known) < len(self.schema):
            return ()
        row = np.array([known[column] for column in range(len(known))])
        if self._risk_model.undefined_by(row) is not None:
            return ()
        chances = self._risk_model.probabilities(row[None])[0] + NEVER
        if prior:
            chances *= prior / self.policies[policy].class_model.class_prior
        return tuple((chances / chances.sum()).tolist())

    def _preview_the_last_answer(
        self, question: Question, observed: dict[int, float], key: _StepKey
    ) -> None:
        """An answer that is one value must show the chances that its reply will have."""
        column = self.schema.columns[question.feature]
        costs = np.frombuffer(key.error_cost).reshape(len(self.classes), -1)
        for answer, level in zip(question.answers, self.schema[column].levels, strict=False):
            chances = self._whole_chances(key.policy, observed | {column: level}, key.prior)
            if chances and answer.posterior:
                answer.posterior = explain.by_name(self.classes, np.array(chances))
                named = self.classes[best_class(np.array(chances), costs)]
                answer.diagnosis = answer.diagnosis and named

    def _unusual(
        self, observed: dict[int, float], beyond: list[Notice]
    ) -> tuple[list[Notice], bool]:
        """A warning if the findings are unusual, and whether the table says nothing of them.

        Being rare is not enough for that, since the clearest cases have the rarest results.
        """
        if self._familiarity is None:
            return [], False
        unseen = self._familiarity.unseen(observed)
        if not (columns := unseen or self._familiarity.unusual(observed)):
            return [], False
        names = {warning.feature for warning in beyond}
        unknown = unseen or [column for column in columns if self.schema[column].name in names]
        is_unknown = bool(unknown)
        return [explain.about_unusual(self.schema, unknown or columns, is_unknown)], is_unknown

    def _out_of_scope(self, policy: PolicyName, warnings: list[Notice], reason: str) -> Step:
        return Step(
            **self._heading,
            policy=policy,
            applies=False,
            action="refer",
            feature=None,
            price=None,
            diagnosis=None,
            stop_reason="out_of_scope",
            posterior=None,
            cost_to_stop=None,
            cost_to_continue=None,
            optimal=False,
            reason=reason,
            question=None,
            runners_up=[],
            evidence_for=[],
            evidence_against=[],
            warnings=warnings,
        )

    def _blank_answers_out_of_scope(self, question: Question, observed: dict[int, float]) -> None:
        """A question must not show a figure that the reply to its answer would withhold."""
        column = self.schema.columns[question.feature]
        feature = self.schema[column]
        scopes = [kept for read, kept in self._rules.scopes(with_red_flags=True) if column in read]
        applies = np.ones(len(question.answers), np.bool_)
        if scopes:
            # Each answer is tried at its ends and its middle, with the unknown findings at theirs.
            values = (
                np.tile(feature.levels, (3, 1)) if feature.levels else _spans(feature, question)
            )
            low, high = self.schema.bounds
            others = np.array([low, (low + high) / 2, high])
            others[:, list(observed)] = list(observed.values())
            rows = np.repeat(others, values.size, axis=0)
            rows[:, column] = np.tile(values.ravel(), len(others))
            is_kept = np.all([scope(rows) for scope in scopes], axis=0)
            applies = is_kept.reshape(-1, len(applies)).any(axis=0)
        for position, level in enumerate(feature.levels):
            if self._familiarity and self._familiarity.unseen({column: level}):
                applies[position] = False
        for answer in compress(question.answers, ~applies):
            answer.posterior = answer.diagnosis = None

    def _checked_key(
        self, request: DiagnoseRequest, observed: dict[int, float], faults: Faults
    ) -> tuple[FindingsVerdict, _StepKey]:
        policy = self.policies[request.policy]

        def columns(name: str, *path: object) -> list[int]:
            if name in policy.price_list.panels:
                return policy.price_list.panels[name]
            return [] if (c := self.schema.column(name, faults, *path)) is None else [c]

        named = enumerate(request.unavailable)
        unavailable = frozenset(c for i, name in named for c in columns(name, "unavailable", i))
        prices = tuple(
            (c, price)
            for name, price in request.prices.items()
            for c in columns(name, "prices", name)
        )
        factors, prior = self.miss_factors[request.policy], np.zeros(0)
        if request.prior and self.settings.pretest and not self.settings.prevalence:
            faults.add("prior", detail="cannot be used, since the spec states no prevalence")
        elif request.prior:
            trained = policy.class_model.class_prior
            prior = local_prior(request.prior, self.classes, trained, faults)
            factors = factors * factors_under_prior(self._floors, prior, trained)
        refer_cost = self.settings.refer_cost if request.refer_cost is None else request.refer_cost
        costs = with_referral(self._error_cost(request.error_cost, factors, faults), refer_cost)
        shares = tuple(prior.tolist())
        chances = policy.pretest_chances(observed, shares)
        verdict, restrictions = policy.restrictions(observed, unavailable, faults, chances)
        faults.raise_any()
        answers = tuple(sorted(map(policy.class_model.bins.answer, observed, observed.values())))
        return verdict, _StepKey(
            request.policy,
            answers,
            restrictions,
            prices,
            costs.tobytes(),
            shares,
            request.budget_left,
            self._whole_chances(request.policy, observed, shares),
        )

    def _error_cost(self, own: ErrorCost | None, factors: Floats, faults: Faults) -> Floats:
        """The factors of `min_recall` hold for every cost but those in a request's table."""
        if isinstance(own, dict):
            base = with_miss_factors(self.error_cost, factors)
            return cost_matrix(own, self.classes, faults, base)
        costs = self.error_cost if own is None else cost_matrix(own, self.classes, faults)
        return with_miss_factors(costs, factors)

    def _cached_step(self, key: _StepKey) -> Step:
        """A step that the caller is free to alter. Planning happens outside the lock."""
        with self._cache_lock:
            cached = self._cache.get(key)
        if cached is not None:
            return Step.model_validate_json(cached.json)
        interruption.check()
        step = self._plan_step(key)
        json = step.model_dump_json().encode()
        # cachetools raises ValueError for an entry that is larger than the whole cache.
        with self._cache_lock, suppress(ValueError):
            self._cache[key] = _CachedStep(json, key.approximate_bytes + len(json))
        return step

    def _plan_step(self, key: _StepKey) -> Step:
        """It sees only the key, so no measured value can reach the cache."""
        schema, restrictions = self.schema, key.restrictions
        policy = self.policies[key.policy].for_patient(restrictions, key.prior)
        class_model, pretest = policy.class_model, policy.pretest
        if pretest and not class_model.allows(key.answers):
            raise self._impossible(class_model, key.answers)
        has_chances = pretest is None or restrictions.pretest is not None
        error_cost = np.frombuffer(key.error_cost).reshape(len(self.classes), -1)
        weights = class_model.component_weights(key.answers)
        budget = np.inf if key.budget_left is None else key.budget_left + BUDGET_ROUNDING
        observed = class_model.bins.columns_of(key.answers)
        tests = policy.price_list.available_tests(observed, restrictions.closed, dict(key.prices))
        if key.whole:
            policy = replace(policy, class_model=replace(class_model, prior_shrinkage=0.0))
            sizes = np.diff(class_model.first_component)
            weights = np.repeat(np.divide(key.whole, sizes), sizes)
        decision = policy.decide(weights, tests, error_cost, budget, restrictions)

        ranked = self._best_tests(decision)
        asked = None if decision.stop_reason else ranked[0]
        if restrictions.required:
            ranked = []
        others = [test for test in ranked if test is not asked and self._is_test(test)]
        question = None
        evidence_for: list[Evidence] = []
        evidence_against: list[Evidence] = []
        opens: list[str] = []
        if asked:
            column = schema.columns[asked.feature]
            costs = None if restrictions.required else error_cost
            has_figures = has_chances and self._is_test(asked)
            question = explain.question(
                schema[column], column, class_model, weights, self.classes, costs, has_figures
            )
            if not has_figures:
                opens = [schema[c].label for c, first in restrictions.waiting if column in first]
        elif restrictions.may_name_a_class:
            evidence_for, evidence_against = explain.evidence(
                schema, class_model, key.answers, decision.diagnosis
            )
        step = Step(
            **self._heading,
            policy=key.policy,
            action="request" if asked else "refer" if decision.refers else "classify",
            feature=asked.feature if asked else None,
            price=asked.price if asked else None,
            panel=asked.panel if asked else None,
            diagnosis=self.classes[decision.diagnosis] if restrictions.may_name_a_class else None,
            stop_reason=decision.stop_reason,
            posterior=explain.by_name(self.classes, decision.posterior) if has_chances else None,
            cost_to_stop=decision.cost_to_stop if has_chances else None,
            cost_to_continue=ranked[0].expected_cost if ranked else None,
            optimal=decision.ranking.optimal,
            reason="",
            question=question,
            runners_up=others[:_RUNNERS_UP],
            evidence_for=evidence_for,
            evidence_against=evidence_against,
            warnings=[],
        )
        if restrictions.pretest:
            step.pretest = explain.by_name(self.classes, class_model.prior)
        if step.action == "classify":
            step.advice = self._advice.get(decision.diagnosis)
        currency = self.settings.currency
        if restrictions.required:
            step.reason = explain.reason_from_rules(step, currency, restrictions, schema)
        else:
            step.reason = explain.reason(step, currency, opens, self.labels)
        return step

    def _is_test(self, order: RunnerUp) -> bool:
        """Whether it tells of the class by itself, and not only through a formula or a rule."""
        feature = self.schema[self.schema.columns[order.feature]]
        return self.settings.pretest is None or feature.likelihood is not None

    def _impossible(self, class_model: LatentClassModel, answers: tuple[int, ...]) -> RequestError:
        """It names each finding that rules a class out."""
        ruling_out = [each for each in answers if class_model.likelihood[each].min() <= NEVER]
        names = [self.schema[column].name for column in class_model.bins.columns_of(ruling_out)]
        detail = "cannot go with the other findings, since no class allows them all; check them"
        return RequestError([Fault.at("observed", name, detail=detail) for name in names])

    def _best_tests(self, decision: Decision) -> list[RunnerUp]:
        """The best next test, followed by its runners-up."""
        tests = decision.ranking.tests[: 1 + _RUNNERS_UP][["column", "price"]].tolist()
        orders = {}
        for name, members in decision.panels.items():
            features = [self.schema[column].name for column in members["column"].tolist()]
            label = self.settings.panels[name].label or name
            orders[members[0]["column"]] = PanelOrder(name=name, label=label, features=features)
        return [
            RunnerUp(
                feature=self.schema[column].name,
                label=orders.get(column, self.schema[column]).label,
                price=price,
                expected_cost=cost,
                panel=orders.get(column),
            )
            for (column, price), cost in zip(tests, decision.ranking.costs.tolist(), strict=False)
        ]
