"""Plans against a known truth that is laid over real rows, whose habits go together.

Each world draws its outcome from age, sex, diabetes and three to five of the table's habits. Each
of those acts by a line, a root, a threshold or a plateau. The baseline is L1 logistic regression on
the roots of the habits. The judges are those of `nextbest evaluate`.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import expit
from sklearn.linear_model import LogisticRegressionCV

from benchmarks import data
from benchmarks.timing import print_table
from nextbest.spec.schema import Schema
from nextbest.training.evaluate.judges import FAMILIES, Judges

FIRST_SEED = 100  # The constants of the method were chosen on the worlds of seeds 0 to 15.
TABLES = ("nhanes", "nhanes, small", "cvd")
BUDGET, _SLICES = 2, 400
Curves = dict[str, Callable[[np.ndarray], np.ndarray]]


@cache
def _rows(table: str) -> data.Split:
    if table == "cvd":
        spec, rows = data.bundled("cvd")
        kept = ("type", "role", "values", "cost_up", "cost_down", "scale")
        features = {
            name: {key: f[key] for key in kept if f[key] is not None}
            for name, f in spec["features"].items()
            if name in rows and f["role"] != "derived"
        }
        rows = rows.replace({"yes": 1, "no": 0}).infer_objects()
        rows = rows.fillna(rows.median(numeric_only=True))
        return data.halves({"features": features}, rows)
    split = data.nhanes()
    split = data.Split(split.spec, split.train.copy(), split.test.copy())
    if table == "nhanes":
        return split
    features = {n: f for n, f in split.spec["features"].items() if f["role"] != "indirect"}
    return data.Split({"features": features}, split.train[:3000], split.test)


@dataclass(frozen=True)
class World:
    table: str
    seed: int

    @cached_property
    def habits(self) -> dict[str, dict]:
        features = _rows(self.table).spec["features"]
        return {name: f for name, f in features.items() if f.get("role") == "direct"}

    @cached_property
    def curves(self) -> Curves:
        """What each habit that matters adds to the log odds."""
        rng, rows, curves = np.random.default_rng([self.seed, 7]), _rows(self.table).train, {}
        for name in rng.choice(list(self.habits), rng.integers(3, 6), replace=False):
            seen = rows[name].to_numpy(float)
            top = np.quantile(seen[seen > 0], 0.98)
            edge = np.quantile(seen[seen > 0], rng.uniform(0.3, 0.7))
            shape = [
                lambda x, top=top: np.minimum(x, top),
                np.sqrt,
                lambda x, edge=edge: 1.0 * (x >= edge),
                lambda x, edge=edge: -np.exp(-x / edge),
            ][rng.integers(4)]
            size = rng.uniform(0.08, 0.28) * (1 if "cost_down" in self.habits[name] else -1)
            middle, factor = shape(seen).mean(), size / shape(seen).std()
            curves[name] = lambda x, s=shape, m=middle, f=factor: f * (s(np.asarray(x, float)) - m)
        return curves

    def risk(self, people: pd.DataFrame | dict) -> np.ndarray:
        is_male = people["male"] if "male" in people else np.equal(people["sex"], "male")
        others = -2 + 0.045 * (np.asarray(people["age"]) - 55) + 0.3 * np.asarray(is_male)
        others = others + 0.5 * np.asarray(people["diabetes"], float)
        return expit(others + sum(curve(people[name]) for name, curve in self.curves.items()))

    def split(self) -> data.Split:
        rows, rng = _rows(self.table), np.random.default_rng([self.seed, 8])
        spec = {"name": "world", "target": {"column": "ill", "avoid": 1}}
        spec |= {"recommend": {"budget": BUDGET}, "features": rows.spec["features"]}
        halves = (rows.train, rows.test)
        return data.Split(
            spec, *(t.assign(ill=1 * (rng.random(len(t)) < self.risk(t))) for t in halves)
        )


def best_plan(features: Schema, person: dict, curves: Curves) -> dict:
    """The plan that lowers a sum of curves most, by dynamic programming over the budget."""
    gains, stages, left = np.zeros(_SLICES + 1), [], np.arange(_SLICES + 1)
    for name, curve in curves.items():
        feature, now = features[features.columns[name]], float(person[name])
        (low, high), step = feature.advice_limits, feature.step or 1
        values = np.arange(np.ceil(min(low, now) / step), max(high, now) / step + 1e-9) * step
        values = np.append(now, values[values < now] if feature.cost_down else values[values > now])
        costs = (feature.cost_down or feature.cost_up) * (
            (values - now) / (feature.scale or 1)
        ) ** 2
        slices = np.ceil(costs / BUDGET * _SLICES).astype(int)[:, None]
        totals = (curve(now) - curve(values))[:, None] + gains[(left - slices).clip(0)]
        totals[slices > left] = -np.inf
        gains = totals.max(axis=0)
        stages.append((name, values, slices[:, 0], totals.argmax(axis=0)))
    plan, spent = {}, 0
    for name, values, slices, chosen in reversed(stages):
        plan[name] = values[chosen[_SLICES - spent]]
        spent += slices[chosen[_SLICES - spent]]
    return plan


def sparse_logistic(world: World, rows: pd.DataFrame) -> Curves:
    features = _rows(world.table).spec["features"]
    inputs = pd.get_dummies(rows[[n for n, f in features.items() if f.get("role") != "indirect"]])
    inputs = inputs.astype(float).assign(
        **{name: np.sqrt(1.0 * rows[name]) for name in world.habits}
    )
    spreads = inputs.std() + 1e-9
    settings = {"l1_ratios": [1], "solver": "liblinear", "scoring": "neg_log_loss", "cv": 3}
    fitted = LogisticRegressionCV(
        Cs=np.logspace(-2.3, -0.3, 7), use_legacy_attributes=False, **settings
    )
    slopes = fitted.fit((inputs - inputs.mean()) / spreads, rows.ill).coef_[0] / spreads
    return {name: lambda x, b=slopes[name]: b * np.sqrt(x) for name in world.habits if slopes[name]}


def trial(world: World, people: int, has_judges: bool) -> np.ndarray:
    """By person: the true drop, the best, the baseline's, the benefit, and each judge's drop."""
    split = world.split()
    model, baseline = split.fit(), sparse_logistic(world, split.train)
    held_out = split.both_parts()[1]
    judges = has_judges and Judges(
        held_out.subset(np.arange(people, len(split.test))), model.fitted
    )
    results = []
    for row, (person, _) in zip(held_out.rows[:people], split.cases(model), strict=False):
        plan = model.recommend(person)
        plans = [{c.feature: c.after for c in plan.changes}]
        plans += [best_plan(model.schema, person, curves) for curves in (world.curves, baseline)]
        drops = [world.risk(person) - world.risk(person | each) for each in plans]
        judged = -np.diff(judges.risks(row, [plan], "anchored")[0])[:, 0] if judges else []
        benefit = plan.benefit
        results.append([*drops, benefit.estimate, benefit.low, benefit.high, *judged])
    return np.array(results)


def line(table: str, seeds: range, people: int, has_judges: bool) -> list[str]:
    work = (delayed(trial)(World(table, seed), people, has_judges) for seed in seeds)
    trials = Parallel(-1, backend="multiprocessing")(work)
    true, best, baseline, estimate, low, high, *judged = np.vstack(trials).T
    worst = min(each[:, 0].sum() / each[:, 1].sum() for each in trials)
    is_covered = ((low <= true) & (true <= high))[estimate > 0]
    shares = true.sum() / best.sum(), worst, baseline.sum() / best.sum(), is_covered.mean()
    drops = (f"{100 * each.mean():.1f}" for each in (true, estimate, *judged))
    return [table, *(f"{share:.0%}" for share in shares), *drops]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=8, help="for each table")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--people", type=int, default=40, help="in each world")
    parser.add_argument("--judges", action="store_true")
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.worlds)
    header = ["Rows", "Share of the best", "In the worst world", "L1 logistic", "Interval covers"]
    header += ["True drop", "Estimate", *(f"Judged by {each}" for each in FAMILIES if given.judges)]
    print_table(header, (line(table, seeds, given.people, given.judges) for table in TABLES))
