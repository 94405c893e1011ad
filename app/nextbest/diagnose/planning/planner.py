"""Ranking the next tests: exactly if the states are few, or else by lookahead over a shortlist."""

from dataclasses import dataclass

import numpy as np

from nextbest.arrays import Bools, Floats, Ints, Records, frozen
from nextbest.diagnose.planning import exact, lookahead
from nextbest.diagnose.planning.information import (
    PRICE_EPSILON,
    gain_per_price,
    information_gains,
    pair_gains,
)
from nextbest.diagnose.planning.problem import TEST, PlanningProblem

# Work is estimated in multiplications, not timed, so that every machine gives the same answer.
_STATE_WORK = 200  # The overhead of one state in the exact programme.
_LOG_WORK = 60  # One logarithm.
_MAX_PAIR_WORK = 1e6
_MIN_EXPANSIONS, _MAX_EXPANSIONS = 8, 300
_NEGLIGIBLE_WEIGHT = 0.05  # As a share of the mean weight of a component in its class.
_MOST_PATIENTS, _FEWEST_PATIENTS = 512, 64
_PANEL_WORK = 2e6  # In additions, for all the panels of one step.


@dataclass(frozen=True)
class PlannerLimits:
    """How much computing one step may take. Work is counted in multiplications."""

    exact_work: float
    """The exact programme is used if it would take no more than this."""
    exact_work_few_tests: float
    """The limit in place of `exact_work` when `few_tests` or fewer are left."""
    lookahead_work: float
    """Shared among all the lookahead's trees."""
    shortlist: int
    """How many tests those trees may choose from."""
    first_tests: int
    """How many trees are grown, each from another first test."""
    few_tests: int = 6
    node_cost: float = 0.0
    """What a tree adds to a test's price when it chooses one, as a share of the cost of stopping.

    Without it, a tree can spend all its nodes on cheap, weak tests, and never reach a dear one.
    """


@dataclass(frozen=True)
class Ranking:
    """Affordable next tests, best first."""

    tests: Records
    costs: Floats
    """(tests,). The expected cost, in prices and errors, of doing each and going on from there."""
    optimal: bool
    """Whether the costs are exact, rather than upper bounds."""


def _drop_negligible_components(problem: PlanningProblem) -> PlanningProblem:
    """A smaller problem, without the components that the findings have all but ruled out.

    Each class keeps its total probability, and at least its heaviest component.
    """
    weights, first = problem.weights, problem.first_component
    sizes = np.diff(first)
    class_mass = np.add.reduceat(weights, first[:-1])
    heaviest = np.maximum.reduceat(weights, first[:-1])
    # The 1e-3 raises the threshold in a class that is itself all but ruled out.
    threshold = np.minimum(_NEGLIGIBLE_WEIGHT * (class_mass + 1e-3) / sizes, heaviest)
    kept = np.flatnonzero(weights >= np.repeat(threshold, sizes))
    if len(kept) > 0.8 * len(weights):  # Too few would go to repay copying the likelihood.
        return problem
    first = kept.searchsorted(first)
    weights = weights[kept]
    kept_mass = np.add.reduceat(weights, first[:-1])
    weights *= np.repeat(class_mass / (kept_mass + 1e-300), np.diff(first))
    likelihood = frozen(problem.likelihood.take(kept, axis=1))
    return problem._replace(weights=weights, likelihood=likelihood, first_component=frozen(first))


def _raise_ratios_of_pairs(problem: PlanningProblem, tests: Records, ratios: Floats) -> None:
    """Raise each test's gain per price in `ratios`, (tests,), to that of its best pair.

    Only a pair that gains more together than apart counts. Pairs are tried among the tests of
    highest synergy, as many as `_MAX_PAIR_WORK` allows.
    """
    components, classes = len(problem.weights), len(problem.miss_cost)
    if components == classes:  # Under naive Bayes no pair gains more together than apart.
        return
    pool = np.argsort(-tests["synergy"], kind="stable")
    work = tests["answer_count"][pool].cumsum() ** 2 * (components + _LOG_WORK * classes)
    pool = pool[work <= _MAX_PAIR_WORK]
    if len(pool) < 2:
        return
    # Gather the pool's rows of the likelihood, and where each test starts among them.
    counts = tests["answer_count"][pool]
    first_answer: Ints = counts.cumsum() - counts
    rows = np.repeat(tests["first_answer"][pool] - first_answer, counts) + np.arange(counts.sum())
    weights = problem.weights * np.repeat(problem.miss_cost, np.diff(problem.first_component))
    if (total := weights.sum()) > 0:
        gains = total * pair_gains(
            weights / total, problem.likelihood[rows], problem.first_component, first_answer
        )
        alone, prices = gains.diagonal(), tests["price"][pool] + PRICE_EPSILON
        pair_ratios = np.where(
            gains > alone + alone[:, None], gains / (prices + prices[:, None]), 0
        )
        ratios[pool] = np.maximum(ratios[pool], pair_ratios.max(axis=1))


def _top_by_turns(scores: list[Floats], is_eligible: Bools, count: int) -> list[int]:
    """The indices of up to `count` eligible tests. Every array is (tests,).

    It takes the best by each score in turn, then the second best by each, and so on.
    """
    eligible = np.flatnonzero(is_eligible)
    rankings = []
    for score in scores:
        top = eligible[np.argpartition(-score[eligible], min(count, len(eligible)) - 1)[:count]]
        rankings.append(top[np.lexsort((top, -score[top]))])
    return list(dict.fromkeys(np.column_stack(rankings).ravel().tolist()))[:count]


