"""Choosing between the exact programme and the lookahead, and the tests that each considers."""

from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Bools, Floats, Ints, Records, frozen
from nextbest.diagnose.planning import exact, lookahead
from nextbest.diagnose.planning.information import (
    NEARLY_FREE,
    information,
    pair_information,
    value_for_money,
)
from nextbest.diagnose.planning.situation import TEST, Situation

_FEW_TESTS = 6
_PAIR_WORK = 1e6
_FAINT = 0.05


@dataclass(frozen=True)
class Effort:
    """Work is counted in multiplications, so that it is the same on every machine."""

    exact_work: float
    exact_work_few_tests: float
    lookahead_work: float
    shortlist: int
    first_tests: int


@dataclass(frozen=True)
class Options:
    """Affordable first tests, best first."""

    tests: Records
    costs: Floats
    """For each, the expected cost of doing it and going on from there."""
    optimal: bool


def plan(situation: Situation, tests: Records, effort: Effort) -> Options:
    """At least one of the tests must be affordable."""
    limit = effort.exact_work_few_tests if len(tests) <= _FEW_TESTS else effort.exact_work
    if optimal := exact.count_states(tests) * (len(situation.weights) + 200) <= limit:
        costs = exact.first_test_costs(situation, tests)
        gains = information(situation, tests)
    else:
        tests, costs, gains = _look_ahead(_without_faint_profiles(situation), tests, effort)
    # A free test that tells nothing ties with the best one, so information breaks ties.
    order = np.lexsort((-gains, np.maximum(costs, costs.min() * (1 + 1e-9))))
    order = order[np.isfinite(costs[order])]
    return Options(tests[order], costs[order], optimal)


def _look_ahead(
    situation: Situation, tests: Records, effort: Effort
) -> tuple[Records, Floats, Floats]:
    gains = information(situation, tests)
    ratios = value_for_money(tests, gains)
    _credit_pairs(situation, tests, ratios)
    is_affordable = tests["price"] <= situation.budget
    within_reach = np.minimum(tests["price"], tests["price_in_group"]) <= situation.budget
    best_case = gains / (tests["price_in_group"] + NEARLY_FREE)
    firsts = _leaders([ratios, gains], is_affordable, effort.first_tests)
    others = _leaders([ratios, gains, best_case], within_reach, effort.shortlist)
    chosen = list(dict.fromkeys(firsts + others))
    shortlist = frozen(tests[chosen])

    one_choice = shortlist["answers"].sum() * (
        len(situation.weights) + 60 * len(situation.stakes) + 60
    )
    choices = int(np.clip(effort.lookahead_work / one_choice / len(firsts), 8, 300))
    costs = lookahead.grown_costs(situation, shortlist, np.arange(len(firsts)), choices)
    return shortlist[: len(firsts)], costs, gains[firsts]


def _leaders(scores: list[Floats], is_eligible: Bools, count: int) -> list[int]:
    """The best by each score in turn."""
    eligible = np.flatnonzero(is_eligible)
    rankings = []
    for score in scores:
        top = eligible[np.argpartition(-score[eligible], min(count, len(eligible)) - 1)[:count]]
        rankings.append(top[np.lexsort((top, -score[top]))])
    return list(dict.fromkeys(np.column_stack(rankings).ravel().tolist()))[:count]


def _credit_pairs(situation: Situation, tests: Records, ratios: Floats) -> None:
    """Raise a test's value for money to that of its best pair, among the likeliest tests."""
    profiles, classes = len(situation.weights), len(situation.stakes)
    if profiles == classes:
        return
    pool = np.argsort(-tests["synergy"], kind="stable")
    pool = pool[tests["answers"][pool].cumsum() ** 2 * (profiles + 60 * classes) <= _PAIR_WORK]
    if len(pool) < 2:
        return
    counts = tests["answers"][pool]
    first: Ints = counts.cumsum() - counts
    lines = np.repeat(tests["first_answer"][pool] - first, counts) + np.arange(counts.sum())
    weights = situation.weights * np.repeat(situation.stakes, np.diff(situation.first_profile))
    if (total := weights.sum()) > 0:
        gains = total * pair_information(
            weights / total, situation.likelihood[lines], situation.first_profile, first
        )
        alone, prices = gains.diagonal(), tests["price"][pool] + NEARLY_FREE
        pair_ratios = np.where(
            gains > alone + alone[:, None], gains / (prices + prices[:, None]), 0
        )
        ratios[pool] = np.maximum(ratios[pool], pair_ratios.max(axis=1))


def _without_faint_profiles(situation: Situation) -> Situation:
    """Findings rule most profiles out. Each class keeps its probability, and its best profile."""
    weights, first = situation.weights, situation.first_profile
    sizes = np.diff(first)
    classes = np.add.reduceat(weights, first[:-1])
    floor = np.minimum(_FAINT * (classes + 1e-3) / sizes, np.maximum.reduceat(weights, first[:-1]))
    kept = np.flatnonzero(weights >= np.repeat(floor, sizes))
    if len(kept) > 0.8 * len(weights):
        return situation
    first = kept.searchsorted(first)
    weights = weights[kept]
    weights *= np.repeat(classes / (np.add.reduceat(weights, first[:-1]) + 1e-300), np.diff(first))
    likelihood = frozen(situation.likelihood.take(kept, axis=1))
    return situation._replace(weights=weights, likelihood=likelihood, first_profile=frozen(first))


def warm_up_planner() -> None:
    half, mistakes = np.full(2, 0.5), frozen(1 - np.eye(2))
    situation = Situation(half, mistakes, frozen(np.arange(3)), mistakes, half, np.inf)
    tests = np.zeros(1, TEST)
    tests["answers"] = 2
    for exact_work in (0, np.inf):
        plan(situation, frozen(tests), Effort(exact_work, exact_work, 1, 1, 1))
