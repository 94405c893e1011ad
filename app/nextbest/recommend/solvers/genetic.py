"""The generations that both genetic algorithms go through (Algorithms 4 and 5)."""

import math
from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field

from nextbest.arrays import Floats
from nextbest.messages import Probability
from nextbest.recommend.options import SolverOptions
from nextbest.recommend.problem import Problem, Solution
from nextbest.recommend.solvers.local_search import Iterations, Population, perturb


class EvolutionOptions(SolverOptions):
    max_iters: Iterations
    population: Population = 15
    breeding_share: Annotated[Probability, Field(gt=0)] = 0.4
    """The paper's beta."""
    carryover_share: Annotated[Probability, Field(lt=1)] = 0.1
    """The paper's gamma."""


def evolve(
    problem: Problem, options: EvolutionOptions, mature: Callable[[Floats], Floats]
) -> Solution:
    """`mature` turns the children of a crossover into feasible members of the next generation."""
    size, rng = options.population, problem.rng
    # Rounded first, or 15 * 0.4 = 6.000000000000001 would breed seven.
    parents = max(1, math.ceil(round(size * options.breeding_share, 9)))
    carried = min(size - 1, math.floor(round(size * options.carryover_share, 9)))
    best = problem.feasible.start
    best_risk = problem.objective.at(best)
    population = _first_generation(problem, size)
    for generation in range(1, options.max_iters + 1):
        risks = problem.objective(population)
        ranking = np.argsort(risks, kind="stable")
        if risks[ranking[0]] < best_risk:
            best, best_risk = population[ranking[0]], risks[ranking[0]]
        if generation < options.max_iters:
            breeders = population[rng.permutation(ranking[:parents])]
            children = mature(_cross(breeders, size - carried, rng))
            population = np.concatenate([children, population[_roulette(risks, carried, rng)]])
    return Solution(best)


def _first_generation(problem: Problem, size: int) -> Floats:
    """(3.9) and (3.10): each member gets between one and |D| random moves."""
    wishes = np.tile(problem.feasible.start, (size, 1))
    moves = problem.rng.integers(1, problem.feasible.size + 1, size)
    for done in range(moves.max()):
        wishes[moves > done] = perturb(problem, wishes[moves > done])
    return problem.feasible.project(wishes)


def _cross(breeders: Floats, count: int, rng: np.random.Generator) -> Floats:
    """(3.11) and (3.18): single-point crossover, with every breeder used before any repeats."""
    pairs, levers = (count + 1) // 2, breeders.shape[1]
    repeats = rng.integers(len(breeders), size=max(0, 2 * pairs - len(breeders)))
    mates = np.concatenate([breeders, breeders[repeats]])[: 2 * pairs].reshape(pairs, 2, levers)
    swapped = np.arange(levers) >= rng.integers(levers, size=(pairs, 1, 1))
    return np.where(swapped, mates[:, ::-1], mates).reshape(-1, levers)[:count]


def _roulette(risks: Floats, count: int, rng: np.random.Generator) -> list[int]:
    """(3.15) to (3.17), with omega = 1. Where every risk is 1, all are equally fit."""
    fitness = np.maximum(1 - risks, 0)
    wheel = np.cumsum(fitness if fitness.any() else np.ones(len(risks)))
    return list(np.searchsorted(wheel[:-1], rng.random(count) * wheel[-1], side="right"))
