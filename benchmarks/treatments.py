"""Effects learned from a treatment column: in made-up worlds beside EconML, and in real trials.

In each world the sicker are treated more often, and nobody over 78 is. The drug helps one group and
harms the rest. EconML's doubly robust learner gets the same rows, with boosting for its first
stage. It is no dependency, so install `econml` to see it.
"""

import argparse
import time
from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import nextbest
from benchmarks import data
from benchmarks.timing import print_table

HELPED = {
    "a marker": lambda p: p.marker,
    "the young": lambda p: p.age < 58,
    "both": lambda p: p.marker & (p.age < 66),
    "everyone": lambda p: p.age > 0,
}
FEATURES = {name: {} for name in ("age", "severity", "x0", "x1", "x2", "x3")}
FEATURES["marker"] = {"type": "boolean"}


def world(kind: str, rows: int, seed: int) -> pd.DataFrame:
    """Beside the features: `drug`, `ill`, and `gain`, the true drop in risk."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame(rng.normal(size=(rows, 4)).round(2)).add_prefix("x")
    people = people.assign(age=rng.integers(35, 88, rows), marker=rng.random(rows) < 0.5)
    people["severity"] = (rng.normal(size=rows) + (people.age - 60) / 30).round(2)
    chance = expit(people.severity + 0.4 * people.x0) * (people.age <= 78)
    before = -1 + 0.8 * people.severity + 0.3 * people.x0 + 0.2 * people.x1**2
    after = before + np.where(HELPED[kind](people), -0.8, 0.6)
    drug = rng.random(rows) < chance
    ill = rng.random(rows) < expit(np.where(drug, after, before))
    return people.assign(drug=1 * drug, ill=1 * ill, gain=expit(before) - expit(after))


def ours(rows: pd.DataFrame, people: pd.DataFrame) -> tuple[np.ndarray, float]:
    """The benefit stated to each, or 0 if the drug is not advised, and the training time."""
    spec = {"name": "world", "target": {"column": "ill", "avoid": 1}, "recommend": {}}
    spec["actions"] = {"treat": {"learn": {"column": "drug", "value": 1, "against": 0}}}
    started = time.perf_counter()
    model = nextbest.train(spec | {"features": FEATURES}, data=rows, progress=lambda _: None)
    seconds = time.perf_counter() - started
    return model.recommend_table(people[list(FEATURES)]).benefit.to_numpy(float), seconds


def econml(rows: pd.DataFrame, people: pd.DataFrame) -> tuple[np.ndarray, float]:
    from econml.dr import ForestDRLearner

    settings = {"max_depth": 3, "max_iter": 60, "random_state": 0}
    learner = ForestDRLearner(
        model_propensity=HistGradientBoostingClassifier(**settings),
        model_regression=HistGradientBoostingRegressor(**settings),
        min_propensity=0.05,
        min_samples_leaf=50,
        n_estimators=500,
        random_state=0,
    )
    started = time.perf_counter()
    learner.fit(rows.ill, rows.drug, X=1.0 * rows[list(FEATURES)])
    seconds = time.perf_counter() - started
    return (-learner.effect(1.0 * people[list(FEATURES)])).clip(0), seconds


def worlds(rows: int, seeds: range) -> Iterator[list[object]]:
    methods = {"nextbest": ours} | ({"EconML": econml} if find_spec("econml") else {})
    for kind in HELPED:
        people = world(kind, 600, seed=0)
        is_known = (people.age <= 78).to_numpy()
        for name, method in methods.items():
            stated, seconds = zip(
                *(method(world(kind, rows, s), people) for s in seeds), strict=True
            )
            is_advised = np.array(stated) > 0
            true = (is_advised * people.gain.to_numpy())[:, is_known].mean()
            shares = true / people.gain[is_known].clip(0).mean(), is_advised[:, ~is_known].mean()
            drops = (f"{100 * each:.1f}" for each in (true, np.array(stated)[:, is_known].mean()))
            yield [
                kind,
                f"{rows:,}",
                name,
                *(f"{s:.0%}" for s in shares),
                *drops,
                f"{np.mean(seconds):.1f}",
            ]


def stroke_trial() -> Iterator[list[object]]:
    table = pd.read_csv(data.FOLDER / "ist.csv").query("RXHEP != 'H'")
    features = {name: {} for name in ("AGE", "RSBP", "RDELAY")}
    features |= {name: {"type": "category"} for name in ("RCONSC", "SEX", "STYPE", "RVISINF")}
    arms = {
        "aspirin": ("RXASP", "Y"),
        "low heparin": ("RXHEP", "L"),
        "more heparin": ("RXHEP", "M"),
    }
    actions = {
        name: {"learn": {"column": column, "value": value, "against": "N", "randomised": True}}
        for name, (column, value) in arms.items()
    }
    for outcome in ("dead_or_dependent_6m", "ISC14", "H14"):
        spec = {"name": "ist", "target": {"column": outcome, "avoid": 1}, "recommend": {}}
        spec |= {"features": features, "actions": actions}
        model = nextbest.train(spec, data=table, progress=lambda _: None)
        taken = model.recommend_table(table[list(features)][::40]).actions
        for name, (column, value) in arms.items():
            rates, found = (
                table.groupby(column)[outcome].mean(),
                model.describe().quality.learned[name],
            )
            learned = "{:.1f} ({:.1f} to {:.1f})".format(*(100 * each for _, each in found))
            own = f"{100 * (rates['N'] - rates[value]):.1f}"
            yield [outcome, name, own, learned, f"{taken.str.contains(name).mean():.0%}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[4000])
    parser.add_argument("--worlds", type=int, default=8)
    given = parser.parse_args()
    seeds = range(200, 200 + given.worlds)  # The method was shaped on lower seeds.
    header = ["Helped", "Rows", "Method", "Share of the best", "Advised over 78", "True drop"]
    print_table([*header, "Stated", "Seconds"], (r for n in given.rows for r in worlds(n, seeds)))
    print_table(["Outcome", "Arm", "The trial's difference", "Learned", "Advised"], stroke_trial())