def _look_ahead(
    problem: PlanningProblem, tests: Records, limits: PlannerLimits
) -> tuple[Records, Floats, Floats]:
    """A few promising first tests, with the expected cost and the information gain of each."""
    gains = information_gains(problem, tests)
    ratios = gain_per_price(tests, gains)
    _raise_ratios_of_pairs(problem, tests, ratios)
    discounted_ratios = gains / (tests["price_in_group"] + PRICE_EPSILON)
    affordable_now = tests["price"] <= problem.budget
    affordable_later = np.minimum(tests["price"], tests["price_in_group"]) <= problem.budget
    first = _top_by_turns([ratios, gains], affordable_now, limits.first_tests)
    later = _top_by_turns([ratios, gains, discounted_ratios], affordable_later, limits.shortlist)
    shortlist = frozen(tests[list(dict.fromkeys(first + later))])

    # An expansion scores every answer: a pass over the components, a logarithm for each class,
    # and one for their total.
    answer_work = len(problem.weights) + _LOG_WORK * (len(problem.miss_cost) + 1)
    expansion_work = shortlist["answer_count"].sum() * answer_work
    per_tree = limits.lookahead_work / expansion_work / len(first)
    expansions = int(np.clip(per_tree, _MIN_EXPANSIONS, _MAX_EXPANSIONS))
    costs = lookahead.first_test_costs(
        problem, shortlist, np.arange(len(first)), expansions, limits.node_cost
    )
    return shortlist[: len(first)], costs, gains[first]


def rank_tests(problem: PlanningProblem, tests: Records, limits: PlannerLimits) -> Ranking:
    """Rank the next tests by expected cost. At least one of `tests` must be affordable."""
    max_work = limits.exact_work_few_tests if len(tests) <= limits.few_tests else limits.exact_work
    if optimal := exact.count_states(tests) * (len(problem.weights) + _STATE_WORK) <= max_work:
        costs = exact.first_test_costs(problem, tests)
        gains = information_gains(problem, tests)
    else:
        tests, costs, gains = _look_ahead(_drop_negligible_components(problem), tests, limits)
    # A free test that tells nothing ties with the best one, so information breaks ties.
    order = np.lexsort((-gains, np.maximum(costs, costs.min() * (1 + 1e-9))))
    order = order[np.isfinite(costs[order])]
    return Ranking(tests[order], costs[order], optimal)


def with_whole_panels(ranking: Ranking, problem: PlanningProblem, panels: list[Records]) -> Ranking:
    """Add to the ranking the expected cost of ordering each affordable panel and then stopping.

    A lookahead of a few tests would underrate a whole panel.
    """
    panels = [tests for tests in panels if tests[0]["price"] <= problem.budget]
    if ranking.optimal or not panels:
        return ranking
    work = sum(map(len, panels)) * len(problem.weights)
    patients = int(np.clip(_PANEL_WORK / work, _FEWEST_PATIENTS, _MOST_PATIENTS))
    costs = [tests[0]["price"] + _cost_after(problem, tests, patients) for tests in panels]
    all_tests = np.concatenate([ranking.tests, *(tests[:1] for tests in panels)])
    all_costs = np.append(ranking.costs, costs)
    order = np.argsort(all_costs, kind="stable")
    return Ranking(all_tests[order], all_costs[order], optimal=False)


def _cost_after(problem: PlanningProblem, tests: Records, patients: int) -> float:
    """The expected cost of stopping once all `tests` are done, from simulated patients.

    Half are drawn as if all classes were equally likely, so that a rare and costly one is met. What
    is averaged is the saving over stopping now, which is exactly zero for a useless panel.
    """
    rng, first = np.random.default_rng(0), problem.first_component
    class_mass = np.add.reduceat(problem.weights, first[:-1])
    is_possible = class_mass > 1e-12
    boosts = 1 + is_possible / (is_possible.sum() * np.maximum(class_mass, 1e-12))
    edges = np.cumsum(problem.weights * np.repeat(boosts, np.diff(first)))
    components = edges.searchsorted((np.arange(patients) + 0.5) / patients * edges[-1])

    log_joint = np.tile(np.log(problem.weights + 1e-300), (patients, 1))
    for start, count in tests[["first_answer", "answer_count"]].tolist():
        likelihood = problem.likelihood[start : start + count]
        chances = (rng.permutation(patients) + 0.5) / patients
        answers = (likelihood[:-1, components].cumsum(axis=0) < chances).sum(axis=0)
        log_joint += np.log(likelihood)[answers]
    joint = np.exp(log_joint - log_joint.max(axis=1, keepdims=True))
    masses = np.add.reduceat(joint, first[:-1], axis=1)
    costs = (masses / (masses @ boosts)[:, None] * edges[-1]) @ problem.error_cost
    now = class_mass @ problem.error_cost
    return float(max(now.min() - np.mean(costs[:, now.argmin()] - costs.min(axis=1)), 0))


def warm_up_planner() -> None:
    """Run both planners on a toy problem, so that no request waits for Numba to compile them."""
    half, mistakes = np.full(2, 0.5), frozen(1 - np.eye(2))
    problem = PlanningProblem(half, mistakes, frozen(np.arange(3)), mistakes, half, np.inf)
    tests = np.zeros(1, TEST)
    tests["answer_count"] = 2
    for work in (0, np.inf):
        limits = PlannerLimits(work, work, lookahead_work=1, shortlist=1, first_tests=1)
        rank_tests(problem, frozen(tests), limits)
